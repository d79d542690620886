"""Satterthwaite's degrees of freedom, and the hypotheses of a mixed model's analysis of variance.

The methods are those of Fai and Cornelius (1996) and Kuznetsova, Brockhoff and Christensen (2017). `doubts`
are as `Components` describes them.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import numpy as np

from abline.formula.layout import Layout, Term
from abline.inference.anova import comparisons
from abline.inference.estimates import Estimates
from abline.inference.wald import selecting
from abline.numerics.double_double import rounded
from abline.numerics.solution import Basis


def single_df(coordinates: np.ndarray, doubts: np.ndarray) -> np.ndarray:
    """For each row, a contrast in the basis's coordinates. NaN for a row of zeros."""
    with np.errstate(divide="ignore", invalid="ignore"):
        units = coordinates / np.hypot.reduce(coordinates, axis=1, initial=0.0, keepdims=True)
        return 2 / np.asarray(sum(np.einsum("ij,ij->i", units @ doubt, units) ** 2 for doubt in doubts))


def with_df(estimates: Estimates, doubts: np.ndarray) -> Estimates:
    return replace(estimates, df=single_df(estimates.basis.root, doubts))


def joint_df(coordinates: np.ndarray, doubts: np.ndarray) -> float:
    """Those of the F whose mean is that of the sum of the contrasts' independent squared t statistics."""
    if not len(coordinates):
        return np.nan
    degrees = single_df(np.linalg.svd(coordinates, full_matrices=False).Vh, doubts)
    if degrees.min() <= 2:  # that t² has no mean
        return float(min(degrees.mean(), 2.0))
    mean = (degrees / (degrees - 2)).sum()
    return float(2 * mean / (mean - len(degrees)))


def hypotheses(estimates: Estimates, layout: Layout, ordinary: Basis, type: int) -> Iterator[np.ndarray]:
    """Each term's contrasts: those that least squares tests, whose basis is `ordinary`.

    For type 3 the layout must be in sum coding.
    """
    kept = ordinary.kept
    triangle = np.zeros((ordinary.rank, len(kept)))
    triangle[:, kept] = np.linalg.inv(rounded(ordinary.whitener)[kept])
    for term, present, absent in comparisons(layout, type):
        if type == 3:
            yield _against_first_levels(term, layout) @ selecting(estimates, term.columns)
        elif type == 2 and not absent:
            yield selecting(estimates, term.columns)
        else:
            before, own, after = ([c for c in part if kept[c]] for part in (present, term.columns, absent))
            rows = np.linalg.qr(triangle[:, [*before, *own, *after]]).R[len(before) :, len(before) :][
                : len(own)
            ]
            contrasts = np.zeros((len(own), len(kept)))
            contrasts[:, [*own, *after]] = rows / rows.diagonal()[:, None]
            yield contrasts


def _against_first_levels(term: Term, layout: Layout) -> np.ndarray:
    """The degrees of freedom depend on how a hypothesis is written, so write it one way for any coding."""
    parts = []
    for variable, full in zip(term.variables, term.full, strict=True):
        if variable in layout.factors:
            levels = layout.factors[variable].coding(full).T
            parts.append(levels if full else levels[1:] - levels[0])
        else:
            parts.append(np.eye(len(layout.kinds[variable].suffixes)))  # type: ignore[arg-type]
    return reduce(np.kron, parts[::-1])
