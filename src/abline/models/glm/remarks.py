"""What a generalised linear fit says about itself."""

import math

import numpy as np

from abline.formula.design import Design
from abline.formula.layout import INTERCEPT, Layout
from abline.formula.sample import Sample
from abline.models.glm.families import Binomial, Distribution, NegativeBinomial
from abline.models.glm.maximise import Maximum
from abline.models.glm.record import Record
from abline.models.glm.response import outcome, success_level
from abline.models.glm.separation import Separation
from abline.models.remarks import basis_warnings
from abline.results.wording import count, listing

FRACTIONAL = "Some counts are not whole numbers"


def notes(design: Design, distribution: Distribution, record: Record) -> list[str]:
    found = []
    if level := success_level(design):
        found.append(f"The model is for the probability that {design.response} is {level!r}.")
    if isinstance(distribution, NegativeBinomial) and math.isinf(distribution.theta) and record.converged:
        found.append(
            "The counts vary no more than Poisson counts, so θ is infinite and this is the Poisson fit."
        )
    return found


def warnings(sample: Sample, maximum: Maximum, record: Record) -> list[str]:
    design, distribution = sample.design, maximum.problem.distribution
    found = basis_warnings(design.layout.names, maximum.frame)
    if maximum.separation:
        found.append(f"{separation_story(sample, distribution, maximum.separation)} {SEPARATION_MEND}")
    if not record.converged:
        mend = "Raise max_iterations, or try" if record.iterations > record.max_iterations else "Try"
        found.append(
            f"The fit did not converge in {count(record.iterations - 1, 'iteration')}: these coefficients do "
            f"not maximise the likelihood, and have no standard errors. {mend} another link or a simpler "
            "model."
        )
    elif record.on_edge:
        other = "family='poisson' with vcov='HC0'" if distribution.link.name == "log" else "the default link"
        found.append(
            f"The best fit puts the mean of {count(record.on_edge, 'row')} on the edge of its range, where "
            f"standard errors do not hold, so they are NaN. Use {other}, or bootstrap()."
        )
    elif distribution.free_dispersion and not record.df_pearson:
        found.append("No degrees of freedom are left to estimate the dispersion, so there are no tests.")
    elif distribution.free_dispersion and record.exact:
        found.append(
            f"The model fits {design.response} exactly, so the standard errors are zero and the tests mean "
            "nothing."
        )
    if record.fractional:
        quasi = "quasibinomial" if isinstance(distribution, Binomial) else "quasipoisson"
        found.append(
            f"{FRACTIONAL}, so the {distribution.name} variance that these standard errors assume may not "
            f"hold. Use vcov='HC0' or family={quasi!r}."
        )
    return found


SEPARATION_MEND = (
    "Merge rare levels, or gather more rows; anova() gives likelihood-ratio tests, which still hold."
)


def separating_terms(layout: Layout, separation: Separation) -> list[str]:
    """The terms that every separating direction needs or, if none is, all that some direction uses."""
    limits = separation.coefficients(np.zeros(len(layout.names)))
    for involved in (np.isinf(limits), separation.unidentified):
        if terms := [term.label for term in layout.terms if involved[term.columns].any()]:
            return terms
    return [INTERCEPT]


def separation_story(sample: Sample, distribution: Distribution, separation: Separation) -> str:
    layout, response, rows = sample.design.layout, sample.design.response, sample.census.used
    names, limits = np.array(layout.names), separation.coefficients(np.zeros(len(layout.names)))
    terms, complete = separating_terms(layout, separation), separation.rows == rows
    kind = "complete" if complete else "quasi-complete"
    where = "every row" if complete else f"{separation.rows:,} of {count(rows, 'row')}"
    subject = f"{terms[0]} predicts" if len(terms) == 1 else f"{listing(terms)} together predict"
    what = f"{response} perfectly" if isinstance(distribution, Binomial) else f"that {response} is 0"
    cause = f"{subject} {what} in {where}"
    if complete and _one_outcome(sample):
        cause = f"{response} has the same outcome in every row"
    fates = [
        f"{listing(names[chosen])} {'is' if chosen.sum() == 1 else 'are'} {fate}"
        for chosen, fate in ((np.isinf(limits), "infinite"), (np.isnan(limits), "undetermined (NaN)"))
        if chosen.any()
    ]
    rest = " The other coefficients are estimated from the other rows." * (
        not complete and not separation.unidentified.all()
    )
    return f"There is {kind} separation: {cause}, so {', and '.join(fates)}.{rest}"


def _one_outcome(sample: Sample) -> bool:
    return sample.total(lambda batch: np.count_nonzero(outcome(batch).y)) in (0, sample.census.used)
