"""What the data say about the instruments: their strength, the need for them, and their agreement.

Everything is in the coordinates of what the excluded instruments add to the exogenous columns.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from abline.formula.design import Batch
from abline.inference.absorbed import with_effects
from abline.inference.covariance import HAC, HC, Cluster, Covariance
from abline.inference.estimates import SINGULAR, Estimates
from abline.inference.wald import wald_test
from abline.inference.working import Working
from abline.models.iv.stages import endogenous_names
from abline.numerics.matrix import Matrix
from abline.numerics.rearrange import chosen
from abline.results.hypothesis_test import Test

if TYPE_CHECKING:
    from abline.models.iv.fit import IvFit

WEAK = 10.0  # Staiger and Stock's rule for the first-stage F


@dataclass(frozen=True)
class Evidence:
    """
    Attributes:
        strength: A first-stage F test for each endogenous column.
        joint_strength: The F of the combination of them that is worst predicted, for classical errors.
        df: The denominator of the first-stage tests.
        meats: Under a robust covariance with one endogenous column, the coefficients of the polynomial in d
            that is the covariance of the instruments' effects on the residual less d times that column.
    """

    strength: tuple[Test, ...]
    joint_strength: float
    endogeneity: Test
    overidentification: Test
    df: float
    meats: tuple[np.ndarray, ...] | None = None

    @property
    def weakest(self) -> float:
        known = [test.statistic for test in self.strength if not math.isnan(test.statistic)]
        return min([*known, self.joint_strength] if len(self.strength) > 1 or not known else known)

    @property
    def weak(self) -> bool:
        return self.weakest < WEAK


def residual_effects(fit: IvFit) -> np.ndarray:
    """The excluded instruments' effects on the fit's residuals, which are zero if it is just identified."""
    return _spare(fit) @ (fit.first.effects[:, -1] @ _spare(fit))


def classical_evidence(fit: IvFit) -> Evidence:
    first, products, rows = fit.first, fit.products, fit.sample.census.used
    effects, excluded, df = (
        first.effects[:, :-1],
        first.excluded_rank,
        rows - first.rank - fit.sample.design.absorbed_rank,
    )
    errors, rss, endogenous = products[:-1, :-1], products[-1, -1], effects.shape[1]
    strength = [
        wald_test(f"Weak instruments ({name})", column @ column / (squares / df), excluded, df)
        for name, column, squares in zip(
            endogenous_names(fit.sample, first), effects.T, errors.diagonal(), strict=True
        )
    ]
    inverse = np.linalg.inv(np.linalg.qr(effects, mode="r"))  # type: ignore[arg-type]
    worst = np.linalg.eigvalsh(inverse.T @ errors @ inverse / df).max(initial=0)
    # Wu and Hausman's test is that of the first-stage residuals, added to the model.
    whitener = _error_whitener(errors)
    control, leak = products[-1, :-1] @ whitener, whitener.T @ errors @ inverse
    gain = control @ np.linalg.solve(np.eye(len(control)) + leak @ leak.T, control)
    df_left, left = fit.df_residual - len(control), rss - control @ control
    with np.errstate(divide="ignore", invalid="ignore"):
        hausman = gain / np.maximum(left / df_left, 0.0) if df_left > 0 and rss else math.nan
        sargan = (
            rows * np.square(residual_effects(fit)).sum() / rss if excluded > endogenous and rss else math.nan
        )
    return Evidence(
        tuple(strength),
        float(1 / worst / (excluded - endogenous + 1)) if worst else math.inf,
        wald_test("Wu–Hausman", float(hausman), len(control), df_left),
        wald_test("Sargan", float(sargan), excluded - endogenous, math.inf),
        df,
    )


def robust_evidence(fit: IvFit) -> Evidence:
    """The same by Wald tests under a robust covariance, with Hansen's J in place of Sargan's test."""
    classical, first = classical_evidence(fit), fit.first
    excluded, df = first.excluded_rank, classical.df
    template = Estimates.of_solution(("",) * len(first.solution.basis.root), first.solution, 1.0, df)

    def meat(
        mix: np.ndarray, structural: float = 0.0, covariance: Covariance = fit.covariance
    ) -> tuple[np.ndarray, float]:
        """Of the first-stage residuals, mixed, plus some of the fit's own."""

        def errors(batch: Batch) -> np.ndarray:
            return mix @ first.errors(batch) + (structural * fit.residual(batch) if structural else 0.0)

        root, df = _root(fit, template, errors, covariance)
        return root @ root.T, df

    units, strength, own = np.eye(len(classical.strength)), [], np.zeros((0, 0))
    for test, unit in zip(classical.strength, units, strict=True):
        own, df = meat(unit)
        strength.append(wald_test(test.method, _quadratic(first.effects[:, :-1] @ unit, own), excluded, df))
    hansen, spare = replace(classical.overidentification, method="Hansen's J"), _spare(fit)
    if spare.size and fit.rss:
        plain = (
            replace(fit.covariance, kind="HC0")
            if isinstance(fit.covariance, HC | Cluster)
            else fit.covariance
        )
        spread = spare.T @ meat(0 * units[0], 1.0, plain)[0] @ spare
        hansen = wald_test(
            hansen.method, _quadratic(first.effects[:, -1] @ spare, spread), spare.shape[1], math.inf
        )
    meats = None
    if len(units) == 1 and fit.rss:
        root = _root(fit, template, _reduced_errors(fit, 0.0), fit.covariance)[0]
        at_zero, step = root @ root.T, math.sqrt(fit.rss / fit.products[0, 0])
        if isinstance(fit.covariance, HAC) and fit.covariance.lags is None:
            # Prewhitening is not linear in the errors, but the columns of both roots are the same cosines.
            cross = root @ _root(fit, template, lambda batch: first.errors(batch)[0], fit.covariance)[0].T
            meats = at_zero, -cross - cross.T, own
        else:
            other = _root(fit, template, _reduced_errors(fit, step), fit.covariance)[0]
            meats = at_zero, (other @ other.T - at_zero) / step - step * own, own
    endogeneity = _robust_hausman(fit, classical.endogeneity)
    return Evidence(tuple(strength), classical.joint_strength, endogeneity, hansen, df, meats)


