"""Frame: the model's columns in the coordinates that the search uses, and the way back from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.estimates import Estimates
from abline.models.gam.penalised import Optimum
from abline.models.gam.terms import Smooth
from abline.numerics.double_double import extended, rounded
from abline.numerics.solution import Alias, Basis
from abline.results.errors import AblineError


@dataclass(frozen=True)
class Frame:
    """The columns that no penalty reaches come first, orthonormal so that offsets and units cost nothing.

    Only those can be aliased, since a penalty identifies the rest.

    Attributes:
        x: Columns × rows.
        basis: That of the unpenalised columns.
        order: For the unpenalised columns and then the others, the place of each among the coefficients.
        places: The coefficients of each smooth, whose columns are in `blocks`.
        level: What was taken from a Gaussian response before fitting.
        exact: Whether the unpenalised columns fit that response exactly.
    """

    x: np.ndarray
    basis: Basis
    order: np.ndarray
    names: tuple[str, ...]
    smooths: Sequence[Smooth]
    places: Sequence[range]
    blocks: Sequence[np.ndarray]
    level: float
    exact: bool

    @classmethod
    def of(cls, sample: Sample, batch: Batch, smooths: Sequence[Smooth], target: np.ndarray | None) -> Frame:
        names, places = list(sample.design.layout.names), []
        plain, bent = list(range(len(names))), list[int]()
        for smooth in smooths:
            places.append(range(len(names), len(names) + smooth.width))
            names += [f"{smooth.label}.{k + 1}" for k in range(smooth.width)]
            bent += places[-1][: smooth.bent]
            plain += places[-1][smooth.bent :]
        if not names:
            raise AblineError("The model has no terms and no intercept, so there is nothing to fit.")
        blocks = [smooth.columns(batch) for smooth in smooths]
        pairs = list(zip(smooths, blocks, strict=True))
        straight = [column for smooth, block in pairs for column in block[smooth.bent :]]
        targets = [] if target is None else [target]
        solution = sample.holding(batch).least_squares(
            lambda rows: (rows.x.beside(*straight, *targets), None), len(targets)
        )
        whitened = solution.basis.whiten(batch.x.beside(*straight)).T * np.sqrt(len(batch))
        x = np.vstack([whitened, *(block[: smooth.bent] for smooth, block in pairs)])
        level = float(solution.sums.origin[-1]) if targets else 0.0
        order = np.array(plain + bent, dtype=np.intp)
        exact = bool(solution.exact.any())
        return cls(x, solution.basis, order, tuple(names), smooths, places, blocks, level, exact)

    @property
    def free(self) -> int:
        """How many of the first columns of `x` are unpenalised."""
        return self.basis.rank

    def inner(self, coefficients: range) -> np.ndarray:
        """The columns of `x` that stand for some coefficients."""
        kept = np.delete(self.order, [alias.column for alias in self.basis.aliases])
        return np.flatnonzero((kept >= coefficients.start) & (kept < coefficients.stop))

    @property
    def roughness(self) -> np.ndarray:
        """Penalised smooths × columns."""
        penalised = [
            (smooth, own) for smooth, own in zip(self.smooths, self.places, strict=True) if smooth.bent
        ]
        roughness = np.zeros((len(penalised), len(self.x)))
        for row, (smooth, own) in zip(roughness, penalised, strict=True):
            row[self.inner(own[: smooth.bent])] = smooth.spline.roughness
        return roughness

    def estimates(self, optimum: Optimum, sigma: float, df: float) -> Estimates:
        """With the Bayesian covariance, σ² (X'WX + penalty)⁻¹."""
        plain, bent = np.split(self.order, [len(self.basis.root)])
        back: Any = np.zeros((len(self.names), len(self.x)))
        back[bent, self.free + np.arange(len(bent))] = 1.0
        back = extended(back) if self.basis.precise else back
        back[plain, : self.free] = self.basis.whitener * np.sqrt(self.x.shape[1])
        origin, whitener = self._scattered(self.basis.origin), back @ optimum.root
        centred = (back @ optimum.coefficients[:, None])[:, 0] + np.eye(1, len(origin))[0] * self.level
        root, values = rounded(whitener).copy(), rounded(centred).copy()
        root[0] -= rounded(origin[None] @ whitener)[0]
        values[0] -= rounded(origin[None] @ centred[:, None])[0, 0]
        aliases = tuple(map(self._renumbered, self.basis.aliases))
        basis = Basis(root, whitener, origin, aliases, self.basis.condition)
        return Estimates(self.names, np.where(basis.kept, values, np.nan), centred, basis, sigma, df)

    def _renumbered(self, alias: Alias) -> Alias:
        column, *parents = self.order[[alias.column, *alias.parents]].tolist()
        return replace(
            alias, column=column, parents=tuple(parents), direction=self._scattered(alias.direction)
        )

    def _scattered(self, values: np.ndarray) -> np.ndarray:
        """From the unpenalised columns to all the coefficients."""
        out = np.zeros(len(self.names))
        out[self.order[: len(values)]] = values
        return out
