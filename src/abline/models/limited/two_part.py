"""Hurdle and zero-inflated models: a logit for the zeros beside a model of counts or amounts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Literal

import numpy as np

from abline.data.source import Source
from abline.formula.design import MAIN, Batch, RowError
from abline.formula.parser import parse_expression, parse_formula
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.formula.syntax import Chain, Formula
from abline.formula.terms import expand
from abline.inference.covariance import Vcov
from abline.likelihood.boundary import Supremum, supremum
from abline.likelihood.kernels import KERNELS
from abline.likelihood.limited import ZERO, Hurdle, Limited, TwoPart, ZeroInflated
from abline.likelihood.newton import Point
from abline.models.limited.fit import LimitedFit
from abline.models.limited.model import LimitedModel, Tally, separation_remarks
from abline.models.limited.predictor import LimitedPredictor
from abline.models.limited.rows import ZERO_OFFSET, Columns, Guess, PartsProblem, point_of
from abline.models.model import Functions
from abline.numerics.solution import Basis
from abline.results.errors import AblineError, require_choice
from abline.results.remark import Remark
from abline.results.wording import listing

NO_EXCESS = 1e-4  # expected rows
LARGEST_SHAPE = 1e12
SLIGHT_EXCESS = -3.0  # a logit
SECOND_START_ROWS = 20_000


def hurdle(
    formula: str,
    data: Any,
    family: Literal["poisson", "negative_binomial", "gamma"] = "poisson",
    zero: str | None = None,
    *,
    weights: Any = None,
    frequency: Any = None,
    vcov: Vcov = "classical",
    cluster: Any = None,
    lags: int | None = None,
    time: Any = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Functions | None = None,
    max_iterations: int = 200,
) -> LimitedFit:
    """Fit whether the response is above zero, by a logit, and how large it is when it is, by a log link.

    The `count_` coefficients come first. A positive `zero_` coefficient makes a zero less likely.

    Args:
        formula: An R formula for the positive values, such as `visits ~ age + offset(log(years))`.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        family: The distribution of the positive values. `gamma` is for amounts, such as revenue.
        zero: The terms of the logit, such as `~ age`. The default is the formula's, without its offsets.
        weights: A column, or an array, of weights that multiply the rows' log-likelihoods.
        frequency: A column, or an array, of how many times each row occurred.
        vcov: The covariance of the coefficients.
        cluster: A column, or an array, of groups for clustered standard errors; or two columns.
        lags: The lags of Newey–West standard errors.
        time: A column, or an array, that orders the rows for `HAC`.
        contrasts: The coding of factors, by name: treatment, sum, helmert or poly.
        functions: Your own functions for the formula, by name. Each must work row by row.
        max_iterations: The most steps of Newton's method.
    """
    return HurdleModel.call(**locals())


def zero_inflated(
    formula: str,
    data: Any,
    family: Literal["poisson", "negative_binomial"] = "poisson",
    zero: str | None = None,
    *,
    weights: Any = None,
    frequency: Any = None,
    vcov: Vcov = "classical",
    cluster: Any = None,
    lags: int | None = None,
    time: Any = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Functions | None = None,
    max_iterations: int = 200,
) -> LimitedFit:
    """Fit counts of which some are excess zeros, by a logit, and the rest follow a log-linear model.

    The `count_` coefficients come first. A positive `zero_` coefficient makes an excess zero more likely.

    Args:
        formula: An R formula for the counts, such as `catch ~ bait + offset(log(hours))`.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        family: The distribution of the counts, which gives zeros too.
        zero: The terms of the logit, such as `~ 1`. The default is the formula's, without its offsets.
        weights: A column, or an array, of weights that multiply the rows' log-likelihoods.
        frequency: A column, or an array, of how many times each row occurred.
        vcov: The covariance of the coefficients.
        cluster: A column, or an array, of groups for clustered standard errors; or two columns.
        lags: The lags of Newey–West standard errors.
        time: A column, or an array, that orders the rows for `HAC`.
        contrasts: The coding of factors, by name: treatment, sum, helmert or poly.
        functions: Your own functions for the formula, by name. Each must work row by row.
        max_iterations: The most steps of Newton's method.
    """
    return ZeroInflatedModel.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class TwoPartModel(LimitedModel):
    """
    Attributes:
        zero_sign: Whether a zero pulls the logit up or down.
        zero_weight: Of a zero, in the start of the count part.
        causes: For each part, what it means that its coefficients run off to infinity.
    """

    prefixes: ClassVar[Mapping[str, str]] = {MAIN: "count_", ZERO: "zero_"}
    families: ClassVar[tuple[str, ...]]
    loss_type: ClassVar[type[TwoPart]]
    zero_sign: ClassVar[float]
    zero_weight: ClassVar[float]
    causes: ClassVar[tuple[str, str]]

    family: str = "poisson"
    zero: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.family == "gamma" and self.family not in self.families:
            raise AblineError("A gamma has no zeros to add to. For amounts with zeros, use hurdle.")
        require_choice("family", self.family, self.families)
        if isinstance(right := self.parsed.right, Chain) and right.operators == ("|",):
            raise AblineError(
                f"The terms of the zero part do not go after |. Give zero='~ {right.operands[1].text}'."
            )
        if self.zero is not None and (not isinstance(self.zero, str) or self.zero_formula.response):
            raise AblineError(f"zero must be a formula with no left side, such as '~ x', not {self.zero!r}.")

    @cached_property
    def zero_formula(self) -> Formula:
        if self.zero is None:
            return replace(self.parsed, response=None)
        return parse_formula(self.zero if "~" in self.zero else f"~ {self.zero}")

    @property
    def variant(self) -> str:
        return self.family

    def specification(self, source: Source) -> Specification:
        right = self.zero_formula.right
        offsets = expand(right, source.names).offsets if self.zero else ()
        total = " + ".join(f"({node.text})" for node in offsets)
        extras = {ZERO_OFFSET: parse_expression(total)} if total else {}
        return Specification(self.parsed, parts={ZERO: right}, extras=extras)

    def sides(self, batch: Batch) -> np.ndarray:
        y, counts = batch.y, KERNELS[self.family].discrete
        if (wrong := (y < 0) | (counts & (y != np.rint(y)))).any():
            row = int(np.argmax(wrong))
            need, mend = "whole numbers", "For amounts, use hurdle with family='gamma'; for rates, an offset."
            if y[row] < 0:
                need, mend = "zero or more", "Correct the value, or set it to missing."
            before = f"The {self.family} family needs {need}, but {batch.design.response} is {y[row]:.15g}"
            raise RowError(int(batch.positions[row]), before, f". {mend}")
        return -1.0 * (y == 0)

    def loss(self, rows: Sample, tally: Tally) -> Limited:
        response = rows.design.response
        if not tally.at_left:
            raise AblineError(
                f"The response {response} has no zeros, so there is nothing for the zero part to fit. Use "
                f"glm with family={self.family!r}."
            )
        if not tally.inner_weight:
            raise AblineError(f"The response {response} is zero in every usable row.")
        if KERNELS[self.family].discrete and not rows.total(lambda batch: int((batch.y > 1).sum())):
            raise AblineError(f"The response {response} is only 0 or 1. Use glm with family='binomial'.")
        return self.loss_type(KERNELS[self.family])

    def guesses(self, rows: Sample, loss: Limited, tally: Tally, columns: Columns) -> list[Guess]:
        positive, typical = tally.inner_weight / tally.weight, tally.inner_total / tally.inner_weight
        size = Guess.by_least_squares(rows, MAIN, columns, partial(_sizes, typical, self.zero_weight))
        if self.family == "gamma" and not size.rss and not columns:
            raise _exact(rows)
        guesses = [
            size,
            Guess.by_least_squares(rows, ZERO, columns, partial(_logits, positive, self.zero_sign)),
        ]
        if loss.ancillary:
            shape = tally.inner_weight / size.rss if self.family == "gamma" and size.rss else 1.0
            guesses.append(Guess.of_constant(math.log(shape), tally.inner_weight))
        return guesses

    def reviewed(
        self, found: Supremum, predictor: LimitedPredictor, rows: Sample, tally: Tally
    ) -> list[Remark]:
        estimates, first = predictor.estimates, len(rows.design.layout.names)
        counts, zeros = range(first), range(first, len(estimates.names))
        remarks, mend = [], "Merge rare levels, or give that part fewer terms."
        if self.family == "gamma" and found.point.values[-1] > math.log(LARGEST_SHAPE):
            raise _exact(rows)
        if self.family == "negative_binomial" and found.lost[-1]:
            remarks.append(_theta_remark(found.point.values[-1] > 0))
            if found.point.values[-1] < 0 and estimates.separated[counts].sum() == 1:
                counts = range(0)
        if estimates.separated[zeros].any() and _has_no_excess(predictor, rows):
            text = (
                f"There is no excess of zeros: the {self.family.replace('_', ' ')} counts account for them "
                "all, so the zero part has no finite estimate. The count part is the fit of glm with "
                f"family={self.family!r}: use that, or hurdle, which allows too few zeros as well."
            )
            remarks.append(Remark.warning("no_excess_zeros", text))
            zeros = range(0)
        for places, cause in zip((counts, zeros), self.causes, strict=True):
            remarks += separation_remarks(estimates, places, cause, mend)
        if rows.design.offsets and self.zero is None and self.loss_type is Hurdle:
            text = "The offset is in the count part only. If it bears on the zeros, name it in zero= too."
            remarks.append(Remark.note("offset_in_counts", text))
        return remarks


@dataclass(frozen=True, eq=False, kw_only=True)
class HurdleModel(TwoPartModel):
    verb = "hurdle"
    kind = "Hurdle model"
    families = ("poisson", "negative_binomial", "gamma")
    loss_type = Hurdle
    zero_sign, zero_weight = -1.0, 0.0
    causes = (
        "the count part singles out rows whose positive counts are all 1",
        "the zero part predicts perfectly whether some rows are zero",
    )

    def alias_remarks(self, names: Sequence[str], frame: Basis, rows: Sample) -> list[Remark]:
        """The count part sees only the positive rows, which may say nothing of a column that others do."""
        if not frame.aliases:
            return super().alias_remarks(names, frame, rows)
        kept = np.flatnonzero(rows.least_squares(lambda batch: (batch.x, batch.weights), 0).basis.kept)
        unseen = [names[alias.column] for alias in frame.aliases if alias.column in kept]
        others = tuple(alias for alias in frame.aliases if alias.column not in kept)
        remarks = super().alias_remarks(names, replace(frame, aliases=others), rows)
        if unseen:
            text = (
                f"The rows in which {rows.design.response} is above zero cannot tell {listing(unseen)} from "
                "the other columns, as when a level is always zero, so "
                f"{'it is' if len(unseen) == 1 else 'they are'} NaN."
            )
            remarks.append(Remark.warning("aliased", text, terms=unseen))
        return remarks


@dataclass(frozen=True, eq=False, kw_only=True)
class ZeroInflatedModel(TwoPartModel):
    verb = "zero_inflated"
    kind = "Zero-inflated model"
    families = ("poisson", "negative_binomial")
    loss_type = ZeroInflated
    zero_sign, zero_weight = 1.0, 0.05
    causes = (
        "the count part singles out rows that are all zero",
        "the probability of an excess zero goes to 0 or 1 in some rows",
    )

    def search(
        self, rows: Sample, loss: Limited, tally: Tally, columns: Columns, start: Point | None = None
    ) -> Supremum:
        """There may be one peak with many excess zeros and one with few, so start near each."""
        found = super().search(rows, loss, tally, columns, start)
        if start or rows.census.used > SECOND_START_ROWS:
            return found
        guesses, positive = self.guesses(rows, loss, tally, columns), tally.inner_weight / tally.weight
        guesses[1] = Guess.by_least_squares(rows, ZERO, columns, partial(_slight_logits, positive))
        problem = PartsProblem(sample=rows, loss=loss, within=columns, max_iterations=self.max_iterations)
        other = supremum(problem, point_of(guesses))
        higher = other.point.deviance < found.point.deviance - 1e-4
        return other if higher and other.point.converged and not (other.lost & ~found.lost).any() else found


def _sizes(typical: float, zero_weight: float, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.log(np.where(y > 0, y, typical)), np.where(y > 0, 1.0, zero_weight)


def _logits(positive: float, zero_sign: float, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Near the logit of the share of zeros, and a little towards each row's own outcome."""
    return zero_sign * (math.log((1 - positive) / positive) + 2 * (positive - (y > 0))), np.ones(len(y))


def _slight_logits(positive: float, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return SLIGHT_EXCESS + 2 * (positive - (y > 0)), np.ones(len(y))


def _has_no_excess(predictor: LimitedPredictor, rows: Sample) -> bool:
    loss = predictor.loss
    return (
        isinstance(loss, ZeroInflated)
        and rows.total(lambda batch: loss.components(predictor.linear(batch))["p_excess_zero"].sum())
        < NO_EXCESS
    )


def _theta_remark(infinite: bool) -> Remark:
    if infinite:
        text = (
            "θ is infinite: once the zeros are allowed for, the counts vary no more than Poisson counts. "
            "This is the fit with family='poisson'."
        )
        return Remark.warning("theta_infinite", text)
    text = (
        "θ is zero: the positive counts are as skewed as the negative binomial can be, which is the "
        "logarithmic series. The count part's level has no finite estimate; its slopes and the predictions "
        "hold."
    )
    return Remark.warning("theta_zero", text)


def _exact(rows: Sample) -> AblineError:
    return AblineError(
        f"The model fits the positive values of {rows.design.response} exactly, so they have no gamma "
        f"distribution. Use fewer terms, or glm of {rows.design.response} > 0."
    )
