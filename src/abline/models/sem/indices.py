"""How well a model fits: the likelihood-ratio test against the saturated model, and the usual indices."""

import math
from typing import Any

import numpy as np

from abline.models.sem.problem import Problem, State
from abline.numerics import tails

CLOSE_FIT = 0.05


def fit_indices(problem: Problem, state: State) -> dict[str, Any]:
    """As lavaan's `fitMeasures`. With given predictors the likelihood is conditional on them."""
    structure, moments = problem.structure, problem.moments
    rows, free, width = moments.size, len(state.point), len(structure.observed)

    def among(variables: int) -> int:
        return variables * (variables + 1) // 2 + variables * structure.has_means

    joint, saturated = moments.in_raw_units(state.found.loglik), moments.saturated_loglik()
    df = among(width) - among(len(structure.given)) - free
    chisq = max(2 * (saturated - joint), 0.0)
    chisq *= chisq > 1e-11 * rows
    baseline, predictors = max(2 * (saturated - moments.baseline_loglik), 0.0), len(structure.predictors)
    baseline_df = (width * (width - 1) - predictors * (predictors - 1)) // 2
    loglik, excess = joint - moments.predictors_loglik * bool(structure.given), max(chisq - df, 0.0)
    null = baseline / baseline_df if baseline_df else math.nan
    return {
        "nobs": rows,
        "npar": free,
        "chisq": chisq,
        "df": df,
        "p_value": float(tails.chi_squared_tail(chisq, df)) if df else math.nan,
        "baseline_chisq": baseline,
        "baseline_df": baseline_df,
        "cfi": 1 - excess / max(excess, baseline - baseline_df) if excess else 1.0,
        "tli": (null - chisq / df) / (null - 1) if df and null != 1 else 1.0,
        **_rmsea(chisq, df, rows),
        "srmr": _srmr(problem, state),
        "loglik": loglik,
        "aic": 2 * free - 2 * loglik,
        "bic": math.log(rows) * free - 2 * loglik,
        "df_residual": df,
        "deviance": chisq,
    }


def _rmsea(chisq: float, df: int, rows: int) -> dict[str, float]:
    """With its 90% interval, and the p-value of close fit."""
    from scipy import special

    if not df:
        return {"rmsea": 0.0, "rmsea_low": 0.0, "rmsea_high": 0.0, "rmsea_p_value": math.nan}
    central = special.chdtr(df, chisq)
    shifts = [
        max(chisq - df, 0.0),
        *(special.chndtrinc(chisq, df, p) if central > p else 0.0 for p in (0.95, 0.05)),
    ]
    found = dict(
        zip(("rmsea", "rmsea_low", "rmsea_high"), np.sqrt(np.divide(shifts, rows * df)).tolist(), strict=True)
    )
    return found | {"rmsea_p_value": _noncentral_tail(chisq, df, rows * df * CLOSE_FIT**2)}


def _noncentral_tail(statistic: float, df: int, shift: float) -> float:
    """A Poisson mixture of central tails, which keeps the digits that one minus the distribution loses."""
    from scipy import special

    half = shift / 2
    terms = np.arange(max(int(half - 12 * half**0.5), 0), int(half + 12 * half**0.5) + 60)
    weights = np.exp(special.xlogy(terms, half) - half - special.gammaln(terms + 1))
    return min(float(weights @ tails.chi_squared_tail(statistic, df + 2 * terms)), 1.0)


def _srmr(problem: Problem, state: State) -> float:
    residuals = (problem.moments.correlation - state.implied.observed_cov)[
        np.tril_indices(state.implied.width)
    ]
    if problem.structure.has_means:
        residuals = np.append(residuals, problem.mean_of(state.implied))
    return float(np.sqrt(np.mean(np.square(residuals))))
