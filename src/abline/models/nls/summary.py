"""How a nonlinear fit describes itself."""

import math

import numpy as np

from abline.models.nls.fit import NonlinearFit
from abline.models.nls.mixed_fit import NonlinearMixedFit
from abline.models.summary import likelihood_line, residual_error, residual_summary
from abline.results.document import Block, Text
from abline.results.table import Table
from abline.results.wording import count


def blocks(fit: NonlinearFit | NonlinearMixedFit) -> list[Block]:
    if isinstance(fit, NonlinearMixedFit):
        return _mixed_blocks(fit)
    sigma = Text(residual_error(math.sqrt(fit.dispersion), fit.estimation.df_residual))
    return [
        *residual_summary(fit.sample, fit.normalised_residual),
        fit.estimates.summary_table("Parameters"),
        sigma,
    ]


def _mixed_blocks(fit: NonlinearMixedFit) -> list[Block]:
    table, groups = fit.variance_components(), fit.effects.groups
    columns = {name: table[name] for name in table.columns[:3]}
    columns |= {name: table[name] for name in table.columns[3:] if not np.isnan(table[name]).all()}
    headers = {name: name.capitalize() for name in columns} | {
        "group": "Groups",
        "term": "Name",
        "sd": "Std.Dev.",
    }
    how = "" if fit.covariance.robust else ", with degrees of freedom corrected for few groups"
    return [
        Table(columns, title="Random effects", headers=headers, blank=""),
        Text(f"{count(fit.sample.census.used, 'row')}; {count(len(groups), 'level')} of {groups.name}."),
        fit.estimates.summary_table(f"Parameters{how}"),
        Text(likelihood_line(fit)),
    ]
