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
    what = fit.predictor.estimand
    return [
        f"The fit is the {what} of {fit.sample.design.response}: about {100 * fit.tau:g}% of rows lie "
        "below it.",
        f"A coefficient is the change in that {what}, not in the mean, for one more unit of its column "
        "with the others held fixed.",
    ]
