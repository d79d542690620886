"""The points that a line goes through, from a formula with one predictor."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from abline.formula.parser import parse_formula
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.models.line.methods import METHODS, Moments, Straight
from abline.numerics import tails
from abline.results.errors import AblineError
from abline.results.wording import count, listing, number


def learn_points(formula: str, data: Any, functions: Mapping[str, Callable[..., Any]] | None) -> Sample:
    sample = Sample.learn(Specification(parse_formula(formula), functions=functions), data)
    layout = sample.design.layout
    if not layout.intercept:
        raise AblineError("These lines always have an intercept. Keep it, or use lm, quantile or robust.")
    if len(layout.names) != 2:
        found = listing(layout.names[1:]) or "none"
        raise AblineError(
            f"A line has one predictor, as in y ~ x, but this formula has {found}. For several, use robust "
            "or quantile."
        )
    return sample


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

    def warnings(self, method: str) -> list[str]:
        if not np.ptp(self.y):
            return [
                f"The response {self.y_name} is constant, so the line is flat and the tests mean nothing."
            ]
        if method not in ("reverse", "orthogonal"):
            return []
        found, df = Moments.of(self.x, self.y), len(self.x) - 2
        reach = tails.critical(0.95, df)
        flat = method == "orthogonal" and found.y_spread < found.x_spread / 2
        if flat or abs(found.r) > reach / np.sqrt(df + reach**2):
            return []
        return [
            f"The correlation ({number(found.r, 2)} from {count(len(self.x), 'row')}) may be zero, so the "
            f"{method} line may be vertical: neither the sign nor the size of its slope is known."
        ]
