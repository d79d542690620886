"""What a family can say of its own. It inherits the abilities that it has, and `Fit` does the rest.

| Ability | The family gives | and gets |
|---|---|---|
| `Response` | nothing, if y = μ + error | `fitted`, `residuals`, the original scale, checks, plots |
| `Scores` | `working` | every sandwich covariance |
| `Deletion` | nothing, if it has `Scores` | `augment`, `dfbetas`, influence |
| `Nesting`, `Resampling` | nothing, if its rows are independent | `anova`, the bootstrap |
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from abline.data.source import Source
from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.clustered import Clusters
from abline.inference.covariance import HC, Covariance
from abline.inference.deletion import deletion_statistics, scaled_changes
from abline.inference.resamples import Solver
from abline.inference.retransform import Smearing
from abline.inference.working import RowScores, Working
from abline.models import nesting, prediction, testing
from abline.models.model import Member
from abline.models.predictor import Predictor
from abline.models.record import Record
from abline.numerics.matrix import Matrix
from abline.numerics.solution import Basis
from abline.results.hypothesis_test import Test
from abline.results.table import Table

if TYPE_CHECKING:
    from abline.models.fit import Fit


class Nesting(Record):
    """Tests of terms and between fits. Every fit has these defaults."""

    @property
    def comparison_df(self) -> float:
        """The residual degrees of freedom by which `ab.anova` orders fits."""
        return self.estimation.df_residual

    def comparable(self) -> Self:
        """The fit that `ab.anova` uses in its place, such as one by ML rather than REML."""
        return self

    def require_within(self, larger: Self) -> None:
        """Raise unless this model is a special case of `larger`, on the same rows."""
        nesting.require_nested(self.able(Response), larger.able(Response))

    def test_against(self, smaller: Self, largest: Self) -> Test:
        """Test this fit against a special case of it; `largest` is the source of any dispersion."""
        return testing.against(self, smaller, largest, smaller.comparison_df - self.comparison_df)

    def test_terms(self, type: int | None) -> Table:
        """The table of `anova`. A fit for Type III tests comes in sum coding."""
        return testing.wald_anova(self, type or 1)


class Resampling(Record):
    """Every fit has these defaults.

    Attributes:
        least_squares: Whether the estimator is weighted least squares on `batch.x`.
    """

    least_squares: ClassVar[bool] = False

    def resample_solver(self, batch: Batch) -> Solver | None:
        """A way to fit many resamples of these rows at once, if the family has one."""
        return None

    def independent_units(self, cluster: Clusters | None) -> Clusters | None:
        """What the bootstrap draws, given what the user asked for: clusters, or None for rows."""
        return cluster

    def resample(self, sample: Sample) -> Record:
        """The fit to some rows that were drawn. Only its coefficients are used."""
        return self.model.fit(sample, start=self)


class Response(Record):
    """One response, and residuals from it. Arrays are (rows,). The defaults suit y = μ + error.

    Attributes:
        unit_residuals: Whether normalised residuals already have variance 1.
    """

    member = Member.PREDICTIONS
    predictor: Predictor

    @property
    def unit_residuals(self) -> bool:
        return False

    def mean(self, batch: Batch) -> np.ndarray:
        """The fitted values."""
        return self.predictor.predict(batch)[:, 0]

    def observed(self, batch: Batch) -> np.ndarray:
        """The response as numbers."""
        return batch.y

    def residual(self, batch: Batch) -> np.ndarray:
        """y − μ. In an exact fit that is zero, and not rounding error."""
        return np.zeros(len(batch)) if self.estimation.exact else self.observed(batch) - self.mean(batch)

    def working_residual(self, batch: Batch) -> np.ndarray:
        """The residual on the scale of the linear predictor, for plots of terms."""
        return self.residual(batch)

    def normalised_residual(self, batch: Batch) -> np.ndarray:
        """Residuals that are independent and of one variance if the model is right, for checks and plots."""
        residual = self.residual(batch)
        return residual if batch.weights is None else residual * np.sqrt(batch.weights)

    def span(self) -> tuple[Callable[[Batch], Matrix], Basis]:
        """The columns that its linear predictors are made of, and a basis of them."""
        return self.predictor.matrix, self.estimates.basis

    def variables(self, batch: Batch) -> dict[str, Any]:
        """What the checks set the residuals against, by name: arrays, Columns or Labels."""
        return {name: batch[name] for name in self.sample.design.layout.kinds}

    def on_original_scale(self, new: Source | None) -> np.ndarray:
        """Predictions with a transformation of the response undone, by Duan's smearing."""
        return prediction.undone(self.sample, self.residual, prediction.predict(self, new)[None], np.ones(1))

    def smearing(self) -> Smearing:
        """`on_original_scale` as a function of the prediction, for its slopes and intervals."""
        return Smearing.of(self.sample, self.residual)


