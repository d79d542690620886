"""The function `system`, and the estimator behind it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np

from abline.data.source import Source
from abline.formula.parser import parse_formula
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.formula.syntax import quoted
from abline.formula.update import updated
from abline.inference.covariance import Vcov
from abline.inference.estimates import square_root
from abline.models.estimation import Estimation, Likelihood
from abline.models.iv.fit import IvFit
from abline.models.iv.model import IvModel, two_stages
from abline.models.iv.stages import INSTRUMENTS
from abline.models.linear import fit_linear
from abline.models.model import Functions, Member, Model
from abline.models.precision import wants_precise_columns
from abline.models.predictor import Predictor
from abline.models.system.equations import (
    Equation,
    feedback,
    read_equations,
    read_instruments,
    specification_of,
    statements,
)
from abline.models.system.estimates import SystemEstimates, SystemPredictor, equation_estimates, system_loglik
from abline.models.system.fit import SystemFit
from abline.models.system.joint import Joint, Parts, Single, solve_jointly
from abline.numerics.solution import Alias, Basis
from abline.results.errors import AblineError, require_choice
from abline.results.remark import Remark
from abline.results.wording import count, listing

METHODS = ("sur", "2sls", "3sls", "ols")


def system(
    equations: Mapping[str, str] | Sequence[str] | str,
    data: Any,
    method: Literal["sur", "2sls", "3sls", "ols"] | None = None,
    instruments: str | None = None,
    *,
    iterate: bool = False,
    weights: Any = None,
    frequency: Any = None,
    vcov: Vcov = "classical",
    cluster: Any = None,
    lags: int | None = None,
    time: Any = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Functions | None = None,
) -> SystemFit:
    """Fit several linear equations together. The coefficients are named like `demand_price`.

    Args:
        equations: Formulas by name, or text such as `demand: Q ~ P + D; supply: Q ~ P + F + A`.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path. A row is used only if every
            equation can use it.
        method: Seemingly unrelated regressions, two- or three-stage least squares, or each equation by
            ordinary least squares. The default is sur, or 3sls if there are instruments.
        instruments: Every exogenous variable of the system, such as `~ D + F + A`.
        iterate: Estimate the covariance of the errors again from the new residuals, until it settles.
        weights: A column, or an array, of weights inversely proportional to a row's variances.
        frequency: A column, or an array, of how many times each row occurred.
        vcov: The covariance of the coefficients.
        cluster: A column, or an array, of groups for clustered standard errors; or two columns.
        lags: The lags of Newey–West standard errors.
        time: A column, or an array, that orders the rows for `HAC`.
        contrasts: The coding of factors, by name: treatment, sum, helmert or poly.
        functions: Your own functions for the formulas, by name. Each must work row by row.
    """
    arguments = dict(locals())
    written = "; ".join(
        f"{quoted(own.name)}: {own.formula}" for own in read_equations(arguments.pop("equations"))
    )
    return SystemModel.call(formula=written, **arguments)


@dataclass(frozen=True, eq=False, kw_only=True)
class SystemModel(Model[SystemFit]):
    """Its `formula` has each equation after its name, as in `demand: Q ~ P + D; supply: Q ~ P + F`."""

    verb = "system"
    kind = "System of equations"

    method: str | None = None
    instruments: str | None = None
    iterate: bool = False

    def __post_init__(self) -> None:
        chosen = self.chosen
        require_choice("method", chosen, METHODS)
        if self.instrumented and self.instruments is None:
            raise AblineError(
                f"{chosen} needs instruments: every exogenous variable, as in instruments='~ D + F + A'."
            )
        if self.instruments is not None and not self.instrumented:
            raise AblineError(f"{chosen} takes no instruments. Leave them out, or use method='3sls'.")
        if self.iterate and chosen not in ("sur", "3sls"):
            raise AblineError(f"{chosen} fits each equation alone, so there is nothing to iterate.")

    @property
    def chosen(self) -> str:
        method = self.method or ("sur" if self.instruments is None else "3sls")
        return method.lower() if isinstance(method, str) else method

    @property
    def instrumented(self) -> bool:
        return self.chosen in ("2sls", "3sls")

    @cached_property
    def equations(self) -> tuple[Equation, ...]:
        return read_equations(self.formula)

    @property
    def text(self) -> str:
        return "; ".join(f"{equation.name}: {equation.formula}" for equation in self.equations)

    @property
    def title(self) -> str:
        return f"{self.kind}, by {'iterated ' if self.iterate else ''}{self.chosen.upper()}: {self.text}"

    @property
    def lacks(self) -> Mapping[Member, str]:
        return {Member.PREDICTIONS: "choose an equation, as in fit.equation(name)"}

    def specification(self, source: Source) -> Specification:
        listed = None if self.instruments is None else read_instruments(self.instruments, self.equations)
        return specification_of(self.equations, listed)

    def edited(self, formula: str) -> str:
        """Each equation that is named is changed, with a dot for what it had, or added. The others stay."""
        equations = {equation.name: equation.formula for equation in self.equations}
        for name, text in statements(formula):
            new = parse_formula(text)
            equations[name] = updated(equations[name], new) if name in equations else new
        return "; ".join(f"{quoted(name)}: {own}" for name, own in equations.items())

    def fit(self, sample: Sample, start: SystemFit | None = None) -> SystemFit:
        rows, equations, method = sample.cached(), self.equations, self.chosen
        singles = [_alone(equation, rows, self.instrumented) for equation in equations]
        bases = [single.estimates.basis for single in singles]
        bases += [single.first.solution.basis for single in singles if isinstance(single, IvFit)]
        if wants_precise_columns(sample, *bases):
            return self.fit(sample.precisely())
        parts, used = Parts(equations, tuple(singles)), sample.census.used
        joint = solve_jointly(rows, parts, method in ("sur", "3sls"), bool(self.iterate))
        estimates, size = _estimates(parts, joint, used), len(equations)
        parameters = estimates.basis.rank + size * (size + 1) // 2
        estimation = Estimation(
            estimates,
            estimates.df_system,
            tuple(_remarks(parts, joint, method)),
            deviance=float(joint.products.trace()),
            likelihood=None
            if self.instrumented
            else Likelihood(system_loglik(parts, joint, used), parameters, used),
            converged=joint.converged,
            iterations=joint.iterations,
        )
        each = [
            Predictor(
                equation.design(sample.design),
                equation_estimates(estimates, parts, joint, place, estimates.columns[place]),
                float(joint.products[place, place]) / singles[place].df_residual,
            )
            for place, equation in enumerate(equations)
        ]
        names = tuple(equation.name for equation in equations)
        return SystemFit(
            model=self,
            sample=sample,
            estimation=estimation,
            predictor=SystemPredictor(
                sample.design,
                estimates,
                outcomes=names,
                parts=equations,
                equations=each,
                columns=estimates.columns,
            ),
            method=method,
            iterate=bool(self.iterate),
            parts=parts,
            joint=joint,
        )


def _remarks(parts: Parts, joint: Joint, method: str) -> Iterator[Remark]:
    for equation, single in zip(parts.equations, parts.singles, strict=True):
        for remark in (*single.estimation.remarks, *single.covariance_remarks()):
            if remark.code == "weak_instruments":
                remark = replace(remark, text=f"{remark.values['story']} Use ab.iv and its anderson_rubin().")
            yield remark.about(f"In {equation.name}") if remark.doubtful else remark
    if not joint.converged:
        text = f"The fit did not converge in {count(joint.iterations, 'iteration')}. Use iterate=False."
        yield Remark.warning("not_converged", text, iterations=joint.iterations)
    if not parts.instrumented and (shared := feedback(parts.equations)):
        text = (
            f"{listing(shared)} {'is' if len(shared) == 1 else 'are'} explained by one equation and used by "
            f"another, which biases {method.upper()} unless the errors are unrelated and nothing feeds back. "
            "Give instruments, for 3SLS."
        )
        yield Remark.warning("feedback", text, terms=shared)


def _alone(equation: Equation, sample: Sample, instrumented: bool) -> Single:
    try:
        own = equation.sample(sample)
        if instrumented:
            formula = f"{equation.formula} | {sample.specification.parts[INSTRUMENTS].text}"
            single: Single = two_stages(replace(IvModel.of_sample(own), formula=formula), own)
        else:
            single = fit_linear(own)
    except AblineError as error:
        raise AblineError(f"In {equation.name}: {error}") from None
    if not single.df_residual:
        raise AblineError(f"The equation {equation.name} has as many coefficients as rows. Use fewer terms.")
    return single


def _estimates(parts: Parts, joint: Joint, rows: int) -> SystemEstimates:
    alone = [single.estimates for single in parts.singles]
    names = [f"{e.name}_{name}" for e, own in zip(parts.equations, alone, strict=True) for name in own.names]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise AblineError(f"Two coefficients would be named {listing(repeated)}. Rename an equation.")
    root, start, aliases = np.zeros((len(names), len(joint.shift))), 0, []
    for own, span in zip(alone, parts.spans, strict=True):
        root[start : start + len(own.names), span] = own.basis.root
        aliases += [
            Alias(start + a.column, tuple(start + parent for parent in a.parents), a.direction, a.slack)
            for a in own.basis.aliases
        ]
        start += len(own.names)
    values = np.concatenate([own.values for own in alone]) + root @ joint.shift
    size = len(joint.shift)
    basis = Basis(root @ joint.root, np.eye(size), np.zeros(size), tuple(aliases))
    df = np.concatenate([np.full(len(own.names), own.df) for own in alone])
    columns = [slice(*ends) for ends in pairwise(accumulate((len(own.names) for own in alone), initial=0))]
    return SystemEstimates(
        tuple(names),
        values,
        np.nan_to_num(values),
        basis,
        square_root(joint.spread),
        df,
        columns=columns,
        df_system=len(alone) * rows - size,
    )
