"""Faults of the table itself: codes for missing values, repeated rows, and a predictor that leaks."""

import math
from dataclasses import replace
from functools import reduce

import numpy as np

from abline.data.columns import Chunk, Column, Labels, Numbers
from abline.diagnose.alike import combined, is_cut_from, nested
from abline.diagnose.case import Case
from abline.diagnose.conclusions import effect_of, quiet_refit
from abline.diagnose.excerpt import EXCERPT_ROWS, excerpt
from abline.diagnose.general import skipped
from abline.diagnose.mends import Without
from abline.diagnose.trial import clusters_of, orthonormal
from abline.formula.design import FREQUENCY
from abline.models.fit import Fit, ResponseFit
from abline.numerics import tails
from abline.numerics.missing_codes import MissingCodes, missing_codes
from abline.numerics.standardise import ranks, standardised
from abline.results.errors import AblineError
from abline.results.finding import Finding
from abline.results.wording import count, listing, number

REPEATED_SHARE, BEYOND_CHANCE = 0.02, 4.0  # of the rows; standard deviations
FEW_VALUES = 12
MOST_MISTAKEN = 0.05  # the shares of the two outcomes that a rule gets wrong, added
RESTATES, RESTATES_SURELY, LEAST_ROWS = 0.99, 0.999, 30  # squared correlations


def missing_code(case: Case) -> Finding:
    fit, columns = case.fit, case.used
    method, threshold = "customary codes, such as -999", "one stands apart from a column's other values"
    if isinstance(fit, ResponseFit) and not case.rows.whole:  # a rare code is among the extremes
        columns = fit.sample.source.take(excerpt(fit, EXCERPT_ROWS).batch.positions, list(columns))
    design = fit.sample.design
    as_numbers = design.columns_of(
        *(key for key in design.kinds if key != FREQUENCY and not isinstance(case.batch[key], Labels))
    )
    found = {
        name: codes
        for name in as_numbers
        if isinstance(column := columns[name], Numbers) and column.unit == "number"
        if (codes := missing_codes(column.values))
    }
    if not found:
        return Finding("missing_code", "clear", method, "No code such as -999 was found.", threshold)
    rows = _coded_rows(fit, found)
    told = [
        f"{name} is {listing((f'{value:.10g}' for value in codes.values), last='or')}, and otherwise between "
        f"{number(codes.low)} and {number(codes.high)}"
        for name, codes in found.items()
    ]
    message = (
        f"In {count(len(rows), 'row')}, {'; or '.join(told)}. That looks like a code for a missing value, "
        "and the fit takes it for a number."
    )
    concern = Finding("missing_code", "concern", method, message, threshold, len(rows), terms=list(found))
    remedy = "If it is a code, make it missing in the data. To leave those rows out:"
    return _leaving_out(replace(concern, rows=rows, remedy=remedy), fit)


def _coded_rows(fit: Fit, found: dict[str, MissingCodes]) -> list[int]:
    def coded(chunk: Chunk) -> np.ndarray:
        hits = [np.isin(chunk.columns[name].values, own.values) for name, own in found.items()]  # type: ignore[union-attr]
        return chunk.start + np.flatnonzero(np.any(hits, axis=0))

    rows = np.concatenate(list(fit.sample.source.map(coded, list(found))))
    parts = fit.sample.map(lambda batch: np.intersect1d(batch.positions, rows), repeated=False)
    return np.concatenate(list(parts)).tolist()


def _leaving_out(finding: Finding, fit: Fit) -> Finding:
    if not finding.rows or (other := quiet_refit(fit, finding.rows)) is None:
        return replace(finding, remedy="Mend the table, and fit again.")
    message = f"{finding.message} Without them, {effect_of(fit, other)}"
    return replace(finding, message=message, mend=Without(finding.rows, finding.code))


