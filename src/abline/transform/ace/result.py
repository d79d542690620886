"""`ace` and `avas`: reading their formulas, and what they return."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from abline.data.columns import Labels
from abline.data.open import open_source
from abline.formula.contrasts import Factor
from abline.formula.design import RESPONSE, Batch, Design
from abline.formula.parser import parse_formula
from abline.formula.sample import Sample, new_rows
from abline.formula.specification import Specification
from abline.formula.syntax import quoted
from abline.formula.values import Columns
from abline.numerics.double_double import rounded
from abline.numerics.lowess import Polyline
from abline.numerics.supersmoother import Abscissae, supersmooth
from abline.results.chart import Axis, Chart, Line, Mark, Panel, Points, Rule
from abline.results.document import Document, Text, remarks
from abline.results.errors import AblineError, require_count, require_fraction, suggestion, warn
from abline.results.result import Result
from abline.results.table import Table
from abline.results.wording import count, number
from abline.transform.ace.alternate import BASS, Form, Solution, alternate, held_out_r2, standardised

LEAST_ROWS = 10
ENOUGH_HELD_OUT = 10_000  # rows; further folds would change the cross-validated R² by less than 0.01
OVERFITTED = 0.2
PLOTTED = 2_000


def ace(
    formula: str,
    data: Any,
    *,
    monotone: Sequence[str] = (),
    linear: Sequence[str] = (),
    categorical: Sequence[str] = (),
    weights: Any = None,
    folds: int = 10,
    tolerance: float = 0.01,
    seed: int | None = 0,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> Transformations:
    """Find the transformations of response and predictors under which an additive model has the largest R².

    Args:
        formula: A response and a sum of predictors, such as `y ~ x + z + g`. Either may be a factor.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        monotone: Variables, the response among them, whose transformation may only rise or only fall.
        linear: Variables that are only scaled.
        categorical: Numeric variables in which each value is a category. Factors always are.
        weights: A column, or an array, of weights inversely proportional to the variances.
        folds: For the cross-validated R².
        tolerance: Iteration stops when three rounds agree on R² to within this.
        seed: For the assignment of rows to folds.
        functions: Your own functions for the formula, by name. Each must work row by row.
    """
    forms: dict[Form, Any] = {"monotone": monotone, "linear": linear, "categorical": categorical}
    specification = Specification(parse_formula(formula), weights, functions=functions, response="any")
    return _transformations("ACE", Sample.learn(specification, data), forms, folds, tolerance, seed)


def avas(
    formula: str,
    data: Any,
    *,
    monotone: Sequence[str] = (),
    linear: Sequence[str] = (),
    categorical: Sequence[str] = (),
    weights: Any = None,
    folds: int = 10,
    tolerance: float = 0.01,
    seed: int | None = 0,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> Transformations:
    """Find transformations under which the model is additive and its errors have one variance.

    The transformation of the response always rises, which suits regression better than `ace`'s.

    Args:
        formula: A numeric response and a sum of predictors, such as `y ~ x + z + g`.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        monotone: Predictors whose transformation may only rise or only fall.
        linear: Variables that are only scaled.
        categorical: Numeric predictors in which each value is a category. Factors always are.
        weights: A column, or an array, of weights inversely proportional to the variances.
        folds: For the cross-validated R².
        tolerance: Iteration stops when three rounds agree on R² to within this.
        seed: For the assignment of rows to folds.
        functions: Your own functions for the formula, by name. Each must work row by row.
    """
    forms: dict[Form, Any] = {"monotone": monotone, "linear": linear, "categorical": categorical}
    specification = Specification(parse_formula(formula), weights, functions=functions, response="any")
    return _transformations("AVAS", Sample.learn(specification, data), forms, folds, tolerance, seed)


def _transformations(
    method: str, sample: Sample, asked: Mapping[Form, Any], folds: int, tolerance: float, seed: int | None
) -> Transformations:
    require_count("folds", folds, least=2)
    require_fraction("tolerance", tolerance)
    design, stabilise = sample.design, method == "AVAS"
    forms = _forms(method, design, asked)
    if stabilise and forms[0] == "categorical":
        raise AblineError(f"AVAS needs a numeric response, but {design.response} is categorical. Use ace.")
    batch = sample.collect(method, copies=15)
    if len(batch) < LEAST_ROWS:
        raise AblineError(f"{method} needs at least {LEAST_ROWS} usable rows, but the data has {len(batch)}.")
    columns = _columns(batch, _keys(design))
    for name, x in zip(_names(design), columns, strict=True):
        if not np.ptp(x):
            raise AblineError(f"{name} is the same in every usable row, so it has nothing to transform.")
    solution = alternate(columns, forms, batch.weights, stabilise, tolerance)
    parts = np.array_split(np.random.default_rng(seed).permutation(len(batch)), min(folds, len(batch)))
    used = parts[: -(-ENOUGH_HELD_OUT // len(parts[-1]))]
    cv_r2 = held_out_r2(columns, forms, batch.weights, stabilise, tolerance, used)
    warnings = []
    if not solution.converged:
        warnings.append(f"{method} had not settled after {solution.rounds} rounds. Constrain some variables.")
    if not solution.r2 - cv_r2 <= OVERFITTED:
        warnings.append(
            f"R² is {number(solution.r2, 2)} on the fitted rows but {number(cv_r2, 2)} on held-out ones, so "
            "the transformations partly follow noise. Make variables monotone or linear, or use fewer."
        )
    warn(*warnings)
    scheme = f"{len(parts)} folds" if len(used) == len(parts) else f"{len(used)} of {len(parts)} folds"
    return Transformations(method, sample, solution, cv_r2, scheme, tuple(sample.notes()), tuple(warnings))


def _keys(design: Design) -> list[str]:
    return [RESPONSE, *design.layout.kinds]


def _names(design: Design) -> list[str]:
    return [design.response, *design.layout.kinds]


def _columns(batch: Batch, keys: Sequence[str]) -> list[np.ndarray]:
    values = [batch[key] for key in keys]
    values = [rounded(value.arrays[0]) if isinstance(value, Columns) else value for value in values]
    return [value.codes.astype(float) if isinstance(value, Labels) else value for value in values]


def _forms(method: str, design: Design, asked: Mapping[Form, Any]) -> list[Form]:
    crossed = any(len(term.variables) > 1 for term in design.layout.terms)
    if crossed or design.offsets or not design.layout.terms:
        raise AblineError(
            f"{method} takes a plain sum of predictors, as in y ~ x + z, not {design.formula}. For a "
            "product, "
            "add I(x * z)."
        )
    kinds = dict(zip(_names(design), (design.kinds[key] for key in _keys(design)), strict=True))
    for name, kind in kinds.items():
        if not isinstance(kind, Factor) and len(kind.suffixes) > 1:
            raise AblineError(
                f"{name} has several columns. Give the variable itself: {method} finds its shape."
            )
    forms: dict[str, Form] = {name: "categorical" for name, kind in kinds.items() if isinstance(kind, Factor)}
    for form, names in asked.items():
        for given in [names] if isinstance(names, str) else names:
            name = given if given in kinds else quoted(str(given))
            if name not in kinds:
                raise AblineError(
                    f"{form} names {given!r}, which is not in the formula. "
                    f"{suggestion(given, kinds, 'variables')}"
                )
            if forms.setdefault(name, form) != form:
                raise AblineError(f"{name} cannot be both {forms[name]} and {form}.")
    return [forms.get(name, "smooth") for name in kinds]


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
        keys, functions = _keys(self.sample.design), self.solution.functions
        values = self.sample.per_row(
            lambda batch: np.column_stack(
                [f(x) for f, x in zip(functions, _columns(batch, keys), strict=True)]
            )
        )
        return Table(dict(zip(_names(self.sample.design), values.T, strict=True)))

    def predict(self, new: Any = None) -> np.ndarray:
        """The mean response, from a smooth of it against the sum of the transformed predictors.

        Args:
            new: A table with the predictors. Beyond the data, transformations and predictions stay level.
        """
        design, functions, back = self.sample.design, self.solution.functions[1:], self._way_back
        rows = self.sample if new is None else new_rows(design.for_prediction(), open_source(new))
        keys = _keys(design)[1:]
        return rows.per_row(
            lambda batch: back(
                np.sum([f(x) for f, x in zip(functions, _columns(batch, keys), strict=True)], 0)
            )
        )

    def glance(self) -> dict[str, Any]:
        """`nobs r2 cv_r2 iterations converged`."""
        found = {"nobs": self.sample.census.used, "r2": self.r2, "cv_r2": self.cv_r2}
        return found | {"iterations": self.solution.rounds, "converged": self.solution.converged}

    def tidy(self) -> Table:
        """A row a variable: its form, the standard deviation of its transformation, and that one's shape."""
        batch, rows = self._batch, []
        columns = _columns(batch, _keys(batch.design))
        for function, x in zip(self.solution.functions, columns, strict=True):
            values = function(x)
            spread = float(np.sqrt(np.average(values**2, weights=batch.weights)))
            rows.append((function.form, spread, _shape(function.form, x, values, function.curve.y)))
        named = dict(zip(("form", "sd", "shape"), zip(*rows, strict=True), strict=True))
        return Table({"variable": _names(batch.design), **named}, title="Transformations")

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
        design, columns = self.sample.design, _columns(self._batch, _keys(self.sample.design))
        left, right = self.solution.sides(columns)
        panels = []
        for key, name, function, x in zip(
            _keys(design), _names(design), self.solution.functions, columns, strict=True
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
            "looks "
            "like a logarithm, root or square suggests that term for lm. The last panel should be an even "
            "band about its line."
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
        columns = _columns(batch, _keys(batch.design))
        total = self.solution.sides(columns)[1]
        order = np.argsort(total)
        at = Abscissae(total[order], None if batch.weights is None else batch.weights[order])
        return Polyline(total[order][at.firsts], supersmooth(at, columns[0][order], BASS)[at.firsts])


def _shape(form: Form, x: np.ndarray, values: np.ndarray, in_order: np.ndarray) -> str:
    if form == "categorical":
        return count(len(in_order), "score")
    if not (height := np.ptp(in_order)):
        return "flat"
    rising = in_order if in_order[-1] >= in_order[0] else -in_order
    if (np.maximum.accumulate(rising) - rising).max() > 0.15 * height:
        return "rises and falls"
    direction = "rises" if rising is in_order else "falls"
    line = standardised(x, None)
    if abs(np.mean(line * standardised(values, None))) > 0.995:
        return f"{direction}, straight"
    bend = np.polynomial.polynomial.polyfit(line, values, 2)[2]
    return f"{direction}, {'steepening' if (bend > 0) == (rising is in_order) else 'flattening'}"
