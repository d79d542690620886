"""Groups of rows that the model takes for independent, found in any column and any order of rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from abline.diagnose import within
from abline.diagnose.alike import (
    Likeness,
    Residuals,
    combined,
    follows_the_response,
    likeness,
    nested,
    trend,
)
from abline.diagnose.clocks import periods
from abline.diagnose.conclusions import effect_on_errors
from abline.diagnose.mends import WithCovariance, refit, spelt
from abline.diagnose.series import is_part_of_time
from abline.diagnose.structure import Grouping, Structure
from abline.inference.covariance import Covariance
from abline.likelihood.families import Binomial
from abline.models.abilities import Response
from abline.models.fit import Fit
from abline.models.glm.fit import GlmFit
from abline.numerics.standardise import centred_within, standardised
from abline.results.finding import Finding, Mend
from abline.results.wording import count

LEVEL = 0.004
LEVEL_OF_PAIRS = 0.01  # there are pairs to test only in balanced designs
SHARE, INFLATION, ROUGH = 0.1, 1.3, 0.15
MANY, FEW, ENOUGH_TO_CLUSTER, LEAST = 8, 15, 20, 4  # levels
MOST_SLOPES, MOST_PAIRS, MOST_DUMMIES, MOST_MIXED_ROWS = 6, 20, 200, 200_000


class Suspect(NamedTuple):
    """Groups whose rows are alike: in their level or, if it is named, in the `slope` of a predictor."""

    groups: Grouping
    slope: str
    found: Likeness


def grouping(structure: Structure, serial: bool) -> Finding:
    """`serial` says that residuals carry over in time, which would pass for slopes that vary."""
    method = (
        "analysis of variance of the residuals by each column that could name groups, Bonferroni-adjusted"
    )
    threshold = (
        f"p < {LEVEL} and the groups hold {SHARE:.0%} of the residual variance or inflate a "
        f"coefficient's variance by {INFLATION - 1:.0%}, or a conclusion changes"
    )
    allowed = [own.name for own in structure.allowed]
    message = f"No {'other ' if allowed else ''}column was found to name units whose rows are alike."
    clear = Finding("grouping", "clear", method, message, threshold)
    suspect = None
    if not structure.fit.sample.census.repeats:
        suspect = _strongest(
            structure, [own for own in _singles(structure) if not (serial and own[1])], LEVEL
        )
        suspect = suspect or _strongest(structure, [(own, "") for own in _pairs(structure)], LEVEL_OF_PAIRS)
    if confounded := within.finding(structure, suspect.groups if suspect else None):
        return confounded
    if suspect is None:
        return clear
    groups, slope, found = suspect
    message = f"Rows with the same {groups.name} are alike: its {count(groups.levels, 'level')} hold"
    if slope:
        message = (
            f"The slope of {slope} differs between the {count(groups.levels, 'level')} of {groups.name}, by"
        )
    message += f" {found.share:.0%} of the residual variance. The fit takes such rows for independent."
    concern = replace(clear, status="concern", message=message, statistic=found.share, p_value=found.p_value)
    return _mended(structure, replace(concern, terms=[groups.name]), _mends(structure, suspect))


def with_units(structure: Structure, overdispersion: Finding) -> Finding:
    """Proportions that vary too much may do so by unit.

    Clustering allows for that, and for any other source.
    """
    fit = structure.fit
    if not isinstance(fit, GlmFit) or not isinstance(fit.distribution, Binomial):
        return overdispersion
    for groups, slope in _singles(structure):
        found = None if slope or groups.levels <= MANY else _test(structure, structure.residuals, groups, "")
        mend = WithCovariance(Covariance.of(cluster=groups.name))
        if found and found.share > 0 and structure.case.tried(mend):
            remedy = (
                f"Rows with the same {groups.name} may share the excess. Allow for it whether they do or not:"
            )
            return replace(overdispersion, terms=[groups.name], remedy=remedy, mend=mend)
    return overdispersion


def random_slope(structure: Structure) -> Finding:
    fit = structure.fit
    method = "analysis of variance of each group's own slopes, Bonferroni-adjusted"
    message = "No slope was found to vary more between the groups than the model allows."
    clear = Finding("random_slope", "clear", method, message, f"p < {LEVEL}")
    terms = {term.group: term for term in fit.parts.terms}  # type: ignore[attr-defined]
    tests = [
        (groups, name)
        for groups in structure.allowed
        if groups.role == "random" and groups.levels > LEAST
        for name in _slopes(structure)
        if not any(
            name in fit.sample.design.layouts[term.text].kinds
            for term in fit.parts.terms  # type: ignore[attr-defined]
            if term.group == groups.name
        )
    ]
    if (suspect := _strongest(structure, tests, LEVEL)) is None:
        return clear
    groups, slope, found = suspect
    message = f"The slope of {slope} differs between the levels of {groups.name}, but"
    concern = replace(clear, terms=[slope], statistic=found.share, p_value=found.p_value)
    if any(own.role == "clusters" and nested(groups.codes, own.codes) for own in structure.allowed):
        return replace(concern, message=f"{message} the clustered standard errors allow for that.")
    old = terms[groups.name]
    others = [term.text for term in fit.parts.terms if term != old]  # type: ignore[attr-defined]
    new = f"({old.effects.text} + {slope} {'|' if old.correlated else '||'} {old.grouping})"
    mends: list[tuple[str, Mend]] = [
        ("Give each its own slope:", refit(fit, spelt(fit, add=" + ".join([new, *others])))),
        ("Cluster the standard errors:", WithCovariance(Covariance.of(cluster=groups.name))),
    ]
    message += " the model gives them all the same."
    return _mended(structure, replace(concern, status="concern", message=message), mends)


def _mended(structure: Structure, concern: Finding, mends: list[tuple[str, Mend]]) -> Finding:
    case = structure.case
    for remedy, mend in mends:
        if case.small and (other := case.tried(mend)):
            if mend is not mends[-1][1] and _singular(other) and not _singular(case.small):
                continue
            message = f"{concern.message} {effect_on_errors(case.small, other, case.rows.whole)}".strip()
            return replace(concern, message=message, remedy=remedy, mend=mend)
    remedy = "Allow for the groups with cluster= or ab.mixed, or analyse their means."
    if (column := structure.columns.get(concern.terms[0])) is not None and column.missing.any():
        remedy = f"{concern.terms[0]} is missing in some rows: fill it in first. {remedy}"
    return replace(concern, remedy=remedy)


def _singular(fit: Fit) -> bool:
    return any(remark.code == "singular" for remark in fit.remarks)


def _slopes(structure: Structure) -> dict[str, np.ndarray]:
    subject = structure.trial.subject
    pairs = {name: codes * 1.0 for name, codes in subject.factors.items() if codes.max() == 1}
    return dict(list({**subject.numbers, **pairs}.items())[:MOST_SLOPES])


def _singles(structure: Structure) -> Iterator[tuple[Grouping, str]]:
    for groups in structure.candidates:
        if structure.is_allowed_for(groups):
            continue
        if groups.role == "unused" and _could_be_units(structure, groups):
            yield groups, ""
        elif groups.role == "fixed" and groups.levels > 12 and not structure.allowed:
            yield from ((groups, name) for name in _slopes(structure))
    yield from ((groups, "") for groups in periods(structure) if not structure.is_allowed_for(groups))


def _could_be_units(structure: Structure, groups: Grouping) -> bool:
    """A column of few levels is more often a trait of the rows, unless the design is built on it."""
    if groups.values is not None and groups.sizes.max() > len(groups.codes) / 2:
        return False  # a count of something, which most rows have none of
    if groups.levels >= MANY:
        return True
    if groups.levels < LEAST:
        return False
    columns = [column for column in structure.x.T if np.ptp(column)]
    between = [1 - np.var(centred_within(column, groups.codes)) / np.var(column) for column in columns]
    slack = 1 + len(structure.set_aside)
    balanced = (
        max(between, default=0) < 2 * slack**2 / len(groups.codes) ** 1.5 and np.ptp(groups.sizes) <= slack
    )
    return balanced or max(between, default=0) > 1 - 1e-9


def _pairs(structure: Structure) -> list[Grouping]:
    """Whole plots: the combinations of a block and a treatment."""
    if any(own.role == "clusters" for own in structure.allowed):
        return []
    design, found = structure.fit.sample.design, {}
    crossed = {frozenset(design.columns_of(*term.variables)) for term in design.layout.terms}
    candidates = [*structure.numbered_blocks, *structure.candidates]
    few = [own for own in candidates if own.levels <= len(own.codes) / 4][:MOST_PAIRS]
    for block, other in permutations(few, 2):
        columns = block.columns + other.columns
        if block.levels < max(other.levels, LEAST) or (block.levels - 1) * (other.levels - 1) < MANY:
            continue
        if frozenset(columns) in crossed or (other.role == "unused" and not structure.is_allowed_for(block)):
            continue
        pair = Grouping(columns, combined(block.codes, other.codes), "unused")
        balanced = (
            pair.levels == block.levels * other.levels
            and np.ptp(pair.sizes) <= len(structure.set_aside)
            and pair.sizes.mean() > 1.5
        )
        if balanced and not structure.is_allowed_for(pair):
            found[frozenset(columns)] = pair
    return list(found.values())[:MOST_PAIRS]


def _strongest(structure: Structure, tests: list[tuple[Grouping, str]], level: float) -> Suspect | None:
    suspects = []
    for groups, slope in tests:
        found = _test(structure, structure.residuals, groups, slope)
        if found and found.p_value * len(tests) < level:
            found = _test(structure, _without_curves(structure, groups), groups, slope)
            if found and found.p_value * len(tests) < level and _matters(structure, groups, slope, found):
                suspects.append(Suspect(groups, slope, found._replace(p_value=found.p_value * len(tests))))
    # Text names units more surely than numbers do, which may be measurements of the units.
    return max(
        suspects, key=lambda one: one.found.gain * (1 if one.groups.values is None else 0.8), default=None
    )


def _without_curves(structure: Structure, groups: Grouping) -> Residuals:
    """A spline in a measurement of a few groups can pass through them all, so it is allowed only a bend."""
    if groups.role == "period":
        return structure.residuals
    subject = structure.trial.subject
    measures = [
        values
        for name, values in subject.numbers.items()
        if groups.role == "unused" and groups.levels <= FEW and name not in subject.codes
        if len(np.unique(values)) > LEAST and nested(groups.codes, values) and not _could_be_doses(values)
    ]
    if not measures:
        return structure.straightened
    return structure.residuals.given(np.column_stack([standardised(own) ** 2 for own in measures]))


def _could_be_doses(values: np.ndarray) -> bool:
    """Round numbers were chosen, and not measured. Their groups differ by the dose alone."""
    return all(value >= 0 and float(f"{value:.2g}") == value for value in np.unique(values))


def _test(structure: Structure, residuals: Residuals, groups: Grouping, slope: str) -> Likeness | None:
    if slope:
        return likeness(_within(residuals, groups), groups.codes, _slopes(structure)[slope])
    codes, values = groups.codes, groups.values
    for own in structure.allowed:
        if nested(own.codes, groups.codes):  # the known groups are then the rows
            first = np.unique(own.codes, return_index=True)[1]
            residuals = _with_the_effects(structure, residuals).summed(own.codes)
            codes, values = codes[first], None if values is None else values[first]
            break
        residuals = _within(residuals, own)
    whole = likeness(residuals, codes)
    if values is None or whole is None:
        return whole
    # A measurement acts smoothly, and a code does not.
    rough = likeness(residuals.given(trend(values, min(groups.levels // 4, 4))), codes)
    return rough if rough and rough.gain >= ROUGH * whole.gain else None


def _within(residuals: Residuals, groups: Grouping) -> Residuals:
    if groups.levels <= MOST_DUMMIES and groups.levels * len(groups.codes) <= 500_000:
        return residuals.given(1.0 * (groups.codes[:, None] == np.arange(groups.levels)))
    scale = residuals.scale
    return replace(residuals, values=scale * centred_within(residuals.values / scale, groups.codes, scale**2))


def _with_the_effects(structure: Structure, residuals: Residuals) -> Residuals:
    fit = structure.fit
    if not isinstance(fit, Response) or all(own.role == "clusters" for own in structure.allowed):
        return residuals
    population = fit.predictor.targeting(True, False).predict(structure.batch)[:, 0]
    return Residuals.of((structure.y - population) * residuals.scale, residuals.basis, residuals.scale)


def _matters(structure: Structure, groups: Grouping, slope: str, found: Likeness) -> bool:
    size = groups.sizes @ groups.sizes / len(groups.codes)
    if not structure.case.rows.whole:
        size = 1 + (size - 1) * structure.case.rows.total / len(groups.codes)
    if slope:
        return 1 + (size - 1) * found.share >= INFLATION and found.share >= SHARE / 5
    if not groups.columns[1:] and (
        is_part_of_time(structure, groups, found) or _is_a_consequence(structure, groups)
    ):
        return False
    # Moulton's factor, for the predictor that is most alike within the groups.
    chance = (groups.levels - 1) / len(groups.codes)
    columns = [column for column in structure.x.T if np.ptp(column)][:30]
    between = max((1 - np.var(centred_within(own, groups.codes)) / np.var(own) for own in columns), default=1)
    return (
        found.share >= SHARE or 1 + (size - 1) * found.share * (between - chance) / (1 - chance) >= INFLATION
    )


def _is_a_consequence(structure: Structure, groups: Grouping) -> bool:
    return groups.levels <= len(groups.codes) / 10 and follows_the_response(
        groups.codes, structure.x, structure.y
    )


def _mends(structure: Structure, suspect: Suspect) -> list[tuple[str, Mend]]:
    """In order of preference."""
    fit, (groups, slope, _) = structure.fit, suspect
    if groups.gaps:  # clusters must be known in every row
        return list(_with_random_effects(structure, groups))
    clusters = [own for own in structure.allowed if own.role == "clusters"]
    by = [groups.name, *(own.name for own in clusters if not nested(own.codes, groups.codes))]
    covariance = Covariance.of(cluster=by if by[1:] else by[0])
    clustered: list[tuple[str, Mend]] = []
    if len(groups.columns) == 1:
        remedy = "Cluster the standard errors, which keeps the estimates:"
        clustered = [(remedy, WithCovariance(covariance))]
    if groups.role == "period" and (clusters or fit.sample.design.absorbed):
        formula = fit.model.with_fixed_terms(spelt(fit, add=f"factor({groups.term})", drop=[groups.term]))
        remedy = f"Give each {groups.name} its own level. These take in the trend, which then has no slope:"
        return [(remedy, refit(fit, formula)), *clustered]
    if slope or clusters or fit.sample.census.used > MOST_MIXED_ROWS or not fit.sample.source.in_memory:
        return clustered
    modelled = list(_with_random_effects(structure, groups))
    keeps_estimates = fit.covariance.robust or (isinstance(fit, GlmFit) and not fit.is_linear)
    return (
        clustered + modelled
        if keeps_estimates and groups.levels >= ENOUGH_TO_CLUSTER
        else modelled + clustered
    )


def _with_random_effects(structure: Structure, groups: Grouping) -> Iterator[tuple[str, Mend]]:
    fit, case = structure.fit, structure.case
    own = f"Give each level of {groups.name} its own"
    if fit.verb == "nls" and not structure.allowed:
        mends = {name: refit(fit, random=f"{name} | {groups.term}") for name in fit.estimates.names[:4]}
        logliks = {
            name: other.glance()["loglik"] for name, mend in mends.items() if (other := case.tried(mend))
        }
        if best := max(logliks, key=logliks.__getitem__, default=""):
            yield f"{own} {best}:", mends[best]
    elif fit.verb == "gls" and not structure.allowed:
        options: dict[str, Any] = {} if fit.options().get("correlation") else {"correlation": "exchangeable"}
        yield (
            "Let rows be correlated within the groups:",
            refit(fit, None, None, group=groups.name, **options),
        )
    elif fit.verb in ("lm", "glm", "mixed") and not fit.sample.design.absorbed:
        options, remark, what_of_gaps = dict[str, Any](), "", ""
        if isinstance(fit, GlmFit) and not fit.is_linear:
            family = fit.distribution
            options = {
                "family": family.name.replace(" ", "_").removeprefix("quasi"),
                "link": fit.options().get("link"),
            }
            remark = " The coefficients are then those within a group"
        term = groups.term
        if groups.gaps:
            term = f'ifelse(is.na({term}), "unknown", {term})'
            what_of_gaps = f", with the rows where it is missing as one more {groups.name}"
        tests = [(groups, name) for name in _slopes(structure) if name != groups.term]
        slopes = _strongest(structure, tests, LEVEL / 4)
        for effects, what in [
            *([(f"1 + {slopes.slope}", f"level and slope of {slopes.slope}")] if slopes else []),
            ("1", "level"),
        ]:
            formula = f"{case.formula} + ({effects} | {term})"
            remedy = f"Give each {groups.name} its own {what}{what_of_gaps}{'.' if remark else ''}{remark}:"
            yield remedy, refit(fit, formula, "mixed", **options)
