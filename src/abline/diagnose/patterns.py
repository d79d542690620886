"""Tests for patterns in a trial's residuals. Each gives its evidence, and a way to mend the trial."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from abline.diagnose.trial import Subject, Trial, orthonormal
from abline.numerics import tails
from abline.numerics.shapiro_wilk import MOST_VALUES, shapiro_wilk
from abline.numerics.standardise import standardised

LEVEL = 0.005
CURVE_SHARE = 0.02
SPREAD_RATIO = 1.5
CORRELATION = 0.2
SKEWNESS, KURTOSIS, SHAPIRO_W = 0.5, 1.0, 0.95
FITTED = "the fitted values"
MOST_PAIRS, MOST_PAIR_COLUMNS = 60, 12
SORTED_SHARE = 0.9


@dataclass(frozen=True)
class Pattern:
    """`gain` is the log-likelihood that the mend wins, less a charge for its parameters."""

    statistic: float
    p_value: float
    size: float
    large: bool
    gain: float = 0.0
    terms: tuple[str, ...] = ()
    shape: str = ""
    mend: Callable[[Trial], Trial] | None = None
    df: int = 0  # of a spline

    @property
    def matters(self) -> bool:
        return self.p_value < LEVEL and self.large


def curvature(trial: Trial) -> Pattern | str:
    """F tests of adding each curve and interaction. The size is the share of residual variance explained."""
    tried = []
    for terms, shape, columns in curves(trial.subject, trial.keep):
        whitened = trial.whitened(columns)
        left = trial.residual_of(whitened / np.maximum(np.linalg.norm(whitened, axis=0), 1e-300))
        added = orthonormal(left, 1e-9 / max(np.square(left).sum(), 1e-9))
        df, df_left = added.shape[1], trial.df - added.shape[1]
        if df and df_left >= 3:
            share = min(float(np.square(trial.residual @ added).sum() / trial.rss), 1 - 1e-12)
            gain = -trial.rows / 2 * np.log1p(-share) - (df + (shape == "fitted")) * np.log(trial.rows) / 2
            statistic = share / df / (1 - share) * df_left
            tried.append(
                (float(tails.f_tail(statistic, df, df_left)), gain, statistic, share, terms, shape, columns)
            )
    if not tried:
        return "No predictor has enough values to show a curve, and there is no interaction to add."
    significant = [one for one in tried if one[0] * len(tried) < LEVEL]
    p_value, gain, statistic, share, terms, shape, columns = (
        max(significant, key=lambda one: one[1]) if significant else min(tried, key=lambda one: one[0])
    )

    def mend(other: Trial) -> Trial:
        return replace(
            other,
            x=np.column_stack(
                [other.x, columns / np.linalg.norm(columns * other.scale[:, None], axis=0).clip(1e-300)]
            ),
        )

    return Pattern(
        statistic,
        min(p_value * len(tried), 1.0),
        share,
        share >= CURVE_SHARE,
        gain,
        terms,
        shape,
        mend,
        columns.shape[1] + 1,
    )


def curves(subject: Subject, keep: np.ndarray) -> Iterator[tuple[tuple[str, ...], str, np.ndarray]]:
    scores = {name: standardised(values) for name, values in subject.numbers.items()}
    for name, z in scores.items():
        values = subject.numbers[name]
        yield (name,), "square", (z * z)[:, None]
        if values.min() > 0 and values.max() > 5 * values.min():
            yield (name,), "log", standardised(np.log(values))[:, None]
        for df in (4, 10):
            if (
                keep.sum() >= 10 * df
                and len(
                    knots := np.unique(
                        np.quantile(z[keep][:: len(z) // 2000 + 1], np.linspace(0.02, 0.98, df + 1))
                    )
                )
                > 3
            ):
                yield (name,), "spline", _natural_spline(z, knots)
    if len(subject.crossed) > 1:
        z = standardised(subject.fitted)
        yield (), "fitted", np.column_stack([z * z, z * z * z])
    blocks = {name: z[:, None] for name, z in scores.items()}
    blocks |= {
        name: codes[:, None] == np.arange(1, codes.max() + 1) for name, codes in subject.factors.items()
    }
    alone = [
        name for name in blocks if frozenset([name]) in subject.crossed and name.partition("(")[0] != "I"
    ]
    pairs = [pair for pair in combinations(alone, 2) if frozenset(pair) not in subject.crossed]
    for a, b in sorted(pairs, key=lambda pair: alone.index(pair[1]))[:MOST_PAIRS]:
        if 0 < blocks[a].shape[1] * blocks[b].shape[1] <= MOST_PAIR_COLUMNS:
            yield (
                (a, b),
                "interaction",
                (blocks[a][:, :, None] * blocks[b][:, None, :]).reshape(len(keep), -1) * 1.0,
            )


def _natural_spline(z: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The curved part of a natural cubic spline, in truncated powers."""
    beyond = np.maximum(z - knots[:, None], 0)
    cubes = beyond * beyond * beyond
    slopes = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1, None])
    return (slopes[:-1] - slopes[-1]).T


