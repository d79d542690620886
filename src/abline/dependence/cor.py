"""The correlation matrix of a table."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from abline.dependence.adjustment import ADJUSTMENTS, Adjustment
from abline.dependence.association import TITLES, Association, Method, associate
from abline.dependence.coefficients import pair_counts
from abline.dependence.correlation import Correlation
from abline.dependence.gaussian_ml import gaussian_ml
from abline.dependence.ml_information import MOST_VARIABLES, effective_rows
from abline.dependence.numeric_table import numeric_table
from abline.dependence.spectral import negative_eigenvalue
from abline.numerics.missing_codes import code_remarks
from abline.results.errors import AblineError, require_choice, warn
from abline.results.waiting import long
from abline.results.wording import count, listing, number

Missing: TypeAlias = Literal["pairwise", "complete", "ml"]
MOST_COLUMNS = 10_000


@long("Correlating")
def cor(
    data: Any,
    method: Method = "pearson",
    missing: Missing = "pairwise",
    adjust: Adjustment = "holm",
    *,
    columns: Sequence[str] | None = None,
) -> Correlation:
    """Correlate every pair of numeric columns, with tests and intervals.

    Args:
        data: A table, a dict of columns, a matrix, or a path.
        method: The coefficient.
        missing: Use the rows that have both of a pair, the rows that have everything, or every value by
            Gaussian maximum likelihood.
        adjust: How the p-values allow for the number of pairs.
        columns: The columns to use. The default is all the numeric ones.
    """
    require_choice("method", method, list(TITLES))
    require_choice("missing", missing, ("pairwise", "complete", "ml"))
    require_choice("adjust", adjust, list(ADJUSTMENTS))
    if missing == "ml" and method != "pearson":
        raise AblineError(
            "missing='ml' estimates Pearson's correlation. For ranks, use 'pairwise' or 'complete'."
        )
    table = numeric_table(data, columns, least=2, purpose="A correlation matrix")
    names, values, notes = table.names, table.values, list(table.notes)
    require_few_enough(names)
    gaps = np.isnan(values)
    if gaps.any():
        notes.append(_about_gaps(gaps, names, missing))
    if missing == "complete":
        values = np.asfortranarray(values[~gaps.any(axis=1)])
    if len(values) < 3:
        cause = f" {notes[-1]} Use missing='pairwise', or fewer columns." if len(values) < len(gaps) else ""
        raise AblineError(
            f"A correlation needs at least 3 complete pairs, but there are {len(values)}.{cause}"
        )
    if missing == "ml" and gaps.any():
        found, warnings = _by_likelihood(values, names)
        n = pair_counts(values)
    else:
        found = associate(values, method)
        n, warnings = found.n, undefined_pairs(values, names, found.r)
        warnings += _indefinite(found.r) if missing == "pairwise" and gaps.any() else []
    warnings += code_remarks(names, values.T)
    np.fill_diagonal(found.r, np.where(np.isnan(found.r.diagonal()), np.nan, 1.0))
    warn(*warnings)
    return Correlation(TITLES[method], names, found.r, n, found, adjust, tuple(notes), tuple(warnings))


def require_few_enough(names: Sequence[str]) -> None:
    if len(names) > MOST_COLUMNS:
        raise AblineError(
            f"There are {len(names):,} numeric columns, and the limit is {MOST_COLUMNS:,}. Choose some with "
            "columns=."
        )


def _about_gaps(gaps: np.ndarray, names: Sequence[str], missing: str) -> str:
    by_column = gaps.sum(axis=0)
    where = listing(f"{names[k]} in {by_column[k]:,}" for k in np.argsort(-by_column) if by_column[k])
    outcome = {
        "pairwise": "Each pair uses the rows that have both.",
        "complete": "They are left out.",
        "ml": "Maximum likelihood uses every value, and assumes normal data that are missing at random.",
    }
    rows = f"{gaps.any(axis=1).sum():,} of {count(len(gaps), 'row')}"
    return f"Values are missing in {rows} ({where}). {outcome[missing]}"


def undefined_pairs(values: np.ndarray, names: Sequence[str], r: np.ndarray) -> list[str]:
    """A sentence for each cause of a NaN in r."""
    if not np.isnan(r).any():
        return []
    labels, n, alone = np.array(names, dtype=object), pair_counts(values), np.isnan(r.diagonal())
    lost = np.triu(np.isnan(r) & ~np.logical_or.outer(alone, alone))

    def pairs(marked: np.ndarray) -> list[str]:
        return [f"{names[a]} with {names[b]}" for a, b in np.argwhere(marked)]

    causes = {
        "A constant column has no correlations": list(labels[alone & (n.diagonal() > 2)]),
        "A column with fewer than 3 values has no correlations": list(labels[n.diagonal() < 3]),
        "There is no correlation from fewer than 3 complete pairs": pairs(lost & (n < 3)),
        "There is no correlation where one of a pair is constant in their rows": pairs(lost & (n > 2)),
    }
    return [f"{cause}: {listing(found)}." for cause, found in causes.items() if found]


def _indefinite(r: np.ndarray) -> list[str]:
    kept = ~np.isnan(r.diagonal())
    r = r[np.ix_(kept, kept)]
    if not r.size or np.isnan(r).any() or (least := negative_eigenvalue(r)) is None:
        return []
    return [
        f"The matrix is not positive semi-definite (its least eigenvalue is {number(least, 2)}): pairwise "
        "deletion took the entries from different rows, and no data could have them all. Repair it with "
        ".nearest(), or use missing='ml'."
    ]


def _by_likelihood(values: np.ndarray, names: Sequence[str]) -> tuple[Association, list[str]]:
    estimate = gaussian_ml(values, names)
    deviations = np.sqrt(np.where(estimate.cov.diagonal() > 0, estimate.cov.diagonal(), np.nan))
    r = np.clip(estimate.cov / np.outer(deviations, deviations), -1.0, 1.0)
    rows, warnings = np.full(r.shape, np.nan), list(estimate.warnings)
    if len(names) > MOST_VARIABLES:
        warnings.append(
            f"With missing='ml' and over {MOST_VARIABLES} columns there are no tests or intervals."
        )
    elif not warnings:
        rows = effective_rows((values - estimate.mean) / deviations, r)
    return Association.of_t("pearson", r, rows), warnings
