"""Judging each column alone, and the rows in all columns at once."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from abline.dependence.numeric_table import numeric_table
from abline.dependence.outliers.result import Alone, Jointly, Outliers
from abline.numerics.mcd import ExactFit, RobustDistances, robust_distances
from abline.numerics.missing_codes import code_remarks
from abline.results.errors import AblineError, require_fraction, require_seed, warn
from abline.results.waiting import long
from abline.results.wording import count, listing

LEAST_ROWS, ROWS_A_COLUMN, MOST_JOINT = 10, 5, 100
ON_PLANE = 1e-5  # in robust standard deviations
RARE = 0.05  # if more rows than this share break an exact relation, they are a group and not slips
MANY = 0.1


@long("Searching")
def outliers(
    data: Any,
    *,
    columns: Sequence[str] | None = None,
    level: float = 0.95,
    coverage: float = 0.75,
    seed: int | None = 0,
) -> Outliers:
    """Find the rows that stand apart, in one column or by robust distance in all of them.

    Args:
        data: A table, a dict of columns, a matrix, or a path.
        columns: The columns to use. The default is all the numeric ones.
        level: The chance that no row at all is flagged in a table of normal data.
        coverage: The share of the rows that the minimum covariance determinant rests on, from 0.5 to 0.95.
            The rest may be outliers.
        seed: For the search's random starts.
    """
    require_fraction("level", level)
    require_seed(seed)
    if not (isinstance(coverage, Real) and 0.5 <= coverage <= 0.95):
        raise AblineError(f"coverage must be a number from 0.5 to 0.95, not {coverage!r}.")
    table = numeric_table(data, columns, purpose="A search for outliers")
    random, notes = np.random.default_rng(seed), list(table.notes)
    judged, aside = {}, dict[str, list[str]]()
    for name, column in zip(table.names, table.values.T, strict=True):
        found = _judge(column[~np.isnan(column)], coverage, random)
        if isinstance(found, str):
            aside.setdefault(found, []).append(name)
        else:
            judged[name] = found
    causes = [f"Not judged, for having {cause}: {listing(names)}." for cause, names in aside.items()]
    if not judged:
        raise AblineError(f"No column can be searched for outliers. {' '.join(causes)}")
    names, values = tuple(judged), table.values[:, [table.names.index(name) for name in judged]]
    warnings = code_remarks(table.names, table.values.T)
    # The chance of a false alarm is shared equally by the two searches, and within each by its tests.
    alpha = (1 - level) / min(len(names), 2)
    alone = _alone(names, values, list(judged.values()), alpha / np.isfinite(values).sum())
    notes += [*causes, *_about_skew(alone, coverage, random)]
    jointly = _jointly(alone, coverage, alpha, random, notes, warnings) if len(names) > 1 else None
    flagged = alone.flagged.any(axis=1) | (jointly.flagged if jointly else False)
    if flagged.sum() > max(MANY * len(flagged), 5):
        notes.append(
            f"{flagged.mean():.0%} of the rows are flagged. So many point to skewed columns, a curve or a "
            "second group, more than to errors."
        )
    farthest = np.fmax.reduce(np.abs(alone.z[flagged]), axis=1)
    if jointly:
        farthest = np.where(np.isnan(jointly.distances[flagged]), farthest, jointly.distances[flagged])
    rows = np.flatnonzero(flagged)[np.argsort(-farthest, kind="stable")]
    warn(*warnings)
    labels, index = table.source.row_names(rows.tolist()), table.source.index()
    return Outliers(rows, labels, alone, jointly, level, index, tuple(notes), tuple(warnings))


def _judge(seen: np.ndarray, coverage: float, random: np.random.Generator) -> RobustDistances | str:
    """One column's distances, with its centre in its own units; or why it has none."""
    if len(seen) < LEAST_ROWS:
        return f"fewer than {LEAST_ROWS} values"
    median = np.median(seen)
    spread = np.median(np.abs(seen - median))
    tied = "one value in most rows, or only two values"
    if not spread or np.isin(seen, (seen.min(), seen.max())).all():
        return tied
    try:
        found = robust_distances(_bounded((seen - median) / spread)[:, None], coverage, random)
    except ExactFit:
        return tied
    return RobustDistances(median + spread * found.centre, found.distances, found.p_values, found.kept)


