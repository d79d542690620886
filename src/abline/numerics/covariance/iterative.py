"""Crossed factors without a factorisation: conjugate gradients, and traces from random probes.

With D the block diagonal of A, and L = ΛD^(-1/2), the matrix that is solved is I + E, where E is L'Z'ZL less
its diagonal blocks. The largest factor is eliminated exactly. Solves are good to rounding, so only traces,
the determinant and the diagonal of the inverse have Monte Carlo error.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from abline.numerics.covariance.effects import Grouping, Overlap, Solved, probes
from abline.numerics.covariance.several_factors import assembled

TOLERANCE, ROUGHLY, MOST_STEPS = 1e-10, 1e-4, 3000
PROBES, PROBED_LEVELS = 4, 1000
DRAWS, DRAWS_AT_ONCE, LANCZOS_STEPS = 96, 16, 40


class Iterative:
    """`solve` leaves the determinant at zero: it is costly, and the search needs only its gradient."""

    has_determinant = False

    def __init__(
        self, groupings: Sequence[Grouping], columns: np.ndarray, overlaps: Sequence[Overlap]
    ) -> None:
        self.overlaps, self.columns = overlaps, np.ascontiguousarray(columns.T)
        firsts = np.cumsum([0, *(own.levels * own.width for own in groupings)])
        self.numbers = [
            np.arange(first, last).reshape(own.levels, own.width)
            for first, last, own in zip(firsts, firsts[1:], groupings, strict=False)
        ]
        self.z = assembled(self.numbers, groupings)
        self.zz = (self.z.T @ self.z).tocsr()
        self.blocks = [own.blocks for own in overlaps if own.factors[0] == own.factors[1]]
        self.between = self.zz - _block_diagonal(self.blocks)
        self.between.eliminate_zeros()
        self.z_columns = self.z.T @ self.columns
        self.probes = [_probe_columns(own, self.zz.shape[0]) for own in self.numbers]
        self.right = np.hstack([self.z_columns, *(self.zz @ own for own in self.probes)])
        self.last: np.ndarray | None = None

    def solve(self, roots: Sequence[np.ndarray]) -> Solved:
        inverse, width = Inverse(self, roots), self.columns.shape[1]
        self.last = modes = inverse.solve(inverse.spread.T @ self.right, TOLERANCE, self.last)
        effects = inverse.spread @ modes
        residuals = self.columns - self.z @ effects[:, :width]
        products = residuals.T @ residuals + modes[:, :width].T @ modes[:, :width]
        scores, *probed = np.split(
            self.right - self.zz @ effects,
            np.cumsum([width, *(own.shape[1] for own in self.probes[:-1])]),
            axis=1,
        )
        # Only Z'PZ is probed. The rest of Z'V⁻¹Z is known, and would bring most of the noise.
        fixed = scores[:, :-1] @ np.linalg.inv(np.linalg.cholesky(products[:-1, :-1])).T
        self.inverse, self.fixed, self.slopes = inverse, fixed, []
        for own, vectors, reached in zip(self.numbers, self.probes, probed, strict=True):
            k, projected = own.shape[1], reached - fixed @ (fixed.T @ vectors)
            total = np.einsum("iaj,ibj->ab", *(a.reshape(len(a), k, -1) for a in (vectors, projected)))
            self.slopes.append((total + total.T) / 2 + np.einsum("lac,lbc->ab", fixed[own], fixed[own]))
        traces = [slope @ root for slope, root in zip(self.slopes, roots, strict=True)]
        return Solved(
            0.0, products, [scores[own].transpose(1, 2, 0) for own in self.numbers], traces, inverse
        )

    def projected_products(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """a'Z'PZa at the last solve, for some vectors a, given as k × vectors × levels for each factor."""
        vectors = np.vstack([part.transpose(2, 0, 1).reshape(-1, part.shape[1]) for part in parts])
        reached = self.zz @ vectors
        right, along = self.inverse.spread.T @ reached, self.fixed.T @ vectors
        return vectors.T @ reached - right.T @ self.inverse.solve(right, TOLERANCE**0.75) - along.T @ along


class Inverse:
    """A⁻¹, as a `Posterior`.

    Its entries come from A⁻¹ = D^(-1/2) (I − E + E (I + E)⁻¹ E) D^(-1/2), of which only the last and smallest
    term is simulated.
    """

    def __init__(self, system: Iterative, roots: Sequence[np.ndarray]) -> None:
        self.z, self.numbers, pairs = system.z, system.numbers, list(zip(roots, system.blocks, strict=True))
        self.factors = [np.linalg.cholesky(root.T @ own @ root + np.eye(len(root))) for root, own in pairs]
        self.scale = _block_diagonal([np.linalg.inv(own).transpose(0, 2, 1) for own in self.factors])
        self.spread = _block_diagonal([np.broadcast_to(root, own.shape) for root, own in pairs])
        whole, first = self.spread @ self.scale, system.numbers[0].size
        self.excess = (whole.T @ system.between @ whole).tocsr()
        self.across, self.rest = self.excess[:first, first:], self.excess[first:, first:]

    def solve(self, right: np.ndarray, tolerance: float, start: np.ndarray | None = None) -> np.ndarray:
        first, right = self.across.shape[0], self.scale.T @ right
        target = right[first:] - self.across.T @ right[:first]
        found = np.zeros_like(target)
        if start is not None:
            found = (_block_diagonal([own.transpose(0, 2, 1) for own in self.factors]) @ start)[first:]
        residual, enough = target - self._reduced(found), tolerance**2 * _squares(right)
        direction, size = residual.copy(), _squares(residual)
        for _ in range(MOST_STEPS):
            if (size <= enough).all():
                return self.scale @ np.vstack([right[:first] - self.across @ found, found])
            product = self._reduced(direction)
            length = _ratio(size, np.einsum("ij,ij->j", direction, product))
            found += length * direction
            residual -= length * product
            before, size = size, _squares(residual)
            direction = residual + _ratio(size, before) * direction
        raise np.linalg.LinAlgError("Conjugate gradients did not converge.")

    def _reduced(self, vectors: np.ndarray) -> np.ndarray:
        return vectors + self.rest @ vectors - self.across.T @ (self.across @ vectors)

    def log_determinant(self) -> tuple[float, float]:
        """Its estimate and standard error, by stochastic Lanczos quadrature on the reduced matrix.

        The first term of the logarithm's series has a known trace, and is not left to chance.
        """
        random, values = np.random.default_rng(0), []
        for _ in range(DRAWS // DRAWS_AT_ONCE):
            start = random.choice([-1.0, 1.0], (self.rest.shape[0], DRAWS_AT_ONCE))
            vector, before, off = start / len(start) ** 0.5, np.zeros_like(start), np.zeros(DRAWS_AT_ONCE)
            matrices = np.zeros((DRAWS_AT_ONCE, LANCZOS_STEPS + 1, LANCZOS_STEPS + 1))
            for step in range(LANCZOS_STEPS):
                product = self._reduced(vector) - off * before
                matrices[:, step, step] = along = np.einsum("ij,ij->j", vector, product)
                product -= along * vector
                matrices[:, step + 1, step] = off = np.sqrt(_squares(product))
                before, vector = vector, product * _ratio(np.ones(1), off)
            nodes, axes = np.linalg.eigh(matrices[:, :-1, :-1])
            remainder = np.log(np.maximum(nodes, 1e-300)) - (nodes - 1)
            values += list(len(start) * (axes[:, 0] ** 2 * remainder).sum(axis=1))
        known = (
            sum(2 * np.log(own.diagonal(0, 1, 2)).sum() for own in self.factors)
            - np.square(self.across.data).sum()
        )
        return float(known + np.mean(values)), float(np.std(values, ddof=1) / len(values) ** 0.5)

    def blocks(self, factor: int) -> np.ndarray:
        own, draws = self.factors[factor], self._draws[self.numbers[factor]]
        return np.linalg.inv(own @ own.transpose(0, 2, 1)) + draws @ draws.transpose(0, 2, 1) / DRAWS

    def form(self, parts: Sequence[np.ndarray]) -> float:
        right = np.concatenate([part.T.ravel() for part in parts])[:, None]
        return float(np.vdot(right, self.solve(right, TOLERANCE)))

    def coloured(self, parts: Sequence[np.ndarray]) -> list[np.ndarray]:
        white = np.concatenate([part.T.ravel() for part in parts])[:, None]
        drawn = self._drawn(white, np.random.default_rng(1))
        return [drawn[own.T, 0] for own in self.numbers]

    def variances(self, groupings: Sequence[Grouping]) -> np.ndarray:
        z = assembled(self.numbers, groupings)
        at = z.indices.reshape(z.shape[0], -1)
        rows = np.broadcast_to(np.arange(len(at))[:, None], at.shape)
        scaled = (z @ self.scale)[rows.ravel(), at.ravel()].reshape(at.shape)
        out = np.square(scaled).sum(axis=1)
        for a, b in zip(*np.triu_indices(at.shape[1], 1), strict=True):
            out -= 2 * scaled[:, a] * scaled[:, b] * self.excess[at[:, a], at[:, b]]
        for some in np.split(self._draws, DRAWS // DRAWS_AT_ONCE, axis=1):
            out += np.square(z @ some).sum(axis=1) / DRAWS
        return out

    def _drawn(self, white: np.ndarray, random: np.random.Generator) -> np.ndarray:
        noise = self.z.T @ random.normal(size=(self.z.shape[0], white.shape[1]))
        return self.solve(white + self.spread.T @ noise, ROUGHLY)

    @cached_property
    def _draws(self) -> np.ndarray:
        """Of each level's mean given the other factors' effects: size × draws."""
        random, shape = np.random.default_rng(0), (self.z.shape[1], DRAWS_AT_ONCE)
        drawn = np.hstack(
            [self._drawn(random.normal(size=shape), random) for _ in range(DRAWS // DRAWS_AT_ONCE)]
        )
        unscale = _block_diagonal([own.transpose(0, 2, 1) for own in self.factors])
        return self.scale @ (self.excess @ (unscale @ drawn))


def _probe_columns(numbers: np.ndarray, size: int) -> np.ndarray:
    """For each of a factor's effects in turn, some probes of its levels: size × (k × probes)."""
    levels, k = numbers.shape
    vectors = probes(levels, max(PROBES, PROBED_LEVELS // levels))
    out = np.zeros((size, k, len(vectors)))
    for effect in range(k):
        out[numbers[:, effect], effect] = vectors.T
    return out.reshape(size, -1)


def _block_diagonal(parts: Sequence[np.ndarray]) -> sparse.csr_array:
    """From levels × k × k for each factor."""
    each = [sparse.bsr_array((np.array(own), np.arange(len(own)), np.arange(len(own) + 1))) for own in parts]
    return sparse.block_diag(each, format="csr")


def _squares(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", vectors, vectors)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Zero for a column that has finished."""
    return above / np.where(below > 1e-280, below, np.inf)