def duplicates(case: Case) -> Finding:
    """Rows that share their predictors are replicates. They should share a response only by chance."""
    fit, code = case.fit, "duplicates"
    if fit.sample.census.repeats:
        return skipped(code, "Rows with frequencies repeat on purpose.")
    if case.imputed:
        return skipped(code, "Imputation copies values from one row to another.")
    method = "rows alike in every column of the model, against the chance of a tie"
    threshold = f"they are {REPEATED_SHARE:.0%} of the rows, and {BEYOND_CHANCE:g} deviations beyond chance"
    clear = Finding(code, "clear", method, "No more rows repeat than chance allows.", threshold)
    responses = case.response_columns or list(case.used)[:1]
    pattern = _kinds([own for name, own in case.used.items() if name not in responses], len(case.batch))
    if np.bincount(pattern).max() == 1:
        return clear
    y = _kinds([case.used[name] for name in responses], len(pattern))
    whole = combined(pattern, y)
    repeats = len(whole) - (whole.max() + 1)
    # Both rows of a pair must be drawn for it to show in an excerpt.
    if repeats < max(3, REPEATED_SHARE * len(whole) ** 2 / case.rows.total):
        return clear
    if not _beyond_chance(case, pattern, y, whole):
        return clear
    if any(nested(whole, clusters) for clusters in clusters_of(fit, case.batch.positions)):
        return replace(clear, message="Rows repeat, but within the clusters, which allow for that.")
    rows = _repeats(fit)
    share = (len(rows) or repeats) / (case.rows.total if rows else len(whole))
    message = (
        f"{count(len(rows) or repeats, 'row')} ({share:.0%}) repeat an earlier row in every column that the "
        "model uses, far more than chance allows. A copy adds no evidence, but the fit counts it."
    )
    remedy = "If they are copies, as from a merge or a file read twice, keep one of each:"
    concern = replace(clear, status="concern", message=message, statistic=share, rows=rows, remedy=remedy)
    return _leaving_out(concern, fit)


def _kinds(columns: list[Column], rows: int) -> np.ndarray:
    """A number from 0 for each distinct row."""
    kinds = np.zeros(rows, dtype=np.intp)
    for column in columns:
        values = column.codes if isinstance(column, Labels) else column.stored
        kinds = combined(kinds, np.unique(values, return_inverse=True)[1])
        if kinds.max() + 1 == rows:
            break
    return kinds


def _beyond_chance(case: Case, pattern: np.ndarray, y: np.ndarray, whole: np.ndarray) -> bool:
    first = np.unique(whole, return_index=True)[1]
    shares, sizes = np.bincount(y[first]) / len(first), np.bincount(pattern)
    repeats, replicates = len(whole) - len(first), len(whole) - len(sizes)
    discrete = len(shares) <= FEW_VALUES or shares.max() > 0.2
    if discrete and (repeats < 0.95 * replicates or (sizes > 1).sum() < 20):
        return False
    tie = float(shares @ shares) - (0 if discrete else 1 / len(first))
    across = len(whole) ** 2 - sizes @ sizes  # rows of other patterns show how far the values are heaped
    tie = max(tie, (np.square(np.bincount(y)).sum() - np.square(np.bincount(whole)).sum()) / max(across, 1))
    if (
        isinstance(case.fit, ResponseFit) and not case.fit.predictor.outcomes
    ):  # replicates tie more often than any two rows
        batch = case.batch.take(first)
        observed, order = case.fit.observed(batch), np.argsort(case.fit.mean(batch))
        step = np.diff(np.unique(observed)).min(initial=np.ptp(observed))
        spread = np.quantile(np.abs(case.fit.residual(batch)), 0.5) / 0.6745
        apart = np.diff(pattern[first][order]) != 0
        tie = max(tie, np.sum((np.diff(observed[order]) == 0) & apart) / max(apart.sum(), 1))
        if not discrete:
            tie = max(tie, step / max(2 * math.sqrt(math.pi) * spread, step))
    earlier = np.concatenate([np.arange(1, size) for size in sizes[sizes > 1]])
    chances = 1 - (1 - tie) ** earlier
    if repeats - chances.sum() <= BEYOND_CHANCE * math.sqrt(chances @ (1 - chances) + 0.25):
        return False
    if not _more_ties_than_near_ties(case, pattern, whole):
        return False
    # Replicates of one unit tie more often too, but not as a rule, and not in all the other columns.
    others = [
        own for own in (_kinds([column], len(y)) for column in case.unused.values()) if own.max() < len(y) - 1
    ]
    throughout = others and len(y) - (reduce(combined, others, whole).max() + 1) >= 0.8 * repeats
    return bool(
        repeats >= 0.45 * replicates or throughout or (not others and repeats > 20 * chances.sum() + 3)
    )


