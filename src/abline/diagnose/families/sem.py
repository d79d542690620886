"""The checks of a structural equation model."""

import math
from dataclasses import replace

import numpy as np

from abline.dependence.gaussian_ml import conditional_means
from abline.diagnose.bad_rows import distinct
from abline.diagnose.general import MISSING_SHARE, missing_rows, skipped
from abline.diagnose.mends import Without, literal, refit
from abline.models.sem.fit import SemFit
from abline.models.sem.modification import modifications
from abline.models.sem.moments import matrix_of, positions_of
from abline.numerics import tails
from abline.results.errors import AblineError
from abline.results.finding import Finding
from abline.results.wording import count, listing, number

ALPHA = 0.005
RMSEA, CFI, SRMR = 0.08, 0.90, 0.08
KURTOSIS = 1.2  # normal theory's chi-squared and variances are too small by about this ratio
MOST_ROWS_NAMED = 50


def findings(fit: SemFit) -> list[Finding]:
    try:
        positions, distances, widths = _distances(fit)
        of_rows = [_outliers(fit, positions, distances, widths), _non_normality(distances, widths)]
    except AblineError as error:
        of_rows = [skipped(code, str(error)) for code in ("outlier", "non_normality")]
    return [of_rows[0], _misfit(fit), _improper(fit), of_rows[1], _missing_rows(fit)]


def _misfit(fit: SemFit) -> Finding:
    found = fit.statistics()
    if not found["df"]:
        return skipped("misfit", "With no degrees of freedom, the fit cannot be tested.")
    method = "likelihood ratio against the saturated model"
    threshold = f"p < {ALPHA} and RMSEA > {RMSEA}, CFI < {CFI} or SRMR > {SRMR}"
    sizes = f"RMSEA {found['rmsea']:.3f}, CFI {found['cfi']:.3f} and SRMR {found['srmr']:.3f}"
    evidence = (threshold, found["chisq"], found["p_value"])
    if found["p_value"] >= ALPHA or (
        found["rmsea"] <= RMSEA and found["cfi"] >= CFI and found["srmr"] <= SRMR
    ):
        return Finding(
            "misfit",
            "clear",
            method,
            f"The model reproduces the covariances well enough: {sizes}.",
            *evidence,
        )
    message = f"The model does not reproduce the covariances ({sizes}), so its estimates may be biased."
    stated = {row.name for row in fit.structure.rows}
    additions = [entry for entry in modifications(fit.problem, fit.state) if entry[0].name not in stated]
    if not additions or additions[0][1] < 0.1 * (found["chisq"] - found["df"]):
        advice = "No one new parameter mends it. Reconsider its constraints, and see where it misses:"
        return Finding(
            "misfit", "concern", method, message, *evidence, remedy=advice, mend="fit.residual_correlations()"
        )
    row, index, _ = additions[0]
    advice = (
        f"Adding {row.statement} would lower chi-squared by about {number(index, 3)}. Add it only if it "
        "makes sense:"
    )
    return Finding(
        "misfit",
        "concern",
        method,
        message,
        *evidence,
        terms=[row.name],
        remedy=advice,
        mend="fit.modification_indices(10)",
    )


def _improper(fit: SemFit) -> Finding:
    method, threshold = "eigenvalues of the disturbances' covariance", "one is negative"
    if not (warnings := [warning for warning in fit.warnings if "impossible" in warning]):
        return Finding(
            "improper_solution",
            "clear",
            method,
            "No variance is negative and no correlation beyond 1.",
            threshold,
        )
    variances = fit.state.implied.disturbances.diagonal()
    names = [name for name, variance in zip(fit.structure.variables, variances, strict=True) if variance < 0]
    advice = (
        "Look for a missing path or factor, or merge factors that are nearly the same. An interval that "
        "reaches proper values points to chance:"
    )
    return Finding(
        "improper_solution",
        "concern",
        method,
        warnings[0],
        threshold,
        terms=names,
        remedy=advice,
        mend="fit.standardized()",
    )


