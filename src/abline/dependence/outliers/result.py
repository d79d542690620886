"""The rows that stand apart, in words and pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from abline.dependence.pca import PrincipalAxes
from abline.results.chart import Axis, Chart, Mark, Panel, Points, Rule
from abline.results.document import Block, Document, Text, remarks
from abline.results.errors import AblineError, require_choice
from abline.results.result import Result
from abline.results.table import Table
from abline.results.wording import count, listing, number

ROWS_PRINTED, VALUES_PRINTED, MOST_NAMED, MOST_STRIPS = 20, 4, 6, 30
READINGS = {
    "components": "A flagged row in the midst of the first two components is unusual in a later one.",
    "distances": "Rows above the line are far from the bulk, given how the columns vary together.",
    "columns": "Each strip is one column, with the values that are flagged by themselves.",
}


@dataclass(frozen=True, eq=False)
class Alone:
    """Rows × columns. `z` is in robust standard deviations, and `alpha` the level of each value's test."""

    names: Sequence[str]
    values: np.ndarray
    z: np.ndarray
    flagged: np.ndarray
    alpha: float


@dataclass(frozen=True, eq=False)
class Jointly:
    distances: np.ndarray
    flagged: np.ndarray
    cutoff: float


@dataclass(frozen=True, eq=False, repr=False)
class Outliers(Result):
    """Rows that stand apart.

    Attributes:
        rows: Their positions from 0, the farthest first.
        labels: Their labels, or else their numbers from 1.
    """

    rows: np.ndarray
    labels: Sequence[str]
    alone: Alone
    jointly: Jointly | None
    level: float
    index: Any
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def distances(self) -> np.ndarray:
        """Every row's robust distance; NaN for one that was not judged jointly."""
        return self.jointly.distances.copy() if self.jointly else np.full(len(self.alone.z), np.nan)

    def augment(self) -> Table:
        """A row for each row of the data: `outlier distance`, and `z_<column>` in robust deviations."""
        columns = {"outlier": np.isin(np.arange(len(self.alone.z)), self.rows), "distance": self.distances}
        columns |= {f"z_{name}": z for name, z in zip(self.alone.names, self.alone.z.T, strict=True)}
        return Table(columns, index=self.index)

    def tidy(self) -> Table:
        """A row an outlier: `row distance jointly alone values`. `alone` names its extreme columns."""
        return self._table(len(self.rows))

    def main_table(self) -> Table:
        return self.tidy()

    def to_dict(self) -> dict[str, Any]:
        content = {"positions": self.rows.tolist(), "outliers": self.tidy().to_dict()}
        return content | {"notes": [self._method(), *self.notes, *self.warnings]}

    def document(self) -> Document:
        found, size = len(self.rows), count(len(self.alone.z), "row")
        title = f"{found:,} of {size} {'stands' if found == 1 else 'stand'} apart"
        blocks: list[Block] = [self._table(ROWS_PRINTED)] if found else []
        blocks += [Text(self._method(), "aside"), *remarks(self.notes, self.warnings)]
        return Document(title if found else f"None of {size} stands apart", blocks)

    def chart(self, kind: Literal["overview", "components", "distances", "columns"] = "overview") -> Chart:
        require_choice("kind", kind, ("overview", *READINGS))
        panels = {"components": self._components(), "distances": self._distances(), "columns": self._strips()}
        shown = {name: panel for name, panel in panels.items() if panel and kind in (name, "overview")}
        if not shown:
            raise AblineError("The rows were not judged jointly, so there is only plot('columns').")
        return Chart(list(shown.values()), self.document().title, " ".join(READINGS[name] for name in shown))

    def _method(self) -> str:
        jointly = (
            f", and rows by a robust distance over {number(self.jointly.cutoff, 3)}" if self.jointly else ""
        )
        return (
            f"Values of {listing(self.alone.names)} are judged alone{jointly}. Normal data would have no "
            f"row flagged about {100 * self.level:g}% of the time. A row that stands apart need not be wrong."
        )

    def _table(self, most: int) -> Table:
        rows, names = self.rows[:most], np.array(self.alone.names, dtype=object)
        columns: dict[str, Any] = {"row": self.labels[:most]}
        if self.jointly:
            columns |= {"distance": self.jointly.distances[rows], "jointly": self.jointly.flagged[rows]}
        columns["alone"] = [", ".join(names[self.alone.flagged[row]]) for row in rows]
        columns["values"] = [self._values(row) for row in rows]
        return Table(columns, title=f"The farthest {most}" if most < len(self.rows) else "", blank="")

    def _values(self, row: int) -> str:
        """The most extreme first."""
        z, values = np.abs(self.alone.z[row]), self.alone.values[row]
        order = np.argsort(-z, kind="stable")[: min(VALUES_PRINTED, np.isfinite(z).sum())]
        return ", ".join(f"{self.alone.names[k]} = {values[k]:.7g}" for k in order)

    def _marked(self, x: np.ndarray, y: np.ndarray) -> list[Mark]:
        ordinary = np.delete(np.arange(len(x)), self.rows)
        names = dict(enumerate(self.labels[:MOST_NAMED]))
        return [Points(x[ordinary], y[ordinary]), Points(x[self.rows], y[self.rows], "alert", names=names)]

    def _components(self) -> Panel | None:
        if not self.jointly:
            return None
        complete = self.alone.z[~np.isnan(self.jointly.distances)]
        if not np.ptp(complete, axis=0).all():
            return None
        axes = PrincipalAxes.of(complete, scale=True)
        scores = axes.scores(self.alone.z)
        marks = self._marked(scores[:, 0], scores[:, 1])
        return Panel(marks, axes.axis(0), axes.axis(1), "On the principal components")

    def _distances(self) -> Panel | None:
        if not self.jointly:
            return None
        distances, cutoff = self.jointly.distances, self.jointly.cutoff
        top = max(distances[np.isfinite(distances)].max(), cutoff)
        label = "Robust distance (infinite at the top)" if np.isinf(distances).any() else "Robust distance"
        marks = self._marked(np.arange(1, len(distances) + 1), np.minimum(distances, 1.2 * top))
        return Panel([*marks, Rule(y=cutoff)], Axis("Row"), Axis(label, log=top > 10 * cutoff), "Jointly")

    def _strips(self) -> Panel:
        shown = np.sort(np.argsort(-np.nanmax(np.abs(self.alone.z), axis=0), kind="stable")[:MOST_STRIPS])
        z, flagged = self.alone.z[:, shown], self.alone.flagged[:, shown]
        y = np.arange(len(shown)) + np.random.default_rng(0).uniform(-0.2, 0.2, z.shape)
        rows = np.nonzero(flagged)[0]
        named = dict(zip(self.rows[:MOST_NAMED].tolist(), self.labels, strict=False))
        # A row is named once, at its most extreme value.
        order = np.argsort(np.abs(z[flagged]))
        places = {rows[k]: int(k) for k in order[np.isin(rows[order], list(named))]}
        names = {place: named[row] for row, place in places.items()}
        marks = [Points(z[~flagged], y[~flagged]), Points(z[flagged], y[flagged], "alert", names=names)]
        strips = Axis(ticks=[self.alone.names[k] for k in shown], limits=(len(shown) - 0.5, -0.5))
        title = "Alone" if len(shown) == len(self.alone.names) else f"Alone: the {len(shown)} most extreme"
        return Panel(marks, Axis("Robust standard deviations"), strips, title)
