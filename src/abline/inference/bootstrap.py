"""The bootstrap of rows or clusters, with Efron's bias-corrected and accelerated intervals."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.clustered import CLUSTER, Clusters, few_clusters, with_clusters
from abline.inference.estimates import Estimates
from abline.results.errors import AblineError, require_count, require_fraction, require_seed, warn
from abline.results.remark import warnings_of
from abline.results.table import Table
from abline.results.wording import count, listing

JACKKNIFE_GROUPS = 200
TOLERATED_FAILURES = 0.05
LONE_FAILURES = 0.25  # one given unit is absent from 37% of resamples, and two from 14%
DIRECT_COLUMNS, DIRECT_CONDITION = 60, 1e6

# The coefficients when each row counts so many times, or None if there is no fit.
Refit = Callable[[np.ndarray], np.ndarray | None]


class Bootstrap(Table):
    """Like `tidy`.

    `draws` has a row for each resample and a column for each coefficient; NaN if it failed.
    """

    draws: Table


def resampled(
    statistic: Callable[[np.ndarray], np.ndarray | None], width: int, picks: Iterable[np.ndarray]
) -> np.ndarray:
    """The statistic of each pick of units: (picks, width), with NaN where it is None or cannot be found."""
    draws = []
    for pick in picks:
        try:
            draw = statistic(pick)
        except AblineError:
            draw = None
        draws.append(np.full(width, np.nan) if draw is None else draw)
    return np.reshape(draws, (len(draws), width))


def bootstrap(
    estimates: Estimates,
    sample: Sample,
    estimate: Callable[[Sample], Estimates | None],
    n: int,
    level: float,
    cluster: Clusters | None,
    seed: int | None,
    residual: Callable[[Batch], np.ndarray] | None = None,
) -> Bootstrap:
    """A least-squares fit gives its `residual`, from which most resamples are solved directly."""
    require_count("n", n, least=20)
    require_fraction("level", level)
    require_seed(seed)
    if cluster is None:
        batch = sample.collect("The bootstrap", repeated=False)
        sample.require_room(1, "The bootstrap")
        row_of_unit = np.repeat(np.arange(len(batch)), 1 if batch.frequency is None else batch.frequency)
        units, unit = len(row_of_unit), "row"
    else:
        sample = with_clusters(sample, cluster)
        batch = sample.collect("The bootstrap")
        units, unit = int(batch[CLUSTER].codes.max()) + 1, "cluster"
    if units < 2:
        raise AblineError("The bootstrap needs at least two rows.")
    refit: Refit = partial(_refitted, estimates, estimate, sample, batch)
    if residual and estimates.basis.rank <= DIRECT_COLUMNS and not estimates.basis.precise:
        refit = _direct(estimates, batch, residual(batch), refit)

    def of_units(pick: np.ndarray) -> np.ndarray | None:
        if cluster is None:
            return refit(np.bincount(row_of_unit[pick], minlength=len(batch)))
        return refit(np.bincount(pick, minlength=units)[batch[CLUSTER].codes])

    random, width = np.random.default_rng(seed), len(estimates.names)
    draws = resampled(of_units, width, (random.integers(units, size=units) for _ in range(n)))
    # Beyond so many units the jackknife leaves out random groups, which estimates the same skewness.
    group = random.permutation(units) % JACKKNIFE_GROUPS
    jackknife = resampled(of_units, width, (np.flatnonzero(group != k) for k in range(group.max() + 1)))
    jackknife = jackknife[~np.isnan(jackknife).all(axis=1)]
    # Every resample that can estimate such a coefficient has the same unit in it, whose error never varies.
    lone = np.isnan(jackknife).any(axis=0) & ~np.isnan(estimates.values)
    if units > JACKKNIFE_GROUPS:
        lone &= np.isnan(draws).mean(axis=0) > LONE_FAILURES
    failed = int(np.isnan(draws[:, ~(lone | np.isnan(estimates.values))]).any(axis=1).sum())
    notes = [f"BCa intervals and p-values from {n:,} resamples of {count(units, unit)}."]
    warnings = [] if cluster is None else [*warnings_of(few_clusters(units, "bootstrap"))]
    if lone.any():
        names = listing(np.array(estimates.names)[lone])
        warnings.append(f"Resampling cannot show the variance of {names}, for which one {unit} is essential.")
    if failed:
        (warnings if failed > TOLERATED_FAILURES * n else notes).append(
            f"In {count(failed, 'resample')} some coefficient could not be estimated; it is judged by the "
            "rest."
        )
    warn(*warnings)
    table = Bootstrap(
        _columns(estimates, np.where(lone, np.nan, draws), jackknife, level), notes=notes + warnings
    )
    table.draws = Table(dict(zip(estimates.names, draws.T, strict=True)))
    return table


def _refitted(
    original: Estimates,
    estimate: Callable[[Sample], Estimates | None],
    sample: Sample,
    batch: Batch,
    times: np.ndarray,
) -> np.ndarray | None:
    estimates = estimate(sample.holding(batch.repeated(times)))
    if estimates is None or estimates.names != original.names:
        return None
    values, known = estimates.values.copy(), {alias.column for alias in original.basis.aliases}
    for alias in estimates.basis.aliases:
        if alias.column not in known:  # without some level, the coefficients tied to it change their meaning
            values[list(alias.parents)] = np.nan
    return values


def _columns(estimates: Estimates, draws: np.ndarray, jackknife: np.ndarray, level: float) -> dict[str, Any]:
    each = zip(estimates.values, draws.T, jackknife.T, strict=True)
    se, p_value, low, high = np.array([_bca(*parts, level) for parts in each]).T
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = estimates.values / se
    return {
        "term": estimates.names,
        "estimate": estimates.coefficients.copy(),
        "std_error": se,
        "statistic": statistic,
        "p_value": p_value,
        "conf_low": low,
        "conf_high": high,
    }


def _direct(original: Estimates, batch: Batch, residual: np.ndarray, general: Refit) -> Refit:
    """In the fit's orthonormal coordinates a resample is well conditioned, unless it has lost a column."""
    coordinates = original.basis.whiten(batch.x)
    weights = 1.0 if batch.weights is None else batch.weights

    def refit(times: np.ndarray) -> np.ndarray | None:
        weighted = coordinates.T * (times * weights)
        values, vectors = np.linalg.eigh(weighted @ coordinates)
        if not values.size or values[0] * DIRECT_CONDITION <= max(values[-1], 1.0):
            return general(times)
        return original.values + original.basis.root @ (vectors @ (weighted @ residual @ vectors / values))

    return refit


def _bca(value: float, draws: np.ndarray, jackknife: np.ndarray, level: float) -> tuple[float, ...]:
    """The standard error, the p-value at which the interval reaches zero, and the interval."""
    draws, jackknife = draws[np.isfinite(draws)], jackknife[np.isfinite(jackknife)]
    if len(draws) < 2 or np.isnan(value):
        return (np.nan,) * 4

    def normal_score(point: float) -> float:
        return ndtri(((draws < point).sum() + (draws == point).sum() / 2 + 0.5) / (len(draws) + 1))

    influence = jackknife.mean() - jackknife if jackknife.size else jackknife
    size = np.linalg.norm(influence)
    bias, acceleration = normal_score(value), np.sum((influence / size) ** 3) / 6 if size else 0.0
    ends = bias + ndtri([(1 - level) / 2, (1 + level) / 2])
    low, high = np.quantile(
        draws, ndtr(bias + ends / np.maximum(1 - acceleration * ends, 1e-3)), method="weibull"
    )
    null = normal_score(0.0) - bias
    p_value = 2 * ndtr(-abs(null / max(1 + acceleration * null, 1e-3) - bias))
    return draws.std(ddof=1), max(p_value, 1 / (len(draws) + 1)), low, high