def _distances(fit: SemFit) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's position, its squared Mahalanobis distance given any predictors, and that one's df."""
    structure, moments, positions = fit.structure, fit.problem.moments, positions_of(fit.sample)
    values = (
        matrix_of(fit.sample.source, structure.observed, fit.levels)[positions] - moments.centre
    ) / moments.scale

    def among(columns: list[int]) -> np.ndarray:
        cov = moments.correlation[np.ix_(columns, columns)]
        filled = conditional_means(values[:, columns], np.zeros(len(cov)), cov)
        return np.array(
            [
                np.sum((filled @ np.linalg.inv(cov)) * filled, axis=1),
                (~np.isnan(values[:, columns])).sum(axis=1),
            ]
        )

    predictors = [structure.places[name] for name in structure.predictors]
    distances, widths = among(list(range(values.shape[1]))) - (among(predictors) if predictors else 0)
    return positions[widths > 0], distances[widths > 0], widths[widths > 0]


def _outliers(fit: SemFit, positions: np.ndarray, distances: np.ndarray, widths: np.ndarray) -> Finding:
    from scipy.special import betaincc

    rows, width = fit.problem.moments.size, len(fit.structure.observed)
    # A row's own pull on the covariance bounds its distance, which is why this is a beta and not chi-squared.
    chances = betaincc(widths / 2, max(rows - width - 1, 1) / 2, np.clip(distances / (rows - 1), 0, 1))
    adjusted = np.minimum(len(chances) * chances, 1.0)
    far = (adjusted < ALPHA) & (distances > 0.02 * rows)
    method = "Mahalanobis distance, Bonferroni-adjusted"
    evidence = (
        f"p < {ALPHA} and the row makes 2% of some variance",
        math.sqrt(distances.max()),
        float(adjusted.min()),
    )
    if not far.any():
        return Finding("outlier", "clear", method, "No row is far enough from the rest to matter.", *evidence)
    flagged = distinct(positions[far][np.argsort(adjusted[far], kind="stable")])[:MOST_ROWS_NAMED]
    message = (
        f"{count(len(flagged), 'row stands', 'rows stand')} apart from the rest and can distort the "
        f"covariances: {listing(fit.sample.source.row_names(flagged))}."
    )
    advice = "Check the values for errors, and see whether the conclusions hold without them:"
    return Finding(
        "outlier",
        "concern",
        method,
        message,
        *evidence,
        rows=flagged,
        remedy=advice,
        mend=Without(flagged, "outlier"),
    )


def _non_normality(distances: np.ndarray, widths: np.ndarray) -> Finding:
    expected = np.sum(widths * (widths + 2))
    ratio = float(np.square(distances).sum() / expected)
    z = (ratio - 1) * math.sqrt(expected / 8)
    p_value = float(tails.two_sided(z, np.inf))
    method, evidence = (
        "Mardia's multivariate kurtosis",
        (f"p < {ALPHA} and it is {KURTOSIS} times the normal", z, p_value),
    )
    message = f"The kurtosis is {ratio:.2f} times that of normal data"
    if p_value >= ALPHA or ratio < KURTOSIS:
        return Finding("non_normality", "clear", method, f"{message}.", *evidence)
    message += ", so chi-squared is too large and the standard errors too small."
    return Finding(
        "non_normality",
        "concern",
        method,
        message,
        *evidence,
        remedy="Take intervals from the bootstrap:",
        mend="fit.bootstrap(500)",
    )


def _missing_rows(fit: SemFit) -> Finding:
    found = missing_rows(fit)
    if found.statistic < MISSING_SHARE:
        return found
    lacking = set(fit.sample.census.missing_by_column)
    if lacking <= set(fit.levels):
        call = f"ab.impute(data).fit(ab.sem, {literal(fit.formula)})"
        return replace(found, remedy="Use those rows by multiple imputation:", mend=call)
    options = {"missing": "ml"} | ({"fixed_x": False} if lacking & set(fit.structure.given) else {})
    return replace(
        found,
        remedy="Use those rows by full-information maximum likelihood:",
        mend=refit(fit, None, None, **options),
    )
