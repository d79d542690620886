"""P-values adjusted for the number of tests."""

from typing import Literal, TypeAlias

import numpy as np

Adjustment: TypeAlias = Literal["holm", "sidak", "bonferroni", "fdr", "none"]
ADJUSTMENTS = {
    "holm": "Holm's method",
    "sidak": "Šidák's method",
    "bonferroni": "Bonferroni's method",
    "fdr": "Benjamini and Hochberg's method",
    "none": "no method",
}


def adjusted(p_values: np.ndarray, method: str) -> np.ndarray:
    """As R's `p.adjust`. A NaN is not counted as a test."""
    order = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    p, tests, out = p_values[order], len(order), np.full(len(p_values), np.nan)
    if method == "holm":
        p = np.maximum.accumulate(p * np.arange(tests, 0, -1))
    elif method == "fdr":
        p = np.minimum.accumulate((p * tests / np.arange(1, tests + 1))[::-1])[::-1]
    elif method == "bonferroni":
        p = p * tests
    elif method == "sidak":
        with np.errstate(divide="ignore"):
            p = -np.expm1(tests * np.log1p(-p))
    out[order] = np.minimum(p, 1.0)
    return out
