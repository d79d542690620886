"""The columns that could put a fit's rows in order of time."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from abline.data.columns import Column, Labels
from abline.diagnose.alike import (
    trend,
)
from abline.diagnose.structure import Grouping, Structure
from abline.formula.syntax import quoted

LEAST_TO_CLUSTER, LEAST_PERIODS = 8, 3
SMOOTH = 0.6  # the correlation of successive periods from which their course is a curve
TIMELY = re.compile(r"(^|[^a-z])(t|time|date|year|yr|quarter|month|week|day|hour|period|wave)s?($|[^a-z])")


@dataclass(frozen=True, eq=False)
class Clock:
    """An order of the rows: by the column `name`, or as they stand. `timely` if it surely is time."""

    name: str
    values: np.ndarray
    timely: bool
    as_they_stand: bool

    def pairs(self, whole: bool, groups: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each row that has one straight after it, and that row. An excerpt has gaps."""
        order = (
            np.argsort(self.values, kind="stable") if groups is None else np.lexsort((self.values, groups))
        )
        earlier, later = order[:-1], order[1:]
        gaps = self.values[later] - self.values[earlier]
        near = np.ones(len(gaps), bool) if groups is None else groups[earlier] == groups[later]
        if not whole:
            near &= gaps <= 1.5 * gaps[near & (gaps > 0)].min(initial=np.inf)
        return earlier[near], later[near]


def periods(structure: Structure) -> Iterator[Grouping]:
    """Times that the model takes for a straight line, and whose rows jump together from one to the next."""
    if structure.fit.verb == "nls":  # its curve is the user's theory, and what it misses is lack of fit
        return
    terms = {term.label for term in structure.fit.sample.design.layout.terms}
    for clock in clocks_of(structure):
        codes = np.unique(clock.values, return_inverse=True)[1]
        groups = Grouping((clock.name,), codes, "period", clock.values)
        numeric = quoted(clock.name) in structure.trial.subject.numbers.keys() & terms
        if clock.timely and numeric and LEAST_TO_CLUSTER <= groups.levels <= len(codes) / LEAST_PERIODS:
            means = np.bincount(codes, structure.residuals.values) / groups.sizes
            smooth = np.column_stack([np.ones(len(means)), trend(np.arange(len(means)), 3)])
            jumps = means - smooth @ np.linalg.lstsq(smooth, means)[0]
            if jumps[1:] @ jumps[:-1] < SMOOTH * (jumps @ jumps):
                yield groups


def clocks_of(structure: Structure) -> list[Clock]:
    """Columns that could be times, the surest first."""
    found = [clock for name, column in structure.columns.items() if (clock := _clock(name, column))]
    return sorted(found, key=lambda clock: not clock.timely)


def _clock(name: str, column: Column) -> Clock | None:
    if column.missing.any():
        return None
    timely = bool(TIMELY.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))
    if isinstance(column, Labels):  # such as 1990Q1 and 2020-03
        if not all(re.match(r"[12]\d{3}\D?\D?\d", level) for level in column.levels[:20]):
            return None
        if len({len(level) for level in column.levels}) > 1:
            return None
        values, timely = np.argsort(np.argsort(column.levels))[column.codes] * 1.0, True
    else:
        values, timely = column.values, timely or column.unit != "number"
        if not timely and (values[:50] % 1).any():
            return None
    distinct = np.unique(values)
    if len(distinct) < LEAST_PERIODS:
        return None
    steps = np.diff(distinct)
    if not timely and np.mean(steps == steps.min()) < 0.9:
        return None
    return Clock(name, values, timely, bool((np.diff(values) >= 0).all()))


def single_clocks(structure: Structure, clocks: list[Clock]) -> list[Clock]:
    """Those with a value for each row.

    The rows' own order is among them, under a column's name if it can be.
    """
    rows = len(structure.y)
    found = [clock for clock in clocks if len(np.unique(clock.values)) == rows]
    standing = next((clock for clock in found if clock.as_they_stand), None)
    found = [clock for clock in found if not clock.as_they_stand]
    if standing and standing.timely:
        return [standing, *found]
    if _sorted_by_response(structure) and not (standing and standing.name in structure.case.used):
        return found
    timely = any(
        clock.timely and clock.as_they_stand and len(np.unique(clock.values)) >= rows / 53 for clock in clocks
    )
    return [Clock(standing.name if standing else "", structure.batch.positions * 1.0, timely, True), *found]


def _sorted_by_response(structure: Structure) -> bool:
    """Throughout, among the rows that share their predictors, or with its least value kept together."""
    y, same = structure.y, ~np.diff(structure.x, axis=0).any(axis=1)
    moves, least = np.sign(np.diff(y)), y == y.min()
    if abs(moves.sum()) >= 0.95 * np.abs(moves).sum():
        return True
    if same.mean() > 0.5 and abs(moves[same].sum()) >= max(
        0.5 * np.abs(moves[same]).sum(), 3 * np.sqrt(same.sum())
    ):
        return True
    return bool(least.sum() >= max(10, 0.05 * len(y)) and np.count_nonzero(np.diff(least)) <= 2)
