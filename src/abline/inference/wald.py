"""Wald tests of linear hypotheses."""

from collections.abc import Sequence

import numpy as np

from abline.inference.estimates import Estimates
from abline.numerics import tails
from abline.results.hypothesis_test import Test

SINGULAR = 1e-7


def wald_statistic(
    estimates: Estimates, contrasts: np.ndarray, targets: np.ndarray | float = 0.0, given: int = 0
) -> float:
    """Chi-squared for `contrasts @ β = targets`, assuming that the first `given` of them hold.

    It is NaN if their covariance is singular, as when there are fewer clusters than contrasts.
    """
    distance = contrasts @ np.where(np.isnan(estimates.values), 0.0, estimates.values) - targets
    directions, triangle = np.linalg.qr((contrasts @ estimates.basis.root).T)
    if len(contrasts) == given or len(contrasts) > estimates.basis.rank or not triangle.diagonal().all():
        return np.nan
    standard = np.linalg.solve(triangle.T, distance)
    spread = estimates.mixed(directions.T)
    if not np.isfinite(spread).all() or not np.isfinite(standard).all():
        return np.nan
    if not spread.any():
        return np.inf if standard[given:].any() else np.nan
    triangle = np.linalg.qr(spread.T).R
    if (
        len(triangle) < len(contrasts)
        or np.abs(triangle.diagonal()).min() <= SINGULAR * np.abs(triangle).max()
    ):
        return np.nan
    return float(np.square(np.linalg.solve(triangle.T, standard)[given:]).sum())


def selecting(estimates: Estimates, columns: Sequence[int]) -> np.ndarray:
    """The contrasts that pick out these coefficients, less the aliased ones."""
    picked = [column for column in columns if not np.isnan(estimates.values[column])]
    contrasts = np.zeros((len(picked), len(estimates.names)))
    contrasts[np.arange(len(picked)), picked] = 1.0
    return contrasts


def wald_test(method: str, chi_squared: float, df: int, df_residual: float) -> Test:
    """An F test, or chi-squared if `df_residual` is infinite."""
    if np.isinf(df_residual):
        return Test(method, chi_squared, float(tails.chi_squared_tail(chi_squared, df)), df, "Chi-squared")
    statistic = chi_squared / df if df else np.nan
    return Test(method, statistic, float(tails.f_tail(statistic, df, df_residual)), (df, df_residual), "F")