def unexplained(fit: IvFit, batch: Batch) -> np.ndarray:
    """The fit's residuals, less their regression on the instruments."""
    first = fit.first
    basis, effects = first.solution.basis, np.zeros((first.rank, 1))
    effects[first.rank - first.excluded_rank :, 0] = residual_effects(fit)
    return (
        fit.residual(batch)
        - first.roles.instruments(batch).times(basis.whitener @ effects, basis.origin)[:, 0]
    )


def _reduced_errors(fit: IvFit, distance: float) -> Callable[[Batch], np.ndarray]:
    return lambda batch: unexplained(fit, batch) - distance * fit.first.errors(batch)[0]


def _root(
    fit: IvFit, template: Estimates, errors: Callable[[Batch], np.ndarray], covariance: Covariance
) -> tuple[np.ndarray, float]:
    """Of the covariance of the excluded instruments' effects, scaled for an F test; and its denominator."""
    instruments = fit.first.roles.instruments
    estimates, _ = covariance.apply(
        template,
        fit.sample,
        lambda batch: with_effects(
            Working.of_residuals(instruments(batch), batch.weights, errors(batch)), batch
        ),
    )
    root = estimates.mixed(np.eye(fit.first.rank)[-fit.first.excluded_rank :])
    contrasts = template.selecting(np.flatnonzero(template.basis.kept)[-fit.first.excluded_rank :].tolist())
    scale, df = estimates.reference(contrasts)
    return root / math.sqrt(scale), df


def _robust_hausman(fit: IvFit, classical: Test) -> Test:
    if math.isnan(classical.statistic):
        return classical
    first, whitener = fit.first, _error_whitener(fit.products[:-1, :-1])
    kept = np.flatnonzero(fit.estimates.basis.kept).tolist()

    def matrix(batch: Batch) -> Matrix:
        return chosen(batch.x, kept).beside(*(whitener.T @ first.errors(batch)))

    solution = fit.sample.least_squares(lambda batch: (matrix(batch).beside(batch.target), batch.weights))
    width = len(kept) + whitener.shape[1]
    template = Estimates.of_solution(("",) * width, solution, 1.0, fit.df_residual - whitener.shape[1])

    def working(batch: Batch) -> Working:
        x = matrix(batch)
        return with_effects(
            Working.of_residuals(x, batch.weights, solution.residuals(x, batch.target)), batch
        )

    estimates, _ = fit.covariance.apply(template, fit.sample, working)
    return estimates.test(classical.method, estimates.selecting(range(len(kept), width)))


def _spare(fit: IvFit) -> np.ndarray:
    """Orthonormal directions among the excluded instruments that the estimate does not use."""
    effects = fit.first.effects[:, :-1]
    return np.linalg.qr(effects, mode="complete").Q[:, effects.shape[1] :]


def _error_whitener(products: np.ndarray) -> np.ndarray:
    """First-stage residuals are dependent if the instruments hold a combination of the endogenous columns."""
    lengths = np.sqrt(products.diagonal())
    values, vectors = np.linalg.eigh(products / np.outer(lengths, lengths))
    present = values > 1e-13
    return vectors[:, present] / np.sqrt(values[present]) / lengths[:, None]


def is_definite(covariance: np.ndarray) -> bool:
    if not np.isfinite(covariance).all():
        return False
    values = np.linalg.eigvalsh(covariance)
    return bool(values[0] > SINGULAR**2 * values[-1])


def _quadratic(vector: np.ndarray, covariance: np.ndarray) -> float:
    return float(vector @ np.linalg.solve(covariance, vector)) if is_definite(covariance) else math.nan
