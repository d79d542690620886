"""A table that summarises each variable."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from abline.data.columns import Column, Labels, Numbers
from abline.data.convert import to_floats
from abline.data.open import open_source
from abline.data.source import Source
from abline.numerics.missing_codes import code_remarks
from abline.results.chart import Axis, Chart, Panel
from abline.results.document import Block, Document, remarks
from abline.results.errors import AblineError, name_list, require_choice, suggestion, warn
from abline.results.table import Table
from abline.results.waiting import long
from abline.results.wording import count, listing
from abline.transform.describe.distribution import bar_panel, numeric_panels

COUNTS = ("variable", "n", "missing", "distinct")
QUARTILES = ("min", "q1", "median", "q3", "max")
MEASURES = ("mean", "sd", *QUARTILES, "skewness")
READINGS = {
    "histogram": "A long tail suggests a logarithm or a root, and two humps suggest two groups.",
    "box": "A box spans the middle half; points lie more than one and a half box lengths beyond it.",
    "qq": "Normal values stay within the grey envelope of the QQ plot.",
}
MOST_PANELS = 36


@long("Describing")
def describe(data: Any, columns: Sequence[str] | None = None) -> Description:
    """Summarise each variable. The plot has histograms with densities, box plots and normal QQ plots.

    Args:
        data: A table or a path.
        columns: The variables. The default is all of them.
    """
    source = open_source(data)
    names = name_list("columns", source.names if columns is None else columns)
    source.require(names)
    refusals = {name: why for name in names if columns is None and (why := _unreadable(source, name))}
    names = [name for name in names if name not in refusals]
    if not names:
        raise AblineError(next(iter(refusals.values()), "The data has no columns to describe."))
    collected = source.collect(names, "describe")
    notes = [*source.notes, *(f"Left out. {why}" for why in refusals.values())]
    description = Description([_variable(name, collected[name]) for name in names], notes)
    warn(*description.warnings)
    return description


def _unreadable(source: Source, name: str) -> str:
    """One column of lists or of mixed values should not hide the others."""
    try:
        if source.in_memory:
            source.head([name])
    except AblineError as error:
        return str(error)
    return ""


@dataclass(frozen=True)
class Variable:
    """Its row of the table, and a way to its panels by kind of plot unless it has no values."""

    cells: Mapping[str, Any]
    panels: Callable[[], Mapping[str, Panel]] | None = None
    warnings: Sequence[str] = ()


def _variable(name: str, column: Column) -> Variable:
    missing = int(column.missing.sum())
    cells = {"variable": name, "type": "", "n": len(column) - missing, "missing": missing, "distinct": 0}
    cells |= dict.fromkeys(MEASURES, np.nan) | {"commonest": ""}
    if isinstance(column, Labels):
        labels = column.tidied()
        counts, levels = labels.counts(), list(labels.levels)
        top = [f"{levels[k][:30]} ({counts[k]:,})" for k in np.argsort(-counts, kind="stable")[:3]]
        cells |= {"type": "logical" if labels.logical else "factor", "distinct": len(levels)}
        panels = partial(_bars, name, levels, counts) if levels else None
        return Variable(cells | {"commonest": ", ".join(top)}, panels)
    ordered = np.sort(to_floats(column, f"Column {name!r}"))[: len(column) - missing]
    cells["type"] = "numeric" if column.unit == "number" else column.unit
    if not len(ordered):
        return Variable(cells)
    # Long identifiers stay distinct only as integers.
    exact = np.sort(column.stored[~column.missing]) if column.stored.dtype.kind in "iu" else ordered
    cells |= {"distinct": 1 + np.count_nonzero(exact[1:] != exact[:-1]), **_measures(ordered)}
    warnings = code_remarks([name], [ordered]) if column.unit == "number" else []
    return Variable(cells, partial(numeric_panels, name, ordered, value_axis(ordered, column)), warnings)


def _bars(name: str, levels: list[str], counts: np.ndarray) -> dict[str, Panel]:
    return dict.fromkeys(READINGS, bar_panel(name, levels, counts))


def _measures(ordered: np.ndarray) -> dict[str, float]:
    quartiles = np.quantile(ordered, np.linspace(0, 1, 5))
    span = ordered[-1] - ordered[0]
    deviations = (ordered - quartiles[2]) / (span or 1.0)  # so that no magnitude overflows or loses digits
    shift = deviations.mean()
    deviations -= shift
    squares, size = np.square(deviations), len(ordered)
    return dict(zip(QUARTILES, quartiles, strict=True)) | {
        "mean": quartiles[2] + shift * span,
        "sd": span * np.sqrt(squares.sum() / (size - 1)) if size > 1 else np.nan,
        "skewness": squares @ deviations / size / squares.mean() ** 1.5 if span else np.nan,
    }


def value_axis(ordered: np.ndarray, column: Numbers) -> Axis:
    """Dates are named as dates."""
    if column.unit == "number":
        return Axis()
    ends = ordered[[0, -1]]
    by_day = column.unit == "datetime" and np.ptp(ends) > 30 * 86400
    texts = [_moment(end, column.unit)[: 10 if by_day else None] for end in ends]
    return Axis(ticks=dict(zip(ends.tolist(), texts, strict=True)))


def _moment(value: float, unit: Any) -> str:
    return Numbers(np.floor([value]), None, unit).show(0).removesuffix(" 00:00:00")


class Description(Table):
    """A row a variable: `variable type n missing distinct mean sd min q1 median q3 max skewness commonest`.

    It prints numbers, dates and factors apart. In the table itself, dates count from 1970.
    """

    def __init__(self, variables: Sequence[Variable], notes: Sequence[str]) -> None:
        columns = {name: [item.cells[name] for item in variables] for name in variables[0].cells}
        super().__init__(columns, notes=notes, blank="")
        self.warnings = tuple(warning for item in variables for warning in item.warnings)
        self._panels = {item.cells["variable"]: item.panels for item in variables if item.panels}

    def document(self) -> Document:
        blocks: list[Block] = []
        kinds = self["type"]

        def part(title: str, rows: np.ndarray, cells: Mapping[str, Any]) -> None:
            if rows.any():
                blocks.append(
                    Table({name: self[name][rows] for name in COUNTS} | dict(cells), title=title, blank="")
                )

        # As objects, each number gets its own format: the rows are in different units.
        rows = kinds == "numeric"
        part("Numbers", rows, {name: self[name][rows].astype(object) for name in MEASURES})
        rows = (kinds == "date") | (kinds == "datetime")
        moments = {name: list(map(_moment, self[name][rows], kinds[rows])) for name in QUARTILES[::2]}
        part("Dates", rows, moments)
        rows = (kinds == "factor") | (kinds == "logical")
        part("Factors", rows, {"commonest": self["commonest"][rows]})
        title = f"{count(int(self['n'][0] + self['missing'][0]), 'row')} of {count(len(self), 'variable')}"
        return Document(title, [*blocks, *remarks(self.notes, self.warnings)])

    def main_table(self) -> Table:
        return self

    def has_chart(self) -> bool:
        return bool(self._panels)

    def chart(self, kind: str = "all", columns: Sequence[str] | None = None) -> Chart:
        """`all`, `histogram`, `box` or `qq`, of as many of the variables as fit. Factors get bars."""
        require_choice("kind", kind, ("all", *READINGS))
        names = name_list("columns", self._panels if columns is None else columns)
        for name in names:
            if name not in self._panels:
                hint = suggestion(name, self._panels, "variables")
                raise AblineError(f"There is no variable {name!r} with values to plot. {hint}")
        if not names:
            raise AblineError("There are no values to plot.")
        kinds = list(READINGS) if kind == "all" else [kind]
        factors = set(self["variable"][np.isin(self["type"], ("factor", "logical"))])
        shown = {name: self._panels[name]() for name in names[: MOST_PANELS // len(kinds)]}
        panels = [own[k] for name, own in shown.items() if name not in factors for k in kinds]
        if kind == "all":
            panels = [panel if k % 3 == 0 else replace(panel, title="") for k, panel in enumerate(panels)]
        panels += [own[kinds[0]] for name, own in shown.items() if name in factors]
        title = "Distributions"
        if len(shown) < len(names):
            title += f", without {listing(names[len(shown) :], most=3)}: name those in columns"
        size = (3.4, 2.1) if len(panels) > 1 else None
        reading = " ".join(READINGS[k] for k in kinds)
        return Chart(panels, title, reading, columns=3 if kind == "all" else None, panel_size=size)
