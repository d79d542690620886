"""Regression that resists outliers: MM-estimates, and Huber and bisquare M-estimates."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np

from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.covariance import Vcov
from abline.inference.estimates import Estimates
from abline.models.estimation import Estimation
from abline.models.model import Functions, Model
from abline.models.predictor import Predictor
from abline.models.remarks import basis_warnings
from abline.models.robust.covariance import (
    ROWS_A_COLUMN,
    Curvature,
    in_small_sample,
    of_m_estimate,
    of_mm_estimate,
    scale_influence,
)
from abline.models.robust.fit import REJECTED, RobustFit
from abline.models.robust.resampling import FastBootstrap
from abline.models.robust.rows import WhitenedRows, root_weights, through
from abline.models.robust.start import s_estimate
from abline.numerics.cores import sparing_cores
from abline.numerics.double_double import rounded
from abline.numerics.losses import HALF_BREAKDOWN, NORMAL_MAD, Bisquare, Huber, Loss
from abline.numerics.m_estimation import Minimum, descend
from abline.numerics.matrix import Matrix
from abline.numerics.whitened import Block, rotated, total
from abline.results.errors import AblineError, require_choice, require_seed
from abline.results.remark import Remark
from abline.results.wording import count, listing

LOSSES: dict[str, Loss] = {"mm": Bisquare(4.685061), "huber": Huber(), "bisquare": Bisquare()}
ON_FIT = 100  # in floors

NAMES = {"mm": "MM-estimate", "huber": "Huber M-estimate", "bisquare": "bisquare M-estimate"}


def robust(
    formula: str,
    data: Any,
    method: Literal["mm", "huber", "bisquare"] = "mm",
    *,
    tuning: float | None = None,
    seed: int | None = 0,
    weights: Any = None,
    frequency: Any = None,
    vcov: Vcov = "classical",
    cluster: Any = None,
    lags: int | None = None,
    time: Any = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Functions | None = None,
) -> RobustFit:
    """Fit a linear model that outliers cannot drag away.

    Args:
        formula: An R formula, such as `weight ~ height * sex`.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        method: `mm` resists outliers in the response and the predictors, in up to half of the rows. `huber`
            and `bisquare` start from least squares, and resist outliers in the response only.
        tuning: Where the loss bends, in scales. The default is 95% efficient for normal errors.
        seed: For the random subsets that `mm` starts from.
        weights: A column, or an array, of weights inversely proportional to the variances.
        frequency: A column, or an array, of how many times each row occurred.
        vcov: The covariance of the coefficients.
        cluster: A column, or an array, of groups for clustered standard errors; or two columns.
        lags: The lags of Newey–West standard errors.
        time: A column, or an array, that orders the rows for `HAC`.
        contrasts: The coding of factors, by name: treatment, sum, helmert or poly.
        functions: Your own functions for the formula, by name. Each must work row by row.
    """
    return RobustModel.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class RobustModel(Model[RobustFit]):
    verb = "robust"
    kind = "Robust linear model"
    many_passes = True

    method: str = "mm"
    tuning: float | None = None
    seed: int | None = 0

    def __post_init__(self) -> None:
        _loss(self.method, self.tuning)
        require_seed(self.seed)

    @property
    def title(self) -> str:
        return f"{self.kind} ({NAMES[self.method]}): {self.text}"

    def fit(self, sample: Sample, start: RobustFit | None = None) -> RobustFit:
        with sparing_cores(sample.design.layout.dense_width):
            return self._fit(sample)

    def _fit(self, sample: Sample) -> RobustFit:
        loss, resistant = _loss(self.method, self.tuning), self.method == "mm"
        rows = WhitenedRows.of(sample.released(), resistant, sample if sample.is_cache else None)
        rows, initial = s_estimate(rows, self.seed) if resistant else (rows, None)
        minimum = _minimum(rows, loss, initial)
        curvature, basis = Curvature.at(rows, minimum, loss), rows.frame.basis
        remarks, mixing = (
            basis_warnings(sample.design.layout.names, basis),
            np.zeros((basis.rank, basis.rank)),
        )
        small_sample_scale = None
        if minimum.scale and initial:
            if len(rows) < ROWS_A_COLUMN * basis.rank:
                mixing, alone, small_sample_scale = in_small_sample(rows, minimum, loss, curvature)
            else:
                mixing, alone = of_mm_estimate(rows, minimum, initial, loss, curvature)
            if alone:
                text = (
                    f"{count(alone, 'row has', 'rows have')} leverage 1, as when a level rests on one row. "
                    "The "
                    "standard errors take such a row to be as noisy as the others."
                )
                remarks.append(Remark.note("unit_leverage", text))
        elif minimum.scale:
            mixing = of_m_estimate(rows, minimum, loss, curvature)
        estimates = rows.frame.estimates(minimum.coordinates, rotated(basis, curvature.of_loss), mixing)
        if curvature.flat.any():
            blind = replace(estimates, blind=np.eye(basis.rank)[:, curvature.flat])
            loose = np.array(estimates.names)[np.isnan(blind.se) & basis.kept].tolist()
            estimates = blind if initial else estimates
            text = (
                f"The data do not settle {listing(loose)}: the rows concerned disagree so much that all "
                "count as "
                "outliers, and other values fit as well. Merge rare levels."
            )
            remarks.append(Remark.warning("not_identified", text, terms=loose))
        rejected = _rejected(rows, minimum)
        if not minimum.scale:
            estimates = _exactly(rows, estimates)
            remarks.append(Remark.warning("exact", _exactness(len(rows), rejected), off=rejected))
        fast = None
        if initial and minimum.scale:
            fast = _fast_bootstrap(rows, estimates, minimum, initial, loss, curvature)
        variance, df = minimum.scale**2, sample.census.used - basis.rank
        return RobustFit(
            model=self,
            sample=rows.frame.sample,
            estimation=Estimation(estimates, df, tuple(remarks), variance, iterations=minimum.iterations),
            predictor=Predictor(
                rows.frame.sample.design, estimates, (small_sample_scale or minimum.scale) ** 2
            ),
            method=self.method,
            loss=loss,
            scale=minimum.scale,
            floor=ON_FIT * rows.floor,
            weighted_basis=rotated(basis, curvature.of_weights),
            rejected=rejected,
            r2=_explained(rows, minimum, loss) if initial else None,
            small_sample_scale=small_sample_scale,
            fast_bootstrap=fast,
        )


def fit_robust(sample: Sample) -> RobustFit:
    """The MM-estimate of the model that a sample was learned for."""
    return RobustModel.of_sample(sample).fit(sample)


def _loss(method: str, tuning: float | None) -> Loss:
    require_choice("method", method, tuple(LOSSES))
    if tuning is None:
        return LOSSES[method]
    least = {"mm": HALF_BREAKDOWN.tuning, "bisquare": HALF_BREAKDOWN.tuning, "huber": 0.1}[method]
    if not (isinstance(tuning, Real) and least <= tuning <= 1000):
        raise AblineError(f"For {method}, tuning must be a number from {least} to 1000, not {tuning!r}.")
    return replace(LOSSES[method], tuning=float(tuning))


def _minimum(rows: WhitenedRows, loss: Loss, start: Minimum | None) -> Minimum:
    if start is None:
        (least_squares,) = total(rows, lambda block: (block.sums(block.y),))
        minimum = descend(
            rows, least_squares, loss, lambda at: rows.median_size(at) / NORMAL_MAD, len(rows), rows.floor
        )
    elif start.converged:
        minimum = descend(rows, start.coordinates, loss, lambda _: start.scale, len(rows), rows.floor)
    else:
        minimum = start
    if not minimum.converged:
        mend = "Merge rare levels, or try " + ("another seed" if start else "method='mm'")
        raise AblineError(f"The robust fit did not converge in {minimum.iterations:,} iterations. {mend}.")
    return minimum


def _fast_bootstrap(
    rows: WhitenedRows,
    estimates: Estimates,
    minimum: Minimum,
    initial: Minimum,
    loss: Loss,
    curvature: Curvature,
) -> FastBootstrap:
    frame, into = rows.frame, np.linalg.solve(curvature.of_weights, curvature.of_loss)
    return FastBootstrap(
        estimates,
        frame.estimates(initial.coordinates, frame.basis, np.nan),
        loss,
        minimum.scale,
        rotated(frame.basis, curvature.of_weights),
        correction=into @ into.T,
        of_scale=-into @ (curvature.of_loss.T @ scale_influence(rows, minimum, initial, loss)),
        share=(1 - frame.basis.rank / len(rows)) / 2,
    )


def _rejected(rows: WhitenedRows, minimum: Minimum) -> int:
    limit = minimum.scale * REJECTED or ON_FIT * rows.floor

    def beyond(block: Block) -> tuple[int]:
        return (int(np.count_nonzero(np.abs(block.y - block.times(minimum.coordinates)) > limit)),)

    return total(rows, beyond)[0]


def _explained(rows: WhitenedRows, minimum: Minimum, loss: Loss) -> float:
    """Renaud and Victoria-Feser's (2010) R²: the weighted one, made consistent for normal errors."""
    if not minimum.scale:
        return math.nan
    centred = rows.frame.sample.design.layout.intercept
    constant = np.linalg.inv(rounded(rows.frame.basis.whitener)[rows.frame.basis.kept])[:, 0] * centred

    def sums(block: Block) -> tuple[float, ...]:
        fitted, ones = block.times(minimum.coordinates), block.times(constant)
        u = (block.y - fitted) / minimum.scale
        weights = loss.weight(u)
        return (
            (weights * fitted) @ fitted,
            (weights * ones) @ fitted,
            (weights * ones) @ ones,
            loss.psi(u) @ u,
        )

    squares, across, weight, left = total(rows, sums)
    explained = max(squares - (across**2 / weight if centred else 0.0), 0.0) / minimum.scale**2
    u = np.linspace(-1, 1, 2001) * min(loss.tuning, 9)
    normal = np.exp(-u * u / 2) * loss.weight(u)
    return float(explained / (explained + left * normal.sum() / (normal @ u**2)))


def _exactly(rows: WhitenedRows, rough: Estimates) -> Estimates:
    limit = ON_FIT * rows.floor

    def on_fit(batch: Batch) -> tuple[Matrix, np.ndarray]:
        on = np.abs(batch.target - rough.times(batch.x)) * root_weights(batch) <= limit
        return batch.x.beside(batch.target * on), on * 1.0

    return through(rough, rows.passes.least_squares(on_fit))


def _exactness(rows: int, off: int) -> str:
    if not off:
        return "The model fits every row exactly, so the standard errors are zero and the tests mean nothing."
    return (
        f"{rows - off:,} of {rows:,} rows lie exactly on the fit, so the scale and the standard errors are "
        "zero, the tests mean nothing, and all other rows count as outliers. If the response has many ties, "
        "use lm or glm."
    )
