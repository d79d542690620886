"""The Gaussian maximum-likelihood mean and covariance of incomplete rows, by EM over their patterns."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from abline.results.errors import AblineError
from abline.results.wording import count, listing

TOLERANCE = 1e-10  # on the change in one step of EM, in standard deviations
MOST_CYCLES = 1500
SINGULAR = 1e-9  # the least eigenvalue that counts, for variables of unit variance
NEARLY_SINGULAR = 1e-5  # with gaps, EM only creeps towards a singular limit, and stops short of it
BLOCK_CELLS = 1 << 21


@dataclass(frozen=True, eq=False)
class GaussianML:
    """The estimate, with divisor n.

    Attributes:
        loglik: Infinite if the covariance is singular.
        rows: How many rows have any value.
        warnings: What makes the estimate doubtful. The caller prints and raises them.
    """

    mean: np.ndarray
    cov: np.ndarray
    loglik: float
    rows: int
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Expectation:
    """The averages of x − μ and of its outer product, given what is observed, and the log-likelihood."""

    shift: np.ndarray
    scatter: np.ndarray
    loglik: float


@dataclass(frozen=True, eq=False)
class Patterns:
    """Rows grouped by which variables they have, a large group reduced to a few with the same moments.

    Attributes:
        observed: Patterns × variables, those with the fewest gaps first.
        counts: The rows of the data in each pattern.
        rows: With zero in the gaps, in order of `pattern`.
        weights: What a column of ones has become: 1 for a row of the data, √count for a group's mean and 0
            for the rows that carry its scatter.
    """

    observed: np.ndarray
    counts: np.ndarray
    rows: np.ndarray
    weights: np.ndarray
    pattern: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Patterns:
        """From rows × variables on a moderate scale, with NaN for missing. Empty rows are left out."""
        gaps, order, counts = group_rows(np.isnan(values))
        if len(gaps) and gaps[-1].all():
            gaps, order, counts = gaps[:-1], order[: -counts[-1]], counts[:-1]
        rows, pattern = np.nan_to_num(values[order], copy=False), np.repeat(np.arange(len(gaps)), counts)
        weights, kept, starts = np.ones(len(rows)), np.ones(len(rows), bool), np.cumsum(counts) - counts
        for k in np.flatnonzero(counts > 2 * (values.shape[1] + 1)):
            start, group = starts[k], rows[starts[k] : starts[k] + counts[k]]
            mean = group.mean(axis=0)
            reduced = np.vstack([math.sqrt(counts[k]) * mean, np.linalg.qr(group - mean, mode="r")])
            group[: len(reduced)] = reduced * ~gaps[k]
            weights[start], weights[start + 1 : start + len(reduced)] = math.sqrt(counts[k]), 0.0
            kept[start + len(reduced) : start + counts[k]] = False
        return cls(~gaps, counts, rows[kept], weights[kept], pattern[kept])

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    def means(self) -> Patterns:
        """One row a pattern: its mean, weighted by its size."""
        starts, root = np.searchsorted(self.pattern, np.arange(len(self.counts))), np.sqrt(self.counts)
        sums = np.add.reduceat(self.rows * self.weights[:, None], starts)
        return Patterns(self.observed, self.counts, sums / root[:, None], root, np.arange(len(root)))

    def expectation(self, mean: np.ndarray, cov: np.ndarray) -> Expectation:
        """The E step. Raises LinAlgError unless `cov` is positive definite."""
        root = np.linalg.cholesky(cov)
        whitener = np.linalg.inv(root)
        filled, unseen, log_det = self.filled(mean, whitener.T @ whitener)
        scatter, cells = filled.T @ filled, self.counts @ self.observed.sum(axis=1)
        log_det += 2 * self.size * np.log(root.diagonal()).sum()
        deviance = cells * math.log(2 * math.pi) + log_det + np.sum((whitener @ scatter) * whitener)
        return Expectation(self.weights @ filled / self.size, (scatter + unseen) / self.size, -deviance / 2)

    def filled(self, mean: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The rows about `mean` with their gaps' expectations; the gaps' total covariance; −Σ log det of it.

        Working from the precision matrix, a pattern costs the cube of its gaps, not of its variables.
        """
        width = len(mean)
        filled = (self.rows - self.weights[:, None] * mean) * self._present
        pull, unseen, log_det = filled @ precision, np.zeros(width * width), 0.0
        for patterns, rows, gaps in self._blocks:
            cells = gaps[:, :, None] * width + gaps[:, None, :]
            inner, own = precision.ravel()[cells], self.pattern[rows] - patterns.start
            covariance, counts = np.linalg.inv(inner), np.bincount(own, np.square(self.weights[rows]))
            log_det += counts @ np.linalg.slogdet(inner).logabsdet
            unseen += np.bincount(cells.ravel(), (covariance * counts[:, None, None]).ravel(), width * width)
            places = np.arange(rows.start, rows.stop)[:, None], gaps[own]
            filled[places] = -np.einsum("rij,rj->ri", covariance[own], pull[places])
        return filled, unseen.reshape(width, width), float(log_det)

    @cached_property
    def _present(self) -> np.ndarray:
        return self.observed[self.pattern]

    @cached_property
    def _blocks(self) -> list[tuple[slice, slice, np.ndarray]]:
        return list(self._with_equal_gaps())

    def _with_equal_gaps(self) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """Runs of rows with equally many gaps: their patterns, the rows, and the columns of the gaps."""
        lacking = (~self.observed).sum(axis=1)[self.pattern]
        start = int(np.searchsorted(lacking, 1))
        while start < len(lacking):
            gaps = int(lacking[start])
            stop = min(int(np.searchsorted(lacking, gaps, "right")), start + 1 + BLOCK_CELLS // gaps**2)
            patterns = slice(int(self.pattern[start]), int(self.pattern[stop - 1]) + 1)
            yield patterns, slice(start, stop), np.nonzero(~self.observed[patterns])[1].reshape(-1, gaps)
            start = stop


def group_rows(gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct rows of a boolean matrix, fewest true first; the order that groups them; their counts."""
    packed = np.packbits(gaps, axis=1)
    order = np.lexsort([*packed.T[::-1], gaps.sum(axis=1)])
    packed = packed[order]
    starts = np.flatnonzero(np.r_[True, (packed[1:] != packed[:-1]).any(axis=1)][: len(gaps)])
    return gaps[order[starts]], order, np.diff(starts, append=len(gaps))


def gaussian_ml(values: np.ndarray, names: Sequence[str], every_pair: bool = True) -> GaussianML:
    """Estimate from rows × variables with NaN for missing. The covariance is positive semi-definite.

    Args:
        values: Finite numbers and NaN.
        names: The variables, for messages.
        every_pair: Refuse variables that are never observed together. Otherwise their covariance is one of
            many that fit equally well.
    """
    present = ~np.isnan(values)
    _require_estimable(present, names, every_pair)
    low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    varies, rows = high > low, int(present.any(axis=1).sum())
    mean, cov = np.where(varies, np.nanmean(values, axis=0), low), np.zeros((len(names), len(names)))
    constant = [name for name, moves in zip(names, varies, strict=True) if not moves]
    warnings = [f"There is no variation in {listing(constant)}."] if constant else []
    if not varies.any():
        return GaussianML(mean, cov, math.inf, rows, tuple(warnings))
    varying, span = [name for name in names if name not in constant], (high - low)[varies]
    centred = values[:, varies] - mean[varies]
    scale = span * np.sqrt(np.nanmean(np.square(centred / span), axis=0))
    shift, spread, loglik = _maximise(Patterns.of(centred / scale), varying)
    if tied := _dependent(spread, varying, SINGULAR if present.all() else NEARLY_SINGULAR):
        warnings.append(
            f"The covariance is singular, or nearly: {listing(tied)} are linearly dependent, as far as the "
            "rows that have them can tell."
        )
    mean[varies] += scale * shift
    cov[np.ix_(varies, varies)] = spread * np.outer(scale, scale)
    unbounded = constant or _dependent(spread, varying, 100 * SINGULAR if tied else 0.0)
    loglik = math.inf if unbounded else loglik - float(present.sum(axis=0) @ np.log(scale))
    return GaussianML(mean, cov, loglik, rows, tuple(warnings))


def conditional_means(values: np.ndarray, mean: np.ndarray, cov: np.ndarray) -> np.ndarray:
    """The rows with each gap filled by its expectation, given the rest of the row."""
    scale = np.sqrt(np.where(cov.diagonal() > 0, cov.diagonal(), 1.0))
    gaps, order, counts = group_rows(np.isnan(values))
    rows, pattern = np.nan_to_num((values[order] - mean) / scale), np.repeat(np.arange(len(gaps)), counts)
    precision = np.linalg.inv(_invertible(cov / np.outer(scale, scale)))
    filled = np.empty_like(rows)
    filled[order] = Patterns(~gaps, counts, rows, np.ones(len(rows)), pattern).filled(0 * mean, precision)[0]
    return np.where(np.isnan(values), mean + scale * filled, values)


def never_together(present: np.ndarray, names: Sequence[str]) -> list[str]:
    """The pairs of variables, each with some values, that no row has both of."""
    kinds = group_rows(present)[0].astype(np.float32)
    together = kinds.T @ kinds
    apart = (together == 0) & np.outer(together.diagonal() > 0, together.diagonal() > 0)
    return [f"{names[a]} with {names[b]}" for a, b in np.argwhere(np.triu(apart))]


def _require_estimable(present: np.ndarray, names: Sequence[str], every_pair: bool) -> None:
    seen, labels = present.sum(axis=0), np.array(names, dtype=object)
    if not seen.all():
        raise AblineError(f"Every value of {listing(labels[seen == 0])} is missing. Leave that out.")
    if every_pair and (pairs := never_together(present, names)):
        raise AblineError(
            f"No row has {listing(pairs, last='or')}, so the data say nothing of their covariance. Leave out "
            "one of each pair."
        )
    rows = int(present.any(axis=1).sum())
    if (seen < rows).any() and rows <= len(names):
        raise AblineError(
            f"There are {len(names):,} columns ({listing(names)}) and only {count(rows, 'row')} with values. "
            "Maximum likelihood with missing values needs more rows than columns: use fewer columns."
        )
    if (few := (seen < rows) & (seen <= len(names))).any():
        raise AblineError(
            f"There are too few values of {listing(labels[few])}: with {count(len(names), 'column')}, "
            f"maximum likelihood needs at least {len(names) + 1} of each. Leave that out, or use fewer "
            "columns."
        )


def _maximise(patterns: Patterns, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray, float]:
    """EM with Varadhan and Roland's squared extrapolation. A state is the mean above the covariance."""

    def step(state: np.ndarray) -> tuple[np.ndarray, float]:
        found = patterns.expectation(state[0], _invertible(state[1:]))
        cov = found.scatter - np.outer(found.shift, found.shift)
        return np.vstack([state[0] + found.shift, (cov + cov.T) / 2]), found.loglik

    state, longest = np.eye(len(names) + 1, len(names), -1), 4.0
    for _ in range(MOST_CYCLES):
        first, loglik = step(state)
        change, least = first - state, np.linalg.eigvalsh(first[1:])[0]
        # Rounding in the E step grows with the condition number.
        if np.abs(change).max() < TOLERANCE + 4e-16 / max(least, SINGULAR):
            return first[0], first[1:], loglik
        second, loglik = step(first)
        bend = second - first - change
        length = float(
            np.clip(np.linalg.norm(change) / np.maximum(np.linalg.norm(bend), 1e-300), 1.0, longest)
        )
        leap, state = state + 2 * length * change + length**2 * bend, second
        if np.linalg.eigvalsh(leap[1:])[0] > 0 and (landing := step(leap))[1] >= loglik - 1e-12 * abs(loglik):
            state, longest = landing[0], longest * 4 if length == longest else longest
        else:
            longest = max(length / 4, 2.0)
    slowest = [names[k] for k in np.argsort(-np.abs(change).max(axis=0))[:2]]
    raise AblineError(
        f"Maximum likelihood did not converge: the data say too little about {listing(slowest)}. Leave out "
        "the columns with the fewest values."
    )


def _invertible(cov: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(cov)
    return cov if values[0] >= SINGULAR else (vectors * np.maximum(values, SINGULAR)) @ vectors.T


def _dependent(cov: np.ndarray, names: Sequence[str], least: float) -> list[str]:
    values, vectors = np.linalg.eigh(cov)
    shares = np.linalg.norm(vectors[:, values < least], axis=1)
    return [name for name, share in zip(names, shares, strict=True) if share > 1e-2]
