"""The points that a line goes through, from a formula with one predictor."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from abline.formula.sample import Sample
from abline.models.line.methods import METHODS, Moments, Straight
from abline.numerics import tails
from abline.results.errors import AblineError
from abline.results.remark import Remark
from abline.results.wording import count, number


@dataclass(frozen=True, eq=False)
class Scatter:
    """`y` is the response less any offset."""

    x: np.ndarray
    y: np.ndarray
    x_name: str
    y_name: str

    @classmethod
    def of(cls, sample: Sample) -> Scatter:
        batch, design = sample.collect("A resistant line", copies=8), sample.design
        x, x_name = np.array(batch.x.to_array()[:, 1]), design.layout.names[1]
        if len(x) < 3:
            raise AblineError(
                f"A line needs at least 3 complete pairs, but there {'is' if len(x) == 1 else 'are'} only "
                f"{len(x)}."
            )
        if not np.ptp(x):
            raise AblineError(
                f"{x_name} is constant: all its values are equal to {number(x[0])}, so there is no slope."
            )
        return cls(x, np.array(batch.target), x_name, " − ".join([design.response, *design.offsets]))

    def line(self, method: str) -> Straight:
        try:
            return METHODS[method].fit(self.x, self.y)
        except AblineError as error:
            raise AblineError(f"There is no {method} line: {error}.") from None

    def remarks(self, method: str) -> list[Remark]:
        if not np.ptp(self.y):
            return [
                Remark.warning(
                    "constant_response",
                    f"The response {self.y_name} is constant, so the line is flat and the tests mean "
                    "nothing.",
                )
            ]
        if method not in ("reverse", "orthogonal"):
            return []
        found, df = Moments.of(self.x, self.y), len(self.x) - 2
        critical = tails.critical(0.95, df)
        flat = method == "orthogonal" and found.y_spread < found.x_spread / 2
        if flat or abs(found.r) > critical / np.sqrt(df + critical**2):
            return []
        return [
            Remark.warning(
                "vertical",
                f"The correlation ({number(found.r, 2)} from {count(len(self.x), 'row')}) may be zero, so "
                "the "
                f"{method} line may be vertical: neither the sign nor the size of its slope is known.",
            )
        ]
