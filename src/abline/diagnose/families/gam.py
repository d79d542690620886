"""The checks of a GAM: enough knots and concurvity, besides those of a GLM."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from abline.diagnose import additive, patterns
from abline.diagnose.case import Case
from abline.diagnose.excerpt import EXCERPT_ROWS, excerpt
from abline.diagnose.families import glm
from abline.diagnose.general import skipped
from abline.diagnose.mends import Plot, refit, spelt
from abline.diagnose.trial import orthonormal
from abline.formula.design import Batch
from abline.models.gam.fit import GamFit
from abline.models.gam.terms import MOST_KNOTS, SmoothTerm, learn_smooths
from abline.numerics import tails
from abline.results.errors import AblineError
from abline.results.finding import Finding
from abline.results.wording import listing

CONCURVITY = 0.9  # as a variance inflation factor of 10
ROWS_A_KNOT = 4


class _Richer(NamedTuple):
    """What more knots in one term would explain. The least `cost` is the best by BIC."""

    cost: float
    p_value: float
    statistic: float
    share: float
    term: SmoothTerm
    size: int


def findings(fit: GamFit) -> list[Finding]:
    found = {finding.code: finding for finding in glm.findings(fit)}
    if not fit.curves:
        return list(found.values())
    found["collinearity"] = _concurvity(fit, found["collinearity"])
    richer = None if glm.no_residuals(fit) else _best_richer(fit, found["outlier"].rows)
    richer = richer and _confirmed(fit, richer)
    if richer is None:
        if found["nonlinearity"].status == "concern":
            found["nonlinearity"] = _missing_term(fit, found["nonlinearity"])
        return list(found.values())
    del found["nonlinearity"]
    first = [_too_few_knots(fit, richer)]
    # More knots come before overdispersion only if they would take up most of the excess variance.
    spread = found.get("overdispersion")
    if spread and spread.status == "concern" and richer.share < (1 - 1 / spread.statistic) / 2:
        first.insert(0, found.pop("overdispersion"))
    return [*first, *map(_symptom, found.values())]


def _terms(fit: GamFit) -> list[SmoothTerm]:
    return list(dict.fromkeys(curve.smooth.term for curve in fit.curves))


def _formula(
    fit: GamFit, changed: Mapping[SmoothTerm, str] | None = None, add: str = "", drop: Sequence[str] = ()
) -> str:
    smooths = [(changed or {}).get(term, term.call.text) for term in _terms(fit)]
    return spelt(fit, add=" + ".join(filter(None, [*smooths, add])), drop=drop)


def _best_richer(fit: GamFit, outliers: Sequence[int]) -> _Richer | None:
    """Score tests of two and four times the knots, given every column that the model has."""
    rows = excerpt(fit, EXCERPT_ROWS)
    batch = rows.batch.take(np.flatnonzero(rows.drawn & ~np.isin(rows.batch.positions, outliers)))
    tried = _richer_terms(fit, batch)
    adjusted = [richer._replace(p_value=richer.p_value * len(tried)) for richer in tried]
    large = [r for r in adjusted if r.p_value < patterns.LEVEL and r.share >= patterns.CURVE_SHARE]
    return min(large, key=lambda richer: richer.cost, default=None)


def _confirmed(fit: GamFit, richer: _Richer) -> _Richer | None:
    """With the share that the penalised fit really gains, if that is enough."""
    case = Case(fit)
    other = case.tried(refit(fit, _formula(fit, {richer.term: richer.term.resized(richer.size).text})))
    if other is None or case.small is None:
        return None
    share = 1 - other.estimation.deviance / case.small.estimation.deviance
    return richer._replace(share=share) if share >= patterns.CURVE_SHARE else None


def _too_few_knots(fit: GamFit, best: _Richer) -> Finding:
    return Finding(
        "nonlinearity",
        "concern",
        "F tests of more knots, Bonferroni-adjusted",
        f"{best.term.label} has too few knots to follow the data: {best.size} of them explain a further "
        f"{best.share:.0%} of the deviance. The curve misses detail, and its band is too sure.",
        f"p < {patterns.LEVEL} and they explain {patterns.CURVE_SHARE:.0%} of the residual variance",
        best.statistic,
        best.p_value,
        terms=[best.term.label],
        remedy="Raise k; the penalty keeps the curve as smooth as the data allow:",
        mend=refit(fit, _formula(fit, {best.term: best.term.resized(best.size).text})),
    )


def _richer_terms(fit: GamFit, batch: Batch) -> list[_Richer]:
    working = fit.working(batch)
    scale = np.sqrt(working.weights)[:, None]  # type: ignore[arg-type]
    present = _span(fit.estimates.basis.whiten(working.matrix) * scale)
    residual = np.nan_to_num(working.pearson())
    residual = residual - present @ (residual @ present)
    tried = []
    for term, smooth in {curve.smooth.term: curve.smooth for curve in fit.curves}.items():
        curves = sum(curve.smooth.term == term for curve in fit.curves)
        most = min(
            len(np.unique(smooth.values(batch))), len(batch) // ROWS_A_KNOT // curves, MOST_KNOTS // curves
        )
        knots = len(smooth.spline.knots)
        for size in sorted({size for size in (min(2 * knots, most), min(4 * knots, most)) if size > knots}):
            richer, _ = learn_smooths([replace(term, size=size)], batch)
            columns = _span(np.vstack([one.columns(batch) for one in richer]).T * scale)
            # Directions that the present knots nearly span would add degrees of freedom and no power.
            values, vectors = np.linalg.eigh((left := columns - present @ (present.T @ columns)).T @ left)
            added = left @ (vectors[:, values > 0.1] / np.sqrt(values[values > 0.1]))
            df, df_left = added.shape[1], len(batch) - present.shape[1] - added.shape[1]
            if df and df_left >= additive.LEAST_DF and residual.any():
                share = min(float(np.square(residual @ added).sum() / (residual @ residual)), 1 - 1e-12)
                statistic = share / df / (1 - share) * df_left
                cost = len(batch) * np.log1p(-share) + df * np.log(len(batch))
                tried.append(
                    _Richer(cost, float(tails.f_tail(statistic, df, df_left)), statistic, share, term, size)
                )
    return tried


def _span(columns: np.ndarray) -> np.ndarray:
    return orthonormal(columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300))


def _symptom(finding: Finding) -> Finding:
    if finding.status == "concern" and finding.code in (
        "heteroscedasticity",
        "non_normality",
        "calibration",
    ):
        return skipped(
            finding.code, "There are signs of this, but too few knots can cause them. Mend that first."
        )
    return finding


def _missing_term(fit: GamFit, finding: Finding) -> Finding:
    """The shared check found a curve or an interaction, which a GAM can usually take in."""
    layout, names = fit.sample.design.layout, list(finding.terms)
    smoothed = {term.variable.text: term for term in _terms(fit) if term.by is None}
    if len(names) == 1 and names[0] not in smoothed:
        formula = _formula(fit, add=f"s({names[0]})", drop=names)
    elif len(names) == 2 and (curved := [name for name in names if name in smoothed]):
        other = names[names[0] == curved[0]]
        if other in layout.factors:
            formula = _formula(fit, {smoothed[curved[0]]: f"s({curved[0]}, by = {other})"})
        else:
            formula = _formula(fit, add=":".join(names))
    elif len(names) == 2:
        formula = _formula(fit, add=":".join(names))
    else:
        advice = "Transform the response or a skewed predictor, or raise k. To see the shape:"
        return replace(finding, remedy=advice, mend=Plot("diagnostics"))
    return replace(finding, remedy="Add it to the model:", mend=refit(fit, formula))


def _concurvity(fit: GamFit, among_plain: Finding) -> Finding:
    if fit.estimates.basis.aliases:
        advice = "See which term repeats another. A curve s(x) already holds the straight line in x:"
        return replace(among_plain, remedy=advice, mend="fit.tidy()")
    if among_plain.status == "concern":
        return replace(among_plain, remedy="Test them jointly with fit.test.", mend="")
    try:
        table = fit.concurvity()
    except AblineError as error:
        return skipped("collinearity", str(error))
    shares = np.nan_to_num(table["observed"])
    if not shares.size:
        return among_plain
    worst, high = float(shares.max()), table["term"][shares >= CONCURVITY].tolist()
    method, threshold = "concurvity of each fitted curve with the other terms", f"it is {CONCURVITY} or more"
    if not high:
        message = f"The other terms can imitate at most {worst:.0%} of any curve."
        return Finding("collinearity", "clear", method, message, threshold, worst)

    return Finding(
        "collinearity",
        "concern",
        method,
        f"The other terms can imitate up to {worst:.0%} of {listing(high)}. The separate curves are "
        "unstable, and a real effect can look like none; predictions within the data are not harmed.",
        threshold,
        worst,
        terms=high,
        remedy="Read those curves together, since leaving one out changes the others. For each:",
        mend="fit.concurvity()",
    )
