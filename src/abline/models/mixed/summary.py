"""What a mixed model's summary says about its random effects."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from abline.formula.design import Batch
from abline.results.document import Block, Text
from abline.results.table import Table
from abline.results.wording import count

if TYPE_CHECKING:
    from abline.models.mixed.fit import MixedFit


def random_blocks(fit: MixedFit) -> list[Block]:
    table = fit.variance_components()
    columns = {
        "group": table["group"],
        "term": table["term"],
        "variance": table["sd"] ** 2,
        "sd": table["sd"],
    }
    correlations = [name for name in table.columns[3:] if not np.isnan(table[name]).all()]
    columns |= {name: table[name] for name in correlations}
    headers = {"group": "Groups", "term": "Name", "variance": "Variance", "sd": "Std.Dev."}
    headers |= {name: name.capitalize() for name in correlations}
    sizes = "; ".join(f"{count(len(groups), 'level')} of {groups.name}" for groups in fit.groupings)
    return [
        Table(columns, title="Random effects", headers=headers, blank=""),
        Text(f"{count(fit.sample.census.used, 'row')}; {sizes}."),
    ]


def variance_shares(fit: MixedFit) -> dict[str, float]:
    """Nakagawa and Schielzeth's R², with Johnson's (2014) mean over the rows for random slopes."""

    def parts(batch: Batch) -> np.ndarray:
        between = sum(fit.effects.variances(batch))
        within = np.ones(len(batch)) if batch.weights is None else 1 / batch.weights
        return np.array([fit.estimates.times(batch.x) / fit.sigma, between, within])

    rows = np.hstack(list(fit.sample.map(parts)))
    fixed, between, within = float(rows[0].var(ddof=1)), float(rows[1].mean()), float(rows[2].mean())
    total = fixed + between + within
    return {
        "r2_marginal": fixed / total,
        "r2_conditional": (fixed + between) / total,
        "icc": between / (between + within),
    }