def unequal_spread(trial: Trial) -> Pattern | str:
    """Glejser tests, as corrected for skewness by Im and by Machado and Santos Silva (2000).

    The size is the ratio of the standard deviations at the 90th and the 10th percentile.
    """
    rows, standard = np.flatnonzero(trial.keep)[trial.informative], trial.standard
    sizes = standardised(np.abs(standard) - np.sign(standard).mean() * standard)
    tried = []
    for name, columns in _spreads(trial.subject):
        basis = orthonormal(columns[rows] - columns[rows].mean(axis=0))
        if 0 < (df := basis.shape[1]) < trial.df - 3:
            statistic = float(np.square(sizes @ basis).sum())
            tried.append((float(tails.chi_squared_tail(statistic, df)), -statistic, name, columns))
    if not tried:
        return "There are too few rows, or no predictor for the spread to depend on."
    p_value, statistic, name, columns = min(tried, key=lambda one: one[:2])
    log_variance = _log_variance(np.column_stack([np.ones(len(columns)), columns]), rows, standard**2)
    gain = (
        -(
            log_variance[rows].sum()
            + len(rows) * np.log(np.mean(standard**2 / np.exp(log_variance[rows])) / np.mean(standard**2))
        )
        / 2
    )
    low, high = np.quantile(log_variance[rows], [0.1, 0.9] if name not in trial.subject.factors else [0, 1])
    ratio, trend = (
        float(np.exp((high - low) / 2)),
        np.dot(standardised(log_variance), standardised(columns[:, 0])) / len(columns),
    )
    shape = (
        "differs" if name in trial.subject.factors or abs(trend) < 0.8 else "rises" if trend > 0 else "falls"
    )

    def mend(other: Trial) -> Trial:
        return replace(other, scale=other.scale * np.exp(-log_variance / 2))

    gain -= columns.shape[1] * np.log(len(rows)) / 2
    return Pattern(
        -statistic, min(p_value * len(tried), 1.0), ratio, ratio >= SPREAD_RATIO, gain, (name,), shape, mend
    )


def _spreads(subject: Subject) -> Iterator[tuple[str, np.ndarray]]:
    """Ranks rather than values, so that a far row has no special say."""
    fitted = (
        {FITTED: subject.fitted}
        if len(subject.crossed) != 1 or not (subject.numbers or subject.factors)
        else {}
    )
    for name, values in {**subject.numbers, **fitted}.items():
        _, place, ties = np.unique(
            values.round(9 - int(np.log10(np.ptp(values) or 1))), return_inverse=True, return_counts=True
        )
        rank = standardised((np.cumsum(ties) - ties / 2)[place])
        yield name, rank[:, None]
        yield name, np.column_stack([rank, rank * rank])
    for name, codes in subject.factors.items():
        yield name, (codes[:, None] == np.arange(1, codes.max() + 1)) * 1.0


def _log_variance(columns: np.ndarray, rows: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """A log-linear model of the variance, by Fisher scoring."""
    used = columns[rows]
    inverse, fitted = np.linalg.pinv(used.T @ used, hermitian=True), np.zeros(len(columns))
    for _ in range(12):
        step = columns @ (inverse @ (used.T @ (squares * np.exp(-fitted[rows]) - 1)))
        fitted = np.clip(fitted + step / max(np.abs(step).max(), 1), -12, 12)
    return fitted


def serial_correlation(trial: Trial) -> Pattern | str:
    """The correlation of neighbouring residuals, less its expectation given the predictors."""
    if reason := _merely_sorted(trial.subject):
        return reason
    later, residual, basis = np.flatnonzero(trial.follows), trial.residual, trial.basis
    if len(later) < 9:
        return "There are too few rows."
    correlation = float(residual[later] @ residual[later - 1] / trial.rss * trial.rows / (len(later) + 1))
    expected = -np.einsum("ij,ij->", basis[later], basis[later - 1]) / trial.df
    statistic = (correlation - expected) * np.sqrt(len(later))
    rho = float(np.clip(correlation - expected, -0.98, 0.98))
    gain = -len(later) / 2 * np.log1p(-min(correlation**2, 0.999)) - np.log(trial.rows) / 2
    p_value = float(tails.two_sided(statistic, np.inf))
    return Pattern(
        correlation, p_value, rho, abs(rho) >= CORRELATION, gain, mend=lambda other: replace(other, rho=rho)
    )


def clock(subject: Subject) -> str | None:
    """A predictor that advances by nearly equal steps, and so may be the time."""
    for name, values in subject.numbers.items():
        steps = np.diff(values)[subject.follows[1:]]
        if steps.size and (usual := np.median(steps)) and np.mean(np.abs(steps / usual - 1) < 0.12) >= 0.75:
            return name
    return None


def _merely_sorted(subject: Subject) -> str:
    if clock(subject):
        return ""
    for name, values in {"the response": subject.response, **subject.numbers}.items():
        directions = np.sign(np.diff(values))
        moves = np.count_nonzero(directions)
        if (
            moves > (0 if name == "the response" else 4)
            and abs(directions.sum()) >= (2 * SORTED_SHARE - 1) * moves
        ):
            return f"The rows are sorted by {name}, so their order says nothing about time."
    return ""


def non_normal_shape(trial: Trial) -> Pattern | str:
    """Shapiro–Wilk, with the skewness as the size."""
    standard = trial.standard
    if len(standard) < 8 or not np.ptp(standard):
        return "There are too few residuals."
    w, p_value = shapiro_wilk(standard[:: -(-len(standard) // MOST_VALUES)])
    z = standardised(standard)
    skewness, kurtosis = float(np.mean(z * z * z)), float(np.mean(np.square(z * z)) - 3)
    if abs(skewness) >= SKEWNESS:
        shape = f"skewed to the {'right' if skewness > 0 else 'left'} (skewness {skewness:.2g})"
    else:
        shape = (
            f"{'heavy-tailed' if kurtosis > 0 else 'short-tailed or clumped'} (excess kurtosis "
            f"{kurtosis:.2g})"
        )
    large = abs(skewness) >= SKEWNESS or kurtosis >= KURTOSIS or w < SHAPIRO_W
    return Pattern(w, p_value, skewness, large, -len(z) / 2 * np.log(w), shape=shape)
