"""`smooth`: its options, and the estimator behind each method."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from abline.data.source import Source
from abline.formula.design import Design
from abline.formula.layout import Numeric
from abline.formula.sample import Sample
from abline.inference.estimates import Estimates
from abline.models.estimation import Estimation
from abline.models.model import Functions, Member, Model
from abline.models.smooth.fit import ModeFit, SmoothFit
from abline.models.smooth.smoothers import KernelSmoother, LowessSmoother, ModeSmoother, predictor_of
from abline.numerics.conditional_mode import ConditionalMode, likeliest_bandwidths
from abline.numerics.kernel_mean import KernelMean
from abline.numerics.lowess import Neighbourhoods, lowess
from abline.results.errors import AblineError, require_choice, require_count, require_seed
from abline.results.remark import Remark
from abline.results.wording import count, listing, number

MOST_ITERATIONS = 100
MOST_WEIGHTS = 4e9
OPTIONS = {
    "lowess": ("span", "iterations", "delta"),
    "kernel": ("bandwidth",),
    "mode": ("bandwidth", "y_bandwidth"),
}

TITLES = {"lowess": "Lowess", "kernel": "Kernel mean", "mode": "Conditional mode"}


def smooth(
    formula: str,
    data: Any,
    method: Literal["lowess", "kernel", "mode"] = "lowess",
    *,
    span: float | None = None,
    bandwidth: float | None = None,
    y_bandwidth: float | None = None,
    iterations: int | None = None,
    delta: float | None = None,
    weights: Any = None,
    frequency: Any = None,
    seed: int | None = 0,
    functions: Functions | None = None,
) -> SmoothFit:
    """Draw a smooth curve through y against one numeric x.

    Args:
        formula: `y ~ x`; either side may be an expression, such as `log(x)`.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        method: `lowess` fits robust local lines, `kernel` is the Gaussian-weighted mean, and `mode` follows
            the peaks of the density of y given x.
        span: For lowess, the share of the rows in each neighbourhood. The default is 2/3.
        bandwidth: For kernel and mode, the kernel's standard deviation in units of x. The default is
            cross-validated.
        y_bandwidth: For mode, the same in units of y.
        iterations: For lowess, the rounds of discounting outliers. The default is 3; with 0 it estimates
            the mean.
        delta: For lowess, the distance in x over which the curve is interpolated. The default is a hundredth
            of the range.
        weights: A column, or an array, of weights inversely proportional to the variances.
        frequency: A column, or an array, of how many times each row occurred.
        seed: For the sample of rows on which mode chooses its bandwidths.
        functions: Your own functions for the formula, by name. Each must work row by row.
    """
    return SmoothModel.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class SmoothModel(Model[SmoothFit]):
    verb = "smooth"
    kind = "Smooth"

    method: str = "lowess"
    span: float | None = None
    bandwidth: float | None = None
    y_bandwidth: float | None = None
    iterations: int | None = None
    delta: float | None = None
    seed: int | None = 0

    def __post_init__(self) -> None:
        require_seed(self.seed)
        require_choice("method", self.method, list(OPTIONS))
        for name, value in self.given().items():
            if name not in OPTIONS[self.method]:
                owner = next(method for method, names in OPTIONS.items() if name in names)
                raise AblineError(
                    f"{name} is for method={owner!r}. The {self.method} method takes "
                    f"{listing(OPTIONS[self.method])}."
                )
            if name == "iterations":
                require_count(name, value, least=0)
            elif not (
                isinstance(value, Real) and 0 <= float(value) < math.inf and (value or name == "delta")
            ):
                raise AblineError(f"{name} must be a positive number, not {value!r}.")
        if (self.span or 0) > 1:
            raise AblineError(f"span is a share of the rows, so it must be at most 1, not {self.span!r}.")
        if (self.iterations or 0) > MOST_ITERATIONS:
            raise AblineError(f"iterations must be at most {MOST_ITERATIONS}, not {self.iterations:,}.")

    def given(self) -> dict[str, Any]:
        names = (name for names in OPTIONS.values() for name in names)
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    @property
    def title(self) -> str:
        return f"{TITLES[self.method]}: {self.text}"

    @property
    def lacks(self) -> Mapping[Member, str]:
        lacks = {
            Member.COEFFICIENTS: "it is a curve. Use along() or predict() for its values, and gam for tests",
            Member.ROW_STATISTICS: "no formula leaves a row out. Use fitted and residuals, or without()",
        }
        if self.method == "mode":
            lacks[Member.SLOPES] = "a mode can jump between branches"
            lacks[Member.INTERVALS] = "a mode can jump between branches. modes() gives the share of each"
            lacks[Member.ORIGINAL_SCALE] = "it estimates a mode. Smooth the response itself"
        return lacks

    def learn(self, source: Source, omit: tuple[int, ...] = ()) -> Sample:
        sample = super().learn(source, omit)
        _require_one_predictor(sample.design)
        return sample

    def fit(self, sample: Sample, start: SmoothFit | None = None) -> SmoothFit:
        x, y, weights = _in_order(sample)
        name, none = (
            sample.design.layout.terms[0].label,
            Estimates.of_covariance((), np.zeros(0), np.zeros((0, 0))),
        )
        if len(x) < 3:
            raise AblineError(f"A smooth needs at least 3 usable rows, but the data has {len(x)}.")
        if x[0] == x[-1]:
            raise AblineError(f"{name} is {number(x[0])} in every usable row, so there is no curve to draw.")
        rows: dict[str, Any] = {
            "design": sample.design,
            "estimates": none,
            "x": x,
            "y": y,
            "weights": weights,
        }
        fitted: dict[str, Any] = {"model": self, "sample": sample, "estimation": Estimation(none, math.nan)}
        if self.method == "kernel":
            return SmoothFit(
                predictor=KernelSmoother(curve=KernelMean.of(x, y, weights, self.bandwidth), **rows), **fitted
            )
        if self.method == "mode":
            across, up = self.bandwidth, self.y_bandwidth
            if across is None or up is None:
                across, up = likeliest_bandwidths(
                    x, y, weights, (across, up), np.random.default_rng(self.seed)
                )
            mode = ConditionalMode(x, y, weights, across, up)
            return ModeFit(predictor=ModeSmoother(curve=mode, estimand="mode", **rows), **fitted)
        span, iterations = self.span or 2 / 3, 3 if self.iterations is None else self.iterations
        near = Neighbourhoods.of(x, span, 0.01 * (x[-1] - x[0]) if self.delta is None else self.delta)
        if near.work * (iterations + 1) > MOST_WEIGHTS:
            raise AblineError(
                f"Lowess would fit {count(len(near.anchors), 'line')} to {near.work // len(near.anchors):,} "
                "rows "
                f"each, {iterations + 1} times, which is past the limit of {MOST_WEIGHTS:,.0f} weights. "
                "Raise "
                "delta, lower span, or use gam."
            )
        fitted["estimation"] = Estimation(none, math.nan, tuple(_coarseness(near, span, name)))
        curve = lowess(near, y, weights, iterations)
        return SmoothFit(
            predictor=LowessSmoother(curve=curve, near=near, span=span, iterations=iterations, **rows),
            **fitted,
        )


def _coarseness(near: Neighbourhoods, span: float, predictor: str) -> list[Remark]:
    """A few far values of x can stretch the interpolation over more rows than a neighbourhood holds."""
    at = near.x[near.anchors]
    skipped = int((near.x.searchsorted(at[1:]) - near.x.searchsorted(at[:-1], "right")).max())
    if skipped <= max(span * len(near.x), 3):
        return []
    return [
        Remark.warning(
            "coarse",
            f"One straight piece of the curve covers {skipped:,} of {count(len(near.x), 'row')}, because "
            "they "
            f"lie in a small part of the range of {predictor}. Transform {predictor}, as by a logarithm, or "
            "lower delta.",
        )
    ]


def _require_one_predictor(design: Design) -> None:
    kinds = list(design.layout.kinds.items())
    if len(kinds) != 1 or design.offsets or not design.layout.intercept:
        raise AblineError(
            f"smooth takes one predictor and nothing else, as in y ~ x, not {design.formula}. For several, "
            "use gam: y ~ s(x) + s(z)."
        )
    ((name, kind),) = kinds
    if not isinstance(kind, Numeric) or len(kind.suffixes) > 1:
        found = f"has {len(kind.suffixes)} columns" if isinstance(kind, Numeric) else "is a factor"
        raise AblineError(
            f"smooth needs one column of numbers on the right, but {name} {found}. Use lm for it."
        )


def _in_order(sample: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """x, y and the weights, in order of x."""
    batch = sample.collect("A smooth")
    x = predictor_of(batch)
    order = np.argsort(x)
    if not np.diff(x[order]).all():
        order = np.argsort(x, kind="stable")
    return x[order], batch.y[order], np.ones(len(x)) if batch.weights is None else batch.weights[order]
