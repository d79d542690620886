"""Trial: a small regression in memory, on which the checks try their mends."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from abline.data.columns import Labels
from abline.diagnose.excerpt import Excerpt
from abline.formula.syntax import quoted
from abline.formula.values import Columns
from abline.inference.covariance import HAC
from abline.models.abilities import Response
from abline.models.fit import Fit, ResponseFit
from abline.models.linear import LinearFit
from abline.numerics.standardise import centred_within, standardised

MOST_COLUMNS = 300
MOST_PREDICTORS = 40
MOST_LEVELS, MOST_CODES = 30, 12
SWEEPS = 2
STRETCHES = 12  # of a series, each long enough to be nearly independent of the next


@dataclass(frozen=True)
class Subject:
    """What the checks know of each row of an excerpt."""

    fitted: np.ndarray
    numbers: Mapping[str, np.ndarray]  # the numeric predictors of one column
    factors: Mapping[str, np.ndarray]  # the codes of factors with few levels
    crossed: frozenset[frozenset[str]]  # the model's terms
    units: np.ndarray | None  # for a robust covariance: which rows it takes to depend on each other
    codes: tuple[str, ...]  # the numeric predictors that could be categories
    drawn: np.ndarray
    total: int
    effects: tuple[np.ndarray, ...] = ()  # the codes of absorbed factors, within which everything is judged


@dataclass(frozen=True)
class Trial:
    """The regression of `y` on `x` in the rows to `keep`, each times `scale`."""

    subject: Subject
    x: np.ndarray
    y: np.ndarray
    scale: np.ndarray
    keep: np.ndarray
    spent: int = field(default=0, kw_only=True)  # the fit's degrees of freedom that `x` does not account for

    def whitened(self, values: np.ndarray) -> np.ndarray:
        """Columns given for every row, in the kept rows and on the scale of one variance."""
        kept, scale = values[self.keep], self.scale[self.keep]
        for groups in self.subject.effects * SWEEPS:
            kept = np.apply_along_axis(centred_within, 0, kept, groups[self.keep], scale * scale)
        return (kept.T * scale).T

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
    predictors = dict(
        list(
            (
                fit.variables(batch)
                if isinstance(fit, Response)
                else {name: batch[name] for name in layout.kinds}
            ).items()
        )[:MOST_PREDICTORS]
    )
    numbers = {name: value for name, value in predictors.items() if not isinstance(value, Labels | Columns)}
    columns = {spelling: name for name in fit.sample.design.columns for spelling in (name, quoted(name))}
    plain = {columns[name] for name in numbers if name in columns}
    numbers = {
        name: own for name, own in numbers.items() if name in columns or not _made_from(fit, name) & plain
    }
    factors = {
        n: v.codes for n, v in predictors.items() if isinstance(v, Labels) and len(v.levels) <= MOST_LEVELS
    }
    crossed = frozenset(frozenset(term.variables) for term in layout.terms)
    crossed |= {frozenset([name]) for name in predictors if name not in layout.kinds}
    codes = tuple(
        name
        for name, values in numbers.items()
        if name in columns and not (values[:50] % 1).any()
        if 4 <= len(np.unique(values)) <= min(MOST_CODES, len(values) // 5)
    )
    absorbed, units = fit.sample.design.absorbed, units_of(fit, batch.positions)
    effects = tuple(absorbed.codes(batch.values)) if absorbed else ()
    return Subject(fitted, numbers, factors, crossed, units, codes, rows.drawn, rows.total, effects)


def _made_from(fit: Fit, name: str) -> set[str]:
    """The column that a variable such as I(x^2) is a function of, if it has only one."""
    design = fit.sample.design
    columns = design.columns_of(name) if name in design.variables else []
    return set(columns) if len(columns) == 1 else set()


def clusters_of(fit: Fit, positions: np.ndarray) -> list[np.ndarray]:
    """For each way in which the fit is clustered, the rows' clusters as numbers from 0."""
    by: Any = fit.covariance.arguments().get("cluster")
    ways = [] if by is None else by if isinstance(by, list | tuple) else [by]
    columns = [
        fit.sample.source.take(positions, [way])[way] if isinstance(way, str) else way[positions]
        for way in ways
    ]
    return [np.unique(column.as_labels().codes, return_inverse=True)[1] for column in columns]


def units_of(fit: Fit, positions: np.ndarray) -> np.ndarray | None:
    """Groups of rows that the fit's covariance takes for independent. None if it is the model's own."""
    if clusters := clusters_of(fit, positions):
        return min(clusters, key=np.max)
    if not isinstance(fit.covariance, HAC):
        return np.arange(len(positions)) if fit.covariance.robust else None
    name, times = fit.covariance.arguments().get("time"), positions
    if isinstance(name, str):
        times = fit.sample.source.take(positions, [name])[name].as_labels().tidied().codes
    return np.argsort(np.argsort(times, kind="stable")) * min(STRETCHES, len(times)) // len(times)


def trial_of(fit: ResponseFit, rows: Excerpt) -> Trial:
    """A linear fit is repeated exactly. Any other is stood in for by a regression of its residuals."""
    batch, layout, fitted = rows.batch, fit.sample.design.layout, fit.predictor.linear(rows.batch)
    subject = subject_of(fit, rows, fitted)
    ones, rank = np.ones(len(batch)), fit.estimates.basis.rank
    if isinstance(fit, LinearFit) and rank <= MOST_COLUMNS:
        scale = ones if batch.weights is None else np.sqrt(batch.weights)
        levels = sum(len(np.unique(codes[rows.drawn])) for codes in subject.effects)
        x, spent = fit.estimates.basis.whiten(batch.x), min(levels, fit.sample.design.absorbed_rank)
        return Trial(subject, x, fit.residual(batch), scale, rows.drawn, spent=spent)
    columns = list(
        batch.x.to_array().T if 0 < len(layout.names) <= MOST_COLUMNS else subject.numbers.values()
    )
    x = orthonormal(np.column_stack([ones, *map(standardised, [*columns, fitted])]))
    rank = round(rows.total - fit.statistics().get("df_residual", rows.total - rank))
    spent = max(rank - x.shape[1], 0) if rows.whole else 0
    return Trial(subject, x, fit.normalised_residual(batch), ones, rows.drawn, spent=spent)
