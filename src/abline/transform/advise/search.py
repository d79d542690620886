"""For each scale of the response, the right side whose held-out likelihood best repays its price."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from abline.formula.design import Batch
from abline.numerics.least_squares import solve_matrix
from abline.numerics.matrix import Matrix
from abline.results.errors import AblineError
from abline.transform.advise.evidence import ALONE, EXACT, Residuals, directions
from abline.transform.advise.scales import Scale, scales_of
from abline.transform.advise.shapes import Shape, Shapes, Term

PRICED_FOR_ROWS = 1000  # with more, prices rise in proportion, so that a change must matter as well as show
MOST_SWEEPS = 6
MOST_PAIRS = 300
ROWS_A_COLUMN = 4
CACHE_CELLS = 30_000_000


@dataclass(frozen=True, eq=False)
class Candidate:
    """`densities` are the held-out log-likelihoods of the scored rows, on the scale of the base response."""

    scale: Scale
    shape: Shape
    formula: str
    densities: np.ndarray
    price: float
    residuals: Residuals

    @property
    def merit(self) -> float:
        return float(self.densities.sum()) - self.price


class Search:
    """Among the `chosen` rows of a batch. Terms that cannot change are factorised once, and projected out."""

    def __init__(self, batch: Batch, y: np.ndarray, chosen: np.ndarray, shapes: Shapes) -> None:
        self.batch, self.y, self.chosen, self.shapes = batch, y, chosen, shapes
        self.scales, some = scales_of(batch, y, chosen), batch.take(chosen)
        self.roots = np.ones(len(some)) if some.weights is None else np.sqrt(some.weights)
        self.markup = max(len(some) / PRICED_FOR_ROWS, 1.0)
        self.moving = [term for term in self.shapes.terms if self.shapes.forms.keys() & set(term)]
        self.fixed = self._fixed_directions(some)
        self._block = lru_cache(CACHE_CELLS // (8 * len(some)))(self._projected)
        self._starts = {scale: self._start(scale) for scale in self.scales}
        whole = self._starts[self.scales[0]].after(self._span(self.moving, Shape()))
        self.scored = np.flatnonzero(whole.leverage < 1 - ALONE)
        self.most_rank = max(whole.rank, len(some) // ROWS_A_COLUMN)
        if whole.df < 4:
            raise AblineError(
                f"{len(some)} rows are too few to judge changes to a model with {whole.rank} coefficients: "
                f"it takes at least {whole.rank + 5}."
            )
        self.given = self.candidate(self.scales[0], Shape())
        if not np.isfinite(self.given.merit):
            raise AblineError(
                f"{self.given.scale.text} has no slope at some values, so it cannot be compared with other "
                "scales. Put the column itself on the left."
            )

    def without(self, places: np.ndarray) -> Search:
        kept = np.delete(np.arange(len(self.chosen)), places)
        return Search(self.batch, self.y, self.chosen[kept], self.shapes.among(kept))

    def run(self) -> list[Candidate]:
        """The best for each scale, best first. A scale is pursued while it may yet take the lead."""
        found = {scale: self.candidate(scale, Shape()) for scale in self.scales}
        surveys = self._survey(self.scales, Shape())
        for _ in range(MOST_SWEEPS):
            before = dict(found)
            found |= {scale: self._sweep(found[scale], improvable) for scale, improvable in surveys.items()}
            lead = max(item.merit for item in found.values())
            surveys = {
                scale: self._survey([scale], item.shape)[scale]
                for scale, item in found.items()
                if item.shape != before[scale].shape and lead - item.merit < item.merit - before[scale].merit
            }
        return sorted(found.values(), key=_merit, reverse=True)

    def candidate(self, scale: Scale, shape: Shape) -> Candidate:
        residuals = self._starts[scale].after(self._span(self._terms(shape), shape))
        # The Jacobian of the scale, of the weights, and of the division that keeps squares in range.
        slopes = (scale.log_slopes + np.log(self.roots / np.abs(scale.values).max()))[self.scored]
        formula = f"{scale.text} ~ {self.shapes.written(shape)}"
        price = self.markup * (scale.price + self.shapes.price(shape))
        return Candidate(
            scale, shape, formula, residuals.log_densities(self.scored) + slopes, price, residuals
        )

    def basis(self, shape: Shape) -> np.ndarray:
        """Orthonormal rows that span the whole model."""
        return np.vstack([self.fixed, self._span(self._terms(shape), shape)])

    def _survey(self, scales: list[Scale], shape: Shape) -> dict[Scale, list[str]]:
        """For each scale, the variables that another form would improve, the most improvable first."""
        found = {key: self._best_forms(scales, shape, key) for key in self.shapes.forms}
        return {
            scale: sorted(
                (key for key in found if found[key][scale][1] != shape), key=lambda key: -found[key][scale][0]
            )
            for scale in scales
        }

    def _sweep(self, current: Candidate, improvable: list[str]) -> Candidate:
        """Give some variables their best forms in turn; then add and remove interactions."""
        scale, shape = current.scale, current.shape
        for key in improvable:
            shape = self._best_forms([scale], shape, key)[scale][1]
        shape = self._with_interactions(scale, shape)
        for pair in sorted(shape.added):
            shape = max((self.candidate(scale, s) for s in (shape.toggled(pair), shape)), key=_merit).shape
        return max(current, self.candidate(scale, shape), key=_merit)

    def _best_forms(self, scales: list[Scale], shape: Shape, key: str) -> dict[Scale, tuple[float, Shape]]:
        """The merit and shape with a variable's best form. All scales share the factorisations."""
        terms = self._terms(shape)
        known = self._span([term for term in terms if key not in term], shape)
        options = [shape.reformed(key, text) for text in (key, *self.shapes.forms[key])]
        spans = [self._span([term for term in terms if key in term], option, known) for option in options]
        best, leverage = {}, np.square(known).sum(axis=0)
        for scale in scales:
            rest = self._starts[scale].after(known, leverage)
            merits = [
                self._merit(rest.after(new), option) for new, option in zip(spans, options, strict=True)
            ]
            best[scale] = max(merits), options[int(np.argmax(merits))]
        return best

    def _with_interactions(self, scale: Scale, shape: Shape) -> Shape:
        known = self._span(self._terms(shape), shape)
        residuals = self._starts[scale].after(known)
        pairs = self._promising(shape, residuals)
        while pairs:
            standing, merits = self._merit(residuals, shape), {}
            for pair in pairs:
                merits[pair] = self._merit(
                    residuals.after(self._span([pair], shape, known)), shape.toggled(pair)
                )
            pairs = sorted((pair for pair in pairs if merits[pair] > standing), key=merits.__getitem__)
            if pairs:
                new = self._span(pairs[-1:], shape, known)
                known, residuals, shape = (
                    np.vstack([known, new]),
                    residuals.after(new),
                    shape.toggled(pairs.pop()),
                )
        return shape

    def _promising(self, shape: Shape, residuals: Residuals) -> list[Term]:
        """Among very many pairs, those whose products are most correlated with the residuals."""
        pairs = [pair for pair in self.shapes.pairs if pair not in shape.added]
        if len(pairs) <= MOST_PAIRS:
            return pairs
        keys = {key: place for place, key in enumerate(dict.fromkeys(key for pair in pairs for key in pair))}
        blocks = [self.shapes.columns((key,), shape) for key in keys]
        columns, starts = np.vstack(blocks), np.cumsum([0, *map(len, blocks[:-1])])
        sizes = np.square(columns * self.roots) @ np.square(columns).T
        gains = np.square((columns * (self.roots * residuals.values)) @ columns.T) / (sizes + 1e-300)
        gains = np.maximum.reduceat(np.maximum.reduceat(gains, starts, 0), starts, 1)
        return sorted(pairs, key=lambda pair: -gains[keys[pair[0]], keys[pair[1]]])[: MOST_PAIRS // 4]

    def _merit(self, residuals: Residuals, shape: Shape) -> float:
        """For comparisons on one scale."""
        if residuals.rank > self.most_rank:
            return -np.inf
        return float(residuals.log_densities(self.scored).sum()) - self.markup * self.shapes.price(shape)

    def _terms(self, shape: Shape) -> list[Term]:
        return [*self.moving, *sorted(shape.added)]

    def _span(self, terms: list[Term], shape: Shape, known: np.ndarray | None = None) -> np.ndarray:
        """The directions that some terms add to the fixed ones and to `known`."""
        blocks = [self._block(term, tuple(map(shape.form, term))) for term in terms]
        none = self.fixed[:0]
        return directions(np.vstack([none, *blocks]), none if known is None else known)

    def _projected(self, term: Term, texts: tuple[str, ...]) -> np.ndarray:
        columns = self.shapes.columns(term, Shape(frozenset(zip(term, texts, strict=True)))) * self.roots
        lengths = np.linalg.norm(columns, axis=1, keepdims=True)
        return directions(columns / np.where(lengths > 0, lengths, 1), self.fixed)

    def _fixed_directions(self, some: Batch) -> np.ndarray:
        terms = [term for term in self.shapes.terms if term not in self.moving]
        blocks = [
            np.ones((int(self.shapes.intercept), len(some))),
            *(self.shapes.columns(t, Shape()) for t in terms),
        ]
        matrix = Matrix.of(np.vstack(blocks).T, self.shapes.intercept)
        if not matrix.width:
            return blocks[0]
        values = self.scales[0].values
        basis = solve_matrix(matrix.beside(values / np.abs(values).max()), some.weights, tolerance=1e-9).basis
        return basis.whiten(matrix).T * self.roots

    def _start(self, scale: Scale) -> Residuals:
        values = (scale.values - self.shapes.intercept * scale.values.mean()) / np.abs(scale.values).max()
        values = values * self.roots
        floor = EXACT * float(values @ values) + 1e-30 * float(self.roots @ self.roots)
        return Residuals(values, np.zeros(len(values)), 0, floor).after(self.fixed)


def _merit(candidate: Candidate) -> float:
    return candidate.merit
