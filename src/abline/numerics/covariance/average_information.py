"""Variance components when a factorisation is too dear to repeat, or too large to hold.

Newton's method with the average information (Gilmour, Thompson and Cullis, 1995) runs on iterative solves.
Its answer is off by the Monte Carlo error of the traces, a small share of a standard error. If the matrix can
be factorised, the exact gradient then removes that error, usually in one step.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from abline.numerics.covariance.charts import Block, Charts
from abline.numerics.covariance.components import START, Components, Search
from abline.numerics.covariance.descent import Minimum, positive_inverse
from abline.numerics.covariance.effects import System
from abline.numerics.covariance.iterative import Iterative

MOST_STEPS, MOST_EXACT_STEPS = 60, 5
LAST_GAIN, LAST_STEP = 1e-3, 1e-3
DIFFERENCE = 1e-4


def estimate(
    iterative: Iterative, exact: System | None, blocks: Sequence[Block], rows: int, reml: bool
) -> Components:
    search = Search(iterative, blocks, rows, reml, START)
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        if (hessian := _approach(search, iterative)) is not None:
            found = _corrected(search, exact, hessian) if exact else _simulated(search, hessian)
            if found:
                return found
    if exact is None:
        return search.finish(Minimum(search.charts.centre, np.nan, np.zeros((0, 0)), False))
    search = Search(exact, blocks, rows, reml, START)
    return search.finish(search.run())


def _approach(search: Search, system: Iterative) -> np.ndarray | None:
    """Centre the search on the root of the simulated gradient, and return the Hessian there."""
    for _ in range(MOST_STEPS):
        point = search.charts.centre
        gradient = search.objective(point)[1]
        step = -positive_inverse(*np.linalg.eigh(_information(search, system))) @ gradient
        search.recentre(point + step / max(1.0, np.abs(step).max()))
        if -gradient @ step / 2 < LAST_GAIN and np.abs(step).max() < LAST_STEP:
            point, steps = search.charts.centre, LAST_STEP * np.eye(len(point))
            rows = [search.objective(point + own)[1] - search.objective(point - own)[1] for own in steps]
            hessian = (rows + np.transpose(rows)) / (4 * LAST_STEP)
            curvatures = np.linalg.eigvalsh(hessian)
            return hessian if curvatures[0] > -1e-6 * curvatures[-1] else None
    return None


def _information(search: Search, system: Iterative) -> np.ndarray:
    """At the centre, which was the last point solved."""
    charts, (roots, solved, profile) = search.charts, search.solve(search.charts.centre)
    residuals = [np.einsum("c,kcl->kl", profile.counted[-1], own) for own in solved.scores]
    moves = [charts.roots(charts.centre + own) for own in DIFFERENCE * np.eye(len(charts.centre))]
    parts = [
        np.stack([(own[f] - root) @ root.T + root @ (own[f] - root).T for own in moves], 1) @ r / DIFFERENCE
        for f, (root, r) in enumerate(zip(roots, residuals, strict=True))
    ]
    along = np.sum([np.einsum("kjl,kl->j", part, r) for part, r in zip(parts, residuals, strict=True)], 0)
    information = system.projected_products(parts) - np.outer(along, along) / profile.df
    # V is not linear in the parameters. Where that adds curvature, it is what takes a variance to zero.
    slopes = []
    for slope, scores in zip(system.slopes, solved.scores, strict=True):
        flat = (profile.counted @ scores).reshape(len(slope), -1)
        slopes.append(slope - flat @ flat.T)
    curvatures, axes = np.linalg.eigh(_bend(charts, slopes))
    return information + axes * np.maximum(curvatures, 0.0) @ axes.T


def _bend(charts: Charts, slopes: Sequence[np.ndarray]) -> np.ndarray:
    """The Hessian of a function that has these constant slopes in the covariance matrices."""

    def gradient(point: np.ndarray) -> np.ndarray:
        return 2 * charts.pull(point, [a @ b for a, b in zip(slopes, charts.roots(point), strict=True)])

    centre = charts.centre
    rows = np.array([gradient(centre + own) - gradient(centre) for own in DIFFERENCE * np.eye(len(centre))])
    return (rows + rows.T) / (2 * DIFFERENCE)


def _corrected(search: Search, exact: System, hessian: np.ndarray) -> Components | None:
    """The last step is so short that the determinant and the posterior can be carried over it."""
    sure, point = search.on(exact), search.charts.centre
    inverse = positive_inverse(*np.linalg.eigh(hessian))
    for _ in range(MOST_EXACT_STEPS):
        value, gradient = sure.objective(point)
        step = np.where(search.charts.inside, -inverse @ gradient, 0.0)
        gain = -gradient @ step / 2
        if gain < LAST_GAIN and np.abs(step).max() < LAST_STEP:
            found = search.finish(Minimum(point + step, value - gain, hessian, True))
            solved = replace(found.solved, posterior=sure.solve(point)[1].posterior)
            return replace(found, solved=solved, profile=replace(found.profile, deviance=value - gain))
        point = point + step / max(1.0, np.abs(step).max())
    return None


def _simulated(search: Search, hessian: np.ndarray) -> Components:
    found = search.finish(Minimum(search.charts.centre, np.nan, hessian, True))
    log_determinant, error = found.solved.posterior.log_determinant()  # type: ignore[attr-defined]
    profile = replace(found.profile, deviance=found.profile.deviance + log_determinant)
    return replace(found, profile=profile, simulation_error=error / 2)
