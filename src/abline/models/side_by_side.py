"""Several fits in one table."""

from collections.abc import Sequence

import numpy as np

from abline.models.fit import Fit
from abline.results.errors import AblineError, require_count
from abline.results.table import Table
from abline.results.wording import number

STATISTICS = {
    "nobs": "Rows",
    "r2": "R²",
    "adj_r2": "Adjusted R²",
    "sigma": "Residual SE",
    "loglik": "Log likelihood",
    "aic": "AIC",
}


def table(*fits: Fit, names: Sequence[str] | None = None, digits: int = 3) -> Table:
    """Set fits side by side, joined by term: estimates, with standard errors beneath in parentheses.

    Args:
        names: A heading for each fit. The default numbers them.
        digits: Significant digits.
    """
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise AblineError("table takes fits, as in ab.table(first, second).")
    require_count("digits", digits)
    names = [f"({k + 1})" for k in range(len(fits))] if names is None else list(map(str, names))
    if len({*names, "term"}) != len(fits) + 1 or len(names) != len(fits):
        raise AblineError(f"names must be {len(fits)} different headings, one for each fit.")
    terms = list(dict.fromkeys(name for fit in fits for name in fit.reported()))
    statistics = [fit.statistics() for fit in fits]
    shown = [key for key in STATISTICS if any(key in own for own in statistics)]
    if all("r2" in own for own in statistics) and "loglik" in shown:
        shown.remove("loglik")
    columns = {
        "term": [*(label for term in terms for label in (term, "")), *(STATISTICS[key] for key in shown)]
    }
    for name, fit, own in zip(names, fits, statistics, strict=True):
        rows = {row["term"]: row for row in fit.tidy().to_dict()}
        columns[name] = [cell for term in terms for cell in _cells(rows.get(term), digits)]
        columns[name] += [number(own[key], digits + 1) if key in own else "" for key in shown]
    notes = ["Standard errors in parentheses. * p < 0.05, ** p < 0.01, *** p < 0.001."]
    for name, fit in zip(names, fits, strict=True):
        covariance = f", with {fit.estimates.covariance}" if fit.estimates.covariance else ""
        notes.append(" ".join([f"{name} {fit.title}{covariance}.", *fit.warnings]))
    return Table(columns, notes=notes, headers={"term": ""})


def _cells(row: dict | None, digits: int) -> tuple[str, str]:
    if row is None or np.isnan(row["estimate"]):
        return "" if row is None else "NaN", ""
    stars = "*" * sum(row["p_value"] < level for level in (0.05, 0.01, 0.001))
    return number(row["estimate"], digits) + stars, f"({number(row['std_error'], digits)})"
