"""The checks of a mixed model: the usual ones on its residuals, and those of its groups."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from abline.diagnose import patterns
from abline.diagnose.bad_rows import distinct
from abline.diagnose.case import Case
from abline.diagnose.causes import MODERATE
from abline.diagnose.correlated import SERIAL_THRESHOLD, allowed_for, clustering, usual_findings
from abline.diagnose.general import skipped
from abline.diagnose.mends import Plot, Without, literal, refit, spelt
from abline.diagnose.symptoms import as_symptom
from abline.formula.design import Batch
from abline.formula.syntax import Name, quoted
from abline.models.mixed import scores
from abline.models.mixed.effects import Component
from abline.models.mixed.fit import MixedFit
from abline.models.mixed.grouped import GroupedFit
from abline.numerics import tails
from abline.numerics.shapiro_wilk import MOST_VALUES, shapiro_wilk
from abline.results.finding import Finding, Mend
from abline.results.wording import listing, number

LEAST_LEVELS, LEAST_FOR_SHAPE, LEAST_PAIRS = 5, 8, 20
MOST_FIXED_LEVELS = 2000
FAR_GROUP = 4.0  # robust standard deviations
HINT = 0.25
SHIFT = 1.0  # standard errors


def findings(fit: GroupedFit) -> list[Finding]:
    if not isinstance(fit, MixedFit):
        from abline.diagnose.families import glmm

        return glmm.findings(fit)  # type: ignore[arg-type]
    found, cleaned = usual_findings(fit, {}, fit.groupings[0].numbers)
    batch = cleaned.sample.collect("The checks")
    cause = "nonlinearity" if found["nonlinearity"].status == "concern" else ""
    found["autocorrelation"] = as_symptom(allowed_for(_serial_correlation(cleaned, batch), fit), cause)
    if by_level := _variances_by_level(fit, cleaned, found["heteroscedasticity"]):
        moderate = abs(found["outlier"].statistic) < MODERATE
        found["outlier"] = as_symptom(found["outlier"], "heteroscedasticity" if moderate else "")
        found["heteroscedasticity"] = by_level
    elif found["heteroscedasticity"].status == "concern":
        found["heteroscedasticity"] = _with_variance_advice(fit, found["heteroscedasticity"])
    shape = shape_of_effects(cleaned, batch, cleaned.effects.standardised)
    own = [_between_within(cleaned, batch), shape, few_groups(fit), singular(fit)]
    return sorted([*found.values(), *own], key=lambda finding: finding.status != "concern")


def _variances_by_level(fit: MixedFit, cleaned: MixedFit, spread: Finding) -> Finding | None:
    """The effects soak up much of a difference in spread, so a hint of one goes to a likelihood ratio."""
    design, name = fit.sample.design, str(spread.values.get("along", ""))
    if fit.covariance.robust or "variance" in fit.options() or not spread.p_value < HINT:
        return None
    if name not in design.layout.factors or not isinstance(design.variables[name], Name):
        return None
    case, mend = Case(cleaned), refit(fit, variance=design.columns_of(name)[0])
    if case.small is None or (other := case.tried(mend)) is None:
        return None
    statistic = case.small.estimation.deviance - other.estimation.deviance
    p_value = float(tails.chi_squared_tail(max(statistic, 0), len(design.layout.factors[name].levels) - 1))
    if p_value >= patterns.LEVEL or cast(float, spread.values["size"]) < patterns.SPREAD_RATIO:
        return None
    return replace(
        spread,
        status="concern",
        method="likelihood ratio of a variance for each level",
        message=f"The spread of the residuals differs with {name}, and the model gives all rows the same.",
        statistic=statistic,
        p_value=p_value,
        terms=[name],
        remedy="Give each level its variance:",
        mend=mend,
    )


def _with_variance_advice(fit: MixedFit, finding: Finding) -> Finding:
    if call := clustering(fit):
        return replace(finding, remedy="Use standard errors that allow for it:", mend=call)
    return replace(finding, remedy="Transform the response, or give weights=. See:", mend=Plot("residuals"))


def singular(fit: GroupedFit) -> Finding:
    method, threshold = "rank of each covariance matrix", "a variance is zero or a correlation is ±1"
    flat = [own for own in fit.effects.components() if own.singular]
    if not flat:
        return Finding(
            "singular", "clear", method, "Every variance component is inside its range.", threshold
        )
    if fit.covariance.robust:
        message = (
            f"On a boundary, {listing(own.boundary for own in flat)}. The clustered errors do not rest on "
            "that."
        )
        return Finding("singular", "clear", method, message, threshold)
    simpler = _simpler_formula(fit, flat[0])
    return Finding(
        "singular",
        "concern",
        method,
        "The random effects are richer than the data can support: "
        f"{listing(own.boundary for own in flat)}. The tests take that as known, so they may be a "
        "little too sure.",
        threshold,
        terms=list(dict.fromkeys(own.block.term.text for own in flat)),
        remedy="Keep the term if the design calls for it. Otherwise simplify:",
        mend=refit(fit, simpler) if "|" in simpler else _ungrouped(fit, simpler),
    )


def _ungrouped(fit: GroupedFit, formula: str) -> Mend:
    if isinstance(fit, MixedFit):
        return refit(fit, formula, "lm")
    family = fit.model.distribution  # type: ignore[attr-defined]
    link = None if family.link.name == family.links[0] else family.link.name
    return refit(fit, formula, "glm", family=family.name, link=link)


def _simpler_formula(fit: GroupedFit, component: Component) -> str:
    """Without the correlations of a singular term, or else without its slopes, or else without the term."""
    term = component.block.term
    layout, others = (
        fit.sample.design.layouts[term.text],
        [own.text for own in fit.parts.terms if own != term],
    )
    if component.rank and not layout.factors:
        others.append(replace(term, correlated=False).text)
    elif (
        not term.correlated
        and not layout.factors
        and len(layout.names) == layout.intercept + len(layout.terms) > 1
    ):
        kept = [name for name in layout.names[layout.intercept :] if name not in component.block.names]
        intercept = layout.intercept and layout.names[0] not in component.block.names
        others.append(f"({' + '.join([str(int(intercept)), *kept])} || {term.grouping})")
    elif layout.intercept and layout.terms:
        others.append(f"(1 | {term.grouping})")
    return spelt(fit, add=" + ".join(others))


def few_groups(fit: GroupedFit) -> Finding:
    fewest = min(fit.groupings, key=len)
    evidence = f"there are fewer than {LEAST_LEVELS}", float(len(fewest))
    if len(fewest) >= LEAST_LEVELS:
        message = f"Every grouping factor has at least {len(fewest):,} levels."
        return Finding("few_groups", "clear", "number of levels", message, *evidence)
    own = [term for term in fit.parts.terms if set(term.roles) == set(fewest.roles)]
    others = [term.text for term in fit.parts.terms if term not in own]
    formula = spelt(fit, add=" + ".join([_as_fixed(fit, fewest.roles), *others]))
    return Finding(
        "few_groups",
        "concern",
        "number of levels",
        f"{fewest.name} has only {len(fewest)} levels, so its variance is barely estimated, and so is the "
        "error of any coefficient that compares its levels.",
        *evidence,
        terms=[fewest.name],
        remedy="Unless you must generalise to other levels, make it a fixed effect:",
        mend=refit(fit, formula) if others else _ungrouped(fit, formula),
    )


def _as_fixed(fit: GroupedFit, roles: tuple[str, ...]) -> str:
    return ":".join(f"factor({fit.parts.roles[role].text})" for role in roles)


def _between_within(fit: MixedFit, batch: Batch) -> Finding:
    tried = scores.contextual_effects(fit, batch)
    if not tried:
        return skipped("between_within", "No numeric predictor varies both within and between groups.")
    method = "Mundlak's test of each predictor's group means, Bonferroni-adjusted"
    threshold = f"p < {patterns.LEVEL} and a coefficient would move by {SHIFT:g} standard error"
    worst = min(tried, key=lambda one: one.p_value)
    p_value = min(worst.p_value * len(tried), 1.0)
    message = "No slope was found to differ between groups and within them."
    clear = Finding("between_within", "clear", method, message, threshold, worst.statistic, p_value)
    if p_value >= patterns.LEVEL or abs(worst.within - fit.coef[worst.name]) < SHIFT * fit.se[worst.name]:
        return clear
    name, groups = worst.name, worst.groups
    call: Mend | str
    advice, call = f"Add each group's mean of {name} as a predictor, which separates the two slopes.", ""
    if (
        len(groups) <= MOST_FIXED_LEVELS
        and isinstance(fit.parts.roles[groups.roles[0]], Name)
        and not groups.roles[1:]
    ):
        within = refit(fit, f"{spelt(fit)} | {quoted(groups.name)}", "lm", cluster=groups.name)
        if Case(fit).tried(within):  # it fails if some predictor is a trait of the groups
            advice, call = f"{advice} Or compare rows within groups only:", within
    message = (
        f"The slope of {name} is {number(worst.within, 3)} within levels of {groups.name}, but "
        f"{number(worst.between, 3)} between them. The model takes the two to be equal, so its coefficient "
        f"of {number(fit.coef[name], 3)} is a blend that is neither."
    )
    return replace(clear, status="concern", message=message, terms=[name], remedy=advice, mend=call)


def shape_of_effects(
    fit: GroupedFit, batch: Batch, standardised: Callable[[int], dict[str, np.ndarray]]
) -> Finding:
    tried = []
    for place in range(len(fit.groupings)):
        for name, values in standardised(place).items():
            known = values[np.isfinite(values)]
            if len(known) >= LEAST_FOR_SHAPE and np.ptp(known) > 0:
                tried.append((*shapiro_wilk(known[:: -(-len(known) // MOST_VALUES)]), place, name, values))
    if not tried:
        return skipped("random_effects", "There are too few groups, or no variance, to show a distribution.")
    w, p_value, place, name, values = min(tried, key=lambda one: one[1])
    p_value, groups = min(p_value * len(tried), 1.0), fit.groupings[place]
    method = "Shapiro–Wilk tests of the standardised effects, Bonferroni-adjusted"
    threshold = f"p < {patterns.LEVEL} and W < {patterns.SHAPIRO_W}"
    clear = Finding(
        "random_effects",
        "clear",
        method,
        "No marked departure from normal effects was found.",
        threshold,
        w,
        p_value,
    )
    if p_value >= patterns.LEVEL or w >= patterns.SHAPIRO_W:
        return clear
    concern = replace(clear, status="concern", terms=[groups.name])
    distances = np.abs(values - np.nanmedian(values))
    far = np.flatnonzero(distances > FAR_GROUP * 1.4826 * np.nanmedian(distances))
    if not 0 < len(far) <= max(2, len(groups) // 50):
        message = (
            f"The effects of {groups.name} on {name} are not normal. The fixed effects hardly depend on "
            "that, but intervals for new groups do."
        )
        advice = "Look for a predictor that sets some groups apart, or transform the response:"
        return replace(
            concern, message=message, remedy=advice, mend=f'fit.plot("random_qq", by={literal(groups.name)})'
        )
    levels = np.array(groups.levels(fit.sample.design), dtype=object)[far]
    rows = distinct(batch.positions[np.isin(groups.numbers(batch), far)])
    message = (
        f"The effect on {name} is far from the rest for {groups.name} = {listing(levels)}, which inflates "
        "its variance."
    )
    advice = "Check whether those rows belong with the others. To leave them out:"
    return replace(concern, message=message, rows=rows, remedy=advice, mend=Without(rows, "random_effects"))


def _serial_correlation(fit: MixedFit, batch: Batch) -> Finding:
    size, pairs = scores.serial_correlation(fit, batch)
    if pairs < LEAST_PAIRS:
        return skipped("autocorrelation", "Too few rows follow another of the same groups.")
    p_value = float(tails.two_sided(size * np.sqrt(pairs), np.inf))
    method = "correlation of successive residuals within groups, less its expectation"
    message = "Successive rows of a group were not found more alike than the model says."
    clear = Finding("autocorrelation", "clear", method, message, SERIAL_THRESHOLD, size, p_value)
    if p_value >= patterns.LEVEL or abs(size) < patterns.CORRELATION:
        return clear
    call = clustering(fit)
    message = (
        f"The correlation of successive residuals in a group is {abs(size):.2f} "
        f"{'above' if size > 0 else 'below'} what the model implies, so the standard errors of what changes "
        "within groups are in doubt."
    )
    advice = (
        "Cluster the standard errors:"
        if call
        else "If the rows are in order of time, use ab.gls with AR(1) errors."
    )
    return replace(clear, status="concern", message=message, remedy=advice, mend=call)
