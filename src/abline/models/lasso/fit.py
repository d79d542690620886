"""A lasso fit, and its path over the penalties."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from abline.formula.design import Batch
from abline.models.fit import ResponseFit
from abline.models.glm.response import outcome
from abline.models.lasso.path import Path, uncentred
from abline.models.record import Statistics
from abline.numerics.matrix import Matrix
from abline.numerics.solution import Basis
from abline.results.table import Table

if TYPE_CHECKING:
    from abline.models.lasso.model import LassoModel


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LassoFit(ResponseFit):
    """A lasso or elastic net at its `penalty`.

    Attributes:
        scales: The standard deviations of the columns.
        searched: The path that chose the penalty, unless that was given.
    """

    model: LassoModel
    penalty: float
    null_deviance: float
    scales: np.ndarray
    searched: Path | None

    @property
    def selected(self) -> list[str]:
        """The slopes that are not zero."""
        chosen = np.flatnonzero((self.estimates.values != 0) & (self.scales > 0))
        return [self.estimates.names[place] for place in chosen]

    @cached_property
    def validated(self) -> Path:
        return self.searched or self.model.default_path(self.sample)

    def path(self) -> Table:
        """A row for each penalty: `penalty nonzero explained cv_error cv_std_error`, and coefficients."""
        path = self.validated
        columns = {
            "penalty": path.penalties,
            "nonzero": np.count_nonzero(path.centred[:, self.scales > 0], axis=1),
            "explained": path.explained,
            "cv_error": path.errors,
            "cv_std_error": path.std_errors,
        }
        names = [f"`{name}`" if name in columns else name for name in self.estimates.names]
        return Table(columns | dict(zip(names, uncentred(path.centred, path.origin).T, strict=True)))

    def statistics(self) -> Statistics:
        deviance, path = self.estimation.deviance, self.searched
        found = {
            "nobs": self.sample.census.used,
            "df_residual": self.estimation.df_residual,
            "penalty": self.penalty,
            "l1_ratio": float(self.model.l1_ratio),
            "nonzero": len(self.selected),
            "deviance": deviance,
            "null_deviance": self.null_deviance,
            "r2" if self.model.family == "gaussian" else "pseudo_r2": max(
                1 - deviance / self.null_deviance, 0.0
            ),
        }
        if path is None:
            return found
        best = path.best(self.model.rule)
        return found | {
            "cv_error": float(path.errors[best]),
            "cv_std_error": float(path.std_errors[best]),
            "penalty_min": float(path.penalties[path.best("min")]),
            "penalty_1se": float(path.penalties[path.best("1se")]),
        }

    def span(self) -> tuple[Callable[[Batch], Matrix], Basis]:
        return self.predictor.matrix, self.sample.least_squares(lambda b: (b.x, b.weights), 0).basis

    def observed(self, batch: Batch) -> np.ndarray:
        return outcome(batch).y

    def working_residual(self, batch: Batch) -> np.ndarray:
        scores, information = self.model.distribution.scoring(
            self.observed(batch), self.predictor.linear(batch)
        )
        return scores / np.maximum(information, 1e-300)

    def normalised_residual(self, batch: Batch) -> np.ndarray:
        """Pearson's."""
        variance = self.model.distribution.variance(self.mean(batch)) / outcome(batch).prior
        return self.residual(batch) / np.sqrt(np.maximum(variance, 1e-300))
