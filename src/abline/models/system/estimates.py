"""A system's estimates, scores and predictions, each made of its equations'."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from abline.formula.design import Batch, Design
from abline.inference.estimates import Estimates
from abline.inference.working import UNIT_LEVERAGE, Meat, Terms
from abline.models.predictor import Predictor
from abline.models.system.equations import Equation
from abline.models.system.joint import Joint, Parts, correlations
from abline.numerics.solution import Basis
from abline.results.errors import AblineError


@dataclass(frozen=True, eq=False, kw_only=True)
class SystemEstimates(Estimates):
    """`columns` are the coefficients of each equation, and `df_system` is the residual df of them all."""

    columns: Sequence[slice]
    df_system: int

    def denominator_df(self, contrasts: np.ndarray) -> float:
        """One equation's own if the contrasts keep to it, and otherwise the system's."""
        if self.freedom is not None or not isinstance(self.df, np.ndarray):
            return super().denominator_df(contrasts)
        involved = [columns for columns in self.columns if contrasts[:, columns].any()]
        return float(self.df[involved[0].start] if len(involved) == 1 else self.df_system)


@dataclass(frozen=True)
class SystemScores:
    """A row's scores are summed over the equations, whose errors may then be correlated in any way."""

    parts: Parts
    joint: Joint
    batch: Batch

    def blocks(self, basis: Basis) -> Iterator[tuple[slice, np.ndarray]]:
        yield slice(None), self._scores("HC0", 0)

    def meat(self, basis: Basis, kind: str, rows: int) -> Meat:
        scores = self._scores(kind, rows)
        return Meat(scores.T @ scores)

    def terms(self, basis: Basis) -> Terms:
        projected, residuals = self._columns()
        left = np.stack([projected[:, span] @ self.joint.root[span] for span in self.parts.spans], axis=1)
        return Terms(residuals @ self.joint.weighting, left, self.joint.weighting @ left)

    def _columns(self) -> tuple[np.ndarray, np.ndarray]:
        """The projected predictors, and the system's residuals."""
        projected, actual, residuals = self.parts.columns(self.batch)
        shifts = [actual[:, span] @ self.joint.shift[span] for span in self.parts.spans]
        return projected, residuals - np.column_stack(shifts)

    def _scores(self, kind: str, rows: int) -> np.ndarray:
        """Each equation has its own leverages and degrees of freedom."""
        parts, joint = self.parts, self.joint
        projected, residuals = self._columns()
        if kind == "HC1":
            residuals *= np.sqrt(rows / (rows - parts.ranks))
        elif kind != "HC0":
            leverage = np.column_stack([np.square(projected[:, span]).sum(axis=1) for span in parts.spans])
            if (leverage > UNIT_LEVERAGE).any():
                raise AblineError(f"A row has leverage 1, so {kind} is undefined. Use HC0 or HC1.")
            residuals /= (1 - leverage) ** (0.5 if kind == "HC2" else 1.0)
        return (projected * (residuals @ joint.weighting)[:, parts.owner]) @ joint.root


@dataclass(frozen=True, eq=False, kw_only=True)
class SystemPredictor(Predictor):
    """A column for each equation. `equations` are their own predictors."""

    parts: Sequence[Equation]
    equations: Sequence[Predictor]
    columns: Sequence[slice]

    @cached_property
    def needs(self) -> Design:
        offsets = [key for equation in self.parts for key in equation.offsets]
        return self.design.for_prediction([equation.part for equation in self.parts], offsets)

    def predict(self, batch: Batch, beta: np.ndarray | None = None) -> np.ndarray:
        return np.hstack([own.predict(rows, part) for own, rows, part in self._each(batch, beta)])

    def pullback(self, batch: Batch, weights: np.ndarray, beta: np.ndarray | None = None) -> np.ndarray:
        each = enumerate(self._each(batch, beta))
        return np.concatenate([own.pullback(rows, weights[:, [k]], part) for k, (own, rows, part) in each])

    def estimable(self, batch: Batch) -> np.ndarray:
        return np.all([own.estimable(rows) for own, rows, _ in self._each(batch, None)], axis=0)

    def _each(
        self, batch: Batch, beta: np.ndarray | None
    ) -> Iterator[tuple[Predictor, Batch, np.ndarray | None]]:
        for own, columns in zip(self.equations, self.columns, strict=True):
            yield own, Batch(own.design, batch.values, batch.places), None if beta is None else beta[columns]


def system_loglik(parts: Parts, joint: Joint, rows: int) -> float:
    """With the covariance of the errors at its maximum, given the coefficients."""
    size = len(parts.equations)
    sign, log_determinant = np.linalg.slogdet(joint.products / rows)
    if sign <= 0 or np.linalg.eigvalsh(correlations(joint.products))[0] < 1e-11:
        return math.inf
    log_weights = getattr(parts.singles[0], "log_weights", 0.0)
    return float(size * log_weights - rows * (size * (math.log(2 * math.pi) + 1) + log_determinant)) / 2


def equation_estimates(whole: Estimates, parts: Parts, joint: Joint, place: int, columns: slice) -> Estimates:
    """One equation's part of the system's estimates, in that equation's own basis."""
    alone, span = parts.singles[place].estimates, parts.spans[place]
    entry, df = joint.root[span], np.broadcast_to(whole.df, len(whole.names))[columns]
    scale = np.linalg.norm(entry, 2)
    return replace(
        alone,
        values=whole.values[columns],
        centred=alone.centred + (alone.basis.whitener @ joint.shift[span, None])[:, 0],
        mixing=np.dot(entry, whole.mixing),
        blind=None if whole.blind is None else entry @ whole.blind / scale,
        df=df[0].item() if whole.freedom is None else df.copy(),
        freedom=None if whole.freedom is None else whole.freedom.through(entry),
        wishart=whole.wishart,
        covariance=whole.covariance,
        unknown=None if whole.unknown is None else whole.unknown[columns],
    )
