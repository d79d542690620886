"""Conclusions that are different within the levels of a column that the model does not have."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from abline.data.columns import Labels
from abline.diagnose.alike import follows_the_response
from abline.diagnose.mends import refit
from abline.diagnose.structure import Grouping, Structure
from abline.models.glm.fit import GlmFit
from abline.numerics import tails
from abline.numerics.standardise import centred_within
from abline.results.finding import Finding, Mend
from abline.results.wording import count, number

LEVEL = 0.005
SURE, GONE = 2.5, 0.3  # standard errors from zero; a share of the overall coefficient
FEW_LEVELS, MOST_CODES, MOST_WRITTEN_OUT, ENOUGH_TO_CLUSTER = 12, 6, 12, 20
MOST_COLUMNS, MOST_CANDIDATES, LEAST_FOR_A_LOGIT = 60, 30, 20


class Contrast(NamedTuple):
    """A coefficient over all rows and within the groups.

    `distance` is their difference in standard errors.
    """

    groups: Grouping
    name: str
    overall: float
    within: float
    distance: float
    verdict: str


def finding(structure: Structure, units: Grouping | None) -> Finding | None:
    """`units` are groups whose rows are known to be alike. For them any clear difference counts."""
    fit = structure.fit
    if (
        fit.verb not in ("lm", "glm")
        or fit.sample.design.absorbed
        or not 0 < structure.x.shape[1] <= MOST_COLUMNS
    ):
        return None
    candidates = [
        own
        for own in structure.candidates
        if own.role == "unused"
        and (
            own is units
            or structure.is_allowed_for(own)
            or own.levels <= (FEW_LEVELS if own.values is None else MOST_CODES)
        )
    ][:MOST_CANDIDATES]
    contrasts = [contrast for groups in candidates for contrast in _contrasts(structure, groups)]
    least = tails.critical(1 - LEVEL / max(len(contrasts), 1), np.inf)
    found = [
        own
        for own in contrasts
        if (own.groups is units and own.distance > 3) or (own.verdict and own.distance > least)
        if not follows_the_response(own.groups.codes, structure.x, structure.y)
    ]
    for own in sorted(found, key=lambda own: (own.groups is not units, not own.verdict, -own.distance)):
        mend = _compared_within(structure, own.groups)
        if mend and (other := structure.case.tried(mend)) and (small := structure.case.small):
            overall = own.overall if structure.set_aside else small.coef[own.name]
            within = own.within if structure.set_aside else other.coef[own.name]
            return _worded(own._replace(overall=overall, within=within), mend, len(contrasts), structure)
    return None


def _worded(contrast: Contrast, mend: Mend, tests: int, structure: Structure) -> Finding:
    groups, name, overall, within, distance, verdict = contrast
    lead = (
        f"The conclusion about {name} {verdict}" if verdict else f"The coefficient of {name} is not the same"
    )
    message = (
        f"{'Without the outliers: ' if structure.set_aside else ''}{lead} within the "
        f"{count(groups.levels, 'level')} of {groups.name}. Its coefficient is {number(overall, 3)} over all "
        f"rows, and {number(within, 3)} among rows with the same {groups.name}."
    )
    remedy = (
        f"Only you know which is cause. If {groups.name} results from the predictor or the response, keep "
        "this "
        "fit. If it comes before both, compare within its levels:"
    )
    if groups.levels > FEW_LEVELS:
        remedy = (
            f"Whatever sets the levels of {groups.name} apart is mixed into the first. To estimate the "
            "second, "
            "from the changes within each level alone:"
        )
    return Finding(
        "grouping",
        "concern",
        "each coefficient against the same within the levels of a column, Bonferroni-adjusted",
        message,
        f"p < {LEVEL} and it reverses or vanishes, or the rows of a level are alike",
        distance,
        min(float(tails.two_sided(distance, np.inf)) * tests, 1.0),
        terms=[groups.name],
        values={"overall": overall, "within": within, "coefficient": name},
        remedy=remedy,
        mend=mend,
    )


def _compared_within(structure: Structure, groups: Grouping) -> Mend | None:
    fit = structure.fit
    if isinstance(fit, GlmFit) and fit.goodness.binary and np.median(groups.sizes) < LEAST_FOR_A_LOGIT:
        return None  # an effect for each small group would bias the slopes
    options = {"cluster": groups.name} if groups.levels >= ENOUGH_TO_CLUSTER else {}
    if groups.levels > MOST_WRITTEN_OUT:
        return refit(fit, None, None, absorb=groups.term, **options)
    is_factor = isinstance(structure.columns[groups.name], Labels)
    return refit(fit, f"{structure.case.formula} + {groups.term if is_factor else f'factor({groups.term})'}")


def _contrasts(structure: Structure, groups: Grouping) -> list[Contrast]:
    """By one step of least squares from the fit, which for a linear model is exact."""
    fit, x, (residual, scale) = structure.fit, structure.x, structure.pearson
    weights = scale * scale
    inside = np.column_stack([centred_within(column, groups.codes, weights) for column in x.T])
    everyone = np.zeros(len(x), dtype=np.intp)
    around = np.column_stack([centred_within(column, everyone, weights) for column in x.T])
    steps = [
        _step(
            columns * scale[:, None],
            scale * centred_within(residual / scale, codes, weights),
            codes.max() + 1,
        )
        for columns, codes in ((around, everyone), (inside, groups.codes))
    ]
    (overall, overall_se), (within, within_se) = ((fit.estimates.values + step, se) for step, se in steps)
    if isinstance(fit, GlmFit) and not fit.distribution.free_dispersion:
        overall_se = fit.estimates.se  # the groups may be what makes the residuals too large
    elif fit.covariance.robust:
        overall_se = np.fmax(overall_se, fit.estimates.se)
    found = []
    for k in _plain_columns(structure):
        if not (overall_se[k] > 0 and within_se[k] > 0):
            continue
        sure_overall, sure_within = abs(overall[k]) > SURE * overall_se[k], abs(within[k]) / within_se[k]
        verdict = ""
        if overall[k] * within[k] < 0 and sure_within > SURE:
            verdict = "reverses" if sure_overall else "changes"
        elif sure_overall and within[k] / overall[k] < GONE and sure_within < 2:
            verdict = "vanishes"
        distance = abs(within[k] - overall[k]) / np.hypot(overall_se[k], within_se[k])
        found.append(
            Contrast(groups, fit.estimates.names[k], overall[k], within[k], float(distance), verdict)
        )
    return found


def _step(x: np.ndarray, y: np.ndarray, absorbed: int) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients and standard errors; NaN for all if some columns are dependent."""
    lengths = np.linalg.norm(x, axis=0)
    live, step, se = lengths > 0, np.full(len(lengths), np.nan), np.full(len(lengths), np.nan)
    units, df = x[:, live] / lengths[live], len(y) - absorbed - live.sum()
    if live.any() and df >= 3 and np.linalg.eigvalsh(products := units.T @ units)[0] > 1e-9:
        inverse = np.linalg.inv(products)
        solved = inverse @ (y @ units)
        step[live] = solved / lengths[live]
        se[live] = np.sqrt(inverse.diagonal() * np.square(y - units @ solved).sum() / df) / lengths[live]
    return step, se


def _plain_columns(structure: Structure) -> list[int]:
    """Those whose coefficient is an effect by itself, being in no curve or interaction."""
    design = structure.fit.sample.design
    uses = Counter(name for term in design.layout.terms for name in design.columns_of(*term.variables))
    return [
        column
        for term in design.layout.terms
        if len(term.variables) == 1 and all(uses[name] == 1 for name in design.columns_of(*term.variables))
        if len(term.columns) == 1 or (term.label in design.layout.factors and len(term.columns) <= 3)
        for column in term.columns
    ]
