"""Adjusted means, and comparisons among them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from abline.data.convert import to_column
from abline.dependence.adjustment import ADJUSTMENTS, adjusted
from abline.effects.charts import intervals, means_chart
from abline.effects.grid import Grid, Values
from abline.effects.quantities import Quantities, heading, stack
from abline.effects.scales import Scale
from abline.effects.slopes import (
    MOST_EFFECTS,
    checked_at,
    far_values,
    level_notes,
    remarks_on,
    require_predictors,
)
from abline.effects.surface import parts_of
from abline.models.fit import Fit
from abline.numerics import tails
from abline.numerics.simultaneous import LargestT
from abline.results.effects_table import EffectsTable
from abline.results.errors import AblineError, name_list, require_choice, require_fraction, suggestion, warn
from abline.results.waiting import long
from abline.results.wording import count, listing

MOST_MEANS = 2000
ENDS = ("conf_low", "conf_high")
METHODS = {"tukey": "Tukey's method", "dunnett": "Dunnett's method"} | ADJUSTMENTS


@dataclass(frozen=True, eq=False)
class Family:
    """Means that are compared with one another: those of one equation, outcome and level of `by`."""

    where: Mapping[str, str]
    found: Quantities
    log_unit: float | None


class Means(EffectsTable):
    """Adjusted means. `pairs` and `versus` compare them, within each level of `by`."""

    term: str
    levels: Sequence[str]
    families: Sequence[Family]
    level: float
    compared: str
    caveats: Sequence[str]

    def pairs(self, adjust: str = "tukey") -> EffectsTable:
        """Each level less each later one; their ratio under a log or logit link, or for a logged response.

        Args:
            adjust: For the number of comparisons: `tukey`, `holm`, `sidak`, `bonferroni`, `fdr` or `none`.
        """
        require_choice("adjust", adjust, ["tukey", *ADJUSTMENTS])
        if (size := math.comb(len(self.levels), 2) * len(self.families)) > MOST_EFFECTS:
            raise AblineError(
                f"The levels of {self.term} make {size:,} pairs, and the limit is {MOST_EFFECTS:,}. "
                "Choose some with at=, or use versus."
            )
        return self._compared(list(itertools.combinations(range(len(self.levels)), 2)), adjust)

    def versus(self, control: object = None, adjust: str = "dunnett") -> EffectsTable:
        """Each other level less the control, or their ratio.

        Args:
            control: A level. The default is the first.
            adjust: `dunnett`, or as for `pairs`.
        """
        require_choice("adjust", adjust, ["dunnett", *ADJUSTMENTS])
        label = self.levels[0] if control is None else to_column([control], "control").show(0)
        if label not in self.levels:
            raise AblineError(
                f"{self.term} has no level {label!r}. {suggestion(label, self.levels, 'levels')}"
            )
        place = self.levels.index(label)
        return self._compared([(other, place) for other in range(len(self.levels)) if other != place], adjust)

    def _compared(self, pairs: Sequence[tuple[int, int]], adjust: str) -> EffectsTable:
        if not pairs:
            raise AblineError(f"There is one mean of {self.term}, so nothing to compare. Give values in at=.")
        units, (first, second) = np.eye(len(self.levels)), np.array(pairs).T
        as_ratios = all(family.log_unit for family in self.families)
        sign = "/" if as_ratios else "-"
        labels = np.array([f"{self.levels[a]} {sign} {self.levels[b]}" for a, b in pairs], dtype=object)
        blocks = []
        for family in self.families:
            differences = family.found.combined(units[first] - units[second])
            means = len(np.unique(np.array(pairs)[np.isfinite(differences.values)]))
            columns = _tested(differences, means, adjust, self.level)
            if as_ratios and family.log_unit:
                with np.errstate(over="ignore"):
                    columns |= {k: np.exp(family.log_unit * columns[k]) for k in ("estimate", *ENDS)}
                columns["std_error"] = columns["std_error"] * family.log_unit * columns["estimate"]
            blocks.append({"term": self.term, "contrast": labels, **family.where, **columns})
        columns = stack(blocks)
        notes = [*_doubts(columns["estimate"], "comparison"), *self.caveats]
        if adjust != "none" and len(pairs) > 1 and np.isfinite(columns["p_value"]).any():
            within = " in each set" if len(blocks) > 1 else ""
            which = "P-values are" if adjust in ("holm", "fdr") else "P-values and intervals are"
            others = ", and intervals by Bonferroni's" if adjust in ("holm", "fdr") else ""
            notes.insert(
                0, f"{which} adjusted for {len(pairs):,} comparisons{within} by {METHODS[adjust]}{others}."
            )
        title = f"{'Ratios of' if as_ratios else 'Differences in'} {self.compared}"
        keys = ["contrast", *self.families[0].where]
        chart = partial(intervals, columns, keys, title, self.level, float(as_ratios))
        table = EffectsTable(columns, title=title, notes=notes, chart=chart)
        table.nobs = self.nobs
        return table


@long("Averaging")
def means(fit: Fit, variables: object, by: object, at: object, level: float) -> Means:
    require_fraction("level", level)
    names, by = name_list("variables", variables), [] if by is None else name_list("by", by)
    if not names:
        raise AblineError("means needs a column of the data, such as means('treatment').")
    if both := [name for name in by if name in names]:
        raise AblineError(f"{listing(both)} cannot be both compared and in by.")
    grids = {equation: Grid.of(fits) for equation, fits in parts_of(fit).items()}
    known = [name for grid in grids.values() for name in grid.variables]
    require_predictors([*names, *by], known)
    at = checked_at(at, known)
    grids = {equation: grid for equation, grid in grids.items() if {*names, *by} <= set(grid.variables)}
    if not grids:
        raise AblineError(f"No one equation has all of {listing([*names, *by])}.")
    families, blocks, notes, doubts = list[Family](), [], [], []
    scales = {equation: Scale.of(grid) for equation, grid in grids.items()}
    for equation, grid in grids.items():
        given = {n: grid.variables[n].read(v, grid.first.needs) for n, v in at.items() if n in grid.variables}
        values = {name: given.get(name) or grid.values(name) for name in [*names, *by]}
        if (size := math.prod(map(len, values.values()))) > MOST_MEANS:
            raise AblineError(
                f"The levels of {listing(values)} make {size:,} means, and the limit is {MOST_MEANS:,}. "
                "Choose some with at=."
            )
        cells, scale = _combinations(values, names), scales[equation]
        labels = {heading(n): np.array([cell[n] for cell in cells], dtype=object) for n in names}
        for group in _combinations(values, by):
            points = [{n: values[n][v] for n, v in (cell | group).items()} for cell in cells]
            found = grid.averages(points, given)
            for where, own in _by_outcome(found, grid, group, equation):
                blocks.append(labels | where | grid.taken_back(own, level))
            compared = _by_outcome(scale.averages(points, given, grid, found), scale.grid, group, equation)
            families += [Family(place, own, scale.log_unit) for place, own in compared]
        settings = [{name: pair} for name, own in given.items() for pair in own.items()]
        doubts += far_values(settings, grid.first)
        notes += level_notes(grid.variables[name] for name in values if name not in given)
        notes += _held(grid, given, list(values))
    columns, lone = stack(blocks), len(grids) == 1
    unknown = _doubts(columns["estimate"], "mean")
    warn(*doubts, *unknown)
    what = grid.subject if lone else "the responses"
    taken_back = [note for own in grids.values() for note in (*own.first.notes, *_taken_back(own))]
    levels = [" ".join(cell.values()) for cell in cells]
    title = f"Adjusted means: {what}"
    table = Means(
        columns,
        title=title,
        notes=[*dict.fromkeys([*notes, *taken_back]), *doubts, *unknown, *remarks_on(fit)],
        chart=partial(means_chart, columns, ":".join(names), levels, list(where), what, level),
    )
    table.term, table.levels, table.families, table.level = ":".join(names), levels, families, level
    table.compared = scale.subject if lone else what
    notes += [note for own in scales.values() for note in own.notes]
    table.caveats, table.nobs = [*dict.fromkeys(notes), *doubts, *remarks_on(fit)], fit.statistics()["nobs"]
    return table


def _by_outcome(
    found: Quantities, grid: Grid, group: Mapping[str, str], equation: str
) -> Iterator[tuple[dict[str, str], Quantities]]:
    """Each outcome's own, and the labels that tell it from the rest of a table."""
    outcomes = grid.first.outcomes or ("",)
    for k, outcome in enumerate(outcomes):
        where = {heading(name): label for name, label in group.items()}
        where |= {key: own for key, own in (("outcome", outcome), ("equation", equation)) if own}
        yield where, found[k :: len(outcomes)]


