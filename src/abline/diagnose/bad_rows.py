"""Findings about particular rows: what they hold, what may have happened to them, and what they do."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from abline.data.columns import Chunk, Column, Numbers
from abline.diagnose import outliers
from abline.diagnose.causes import MENDABLE, Causes
from abline.diagnose.conclusions import barely_differ, effect_of, quiet_refit
from abline.diagnose.excerpt import Excerpt, excerpt, largest
from abline.diagnose.general import skipped
from abline.diagnose.mends import Plot, Without
from abline.formula.design import WEIGHTS, Batch
from abline.models.abilities import Deletion
from abline.models.fit import ResponseFit
from abline.models.maximum_likelihood import LikelihoodFit
from abline.numerics import tails
from abline.numerics.missing_codes import CODES
from abline.results.errors import AblineError
from abline.results.finding import Finding
from abline.results.wording import count, listing, number

COOKS_D, LEVERAGE, MOST_INFLUENTIAL = 1.0, 0.99, 10
ROWS_SHOWN, COLUMNS_SHOWN, ROWS_FOR_RANGES = 3, 8, 2000
FITS_WELL, BORDERLINE = 3.0, 6.0  # σ
FEW_VALUES, LEAST_OUTCOME, OUTCOME_SHARE = 12, 3, 0.2
AN_OUTCOME = (
    "The rows that lie far out are an outcome of the response, and not errors: they belong in the fit."
)


def are_an_outcome(fit: ResponseFit, rows: Excerpt, flagged: np.ndarray) -> bool:
    """Whether the flagged rows are one outcome of the response, as the buyers among visitors are."""
    y = fit.observed(rows.batch)
    values, level = np.unique(y, return_inverse=True)
    sizes = np.bincount(level)
    suspects = np.bincount(level[flagged & ~np.isin(y, CODES[np.abs(CODES) > 9])], minlength=len(values))
    least = 1 if np.array_equal(values, [0, 1]) else LEAST_OUTCOME
    if len(values) <= FEW_VALUES and ((suspects >= least) & (2 * suspects > sizes)).any():
        return True
    # Most rows have one value, such as no spending, and the flagged ones are a good part of the rest.
    usual = int(np.argmax(sizes))
    beyond = suspects.sum() - suspects[usual]
    piled = np.mean(level[rows.drawn] == usual) > 0.5
    return bool(piled and beyond >= max(least, OUTCOME_SHARE * (len(y) - sizes[usual])))


def outlier_finding(fit: ResponseFit, rows: Excerpt, causes: Causes) -> tuple[Finding, ResponseFit]:
    """The finding, and the fit without its rows."""
    found, positions = causes.outliers, rows.batch.positions
    method = "studentized residuals from a trimmed start, with a Bonferroni test"
    threshold = f"p < {outliers.LEVEL} and the rows inflate σ by 2% or stand apart from the tail"
    evidence = (threshold, found.largest, found.p_value)
    if not causes.bad.any():
        lead = "With the curve or spread allowed for, the" if MENDABLE.keys() & causes.order else "The"
        message = (
            f"{lead} farthest row is {number(abs(found.largest), 2)} standard deviations out, and does not "
            "stand apart from the tail."
        )
        return Finding("outlier", "clear", method, message, *evidence), fit
    order = np.flatnonzero(causes.bad)[np.argsort(-np.abs(found.distance[causes.bad]), kind="stable")]
    order, lesser = _in_a_class_apart(order, np.abs(found.distance[order]))
    bad = distinct(positions[order])
    one = len(bad) == 1
    cleaned = quiet_refit(fit, bad)
    if cleaned and abs(found.largest) < BORDERLINE and barely_differ(fit, cleaned):
        names = listing(fit.sample.source.row_names(bad[:ROWS_SHOWN]) + bad[ROWS_SHOWN:], most=ROWS_SHOWN)
        message = (
            f"{'Row' if one else 'Rows'} {names} {'lies' if one else 'lie up to'} "
            f"{number(abs(found.largest), 2)} "
            "standard deviations out, but no conclusion depends on that."
        )
        return Finding("outlier", "clear", method, message, *evidence), fit
    values, usual = row_values(fit, bad[:ROWS_SHOWN], positions[rows.drawn & ~causes.bad])
    distances = np.abs(found.distance[order])
    span = " to ".join(dict.fromkeys(number(size, 2) for size in (distances.min(), distances.max())))
    far = f"{span} standard deviations from the" if np.isfinite(distances).all() else "off the exact"
    sentences = [f"{named_rows(fit, bad, values)} {'lies' if one else 'lie'} {far} fit to the other rows."]
    if not rows.whole and (share := causes.bad[rows.drawn].mean()) * rows.total > 2 * len(bad):
        sentences.append(f"These were found in an excerpt; about {share:.2%} of all rows are like them.")
    if cleaned is not None:
        for row, name in enumerate(fit.sample.source.row_names(bad[:ROWS_SHOWN])):
            if slip := next(
                _slips(cleaned, {c: v[row : row + 1] for c, v in values.items()}, usual, one), ""
            ):
                sentences.append(f"The {slip}" if one else f"In row {name}, the {slip}")
        sentences.append(f"Without {'it' if one else 'them'}, {effect_of(fit, cleaned)}")
    if lesser.size:
        names = listing(fit.sample.source.row_names(distinct(positions[lesser])))
        sentences.append(
            f"{'Row' if len(lesser) == 1 else 'Rows'} {names} may stand out next, though far less."
        )
    advice = f"Check {'the row' if one else 'these rows'} against the source, and correct what is wrong. "
    instead = ", or use ab.robust" if fit.verb in ("lm", "ridge") else ""  # it has no groups or curves
    advice += f"If the values are real, report both fits{instead}. "
    advice += f"To leave {'it' if one else 'them'} out (in Python, rows count from 0):"
    call = Without(bad, "outlier") if cleaned else Plot("diagnostics")
    return Finding(
        "outlier", "concern", method, " ".join(sentences), *evidence, bad, remedy=advice, mend=call
    ), cleaned or fit


def _in_a_class_apart(order: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gross errors, and the few borderline rows that should not be told in the same breath."""
    borderline = int((distances < BORDERLINE).sum())
    apart = 0 < borderline < len(order) and distances[-borderline - 1] > 3 * distances[-borderline]
    return (order[:-borderline], order[-borderline:]) if apart else (order, order[:0])


