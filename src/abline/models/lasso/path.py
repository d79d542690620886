"""The fits along falling penalties, and how well each predicts rows that it has not seen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from abline.models.lasso.folds import FoldProducts, FoldRows
from abline.models.lasso.training import Held, Solved, Training
from abline.results.errors import AblineError

POINTS = 100
SPAN, WIDE_SPAN = 1e-4, 1e-2  # the last penalty as a share of the first; with more columns than rows
LEAST_RATIO = 1e-3  # no penalty empties a ridge fit, so its path starts where this l1_ratio's would
SATURATED, STALLED = 1e-3, 1e-5


@dataclass(frozen=True)
class Path:
    """Each array has an entry for each penalty.

    Attributes:
        centred: The coefficients of x − `origin`.
        errors, std_errors: The mean deviance of the rows held out, and its standard error over the folds.
    """

    penalties: np.ndarray
    centred: np.ndarray
    origin: np.ndarray
    explained: np.ndarray
    errors: np.ndarray
    std_errors: np.ndarray
    folds: int

    @classmethod
    def of(
        cls,
        folded: FoldProducts | FoldRows,
        whole: Training,
        given: Sequence[float] | None,
        l1_ratio: float,
        wide: bool,
    ) -> Path:
        if len(folded) < 2:
            raise AblineError("Cross-validation needs at least two rows, or clusters. Give a penalty.")
        penalties = largest_penalty(whole, l1_ratio) * np.geomspace(1, WIDE_SPAN if wide else SPAN, POINTS)
        penalties = penalties if given is None else np.array(given)
        fits: list[Solved] = []
        for solved in whole.along(penalties.tolist(), l1_ratio):
            fits.append(solved)
            if given is None and isinstance(whole, Held) and _has_ended(whole, fits):
                break
        penalties, each, weights = penalties[: len(fits)], [], []
        for outside, inside in folded.splits():
            if not outside.null.deviance:
                raise AblineError(
                    "The response varies in one fold only, so it cannot be cross-validated. Give a penalty."
                )
            centred = np.array([solved.centred for solved in outside.along(penalties.tolist(), l1_ratio)])
            each.append(inside.deviances(centred, outside.origin) / inside.weight)
            weights.append(inside.weight)
        errors = np.average(each, axis=0, weights=weights)
        with np.errstate(invalid="ignore", over="ignore"):
            variances = np.average(np.square(each - errors), axis=0, weights=weights) / (len(each) - 1)
        centred, deviances = map(np.array, zip(*fits, strict=True))
        explained = np.maximum(1 - deviances / whole.null.deviance, 0.0)
        return cls(penalties, centred, whole.origin, explained, errors, np.sqrt(variances), len(each))

    def best(self, rule: str) -> int:
        """The place of the least error or, for `1se`, of the first within a standard error of it."""
        least = int(np.argmin(self.errors))
        margin = self.std_errors[least] if rule == "1se" else 0.0
        return int(np.argmax(self.errors <= self.errors[least] + margin))


def largest_penalty(training: Training, l1_ratio: float) -> float:
    """The least that leaves every slope zero; 1 if every penalty does."""
    return float(training.pulls(training.null.centred).max()) / max(l1_ratio, LEAST_RATIO) or 1.0


def solved_at(training: Training, penalty: float, l1_ratio: float) -> Solved:
    """By way of larger penalties, which is quicker and surer than from nothing."""
    steps = largest_penalty(training, l1_ratio) * np.geomspace(1, SPAN, POINTS // 5)
    *_, solved = training.along([*steps[steps > penalty].tolist(), penalty], l1_ratio, exact=True)
    return solved


def uncentred(centred: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """The coefficients of the columns as they were given, for one fit or a row of each."""
    values = centred.copy()
    values[..., 0] -= centred @ origin
    return values


def _has_ended(whole: Held, fits: Sequence[Solved]) -> bool:
    """Each penalty costs passes over held rows, so the path stops when the fit is perfect or stands still."""
    deviance, x = fits[-1].deviance, whole.rows.x
    can_be_perfect = whole.loss.name == "binomial" or x.rows <= x.width
    if can_be_perfect and deviance < SATURATED * whole.null.deviance:
        return True
    if len(fits) < POINTS // 4:
        return False
    return fits[-2].deviance - deviance < STALLED * min(deviance, whole.null.deviance - deviance)
