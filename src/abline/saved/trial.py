"""Invented rows, on which a saved model must predict what the fit did. They come from the design alone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from abline.data.columns import Column, Labels, Numbers
from abline.data.memory import MemorySource
from abline.data.source import Source
from abline.formula.contrasts import Factor
from abline.formula.design import Design
from abline.formula.factors import is_number
from abline.formula.rows import Rows
from abline.formula.syntax import Literal, Name
from abline.models.fit import Fit
from abline.results.errors import AblineError, gathered_warnings
from abline.saved.codec import PLAIN, list_of, map_of
from abline.saved.design import RULE
from abline.saved.fit import members
from abline.saved.schema import needs_of

ROWS, MOST_TRIED = 8, 40
ANY_NUMBERS = (0.31, 0.62, 0.87, 1.3, 2.9, 7.1, 1.0, 2.0, 23.0, 130.0, 2010.0, 19_000.0, 1.7e9, -0.4)
Cells = Mapping[str, Sequence[Any]]

CELLS = map_of(list_of(PLAIN))


def table_of(cells: Cells, fit: Fit) -> Source:
    units = {name: unit for own in members(fit) for name, unit in own.sample.design.scope.units.items()}

    def column(name: str, values: Sequence[Any]) -> Column:
        if isinstance(values[0], bool):
            return Labels.of_truth(np.array(values, dtype=bool))
        if isinstance(values[0], str):
            return Labels.of(np.arange(len(values)), values, "text")
        numbers = np.array(values, dtype=float)
        return units[name].column(numbers) if name in units else Numbers(numbers)

    return MemorySource.of_columns({name: column(name, values) for name, values in cells.items()})


def agree(found: np.ndarray, wanted: np.ndarray) -> bool:
    """To the digits that another machine's arithmetic leaves."""
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0.0)
    return found.shape == wanted.shape and np.allclose(found, wanted, 1e-6, 1e-9 * scale, equal_nan=True)


def invented_rows(fit: Fit) -> Cells:
    """Some that the fit can predict. There are none if its expressions refuse every value that is tried."""
    random, cells = np.random.default_rng(0), dict[str, list[Any]]()
    for member in members(fit):
        design = needs_of(member)
        for name in [name for name in design.columns if name not in cells]:
            if not (values := _values(member, design, name)):
                return {}
            cells[name] = [values[place] for place in random.integers(len(values), size=MOST_TRIED)]
    cells = cells or {"(any)": [0.0] * MOST_TRIED}

    def rows(places: Sequence[int]) -> Cells:
        return {name: [values[place] for place in places] for name, values in cells.items()}

    def predicted(places: Sequence[int]) -> bool:
        with suppress(Exception), gathered_warnings():  # a user's function may raise anything
            return not np.isnan(fit.predict(table_of(rows(places), fit))).all()
        return False

    if predicted(range(ROWS)):
        return rows(range(ROWS))
    usable = [place for place in range(MOST_TRIED) if predicted([place])][:ROWS]
    return rows(usable) if usable else {}


def _values(fit: Fit, design: Design, name: str) -> list[Any]:
    """Values of one column that its own expressions take."""
    nodes = {key: node for key, node in design.variables.items() if name in node.names}
    kinds = [design.kinds[key] for key in nodes]
    levels = [level for kind in kinds if isinstance(kind, Factor) for level in kind.levels[:ROWS]]
    if list(nodes.values()) == [Name(name)]:
        return levels or _numbers(design, name)[:ROWS]
    calls = [call.text for node in nodes.values() for call in node.calls]
    levels += [level for call in calls for own in design.scope.levels.get(call, ()) for level in own[:ROWS]]
    literals = [part.value for node in nodes.values() for part in node.walk() if isinstance(part, Literal)]
    texts = [*levels, *(text for text in literals if isinstance(text, str)), "1", "2020-02-03"]
    numbers = [*(float(level) for level in levels if is_number(level)), *_numbers(design, name)]
    choices: list[list[Any]] = [numbers, texts]
    with suppress(AblineError):  # only the type of the column is looked at
        if isinstance(column := fit.sample.source.head([name]).columns[name], Labels):
            choices = [[False, True] if column.logical else texts]
    alone = {key: node for key, node in nodes.items() if design.scope.columns(node) == [name]}
    narrowed = replace(design, variables=alone, absorbed=None)

    def taken(value: Any) -> bool:
        with suppress(Exception):
            return not alone or bool(sum(Rows(narrowed, table_of({name: [value]}, fit)).map(len)))
        return False

    found = (
        [value for value in list(dict.fromkeys(own))[:MOST_TRIED] if taken(value)][:ROWS] for own in choices
    )
    return next(filter(None, found), [])


def _numbers(design: Design, name: str) -> list[float]:
    """First those within the range, knots and centres of the column, where the model bends."""
    marks = [mark for mark in _marks(design, name) if np.isfinite(mark)]
    inside: Any = (
        np.interp([0.13, 0.29, 0.41, 0.58, 0.73, 0.91], [0, 1], [min(marks), max(marks)]) if marks else []
    )
    return [*map(float, inside), *ANY_NUMBERS]


def _marks(design: Design, name: str) -> Iterator[float]:
    for key, ends in design.ranges.items():
        if design.variables.get(key) == Name(name):
            yield from ends[0]
    for call in (call for node in design.variables.values() for call in node.calls):
        if call.text in design.scope.rules and call.arguments[0] == Name(name):
            rule = RULE.write(design.scope.rules[call.text])
            for key in ("boundary", "breaks", "centre", "mean"):
                yield from np.array(rule.get(key, []), dtype=float).ravel()
