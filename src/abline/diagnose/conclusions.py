"""Saying how another fit of the same model changes the conclusions."""

from collections.abc import Sequence

import numpy as np

from abline.formula.layout import INTERCEPT
from abline.models.fit import Fit
from abline.models.model import F
from abline.results.errors import AblineError
from abline.results.wording import listing, number

SIGNIFICANCE = 0.05
MOVED = 0.25  # standard errors
MOST_NAMED, MOST_LEVELS_TOLD = 3, 12


def quiet_refit(fit: F, without: Sequence[int]) -> F | None:
    try:
        return fit.refit(lambda sample: sample.without(without))
    except AblineError:
        return None


def change(before: dict, after: dict) -> str:
    """How the verdict on one coefficient differs between two rows of `tidy`, if it does."""
    if np.isnan(before["p_value"]):
        return ""
    if np.isnan(after["estimate"]) or np.isnan(after["p_value"]):
        return "cannot be tested"
    was, now = before["p_value"] < SIGNIFICANCE, after["p_value"] < SIGNIFICANCE
    if was and now:
        return "changes sign" if before["estimate"] * after["estimate"] < 0 else ""
    return "is no longer significant" if was else "becomes significant" if now else ""


def paired(fit: Fit, other: Fit) -> list[tuple[dict, dict]]:
    """The two fits' rows of `tidy`, but for an intercept that has company and the dummies of many levels."""
    if not fit.reported():
        return []
    theirs = {row["term"]: row for row in other.tidy().to_dict()}
    intercepts = fit.intercepts() if len(fit.intercepts()) < len(fit.estimates.names) else []
    rows = [row for place, row in enumerate(fit.tidy().to_dict()) if place not in intercepts]
    layout = fit.sample.design.layout
    dummies = [term for term in layout.terms if len(term.columns) > MOST_LEVELS_TOLD and layout.terms[1:]]
    reported = set(fit.reported()) - {layout.names[k] for term in dummies for k in term.columns}
    rows = [row for row in rows if row["term"] in reported]
    gone = dict.fromkeys(("estimate", "std_error", "p_value"), np.nan)
    return [(row, theirs.get(row["term"], gone)) for row in rows if not np.isnan(row["estimate"])]


def verdicts(pairs: list[tuple[dict, dict]]) -> str:
    if all(np.isnan(a["p_value"]) for a, _ in pairs):
        return ""
    changes = [f"{a['term']} {verdict}" for a, b in pairs if (verdict := change(a, b))]
    return (
        f"At the 5% level, {listing(changes, most=5)}."
        if changes
        else "At the 5% level, no test of a predictor changes its verdict."
    )


def effect_of(fit: Fit, other: Fit) -> str:
    """The end of a sentence that begins "Without it, "."""
    pairs = paired(fit, other)
    if lost := [a["term"] for a, b in pairs if np.isnan(b["estimate"])]:
        return f"{listing(lost)} cannot be estimated at all."

    def shift(pair: tuple[dict, dict]) -> float:
        se = np.fmin(pair[0]["std_error"], pair[1]["std_error"])
        return abs(pair[0]["estimate"] - pair[1]["estimate"]) / se if se > 0 else np.inf

    moved = sorted((pair for pair in pairs if shift(pair) >= MOVED), key=shift, reverse=True)[:MOST_NAMED]
    parts = [
        f"the coefficient of {a['term']} goes from {number(a['estimate'], 3)} to {number(b['estimate'], 3)}"
        for a, b in moved
    ]
    slopes = any(a["term"] != INTERCEPT for a, _ in pairs)
    if slopes and not parts:
        parts = ["the coefficients barely move"]
    before, after = fit.statistics().get("sigma"), other.statistics().get("sigma")
    if before and after is not None and np.isfinite(after):
        parts.append(f"the residual standard error goes from {number(before, 3)} to {number(after, 3)}")
    changes = f"{listing(parts) or 'the fit changes'}."
    return f"{changes} {verdicts(pairs)}".strip() if slopes else changes


def barely_differ(fit: Fit, other: Fit) -> bool:
    """Whether every estimate stays within a fraction of its error, and every test at its verdict."""
    pairs = paired(fit, other)
    close = (abs(a["estimate"] - b["estimate"]) < 2 * MOVED * b["std_error"] for a, b in pairs)
    return bool(pairs) and all(close) and not any(change(a, b) for a, b in pairs)


def effect_on_errors(fit: Fit, other: Fit, with_verdicts: bool) -> str:
    """What allowing for something does to the standard errors.

    Verdicts are for fits to the user's own rows.
    """
    pairs = paired(fit, other)
    ratios = [
        b["std_error"] / a["std_error"]
        for a, b in pairs
        if a["std_error"] > 0 and np.isfinite(b["std_error"])
    ]
    if not ratios:
        return ""
    span = " to ".join(dict.fromkeys(f"{ratio:.2f}" for ratio in (min(ratios), max(ratios))))
    errors = f"Allowing for that makes the standard errors {span} times as large."
    return f"{errors} {verdicts(pairs)}" if with_verdicts and pairs[0][0]["term"] != INTERCEPT else errors
