"""A fit's effects in sentences. They say what the model gives, which is true, causes or not."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from abline.data.columns import Numbers
from abline.dependence.adjustment import adjusted
from abline.effects.changes import Change, Derivative, Elasticity, change_of
from abline.effects.curves import points_along
from abline.effects.grid import Grid
from abline.effects.logarithms import is_log_of_product
from abline.effects.slopes import Groups, table_of
from abline.effects.surface import Surface, parts_of
from abline.effects.variables import MOST_LEVELS, Variable, uses_of
from abline.formula.syntax import Name
from abline.models.fit import Fit
from abline.models.model import Member
from abline.results.errors import AblineError
from abline.results.wording import listing, number, p_value

MOST_VARIABLES = 12
MOST_LISTED = 4  # levels or groups that get a sentence each
CHANCE = 0.05
RIPPLE = 0.02  # of a curve's range; a smaller reversal is not called a turn
SHARP = 0.35  # of its range, from the straight line between its ends; half a parabola is 0.25 from it
LARGEST_POINTS = 0.15  # a larger change of probability is not in proportion to its step
DAYS = {"year": 365.25, "week": 7.0, "day": 1.0}
SECONDS = {name: 86_400 * days for name, days in DAYS.items()} | {
    "hour": 3600.0,
    "minute": 60.0,
    "second": 1.0,
}

Row = Mapping[str, Any]  # of a table of effects


def sentences(fit: Fit) -> list[str]:
    """A short paragraph for each predictor. There are none if the fit has no slopes."""
    try:
        fit.require(Member.SLOPES)
        return [
            f"{equation}: {paragraph}" if equation else paragraph
            for equation, fits in parts_of(fit).items()
            for paragraph in Writer(Grid.of(fits)).paragraphs()
        ]
    except AblineError:
        return []


@dataclass(frozen=True)
class Writer:
    grid: Grid

    @cached_property
    def log_unit(self) -> float | None:
        """Effects on a logarithm are given in percent, but those on a probability in points."""
        return None if self.grid.first.is_probability else self.grid.log_unit

    @cached_property
    def surfaces(self) -> list[Surface]:
        return [replace(own, on_link=own.on_link and bool(self.log_unit)) for own in self.grid.surfaces]

    def paragraphs(self) -> list[str]:
        names, variables = self.grid.first.predictors, self.grid.variables
        shown = [name for name in names if len(variables[name].levels or ()) <= MOST_LEVELS][:MOST_VARIABLES]
        changes = [self._change(variables[name]) for name in shown]
        rows = self._rows(changes, Groups({})) if changes else []
        found = [self._about(c, [row for row in rows if row["term"] == c.variable.name]) for c in changes]
        if rest := [name for name in names if name not in shown]:
            found.append(f"Not described here: {listing(rest)}.")
        return found

    def _change(self, variable: Variable) -> Change:
        change, design = change_of(variable), self.grid.first.needs
        logged = all(is_log_of_product(design.variables[key]) for key in uses_of(design, variable.name))
        positive = isinstance(change, Derivative) and variable.spread.low > 0
        return Elasticity(variable) if logged and positive else change

    def _rows(self, changes: Sequence[Change], groups: Groups) -> list[Row]:
        columns = table_of(self.surfaces, changes, groups, [{}], 0.95)[0]
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _about(self, change: Change, rows: Sequence[Row]) -> str:
        variable, surface = change.variable, self.grid.first
        name, partners = variable.name, surface.partners(variable.name)
        if not any(math.isfinite(row["estimate"]) for row in rows):
            return f"No one number can be given for the effect of {name}: see the effect plots."
        if all(row["estimate"] == 0 and math.isnan(row["std_error"]) for row in rows) and not partners:
            return f"The model gives {name} no effect."
        curved = variable.levels is None and not self._is_straight(change)
        course, turns = self._course(change) if curved and not surface.outcomes else ("", False)
        if turns:
            said = [f"No one slope describes {name}.", course]
        elif len(change.labels) > MOST_LISTED:
            said = [self._range(change, rows)]
        else:
            said = self._effects(change, rows)
        if curved and not turns:
            sign = "" if course else ", nor of one sign"
            said += filter(None, [f"That rate need not be the same at every {name}{sign}.", course])
        if variable.levels is None and change.jumps(surface.needs):
            said.append(f"The model also jumps at some values of {name}, which a slope leaves out.")
        if partners:
            said.append(self._dependence(change, rows, partners, in_numbers=not turns))
        return " ".join(said)

    def _effects(self, change: Change, rows: Sequence[Row]) -> list[str]:
        (step, each), levels = self._step(change, rows), list(change.variable.levels or ())
        name, said = change.variable.seen_as or change.variable.name, []
        for label, level in zip(change.labels, levels[1:] or [""], strict=True):
            own = [row for row in rows if row["contrast"] == label]
            cause = f"Where {name} is {level} rather than {levels[0]}" if levels else f"For each {each}"
            if math.isnan(own[0]["estimate"]):
                said.append(f"{cause}, the data do not determine the effect.")
                continue
            by_size = sorted(own, key=lambda row: -row["estimate"])
            parts = [self._clause(row, step) for row in (own if len(own) == 1 else (by_size[0], by_size[-1]))]
            said.append(f"{cause}, the model puts {', and '.join(parts)}{self._average(change)}.")
        return said

    def _range(self, change: Change, rows: Sequence[Row]) -> str:
        name, (first, *others) = change.variable.name, change.variable.levels or [""]
        if self.grid.first.outcomes:
            return f"{name} has {len(others) + 1} levels: the effect plots show the outcomes at each."
        known = [
            (row, level) for row, level in zip(rows, others, strict=True) if math.isfinite(row["estimate"])
        ]
        known.sort(key=lambda pair: pair[0]["estimate"])
        low, high = (f"{self._size(row['estimate'])} (at {level})" for row, level in (known[0], known[-1]))
        text = (
            f"Against {name} = {first}, its other levels put {self._subject(rows[0])} from {low} to {high}"
            f"{self._average(change)}."
        )
        p_values = adjusted(np.array([row["p_value"] for row in rows]), "holm")
        if np.isfinite(p_values).any():
            text += (
                f" Of these {len(rows):,} differences, {int((p_values < CHANCE).sum()):,} would be rare by "
                "chance alone, allowing for their number."
            )
        return text

    def _dependence(
        self, change: Change, rows: Sequence[Row], partners: Sequence[str], in_numbers: bool
    ) -> str:
        text = f"The model lets this depend on {listing(partners)}"
        other = self.grid.variables[partners[0]].in_two(only_zero_and_one=False)
        labels = list(dict.fromkeys(value.show(0) for value in dict(other.levels or {}).values()))
        simple = in_numbers and len(rows) == len(partners) == 1 and labels == list(other.levels or ())
        if not simple or not 0 < len(labels) <= MOST_LISTED:
            return f"{text}: see the effect plots."
        step = self._step(change, rows)[0]
        within = self._rows([change], Groups({other.name: labels}))
        if len(within) < len(labels) or any(math.isnan(row["estimate"]) for row in within):
            return f"{text}: see the effect plots."
        parts = [
            f"{self._amount(row, step)} where {other.name} is {other.brief(k)}"
            for row, k in zip(within, labels, strict=True)
        ]
        return f"{text}: it is {listing(parts)}."

    def _course(self, change: Change) -> tuple[str, bool]:
        """How a curve runs, and whether it turns or bends so sharply that a slope would mislead."""
        variable = change.variable
        x, name = points_along(variable), variable.name
        found = self.grid.averages([{name: variable.numbers([value])} for value in x], {})
        if not np.isfinite(found.values).all() or (turns := _turns(found.values)) == [0, 0]:
            return "", False
        if len(turns) == 2:
            turns[1:1] = _elbow(np.log(x) if isinstance(change, Elasticity) else x, found.values)
        heights = self.grid.taken_back(found[np.array(turns)], 0.95)["estimate"]
        verbs = ["rises" if move > 0 else "falls" for move in np.diff(heights)]
        first, *rest = (
            f"{self._height(height)} where {name} is {self._place(variable, x[turn])}"
            for height, turn in zip(heights, turns, strict=True)
        )
        moves = [f"{verb} to {end}" for verb, end in zip(verbs, rest, strict=True)]
        others = ", with the other predictors at their averages," if len(self.grid.variables) > 1 else ""
        text = f"In the model{others} {self.grid.subject} is {first}, and {', then '.join(moves)}."
        legs = found.combined(np.diff(np.eye(len(x))[turns], axis=0)).tidy(0.95)["p_value"]
        doubtful = np.flatnonzero(legs >= CHANCE).tolist()
        if len(legs) == 2 and len(doubtful) == 1:
            which = ("first ", "second ")[doubtful[0]] if verbs[0] == verbs[1] else ""
            text += f" The {which}{verbs[doubtful[0]].removesuffix('s')} could be chance."
        elif len(legs) > 1 and doubtful:
            text += f" {'Each' if len(doubtful) == len(legs) else 'Some'} of these moves could be chance."
        return text, len(legs) > 1

    def _height(self, value: float) -> str:
        if not self.grid.first.is_probability:
            return number(value, 3)
        return (
            "over 99.9%" if value > 0.999 else "under 0.1%" if value < 0.001 else f"{number(100 * value, 3)}%"
        )

    def _place(self, variable: Variable, value: float) -> str:
        """To no more digits than the points along the curve give."""
        found = variable.spread
        gap = min((found.high - found.low) / 40, value / 4 if 0 < 20 * found.low < found.high else math.inf)
        if value in (found.low, found.high):
            return variable.short(variable.at([value]))
        return "about " + variable.numbers([round(value, -math.floor(math.log10(gap)))]).show(0)

    def _step(self, change: Change, rows: Sequence[Row]) -> tuple[float, str]:
        """A round change that is no larger than the column's usual variation, and its words."""
        variable = change.variable
        if variable.levels is not None:
            return 1.0, ""
        name, found, like = variable.name, variable.spread, variable.like
        largest = found.sd or 1.0
        slope = max(abs(row["estimate"]) for row in rows if math.isfinite(row["estimate"]))
        if isinstance(change, Elasticity):
            wide = found.high > 8 * found.low and not self.grid.first.is_probability
            return (math.log(2), f"doubling of {name}") if wide else (math.log(1.1), f"10% more of {name}")
        if self.grid.first.is_probability and slope:
            largest = min(largest, LARGEST_POINTS / slope)
        if isinstance(like, Numbers) and (like.unit != "number" or like.duration):
            units = DAYS if like.unit == "date" else SECONDS
            unit = next((unit for unit, size in units.items() if size <= largest), list(units)[-1])
            return units[unit], f"{unit} {'more of' if like.duration else 'later in'} {name}"
        step = max(10.0 ** math.floor(math.log10(largest)), 1.0 if found.whole else 0.0)
        return step, f"rise of {step:,.0f} in {name}" if 1 <= step < 1e12 else f"rise of {step:g} in {name}"

    def _subject(self, row: Row) -> str:
        surface = self.grid.first
        if not self.log_unit:
            return surface.subject(surface.fit.sample.design.response, row.get("outcome"))
        return self.grid.subject

    def _average(self, change: Change) -> str:
        if self._is_constant(change):
            return ""
        return ", as a geometric average over the rows" if self.log_unit else ", on average over the rows"

    def _clause(self, row: Row, step: float) -> str:
        subject = self._subject(row)
        return f"{subject} {self._amount(row, step, after_digit=subject[-1].isdigit())}"

    def _amount(self, row: Row, step: float, after_digit: bool = False) -> str:
        estimate, low, high = (step * row[key] for key in ("estimate", "conf_low", "conf_high"))
        if not math.isfinite(low + high):
            return self._size(estimate, after_digit)
        if low * high > 0:
            near, far = sorted((low, high), key=abs)
            ends = f"{self._digits(near)} to {self._digits(far)}"
        else:
            ends = f"{self._digits(low)} lower to {self._digits(high)} higher"
        chance = "which could be chance" if row["p_value"] >= CHANCE else p_value(row["p_value"])
        return f"{self._size(estimate, after_digit)} (95% interval {ends}, {chance})"

    def _size(self, change: float, after_digit: bool = False) -> str:
        """After a digit the direction comes first, or two numbers would run together."""
        if not change:
            return "no higher or lower"
        points = " percentage points" if self.grid.first.is_probability else ""
        size, direction = self._digits(change) + points, "higher" if change > 0 else "lower"
        return f"{direction} by {size}" if after_digit else f"{size} {direction}"

    def _digits(self, change: float) -> str:
        if self.log_unit:
            percent = abs(100 * math.expm1(min(self.log_unit * change, 700)))
            return "over 99.9%" if change < 0 and percent > 99.9 else f"{number(percent, 3)}%"
        return number(abs(change) * (100 if self.grid.first.is_probability else 1), 3)

    def _is_straight(self, change: Change) -> bool:
        """Whether η is a straight line in the column, or in its logarithm, as far as the formula shows."""
        surface, name = self.grid.first, change.variable.name
        design, uses = surface.needs, uses_of(surface.needs, name)
        if not surface.has_terms or not set(uses) <= set(design.layout.kinds):
            return False
        if isinstance(change, Elasticity):
            return all(len(set(uses).intersection(term.variables)) < 2 for term in design.layout.terms)
        return len(uses) == 1 and isinstance(design.variables[uses[0]], Name)

    def _is_constant(self, change: Change) -> bool:
        """Whether the effect is the same in every row."""
        surface = self.surfaces[0]
        additive = surface.has_link and (surface.on_link or surface.predictor.link.name == "identity")
        alone = surface.has_terms and not surface.partners(change.variable.name)
        if len(surface.needs.layouts) > 1 and len(uses_of(surface.needs, change.variable.name)) > 1:
            return False
        return additive and alone and (change.variable.levels is not None or self._is_straight(change))


def _elbow(x: np.ndarray, values: np.ndarray) -> list[int]:
    """The point farthest from the straight line between a curve's ends, if it bends sharply there."""
    apart = np.abs(values - np.interp(x, x[[0, -1]], values[[0, -1]]))
    return [int(apart.argmax())] if apart.max() > SHARP * np.ptp(values) else []


def _turns(values: np.ndarray) -> list[int]:
    """The first point, each peak and trough that is more than a ripple, and the last."""
    least = max(RIPPLE * np.ptp(values), 1e-9 * np.abs(values).max())
    turns, direction, extreme = [0], 0.0, 0
    for k, value in enumerate(values):
        move = value - values[extreme]
        if direction * move > 0:
            extreme = k
        elif abs(move) > least:
            turns += [extreme] if direction else []
            direction, extreme = np.sign(move), k
    return [*turns, len(values) - 1 if direction else 0]
