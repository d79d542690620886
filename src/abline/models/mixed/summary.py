"""The summary of a mixed model."""

import numpy as np

from abline.models.mixed.fit import MixedFit
from abline.models.mixed.grouped import GroupedFit
from abline.models.summary import likelihood_line, residual_summary
from abline.results.document import Block, Text
from abline.results.table import Table
from abline.results.wording import count


def random_blocks(fit: GroupedFit) -> list[Block]:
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


def plain_words(fit: GroupedFit) -> list[str] | None:
    if isinstance(fit, MixedFit):
        return None
    from abline.models.glmm import summary

    return summary.plain_words(fit)  # type: ignore[arg-type]


def blocks(fit: GroupedFit) -> list[Block]:
    if not isinstance(fit, MixedFit):
        from abline.models.glmm import summary

        return summary.blocks(fit)  # type: ignore[arg-type]
    title = (
        "Fixed effects" if fit.covariance.robust else "Fixed effects, with Satterthwaite’s degrees of freedom"
    )
    residuals = residual_summary(fit.sample, fit.scaled_residual, "Scaled residuals")
    return [
        *residuals,
        *random_blocks(fit),
        fit.estimates.summary_table(title),
        Text(likelihood_line(fit, "Restricted log-likelihood" if fit.reml else "Log-likelihood")),
    ]
