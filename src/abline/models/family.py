"""Family: the few things that a kind of model supplies, from which Fit derives everything else."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from abline.formula.design import Batch, Design
from abline.formula.layout import Layout
from abline.formula.sample import Sample
from abline.inference.deletion import deletion_statistics, scaled_changes
from abline.inference.estimates import Estimates
from abline.inference.working import Working
from abline.numerics.matrix import Matrix
from abline.results.chart import Chart
from abline.results.document import Block
from abline.results.errors import AblineError
from abline.results.result import Result


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Family(Result):
    """The record of a fit, and the primitives that a family overrides. The defaults suit y = Xβ + error.

    | A family that supplies | gets |
    |---|---|
    | `estimates`, `statistics` | the summary, `tidy`, `glance`, `test`, Wald `anova`, `vif` |
    | `linear_predictor`, `inverse_link`, `gradient` | `fitted`, `predict`, `interval`, effect plots |
    | `working`, `dispersion` | every sandwich covariance, `augment`, `dfbetas` |
    | `estimator` | the bootstrap, Type III tests, `sensitivity` |

    Attributes:
        sample: The rows that were fitted.
        estimator: Fits the same model, with the same options, to another Sample, and raises no warning. It
            must pickle, so use a function or a `partial` of one.
        notes: Remarks that are printed with the fit.
        warnings: What makes its numbers doubtful: printed, and raised by `announced`.
    """

    verb: ClassVar[str]  # its name in the registry
    kind: ClassVar[str]  # its name in a title
    default_chart: ClassVar[str] = "diagnostics"
    unit_residuals: ClassVar[bool] = False  # whether normalised residuals already have variance 1
    least_squares: ClassVar[bool] = False  # whether the estimator is weighted least squares on `batch.x`
    glance_at_once: ClassVar[bool] = False  # whether `glance` needs the rows, and is cheap beside the fit
    cluster_kind: ClassVar[str] = "HC0"  # as vcovCL, which adjusts for the degrees of freedom in lm alone

    sample: Sample
    estimates: Estimates
    estimator: Callable[[Sample], Any] | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def formula(self) -> str:
        """The formula, as R would print it."""
        return str(self.sample.design.formula)

    @property
    def title(self) -> str:
        return f"{self.kind}: {self.formula}"

    def options(self) -> dict[str, Any]:
        """The family's own keyword arguments, for advice that spells out a call."""
        return {}

    def plain_words(self) -> list[str] | None:
        """Sentences on what the estimates mean, for the report; None if they are slopes of the mean."""
        return None

    @property
    def estimand(self) -> str:
        """What a prediction estimates."""
        return "mean"

    def statistics(self) -> dict[str, Any]:
        """The entries of `glance` that need no pass over the data."""
        rows = self.sample.census.used
        return {"nobs": rows, "df_residual": rows - self.estimates.basis.rank}

    def blocks_before(self) -> list[Block]:
        """What the summary shows above the coefficients."""
        return []

    def coefficient_blocks(self) -> list[Block]:
        return [self.estimates.summary_table()]

    def blocks_after(self) -> list[Block]:
        """What the summary shows below the coefficients."""
        return []

    def own_charts(self) -> Mapping[str, Callable[..., Chart]]:
        """Kinds of plot that are added to the shared ones, or take their place."""
        return {}

    def predictors(self, batch: Batch) -> dict[str, Any]:
        """The variables that the checks set the residuals against, by name."""
        return {name: batch[name] for name in self.sample.design.layout.kinds}

    def reported(self) -> Sequence[str]:
        """The coefficients that mean something singly, and so are plotted and compared."""
        return self.estimates.names

    def prediction_design(self) -> Design:
        """What new data must have."""
        return self.sample.design.for_prediction()

    def gradient(self, batch: Batch) -> Matrix:
        """The derivative of the linear predictor with respect to the coefficients."""
        return batch.x

    def linear_predictor(self, batch: Batch) -> np.ndarray:
        predictor = self.estimates.times(batch.x)
        return predictor + batch.offset if batch.design.offsets else predictor

    def inverse_link(self, predictor: np.ndarray) -> np.ndarray:
        return predictor

    def mean(self, batch: Batch) -> np.ndarray:
        """The prediction on the scale of the response."""
        return self.inverse_link(self.linear_predictor(batch))

    def bounds(self, predictor: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """Rows of estimate, lower and upper on the scale of the response, from predictor ± reach."""
        ends = [self.inverse_link(predictor + side * reach) for side in (-1, 1)]
        return np.column_stack([self.inverse_link(predictor), np.minimum(*ends), np.maximum(*ends)])

    def observed(self, batch: Batch) -> np.ndarray:
        """The response as numbers."""
        return batch.y

    def residual(self, batch: Batch) -> np.ndarray:
        return self.observed(batch) - self.mean(batch)

    def predictor_residual(self, batch: Batch) -> np.ndarray:
        """The residual on the scale of the linear predictor, for plots of terms."""
        return self.residual(batch)

    def normalised_residual(self, batch: Batch) -> np.ndarray:
        """Residuals that are independent and of one variance if the model is right, for checks and plots."""
        return (
            self.residual(batch) if batch.weights is None else self.residual(batch) * np.sqrt(batch.weights)
        )

    @property
    def dispersion(self) -> float:
        """The variance of an error of weight 1."""
        self.refuse("error variance")

    def noise_variance(self, batch: Batch) -> np.ndarray | float:
        """The variance of a new observation about its mean, for prediction intervals."""
        return self.dispersion

    def whole_formula(self, plain: str) -> str | None:
        """This fit's formula with other fixed terms. None if it has parts that would then be lost."""
        design = self.sample.design
        return plain if self.formula == str(design.formula) and len(design.layouts) == 1 else None

    def interval_variance(self, batch: Batch, noise: np.ndarray | float) -> tuple[np.ndarray, Any]:
        """The variance of each prediction's error, given a new row's `noise`, and its degrees of freedom."""
        return self.estimates.variances(self.gradient(batch)) + noise, np.min(self.estimates.df)

    def working(self, batch: Batch) -> Working:
        self.refuse("scores for single rows, which robust covariances and deletion statistics need")

    def deletion(self, batch: Batch) -> dict[str, np.ndarray]:
        """The columns of `augment` after `fitted` and `residual`."""
        df = self.statistics()["df_residual"]
        return deletion_statistics(self.working(batch), self.estimates.basis, self.dispersion, df)

    def deletion_changes(self, batch: Batch) -> np.ndarray:
        """The rows of `dfbetas`."""
        df = self.statistics()["df_residual"]
        return scaled_changes(self.working(batch), self.estimates.basis, self.dispersion, df)

    def denominator_df(self, contrasts: np.ndarray) -> float:
        """For a joint test of these contrasts; infinite for chi-squared."""
        return float(np.min(self.estimates.df))

    def robust_covariances(self) -> dict[str, dict[str, Any]]:
        """Arguments of `with_vcov` that need fewer assumptions, by the name that `sensitivity` shows."""
        return {"HC3": {"vcov": "HC3"}}

    def comparison_df(self) -> float:
        """The rows less the parameters, by which `ab.anova` orders fits."""
        return self.statistics()["df_residual"]

    def for_effects(self) -> Self:
        """The fit whose predictions effect plots show, such as one without its random effects."""
        return self

    def for_comparison(self) -> Self:
        """The fit that `ab.anova` uses in its place, such as one by ML rather than REML."""
        return self

    def term_layout(self, purpose: str) -> Layout:
        """The terms that the first coefficients belong to."""
        layout = self.sample.design.layout
        if not layout.names or self.estimates.names[: len(layout.names)] != layout.names:
            self.refuse(purpose, "its coefficients do not belong to the terms of one formula")
        return layout

    def refuse(self, what: str, why: str = "") -> NoReturn:
        raise AblineError(f"A fit from {self.verb} has no {what}{': ' if why else ''}{why}.")
