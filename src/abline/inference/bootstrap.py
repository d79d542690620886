"""The bootstrap of rows or clusters, with Efron's bias-corrected and accelerated intervals."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.clustered import Clusters, roles_of, with_clusters
from abline.inference.estimates import Estimates
from abline.inference.resamples import Solver
from abline.numerics import tails
from abline.results.errors import AblineError, require_count, require_fraction, require_seed, warn
from abline.results.table import Table
from abline.results.wording import count, listing

JACKKNIFE_GROUPS = 200
TOLERATED_FAILURES = 0.05
LONE_FAILURES = 0.25  # one given unit is absent from 37% of resamples, and two from 14%
FEW_UNITS = 12
CELLS = 1 << 16  # resamples × rows that are solved at once, which stay in cache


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


class _Way(NamedTuple):
    """Units that are drawn with replacement. `times` turns (picks, units) counts into those of rows."""

    size: int
    name: str
    of_row: np.ndarray | None  # each row's cluster; None if the units are rows and their repeats
    frequency: np.ndarray | None = None

    def times(self, counts: np.ndarray) -> np.ndarray:
        if self.of_row is not None:
            return counts[:, self.of_row]
        if self.frequency is None:
            return counts
        return np.add.reduceat(counts, np.cumsum(self.frequency) - self.frequency, axis=1)

    def drawn(self, random: np.random.Generator, picks: int) -> np.ndarray:
        units = random.integers(self.size, size=(picks, self.size)) + self.size * np.arange(picks)[:, None]
        return self.times(np.bincount(units.ravel(), minlength=units.size).reshape(picks, -1))


def bootstrap(
    estimates: Estimates,
    sample: Sample,
    estimate: Callable[[Sample], Estimates | None],
    n: int,
    level: float,
    cluster: Clusters | None,
    seed: int | None,
    solver: Callable[[Batch], Solver | None],
    doubts: Sequence[str] = (),
) -> Bootstrap:
    """`solver` may give a quick way to most resamples, and `estimate` fits the rest.

    With clusters of two kinds, each is drawn and a row counts for the product (Owen, 2007).
    """
    require_count("n", n, least=20)
    require_fraction("level", level)
    require_seed(seed)
    sample, batch, ways = _units(sample, cluster)
    width, quick = len(estimates.names), solver(batch)
    general = partial(_refitted, estimates, estimate, sample, batch)

    def refit(times: np.ndarray) -> np.ndarray:
        found = np.full((len(times), width), np.nan) if quick is None else quick(times)
        left = np.isnan(found).all(axis=1)
        found[left] = resampled(general, width, times[left])
        return found

    random = np.random.default_rng(seed)
    step = max(CELLS // max(len(batch), *(way.size for way in ways)), 1)
    runs = [min(step, n - first) for first in range(0, n, step)]
    draws = np.vstack([refit(reduce(np.multiply, [way.drawn(random, run) for way in ways])) for run in runs])
    jackknife = np.vstack([refit(times) for way in ways for times in _left_out(way, random, step)])
    jackknife = jackknife[~np.isnan(jackknife).all(axis=1)]
    # Every resample that can estimate such a coefficient has the same unit in it, whose error never varies.
    lone = np.isnan(jackknife).any(axis=0) & ~np.isnan(estimates.values)
    if max(way.size for way in ways) > JACKKNIFE_GROUPS:
        lone &= np.isnan(draws).mean(axis=0) > LONE_FAILURES
    failed = int(np.isnan(draws[:, ~(lone | np.isnan(estimates.values))]).any(axis=1).sum())
    unit, names = ways[0].name, np.array(estimates.names)
    drawn = " and ".join(count(way.size, way.name) for way in ways)
    notes, warnings = [f"BCa intervals and p-values from {n:,} resamples of {drawn}."], []
    if lone.any():
        warnings.append(
            f"Resampling cannot show the variance of {listing(names[lone])}, for which one {unit} is "
            "essential."
        )
    if failed:
        (warnings if failed > TOLERATED_FAILURES * n else notes).append(
            f"In {count(failed, 'resample')} some coefficient could not be estimated; it is judged by the "
            "rest."
        )
    columns = _columns(estimates, np.where(lone, np.nan, draws), jackknife, level)
    units = np.min([_effective_units(estimates, batch, way) for way in ways], axis=0)
    if (few := (units < FEW_UNITS) & np.isfinite(columns["std_error"])).any():
        _use_student(columns, few, np.maximum(units[few], 2.0), level)
        notes.append(
            f"In effect fewer than {FEW_UNITS} {unit}s inform {listing(names[few])}, too few for BCa. "
            "Those intervals and p-values are Student's, from the resamples' spread and that number."
        )
    warn(*warnings)
    table = Bootstrap(columns, notes=[*notes, *warnings, *doubts])
    table.draws = Table(dict(zip(estimates.names, draws.T, strict=True)))
    return table


def _units(sample: Sample, cluster: Clusters | None) -> tuple[Sample, Batch, list[_Way]]:
    if cluster is not None:
        sample = with_clusters(sample, cluster)
        batch = sample.collect("The bootstrap")
        codes = [batch[role].codes for role in roles_of(cluster)]
        return sample, batch, [_Way(int(own.max()) + 1, "cluster", own) for own in codes]
    batch = sample.collect("The bootstrap", repeated=False)
    sample.require_room(1, "The bootstrap")
    rows = len(batch) if batch.frequency is None else int(batch.frequency.sum())
    if rows < 2:
        raise AblineError("The bootstrap needs at least two rows.")
    return sample, batch, [_Way(rows, "row", None, batch.frequency)]


def _left_out(way: _Way, random: np.random.Generator, step: int) -> Iterator[np.ndarray]:
    """Beyond so many units the jackknife leaves out random groups, which estimates the same skewness."""
    group = random.permutation(way.size) % JACKKNIFE_GROUPS
    groups = np.arange(group.max() + 1)
    for first in range(0, len(groups), step):
        yield way.times((group != groups[first : first + step, None]).astype(np.intp))


def _effective_units(estimates: Estimates, batch: Batch, way: _Way) -> np.ndarray:
    """For each coefficient, how many equal units would share its variance as unevenly as these do.

    It is judged by least squares on the design, since a few units' own residuals may be small by chance. For
    a rare level it is about the number of its units.
    """
    units, names = np.full(len(estimates.names), float(way.size)), batch.design.layout.names
    if estimates.owners is None:
        columns = np.array([names.index(name) if name in names else -1 for name in estimates.names])
    else:
        columns = estimates.owners
    if not (known := (columns >= 0) & (columns < len(names))).any():
        return units
    repeats = np.ones(len(batch)) if batch.frequency is None else batch.frequency
    weights, origin = np.ones(len(batch)) if batch.weights is None else batch.weights, batch.x.centre()
    products = batch.x.cross_products(weights * repeats, origin)
    scales = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1.0))
    inverse = np.linalg.pinv(products / np.outer(scales, scales), hermitian=True) / scales[:, None]
    inverse[:, 0] -= inverse @ (origin * scales[0] / scales)  # the intercept is the value at zero
    with np.errstate(divide="ignore", invalid="ignore"):
        for column in np.unique(columns[known]):
            shares = weights * batch.x.times(inverse[:, column], origin) ** 2
            shares /= shares @ repeats
            squares = (
                shares**2 @ repeats if way.of_row is None else np.sum(np.bincount(way.of_row, shares) ** 2)
            )
            units[columns == column] = 1 / squares
    return units


def _use_student(columns: dict[str, Any], which: np.ndarray, units: np.ndarray, level: float) -> None:
    """Resamples of m units have (m − 1)/m of the variance, and nothing of the tails that a t has."""
    columns["std_error"][which] *= np.sqrt(units / (units - 1))
    columns["statistic"][which] /= np.sqrt(units / (units - 1))
    half_width = tails.critical(level, units - 1) * columns["std_error"][which]
    columns["p_value"][which] = tails.two_sided(columns["statistic"][which], units - 1)
    columns["conf_low"][which] = columns["estimate"][which] - half_width
    columns["conf_high"][which] = columns["estimate"][which] + half_width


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
