"""Satterthwaite's degrees of freedom, and the hypotheses of a mixed model's analysis of variance.

The methods are those of Fai and Cornelius (1996) and Kuznetsova, Brockhoff and Christensen (2017).
`derivatives` are as `Components` describes them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import reduce
from typing import Any

import numpy as np

from abline.formula.layout import Layout, Term
from abline.inference.anova import comparisons
from abline.inference.estimates import Estimates
from abline.numerics.double_double import rounded
from abline.numerics.solution import Basis


def single_df(coordinates: np.ndarray, derivatives: np.ndarray) -> np.ndarray:
    """For each row, a contrast in the basis's coordinates. NaN for a row of zeros."""
    with np.errstate(divide="ignore", invalid="ignore"):
        units = coordinates / np.hypot.reduce(coordinates, axis=1, initial=0.0, keepdims=True)
        return 2 / np.asarray(
            sum(np.einsum("ij,ij->i", units @ derivative, units) ** 2 for derivative in derivatives)
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class SatterthwaiteEstimates(Estimates):
    """Under the model's own covariance, each contrast has its own degrees of freedom.

    Attributes:
        derivatives: How the error in the variances carries into the coefficients' covariance.
    """

    derivatives: np.ndarray

    @classmethod
    def of(cls, estimates: Estimates, derivatives: np.ndarray) -> "SatterthwaiteEstimates":
        given: dict[str, Any] = {field.name: getattr(estimates, field.name) for field in fields(estimates)}
        given["df"] = single_df(estimates.basis.root, derivatives)
        return cls(**given, derivatives=derivatives)

    def denominator_df(self, contrasts: np.ndarray) -> float:
        if self.covariance:
            return super().denominator_df(contrasts)
        return joint_df(contrasts @ self.basis.root, self.derivatives)

    def df_of(self, coordinates: np.ndarray) -> np.ndarray | float:
        return super().df_of(coordinates) if self.covariance else single_df(coordinates, self.derivatives)


def joint_df(coordinates: np.ndarray, derivatives: np.ndarray) -> float:
    """Those of the F whose mean is that of the sum of the contrasts' independent squared t statistics."""
    if not len(coordinates):
        return np.nan
    degrees = single_df(np.linalg.svd(coordinates, full_matrices=False).Vh, derivatives)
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
            yield _against_first_levels(term, layout) @ estimates.selecting(term.columns)
        elif type == 2 and not absent:
            yield estimates.selecting(term.columns)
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
