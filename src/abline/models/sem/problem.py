"""The likelihood of a model as a function of its free coordinates, in which all constraints hold."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from abline.dependence.gaussian_ml import Expectation
from abline.models.sem.arithmetic import evaluate, linearised
from abline.models.sem.moments import Moments
from abline.models.sem.ram import MEAN, Cells, Implied, Slopes
from abline.models.sem.start import scales_and_start
from abline.models.sem.structure import Structure
from abline.results.errors import AblineError


@dataclass(frozen=True, eq=False)
class State:
    """A point, with the log-likelihood and score of an average row in standard units."""

    point: np.ndarray
    implied: Implied
    slopes: Slopes
    precision: np.ndarray
    found: Expectation
    loglik: float
    score: np.ndarray


@dataclass(frozen=True, eq=False)
class Problem:
    """The parameters, each in its own unit, are `origin + span @ point`.

    Working in the variables' own scales makes the fit indifferent to the units of the data. If every
    intercept is free the data are centred too, since a large mean makes slopes and intercepts look alike.

    Attributes:
        offset: The observed means, in standard units, if the point's intercepts leave them out; else zero.
    """

    structure: Structure
    moments: Moments
    cells: Cells
    scale: np.ndarray
    origin: np.ndarray
    span: np.ndarray
    start: np.ndarray
    offset: np.ndarray

    @classmethod
    def of(cls, structure: Structure, moments: Moments) -> Problem:
        cells = Cells.of(structure.rows, structure.places)
        offset = moments.centre / moments.scale * _has_free_intercepts(structure)
        with np.errstate(all="ignore"):
            scale, start = scales_and_start(
                structure, cells, moments, moments.centre / moments.scale - offset
            )
            sound = np.isfinite(start * cells.units(scale)).all() and np.abs(start).max() < 1e100
        if not sound:
            raise AblineError(
                "The model's fixed or starting values are far out of scale with the data. Check them."
            )
        origin, span = _constrained(structure, np.where(structure.free, 0.0, start), cells.units(scale))
        return cls(structure, moments, cells, scale, origin, span, span.T @ (start - origin), offset)

    @property
    def units(self) -> np.ndarray:
        return self.cells.units(self.scale)

    def standard_values(self, point: np.ndarray) -> np.ndarray:
        """Every parameter, in its own unit, with intercepts for the data as given."""
        values, width = self.origin + self.span @ point, len(self.offset)
        if self.offset.any():
            own = (self.cells.kind == MEAN) & (self.cells.target < width)
            moved = np.linalg.solve(self.implied(point).total[:width, :width], self.offset)
            values[own] += moved[self.cells.target[own]]
        return values

    def values(self, point: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every parameter in the data's units, and the root of their covariance from the point's."""
        values, spread = self.standard_values(point), self.span @ root
        if self.offset.any():
            estimated = (self.cells.kind == MEAN) & self.structure.free
            spread[estimated] = linearised(self.standard_values, point, root)[1][estimated]
        return values * self.units, spread * self.units[:, None]

    def implied(self, point: np.ndarray) -> Implied:
        return Implied.of(
            self.cells, self.origin + self.span @ point, len(self.scale), len(self.moments.scale)
        )

    def mean_of(self, implied: Implied) -> np.ndarray:
        """The observed variables' implied means, about the sample's."""
        centre = self.moments.centre / self.moments.scale - self.offset
        return (implied.mean[: implied.width] - centre) * self.structure.has_means

    def at(self, point: np.ndarray) -> State | None:
        """None where the implied covariance is not positive definite."""
        try:
            with np.errstate(all="ignore"):
                implied = self.implied(point)
                found = self.moments.patterns.expectation(self.mean_of(implied), implied.observed_cov)
                precision, slopes = np.linalg.inv(implied.observed_cov), implied.slopes(self.cells)
                score = slopes.score(precision, implied.observed_cov, found) @ self.span
        except np.linalg.LinAlgError:
            return None
        sound = math.isfinite(found.loglik) and np.isfinite(score).all()
        return (
            State(point, implied, slopes, precision, found, found.loglik / self.moments.size, score)
            if sound
            else None
        )

    def information(self, slopes: Slopes, precision: np.ndarray) -> np.ndarray:
        """Fisher's, of one complete row."""
        return self.span.T @ slopes.information(slopes, precision) @ self.span

    def with_fitted_means(self, point: np.ndarray) -> np.ndarray:
        """The means are linear in the intercepts, so one step of least squares brings those close."""
        own = ~self.span[self.cells.kind != MEAN].any(axis=0)
        if not own.any():
            return point
        implied, point = self.implied(point), point.copy()
        effects = implied.total[: implied.width, self.cells.target] @ self.span[:, own]
        point[own] -= np.linalg.lstsq(effects, self.mean_of(implied))[0]
        return point


def _has_free_intercepts(structure: Structure) -> bool:
    own = [row for row in structure.rows if row.operator == "~1" and row.left not in structure.latent]
    return bool(own) and all(
        row.left in structure.given or (row.value is None and not row.label) for row in own
    )


def _constrained(
    structure: Structure, origin: np.ndarray, units: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A point and orthonormal directions of the parameters that obey the labels and the equalities."""
    groups: dict[object, list[int]] = {}
    for place in np.flatnonzero(structure.free).tolist():
        groups.setdefault(structure.rows[place].label or place, []).append(place)
    span = np.zeros((len(origin), len(groups)))
    for column, places in enumerate(groups.values()):
        ratios = units[places].min() / units[places]
        span[places, column] = ratios / np.linalg.norm(ratios)
    if not structure.syntax.equalities:
        return origin, span
    slopes, gaps = _equalities(structure, origin * units, span * units[:, None])
    used = slopes.any(axis=0)
    step, _, rank, _ = np.linalg.lstsq(slopes[:, used], -gaps, rcond=1e-12)
    if not np.allclose(slopes[:, used] @ step, -gaps, atol=1e-9):
        raise AblineError("The == constraints contradict each other or the fixed values. Remove one.")
    within = np.linalg.svd(slopes[:, used])[2][rank:].T
    return origin + span[:, used] @ step, np.hstack([span[:, ~used], span[:, used] @ within])


def _equalities(structure: Structure, origin: np.ndarray, span: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The constraints as `slopes @ point + gaps = 0`, each of unit length."""

    def differences(values: np.ndarray) -> np.ndarray:
        known = structure.known(values)
        return np.array([evaluate(a, known) - evaluate(b, known) for a, b in structure.syntax.equalities])

    gaps, slopes = linearised(differences, origin, span)
    for elsewhere in np.random.default_rng(0).uniform(1, 2, span.shape[1]) * np.array([[1], [-1]]):
        straight = np.isclose(linearised(differences, origin + span @ elsewhere, span)[1], slopes, atol=0)
        if not (linear := straight.all(axis=1) & np.isfinite(gaps)).all():
            left, right = structure.syntax.equalities[int(linear.argmin())]
            raise AblineError(
                f"{left.text} == {right.text} is not linear. Only linear constraints are supported."
            )
    sizes = np.where(slopes.any(axis=1), np.linalg.norm(slopes, axis=1), 1.0)
    return slopes / sizes[:, None], gaps / sizes
