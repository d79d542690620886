"""Structure: the columns that could group a fit's rows, and the residuals that would show it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, cast

import numpy as np

from abline.data.columns import Column, Labels, Numbers
from abline.diagnose import patterns
from abline.diagnose.alike import Residuals, is_cut_from, nested
from abline.diagnose.case import Case
from abline.diagnose.excerpt import Excerpt
from abline.diagnose.trial import MOST_COLUMNS, Trial, clusters_of, subject_of
from abline.formula.design import MAIN, Batch
from abline.formula.syntax import quoted
from abline.inference.working import StackedWorking
from abline.models.abilities import Response, Scores
from abline.models.fit import Fit, ResponseFit
from abline.models.glm.fit import GlmFit
from abline.numerics.standardise import standardised

MOST_CURVES = 2
BLOCK = re.compile(r"block|blk|rep|replicate|batch", re.IGNORECASE)
IDENTIFIER = re.compile(r"((^|[^a-z])id|Id|ID)$")


@dataclass(frozen=True, eq=False)
class Grouping:
    """
    Attributes:
        columns: One column of the data, or two whose combinations are the groups.
        codes: From 0. A row without a value is a group of its own.
        role: `unused` by the model, a `fixed` factor of it, a `period` that it takes for a number, its
            `random` effects, or its `clusters`.
        values: The column as numbers, if it has an order.
        gaps: Whether some row has no value.
    """

    columns: tuple[str, ...]
    codes: np.ndarray
    role: Literal["unused", "fixed", "period", "random", "clusters"]
    values: np.ndarray | None = None
    gaps: bool = False

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @property
    def term(self) -> str:
        return ":".join(map(quoted, self.columns))

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes)

    @property
    def levels(self) -> int:
        return len(self.sizes)


@dataclass(frozen=True, eq=False)
class Structure:
    """Every array has an entry for each of the case's rows but those `set_aside`, as outliers are."""

    case: Case
    set_aside: Sequence[int] = ()

    @property
    def fit(self) -> Fit:
        return self.case.fit

    @cached_property
    def kept(self) -> np.ndarray:
        return np.flatnonzero(~np.isin(self.case.batch.positions, self.set_aside))

    @cached_property
    def batch(self) -> Batch:
        return self.case.batch.take(self.kept) if self.set_aside else self.case.batch

    @cached_property
    def columns(self) -> dict[str, Column]:
        """All but the response's."""
        return {
            name: column[self.kept]
            for name, column in self.case.columns.items()
            if name not in self.case.response_columns and name not in self.fit.sample.source.added
        }

    @cached_property
    def y(self) -> np.ndarray:
        return self.fit.observed(self.batch) if isinstance(self.fit, Response) else self.pearson[0]

    @cached_property
    def x(self) -> np.ndarray:
        """The model matrix, or none of it if it is wide."""
        narrow = 0 < len(self.fit.sample.design.layout.names) <= MOST_COLUMNS
        return self.batch.x.to_array() if narrow else np.empty((len(self.batch), 0))

    @cached_property
    def pearson(self) -> tuple[np.ndarray, np.ndarray]:
        """Residuals of one variance, and the roots of the weights that make them so."""
        fit, batch = self.fit, self.batch
        if isinstance(fit, GlmFit):
            working = fit.working(batch)
            return np.nan_to_num(working.pearson()), np.sqrt(np.maximum(working.weights, 1e-200))  # type: ignore[arg-type]
        if isinstance(fit, Response):
            scale = np.ones(len(batch)) if batch.weights is None else np.sqrt(batch.weights)
            return np.nan_to_num(fit.normalised_residual(batch)), scale
        stacked = cast(StackedWorking, fit.able(Scores).working(batch))
        part = list(fit.predictor.loss.parts).index(MAIN)  # type: ignore[union-attr]
        return stacked.scores[part], np.ones(len(batch))

    @cached_property
    def trial(self) -> Trial:
        fit, batch, (residual, scale) = cast(ResponseFit, self.fit), self.batch, self.pearson
        fitted = np.zeros(len(batch))
        if isinstance(fit, Response):
            fitted = fit.predictor.linear(batch) if isinstance(fit, GlmFit) else fit.mean(batch)
        fitted = np.nan_to_num(fitted, posinf=0, neginf=0)
        rows = Excerpt(batch, np.ones(len(batch), bool), self.case.rows.total)
        subject = subject_of(fit, rows, fitted)
        few = {name: codes for name, codes in subject.factors.items() if codes.max() < 4}
        x = np.column_stack([np.ones(len(batch)), *map(standardised, [*self.x.T, fitted])])
        return Trial(
            replace(subject, factors=few, units=None, codes=()), x, residual / scale, scale, rows.drawn
        )

    @cached_property
    def residuals(self) -> Residuals:
        return Residuals.of(self.pearson[0], self.trial.basis, self.trial.scale)

    @cached_property
    def straightened(self) -> Residuals:
        """Without any missing curve, which would make like rows of those near each other on it."""
        trial = self.trial
        for _ in range(MOST_CURVES):
            curve = "" if trial.exact else patterns.curvature(trial)
            if isinstance(curve, str) or not curve.matters or curve.mend is None:
                break
            trial = curve.mend(trial)
        return (
            self.residuals if trial is self.trial else Residuals.of(self.pearson[0], trial.basis, trial.scale)
        )

    @cached_property
    def allowed(self) -> list[Grouping]:
        """The groups that the fit allows for."""
        found = [
            Grouping(tuple(own.name.split(":")), _from_zero(own.numbers(self.batch)), "random")
            for own in getattr(self.fit, "groupings", ())
        ]
        names = self.case.cluster_names or ["the clusters"]
        clusters = clusters_of(self.fit, self.batch.positions)
        return found + [Grouping((n,), c, "clusters") for n, c in zip(names, clusters, strict=False)]

    @cached_property
    def candidates(self) -> list[Grouping]:
        """Columns of text, dates or whole numbers, whose values repeat. The model's own factors too."""
        design = self.fit.sample.design
        factors = design.columns_of(
            *(
                key
                for key, value in self.batch.values.items()
                if isinstance(value, Labels) and key in design.variables
            )
        )
        found: list[Grouping] = []
        for name, column in self.columns.items():
            if name in self.case.used and name not in factors:
                continue
            if (own := _grouping(name, column, name in self.case.used)) is None:
                continue
            if not any(_same(own, other) for other in found) and not self._restates_the_response(own):
                found.append(own)
        return found

    @cached_property
    def numbered_blocks(self) -> list[Grouping]:
        """Blocks of an experiment that the model takes for a quantity, because the file numbers them."""
        return [
            own
            for name, column in self.columns.items()
            if name in self.case.used and BLOCK.fullmatch(name) and (own := _grouping(name, column, True))
            if not any(_same(own, other) for other in self.candidates)
        ]

    def _restates_the_response(self, groups: Grouping) -> bool:
        if groups.values is not None and is_cut_from(_from_zero(self.y), groups.values):
            return True
        return is_cut_from(groups.codes, self.y)

    def is_allowed_for(self, groups: Grouping) -> bool:
        """Clusters allow for any groups within them, and random effects only for their own."""
        return any(
            nested(groups.codes, own.codes) if own.role == "clusters" else _same(groups, own)
            for own in self.allowed
        )


