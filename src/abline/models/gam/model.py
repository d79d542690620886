"""`gam`: a generalised linear model with spline columns, and a penalty on their roughness."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, cast

import numpy as np

from abline.data.source import Source
from abline.formula.design import Batch
from abline.formula.rows import joined
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.inference.covariance import Vcov
from abline.likelihood.families import Distribution, FamilyName, LinkName
from abline.likelihood.problem import Problem, Rows
from abline.likelihood.solve import Maximum, solve
from abline.likelihood.theta import with_theta
from abline.models.gam.assembly import Search, gam_fit
from abline.models.gam.fit import GamFit
from abline.models.gam.reml import Criterion
from abline.models.gam.terms import Smooth, SmoothTerm, Splines, learn_smooths, separated
from abline.models.glm.fit import GlmFit
from abline.models.glm.goodness import is_exact
from abline.models.glm.model import GlmModel
from abline.models.model import Functions, Member
from abline.models.precision import wants_precise_columns
from abline.numerics.double_double import rounded
from abline.results.errors import AblineError
from abline.results.remark import Remark
from abline.results.wording import count

HELD_CELLS = 1 << 27  # with more, the splines are evaluated again in each pass


def gam(
    formula: str,
    data: Any,
    family: FamilyName = "gaussian",
    link: LinkName | None = None,
    *,
    weights: Any = None,
    frequency: Any = None,
    theta: float | None = None,
    vcov: Vcov = "classical",
    cluster: Any = None,
    lags: int | None = None,
    time: Any = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Functions | None = None,
    max_iterations: int = 100,
) -> GamFit:
    """Fit a generalised additive model, with the smoothness of each curve chosen by REML.

    Args:
        formula: An R formula in which `s(x)` is a cubic regression spline. It takes `k` knots (10), a factor
            or number `by`, and `fx = TRUE` for no penalty.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        family: The distribution of the response.
        link: The function of the mean that is additive. The default is the family's own, as in `glm`.
        weights: A column, or an array, of weights inversely proportional to the variances.
        frequency: A column, or an array, of how many times each row occurred.
        theta: Fixes the negative binomial's θ, which is otherwise estimated.
        vcov: The covariance of the coefficients.
        cluster: A column, or an array, of groups for clustered standard errors; or two columns.
        lags: The lags of Newey–West standard errors.
        time: A column, or an array, that orders the rows for `HAC`.
        contrasts: The coding of factors, by name: treatment, sum, helmert or poly.
        functions: Your own functions for the formula, by name. Each must work row by row.
        max_iterations: The most steps of Newton's method, for each trial of the smoothness.
    """
    return cast(GamFit, GamModel.call(**locals()))


@dataclass(frozen=True, eq=False, kw_only=True)
class GamModel(GlmModel):
    verb = "gam"
    kind = "Generalised additive model"

    family: str = "gaussian"

    @cached_property
    def terms(self) -> tuple[SmoothTerm, ...]:
        return separated(self.parsed, self.functions or ())[1]

    @property
    def title(self) -> str:
        return f"{self.kind}: {self.text}"

    @property
    def lacks(self) -> Mapping[Member, str]:
        return {**super().lacks, Member.INFLATION: "concurvity() measures the same for curves"}

    def specification(self, source: Source) -> Specification:
        return separated(self.parsed, self.functions or ())[0]

    def with_fixed_terms(self, plain: str) -> str:
        return " + ".join([plain, *(term.call.text for term in self.terms)])

    def fit(self, sample: Sample, start: GlmFit | None = None) -> GamFit:
        """A resample keeps the knots and smoothness of `start`, or its repeats would pass for signal."""
        like = start.curves if sample.is_drawn and isinstance(start, GamFit) else None
        smooths, notes = self._smooths(sample) if like is None else ([curve.smooth for curve in like], [])
        places, roughness = _layout(len(sample.design.layout.names), smooths)
        problem = replace(
            self.problem(_holding(sample, Splines(smooths))),
            matrix=Splines(smooths),
            penalty=roughness.sum(axis=0),
        )
        halving = _halving(problem, self.distribution, roughness)
        logs = np.array([np.median(own) for own in halving])
        if like is not None:
            logs = np.array([curve.log_penalty for curve in like if curve.smooth.bent])
        maximum, theta_se = solve(replace(problem, penalty=np.exp(logs) @ roughness)), math.nan
        if wants_precise_columns(sample, maximum.frame):
            return self.fit(sample.precisely())
        if self.free_theta:
            maximum, theta_se = with_theta(maximum, self.distribution.link)
        choice, criterion = None, Criterion(maximum, roughness, halving)
        if len(logs) and maximum.point.converged and maximum.point.rows:
            _require_spare_rows(maximum, roughness)
            try:
                if is_exact(maximum):
                    logs, maximum = criterion.highest, criterion.solve(criterion.highest, maximum).maximum
                elif like is None and self.free_theta:
                    choice, theta_se = criterion.minimise_with_theta(logs, maximum)
                elif like is None:
                    choice = criterion.minimise(logs, maximum)
            except np.linalg.LinAlgError:
                raise AblineError(
                    "The curves cannot be told apart on these rows. Remove a term that repeats another, or "
                    "lower k."
                ) from None
        if choice is not None:
            logs, maximum = choice.logs, choice.optimum.maximum
            maximum = replace(maximum, point=replace(maximum.point, converged=choice.converged))
        search = Search(smooths, places, logs, criterion.roughness, choice)
        return gam_fit(self, sample, maximum.with_limits(), search, theta_se, notes)

    def _smooths(self, sample: Sample) -> tuple[list[Smooth], list[Remark]]:
        """Knots are quantiles, so the smoothed columns alone are held in memory, and only until then."""
        if not self.terms and not sample.design.layout.names:
            raise AblineError("The model has no terms and no intercept, so there is nothing to fit.")
        if not self.terms:
            return [], []
        keys = [*(term.role for term in self.terms), *(term.by.text for term in self.terms if term.by)]
        sample.require_room(len(keys) + 3, "Placing the knots of a GAM")
        parts = sample.map(
            lambda batch: Batch(batch.design, {key: batch.values[key] for key in keys}, batch.places)
        )
        smooths, notes = learn_smooths(self.terms, joined(list(parts)))
        return smooths, [Remark.note("fewer_knots", note) for note in notes]


def _layout(first: int, smooths: Sequence[Smooth]) -> tuple[list[range], np.ndarray]:
    """The coefficients of each smooth, and the diagonal of each penalty: (penalised smooths, p)."""
    ends = list(accumulate((smooth.width for smooth in smooths), initial=first))
    places, roughness = [range(start, stop) for start, stop in pairwise(ends)], []
    for smooth, own in zip(smooths, places, strict=True):
        if smooth.bent:
            roughness.append(np.pad(smooth.spline.roughness, (own.start, ends[-1] - own.start - smooth.bent)))
    return places, np.reshape(roughness, (-1, ends[-1]))


def _holding(sample: Sample, splines: Splines) -> Sample:
    width = sum(smooth.width for smooth in splines.smooths)
    sample = sample.cached().in_batches(width)
    if sample.held is None or width * sum(map(len, sample.held)) > HELD_CELLS:
        return sample
    return replace(sample, held=list(sample.map(splines.held_in, repeated=False)))


def _halving(problem: Problem, family: Distribution, roughness: np.ndarray) -> list[np.ndarray]:
    """For each penalised smooth, the log λ that would shrink each of its columns by half."""
    if not len(roughness):
        return []

    def squares(rows: Rows) -> np.ndarray:
        weights = rows.prior * family.scoring(rows.y, family.link(family.start(rows.y, rows.prior)))[1]
        out = np.zeros(rows.x.width)
        out[list(rows.x.dense_at)] = [
            (weights * rounded(column)) @ rounded(column) for column in rows.x.dense
        ]
        return out

    sizes = problem.total(squares) * (roughness.sum(axis=0) > 0)
    sizes = np.maximum(sizes, 1e-9 * sizes.max())
    return [np.log(sizes[row > 0] / row[row > 0]) for row in roughness]


def _require_spare_rows(maximum: Maximum, roughness: np.ndarray) -> None:
    rows, straight = maximum.problem.sample.census.used, maximum.frame.rank - int(np.count_nonzero(roughness))
    if rows <= straight:
        raise AblineError(
            f"The model has {count(straight, 'coefficient')} even with every curve straight, but only "
            f"{count(rows, 'usable row')}. Remove terms."
        )
