"""The summary of a lasso fit."""

import numpy as np

from abline.models.glm.response import success_level
from abline.models.lasso.fit import LassoFit
from abline.results.document import Block, Text
from abline.results.wording import listing, number


def blocks(fit: LassoFit) -> list[Block]:
    model, names, design = fit.model, fit.estimates.names, fit.sample.design
    found, gaussian = (
        {name: number(value) for name, value in fit.statistics().items()},
        model.family == "gaussian",
    )
    shown = (fit.estimates.values != 0) | (np.arange(len(names)) < design.layout.intercept)
    mix = "" if model.l1_ratio == 1 else f",  L1 ratio: {found['l1_ratio']}"
    lines = [
        f"Penalty: {found['penalty']}{mix},  Slopes kept: {len(fit.selected):,} of "
        f"{len(names) - design.layout.intercept:,}",
        f"R-squared: {found['r2']}" if gaussian else f"Share of deviance explained: {found['pseudo_r2']}",
    ]
    if zero := [names[place] for place in np.flatnonzero(~shown)]:
        lines.insert(0, f"Shrunk to zero: {listing(zero, most=20)}")
    if fit.searched:
        lines += [
            f"Cross-validated {error_name(fit)}: {found['cv_error']} (SE {found['cv_std_error']})",
            f"Folds: {fit.searched.folds}, of {'rows' if model.cluster is None else 'whole clusters'}",
            f"Penalty of least error: {found['penalty_min']},  "
            f"Largest within one standard error: {found['penalty_1se']}",
        ]
    if level := success_level(design):
        lines.append(f"The probability is that of {design.response} = {level}.")
    return [fit.estimates.summary_table(rows=np.flatnonzero(shown).tolist()), Text("\n".join(lines))]


def error_name(fit: LassoFit) -> str:
    return "mean squared error" if fit.model.family == "gaussian" else "mean deviance"
