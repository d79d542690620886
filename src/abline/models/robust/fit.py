"""What a robust fit says about itself and its rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from abline.formula.design import WEIGHTS, Batch
from abline.inference.deletion import deletion_statistics, scaled_changes
from abline.inference.working import Working
from abline.models.fit import Fit
from abline.models.remarks import residual_summary
from abline.models.robust.rows import drawn, root_weights
from abline.numerics.losses import Bisquare, Loss
from abline.numerics.solution import Basis
from abline.results.chart import Axis, Chart, Mark, Panel, Points, Rule
from abline.results.document import Block, Text
from abline.results.errors import AblineError
from abline.results.wording import count, number

REJECTED = 4.685  # in scales; the bisquare gives a row beyond this no weight
MOST_POINTS, NAMED = 50_000, 5
NAMES = {"mm": "MM-estimate", "huber": "Huber M-estimate", "bisquare": "bisquare M-estimate"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RobustFit(Fit):
    """A robust fit. `scale` estimates the standard deviation of the errors that are not outliers."""

    verb: ClassVar[str] = "robust"
    kind: ClassVar[str] = "Robust linear model"

    method: str
    loss: Loss
    given: Mapping[str, Any]
    scale: float
    floor: float  # in an exact fit, smaller residuals are zero
    weighted_basis: Basis  # orthonormal under the robustness weights
    iterations: int
    rejected: int
    r2: float | None

    @property
    def title(self) -> str:
        return f"{self.kind} ({NAMES[self.method]}): {self.formula}"

    @cached_property
    def robustness_weights(self) -> np.ndarray:
        """How much each row counts, from 1 for a row on the fit to 0 for one that is ignored."""
        return self.sample.per_row(self.robustness_weight)

    @property
    def dispersion(self) -> float:
        return self.scale**2

    def options(self) -> dict[str, Any]:
        return ({} if self.method == "mm" else {"method": self.method}) | dict(self.given)

    def residual(self, batch: Batch) -> np.ndarray:
        residual = super().residual(batch)
        if self.scale:
            return residual
        return np.where(np.abs(residual) * root_weights(batch) <= self.floor, 0.0, residual)

    def standardised(self, batch: Batch) -> np.ndarray:
        """Residuals in scales; infinite for a row off an exact fit."""
        residual = self.normalised_residual(batch)
        return residual / self.scale if self.scale else np.where(residual, np.copysign(np.inf, residual), 0.0)

    def robustness_weight(self, batch: Batch) -> np.ndarray:
        return self.loss.weight(self.standardised(batch))

    def outliers(self) -> tuple[list[int], np.ndarray]:
        """The positions of the rows that are far from the fit, farthest first, and how many scales off."""

        def beyond(batch: Batch) -> np.ndarray:
            sizes = np.abs(self.standardised(batch))
            return np.array([batch.positions, sizes])[:, sizes > REJECTED]

        positions, sizes = np.hstack(list(self.sample.map(beyond)))
        order = np.argsort(-sizes, kind="stable")
        return positions[order].astype(int).tolist(), sizes[order]

    def seen_without(self, rows: list[int]) -> Self:
        """The same estimates, on the other rows only."""
        design = replace(self.sample.design, omit=tuple(sorted({*self.sample.design.omit, *rows})))
        census = replace(self.sample.census, used=self.sample.census.used - len(rows))
        return replace(self, sample=replace(self.sample, design=design, census=census))

    def predict(self, new: Any = None, original_scale: bool = False) -> np.ndarray:
        """Predict the mean of rows that are not outliers.

        Args:
            new: A table with the predictors. The default is the fit's own data.
            original_scale: Undo a log, root, reciprocal or power on the left, by Duan's smearing over the
                rows that are not outliers.
        """
        if not (original_scale and self.rejected):
            return super().predict(new, original_scale)
        values = Fit.predict(
            self.seen_without(self.outliers()[0]), self.sample.source if new is None else new, True
        )
        return np.where(np.isnan(self.fitted), np.nan, values) if new is None else values

    def working(self, batch: Batch) -> Working:
        u, roots = self.standardised(batch), root_weights(batch)
        return Working(batch.x, self.loss.curvature(u) * roots**2, self.scale * self.loss.psi(u) * roots)

    def deletion(self, batch: Batch) -> dict[str, np.ndarray]:
        """Those of least squares with the final weights, but with residuals that the weights do not hide."""
        found = deletion_statistics(self._reweighted(batch), self.weighted_basis, self.dispersion, np.inf)
        weight, room = self.robustness_weight(batch), 1 - found["leverage"]
        standard = self.standardised(batch) / np.sqrt(np.where(room > 0, room, np.nan))
        found |= {name: np.where(weight > 0, found[name], 0.0) for name in ("cooks_d", "dffits")}
        return found | {"std_residual": standard, "student_residual": standard, "weight": weight}

    def deletion_changes(self, batch: Batch) -> np.ndarray:
        return scaled_changes(self._reweighted(batch), self.weighted_basis, self.dispersion, np.inf)

    def statistics(self) -> dict[str, Any]:
        found = super().statistics() | {"sigma": self.scale}
        if self.r2 is not None:
            spent = (found["nobs"] - self.sample.design.layout.intercept) / found["df_residual"]
            found |= {"r2": self.r2, "adj_r2": 1 - (1 - self.r2) * spent}
        return found | {"outliers": self.rejected, "iterations": self.iterations}

    def require_within(self, larger: Self) -> None:
        if (self.method, self.loss) != (larger.method, larger.loss):
            raise AblineError("The fits use different robust methods, so they are not nested. Use one.")
        super().require_within(larger)

    def own_charts(self) -> Mapping[str, Callable[..., Chart]]:
        return {"outliers": self._outlier_map}

    def blocks_before(self) -> list[Block]:
        title = "Weighted residuals" if WEIGHTS in self.sample.design.variables else "Residuals"
        return residual_summary(self.sample, self.normalised_residual, title)

    def blocks_after(self) -> list[Block]:
        found = self.statistics()
        lines = [
            f"Robust residual standard error: {number(self.scale)} on "
            f"{count(found['df_residual'], 'degree')} of freedom"
        ]
        if self.scale and self.r2 is not None and self.sample.design.layout.terms:
            lines.append(f"Robust R-squared: {number(self.r2)},  Adjusted: {number(found['adj_r2'])}")
        if self.scale and self.rejected:
            fate = "no" if isinstance(self.loss, Bisquare) and self.loss.tuning < 4.69 else "less"
            lines.append(
                f"Outliers: {count(self.rejected, 'row')} of {found['nobs']:,}, over {REJECTED:.1f} standard "
                f"deviations from the fit, with {fate} weight"
            )
        return [Text("\n".join(lines))]

    def _outlier_map(self) -> Chart:
        """Rousseeuw and Van Zomeren's (1990), with distances from the rows that count."""
        if not self.scale:
            self.refuse("outlier map", "its scale is zero. Use plot('fit')")
        few = self.rejected <= MOST_POINTS
        batch = drawn(self.sample, MOST_POINTS, lambda b: few & (np.abs(self.standardised(b)) > REJECTED))
        u, rows = self.standardised(batch), self.sample.census.used
        leverage = self.weighted_basis.squared_lengths(batch.x) * root_weights(batch) ** 2
        distance, out = np.sqrt(leverage * rows / self.estimates.basis.rank), np.abs(u) > REJECTED
        named = np.argsort(-np.abs(u[out]))[:NAMED].tolist()
        names = self.sample.source.row_names(batch.positions[out][named].tolist())
        marks: list[Mark] = [Rule(y=-REJECTED), Rule(y=REJECTED), Rule(x=2), Points(distance[~out], u[~out])]
        if named:
            marks.append(
                Points(distance[out], u[out], "alert", "Outliers", dict(zip(named, names, strict=True)))
            )
        across = Axis(
            "Distance of the predictors (1 is usual)", log=np.median(distance) * 30 < distance.max()
        )
        reading = (
            "Rows above and below the level lines are outliers, and those right of the upright one have "
            "unusual predictors. Rows that are both would drag least squares; only MM resists them."
        )
        return Chart(
            [Panel(marks, across, Axis("Residual, in robust standard deviations"))], "Outlier map", reading
        )

    def _reweighted(self, batch: Batch) -> Working:
        weights = self.robustness_weight(batch) * root_weights(batch) ** 2
        return Working(batch.x, weights, weights * self.residual(batch))
