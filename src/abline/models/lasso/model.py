"""The function `lasso`, and its model."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Literal

import numpy as np

from abline.data.open import open_source
from abline.data.source import Source
from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.likelihood.families import Distribution, distribution
from abline.likelihood.problem import Problem
from abline.likelihood.solve import solve
from abline.models.estimation import Estimation
from abline.models.glm.response import learn_sample, outcome
from abline.models.lasso.fit import LassoFit
from abline.models.lasso.folds import GROUP, Folding, FoldProducts, FoldRows
from abline.models.lasso.path import Path, solved_at, uncentred
from abline.models.lasso.training import Training
from abline.models.model import Functions, Member, Model
from abline.models.predictor import Predictor
from abline.models.shrunken import LACKS, ShrunkenEstimates, checked_penalties
from abline.numerics.solution import Basis
from abline.results.errors import AblineError, require_choice, require_count, require_seed
from abline.results.remark import Remark
from abline.results.waiting import long
from abline.results.wording import listing

MOST_FOLDS, MOST_PENALTIES = 100, 1000
NARROW = 500  # columns; with more, each fold's cross-products may be larger than the rows
GAINING = (
    1e-3  # a fall in the cross-validated error by this share, over the path's last step, is worth a note
)


@long("Fitting")
def lasso(
    formula: str,
    data: Any,
    family: Literal["gaussian", "binomial", "poisson"] = "gaussian",
    penalty: float | Sequence[float] | None = None,
    l1_ratio: float = 1.0,
    *,
    rule: Literal["min", "1se"] = "min",
    folds: int = 10,
    cluster: Any = None,
    seed: int | None = 0,
    weights: Any = None,
    frequency: Any = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Functions | None = None,
) -> LassoFit:
    """Fit a model whose coefficients are shrunk towards zero, and many of them to zero, as R's `glmnet`.

    Args:
        formula: An R formula, such as `mpg ~ .`.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        family: The distribution of the response, with its usual link.
        penalty: glmnet's λ, on standardised columns. By default, or among several, cross-validation chooses.
        l1_ratio: The lasso's share of the penalty. The rest is ridge, as in the elastic net.
        rule: Choose the penalty of least error, or the largest within one standard error of that.
        folds: For cross-validation, up to 100.
        cluster: A column, or an array, of groups whose rows are held out together.
        seed: Fixes the folds.
        weights: A column, or an array, of prior weights.
        frequency: A column, or an array, of how many times each row occurred.
        contrasts: The coding of factors, by name: treatment, sum, helmert or poly.
        functions: Your own functions for the formula, by name. Each must work row by row.
    """
    options = {name: value for name, value in locals().items() if name != "data"}
    return (
        LassoModel(**options).fit_to(open_source(data)).announced()
    )  # `call` would make cluster a covariance


@dataclass(frozen=True, eq=False, kw_only=True)
class LassoModel(Model[LassoFit]):
    verb = "lasso"
    kind = "Lasso"
    roles: ClassVar[Mapping[str, str]] = {**Model.roles, "cluster": GROUP}

    family: str = "gaussian"
    penalty: float | Sequence[float] | None = None
    l1_ratio: float = 1.0
    rule: str = "min"
    folds: int = 10
    cluster: object = None
    seed: int | None = 0

    def __post_init__(self) -> None:
        require_choice("family", self.family, ("gaussian", "binomial", "poisson"))
        require_choice("rule", self.rule, ("min", "1se"))
        require_count("folds", self.folds, least=2)
        require_seed(self.seed)
        if self.folds > MOST_FOLDS:
            raise AblineError(f"folds must be at most {MOST_FOLDS}, not {self.folds}.")
        if isinstance(self.l1_ratio, bool) or not (
            isinstance(self.l1_ratio, Real) and 0 <= self.l1_ratio <= 1
        ):
            raise AblineError(f"l1_ratio must be a number from 0 to 1, not {self.l1_ratio!r}.")
        if self.penalty is not None:
            penalties = checked_penalties(self.penalty, MOST_PENALTIES)[::-1]
            object.__setattr__(self, "penalty", penalties if len(penalties) > 1 else penalties[0])

    @cached_property
    def distribution(self) -> Distribution:
        return distribution(self.family, None)

    @property
    def fixed(self) -> bool:
        return isinstance(self.penalty, float)

    @property
    def title(self) -> str:
        kind = self.kind if self.l1_ratio == 1 else "Elastic net"
        return f"{kind}{'' if self.family == 'gaussian' else f' ({self.family})'}: {self.text}"

    @property
    def lacks(self) -> Mapping[Member, str]:
        chosen = "leaving out a row can change which columns are chosen. Use fitted and residuals"
        lacks = {**LACKS, Member.ROW_STATISTICS: chosen, Member.DELETION: chosen}
        if self.family != "gaussian":
            lacks[Member.ORIGINAL_SCALE] = "smearing needs additive errors"
        return lacks

    def specification(self, source: Source) -> Specification:
        return Specification(self.parsed, groups={} if self.cluster is None else {GROUP: self.cluster})

    def learn(self, source: Source, omit: tuple[int, ...] = ()) -> Sample:
        if self.family == "gaussian":
            return super().learn(source, omit)
        return learn_sample(self.whole_specification(source, omit), source, self.distribution)

    def fit_to(self, source: Source, omit: tuple[int, ...] = ()) -> LassoFit:
        """For least squares, the pass that counts the rows also takes each fold's cross-products."""
        if self.family != "gaussian" or self.frequency is not None:
            return super().fit_to(source, omit)
        folding = self._folding(not self.fixed)

        def products(batch: Batch) -> FoldProducts:
            return folding.products(batch) if len(batch.design.layout.names) <= NARROW else FoldProducts({})

        specification = self.whole_specification(source, omit)
        sample, folded = Sample.learn_while(specification, source, products, FoldProducts.merge)
        return self.bound_to(sample)._fitted(sample, folded or self._folded(sample, folding))

    def fit(self, sample: Sample, start: LassoFit | None = None) -> LassoFit:
        return self._fitted(sample, self._folded(sample, self._folding(not self.fixed)))

    def default_path(self, sample: Sample) -> Path:
        """For a fit whose penalty was given."""
        folded = self._folded(sample, self._folding(True))
        return replace(self, penalty=None)._path(sample, folded, folded.whole())

    def _folding(self, validated: bool) -> Folding:
        return Folding(
            self.folds if validated else 1, secrets.randbits(24) if self.seed is None else self.seed
        )

    def _folded(self, sample: Sample, folding: Folding) -> FoldProducts | FoldRows:
        width = len(sample.design.layout.names)
        if self.family != "gaussian" or (width > NARROW and sample.census.used < folding.folds * width):
            return FoldRows(sample.collect("The lasso"), folding, self.distribution)
        # Repeats of a row fall in different folds, so each must be seen.
        gather = sample.gather if folding.folds == 1 else sample.reduce
        return gather(folding.products, FoldProducts.merge)

    def _path(self, sample: Sample, folded: FoldProducts | FoldRows, whole: Training) -> Path:
        given = self.penalty if isinstance(self.penalty, tuple) else None
        return Path.of(folded, whole, given, self.l1_ratio, sample.census.used < len(whole.scales))

    def _fitted(self, sample: Sample, folded: FoldProducts | FoldRows) -> LassoFit:
        design, whole = sample.design, folded.whole()
        if not whole.scales.any():
            raise AblineError(
                f"The model {design.formula} has no varying predictor to choose. Use lm or glm."
            )
        if not whole.null.deviance:
            raise AblineError(f"The response {design.response} is constant, so there is nothing to explain.")
        if self.penalty is not None and not np.min(self.penalty):
            self._require_determined(sample)
        path, remarks = None, _constant_columns(design.layout.names, whole)
        if isinstance(self.penalty, float):
            penalty = self.penalty
        else:
            path = self._path(sample, folded, whole)
            penalty = float(path.penalties[path.best(self.rule)])
            remarks += self._ends(path)
        centred, deviance = solved_at(whole, penalty, self.l1_ratio)
        # It has no covariance, and so needs no coordinates.
        basis = Basis(np.zeros((len(centred), 1)), np.zeros((len(centred), 1)), whole.origin)
        estimates = ShrunkenEstimates(design.layout.names, uncentred(centred, whole.origin), centred, basis)
        df = sample.census.used - len(whole.with_intercept(centred != 0))
        return LassoFit(
            model=self,
            sample=sample,
            estimation=Estimation(estimates, df, tuple(remarks), deviance=float(deviance)),
            predictor=Predictor(design, estimates, link=self.distribution.link),
            penalty=penalty,
            null_deviance=float(whole.null.deviance),
            scales=whole.scales,
            searched=path,
        )

    def _require_determined(self, sample: Sample) -> None:
        maximum = solve(Problem(sample=sample.cached(), loss=self.distribution, outcome=outcome))
        if maximum.frame.aliases or maximum.separation:
            why = "some columns are combinations of others" if maximum.frame.aliases else "of separation"
            raise AblineError(
                f"With a penalty of 0 the coefficients are not determined, because {why}. Give a larger one."
            )

    def _ends(self, path: Path) -> list[Remark]:
        best, errors = path.best("min"), path.errors
        still_falling = best == len(errors) - 1 and errors[-2] - errors[-1] > GAINING * errors[-1]
        if still_falling and path.penalties[best]:
            text = "The smallest penalty that was tried predicts best. Give a list with smaller ones."
        elif best == 0 and self.penalty is None:
            text = "The largest penalty predicts best: these predictors do not help to predict new rows."
        elif best == 0:
            text = "The largest penalty that was given predicts best. Try larger ones."
        else:
            return []
        return [Remark.note("penalty_at_end", text)]


def _constant_columns(names: Sequence[str], whole: Training) -> list[Remark]:
    constant = [names[place] for place in np.flatnonzero(whole.scales == 0)[int(whole.intercept) :]]
    text = f"Constant in the usable rows, and so never chosen: {listing(constant)}."
    return [Remark.note("constant_columns", text, terms=constant)] if constant else []