class Scores(Record, ABC):
    """Estimating equations that are a sum over rows."""

    member = Member.SCORES

    @abstractmethod
    def working(self, batch: Batch) -> RowScores: ...

    def sandwich_scores(self, batch: Batch) -> RowScores:
        """`working`, with whatever more the leverages of clusters need."""
        return self.working(batch)

    def require_suitable(self, covariance: Covariance) -> None:
        """Refuse a sandwich that would not hold for this fit."""

    def sandwiches(self) -> dict[str, Covariance]:
        """Covariances that need fewer assumptions, by the name that `sensitivity` shows."""
        return {"HC3": HC("HC3")}


class RowStatistics(Record, ABC):
    member = Member.ROW_STATISTICS

    @abstractmethod
    def row_statistics(self, batch: Batch) -> dict[str, np.ndarray]:
        """The columns of `augment` after the fitted values and residuals."""


class Deletion(RowStatistics):
    """What leaving out each row would do."""

    member = Member.DELETION

    @abstractmethod
    def deletion(self, batch: Batch) -> dict[str, np.ndarray]:
        """`leverage std_residual student_residual cooks_d dffits`, each (rows,)."""

    @abstractmethod
    def deletion_changes(self, batch: Batch) -> np.ndarray:
        """The rows of `dfbetas`: (rows, p)."""

    def row_statistics(self, batch: Batch) -> dict[str, np.ndarray]:
        return self.deletion(batch)


class LeastSquares(Response, Scores, Deletion):
    """A fit that is weighted least squares on ∂μ/∂β, exactly or to first order."""

    def working(self, batch: Batch) -> Working:
        return Working.of_residuals(self.predictor.matrix(batch), batch.weights, self.residual(batch))

    def deletion(self, batch: Batch) -> dict[str, np.ndarray]:
        own = self.estimation
        return deletion_statistics(self.working(batch), own.estimates.basis, own.dispersion, own.df_residual)

    def deletion_changes(self, batch: Batch) -> np.ndarray:
        own = self.estimation
        return scaled_changes(self.working(batch), own.estimates.basis, own.dispersion, own.df_residual)


class Derived(Record, ABC):
    """A fit that is made from other fits, so that to refit it is to refit those."""

    @abstractmethod
    def rebuilt(self, change: Callable[[Fit], Fit]) -> Self: ...


class Parts(Record, ABC):
    """A fit whose results for each row are those of several fits, joined."""

    @abstractmethod
    def joined(self, values: Callable[[Fit], np.ndarray]) -> np.ndarray: ...

    @abstractmethod
    def joined_predictions(
        self, new: Source | None, original_scale: bool, population: bool
    ) -> np.ndarray: ...

    @abstractmethod
    def joined_intervals(self, request: prediction.IntervalRequest) -> Table: ...


class Equations(Parts):
    """Parts whose tables stand one under another."""

    @property
    @abstractmethod
    def equations(self) -> Mapping[str, Fit]: ...

    @abstractmethod
    def stacked(self, table: Callable[[Fit], Table], with_terms: bool = False) -> Table: ...
