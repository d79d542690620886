"""Covariances that allow for unequal variances or serial correlation.

In the fit's orthonormal coordinates the bread is the identity, so each is a square root of its meat.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.estimates import Estimates, square_root
from abline.inference.working import Meat, ScoresOf
from abline.results.errors import AblineError, require_count
from abline.results.remark import Remark
from abline.results.wording import count, listing

MOST_LAGS = 2000

Sandwiched = tuple[Estimates, list[Remark]]


def heteroscedastic(estimates: Estimates, sample: Sample, scores: ScoresOf, kind: str) -> Sandwiched:
    """HC0 to HC3, as `sandwich::vcovHC`."""
    basis, rows = estimates.basis, sample.census.used

    def parts(batch: Batch) -> Meat:
        meat = scores(batch).meat(basis, kind, rows)
        return meat._replace(alone=batch.positions[list(meat.alone)].tolist())

    meat, unwhitened, blind, alone = sample.total(parts)
    if np.ndim(unwhitened):
        meat = basis.whitener.T @ unwhitened @ basis.whitener
    new = estimates.sandwiched(square_root(meat), f"{kind} standard errors")
    if not alone:
        return new, []
    values, vectors = np.linalg.eigh(blind)
    new = replace(new, blind=vectors[:, values > 0.5])
    lost = np.array(new.names)[np.isnan(new.se) & ~np.isnan(new.values)].tolist()
    names = listing(sample.source.row_names(alone))
    subject = f"Row {names} has" if len(alone) == 1 else f"Rows {names} have"
    text = f"{subject} leverage 1, so {kind} is undefined for {listing(lost)}, which no other row informs."
    return new, [Remark.warning("unit_leverage", text, rows=alone, terms=lost)]


@dataclass(frozen=True)
class _Run:
    """The meat of consecutive rows, and the scores at each end that extend into neighbouring runs."""

    meat: np.ndarray
    head: np.ndarray
    tail: np.ndarray


def newey_west(estimates: Estimates, sample: Sample, scores: ScoresOf, lags: int | None) -> Estimates:
    """Bartlett weights over the usable rows in their order, without prewhitening or small-sample factor."""
    basis, rows = estimates.basis, sample.census.used
    last_lag = min(int(4 * (rows / 100) ** (2 / 9)), rows - 1) if lags is None else lags
    require_count("lags", last_lag, least=0)
    if last_lag > min(rows - 1, MOST_LAGS):
        raise AblineError(
            f"lags is {last_lag:,}, but it must be below the number of rows and at most {MOST_LAGS:,}."
        )

    def run(batch: Batch) -> _Run:
        terms = np.vstack([block for _, block in scores(batch).blocks(basis)])
        # The Bartlett kernel is the overlap of two windows, so the meat is that of the moving sums.
        running = np.cumsum(np.pad(terms, ((last_lag + 1, last_lag), (0, 0))), axis=0)
        windows = running[last_lag + 1 :] - running[: -last_lag - 1]
        return _Run(windows.T @ windows / (last_lag + 1), terms[:last_lag].copy(), _last(terms, last_lag))

    def joined(a: _Run, b: _Run) -> _Run:
        distance = np.arange(len(a.tail), 0, -1)[:, None] + np.arange(len(b.head))
        across = a.tail.T @ np.maximum(1 - distance / (last_lag + 1), 0) @ b.head
        head, tail = np.vstack([a.head, b.head])[:last_lag], _last(np.vstack([a.tail, b.tail]), last_lag)
        return _Run(a.meat + b.meat + across + across.T, head, tail)

    label = f"Newey–West standard errors, {count(last_lag, 'lag')}"
    return estimates.sandwiched(square_root(sample.reduce(run, joined).meat), label)


def _last(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[max(len(rows) - count, 0) :].copy()
