"""Trial: a small regression in memory, on which the checks try their mends."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from abline.data.columns import Labels
from abline.diagnose.excerpt import Excerpt
from abline.formula.values import Columns
from abline.models.fit import ResponseFit
from abline.models.linear import LinearFit
from abline.numerics.standardise import standardised

MOST_COLUMNS = 300
MOST_PREDICTORS = 40
MOST_LEVELS = 30


@dataclass(frozen=True)
class Subject:
    """What the checks know of each row of an excerpt."""

    fitted: np.ndarray
    response: np.ndarray
    numbers: Mapping[str, np.ndarray]  # the numeric predictors of one column
    factors: Mapping[str, np.ndarray]  # the codes of factors with few levels
    crossed: frozenset[frozenset[str]]  # the model's terms
    follows: np.ndarray
    drawn: np.ndarray
    total: int


@dataclass(frozen=True)
class Trial:
    """The regression of `y` on `x` in the rows to `keep`, each times `scale`, with AR(1) errors."""

    subject: Subject
    x: np.ndarray
    y: np.ndarray
    scale: np.ndarray
    keep: np.ndarray
    rho: float = 0.0
    spent: int = field(default=0, kw_only=True)  # the fit's degrees of freedom that `x` does not account for

    def whitened(self, values: np.ndarray) -> np.ndarray:
        """Columns given for every row, in the kept rows and on the scale of independent errors."""
        kept = (values.T * self.scale).T[self.keep]
        if not self.rho:
            return kept
        stepped = kept - self.rho * np.roll(kept, 1, axis=0)
        return np.where(self.follows, stepped.T, np.sqrt(1 - self.rho**2) * kept.T).T

    @cached_property
    def follows(self) -> np.ndarray:
        follows = self.subject.follows[self.keep]
        follows[0] = False
        return follows

    @cached_property
    def basis(self) -> np.ndarray:
        return orthonormal(self.whitened(self.x))

    @cached_property
    def residual(self) -> np.ndarray:
        return self.residual_of(self.whitened(self.y))

    @cached_property
    def informative(self) -> np.ndarray:
        """Which kept rows have a residual that could be other than zero."""
        return self.room > 1e-8

    @cached_property
    def room(self) -> np.ndarray:
        return 1 - np.einsum("ij,ij->i", self.basis, self.basis)

    @cached_property
    def standard(self) -> np.ndarray:
        """The informative rows' residuals, with variance 1."""
        return self.residual[self.informative] / np.sqrt(self.room[self.informative] * self.rss / self.df)

    @property
    def rss(self) -> float:
        return float(self.residual @ self.residual)

    @property
    def rows(self) -> int:
        return len(self.residual)

    @property
    def df(self) -> int:
        return self.rows - self.basis.shape[1] - self.spent

    @property
    def exact(self) -> bool:
        return self.df < 2 or self.rss <= 1e-20 * float(np.square(self.y * self.scale).sum())

    def residual_of(self, whitened: np.ndarray) -> np.ndarray:
        return whitened - self.basis @ (self.basis.T @ whitened)


def orthonormal(columns: np.ndarray, floor: float = 1e-11) -> np.ndarray:
    """A basis for the span of columns of like size."""
    values, vectors = np.linalg.eigh(columns.T @ columns)
    present = values > floor * values.max(initial=0)
    return columns @ (vectors[:, present] / np.sqrt(values[present]))


def subject_of(fit: ResponseFit, rows: Excerpt, fitted: np.ndarray) -> Subject:
    batch, layout = rows.batch, fit.sample.design.layout
    predictors = dict(list(fit.variables(batch).items())[:MOST_PREDICTORS])
    numbers = {name: value for name, value in predictors.items() if not isinstance(value, Labels | Columns)}
    factors = {
        n: v.codes for n, v in predictors.items() if isinstance(v, Labels) and len(v.levels) <= MOST_LEVELS
    }
    crossed = frozenset(frozenset(term.variables) for term in layout.terms)
    crossed |= {frozenset([name]) for name in predictors if name not in layout.kinds}
    return Subject(
        fitted, fit.observed(batch), numbers, factors, crossed, rows.follows(), rows.drawn, rows.total
    )


def trial_of(fit: ResponseFit, rows: Excerpt) -> Trial:
    """A linear fit is repeated exactly. Any other is stood in for by a regression of its residuals."""
    batch, layout, fitted = rows.batch, fit.sample.design.layout, fit.predictor.linear(rows.batch)
    subject = subject_of(fit, rows, fitted)
    ones, rank = np.ones(len(batch)), fit.estimates.basis.rank
    if isinstance(fit, LinearFit) and rank <= MOST_COLUMNS:
        scale = ones if batch.weights is None else np.sqrt(batch.weights)
        return Trial(subject, fit.estimates.basis.whiten(batch.x), fit.residual(batch), scale, rows.drawn)
    columns = list(
        batch.x.to_array().T if 0 < len(layout.names) <= MOST_COLUMNS else subject.numbers.values()
    )
    x = orthonormal(np.column_stack([ones, *map(standardised, [*columns, fitted])]))
    rank = round(rows.total - fit.statistics().get("df_residual", rows.total - rank))
    spent = max(rank - x.shape[1], 0) if rows.whole else 0
    return Trial(subject, x, fit.normalised_residual(batch), ones, rows.drawn, spent=spent)