def _more_ties_than_near_ties(case: Case, pattern: np.ndarray, whole: np.ndarray) -> bool:
    """Rounding makes replicates tie, but leaves twice as many pairs one step apart. Copying does not."""
    column = case.used[case.response_columns[0]] if len(case.response_columns) == 1 else None
    if not isinstance(column, Numbers) or len(values := np.unique(column.values)) <= FEW_VALUES:
        return True
    _, first, sizes = np.unique(whole, return_index=True, return_counts=True)  # by pattern, then response
    adjacent = (np.diff(pattern[first]) == 0) & (np.diff(column.values[first]) < 1.5 * np.diff(values).min())
    return bool(sizes @ (sizes - 1) / 2 > (sizes[1:] * sizes[:-1]) @ adjacent)


def _repeats(fit: Fit) -> list[int]:
    """None, if the table is too long to hold."""
    try:
        columns = fit.sample.source.collect(fit.sample.design.columns)
    except AblineError:
        return []
    positions = np.concatenate(list(fit.sample.map(lambda batch: batch.positions)))
    kinds = _kinds([column[positions] for column in columns.values()], len(positions))
    return np.delete(positions, np.unique(kinds, return_index=True)[1]).tolist()


def leak(case: Case) -> Finding:
    fit, code = case.fit, "leak"
    if not isinstance(fit, ResponseFit) or fit.predictor.outcomes:
        return skipped(code, "The model has no single response in numbers.")
    method = "each predictor's correlation with the response"
    threshold = (
        f"one alone gives {RESTATES:.0%} of it, and the others add nothing; or it tells yes from no with "
        f"Youden's index of {1 - MOST_MISTAKEN}"
    )
    clear = Finding(code, "clear", method, "No predictor was found to restate the response.", threshold)
    design, y = fit.sample.design, fit.observed(case.batch)
    sources = design.columns_of(*design.layout.kinds)
    predictors = {name: case.used[name] for name in sources if name not in case.response_columns}
    if fit.options().get("correlation") == "random_walk":
        return skipped(code, "Series that wander resemble each other anyway.")
    if len(y) < LEAST_ROWS or len(predictors) < 2 or not np.ptp(y):
        return clear
    order = np.argsort(y, kind="stable")
    for name in predictors:
        if how := _restatement(name, predictors, y, order):
            message = (
                f"{name} seems to restate {design.response}: {how}. If it was worked out from the response, "
                "or recorded after it, the fit is circular, and the other coefficients mean nothing."
            )
            remedy = f"Find out how {name} was made. Only what is known before the response can explain it."
            return replace(clear, status="concern", message=message, terms=[name], remedy=remedy)
    return clear


