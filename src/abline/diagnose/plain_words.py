"""A fit in sentences, for readers who do not read tables of coefficients."""

import numpy as np

from abline.effects.words import sentences
from abline.models import registry
from abline.models.fit import Fit
from abline.results.wording import count, listing, number


def plain_words(fit: Fit) -> list[str]:
    effects = sentences(fit)
    words = [_overview(fit), *effects, *(registry.piece(fit.verb, "words")(fit) or ())]
    if effects:
        held = ", each with its other predictors held fixed" if len(effects) > 1 else ""
        if absorbed := getattr(fit.model, "absorb", None):
            held += f", and compare rows within the levels of {listing(absorbed.split(' + '))}"
        words.append(
            f"These describe the model{held}. They are causes only under assumptions that the data "
            "cannot check."
        )
    return words


def _overview(fit: Fit) -> str:
    found, response = fit.statistics(), fit.sample.design.response
    sentence = f"The model was fitted to {count(found['nobs'], 'row')}."
    if np.isfinite(found.get("r2", np.nan)) and found["r2"] >= 0 and fit.sample.design.layout.intercept:
        sentence += f" It accounts for {found['r2']:.0%} of the variation in {response}."
    if (
        fit.least_squares
        and np.isfinite(found.get("sigma", np.nan))
        and fit.sample.specification.weights is None
    ):
        sentence += f" In a typical row, {response} is about {number(found['sigma'], 3)} from its prediction."
    return sentence