def _bounded(z: np.ndarray) -> np.ndarray:
    """So that squares do not overflow."""
    return np.clip(z, -1e100, 1e100)


def _alone(names: Sequence[str], values: np.ndarray, found: Sequence[RobustDistances], alpha: float) -> Alone:
    z, flagged = np.full(values.shape, np.nan), np.zeros(values.shape, dtype=bool)
    for k, own in enumerate(found):
        seen = ~np.isnan(values[:, k])
        z[seen, k] = np.copysign(own.distances, values[seen, k] - own.centre)
        flagged[seen, k] = (own.p_values < alpha) & _beyond_whiskers(values[seen, k])
    return Alone(names, values, z, flagged, alpha)


def _beyond_whiskers(seen: np.ndarray) -> np.ndarray:
    """Tukey's fences. A column that is heaped at one end has a tight core, yet nothing stands apart."""
    q1, q3 = np.quantile(seen, [0.25, 0.75])
    return (seen < q1 - 1.5 * (q3 - q1)) | (seen > q3 + 1.5 * (q3 - q1))


def _about_skew(alone: Alone, coverage: float, random: np.random.Generator) -> list[str]:
    skewed = []
    for name, column, flagged in zip(alone.names, alone.values.T, alone.flagged.T, strict=True):
        seen = column[~np.isnan(column)]
        if flagged.sum() > 1 and seen.min() > 0:
            logs = _judge(np.log(seen), coverage, random)
            if not isinstance(logs, str) and (logs.p_values < alone.alpha).sum() <= flagged.sum() / 4:
                skewed.append(name)
    if not skewed:
        return []
    return [
        f"Most of the values flagged in {listing(skewed)} are ordinary on a logarithmic scale: they may be "
        "only a long tail."
    ]


def _jointly(
    alone: Alone,
    coverage: float,
    alpha: float,
    random: np.random.Generator,
    notes: list[str],
    warnings: list[str],
) -> Jointly | None:
    complete, used = ~np.isnan(alone.z).any(axis=1), list(range(len(alone.names)))
    z, names = alone.z[complete], np.array(alone.names, dtype=object)
    needed = max(LEAST_ROWS, ROWS_A_COLUMN * len(used))
    if len(used) > MOST_JOINT or len(z) < needed:
        cause = (
            f"takes up to {MOST_JOINT} columns, not {len(used):,}"
            if len(used) > MOST_JOINT
            else f"in {len(used)} columns needs {needed} complete rows, not {len(z):,}"
        )
        warnings.append(
            f"Each column was judged only alone: a robust distance {cause}. Choose fewer with columns=."
        )
        return None
    if not complete.all():
        notes.append(f"{count(int((~complete).sum()), 'row')} with gaps had each value judged only alone.")
    broken = np.zeros(len(z), dtype=bool)
    while used:
        try:
            found = robust_distances(z[:, used], coverage, random)
        except ExactFit as plane:
            off = np.abs((z[:, used] - plane.centre) @ plane.normal) > ON_PLANE
            involved = np.array(used)[np.abs(plane.normal) > ON_PLANE]
            used.remove(involved[-1])
            notes.append(_about_relation(names[involved], off))
            if off.mean() <= RARE:
                broken |= off
            continue
        distances, flagged = np.full(len(complete), np.nan), np.zeros(len(complete), dtype=bool)
        distances[complete] = np.where(broken, np.inf, found.distances)
        flagged[complete] = broken | (found.p_values < alpha / len(z))
        return Jointly(distances, flagged, found.cutoff(alpha / len(z)))
    return None


def _about_relation(names: np.ndarray, off: np.ndarray) -> str:
    where = f"{(~off).sum():,} of {count(len(off), 'row')}" if off.any() else "every complete row"
    state = f"a linear function of {listing(names[:-1])}" if len(names) > 1 else "constant"
    others = " The other rows are infinitely far." if 0 < off.mean() <= RARE else ""
    return f"{names[-1]} is {state} in {where}, so the robust distance does without it.{others}"
