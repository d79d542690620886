"""The bootstrap of rows or clusters, with Efron's bias-corrected and accelerated intervals."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.estimates import Estimates
from abline.inference.sandwich import CLUSTER, few_clusters, with_clusters
from abline.results.errors import AblineError, require_count, require_fraction, require_seed, warn
from abline.results.table import Table
from abline.results.wording import count, listing

JACKKNIFE_GROUPS = 200
TOLERATED_FAILURES = 0.05
LONE_FAILURES = 0.25  # one given unit is absent from 37% of resamples, and two from 14%
DIRECT_COLUMNS, DIRECT_CONDITION = 60, 1e6

Estimate = Callable[[Sample], Estimates]
# The coefficients when each row counts so many times, or None if there is no fit.
Refit = Callable[[np.ndarray], np.ndarray | None]


def bootstrap(
    estimates: Estimates,
    sample: Sample,
    estimate: Estimate,
    n: int,
    level: float,
    cluster: Any,
    seed: int | None,
    residual: Callable[[Batch], np.ndarray] | None = None,
) -> Table:
    """A least-squares fit gives its `residual`, from which most resamples are solved directly."""
    require_count("n", n, least=20)
    require_fraction("level", level)
    require_seed(seed)
    sample = sample if cluster is None else with_clusters(sample, cluster)
    batch, random = sample.collect("The bootstrap"), np.random.default_rng(seed)
    unit_of_row = np.arange(len(batch)) if cluster is None else batch[CLUSTER].codes
    units, unit = int(unit_of_row.max()) + 1, "row" if cluster is None else "cluster"
    if units < 2:
        raise AblineError("The bootstrap needs at least two rows.")
    refit: Refit = partial(_refitted, estimates, estimate, sample, batch)
    if residual and estimates.basis.rank <= DIRECT_COLUMNS and not estimates.basis.precise:
        refit = _direct(estimates, batch, residual(batch), refit)

    resamples = (np.bincount(random.integers(units, size=units), minlength=units) for _ in range(n))
    fits = [refit(times[unit_of_row]) for times in resamples]
    draws = np.array([np.full(len(estimates.names), np.nan) if fit is None else fit for fit in fits])
    # Beyond so many units the jackknife leaves out random groups, which estimates the same skewness.
    group = (random.permutation(units) % JACKKNIFE_GROUPS)[unit_of_row]
    fits = [refit((group != k).astype(int)) for k in range(min(units, JACKKNIFE_GROUPS))]
    jackknife = np.reshape([fit for fit in fits if fit is not None], (-1, len(estimates.names)))

    # Every resample that can estimate such a coefficient has the same unit in it, whose error never varies.
    lone = np.isnan(jackknife).any(axis=0) & ~np.isnan(estimates.values)
    if units > JACKKNIFE_GROUPS:
        lone &= np.isnan(draws).mean(axis=0) > LONE_FAILURES
    failed = int(np.isnan(draws[:, ~(lone | np.isnan(estimates.values))]).any(axis=1).sum())
    draws[:, lone] = np.nan

    notes = [f"BCa intervals and p-values from {n:,} resamples of {count(units, unit)}."]
    doubts = [] if cluster is None else few_clusters(units, "bootstrap")
    if lone.any():
        names = listing(np.array(estimates.names)[lone])
        doubts.append(f"Resampling cannot show the variance of {names}, for which one {unit} is essential.")
    if failed:
        (doubts if failed > TOLERATED_FAILURES * n else notes).append(
            f"In {count(failed, 'resample')} some coefficient could not be estimated; it is judged by the "
            "rest."
        )
    warn(*doubts)
    return Table(_columns(estimates, draws, jackknife, level), notes=[*notes, *doubts])


def _columns(estimates: Estimates, draws: np.ndarray, jackknife: np.ndarray, level: float) -> dict[str, Any]:
    each = zip(estimates.values, draws.T, jackknife.T, strict=True)
    se, p_value, low, high = np.array([_bca(*parts, level) for parts in each]).T
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = estimates.values / se
    return {
        "term": estimates.names,
        "estimate": estimates.values.copy(),
        "std_error": se,
        "statistic": statistic,
        "p_value": p_value,
        "conf_low": low,
        "conf_high": high,
    }


def _refitted(
    original: Estimates, estimate: Estimate, sample: Sample, batch: Batch, times: np.ndarray
) -> np.ndarray | None:
    try:
        estimates = estimate(sample.holding(batch.take(np.repeat(np.arange(len(batch)), times))))
    except AblineError:
        return None
    values, known = estimates.values.copy(), {alias.column for alias in original.basis.aliases}
    for alias in estimates.basis.aliases:
        if alias.column not in known:  # without some level, the coefficients tied to it change their meaning
            values[list(alias.parents)] = np.nan
    return values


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
