"""How a fit of several outcomes describes itself."""

import math

from abline.likelihood.categories import Cumulative
from abline.models.categories.fit import CategoryFit
from abline.models.summary import likelihood_line, ratio_blocks
from abline.results.document import Block, Text
from abline.results.table import Table
from abline.results.wording import listing, number


def blocks(fit: CategoryFit) -> list[Block]:
    found, loss, estimates = fit.statistics(), fit.predictor.loss, fit.estimates
    shares = [
        f"{name} ({share:.0%})"
        for name, share in zip(fit.outcomes, fit.totals / fit.totals.sum(), strict=True)
    ]
    shown: list[Block]
    if isinstance(loss, Cumulative):
        thresholds, slopes = fit.intercepts(), range(loss.outcomes - 1, len(estimates.names))
        cuts = estimates.summary_table("Thresholds", thresholds)  # that one is zero is no question
        shown = [Text(f"Outcomes, from the lowest: {listing(shares, most=12)}")]
        if slopes:
            shown.append(estimates.summary_table("Coefficients, positive for higher outcomes", slopes))
        shown.append(
            Table({name: cuts[name] for name in cuts.columns[:3]}, title="Thresholds", headers=cuts.headers)
        )
    else:
        shown = [
            Text(f"Outcomes: {listing(shares, most=12)}"),
            estimates.summary_table(f"Log odds against {fit.outcomes[0]}"),
        ]
    if not isinstance(loss, Cumulative) or loss.link.name == "logit":
        shown += ratio_blocks(fit.ratios())
    lines = [f"{likelihood_line(fit)},  Rows: {found['nobs']:,}"]
    if found["df"] and not math.isnan(found["statistic"]):
        test = fit.overall_test(found["null_deviance"])
        lines += [
            f"McFadden's R-squared: {number(found['pseudo_r2'], 3)}",
            f"{test.method} of all terms: {test.describe()}",
        ]
    return [*shown, Text("\n".join(lines))]
