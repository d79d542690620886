"""The right sides that the search may reach: their columns, their prices, and how they are written."""

from __future__ import annotations

import copy
import itertools
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from abline.data.columns import Column, Labels, Numbers
from abline.data.memory import MemorySource
from abline.formula.design import Batch
from abline.formula.parser import parse_formula
from abline.formula.rows import joined
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.formula.syntax import quoted
from abline.formula.values import Columns
from abline.numerics.double_double import rounded
from abline.results.errors import AblineError

# The log-likelihood that a change must gain, before the allowance for how many such changes are tried.
PLAIN, LOGARITHM, OTHER_POWER, CURVE, INTERACTION = 2.0, 2.5, 3.5, 3.5, 3.0
A_FURTHER_COLUMN = 0.75
SPLINE_DF = (3, 4, 6, 9, 14)
WIDEST_INTERACTION = 60

Term = tuple[str, ...]  # variables, by their text in the given formula


@dataclass(frozen=True)
class Shape:
    """A right side, as changes to the given one: (variable, new text) pairs, and further interactions."""

    forms: frozenset[tuple[str, str]] = frozenset()
    added: frozenset[Term] = frozenset()

    def form(self, variable: str) -> str:
        return dict(self.forms).get(variable, variable)

    def reformed(self, variable: str, text: str) -> Shape:
        others = {pair for pair in self.forms if pair[0] != variable}
        return Shape(frozenset(others if text == variable else {*others, (variable, text)}), self.added)

    def toggled(self, pair: Term) -> Shape:
        return Shape(self.forms, self.added ^ {pair})


class Shapes:
    """`batch` and `columns` hold every usable row, so that a form such as log(x) suits them all.

    Attributes:
        forms: For each variable that may be reshaped, its other forms and their prices.
        pairs: The interactions that may be added.
    """

    def __init__(self, batch: Batch, columns: Mapping[str, Column], chosen: np.ndarray) -> None:
        self.design, self.rows = batch.design, len(chosen)
        layout, some = self.design.layout, batch.take(chosen)
        self.terms = [term.variables for term in layout.terms]
        self._present = {frozenset(term) for term in [*self.terms, *[()] * layout.intercept]}
        self._values: dict[str, Any] = {key: some.values[key] for key in layout.kinds}
        uses = Counter(name for key in layout.kinds for name in self.design.columns_of(key))
        self.forms: dict[str, dict[str, float]] = {}
        for key in layout.kinds.keys() - layout.factors.keys():
            name, *others = self.design.columns_of(key)
            if not others and uses[name] == 1 and isinstance(column := columns[name], Numbers):
                offered = _forms(quoted(name), column, self.rows)
                table = MemorySource.of_columns({name: column[chosen]})
                self.forms[key] = {t: p for t, p in offered.items() if t != key and self._learn(t, table)}
        self.forms = {key: self.forms[key] for key in layout.kinds if self.forms.get(key)}
        self.pairs: list[Term] = [
            pair for pair in itertools.combinations(self._mains(), 2) if self._may_add(pair)
        ]

    def among(self, places: np.ndarray) -> Shapes:
        """The same forms in some of the rows."""
        fewer = copy.copy(self)
        fewer.rows, fewer._values = len(places), {text: value[places] for text, value in self._values.items()}
        return fewer

    def price(self, shape: Shape) -> float:
        """Each change pays the log of the number of its kind, so that chance finds none however many."""
        forms = sum(self.forms[key][text] + math.log(len(self.forms)) for key, text in shape.forms)
        widths = [math.prod(self.width(shape.form(key)) for key in pair) for pair in shape.added]
        return forms + sum(
            INTERACTION + math.log(len(self.pairs)) + A_FURTHER_COLUMN * (width - 1) for width in widths
        )

    def width(self, text: str) -> int:
        value = self._values[text]
        if isinstance(value, Labels):
            return len(value.levels) - 1
        return len(value.arrays) if isinstance(value, Columns) else 1

    def columns(self, term: Term, shape: Shape) -> np.ndarray:
        """Columns × rows, which span what the term does, given the terms within it."""
        parts = [self._columns(shape.form(key), frozenset(term) - {key} in self._present) for key in term]
        return reduce(lambda a, b: (a[:, None] * b).reshape(-1, self.rows), parts)

    @property
    def intercept(self) -> bool:
        return self.design.layout.intercept

    def written(self, shape: Shape) -> str:
        if shape == Shape():
            return self.design.formula.right.text
        terms = [*self.terms, *(pair for pair in self.pairs if pair in shape.added)]
        parts = {term: ":".join(map(shape.form, term)) for term in terms}
        # A variable that meets others, which meet nothing else, is written a * b or a * (b + c).
        meetings = Counter(key for term in terms if len(term) > 1 for key in term)
        for hub in sorted(self._mains(), key=lambda key: -meetings[key]):
            own = [term for term in parts if len(term) == 2 and hub in term]
            spokes = [
                key for term in own for key in term if key != hub and meetings[key] == 1 and (key,) in parts
            ]
            if spokes and len(spokes) == meetings[hub]:
                others = " + ".join(map(shape.form, spokes))
                parts[hub,] = f"{shape.form(hub)} * {f'({others})' if len(spokes) > 1 else others}"
                for term in (*own, *((key,) for key in spokes)):
                    del parts[term]
        return " + ".join([*["0"] * (not self.intercept), *parts.values(), *self.design.offsets])

    def _mains(self) -> list[str]:
        return [term[0] for term in self.terms if len(term) == 1]

    def _may_add(self, pair: Term) -> bool:
        first, second = (set(self.design.columns_of(key)) for key in pair)
        narrow = self.width(pair[0]) * self.width(pair[1]) <= WIDEST_INTERACTION
        return narrow and not first & second and not any(set(pair) <= set(term) for term in self.terms)

    def _learn(self, text: str, table: MemorySource) -> bool:
        specification = Specification(parse_formula(f"~ {text}"), response="optional")
        try:
            batches = Sample.learn(specification, table, hold=True).held or ()
        except AblineError:  # such as a spline on values that are too tied
            return False
        self._values[text] = joined(batches).values[text]
        return True

    def _columns(self, text: str, centred: bool) -> np.ndarray:
        """Where the term without this variable is in the model, centring changes nothing and keeps digits."""
        value = self._values[text]
        if isinstance(value, Labels):
            return (value.codes == np.arange(int(centred), len(value.levels))[:, None]).astype(float)
        columns = np.array([rounded(a) for a in (value.arrays if isinstance(value, Columns) else [value])])
        columns = columns - centred * columns.mean(axis=1, keepdims=True)
        return columns / (np.abs(columns).max() or 1.0)


def _forms(x: str, column: Numbers, rows: int) -> dict[str, float]:
    values = column.values
    distinct, least = len(np.unique(values[:: len(values) // 10_000 + 1])), values.min()
    if distinct < 3:
        return {}
    forms = {x: PLAIN}
    if column.unit == "number":  # the zero of a date means nothing
        if least > 0:
            forms |= {f"log({x})": LOGARITHM, f"I(1/{x})": OTHER_POWER}
        if least >= 0:
            forms |= {f"sqrt({x})": OTHER_POWER} | ({} if least else {f"log1p({x})": OTHER_POWER})
        if np.abs(values).max() < 20:
            forms[f"exp({x})"] = OTHER_POWER + 1
    forms[f"poly({x}, 2)"] = CURVE
    splines = [df for df in SPLINE_DF if df < distinct / 2 and df <= rows / 8]
    return forms | {f"ns({x}, df = {df})": CURVE + 0.5 + A_FURTHER_COLUMN * (df - 2) for df in splines}
