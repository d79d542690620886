"""What `ace` and `avas` return."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from abline.data.columns import Labels
from abline.formula.contrasts import Factor
from abline.formula.design import RESPONSE, Batch, Design
from abline.formula.rows import new_rows
from abline.formula.sample import Sample
from abline.formula.values import Columns
from abline.models.fit import Fit
from abline.numerics.double_double import rounded
from abline.numerics.lowess import Polyline
from abline.numerics.standardise import standardised
from abline.numerics.supersmoother import Abscissae, supersmooth
from abline.results.chart import Axis, Chart, Line, Mark, Panel, Points, Rule
from abline.results.document import Document, Text, remarks
from abline.results.errors import AblineError, NoSuchMember
from abline.results.result import Result
from abline.results.table import Table
from abline.results.wording import count, number
from abline.transform.ace.alternate import BASS, Solution, Transformation

PLOTTED = 2_000


def variable_keys(design: Design) -> list[str]:
    return [RESPONSE, *design.layout.kinds]


def variable_names(design: Design) -> list[str]:
    return [design.response, *design.layout.kinds]


def as_numbers(batch: Batch, keys: Sequence[str]) -> list[np.ndarray]:
    values = [batch[key] for key in keys]
    values = [rounded(value.arrays[0]) if isinstance(value, Columns) else value for value in values]
    return [value.codes.astype(float) if isinstance(value, Labels) else value for value in values]


@dataclass(frozen=True, eq=False, repr=False)
class Transformations(Result):
    """What `ace` or `avas` found. Print it for a summary, and plot it to see the shapes.

    Attributes:
        cv_r2: R² on held-out rows, with every transformation learned without them. It can be negative.
    """

    method: str
    sample: Sample
    solution: Solution
    cv_r2: float
    scheme: str
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def r2(self) -> float:
        """The share of the transformed response's variance that the transformed predictors explain."""
        return self.solution.r2

    @cached_property
    def transformed(self) -> Table:
        """A column a variable, the response first; NaN in rows that were left out."""
        keys, functions = variable_keys(self.sample.design), self.solution.functions
        values = self.sample.per_row(
            lambda batch: np.column_stack(
                [f(x) for f, x in zip(functions, as_numbers(batch, keys), strict=True)]
            )
        )
        return Table(
            dict(zip(variable_names(self.sample.design), values.T, strict=True)),
            index=self.sample.source.index(),
        )

    @property
    def fitted(self) -> np.ndarray:
        """The predictions for the data's own rows."""
        return self.predict()

    @property
    def residuals(self) -> np.ndarray:
        """The response less `fitted`."""
        return -self.fitted + self.sample.per_row(lambda batch: as_numbers(batch, [RESPONSE])[0])

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(Fit, name):
            raise AttributeError(f"'Transformations' object has no attribute {name!r}")
        raise NoSuchMember(
            f"{self.method} finds shapes, and has no {name}. Put what its plot suggests into lm, or use gam."
        )

    def summary(self) -> Transformations:
        """What `print` shows."""
        return self

    def predict(self, new: Any = None) -> np.ndarray:
        """The mean response, from a smooth of it against the sum of the transformed predictors.

        Args:
            new: A table with the predictors. Beyond the data, transformations and predictions stay level.
        """
        design, functions, back = self.sample.design, self.solution.functions[1:], self._way_back
        rows = self.sample if new is None else new_rows(design.for_prediction(), new)
        keys = variable_keys(design)[1:]
        return rows.per_row(
            lambda batch: back(
                np.sum([f(x) for f, x in zip(functions, as_numbers(batch, keys), strict=True)], 0)
            )
        )

    def glance(self) -> dict[str, Any]:
        """`nobs r2 cv_r2 iterations converged`."""
        found = {"nobs": self.sample.census.used, "r2": self.r2, "cv_r2": self.cv_r2}
        return found | {"iterations": self.solution.rounds, "converged": self.solution.converged}

    def tidy(self) -> Table:
        """A row a variable: its form, the standard deviation of its transformation, and that one's shape."""
        batch, rows = self._batch, []
        columns = as_numbers(batch, variable_keys(batch.design))
        for function, x in zip(self.solution.functions, columns, strict=True):
            values = function(x)
            spread = float(np.sqrt(np.average(values**2, weights=batch.weights)))
            rows.append((function.form, spread, _shape(function, x, values)))
        named = dict(zip(("form", "sd", "shape"), zip(*rows, strict=True), strict=True))
        return Table({"variable": variable_names(batch.design), **named}, title="Transformations")

    def document(self) -> Document:
        lines = (
            f"R-squared: {number(self.r2, 3)},  cross-validated: {number(self.cv_r2, 3)} ({self.scheme})\n"
            f"{count(self.sample.census.used, 'row')}, {count(self.solution.rounds, 'round')}"
        )
        return Document(self._title, [self.tidy(), Text(lines), *remarks(self.notes, self.warnings)])

    def main_table(self) -> Table:
        return self.transformed

    def to_dict(self) -> dict[str, Any]:
        return {
            "variables": self.tidy().to_dict(),
            "fit": self.glance(),
            "notes": [*self.notes, *self.warnings],
        }

    def chart(self) -> Chart:
        design, columns = self.sample.design, as_numbers(self._batch, variable_keys(self.sample.design))
        left, right = self.solution.sides(columns)
        panels = []
        for key, name, function, x in zip(
            variable_keys(design), variable_names(design), self.solution.functions, columns, strict=True
        ):
            kind, curve = design.kinds[key], function.curve
            some = np.unique(np.linspace(0, len(curve.x) - 1, PLOTTED).astype(int))
            partial = right if key == RESPONSE else function(x) + left - right
            marks: list[Mark] = [Points(x, partial, "muted")]
            if function.form == "categorical":
                marks.append(Points(curve.x, curve.y, "alert", size=3))
            else:
                marks.append(Line(curve.x[some], curve.y[some]))
            ticks = kind.levels if isinstance(kind, Factor) else None
            limits = (-0.5, len(ticks) - 0.5) if ticks else None
            panels.append(Panel(marks, Axis(name, ticks, limits), Axis(f"transformed {name}")))
        axes = Axis("sum of the transformed predictors"), Axis(f"transformed {design.response}")
        title = f"R² {number(self.r2, 2)}, cross-validated {number(self.cv_r2, 2)}"
        panels.append(Panel([Points(right, left), Rule(slope=1)], *axes, title))
        reading = (
            "Each curve is a variable's transformation, over the points that it was fitted to. One that "
            "looks like a logarithm, root or square suggests that term for lm. The last panel should be an "
            "even band about its line."
        )
        return Chart(panels, self._title, reading, share_y=True)

    @property
    def _title(self) -> str:
        return f"{self.method}: {self.sample.design.formula}"

    @property
    def _batch(self) -> Batch:
        return self.sample.collect(self.method)

    @cached_property
    def _way_back(self) -> Polyline:
        """Inverting the response's transformation would not give a mean, and it may have no inverse."""
        batch = self._batch
        if isinstance(batch.y, Labels):
            raise AblineError(f"{batch.design.response} is a factor, so it has no mean to predict.")
        columns = as_numbers(batch, variable_keys(batch.design))
        total = self.solution.sides(columns)[1]
        order = np.argsort(total)
        at = Abscissae(total[order], None if batch.weights is None else batch.weights[order])
        return Polyline(total[order][at.firsts], supersmooth(at, columns[0][order], BASS)[at.firsts])


def _shape(function: Transformation, x: np.ndarray, values: np.ndarray) -> str:
    if function.form == "categorical":
        return count(len(function.curve.x), "score")
    in_order = function(np.quantile(x, np.linspace(0.02, 0.98, 97)))  # the very ends rest on a row or two
    if not (height := np.ptp(in_order)):
        return "flat"
    rising = in_order if in_order[-1] >= in_order[0] else -in_order
    if (np.maximum.accumulate(rising) - rising).max() > 0.15 * height:
        return "rises and falls"
    direction = "rises" if rising is in_order else "falls"
    line = standardised(x)
    if abs(np.mean(line * standardised(values))) > 0.995:
        return f"{direction}, straight"
    bend = np.polynomial.polynomial.polyfit(line, values, 2)[2]
    return f"{direction}, {'steepening' if (bend > 0) == (rising is in_order) else 'flattening'}"
