"""Telling root causes from symptoms: mend the strongest pattern, look again, and see what is left."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from abline.diagnose import patterns
from abline.diagnose.outliers import Outliers, find_outliers
from abline.diagnose.patterns import Pattern
from abline.diagnose.trial import Trial

MENDABLE: dict[str, Callable[[Trial], Pattern | str]] = {
    "nonlinearity": patterns.curvature,
    "heteroscedasticity": patterns.unequal_spread,
}
TESTS = MENDABLE | {"non_normality": patterns.non_normal_shape}
MOST_MENDS = 6
SIGMA_CHANGE, MODERATE = 0.02, 7.0
ROUNDING = 1e-4  # a curve that leaves less of the residual variance leaves only its own imperfection
EXACT = "Nothing is left of the residuals once the concerns above are mended."


@dataclass(frozen=True)
class Causes:
    """What the search came to. A pattern is text, the reason, if its test could not run.

    Attributes:
        order: The codes of the concerns, the likeliest root cause first.
        found: Each concern's pattern when it was found, and each other test's at the end.
        symptoms: Codes that looked like concerns before anything was mended, and are not.
        bad: Which rows of the trial are outliers that matter.
    """

    order: list[str]
    found: dict[str, Pattern | str]
    symptoms: set[str]
    outliers: Outliers
    bad: np.ndarray


def find_causes(start: Trial, skip: Collection[str] = (), trimming: bool = True) -> Causes:
    """Without `trimming`, no row is set aside as an outlier."""

    def search(trial: Trial) -> Outliers:
        outliers = find_outliers(trial)
        return replace(outliers, flagged=outliers.flagged & trimming)

    tests = {code: test for code, test in TESTS.items() if code not in skip}
    drawn, trial, found = start.subject.drawn, start, dict[str, Pattern]()
    first_outliers = outliers = search(start)
    at_first = _run(tests, start)
    for mends in range(MOST_MENDS + 1):
        cleaned = _without(trial, outliers.flagged)
        latest = at_first if cleaned is start else _run(tests, cleaned)
        candidates = _mendable(latest)
        # Many outliers may themselves be the ends of a curve or a fan.
        if outliers.flagged[drawn].sum() > 2 and not outliers.clustered:
            whole = _mendable(at_first if trial is start else _run(tests, trial))
            candidates |= {c: p for c, p in whole.items() if p.gain > _gain(trial, outliers.flagged)}
        if not mends and not candidates and _in_the_wide_part(at_first, latest, outliers):
            candidates = _mendable({"heteroscedasticity": at_first["heteroscedasticity"]})
        if "nonlinearity" in found and cleaned.rss < ROUNDING * _without(start, outliers.flagged).rss:
            latest, candidates = dict.fromkeys(tests, EXACT), {}
        if not candidates or mends == MOST_MENDS:
            break
        code = max(candidates, key=lambda code: candidates[code].gain)
        found.setdefault(code, candidates[code])
        trial = candidates[code].mend(trial)  # type: ignore[misc]
        outliers = search(trial)
        outliers = replace(outliers, flagged=outliers.flagged & (not trial.exact))
    bad = _bad_rows(trial, outliers, latest) & ("outlier" not in skip)
    if "non_normality" in tests and (bad != outliers.flagged).any() and "outlier" not in skip:
        latest |= _run({"non_normality": tests["non_normality"]}, _without(trial, bad))
    if _matters(shape := latest.get("non_normality", "")):
        found["non_normality"] = shape  # type: ignore[assignment]
    order = list(found)
    if bad.any():
        gain = _gain(start, bad)
        ahead = [
            code
            for code in order
            if code in ("nonlinearity", "heteroscedasticity") and found[code].gain > gain
        ]
        order.insert(next((k for k, code in enumerate(order) if code not in ahead), len(order)), "outlier")
    seemed = {code for code, pattern in at_first.items() if _matters(pattern)}
    seemed |= {"outlier"} if (first_outliers.flagged & ~outliers.flagged).any() else set()
    return Causes(order, latest | found, seemed - set(order) if order else set(), outliers, bad)


def _run(tests: dict[str, Callable[[Trial], Pattern | str]], trial: Trial) -> dict[str, Pattern | str]:
    return {code: EXACT if trial.exact else test(trial) for code, test in tests.items()}


def _matters(pattern: Pattern | str) -> bool:
    return isinstance(pattern, Pattern) and pattern.matters


def _mendable(results: dict[str, Pattern | str]) -> dict[str, Pattern]:
    return {c: p for c, p in results.items() if isinstance(p, Pattern) and p.matters and p.mend}


def _in_the_wide_part(
    every: dict[str, Pattern | str], rest: dict[str, Pattern | str], outliers: Outliers
) -> bool:
    """Whether moderate outliers lie where the other rows, too, spread most."""
    whole, cleaned = every.get("heteroscedasticity"), rest.get("heteroscedasticity")
    if not (isinstance(whole, Pattern) and isinstance(cleaned, Pattern)) or abs(outliers.largest) > MODERATE:
        return False
    return whole.matters and cleaned.terms == whole.terms and cleaned.p_value < 0.05


def _without(trial: Trial, rows: np.ndarray) -> Trial:
    return replace(trial, keep=trial.subject.drawn & ~rows) if (rows & trial.subject.drawn).any() else trial


def _gain(trial: Trial, rows: np.ndarray) -> float:
    """The log-likelihood won by giving each of these rows its own mean, less a charge for choosing them."""
    count = int((rows & trial.subject.drawn).sum())
    ratio = trial.rss / max(_without(trial, rows).rss, 1e-300 + 1e-24 * trial.rss)
    return float(trial.rows / 2 * np.log(ratio) - count * np.log(trial.rows))


def _bad_rows(trial: Trial, outliers: Outliers, latest: dict[str, Pattern | str]) -> np.ndarray:
    """The flagged rows, unless they are only the tail of a long-tailed or very large sample."""
    flagged, total = outliers.flagged, trial.subject.total
    if not flagged.any():
        return flagged
    inflation = np.sqrt(1 + np.square(outliers.distance[flagged].clip(-1e9, 1e9)).sum() / total) - 1
    clear_cut = inflation >= SIGMA_CHANGE and not _matters(latest.get("non_normality", ""))
    return flagged if clear_cut else outliers.beyond_tail(trial.subject.drawn)
