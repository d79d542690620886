"""Fitting quantile regressions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from abline.formula.design import Batch
from abline.formula.parser import parse_formula
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.inference.estimates import Estimates, square_root
from abline.models.fit import Vcov
from abline.models.quantile.density import Density, Kernel, Quotient, bandwidth
from abline.models.quantile.fit import QuantileFit
from abline.models.quantile.path import QuantilePath
from abline.models.remarks import basis_warnings
from abline.models.robust.rows import Frame, learn_and_hold, through
from abline.numerics.interior_point import check_loss, typical
from abline.numerics.least_squares import solve_matrix
from abline.numerics.quantile_simplex import Vertex, quantile_fit
from abline.numerics.whitened import Block, in_cache, inverse_root, rotated
from abline.results.errors import AblineError, require_choice, require_fraction
from abline.results.wording import count, listing, number

MOST_QUANTILES = 1000
CROSSING = 0.1  # the share of rows without a density beyond which the standard errors are doubtful
THIN_TAIL = 5  # rows needed beyond the quantile, besides one for each coefficient


def quantile(
    formula: str,
    data: Any,
    tau: float | Sequence[float] = 0.5,
    *,
    se: Literal["nid", "ker"] = "nid",
    weights: Any = None,
    vcov: Vcov = "classical",
    cluster: Any = None,
    lags: int | None = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> Any:
    """Fit a quantile of the response, such as its median, rather than its mean.

    Args:
        formula: An R formula, such as `foodexp ~ income`.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        tau: The quantile, between 0 and 1, or several of them.
        se: How the standard errors estimate the density: `nid` from fits of nearby quantiles, `ker` by a
            kernel on the residuals. Both allow for unequal variances.
        weights: A column, or an array, of weights that multiply the rows' losses.
        vcov: The covariance of the coefficients.
        cluster: A column, or an array, of groups for clustered standard errors.
        lags: The lags of Newey–West standard errors.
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
    require_choice("se", se, ("nid", "ker"))
    specification = Specification(parse_formula(formula), weights, contrasts, functions)
    problem = _Problem.of(*learn_and_hold(specification, data))
    fits = [problem.fit(one, se) for one in sorted(set(map(float, taus)))]
    return (QuantilePath(tuple(fits)) if several else fits[0]).announced(vcov, cluster, lags)


def fit_quantile(sample: Sample, tau: float = 0.5, se: str | None = "nid") -> QuantileFit:
    """With `se=None`, only the coefficients are found, as the bootstrap needs."""
    return _Problem.of(sample, sample).fit(tau, se)


@dataclass(frozen=True)
class _Problem:
    """What the fits of different quantiles share."""

    frame: Frame
    batch: Batch
    rows: Block
    lengths: np.ndarray

    @classmethod
    def of(cls, sample: Sample, held: Sample) -> "_Problem":
        batch = held.collect("Quantile regression", copies=5)
        frame = Frame.of(sample, sample.holding(batch))
        if frame.basis.precise:
            frame = replace(frame, sample=sample.precisely())
            batch = frame.sample.collect("Quantile regression", copies=8)
        rows = frame.block(batch, power=1)
        return cls(frame, batch, rows, rows.lengths())

    def fit(self, tau: float, se: str | None) -> QuantileFit:
        frame, rows, basis = self.frame, self.rows, self.frame.basis
        vertex = quantile_fit(rows, self.lengths, tau)
        residuals = rows.y - rows.times(vertex.coordinates)
        weights = 1.0 if self.batch.weights is None else self.batch.weights
        usual = float(np.median(weights))
        floor = frame.floor / 10 / usual**0.5 + 1e-12 * typical(rows.y) / usual
        residuals[np.abs(residuals) <= floor * weights] = 0.0
        residuals[vertex.rows] = 0.0
        notes, warnings = frame.sample.notes(), basis_warnings(frame.sample.design.layout.names, basis)
        if not vertex.unique:
            notes.append("Other coefficients fit exactly as well. These are the lowest such fit.")
        if se is None:
            estimates, density = frame.estimates(vertex.coordinates, basis, np.nan), Kernel(0.0)
        else:
            density, heights = self._density(tau, se, vertex, residuals)
            estimates = self._estimates(tau, vertex, heights)
            warnings += _doubts(tau, estimates, heights, residuals, se)
        return QuantileFit(
            sample=frame.sample,
            estimates=estimates,
            estimator=partial(fit_quantile, tau=tau, se=se),
            notes=tuple(notes),
            warnings=tuple(warnings),
            tau=tau,
            density=density,
            design_basis=basis,
            floor=floor,
            loss=check_loss(residuals, tau),
            null_loss=self._null_loss(tau),
            log_weights=float(np.log(weights).sum()),
        )

    def _density(self, tau: float, se: str, vertex: Vertex, residuals: np.ndarray) -> tuple[Any, np.ndarray]:
        """The estimate, and its height at each row."""
        density: Density
        if se == "ker":
            density = Kernel.of(residuals, tau)
            return density, density.at(residuals)
        reach = bandwidth(tau, len(residuals))
        low, high = (
            quantile_fit(self.rows, self.lengths, tau + side * reach, vertex.coordinates).coordinates
            for side in (-1, 1)
        )
        gaps = self.rows.times(high - low)
        floor = max(1e-9 * typical(gaps), 1e-12 * typical(self.rows.y))
        density = Quotient(self.frame.slopes(high - low), 2 * reach, floor)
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


def _doubts(
    tau: float, estimates: Estimates, heights: np.ndarray, residuals: np.ndarray, se: str
) -> list[str]:
    rows, rank = len(residuals), estimates.basis.rank
    on_fit, crossing = rows - np.count_nonzero(residuals), rows - np.count_nonzero(heights)
    mend = "se='ker' or fit.bootstrap()" if se == "nid" else "fit.bootstrap()"
    if on_fit == rows:
        return ["The model fits every row exactly, so there are no standard errors or tests."]
    doubts = []
    if on_fit - rank > max(bandwidth(tau, rows) * rows, 2 * rank):
        doubts.append(
            f"{on_fit:,} of {rows:,} rows lie exactly on the fit. The standard errors assume a response "
            "without ties, so they are unreliable here. For counts, use glm."
        )
    if estimates.blind is not None:
        lost = np.array(estimates.names)[np.isnan(estimates.se) & estimates.basis.kept]
        doubts.append(
            f"Too few distinct values lie near the quantile to give a standard error for {listing(lost)}. "
            f"Try {mend}."
        )
    elif crossing > CROSSING * rows + rank:
        doubts.append(
            f"The fits of nearby quantiles meet or cross at {crossing:,} of {rows:,} rows, so the standard "
            f"errors are unreliable. The quantile may be curved. Compare them with {mend}."
        )
    if (beyond := rows * min(tau, 1 - tau)) < min(THIN_TAIL + rank, 0.2 * rows):
        doubts.append(
            f"Only about {number(beyond, 2)} of {count(rows, 'row')} lie beyond this quantile, too few for "
            f"the standard errors of {count(rank, 'coefficient')} to be trusted."
        )
    return doubts
