"""The scatterplot matrix."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from abline.data.columns import Labels as Factor
from abline.data.columns import Numbers
from abline.dependence.numeric_table import numeric_table
from abline.diagnose.view import trend
from abline.results.chart import Axis, Chart, Colour, Labels, Mark, Panel, Points
from abline.results.document import Document, Text, remarks
from abline.results.errors import AblineError
from abline.results.result import Result
from abline.results.table import Table
from abline.results.waiting import long
from abline.results.wording import count, listing
from abline.transform.describe.description import value_axis
from abline.transform.describe.distribution import histogram

SHOWN_BY_DEFAULT, MOST_VARIABLES, MOST_GROUPS = 12, 20, 8


@long("Reading")
def pairs(data: Any, columns: Sequence[str] | None = None, *, by: str | None = None) -> Pairs:
    """The scatterplot matrix, with smoothers, histograms and correlations. `.plot()` gives the figure.

    Args:
        data: A table or a path.
        columns: The variables, up to 20. The default is the first 12 numeric ones.
        by: A column whose levels get a colour and a smoother each.
    """
    table = numeric_table(data, columns, least=2, purpose="pairs")
    names, notes = [name for name in table.names if columns is not None or name != by], list(table.notes)
    if columns is None and len(names) > SHOWN_BY_DEFAULT:
        notes.append(f"Not shown: {listing(names[SHOWN_BY_DEFAULT:])}. Choose with columns=.")
        names = names[:SHOWN_BY_DEFAULT]
    if not 2 <= len(names) <= MOST_VARIABLES:
        raise AblineError(
            f"pairs draws 2 to {MOST_VARIABLES} variables, not {len(names):,}. Name others in columns."
        )
    values = table.values.T[[table.names.index(name) for name in names]]
    if gaps := int(np.isnan(values).any(axis=0).sum()):
        notes.append(
            f"{count(gaps, 'row has', 'rows have')} missing values; each pair uses the rows that have both."
        )
    groups = None if by is None else table.source.collect([by], "pairs")[by].as_labels().tidied()
    if groups is not None and len(groups.levels) > MOST_GROUPS:
        raise AblineError(
            f"{by} has {len(groups.levels):,} values, and only {MOST_GROUPS} colours can be told apart."
        )
    head = table.source.head(names).columns
    axes = [_axis(name, x, head[name]) for name, x in zip(names, values, strict=True)]
    return Pairs(tuple(names), tuple(notes), values=values, axes=axes, by=by, groups=groups)


def _axis(name: str, x: np.ndarray, column: Any) -> Axis:
    """One range for a variable in every panel."""
    ends = np.array([np.nanmin(x), np.nanmax(x)]) if not np.isnan(x).all() else np.zeros(2)
    margin = 0.06 * (np.ptp(ends) or max(abs(ends[0]), 1.0))
    axis = value_axis(ends, column) if isinstance(column, Numbers) else Axis()
    return replace(axis, label=name, limits=(ends[0] - margin, ends[1] + margin))


@dataclass(frozen=True, eq=False, repr=False)
class Pairs(Result):
    """A scatterplot matrix. A notebook shows the picture, and a terminal the correlations."""

    names: tuple[str, ...]
    notes: tuple[str, ...]
    values: np.ndarray = field(kw_only=True)  # variables × rows
    axes: Sequence[Axis] = field(kw_only=True)
    by: str | None = field(kw_only=True)
    groups: Factor | None = field(kw_only=True)

    def tidy(self) -> Table:
        """Pearson's correlation of each pair: `a b n r`."""
        rows = [
            (self.names[i], self.names[j], *self._correlation(i, j))
            for i, j in itertools.combinations(range(len(self.names)), 2)
        ]
        return Table(dict(zip(("a", "b", "n", "r"), zip(*rows, strict=True), strict=True)))

    def document(self) -> Document:
        hint = Text("plot() gives the picture; plot().savefig('pairs.png') saves it.", "aside")
        return Document(self._title, [self.tidy(), hint, *remarks(self.notes)])

    def chart(self) -> Chart:
        size = len(self.names)
        side = float(np.clip(9 / size, 1.4, 2.8))
        return Chart(
            [self._panel(row, column) for row in range(size) for column in range(size)],
            self._title,
            "Below the diagonal, a bent smoother suggests a transformation and a lone point an error. Above "
            "it is Pearson's correlation, which sees only straight lines.",
            columns=size,
            panel_size=(side * 1.08, side),
        )

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return {"image/png": self.plot()._repr_png_(), "text/plain": "\n".join([self._title, *self.notes])}  # type: ignore[attr-defined]

    def _repr_html_(self) -> None:  # type: ignore[override]
        """A notebook would prefer the table to the picture."""

    @property
    def _title(self) -> str:
        return f"Scatterplot matrix{f', by {self.by}' if self.by else ''}"

    def _correlation(self, i: int, j: int, rows: Any = slice(None)) -> tuple[int, float]:
        both = self.values[[i, j]][:, rows]
        both = both[:, ~np.isnan(both).any(axis=0)]
        if both.shape[1] < 3 or not np.ptp(both, axis=1).all():
            return both.shape[1], np.nan
        return both.shape[1], float(np.corrcoef(both / np.ptp(both, axis=1, keepdims=True))[0, 1])

    def _panel(self, row: int, column: int) -> Panel:
        x, y, last = self.values[column], self.values[row], len(self.names) - 1
        if column > row:
            return Panel(
                self._correlations(row, column), Axis(limits=(-1, 1)), Axis(limits=(-1, 1)), bare=True
            )
        across = self.axes[column] if row == last else Axis("", [], self.axes[column].limits)
        if column == row:
            ordered = np.sort(x[~np.isnan(x)])
            return Panel(
                [histogram(ordered)] if len(ordered) else [], across, Axis(ticks=[]), self.names[row]
            )
        up = self.axes[row] if column == 0 else Axis("", [], self.axes[row].limits)
        marks: list[Mark] = [] if self._groups else [Points(x, y, size=0.5), *trend(x, y)]
        for _, rows, colour in self._groups:
            marks += [Points(x[rows], y[rows], colour, size=0.5), *trend(x[rows], y[rows], colour)]
        return Panel(marks, across, up)

    def _correlations(self, i: int, j: int) -> list[Mark]:
        """Each group's is in its colour, which makes a legend too."""
        r = self._correlation(i, j)[1]
        if not self._groups:
            return [Labels([0], [0], [f"{r:.2f}"], size=1 + abs(np.nan_to_num(r)))]
        lines: list[tuple[str, Colour]] = [(f"All: {r:.2f}", "ink")]
        lines += [
            (f"{name[:14]}: {self._correlation(i, j, rows)[1]:.2f}", c) for name, rows, c in self._groups
        ]
        heights = np.linspace(1, -1, len(lines)) * min(0.12 * len(lines), 0.9)
        return [Labels([0], [y], [text], colour) for y, (text, colour) in zip(heights, lines, strict=True)]

    @cached_property
    def _groups(self) -> list[tuple[str, Any, Colour]]:
        if self.groups is None:
            return []
        codes, missing = self.groups.codes, self.groups.missing
        groups: list[tuple[str, Any, Colour]] = [
            (name, codes == k, k) for k, name in enumerate(self.groups.levels)
        ]
        return [*groups, ("missing", missing, "muted")] if missing.any() else groups
