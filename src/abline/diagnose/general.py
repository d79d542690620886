"""The checks that need no residuals, and so suit every family."""

from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from abline.diagnose.mends import whole_call
from abline.formula.design import RESPONSE
from abline.formula.layout import INTERCEPT, Term
from abline.inference.vif import inflation_among
from abline.models.fit import Fit, ResponseFit
from abline.models.model import SHARED_OPTIONS
from abline.results.errors import AblineError
from abline.results.finding import Finding, Mend
from abline.results.wording import count, listing, number

if TYPE_CHECKING:
    from abline.models.maximum_likelihood import LikelihoodFit

INFLATION = 10.0
PRECISE_ANYWAY = 10.0  # |t|
MISSING_SHARE = 0.10

MOST_SEPARATED = 1000  # rows that a finding lists


def skipped(code: str, reason: str) -> Finding:
    return Finding(code, "skipped", "none", reason)


def collinearity(fit: ResponseFit) -> Finding:
    """Among the predictors themselves: that x resembles x² or x:g does no harm."""
    try:
        layout = fit.term_layout("terms")
    except AblineError:
        return skipped("collinearity", "The coefficients do not belong to the terms of one formula.")
    if fit.estimates.basis.aliases:
        return _aliasing(fit)
    method, threshold = "variance inflation factor, per degree of freedom", f"it is {INFLATION:g} or more"
    predictors: dict[frozenset[str], list[Term]] = {}
    for term in layout.terms:
        if len(term.variables) == 1:
            predictors.setdefault(frozenset(fit.sample.design.columns_of(*term.variables)), []).append(term)
    if len(predictors) < 2:
        return Finding("collinearity", "clear", method, "There are not two predictors to confuse.", threshold)
    groups = list(predictors.values())
    columns = [[column for term in terms for column in term.columns] for terms in groups]
    factors = inflation_among(fit.span()[1].root, layout, columns) ** (1 / np.array([*map(len, columns)]))
    worst, high = float(factors.max()), [k for k in np.argsort(-factors) if factors[k] >= INFLATION]
    with np.errstate(divide="ignore", invalid="ignore"):
        sure = np.abs(fit.estimates.values / fit.estimates.se) > PRECISE_ANYWAY
    if all(sure[fit.estimates.of_columns(columns[k])].all() for k in high):
        message = f"The largest variance inflation factor is {number(worst, 3)}"
        if len(layout.terms) > len(groups):
            message += ", not counting powers and interactions"
        message += ", but the coefficients are precise all the same." if high else "."
        return Finding("collinearity", "clear", method, message, threshold, worst)
    terms = [term.label for k in high for term in groups[k]]
    return Finding(
        "collinearity",
        "concern",
        method,
        f"{listing(terms)} {'is' if len(terms) == 1 else 'are'} largely predictable from the other "
        f"predictors, which makes standard errors up to {number(worst**0.5, 2)} times as large. The separate "
        "coefficients are unstable, and a real effect can look like none; predictions within the data are "
        "not harmed.",
        threshold,
        worst,
        terms=terms,
        remedy="Test them jointly with fit.test. Leaving one out would change what the others' coefficients "
        "mean, and can bias them. To see the inflation of each:",
        mend="fit.vif()",
    )


def _aliasing(fit: Fit) -> Finding:
    kept, names = fit.estimates.basis.kept, fit.estimates.names
    terms = [
        term
        for term in fit.sample.design.layout.terms
        if not kept[fit.estimates.of_columns(term.columns)].all()
    ]
    return Finding(
        "collinearity",
        "concern",
        "exact linear dependence",
        f"The data cannot tell {listing(np.array(names)[~kept])} from the other columns, so the coefficients "
        "of those columns take in its effect.",
        "any column is aliased",
        np.inf,
        terms=[term.label for term in terms],
        remedy="Only data in which they vary apart can separate their effects; predictions for rows like "
        "these are not harmed. To see what each is a combination of:",
        mend="fit.summary()",
    )


def missing_rows(fit: Fit) -> Finding:
    census, design = fit.sample.census, fit.sample.design
    missing = census.missing + census.missing_repeats
    share = missing / (census.used + missing)
    method, threshold = "share of rows lost to missing values", f"it is {MISSING_SHARE:.0%} or more"
    columns = listing(f"{name} in {rows:,}" for name, rows in census.missing_by_column.most_common())
    of_all = f"{share:.0%} by frequency" if census.repeats else f"{share:.0%}"
    lost = f"{count(census.missing, 'row')} ({of_all}) had missing values and went unused: {columns}."
    if share < MISSING_SHARE:
        return Finding(
            "missing_rows", "clear", method, lost if share else "No row is lost.", threshold, share
        )
    response = design.columns_of(RESPONSE) if RESPONSE in design.variables else []
    call: Mend | str
    advice, call = "See what the missing rows have in common:", "ab.missing(data)"
    plain = not (fit.options().keys() & set(SHARED_OPTIONS) or fit.omitted) and fit.sample.source.in_memory
    if plain and set(census.missing_by_column) - set(response):
        advice = "Look at the pattern with ab.missing(data), and use those rows by multiple imputation:"
        call = replace(whole_call(fit, fit.verb), imputed=True)
    return Finding(
        "missing_rows",
        "concern",
        method,
        f"{lost} That widens the intervals by about {(1 - share) ** -0.5 - 1:.0%}, and biases the estimates "
        "if being missing has to do with the response.",
        threshold,
        share,
        terms=list(census.missing_by_column),
        remedy=advice,
        mend=call,
    )


def separation(fit: "LikelihoodFit") -> Finding:
    method, threshold = "linear programming", "any row is predicted perfectly"
    remark = next((remark for remark in fit.remarks if remark.code == "separation"), None)
    if remark is None:
        if not fit.estimation.converged:
            return skipped("separation", "The fit did not converge.")
        return Finding(
            "separation", "clear", method, "No term predicts the response perfectly.", threshold, 0.0
        )
    terms = cast(list[str], remark.values["terms"])
    parts = fit.sample.map(
        lambda batch: batch.positions[fit.separated(batch)][:MOST_SEPARATED], repeated=False
    )
    advice = (
        "See if a predictor is a consequence of the response. Otherwise merge rare levels, test the term by "
        "likelihood ratio, or gather more rows:"
    )
    return Finding(
        "separation",
        "concern",
        method,
        str(remark.values["story"]),
        threshold,
        float(fit.separation.rows if fit.separation else fit.sample.census.used),
        rows=np.concatenate(list(parts))[:MOST_SEPARATED].tolist(),
        terms=terms,
        remedy="Gather rows with the other outcome. To see the fit as it is:"
        if terms == [INTERCEPT]
        else advice,
        mend="fit.summary()" if terms == [INTERCEPT] else "fit.anova(2)",
    )
