"""How a nonlinear fit describes itself."""

import math

from abline.models.nls.fit import NonlinearFit
from abline.models.summary import residual_error, residual_summary
from abline.results.document import Block, Text
from abline.results.wording import number


def blocks(fit: NonlinearFit) -> list[Block]:
    sigma = Text(residual_error(math.sqrt(fit.dispersion), fit.estimation.df_residual))
    return [
        *residual_summary(fit.sample, fit.normalised_residual),
        fit.estimates.summary_table("Parameters"),
        sigma,
    ]


def plain_words(fit: NonlinearFit) -> list[str]:
    tidy = fit.estimates.tidy()
    return [
        f"{name} is estimated at {number(value)} (95% interval {number(low)} to {number(high)})."
        for name, value, low, high in zip(
            *(tidy[column] for column in ("term", "estimate", "conf_low", "conf_high")), strict=True
        )
    ]
