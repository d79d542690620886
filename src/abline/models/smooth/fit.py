"""The fits that `smooth` returns. They have a curve in place of coefficients."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from abline.data.open import open_source
from abline.formula.rows import new_rows
from abline.models.fit import ResponseFit
from abline.models.record import Statistics
from abline.models.smooth.smoothers import LinearSmoother, ModeSmoother, Smoother, predictor_of
from abline.results.errors import AblineError
from abline.results.table import Table
from abline.results.wording import count


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SmoothFit(ResponseFit):
    """A curve. It has `fitted`, `predict`, `glance` and `plot`; `along` lists points on it."""

    predictor: Smoother

    @property
    def x_name(self) -> str:
        return self.sample.design.layout.terms[0].label

    @property
    def dispersion(self) -> float:
        return self.predictor.error_variance if isinstance(self.predictor, LinearSmoother) else math.nan

    def statistics(self) -> Statistics:
        smoother = self.predictor
        y, weights = smoother.y, smoother.weights
        rss, centred = float(weights @ smoother.errors**2), y - y[0] - np.average(y - y[0], weights=weights)
        total = float(weights @ centred**2)
        found = {
            "nobs": len(y),
            **smoother.tuning(),
            "r2": 1 - rss / total if total else math.nan,
            "deviance": rss,
        }
        if not isinstance(smoother, LinearSmoother):
            return found
        edf, df_residual = smoother.degrees
        return found | {"edf": edf, "df_residual": df_residual, "sigma": math.sqrt(self.dispersion)}

    def tables(self) -> dict[str, Table]:
        return {"curve": self.along()}

    def along(self, points: int = 100) -> Table:
        """The curve at evenly spaced values of x."""
        x = self.grid(points)
        return Table({"x": x, "estimate": self.predictor.curve(x)}, title="The curve", headers=self._headers)

    def grid(self, points: int) -> np.ndarray:
        if not isinstance(points, int | np.integer) or not 2 <= points <= 1_000_000:
            raise AblineError(f"points must be a whole number from 2 to 1,000,000, not {points!r}.")
        return np.linspace(self.predictor.x[0], self.predictor.x[-1], points)

    @property
    def _headers(self) -> dict[str, str]:
        return {"x": self.x_name, "estimate": self.sample.design.response}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModeFit(SmoothFit):
    """`fitted` and `predict` follow the highest mode, and `modes` lists every branch."""

    predictor: ModeSmoother

    def modes(self, new: Any = None) -> Table:
        """A row for each branch at each x, the highest first: `x estimate density share`.

        Args:
            new: A table with the predictor; rows that lack it are left out. The default is 100 even steps.
        """
        if new is None:
            return self.along()
        x = new_rows(self.predictor.needs, open_source(new)).per_row(predictor_of)
        lost = int(np.isnan(x).sum())
        notes = [f"{count(lost, 'row')} without {self.x_name} left out."] if lost else []
        return self._modes_at(x[~np.isnan(x)], notes)

    def along(self, points: int = 100) -> Table:
        """The modes at evenly spaced values of x. `share` is the probability of a branch, given x."""
        return self._modes_at(self.grid(points), [])

    def branching(self) -> float:
        """The share of the rows at whose x there is more than one mode."""
        x = np.quantile(self.predictor.curve.x, np.linspace(0.005, 0.995, 100))
        return float(np.mean([len(modes) > 1 for modes in self.predictor.curve.branches(x)]))

    def _modes_at(self, x: np.ndarray, notes: list[str]) -> Table:
        branches = self.predictor.curve.branches(x)
        found = np.array([mode for modes in branches for mode in modes]).reshape(-1, 3)
        columns = {"x": np.repeat(x, [len(modes) for modes in branches])}
        columns |= dict(zip(("estimate", "density", "share"), found.T, strict=True))
        return Table(columns, title="The modes", headers=self._headers, notes=notes)
