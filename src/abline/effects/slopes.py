"""The average effect of each column on the mean response."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from abline.data.columns import Column
from abline.effects.changes import Change, change_of
from abline.effects.charts import intervals
from abline.effects.quantities import Quantities, covariance_notes, heading, stack
from abline.effects.rows import DataRows, gather
from abline.effects.surface import Surface, parts_of
from abline.effects.variables import MOST_LEVELS, Variable, distinct, survey
from abline.formula.design import RESPONSE, Batch
from abline.formula.ranges import far_outside
from abline.models.fit import Fit
from abline.models.model import Member
from abline.models.prediction import extrapolation
from abline.results.effects_table import EffectsTable
from abline.results.errors import AblineError, name_list, require_fraction, suggestion, warn
from abline.results.table import Table
from abline.results.waiting import long
from abline.results.wording import listing

MOST_EFFECTS = 20_000

Setting = Mapping[str, tuple[str, Column]]  # for some columns, a value and its label


@dataclass(frozen=True)
class Groups:
    """The combinations of the levels of some columns, with the first column's varying slowest."""

    levels: Mapping[str, Sequence[str]]

    def __len__(self) -> int:
        return math.prod(map(len, self.levels.values()))

    def labels(self) -> list[dict[str, str]]:
        return [dict(zip(self.levels, own, strict=True)) for own in itertools.product(*self.levels.values())]

    def split(self, rows: DataRows) -> Iterator[tuple[int, DataRows]]:
        """The rows of each group, by its number. Rows that lack a level are group −1."""
        if not self.levels:
            yield 0, rows
            return
        codes = np.array([rows.columns[n].as_labels().recoded(own).codes for n, own in self.levels.items()])
        numbers = np.ravel_multi_index(tuple(codes), [*map(len, self.levels.values())], mode="clip")
        numbers[(codes < 0).any(axis=0)] = -1
        order = np.argsort(numbers, kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
            yield int(numbers[own[0]]), rows.take(own)


@long("Averaging")
def slopes(fit: Fit, variables: object, by: object, at: object, original_scale: bool, level: float) -> Table:
    require_fraction("level", level)
    fit.require(Member.SLOPES)
    parts = {name: [Surface.of(own, original_scale) for own in fits] for name, fits in parts_of(fit).items()}
    known = list(dict.fromkeys(name for own in parts.values() for name in own[0].predictors))
    wanted = known if variables is None else name_list("variables", variables)
    require_predictors(wanted, known)
    if not wanted:
        fit.refuse("slopes", "it has no predictors" if not known else "none were named")
    at = checked_at(at, [name for own in parts.values() for name in own[0].needs.columns])
    by = [] if by is None else name_list("by", by)
    fit.sample.source.require(by)
    samples = [surface.fit.sample for surface in next(iter(parts.values()))]
    groups = Groups({name: distinct(samples, name, "by") for name in by})
    if both := [name for name in by if name in at]:
        raise AblineError(
            f"{listing(both)} cannot be in both by, which splits the rows, and at, which sets it."
        )
    blocks, notes, doubts = [], [], []
    for equation, surfaces in parts.items():
        needs, names = surfaces[0].needs, [name for name in wanted if name in surfaces[0].predictors]
        if not names:
            continue
        fixed = [name for name in at if name in needs.columns]
        found = survey([surface.fit.sample for surface in surfaces], needs, [*names, *fixed])
        crowded = [name for name in names if len(found[name].levels or ()) > MOST_LEVELS]
        if crowded:
            text = f"A factor can have {MOST_LEVELS} levels here, but {listing(crowded)} has more"
            if variables is not None or crowded == names:
                raise AblineError(f"{text}.")
            notes.append(f"{text}, and is left out.")
        changes = [change_of(found[name]) for name in names if name not in crowded]
        if jumping := [c.variable.name for c in changes if c.variable.levels is None and c.jumps(needs)]:
            notes.append(
                f"The model jumps at some values of {listing(jumping)}, which a slope leaves out. To see the "
                "jumps, use means with at=."
            )
        notes += level_notes(found[name] for name in names)
        settings = settings_of(at, found, surfaces[0])
        doubts += far_values(settings, surfaces[0])
        block, lost = table_of(surfaces, changes, groups, settings, level)
        blocks.append(({"equation": equation} if equation else {}) | block)
        if lost:
            notes.append(f"Rows that lack {listing(by, last='or')} are left out: {lost:,}.")
    columns = stack(blocks)
    doubts += _doubts(columns)
    warn(*doubts)
    first = next(iter(parts.values()))[0]
    title, keys = (
        f"Average effects on {subject(fit, first)}",
        list(columns)[: list(columns).index("estimate")],
    )
    table = EffectsTable(
        columns,
        title=title,
        chart=partial(intervals, columns, keys, title, level),
        notes=[*dict.fromkeys(notes), *first.notes, *doubts, *remarks_on(fit)],
    )
    table.nobs = fit.statistics()["nobs"]
    return table


def table_of(
    surfaces: Sequence[Surface],
    changes: Sequence[Change],
    groups: Groups,
    settings: Sequence[Setting],
    level: float,
) -> tuple[dict[str, Any], int]:
    """The columns of the table of effects, and how many rows were in no group."""
    outcomes = [{"outcome": outcome} for outcome in surfaces[0].outcomes] or [{}]
    effects = [{"term": c.variable.name, "contrast": label} for c in changes for label in c.labels]
    if (size := len(effects) * len(settings) * len(groups) * len(outcomes)) > MOST_EFFECTS:
        split = listing([*groups.levels, *settings[0]]) or "the levels"
        raise AblineError(
            f"With {split}, the table would have {size:,} rows, and the limit is {MOST_EFFECTS:,}. Name "
            "fewer variables or levels."
        )
    where = [
        {heading(name): label for name, label in ({n: own[0] for n, own in setting.items()} | group).items()}
        for setting in settings
        for group in groups.labels()
    ]
    each = [_averages(surface, changes, groups, settings) for surface in surfaces]
    errors = [surface.smearing.scale_error if surface.smearing else 0.0 for surface in surfaces]
    found = Quantities([surface.fit for surface in surfaces], [own[0] for own in each], errors)
    labels = [a | b | c for a, b, c in itertools.product(effects, where, outcomes)]
    columns = {name: np.array([own[name] for own in labels], dtype=object) for name in labels[0]}
    occupied = np.any([own[1] for own in each], axis=0)
    return {name: values[occupied] for name, values in (columns | found.tidy(level)).items()}, each[0][2]


def _averages(
    surface: Surface, changes: Sequence[Change], groups: Groups, settings: Sequence[Setting]
) -> tuple[np.ndarray, np.ndarray, int]:
    """A line for each effect, setting, group and outcome; whether its group has rows; the rows in none."""
    shape = sum(len(change.labels) for change in changes), len(settings), len(groups), *surface.shape

    def totals(rows: DataRows) -> tuple[np.ndarray, np.ndarray, int]:
        sums, weights, lost = np.zeros(shape), np.zeros(len(groups)), 0
        for group, own in groups.split(rows):
            if group < 0:
                lost = len(own)
                continue
            weights[group] = own.weights.sum()
            for k, setting in enumerate(settings):
                held = own.having({name: column for name, (_, column) in setting.items()})
                base = surface.batch(held)
                sums[:, k, group] = (
                    np.nan
                    if base is None
                    else np.concatenate([c.totals(surface, held, base) for c in changes])
                )
        return sums, weights, lost

    names = list(dict.fromkeys([*surface.needs.columns, *groups.levels]))
    sums, weights, lost = gather(
        surface.fit.sample, names, totals, lambda a, b: (a[0] + b[0], a[1] + b[1], a[2] + b[2])
    )
    # An infinite coefficient has no error to carry over, and without it the rest would claim too much.
    sums[[c.variable.name in surface.separated for c in changes for _ in c.labels], ..., 1:] = np.nan
    with np.errstate(invalid="ignore"):
        means = sums / weights[:, None, None]
    return means.reshape(-1, shape[-1]), np.broadcast_to(weights[:, None] > 0, shape[:-1]).ravel(), lost


def require_predictors(names: Sequence[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise AblineError(
                f"The model has no predictor {name!r}. Name a column of the data, not a term. "
                f"{suggestion(name, dict.fromkeys(known), 'predictors')}"
            )


def checked_at(at: object, known: Sequence[str]) -> Mapping[str, object]:
    if at is None:
        return {}
    if not isinstance(at, Mapping):
        raise AblineError(f"at must map columns to values, such as {{'age': 40}}, not {at!r}.")
    require_predictors(list(at), known)
    return at


def settings_of(at: Mapping[str, object], found: Mapping[str, Variable], surface: Surface) -> list[Setting]:
    """Each combination of the values in `at`."""
    values = {name: found[name].read(given, surface.needs) for name, given in at.items() if name in found}
    if (size := math.prod(map(len, values.values()))) > MOST_LEVELS:
        raise AblineError(f"at gives {size:,} combinations of {listing(values)}; the limit is {MOST_LEVELS}.")
    pairs = itertools.product(*(own.items() for own in values.values()))
    return [dict(zip(values, own, strict=True)) for own in pairs]


def far_values(settings: Sequence[Setting], surface: Surface) -> list[str]:
    """A warning if `at` goes far outside the fitted rows."""
    design, far = surface.needs, dict[str, None]()
    for setting in settings:
        rows = DataRows({name: column for name, (_, column) in setting.items()}, np.ones(1))
        keys = [
            k for k in design.ranges if k in design.variables and set(design.columns_of(k)) <= set(setting)
        ]
        batch = surface.batch(rows, Batch(design, {}, range(1)), keys) if keys and setting else None
        if batch is not None and (place := far_outside(design.ranges, batch.values, 1)[0]) >= 0:
            far[list(design.ranges)[place]] = None
    return [extrapolation(design, list(far), "A value in at= is")] if far else []


def level_notes(variables: Iterable[Variable]) -> list[str]:
    return [f"The levels of {own.name} are those of {own.seen_as}." for own in variables if own.seen_as]


def subject(fit: Fit, surface: Surface) -> str:
    """What is predicted, such as `the mean of log(y)`."""
    design = surface.fit.sample.design
    if len(parts_of(fit)) > 1:
        return "the responses"
    response = design.columns_of(RESPONSE)[0] if surface.smearing else design.response
    return surface.subject(response)


def remarks_on(fit: Fit) -> list[str]:
    return [*covariance_notes(fit), *fit.warnings]


def _doubts(columns: Mapping[str, np.ndarray]) -> list[str]:
    if not (unknown := dict.fromkeys(columns["term"][np.isnan(columns["estimate"])])):
        return []
    return [
        f"Some effects of {listing(unknown)} are NaN: either the data do not determine them, as with an "
        "aliased column or an empty cell, or the model has no slope in some row, as sqrt(x) has none at 0."
    ]
