"""The reference distribution of a chi-squared statistic."""

import numpy as np

from abline.numerics import tails
from abline.results.hypothesis_test import Test


def wald_test(method: str, chi_squared: float, df: float, df_residual: float) -> Test:
    """An F test, or chi-squared if `df_residual` is infinite."""
    if np.isinf(df_residual):
        return Test(method, chi_squared, float(tails.chi_squared_tail(chi_squared, df)), df, "Chi-squared")
    statistic = chi_squared / df if df else np.nan
    return Test(method, statistic, float(tails.f_tail(statistic, df, df_residual)), (df, df_residual), "F")
