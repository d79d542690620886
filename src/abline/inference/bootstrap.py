"""The bootstrap of rows or clusters, with Efron's bias-corrected and accelerated intervals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.estimates import Estimates
from abline.inference.sandwich import CLUSTER, with_clusters
from abline.results.errors import AblineError, require_count, require_fraction, warn
from abline.results.table import Table
from abline.results.wording import count

JACKKNIFE_GROUPS = 200
TOLERATED_FAILURES = 0.05

Estimate = Callable[[Sample], Estimates]


def bootstrap(
    estimates: Estimates,
    sample: Sample,
    estimate: Estimate,
    n: int,
    level: float,
    cluster: Any,
    seed: int | None,
) -> Table:
    require_count("n", n, least=20)
    require_fraction("level", level)
    sample = sample if cluster is None else with_clusters(sample, cluster)
    batch, random = sample.collect("The bootstrap"), np.random.default_rng(seed)
    unit_of_row = np.arange(len(batch)) if cluster is None else batch[CLUSTER].codes
    units, every = int(unit_of_row.max()) + 1, np.arange(len(batch))

    def refit(times: np.ndarray) -> np.ndarray:
        return _coefficients(estimates, estimate, sample, batch.take(np.repeat(every, times[unit_of_row])))

    draws = np.array(
        [refit(np.bincount(random.integers(units, size=units), minlength=units)) for _ in range(n)]
    )
    # Beyond so many units the jackknife leaves out random groups, which estimates the same skewness.
    group = random.permutation(units) % JACKKNIFE_GROUPS
    jackknife = np.array([refit((group != k).astype(int)) for k in range(min(units, JACKKNIFE_GROUPS))])
    found = np.array(
        [_bca(*parts, level) for parts in zip(estimates.values, draws.T, jackknife.T, strict=True)]
    )
    se, p_value, low, high = found.T
    notes = [
        f"BCa intervals and p-values from {n:,} resamples of "
        f"{count(units, 'row' if cluster is None else 'cluster')}."
    ]
    if failed := int(np.isnan(draws[:, ~np.isnan(estimates.values)]).any(axis=1).sum()):
        notes.append(
            f"In {count(failed, 'resample')} some coefficient could not be estimated; it is judged by the "
            "rest."
        )
        if failed > TOLERATED_FAILURES * n:
            warn(notes[-1])
    with np.errstate(divide="ignore", invalid="ignore"):
        columns = {
            "term": estimates.names,
            "estimate": estimates.values.copy(),
            "std_error": se,
            "statistic": estimates.values / se,
        }
    return Table(columns | {"p_value": p_value, "conf_low": low, "conf_high": high}, notes=notes)


def _coefficients(original: Estimates, estimate: Estimate, sample: Sample, batch: Batch) -> np.ndarray:
    try:
        estimates = estimate(sample.holding(batch))
    except AblineError:
        return np.full(len(original.names), np.nan)
    values, known = estimates.values.copy(), {alias.column for alias in original.basis.aliases}
    for alias in estimates.basis.aliases:
        if alias.column not in known:  # without some level, the coefficients tied to it change their meaning
            values[list(alias.parents)] = np.nan
    return values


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
