"""The checks of a robust fit: which rows it set aside, whether it had to, and patterns among the rest."""

from dataclasses import replace

import numpy as np

from abline.diagnose import additive
from abline.diagnose.bad_rows import distinct
from abline.diagnose.conclusions import effect_of
from abline.diagnose.excerpt import EXCERPT_ROWS, excerpt
from abline.diagnose.general import missing_rows, skipped
from abline.diagnose.mends import Plot, refit
from abline.formula.design import Batch
from abline.models.robust.fit import REJECTED, RobustFit
from abline.models.robust.model import fit_robust
from abline.results.errors import AblineError
from abline.results.finding import Finding
from abline.results.wording import count, listing, number

MANY = 0.1
LEAST_CONCERNING = 3  # rows
MOST_ROWS_LISTED = 100_000
APART = 2.0  # standard errors
COMPARED_COLUMNS = 200


def findings(fit: RobustFit) -> list[Finding]:
    rows, sizes = fit.outliers()
    skip = {"outlier": "", "non_normality": "A robust fit does not assume normal errors."}
    if not fit.scale:
        skip |= dict.fromkeys(additive.RESIDUAL_CODES, "Most rows lie exactly on the fit.")
    elif fit.method == "mm":
        skip["heteroscedasticity"] = "The standard errors of an MM-estimate allow for unequal spread."
    found = {finding.code: finding for finding in additive.findings(fit.seen_without(rows), skip)}
    found["missing_rows"] = missing_rows(fit)
    found["outlier"] = _outlier_finding(fit, rows, float(sizes.max(initial=0)))
    if fit.method != "mm" and (dragged := _against_mm(fit)).status == "concern":
        return [dragged, *(finding for code, finding in found.items() if code != "influence")]
    return list(found.values())


def _outlier_finding(fit: RobustFit, rows: list[int], farthest: float) -> Finding:
    method = f"residuals beyond {REJECTED:.1f} robust standard deviations"
    threshold = f"they are {MANY:.0%} of the rows, or half of some level"
    if not rows:
        return Finding("outlier", "clear", method, "No row is far from the fit.", threshold)
    share, one = fit.rejected / fit.sample.census.used, len(rows) == 1
    names = listing([*fit.sample.source.row_names(rows[:6]), *rows[6:]], most=6)
    message = (
        f"{'Row' if one else 'Rows'} {names} {'lies' if one else 'lie'} far from the fit, which gives "
        f"{'it' if one else 'them'} little or no weight."
    )
    finding = Finding("outlier", "clear", method, message, threshold, farthest, rows=rows[:MOST_ROWS_LISTED])
    if levels := _lost_levels(fit):
        return replace(
            finding,
            status="concern",
            message=f"{message} They are half or more of the rows with {listing(levels)}, so the fit there "
            "rests on a choice between rows that disagree.",
            remedy="Check those rows, or merge the level with another:",
            mend=Plot("fit"),
        )
    if share < MANY or fit.rejected < LEAST_CONCERNING:
        return finding
    return replace(
        finding,
        status="concern",
        message=f"{message} They are {share:.0%} of the rows, and the fit describes only the rest.",
        remedy="Find what they have in common. A second group, a curve or a skew is better modelled "
        "than ignored:",
        mend=Plot("outliers") if fit.scale else Plot("fit"),
    )


def _lost_levels(fit: RobustFit) -> list[str]:
    lost = []
    for name, factor in fit.sample.design.layout.factors.items():

        def counts(batch: Batch, name: str = name, size: int = len(factor.levels)) -> np.ndarray:
            balance = np.where(np.abs(fit.standardised(batch)) > REJECTED, 1.0, -1.0)
            return np.bincount(batch[name].codes, balance, size)

        lost += [f"{name} = {factor.levels[k]}" for k in np.flatnonzero(fit.sample.total(counts) >= 0)]
    return lost


def _against_mm(fit: RobustFit) -> Finding:
    """An M-estimate follows bad leverage points, and then its own residuals do not show them."""
    if len(fit.estimates.names) > COMPARED_COLUMNS:
        return skipped("influence", "The model is too wide to compare with an MM-estimate.")
    rows = excerpt(fit, EXCERPT_ROWS)
    batch = rows.batch.take(np.flatnonzero(rows.drawn))
    try:
        resistant = fit_robust(fit.sample.holding(batch))
    except AblineError as error:
        return skipped("influence", str(error))
    off = np.abs(resistant.standardised(batch)) > REJECTED
    masked = distinct(batch.positions[off & (np.abs(fit.standardised(batch)) <= REJECTED)])
    with np.errstate(divide="ignore", invalid="ignore"):
        gaps = np.abs(fit.estimates.values - resistant.estimates.values) / resistant.estimates.se
    gap, method = float(np.nan_to_num(gaps, nan=0.0, posinf=np.inf).max()), "comparison with the MM-estimate"
    pull = np.abs(fit.normalised_residual(batch) - resistant.normalised_residual(batch))[off]
    if gap < APART or not masked or np.median(pull) < resistant.scale:
        return Finding("influence", "clear", method, "The MM-estimate agrees.")
    return Finding(
        "influence",
        "concern",
        method,
        f"This fit follows {count(len(masked), 'row')} that the MM-estimate rejects "
        f"({listing(fit.sample.source.row_names(masked[:6]) + masked[6:], most=6)}). Under that estimate, "
        f"{effect_of(fit, resistant)}",
        f"a coefficient differs by {number(APART)} standard errors because of such rows",
        gap,
        rows=masked,
        remedy="Huber and bisquare fits do not resist outliers in the predictors. Use MM:",
        mend=refit(fit, method="mm", tuning=None),
    )
