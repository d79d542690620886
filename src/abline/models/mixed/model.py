"""The function `mixed`, and its options."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

from abline.data.source import Source
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.formula.syntax import Name
from abline.inference.covariance import Vcov
from abline.likelihood.families import Binomial, Distribution, LinkName, distribution
from abline.models.correlated.model import CorrelatedModel
from abline.models.glm.response import learn_sample
from abline.models.mixed.grouped import GroupedFit
from abline.models.mixed.intervals import Profiled
from abline.models.mixed.linear import fit_linear, profiled
from abline.models.mixed.strata import STRATUM
from abline.models.mixed.terms import MixedFormula
from abline.models.model import Functions, Member
from abline.results.errors import AblineError, require_choice, require_count

MixedFamily: TypeAlias = Literal["gaussian", "binomial", "poisson", "negative_binomial", "gamma"]
FAMILIES = ("gaussian", "binomial", "poisson", "negative_binomial", "gamma")
MOST_POINTS = 251
INSTEAD = {
    "quasipoisson": "family='negative_binomial'",
    "quasibinomial": "family='binomial' with a random effect for each row",
}


def mixed(
    formula: str,
    data: Any,
    *,
    family: MixedFamily = "gaussian",
    link: LinkName | None = None,
    quadrature: int | None = None,
    variance: str | None = None,
    reml: bool = True,
    weights: Any = None,
    frequency: Any = None,
    vcov: Vcov = "classical",
    cluster: Any = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Functions | None = None,
) -> GroupedFit:
    """Fit a linear or generalised linear mixed model.

    Args:
        formula: A formula with lme4's random terms, such as `y ~ x + (x | g) + (1 | h)`. `(x || g)` has no
            correlation, and `(1 | a/b)` nests b in a.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        family: The distribution of the response, given the random effects. It is written as for `glm`.
        link: The function of the mean that is linear: by default logit for binomial, and log for the
            counts and gamma.
        quadrature: The points of adaptive quadrature; 1 is Laplace's method. By default one scalar effect
            gets as many as change the estimates, and other models get Laplace's method.
        variance: In a linear model, a factor whose levels each have their own residual variance.
        reml: Estimate a linear model's variances by restricted maximum likelihood. The other families are
            always fitted by maximum likelihood.
        weights: A column, or an array, of weights inversely proportional to the residual variances; for a
            proportion, the numbers of trials.
        frequency: A column, or an array, of how many times each row occurred.
        vcov: With `cluster`, the kind of robust covariance.
        cluster: A column, or an array, of clusters of whole groups, for robust standard errors.
        contrasts: The coding of factors, by name: treatment, sum, helmert or poly.
        functions: Your own functions for the formula, by name. Each must work row by row.
    """
    return MixedModel.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedModel(CorrelatedModel[GroupedFit]):
    verb = "mixed"
    kind = "Linear mixed model"

    family: str = "gaussian"
    link: str | None = None
    quadrature: int | None = None
    variance: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.family, str) and self.family in INSTEAD:
            raise AblineError(
                f"A mixed model needs a likelihood, which {self.family} lacks. Use {INSTEAD[self.family]}."
            )
        require_choice("family", "gamma" if self.family == "Gamma" else self.family, FAMILIES)
        if self.variance is not None and not isinstance(self.variance, str):
            raise AblineError("variance must be the name of a column. For known variances, give weights=.")
        if self.variance is not None and self.generalised:
            raise AblineError(f"variance= is for a gaussian response. The {self.family} family sets its own.")
        if self.link == "cauchit":
            raise AblineError(
                "Under the cauchit link a group's effect can have several modes, which the likelihood would "
                "miss. Use logit, probit or cloglog."
            )
        if self.distribution.name == "gaussian":
            if self.link not in (None, "identity"):
                raise AblineError(
                    "A gaussian mixed model has the identity link. Transform the response, or give family=."
                )
            if self.quadrature is not None:
                raise AblineError("A gaussian mixed model is exact, and needs no quadrature. Give family=.")
        elif self.quadrature is not None:
            require_count("quadrature", self.quadrature)
            if self.quadrature > MOST_POINTS:
                raise AblineError(f"quadrature can be at most {MOST_POINTS}, not {self.quadrature}.")

    @cached_property
    def distribution(self) -> Distribution:
        """Normal effects would take the gamma's inverse link across its pole, so its default is the log."""
        return distribution(self.family, self.link or ("log" if self.family.lower() == "gamma" else None))

    @property
    def generalised(self) -> bool:
        return self.family != "gaussian"

    @property
    def title(self) -> str:
        if not self.generalised:
            return super().title
        family = self.distribution
        return f"Generalised linear mixed model ({family.name}, {family.link.name} link): {self.text}"

    @property
    def lacks(self) -> Mapping[Member, str]:
        if not self.generalised:
            return {}
        lacks = {Member.ORIGINAL_SCALE: "smearing needs additive errors. Use a link instead"}
        if isinstance(self.distribution, Binomial):
            lacks[Member.PREDICTION_INTERVALS] = (
                "the response is binomial. Use kind='confidence' for its probability"
            )
        return lacks

    def changed(self, formula: str | None, options: Mapping[str, Any]) -> Self:
        """A link goes with its family."""
        if options.get("family", self.family) != self.family:
            options = {"link": None, **options}
        if options.get("family") == "gaussian":
            options = {"quadrature": None, **options}
        elif "family" in options:
            options = {"variance": None, **options}
        return super().changed(formula, options)

    def learn(self, source: Source, omit: tuple[int, ...] = ()) -> Sample:
        if not self.generalised:
            return super().learn(source, omit)
        return learn_sample(self.whole_specification(source, omit), source, self.distribution)

    @cached_property
    def parts(self) -> MixedFormula:
        return MixedFormula.of(self.parsed)

    def specification(self, source: Source) -> Specification:
        effects = {term.text: term.effects for term in self.parts.terms}
        strata = {} if self.variance is None else {STRATUM: Name(self.variance)}
        return Specification(self.parts.fixed, parts=effects, groups=self.parts.roles | strata)

    def with_fixed_terms(self, plain: str) -> str:
        return " + ".join([plain, *(term.text for term in self.parts.terms)])

    def fit(self, sample: Sample, start: GroupedFit | None = None) -> GroupedFit:
        if not self.generalised:
            return fit_linear(self, sample)
        from abline.models.glmm.fitting import fit_generalised

        return fit_generalised(self, sample)

    def profiled(self, sample: Sample) -> Profiled:
        """Its deviance on these rows, for intervals."""
        if not self.generalised:
            return profiled(self, sample)
        from abline.models.glmm import fitting

        return fitting.profiled(self, sample)
