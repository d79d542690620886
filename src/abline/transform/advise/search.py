"""For each scale of the response, the right side whose held-out likelihood best repays its price."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from abline.data.columns import Column
from abline.formula.design import Batch
from abline.numerics.least_squares import solve_matrix
from abline.numerics.matrix import Matrix
from abline.results.errors import AblineError
from abline.transform.advise.evidence import ALONE, EXACT, Residuals, directions
from abline.transform.advise.scales import Scale, scales_of
from abline.transform.advise.shapes import Shape, Shapes, Term

PRICED_FOR_ROWS = 1000  # with more, prices rise in proportion, so that a change must matter as well as show
MOST_SWEEPS = 6
SCALES_PURSUED = 3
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

    def __init__(
        self, batch: Batch, columns: Mapping[str, Column], y: np.ndarray, chosen: np.ndarray
    ) -> None:
        self.chosen, self.scales = chosen, scales_of(batch, y, chosen)
        self.shapes, some = Shapes(batch, columns, chosen), batch.take(chosen)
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

    def run(self) -> list[Candidate]:
        """The best for each scale, best first. After one sweep only the likeliest scales are pursued."""
        found = _ranked(self._sweep(self.candidate(scale, Shape())) for scale in self.scales)
        for place, current in enumerate(found):
            if place < SCALES_PURSUED or current.scale is self.scales[0]:
                for _ in range(MOST_SWEEPS * (current.shape != Shape())):
                    previous, current = current, self._sweep(current)
                    if current.shape == previous.shape:
                        break
                found[place] = current
        return _ranked(found)

    def candidate(self, scale: Scale, shape: Shape) -> Candidate:
        residuals = self._starts[scale].after(self._span(self._terms(shape), shape))
        # The Jacobian of the scale, of the weights, and of the division that keeps squares in range.
        slopes = (scale.log_slopes + np.log(self.roots / np.abs(scale.values).max()))[self.scored]
        formula = f"{scale.text} ~ {self.shapes.written(shape)}"
        price = self.markup * (scale.price + self.shapes.price(shape))
        return Candidate(
            scale, shape, formula, residuals.log_densities(self.scored) + slopes, price, residuals
        )

    def _sweep(self, current: Candidate) -> Candidate:
        """Give each variable its best form, the most improvable first; then add and remove interactions."""
        scale, shape = current.scale, current.shape
        merits = {key: self._best_form(scale, shape, key) for key in self.shapes.forms}
        for key in sorted(merits, key=lambda key: -merits[key][0]):
            if merits[key][1] != current.shape:
                shape = self._best_form(scale, shape, key)[1]
        shape = self._with_interactions(scale, shape)
        for pair in sorted(shape.added):
            shape = max((self.candidate(scale, s) for s in (shape.toggled(pair), shape)), key=_merit).shape
        return max(current, self.candidate(scale, shape), key=_merit)

    def _best_form(self, scale: Scale, shape: Shape, key: str) -> tuple[float, Shape]:
        terms = self._terms(shape)
        known = self._span([term for term in terms if key not in term], shape)
        rest, own = self._starts[scale].after(known), [term for term in terms if key in term]
        options = [shape.reformed(key, text) for text in (key, *self.shapes.forms[key])]
        merits = [self._merit(rest.after(self._span(own, option, known)), option) for option in options]
        return max(merits), options[int(np.argmax(merits))]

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


def _ranked(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=_merit, reverse=True)
