"""The standard errors and intervals of a line. They cost more than the line, so they wait until asked for."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from abline.dependence.association import associate
from abline.inference.bootstrap import resampled
from abline.inference.estimates import Estimates, square_root
from abline.models.line.methods import GEOMETRIC, METHODS, Moments, Straight
from abline.numerics import tails
from abline.numerics.slopes import ranked_slopes, slope_counts
from abline.numerics.solution import Basis
from abline.results.errors import AblineError
from abline.results.wording import count

RESAMPLES = 999
CONSTANT = 1e-7  # a resample with less of the whole spread has only rounding error


def line_estimates(
    names: tuple[str, ...], x: np.ndarray, y: np.ndarray, line: Straight, method: str, seed: int | None
) -> Estimates:
    """The basis's coordinates are the line's height at `line.x` and its rise over the range of x."""
    whitener = np.diag([1.0, 1 / np.ptp(x)])
    basis = Basis(np.array([[1.0, -line.x], [0.0, 1.0]]) @ whitener, whitener, np.array([0.0, line.x]))
    values, centred = np.array([line.intercept, line.slope]), np.array([line.y, line.slope])
    if method != "ols":
        evidence = Evidence(x, y, line, method, seed)
        return ResampledEstimates(names, values, centred, basis, 1.0, np.inf, evidence=evidence)
    sigma = np.hypot.reduce(y - line.at(x)) / math.sqrt(len(x) - 2)
    mixing = sigma * np.diag([1 / math.sqrt(len(x)), np.ptp(x) / Moments.of(x, y).x_spread])
    return Estimates(names, values, centred, basis, mixing, len(x) - 2)


@dataclass(frozen=True, eq=False)
class Evidence:
    """The bootstrap of a line's rows, and Sen's interval."""

    x: np.ndarray
    y: np.ndarray
    line: Straight
    method: str
    seed: int | None
    sen_intervals: dict[float, np.ndarray] = field(default_factory=dict)

    @property
    def resampled_rows(self) -> int:
        return len(self.x) if self.method in GEOMETRIC else self._draws

    @property
    def _draws(self) -> int:
        return min(len(self.x), METHODS[self.method].most_resampled)

    @cached_property
    def deviations(self) -> np.ndarray:
        """How far each resample moves the height and the slope, scaled by √(m/n) if it has only m rows."""
        random, grouped = np.random.default_rng(self.seed), self.resampled_rows > self._draws
        refit = self._refit_to_groups(random) if grouped else self._refit_to_rows

        def deviation(pick: np.ndarray) -> np.ndarray:
            line = refit(pick)
            return np.array([line.at(self.line.x) - self.line.y, line.slope - self.line.slope])

        units = self._draws if grouped else len(self.x)
        found = resampled(deviation, 2, (random.integers(units, size=self._draws) for _ in range(RESAMPLES)))
        return found[~np.isnan(found[:, 0])] * math.sqrt(self.resampled_rows / len(self.x))

    def _refit_to_rows(self, rows: np.ndarray) -> Straight:
        if not np.ptp(self.x[rows]):
            raise AblineError("The predictor is constant.")
        return METHODS[self.method].fit(self.x[rows], self.y[rows])

    def _refit_to_groups(self, random: np.random.Generator) -> Callable[[np.ndarray], Straight]:
        """A geometric line needs only sums, and random groups of rows vary those as single rows do."""
        whole, group = Moments.of(self.x, self.y), random.permutation(len(self.x)) % self._draws
        u, v = (self.x - whole.x) / whole.x_spread, (self.y - whole.y) / (whole.y_spread or 1.0)
        sums = np.array([np.bincount(group, terms) for terms in (None, u, v, u * u, v * v, u * v)])

        def refit(groups: np.ndarray) -> Straight:
            rows, a, b, aa, bb, ab = sums[:, groups].sum(axis=1)
            across, up = (
                math.sqrt(max(squares - total**2 / rows, 0.0)) for total, squares in ((a, aa), (b, bb))
            )
            if across < CONSTANT:
                raise AblineError("The predictor is constant.")
            r = (ab - a * b / rows) / (across * up) if up >= CONSTANT else 0.0
            x, y = whole.x + whole.x_spread * a / rows, whole.y + whole.y_spread * b / rows
            return GEOMETRIC[self.method](Moments(x, y, whole.x_spread * across, whole.y_spread * up, r))

        return refit

    @property
    def usable(self) -> bool:
        """Resamples that mostly have no line say nothing of how the line varies."""
        return len(self.deviations) > RESAMPLES / 2

    @cached_property
    def root(self) -> np.ndarray:
        """A square root of the covariance of the height and the rise."""
        if not self.usable:
            return np.full((2, 2), np.nan)
        moves = self.deviations * [1.0, np.ptp(self.x)]
        scales = np.where(moves.any(axis=0), np.abs(moves).max(axis=0), 1.0)
        return scales[:, None] * square_root(np.cov((moves / scales).T))

    def percentiles(self, level: float) -> np.ndarray:
        """Rows of p-values, lower ends and upper ends, with a column a coefficient."""
        if not self.usable:
            return np.full((3, 2), np.nan)
        draws = [self.line.intercept, self.line.slope] + self.deviations @ [[1, 0], [-self.line.x, 1]]
        beyond = np.minimum((draws <= 0).sum(axis=0), (draws >= 0).sum(axis=0))
        ends = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0, method="weibull")
        return np.vstack([np.minimum(2 * (beyond + 1) / (len(draws) + 1), 1.0), ends])

    def sen_interval(self, level: float) -> np.ndarray:
        """The slopes that Kendall's test would accept (Sen, 1968); unbounded if there are too few points."""
        if level not in self.sen_intervals:
            size, others = len(self.x), slope_counts(np.sort(self.x))
            pairs, ties = int(others.sum()) // 2, (size - others).astype(float)
            variance = (size * (size - 1) * (2 * size + 5) - (ties - 1) @ (2 * ties + 5)) / 18
            outside = round((pairs - tails.critical(level, np.inf) * math.sqrt(variance)) / 2)
            self.sen_intervals[level] = (
                ranked_slopes(self.x, self.y, [outside - 1, pairs - outside])
                if outside > 0
                else np.array([-np.inf, np.inf])
            )
        return self.sen_intervals[level]

    @cached_property
    def kendall_p(self) -> float:
        return float(associate(np.column_stack([self.x, self.y]), "kendall").p_values()[0, 1])

    def notes(self) -> list[str]:
        source = f"{RESAMPLES} resamples of the rows"
        if self.resampled_rows < len(self.x):
            source = f"{RESAMPLES} resamples of {self.resampled_rows:,} rows, scaled to all {len(self.x):,}"
        notes = [f"Standard errors, percentile intervals and p-values are from {source}."]
        if self.method == "theil_sen":
            notes = [f"The slope has Sen's interval and Kendall's p-value. The rest is from {source}."]
        if failed := RESAMPLES - len(self.deviations):
            outcome = "and were left out" if self.usable else "so the bootstrap gives nothing"
            notes.append(f"{count(failed, 'resample')} had no line, {outcome}.")
        if self.usable and not self.deviations[:, 1].any():
            notes.append("Every resample has the same slope, as happens with heavy ties or an exact fit.")
        return notes


@dataclass(frozen=True, eq=False, kw_only=True)
class ResampledEstimates(Estimates):
    evidence: Evidence

    def mixed(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates @ self.evidence.root

    def tidy(self, level: float = 0.95) -> dict[str, np.ndarray]:
        columns, found = super().tidy(level), self.evidence.percentiles(level)
        if self.evidence.method == "theil_sen":
            found[:, 1] = [self.evidence.kendall_p, *self.evidence.sen_interval(level)]
        return columns | dict(zip(("p_value", "conf_low", "conf_high"), found, strict=True))