def _restatement(name: str, predictors: dict[str, Column], y: np.ndarray, order: np.ndarray) -> str:
    """How the predictor follows the response, if it does so too closely."""
    column, ordered = predictors[name], y[order]
    if column.missing.any() or (isinstance(column, Numbers) and column.unit != "number"):
        return ""
    steps = np.flatnonzero(np.diff(ordered))
    if len(steps) == 1:  # yes or no
        return _tells_apart(column, y == ordered[-1])
    if isinstance(column, Labels):
        cut = is_cut_from(column.codes, y, abutting=True)
        return "each of its levels is one range of the response" if cut else ""
    x = column.values
    few = order[:: len(x) // 200 + 1]  # ranking every column in full would be the dearest part of a check
    if abs(np.mean(standardised(ranks(x[few])) * standardised(ranks(y[few])))) < 0.7:
        return ""
    pairs = [(x, y), (ranks(x), ranks(y))]
    share, (x, y) = max(((np.corrcoef(*pair)[0, 1] ** 2, pair) for pair in pairs), key=lambda one: one[0])
    if share < RESTATES or _only_by_a_trend(*pairs[0]):
        return ""
    others = np.column_stack([_as_columns(own) for other, own in predictors.items() if other != name])
    if _p_of_adding(others, x, y) < 0.001 or (
        share < RESTATES_SURELY and _p_of_adding(others, 0 * x, y) > 0.001
    ):
        return ""
    return (
        f"by itself it gives {min(share, 0.9999):.2%} of its variance, and the other predictors add nothing"
    )


def _only_by_a_trend(x: np.ndarray, y: np.ndarray) -> bool:
    """Any two growing series are nearly functions of each other. Their changes are not."""
    steps = np.diff(y)
    if np.var(steps) > 0.2 * np.var(y) or not np.ptp(steps):
        return False
    if np.ptp(np.diff(x)) < 1e-6 * np.ptp(x):  # the time itself
        return True
    is_sorted = (steps >= 0).all() or (steps <= 0).all()
    return not is_sorted and bool(np.corrcoef(np.diff(x), steps)[0, 1] ** 2 < 0.9)


def _tells_apart(column: Column, yes: np.ndarray) -> str:
    """By the best cut of a number, or the best split of a few levels."""
    if min(yes.sum(), (~yes).sum()) < LEAST_ROWS:
        return ""
    values = column.codes if isinstance(column, Labels) else column.values
    if isinstance(column, Numbers):  # sorting every column in full would be dear
        low, high = sorted(
            (own[:: len(own) // 100 + 1] for own in (values[yes], values[~yes])), key=np.median
        )
        if np.quantile(low, 0.75) >= np.quantile(high, 0.25):
            return ""
    codes = np.unique(values, return_inverse=True)[1]
    gaps = np.bincount(codes, yes) / yes.sum() - np.bincount(codes, ~yes) / (~yes).sum()
    if isinstance(column, Labels):
        if len(gaps) > FEW_VALUES:
            return ""
        says_yes = gaps[codes] > 0
    else:
        cut = np.argmax(np.abs(below := np.cumsum(gaps)))
        says_yes = (codes <= cut) == (below[cut] > 0)
    if np.mean(~says_yes[yes]) + np.mean(says_yes[~yes]) > MOST_MISTAKEN:
        return ""
    share = f"{min(np.mean(says_yes == yes), 0.999):.1%} of the rows"
    return f"by itself it tells the two outcomes apart in {share if (says_yes != yes).any() else 'every row'}"


def _as_columns(column: Column) -> np.ndarray:
    if isinstance(column, Labels):
        return column.codes[:, None] == np.unique(column.codes)[:FEW_VALUES]
    return standardised(np.nan_to_num(column.values))[:, None]


def _p_of_adding(others: np.ndarray, x: np.ndarray, y: np.ndarray) -> float:
    fewer = np.column_stack([np.ones(len(y)), standardised(x)])
    bases = orthonormal(fewer), orthonormal(np.column_stack([fewer, others]))
    before, after = (float(np.square(y - basis @ (y @ basis)).sum()) for basis in bases)
    df, df_left = bases[1].shape[1] - bases[0].shape[1], len(y) - bases[1].shape[1]
    if not df or df_left < 1 or before <= 1e-20 * (y @ y):
        return 1.0
    return float(tails.f_tail((before - after) / df / max(after / df_left, 1e-300), df, df_left))
