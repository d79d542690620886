"""How a fit with zeros or limits describes itself."""

import math

from abline.formula.design import MAIN
from abline.likelihood.limited import ZERO, Hurdle, TwoPart
from abline.models.limited.fit import LimitedFit
from abline.models.summary import likelihood_line, ratio_blocks
from abline.results.document import Block, Text
from abline.results.wording import number


def blocks(fit: LimitedFit) -> list[Block]:
    found, loss, estimates, lines = fit.statistics(), fit.loss, fit.estimates, []
    shown: list[Block]
    if isinstance(loss, TwoPart):
        family, is_hurdle = loss.kernel.name.replace("_", " "), isinstance(loss, Hurdle)
        counts = f"Positive values: {'truncated ' if loss.discrete else ''}" if is_hurdle else "Counts: "
        zeros = "Log odds of a value above zero" if is_hurdle else "Log odds of an excess zero"
        shown = [
            estimates.summary_table(f"{counts}{family}, log link", fit.places(MAIN)),
            estimates.summary_table(zeros, fit.places(ZERO)),
            *ratio_blocks(fit.ratios()),
        ]
        piles = f"Zeros: {found['zeros']:,}, and {found['expected_zeros']:,.1f} expected"
    else:
        shown = [estimates.summary_table("Coefficients, for the response without its limits")]
        sides = zip(("left", "right"), loss.support, strict=True)
        piles = ",  ".join(
            f"At the {side} limit: {found[f'{side}_censored']:,}"
            for side, limit in sides
            if math.isfinite(limit)
        )
    if name := loss.ancillary:
        se = "" if math.isnan(found[f"{name}_se"]) else f", standard error {number(found[f'{name}_se'], 3)}"
        lines.append(f"{name.capitalize()}: {number(found[name])}{se}")
    return [*shown, Text("\n".join([*lines, f"Rows: {found['nobs']:,},  {piles}", likelihood_line(fit)]))]


def plain_words(fit: LimitedFit) -> list[str]:
    response, loss = fit.sample.design.response, fit.loss
    if isinstance(loss, Hurdle):
        size = f"{response} where it is above zero"
        if loss.discrete:
            size = "the counts before they are truncated at zero"
        meaning = (
            f"A positive zero_ coefficient makes it likelier that {response} is above zero. A count_ "
            f"coefficient is a change in the logarithm of the mean of {size}."
        )
    elif isinstance(loss, TwoPart):
        meaning = (
            f"A positive zero_ coefficient makes an excess zero likelier, and so lowers {response}. A count_ "
            "coefficient is a change in the logarithm of the mean of the other rows, which can be zero too."
        )
    else:
        meaning = (
            f"Each coefficient is a slope of {response} as it would be without its limits. The effect on "
            f"{response} as it is observed is smaller."
        )
    return [f"These effects are on {response} as it is observed. {meaning}"]