def influence_finding(fit: ResponseFit, rows: Excerpt | None, without: Sequence[int] = ()) -> Finding:
    """`without` are the outliers that were left out of this fit, so the call leaves them out too.

    Skewed predictors give large distances even under the model, which is then no reason to doubt a row.
    """
    try:
        batch = (rows or excerpt(fit, 1)).batch
        deletion = fit.able(Deletion).deletion(batch)
    except AblineError as error:
        return skipped("influence", str(error))
    cooks, leverage = np.nan_to_num(deletion["cooks_d"], nan=0.0), deletion["leverage"]
    if fit.covariance.robust:  # a shift counts against the errors that are reported
        cooks = cooks / np.fmax(
            np.nanmedian([*(fit.estimates.se / fit.estimation.estimates.se) ** 2, 1.0]), 1e-300
        )
    elif batch.weights is not None and isinstance(fit, LikelihoodFit) and fit.estimation.dispersion == 1:
        cooks = cooks / _weight_of_a_row(fit)
    method = "Cook's distance, against what the model would give at each leverage"
    threshold = f"it is over {COOKS_D:g} with p < {outliers.LEVEL}, or a row alone fixes a slope"
    unlikely = np.zeros(len(cooks), dtype=bool)
    for row in largest(cooks, MOST_INFLUENTIAL):
        unlikely[row] = cooks[row] > COOKS_D and _chance_of(cooks[row], leverage, fit) < outliers.LEVEL
    roomy = fit.sample.census.used >= 4 * fit.estimates.basis.rank  # otherwise every leverage is high
    alone = (leverage > LEVERAGE) & roomy & ~_in_a_rare_level(fit, batch)
    if not (unlikely | alone).any():
        message = (
            f"The largest Cook's distance{' of the other rows' if without else ''} is "
            f"{number(cooks.max(), 2)}"
        )
        if cooks.max() > COOKS_D:
            name = fit.sample.source.row_names([int(batch.positions[np.argmax(cooks)])])[0]
            message += f": row {name} weighs heavily, but lies no farther from the fit than the model allows"
        if (lone := int((leverage == 1).sum())) and roomy:
            message += f". The fit passes through {count(lone, 'row')} of rare levels, which nothing checks"
        return Finding("influence", "clear", method, f"{message}.", threshold, float(cooks.max()))
    order = largest(np.where(alone, np.inf, cooks), int((unlikely | alone).sum()))
    bad = distinct(batch.positions[order])
    one = len(bad) == 1
    values = row_values(fit, bad[:ROWS_SHOWN], np.array([], dtype=int))[0]
    named = named_rows(fit, bad, values, "Once the outliers are left out, row" if without else "Row")
    them, up_to = ("it", "") if one else ("them", "up to ")
    message = f"{named} {'has' if one else 'have'} leverage {up_to}{number(leverage[order].max(), 2)}"
    if alone.any():
        message += (
            f": the fit passes through {'it' if one else 'such a row'} whatever its response, so nothing "
            "checks it."
        )
    else:
        message += f" and Cook's distance {up_to}{number(cooks[order].max(), 2)}, so the fit leans on {them}."
    other = quiet_refit(fit, bad)
    if other is not None:
        message += f" Without {them}, {effect_of(fit, other)}"
    statistic = float(leverage[order[0]] if alone.any() else cooks.max())
    concern = Finding("influence", "concern", method, message, threshold, statistic, rows=bad)
    advice = "Check the values, and gather more rows like these"
    if other is None or other.estimates.basis.rank < fit.estimates.basis.rank:
        return replace(concern, remedy=f"{advice}. To see the influence of each:", mend=Plot("influence"))
    return replace(
        concern,
        remedy=f"{advice}, or limit your claims to the rest:",
        mend=Without(bad, "influence", without),
    )


