"""Fitting quantile regressions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from abline.data.open import open_source
from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.covariance import Covariance, Vcov
from abline.inference.estimates import Estimates, square_root
from abline.models.estimation import Estimation, Likelihood
from abline.models.model import Functions, Member, Model
from abline.models.predictor import Predictor
from abline.models.quantile import ranks
from abline.models.quantile.density import Density, Kernel, Quotient, bandwidth
from abline.models.quantile.fit import QuantileFit
from abline.models.quantile.path import QuantilePath
from abline.models.remarks import basis_warnings
from abline.models.robust.rows import Frame, through
from abline.numerics.cores import sparing_cores
from abline.numerics.interior_point import check_loss, typical
from abline.numerics.least_squares import solve_matrix
from abline.numerics.quantile_simplex import Vertex, quantile_fit
from abline.numerics.whitened import WIDE, Block, in_cache, inverse_root, rotated
from abline.results.errors import AblineError, require_choice, require_fraction
from abline.results.remark import Remark
from abline.results.waiting import long
from abline.results.wording import count, listing, number

MOST_QUANTILES = 1000
CROSSING = 0.1  # the share of rows without a density beyond which the standard errors are doubtful
TAMED = 3.0  # the most that a density may differ from the usual one, as a ratio, in a rank test
THIN_TAIL = 5  # rows needed beyond the quantile, besides one for each coefficient


@long("Fitting")
def quantile(
    formula: str,
    data: Any,
    tau: float | Sequence[float] = 0.5,
    *,
    se: Literal["nid", "ker"] = "nid",
    tests: Literal["rank", "wald"] | None = None,
    weights: Any = None,
    frequency: Any = None,
    vcov: Vcov = "classical",
    cluster: Any = None,
    lags: int | None = None,
    time: Any = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Functions | None = None,
) -> Any:
    """Fit a quantile of the response, such as its median, rather than its mean.

    Args:
        formula: An R formula, such as `foodexp ~ income`.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        tau: The quantile, between 0 and 1, or several of them.
        se: How the standard errors estimate the density: `nid` from fits of nearby quantiles, `ker` by a
            kernel on the residuals. Both allow for unequal variances.
        tests: Whether tests and the coefficients' intervals are by `rank` scores, or are `wald`'s, from the
            standard errors. The default is `rank` when few rows lie beyond the quantile.
        weights: A column, or an array, of weights that multiply the rows' losses.
        frequency: A column, or an array, of how many times each row occurred.
        vcov: The covariance of the coefficients.
        cluster: A column, or an array, of groups for clustered standard errors; or two columns.
        lags: The lags of Newey–West standard errors.
        time: A column, or an array, that orders the rows for `HAC`.
        contrasts: The coding of factors, by name: treatment, sum, helmert or poly.
        functions: Your own functions for the formula, by name. Each must work row by row.

    Returns:
        A QuantileFit or, for a list of quantiles, a QuantilePath.
    """
    several = isinstance(tau, Sequence | np.ndarray) and not isinstance(tau, str) and np.ndim(tau) > 0
    taus: list[Any] = list(tau) if several else [tau]  # type: ignore[arg-type]
    if not 0 < len(taus) <= MOST_QUANTILES:
        raise AblineError(f"tau must have from 1 to {MOST_QUANTILES:,} quantiles, not {len(taus):,}.")
    for one in taus:
        require_fraction("tau", one)
    first, *others = sorted(set(map(float, taus)))
    model = QuantileModel(
        formula=formula,
        weights=weights,
        frequency=frequency,
        contrasts=contrasts,
        functions=functions,
        tau=first,
        se=se,
        tests=tests,
    )
    covariance = Covariance.of(vcov, cluster, lags, time)
    if not several:
        return model.fit_to(open_source(data)).under(covariance).announced()
    sample = model.learn(open_source(data))
    model, problem = model.bound_to(sample), _Problem.of(sample)
    return QuantilePath(
        [problem.fit(replace(model, tau=one)).under(covariance) for one in (first, *others)]
    ).announced()


@dataclass(frozen=True, eq=False, kw_only=True)
class QuantileModel(Model[QuantileFit]):
    """Without `density`, only the coefficients are found, as the bootstrap needs."""

    verb = "quantile"
    kind = "Quantile regression"
    many_passes = True

    tau: float = 0.5
    se: str = "nid"
    tests: str | None = None
    density: bool = True

    def __post_init__(self) -> None:
        require_fraction("tau", self.tau)
        require_choice("se", self.se, ("nid", "ker"))
        require_choice("tests", self.tests, (None, "rank", "wald"))

    @property
    def title(self) -> str:
        return f"{self.kind} (tau = {self.tau:g}): {self.text}"

    @property
    def lacks(self) -> Mapping[Member, str]:
        return {
            Member.PREDICTION_INTERVALS: "fit the two ends instead, as with tau=[0.025, 0.975]",
            Member.DELETION: "no formula gives the fit without a row. Use fit.without(rows)",
        }

    def fit(self, sample: Sample, start: QuantileFit | None = None) -> QuantileFit:
        return _Problem.of(sample).fit(self)


@dataclass(frozen=True)
class _Problem:
    """What the fits of different quantiles share."""

    frame: Frame
    batch: Batch
    rows: Block
    lengths: np.ndarray

    @classmethod
    def of(cls, held: Sample) -> "_Problem":
        sample, batch = held.released(), held.collect("Quantile regression", copies=5)
        frame = Frame.of(sample, sample.holding(batch))
        if frame.basis.precise:
            frame = replace(frame, sample=sample.precisely())
            batch = frame.sample.collect("Quantile regression", copies=8)
        rows = frame.block(batch, power=1)
        return cls(frame, batch, rows, rows.lengths())

    def fit(self, model: QuantileModel) -> QuantileFit:
        with sparing_cores(self.frame.sample.design.layout.dense_width):
            return self._fit(model)

    def _fit(self, model: QuantileModel) -> QuantileFit:
        tau, se = model.tau, model.se
        frame, rows, basis = self.frame, self.rows, self.frame.basis
        vertex = quantile_fit(rows, self.lengths, tau)
        residuals = rows.y - rows.times(vertex.coordinates)
        weights = 1.0 if self.batch.weights is None else self.batch.weights
        usual = float(np.median(weights))
        floor = frame.floor / 10 / usual**0.5 + 1e-12 * typical(rows.y) / usual
        residuals[np.abs(residuals) <= floor * weights] = 0.0
        residuals[vertex.rows] = 0.0
        remarks = basis_warnings(frame.sample.design.layout.names, basis)
        if not vertex.unique:
            remarks.append(
                Remark.note(
                    "not_unique", "Other coefficients fit exactly as well. These are the lowest such fit."
                )
            )
        if not model.density:
            plain = estimates = frame.estimates(vertex.coordinates, basis, np.nan)
            density = Kernel(0.0)
        else:
            density, heights = self._density(tau, se, vertex, residuals)
            plain = estimates = self._estimates(tau, vertex, heights)
            by_ranks = model.tests == "rank" if model.tests else ranks.suit(len(residuals), basis.rank, tau)
            if by_ranks and residuals.any():
                scores = ranks.RankScores(rows.take(slice(None)), tau, vertex, self._gram(_tamed(heights)))
                estimates = ranks.RankEstimates.of(plain, scores, basis.root)
            remarks += _remarks(tau, estimates, heights, residuals, se)
        loss, used = check_loss(residuals, tau), len(residuals)
        spread = loss / used / (tau * (1 - tau))  # the scale of an asymmetric Laplace distribution
        loglik = float(np.log(weights).sum()) - used * (1 + math.log(spread)) if spread else math.inf
        likelihood = Likelihood(loglik, basis.rank, used)
        return QuantileFit(
            model=model,
            sample=frame.sample,
            estimation=Estimation(
                estimates, used - basis.rank, tuple(remarks), deviance=loss, likelihood=likelihood
            ),
            predictor=Predictor(
                frame.sample.design, plain, estimand="median" if tau == 0.5 else f"{tau:g} quantile"
            ),
            tau=tau,
            density=density,
            design_basis=basis,
            floor=floor,
            null_loss=self._null_loss(tau),
        )

    def _density(self, tau: float, se: str, vertex: Vertex, residuals: np.ndarray) -> tuple[Any, np.ndarray]:
        """The estimate, and its height at each row."""
        density: Density
        if se == "ker":
            density = Kernel.of(residuals, tau)
            return density, density.at(residuals)
        half_width = bandwidth(tau, len(residuals))
        low, high = (
            quantile_fit(self.rows, self.lengths, tau + side * half_width, vertex.coordinates).coordinates
            for side in (-1, 1)
        )
        gaps = self.rows.times(high - low)
        floor = max(1e-9 * typical(gaps), 1e-12 * typical(self.rows.y))
        density = Quotient(self.frame.slopes(high - low), 2 * half_width, floor)
        return density, density.at(gaps)

    def _estimates(self, tau: float, vertex: Vertex, heights: np.ndarray) -> Estimates:
        unit = typical(heights) or 1.0
        hessian = self._gram(heights / unit)
        size = hessian.trace() / len(hessian) or 1.0
        root, positive = inverse_root(hessian / size)
        root /= np.sqrt(unit * size)
        mixing = np.sqrt(tau * (1 - tau)) * root.T @ self._root_of_gram
        estimates = self.frame.estimates(vertex.coordinates, rotated(self.frame.basis, root), mixing)
        if not positive.all():
            estimates = replace(estimates, blind=np.eye(len(root))[:, ~positive])
        if len(root) > WIDE and not self.frame.basis.precise:  # the last digits would cost more than the fit
            return estimates
        chosen = self.batch.take(np.sort(vertex.rows))
        return through(estimates, solve_matrix(chosen.x.beside(chosen.target)))

    @cached_property
    def _root_of_gram(self) -> np.ndarray:
        return square_root(self._gram(np.ones(len(self.batch))))

    def _gram(self, weights: np.ndarray) -> np.ndarray:
        blocks = in_cache(self.rows)
        parts = np.split(weights, np.cumsum([len(block.y) for block in blocks[:-1]], dtype=int))
        return np.sum([block.gram(part) for block, part in zip(blocks, parts, strict=True)], axis=0)

    def _null_loss(self, tau: float) -> float:
        """The loss of the intercept alone, or of nothing if there is none."""
        y, weights = self.batch.target, self.batch.weights
        if self.frame.sample.design.layout.intercept:
            y = y - np.quantile(y, tau, method="inverted_cdf", weights=weights)
        return check_loss(y if weights is None else y * weights, tau)


def _tamed(heights: np.ndarray) -> np.ndarray:
    """Relative densities, kept near their median: in small samples the extremes are mostly noise."""
    usual = typical(heights)
    return np.clip(np.where(heights > 0, heights / (usual or 1.0), TAMED), 1 / TAMED, TAMED)


def _remarks(
    tau: float, estimates: Estimates, heights: np.ndarray, residuals: np.ndarray, se: str
) -> list[Remark]:
    rows, rank = len(residuals), estimates.basis.rank
    on_fit, crossing = rows - np.count_nonzero(residuals), rows - np.count_nonzero(heights)
    mend = "se='ker' or fit.bootstrap()" if se == "nid" else "fit.bootstrap()"
    if on_fit == rows:
        return [
            Remark.warning(
                "exact", "The model fits every row exactly, so there are no standard errors or tests."
            )
        ]
    remarks = []
    if on_fit - rank > max(bandwidth(tau, rows) * rows, 2 * rank):
        remarks.append(
            Remark.warning(
                "ties",
                f"{on_fit:,} of {rows:,} rows lie exactly on the fit. The standard errors assume a response "
                "without ties, so they are unreliable here. For counts, use glm.",
            )
        )
    if estimates.blind is not None:
        lost = np.array(estimates.names)[np.isnan(estimates.se) & estimates.basis.kept]
        remarks.append(
            Remark.warning(
                "no_density",
                "Too few distinct values lie near the quantile to give a standard error for "
                f"{listing(lost)}. "
                f"Try {mend}.",
            )
        )
    elif crossing > CROSSING * rows + rank:
        remarks.append(
            Remark.warning(
                "crossing",
                f"The fits of nearby quantiles meet or cross at {crossing:,} of {rows:,} rows, so the "
                "standard "
                f"errors are unreliable. The quantile may be curved. Compare them with {mend}.",
            )
        )
    if (beyond := rows * min(tau, 1 - tau)) < min(THIN_TAIL + rank, 0.2 * rows):
        remarks.append(
            Remark.warning(
                "thin_tail",
                f"Only about {number(beyond, 2)} of {count(rows, 'row')} lie beyond this quantile, too few "
                "for "
                f"the standard errors of {count(rank, 'coefficient')} to be trusted.",
            )
        )
    return remarks
