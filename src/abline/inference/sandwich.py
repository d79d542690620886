"""Covariances that allow for unequal variances.

In the fit's orthonormal coordinates the bread is the identity, so each sandwich is a square root of its meat.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.estimates import Estimates, square_root
from abline.inference.working import Meat, ScoresOf
from abline.results.remark import Remark
from abline.results.wording import listing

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
