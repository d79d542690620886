"""Tests for patterns in a trial's residuals. Each gives its evidence, and a way to mend the trial."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import cast

import numpy as np

from abline.diagnose.trial import Subject, Trial, orthonormal
from abline.numerics import tails
from abline.numerics.shapiro_wilk import MOST_VALUES, shapiro_wilk
from abline.numerics.standardise import ranks, standardised

LEVEL = 0.005
CURVE_SHARE, NEARLY_ALL = 0.02, 0.9
SPREAD_RATIO = 1.5
CORRELATION = 0.2
SKEWNESS, KURTOSIS, SHAPIRO_W = 0.5, 1.0, 0.95
FITTED = "the fitted values"
MOST_PAIRS, MOST_PAIR_COLUMNS = 12, 12
ROWS_A_UNIT = 3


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
    inflation: float = 1.0  # of the statistic, by what the fit's covariance allows for

    @property
    def matters(self) -> bool:
        return self.p_value < LEVEL and self.large


def curvature(trial: Trial) -> Pattern | str:
    """F tests of adding each curve and interaction. The size is the share of residual variance explained."""
    pairs = pairs_of(trial.subject)
    candidates = [*curves(trial.subject, trial.keep), *interactions(trial.subject, _screened(trial, pairs))]
    tried = [pattern for candidate in candidates if (pattern := _added(trial, *candidate))]
    if not tried:
        return "No predictor has enough values to show a curve, and there is no interaction to add."
    tests = len(tried) + max(len(pairs) - MOST_PAIRS, 0)
    significant = [one for one in tried if one.p_value * tests < LEVEL]
    # Knots that do not pay for themselves must not carry a slight curve over the threshold of size.
    significant = [
        one
        for one in significant
        if not any(own.terms == one.terms and own.df < one.df and own.gain > one.gain for own in significant)
    ]
    best = min(tried, key=lambda one: one.p_value)
    if significant := [one for one in significant if one.terms and one.large] or significant:
        best = max(significant, key=lambda one: one.gain)
        nearly = [
            one for one in significant if one.terms == best.terms and one.size >= NEARLY_ALL * best.size
        ]
        best = min(nearly, key=lambda one: (one.df, -one.gain))
    return replace(best, p_value=min(best.p_value * tests, 1.0))


def _added(trial: Trial, terms: tuple[str, ...], shape: str, columns: np.ndarray) -> Pattern | None:
    whitened = trial.whitened(columns)
    left = trial.residual_of(whitened / np.maximum(np.linalg.norm(whitened, axis=0), 1e-300))
    added = orthonormal(left, 1e-9 / max(np.square(left).sum(), 1e-9))
    df, df_left = added.shape[1], trial.df - added.shape[1]
    if not df or df_left < 3:
        return None
    share = min(float(np.square(trial.residual @ added).sum() / trial.rss), 1 - 1e-12)
    statistic, inflation = share / df / (1 - share) * df_left, 1.0
    p_value = float(tails.f_tail(statistic, df, df_left))
    if trial.subject.units is not None and p_value < LEVEL:
        inflation, df_robust, df_units = _design_effect(trial, added)
        p_value = max(p_value, float(tails.f_tail(statistic / inflation, df_robust, min(df_left, df_units))))
    charge = (df + (shape in ("fitted", "factor"))) * np.log(trial.rows) / 2
    gain = -trial.rows / 2 * np.log1p(-share) / inflation - charge

    def mend(other: Trial) -> Trial:
        lengths = np.linalg.norm(columns * other.scale[:, None], axis=0).clip(1e-300)
        return replace(other, x=np.column_stack([other.x, columns / lengths]))

    large = share >= CURVE_SHARE
    return Pattern(
        statistic / inflation,
        p_value,
        share,
        large,
        gain,
        terms,
        shape,
        mend,
        columns.shape[1] + 1,
        inflation,
    )


def _design_effect(trial: Trial, added: np.ndarray) -> tuple[float, float, float]:
    """Rao and Scott's correction of an F statistic for dependent or uneven rows, and its two df."""
    units = cast(np.ndarray, trial.subject.units)[trial.keep]
    left = trial.residual - added @ (trial.residual @ added)
    scores = np.column_stack([np.bincount(units, column * left) for column in added.T])
    # The fit follows a unit that has most of a new column to itself, and hides that unit's error.
    shares = np.bincount(units, np.square(added).sum(axis=1))
    own = np.column_stack([np.bincount(units, column) for column in added.T])
    leverage = np.minimum(np.square(own).sum(axis=1) / np.maximum(np.bincount(units), 1), 0.9)
    scores = scores / (1 - leverage)[:, None]
    effects = np.linalg.eigvalsh(scores.T @ scores) / max(left @ left / (trial.df - added.shape[1]), 1e-300)
    df = max(float(effects.sum()), 1e-300) ** 2 / max(float(effects @ effects), 1e-300)
    effective = shares.sum() ** 2 / (shares @ shares)
    return max(float(effects.mean()), 1.0), max(df, 1.0), max(df * (effective - 1), 2.0)