def _combinations(values: Mapping[str, Values], names: Sequence[str]) -> list[dict[str, str]]:
    """With the first column varying fastest."""
    each = itertools.product(*(values[name] for name in reversed(names)))
    return [dict(zip(names, reversed(labels), strict=True)) for labels in each]


def _tested(found: Quantities, means: int, adjust: str, level: float) -> dict[str, np.ndarray]:
    """The columns of `tidy`, adjusted for the comparisons that can be made."""
    columns = found.tidy(level)
    known = np.isfinite(columns["p_value"]) & (found.se > 0)
    tests, df = int(known.sum()), found.df[known]
    if tests < 2 or adjust == "none":
        return columns
    if adjust in ("tukey", "dunnett"):
        if adjust == "tukey":
            largest = LargestT.of_pairs(means)
        else:
            units = found.spread[known] / found.se[known, None]
            largest = LargestT.of_correlation(units @ units.T)
        p_values, critical = largest.p_values(columns["statistic"][known], df), largest.critical(level, df)
    else:
        p_values = adjusted(columns["p_value"][known], adjust)
        critical = tails.critical(level ** (1 / tests) if adjust == "sidak" else 1 - (1 - level) / tests, df)
    columns["p_value"][known] = p_values
    for end, side in zip(ENDS, (-1, 1), strict=True):
        columns[end][known] = found.values[known] + side * critical * found.se[known]
    return columns