def _weight_of_a_row(fit: ResponseFit) -> float:
    """Where the family fixes the dispersion, the unit of the weights would pass for information."""
    return (
        fit.sample.total(lambda batch: batch[WEIGHTS].sum()) / fit.sample.census.used
        if WEIGHTS in fit.sample.design.variables
        else 1.0
    )


def _chance_of(distance: float, leverage: np.ndarray, fit: ResponseFit) -> float:
    """That some row would have so large a Cook's distance under the model."""
    h = leverage[(leverage > 0) & (leverage < 1)]
    rank, df = fit.estimates.basis.rank, max(fit.sample.census.used - fit.estimates.basis.rank, 2)
    squares = distance * rank * (1 - h) / h
    if np.isinf(fit.estimation.estimates.df).all():
        return float(tails.two_sided(np.sqrt(squares), np.inf).sum())
    squares = squares[squares < df]
    return float(tails.two_sided(np.sqrt(squares * (df - 1) / (df - squares)), df - 1).sum())


def _in_a_rare_level(fit: ResponseFit, batch: Batch) -> np.ndarray:
    """Such a row fixes its level's own coefficients, and no others."""
    design, rare = fit.sample.design, np.zeros(len(batch), dtype=bool)
    for term in design.layout.terms:
        factors = [batch[name].codes for name in term.variables if name in design.layout.factors]
        if factors:
            cells = np.unique(np.column_stack(factors), axis=0, return_inverse=True)[1].ravel()
            rare |= np.bincount(cells)[cells] <= 1 + len(term.variables) - len(factors)
    return rare | bool(fit.sample.design.absorbed)


def row_values(
    fit: ResponseFit, bad: Sequence[int], others: np.ndarray
) -> tuple[dict[str, Column], dict[str, Column]]:
    """The data of some bad rows, and of a spread of others."""
    others = others[:: len(others) // ROWS_FOR_RANGES + 1]
    taken = fit.sample.source.take([*bad, *others], fit.sample.design.columns)
    of_bad = {name: column[: len(bad)] for name, column in taken.items()}
    return of_bad, {name: column[len(bad) :] for name, column in taken.items()}


def named_rows(fit: ResponseFit, bad: Sequence[int], values: dict[str, Column], noun: str = "Row") -> str:
    shown = list(values.items())[:COLUMNS_SHOWN]
    names = fit.sample.source.row_names(bad[:ROWS_SHOWN])
    rows = [
        f"{name} ({', '.join(f'{c} = {_shown(v, k)}' for c, v in shown)})" for k, name in enumerate(names)
    ]
    if len(bad) > len(rows):
        rows.append(count(len(bad) - len(rows), "other"))
    return f"{noun}{'' if len(bad) == 1 else 's'} {listing(rows)}"


def _shown(column: Column, row: int) -> str:
    text = column.show(row)
    long = isinstance(column, Numbers) and column.unit == "number" and "." in text
    return number(float(text), 6) if long else text


def _slips(
    cleaned: ResponseFit, row: dict[str, Column], usual: dict[str, Column], alone: bool
) -> Iterator[str]:
    """Slips of the hand that would explain a value that is outside its column's range."""
    numbers = {
        name: float(c.values[0]) for name, c in row.items() if isinstance(c, Numbers) and c.unit == "number"
    }
    ranges = {name: np.nanpercentile(usual[name].values, [0, 100]) for name in numbers if len(usual[name])}  # type: ignore[union-attr]

    def ordinary(name: str, value: float, margin: float = 0.1) -> bool:
        low, high = ranges[name]
        return bool(low - margin * (high - low) <= value <= high + margin * (high - low))

    def fits(changes: dict[str, float]) -> bool:
        if not all(ordinary(name, value) for name, value in changes.items()):
            return False
        changed = row | {name: Numbers(np.array([value])) for name, value in changes.items()}
        try:
            batch, _ = replace(cleaned.sample.design, omit=()).apply(Chunk(changed, 0, 1))
            return len(batch) == 1 and abs(cleaned.normalised_residual(batch)[0]) < FITS_WELL * np.sqrt(
                cleaned.dispersion
            )
        except AblineError:
            return False

    odd = [name for name in ranges if not ordinary(name, numbers[name])]
    for a, b in combinations(ranges, 2):
        if (a in odd) + (b in odd) >= (1 if alone else 2) and fits({a: numbers[b], b: numbers[a]}):
            yield f"values of {a} and {b} look swapped: exchanged, they fit well."
    for name in odd:
        if numbers[name] in CODES:
            yield f"{name} of {numbers[name]:g} looks like a code for a missing value."
        # Among several outliers, some power of ten would fit by chance.
        for factor in (0.1, 10, 0.01, 100, 0.001, 1000, -1):
            if alone and not ordinary(name, numbers[name], 1.0) and fits({name: numbers[name] * factor}):
                slip = (
                    "have the wrong sign"
                    if factor < 0
                    else "be in other units or have a slipped decimal point"
                )
                yield f"{name} may {slip}: {numbers[name] * factor:.10g} would fit well."


def distinct(positions: np.ndarray) -> list[int]:
    """A row that has a frequency stands in an excerpt several times."""
    return list(dict.fromkeys(positions.tolist()))
