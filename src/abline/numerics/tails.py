"""Tail probabilities and critical values. Infinite degrees of freedom give the normal and chi-squared."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def two_sided(statistic: ArrayLike, df: ArrayLike) -> Any:
    """P(|T| > |statistic|)."""
    from scipy import special

    return 2 * special.stdtr(df, -np.abs(statistic))


def critical(level: float, df: ArrayLike) -> Any:
    """The half-width, in standard errors, of an interval with this coverage."""
    from scipy import special

    return -special.stdtrit(df, (1 - level) / 2)


def f_tail(statistic: ArrayLike, df: ArrayLike, df_residual: ArrayLike) -> Any:
    from scipy import special

    return special.fdtrc(df, df_residual, np.maximum(statistic, 0))


def chi_squared_tail(statistic: ArrayLike, df: ArrayLike) -> Any:
    from scipy import special

    return special.chdtrc(df, np.maximum(statistic, 0))
