"""How a quantile fit describes itself."""

from abline.models.quantile.fit import QuantileFit
from abline.models.summary import residual_summary
from abline.results.document import Block, Text
from abline.results.wording import count, number


def blocks(fit: QuantileFit) -> list[Block]:
    found = fit.statistics()
    return [
        *residual_summary(fit.sample, fit.residual),
        fit.estimates.summary_table(),
        Text(
            f"Check loss: {number(fit.estimation.deviance)} on {count(found['df_residual'], 'degree')} of "
            "freedom,  "
            f"Pseudo R-squared: {number(found['pseudo_r2'])}"
        ),
    ]


def plain_words(fit: QuantileFit) -> list[str]:
    return [f"About {100 * fit.tau:g}% of the rows lie below the fitted {fit.predictor.estimand}."]
