"""The changes to one column whose effects are averaged over the rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from abline.data.columns import Numbers
from abline.effects.rows import DataRows
from abline.effects.surface import Surface
from abline.effects.variables import Variable, is_flat, makes_steps, uses_of
from abline.formula.contrasts import Factor
from abline.formula.design import Batch, Design
from abline.formula.evaluate import Evaluator
from abline.formula.syntax import Chain, Name
from abline.formula.values import Columns, as_floats
from abline.numerics.double_double import rounded

STEP = 2.0**-16  # of a column's scale: near the cube root of the rounding error, as central differences need
SMALLEST = 1e-4  # of the standard deviation, for the scale of a value near zero
HALFWAY = 0.65  # a smooth function makes half of its change in half of a step


@dataclass(frozen=True)
class Change:
    variable: Variable

    @property
    def labels(self) -> list[str]:
        raise NotImplementedError

    def totals(self, surface: Surface, rows: DataRows, base: Batch) -> np.ndarray:
        """For each label, the sum of the effect over these rows, as `Surface.total` gives sums."""
        raise NotImplementedError

    def jumps(self, design: Design) -> list[str]:
        """The design's variables that may move in steps as the column does."""

        def in_steps(key: str) -> bool:
            if getattr(design.variables[key], "function", "") == "is.na":
                return False
            parts = [part for part in design.variables[key].walk() if self.variable.name in part.names]
            remainders = any(isinstance(part, Chain) and "%%" in part.operators for part in parts)
            return isinstance(design.kinds[key], Factor) or remainders or any(map(makes_steps, parts))

        return [key for key in uses_of(design, self.variable.name) if in_steps(key)]


class FromFirstLevel(Change):
    @property
    def labels(self) -> list[str]:
        first, *others = self.variable.levels or [""]
        return [f"{level} - {first}" for level in others]

    def totals(self, surface: Surface, rows: DataRows, base: Batch) -> np.ndarray:
        name, levels = self.variable.name, dict(self.variable.levels or {})
        keys = uses_of(surface.needs, name)
        each = np.array([surface.total_at(rows.having({name: own}), base, keys) for own in levels.values()])
        return each[1:] - each[0]


class Derivative(Change):
    """By differences in the column, which any formula allows. The gradient in the coefficients is exact."""

    @property
    def labels(self) -> list[str]:
        return ["slope"]

    def totals(self, surface: Surface, rows: DataRows, base: Batch) -> np.ndarray:
        variable, design, unknown = self.variable, surface.needs, np.full((1, *surface.shape), np.nan)
        found = variable.spread
        if surface.fit.estimates.basis.aliases:
            ends = (rows.having({variable.name: variable.numbers([end])}) for end in (found.low, found.high))
            if not all(surface.determines(surface.batch(end)) for end in ends):
                return unknown
        # Factors made of the column stay as they are: a derivative knows nothing of jumps.
        keys = [key for key in uses_of(design, variable.name) if not is_flat(design, key, variable.name)]
        derived = [key for key in keys if not isinstance(design.variables[key], Name)]
        if not keys:
            return unknown
        x = as_floats(rows.columns[variable.name])
        step = self._steps(x, bool(derived) or not surface.has_terms)
        low, high = x - step, x + step
        for key in derived:
            low, high = (np.where(self._smooth(design, key, rows, x, end), end, x) for end in (low, high))
        if (low == high).any():
            return unknown
        weights = np.nan_to_num(rows.weights / (high - low))  # the formula may allow for a missing value
        below, above = (
            surface.batch(rows.having({variable.name: variable.numbers(end)}), base, keys)
            for end in (low, high)
        )
        if below is None or above is None:
            return unknown
        return (surface.total(above, weights) - surface.total(below, weights))[None]

    def _steps(self, x: np.ndarray, in_functions: bool) -> np.ndarray:
        """Functions such as the logarithm bend fastest near zero, so there the steps are smaller."""
        found = self.variable.spread
        scale = found.sd or abs(found.mean) or 1.0
        if not in_functions:
            return np.maximum(STEP * scale, 1e-12 * np.abs(x))
        steps = STEP * np.clip(np.abs(x), min(max(found.least, SMALLEST * scale), scale), scale)
        return np.maximum(
            np.where(x > 0, np.minimum(steps, x / 1000), steps) if found.low > 0 else steps, 1e-12 * np.abs(x)
        )

    def _smooth(self, design: Design, key: str, rows: DataRows, x: np.ndarray, end: np.ndarray) -> np.ndarray:
        """The rows in which a variable is defined, and has neither a jump nor a cusp, from x to `end`."""

        def at(values: np.ndarray) -> np.ndarray:
            column = rows.columns[self.variable.name]
            assert isinstance(column, Numbers)
            chunk = rows.having({self.variable.name: replace(column, stored=values, absent=None)}).chunk
            value = Evaluator(chunk, design.scope).column(design.variables[key])
            return np.array(
                [rounded(a) for a in value.arrays] if isinstance(value, Columns) else [as_floats(value)]
            )

        start = at(x)
        half, whole = (np.abs(at(values) - start).sum(axis=0) for values in ((x + end) / 2, end))
        return np.isfinite(whole) & (half <= HALFWAY * whole + 1e-9 * np.abs(start).max())


class Elasticity(Derivative):
    """The derivative in the column's logarithm."""

    def totals(self, surface: Surface, rows: DataRows, base: Batch) -> np.ndarray:
        x = as_floats(rows.columns[self.variable.name])
        return super().totals(surface, replace(rows, weights=rows.weights * x), base)


def change_of(variable: Variable) -> Change:
    variable = variable.in_two(only_zero_and_one=True)
    return Derivative(variable) if variable.levels is None else FromFirstLevel(variable)