def _held(grid: Grid, given: Mapping[str, Values], varied: Sequence[str]) -> list[str]:
    others = {name: given.get(name) or grid.values(name) for name in grid.variables if name not in varied}
    notes = []
    if averaged := [name for name, values in others.items() if len(values) > 1]:
        notes.append(f"Averaged equally over the levels of {listing(averaged)}.")
    if fixed := [f"{name} = {grid.variables[name].short(v)}" for name, v in others.items() if len(v) == 1]:
        notes.append(f"At {listing(fixed)}.")
    crossed = {name for own in grid.first.together if own.intersection(varied) for name in own}
    if hidden := [name for name in others if name in crossed and (name in averaged or name not in given)]:
        notes.append(f"The model lets the differences depend on {listing(hidden)}: by= and at= show how.")
    return notes


def _taken_back(grid: Grid) -> list[str]:
    if not grid.is_undone or grid.first.predictor.estimand != "mean":
        return []
    return [
        f"These are means of {grid.first.fit.sample.design.response}, taken back. With symmetric "
        f"errors they are medians of {grid.response}, and not its means."
    ]


def _doubts(estimates: np.ndarray, noun: str) -> list[str]:
    if not (unknown := int(np.isnan(estimates).sum())):
        return []
    return [
        f"{count(unknown, f'{noun} is', f'{noun}s are')} NaN: the average takes in a combination of levels "
        "or values that the data do not determine, such as an empty cell. Choose others with by= or at=."
    ]
