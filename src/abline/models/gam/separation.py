"""Separation in a GAM, which shows as directions in which only the ridge holds the coefficients back."""

from dataclasses import replace

import numpy as np

from abline.formula.design import Design
from abline.inference.estimates import Estimates
from abline.models.gam.frame import Frame
from abline.models.gam.penalised import Optimum
from abline.models.glm.families import Binomial, Distribution
from abline.results.wording import listing

HELD_BY_RIDGE = 1e-3  # the ridge's share of the curvature


def with_separation(
    estimates: Estimates,
    frame: Frame,
    optimum: Optimum,
    design: Design,
    family: Distribution,
    y: np.ndarray,
    eta: np.ndarray,
) -> tuple[Estimates, list[str]]:
    """The estimates without the numbers that separation leaves undefined, and the warning if there is any."""
    unbounded = _unbounded(estimates.basis.root, frame, optimum)
    spans = [(term.label, term.columns) for term in design.layout.terms]
    spans += [(smooth.label, columns) for smooth, columns in zip(frame.smooths, frame.places, strict=True)]
    culprits = listing(label for label, columns in spans if unbounded[columns].any())
    binary = isinstance(family, Binomial) and not (y * (1 - y)).any()
    if binary and eta[y == 1].min(initial=np.inf) > eta[y == 0].max(initial=-np.inf):
        culprits = culprits or listing(label for label, _ in spans) or "the intercept"
        return replace(estimates, unknown=np.ones_like(unbounded)), [
            f"Separation: {culprits} can fit {design.response} perfectly in every row, so the size of the "
            "coefficients and curves is arbitrary, and there are no standard errors or tests. Lower k, "
            "remove terms, or gather more rows."
        ]
    if not unbounded.any():
        return estimates, []
    values = np.where(unbounded, np.copysign(np.inf, estimates.values), estimates.values)
    return replace(estimates, values=values, unknown=unbounded), [
        f"Separation: {culprits or 'the intercept'} can fit {design.response} perfectly in some rows, so the "
        "coefficients involved are infinite and have no standard errors or tests. Merge levels, or "
        "gather more rows."
    ]


def _unbounded(root: np.ndarray, frame: Frame, optimum: Optimum) -> np.ndarray:
    """Which coefficients owe nearly all their variance to those directions."""
    held = optimum.root[: frame.free].T * np.sqrt(optimum.penalty[: frame.free])
    directions, sizes, _ = np.linalg.svd(held, full_matrices=False)
    along = root @ directions[:, sizes**2 > HELD_BY_RIDGE]
    return np.square(along).sum(axis=1) > 0.99 * np.square(root).sum(axis=1)
