"""One straight line as a Fit."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from abline.models.fit import ResponseFit
from abline.models.line.methods import GEOMETRIC, Straight
from abline.models.line.points import Scatter
from abline.models.record import Statistics

NORMAL_QUARTILE = 0.6744897501960817


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LineFit(ResponseFit):
    """A straight line. Its plots are `line` and `distances`, and `groups` for the lines through medians."""

    method: str
    points: Scatter
    straight: Straight

    @cached_property
    def sigma(self) -> float:
        """From the median absolute residual for the resistant lines, and else from the mean square."""
        residuals = self.points.y - self.straight.at(self.points.x)
        if self.resistant:
            return float(np.median(np.abs(residuals)) / NORMAL_QUARTILE)
        return float(np.hypot.reduce(residuals)) / (len(residuals) - 2) ** 0.5

    @property
    def dispersion(self) -> float:
        return self.sigma * self.sigma

    @property
    def resistant(self) -> bool:
        """Whether a few wild rows leave the line nearly where it is."""
        return self.method not in GEOMETRIC

    def statistics(self) -> Statistics:
        return super().statistics() | {"sigma": self.sigma, "method": self.method}