def curves(subject: Subject, keep: np.ndarray) -> Iterator[tuple[tuple[str, ...], str, np.ndarray]]:
    scores = {name: standardised(values) for name, values in subject.numbers.items()}
    for name, z in scores.items():
        values = subject.numbers[name]
        if not name.startswith("I("):
            yield (name,), "square", (z * z)[:, None]
        if values.min() > 0 and values.max() > 5 * values.min():
            yield (name,), "log", standardised(np.log(values))[:, None]
        levels = len(np.unique(values)) if name in subject.codes else np.inf
        for df in (4, 10):
            if (
                keep.sum() >= 10 * df
                and df < levels - 2
                and len(
                    knots := np.unique(
                        np.quantile(z[keep][:: len(z) // 2000 + 1], np.linspace(0.02, 0.98, df + 1))
                    )
                )
                > 3
            ):
                yield (name,), "spline", _natural_spline(z, knots)
        if name in subject.codes:
            yield (name,), "factor", 1.0 * (values[:, None] == np.unique(values)[1:])
    if len(subject.crossed) > 1:
        z = standardised(subject.fitted)
        yield (), "fitted", np.column_stack([z * z, z * z * z])


def _blocks(subject: Subject) -> dict[str, np.ndarray]:
    """The columns of each predictor that is a term by itself."""
    blocks = {name: standardised(values)[:, None] for name, values in subject.numbers.items()}
    blocks |= {
        name: 1.0 * (own[:, None] == np.arange(1, own.max() + 1)) for name, own in subject.factors.items()
    }
    return {
        name: own
        for name, own in blocks.items()
        if frozenset([name]) in subject.crossed and not name.startswith("I(")
    }


def pairs_of(subject: Subject) -> list[tuple[str, str]]:
    """The interactions that the model could have, and lacks."""
    widths = {name: block.shape[1] for name, block in _blocks(subject).items()}
    return [
        (a, b)
        for a, b in combinations(widths, 2)
        if frozenset((a, b)) not in subject.crossed and 0 < widths[a] * widths[b] <= MOST_PAIR_COLUMNS
    ]


def _screened(trial: Trial, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Those most worth a test. One product of matrices gives every pair's correlation with the residuals."""
    if len(pairs) <= MOST_PAIRS:
        return pairs
    blocks = _blocks(trial.subject)
    z = np.column_stack(list(blocks.values()))[trial.keep]
    z -= z.mean(axis=0)
    scale, squares = trial.scale[trial.keep], z * z
    scores = np.square((z.T * (trial.residual * scale)) @ z) / np.maximum(
        (squares.T * scale**2) @ squares, 1e-300
    )
    ends = np.cumsum([0, *(block.shape[1] for block in blocks.values())])
    places = {name: slice(ends[k], ends[k + 1]) for k, name in enumerate(blocks)}
    return sorted(pairs, key=lambda pair: -scores[places[pair[0]], places[pair[1]]].mean())[:MOST_PAIRS]


def interactions(
    subject: Subject, pairs: list[tuple[str, str]]
) -> Iterator[tuple[tuple[str, ...], str, np.ndarray]]:
    blocks = _blocks(subject)
    for a, b in pairs:
        yield (
            (a, b),
            "interaction",
            (blocks[a][:, :, None] * blocks[b][:, None, :]).reshape(len(blocks[a]), -1),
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
        rank = standardised(ranks(values.round(9 - int(np.log10(np.ptp(values) or 1)))))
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


def non_normal_shape(trial: Trial) -> Pattern | str:
    """Shapiro–Wilk, with the skewness as the size."""
    standard = trial.standard
    if len(standard) < 8 or not np.ptp(standard):
        return "There are too few residuals."
    independent = standard
    if (units := trial.subject.units) is not None:
        independent = standard[:: max(len(standard) // (ROWS_A_UNIT * (units.max() + 1)), 1)]
    if len(independent) < 8 or not np.ptp(independent):
        return "There are too few independent residuals."
    w, p_value = shapiro_wilk(standard[:: -(-len(standard) // MOST_VALUES)])
    if len(independent) < min(len(standard), MOST_VALUES):
        p_value = max(p_value, shapiro_wilk(independent)[1])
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