def _grouping(name: str, column: Column, used: bool) -> Grouping | None:
    missing = column.missing
    values: np.ndarray | None

    if isinstance(column, Numbers):
        values = column.values
        if column.unit == "number" and not used and (values[:50] % 1 > 0).any():
            return None
        codes = _from_zero(column.stored)
    else:
        codes = _from_zero(column.codes)
        values = column.codes * 1.0 if column.ordered and len(column.levels) <= 12 else None
    if missing.any():
        codes = _from_zero(np.where(missing, codes.max() + 1 + np.cumsum(missing), codes))
    repeats = len(codes) - (codes.max() + 1)
    share = 0.25 if isinstance(column, Labels) or IDENTIFIER.search(name) else 0.45  # measurements can tie
    if (
        codes.max() == 0
        or repeats < min(share * len(codes), 100 if len(codes) > 5000 else np.inf)
        or missing.mean() > 0.2
    ):
        return None
    if isinstance(column, Numbers) and _numbers_blocks(column.values):
        values = None
    values = None if values is None else np.nan_to_num(values)
    return Grouping((name,), codes, "fixed" if used else "unused", values, bool(missing.any()))


def _numbers_blocks(values: np.ndarray) -> bool:
    """Rows that run 1, 1, 2, 2, 2, 3 … are numbered, and not measured."""
    return bool(values[0] == 1 and values[-1] >= 8 and np.isin(np.diff(values), (0, 1)).all())


def _from_zero(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _same(a: Grouping, b: Grouping) -> bool:
    return a.levels == b.levels and nested(a.codes, b.codes)
