"""Covariances that allow for serial correlation, and the order in time that they need."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from abline.data.columns import Chunk, Column, Labels, Numbers
from abline.data.room import require_memory
from abline.data.source import Source
from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.estimates import Estimates, square_root
from abline.inference.sandwich import Sandwiched
from abline.inference.working import ScoresOf
from abline.numerics.solution import Basis
from abline.results.errors import AblineError, require_count
from abline.results.remark import Remark
from abline.results.wording import count, listing

MOST_LAGS = 2000
FEWEST_PERIODS = 5
LONGEST = 1 << 16  # a longer series is summed in runs of rows, which leaves its long-run variance as it is
MOST_PERSISTENCE = 0.97  # Andrews and Monahan's bound
MOST_SPENT = 0.5
ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?)?")

Time = str | Column  # a column's name, or a value for each row


def serial(
    estimates: Estimates, sample: Sample, scores: ScoresOf, lags: int | None, time: Time | None
) -> Sandwiched:
    """Newey and West's with `lags`, and otherwise equal-weighted cosines after prewhitening."""
    remarks, rows, basis = [], sample.census.used, estimates.basis
    if time is None and (time := _date_out_of_order(sample.source)):
        text = (
            f"The rows are not in order of {time}, so the standard errors take that column for the time. "
            "Give time= to confirm it or to name another."
        )
        remarks.append(Remark.warning("order_in_time", text, column=time))
    if time is None:
        length, order, series = rows, "", (terms for _, terms in _row_scores(sample, scores, basis))
    else:
        totals = _by_period(sample, scores, basis, time)
        length, series = len(totals), (part for part in [totals])
        name = time if isinstance(time, str) else "time"
        order = f", in order of {name}" if length == rows else f", over {length:,} values of {name}"
    if lags is not None:
        require_count("lags", lags, least=0)
        if lags > min(length - 1, MOST_LAGS):
            unit = "rows" if length == rows else "times"
            raise AblineError(
                f"lags is {lags:,}, but it must be below the number of {unit} and at most {MOST_LAGS:,}."
            )
        label = f"Newey–West standard errors, {count(lags, 'lag')}{order}"
        return estimates.sandwiched(square_root(_bartlett(series, lags, basis.rank)), label), remarks
    if length < FEWEST_PERIODS:
        raise AblineError(f"HAC needs at least {FEWEST_PERIODS} different times, and there are {length}.")
    mixing = _cosines(_shortened(series, length, basis.rank))
    df = mixing.shape[1]
    new = estimates.sandwiched(mixing, f"HAC standard errors on {count(df, 'degree')} of freedom{order}", df)
    return replace(new, wishart=True), remarks


def _cosines(series: np.ndarray) -> np.ndarray:
    """A root of the meat, (rank, ν), by the method of Lazarus, Lewis, Stock and Watson (2018).

    A first-order autoregression is taken out before and put back after (Andrews and Monahan, 1992).
    """
    from scipy.fft import dct

    length, df = len(series), max(int(0.4 * len(series) ** (2 / 3)), 1)
    left, sizes, right = np.linalg.svd(series, full_matrices=False)
    present = sizes > 1e-7 * sizes[0]
    standard, back = left[:, present], sizes[present, None] * right[present]
    axes, persistence, images = np.linalg.svd(standard[:-1].T @ standard[1:])
    step = axes * np.minimum(persistence, MOST_PERSISTENCE) @ images
    waves = dct(standard[1:] - standard[:-1] @ step, axis=0, norm="ortho")[1 : df + 1]
    identity = np.eye(len(step))
    recolour = np.linalg.inv(identity - step)
    # As HC1's n / (n − p), but a coefficient costs as many rows as its long-run variance is times its own.
    spent = min(np.trace(recolour.T @ (identity - step.T @ step) @ recolour) / length, MOST_SPENT)
    return (waves @ recolour @ back).T * np.sqrt(length / df / (1 - spent))


def _bartlett(series: Iterator[np.ndarray], lags: int, rank: int) -> np.ndarray:
    """The Bartlett kernel is the overlap of two windows, so the meat is that of the moving sums."""
    meat, tail = np.zeros((rank, rank)), np.zeros((lags, rank))
    for terms in chain(series, [np.zeros((lags, rank))]):
        padded = np.vstack([np.zeros(rank), tail, terms])
        running = np.cumsum(padded, axis=0)
        windows = running[lags + 1 :] - running[: -lags - 1]
        meat += windows.T @ windows
        tail = padded[len(padded) - lags :]
    return meat / (lags + 1)


def _shortened(series: Iterator[np.ndarray], length: int, rank: int) -> np.ndarray:
    run = -(-length // LONGEST)
    totals, first = np.zeros((-(-length // run), rank)), 0
    for terms in series:
        np.add.at(totals, np.arange(first, first + len(terms)) // run, terms)
        first += len(terms)
    return totals


def _row_scores(sample: Sample, scores: ScoresOf, basis: Basis) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The positions of each batch's rows, and their scores."""

    def task(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        return batch.positions, np.vstack([block for _, block in scores(batch).blocks(basis)])

    return sample.map(task)


def _by_period(sample: Sample, scores: ScoresOf, basis: Basis, time: Time) -> np.ndarray:
    """The scores in order of time. Those of one time are summed, as Driscoll and Kraay (1998) do."""
    name = time if isinstance(time, str) else "time"
    if isinstance(time, str):
        sample.source.require([time])
        time = sample.source.collect([time], "Ordering the rows in time")[time]
    if not isinstance(time, Labels):
        values = time.stored
    elif (dates := _dates(time)) is not None:
        values = dates
    elif time.order != "text":
        values = time.codes
    else:
        raise AblineError(
            f"{name} is text, whose order in time is unknown. Make it numbers, or dates such as 2024-01-31."
        )
    distinct, period = np.unique(values, return_inverse=True)
    require_memory(len(distinct), basis.rank, "Ordering the rows in time")
    totals, seen, missing = np.zeros((len(distinct), basis.rank)), np.zeros(len(distinct), bool), time.missing
    for positions, terms in _row_scores(sample, scores, basis):
        if (lacking := positions[missing[positions]]).size:
            row = sample.source.row_names(lacking[:1].tolist())[0]
            raise AblineError(
                f"{name} is missing in row {row}, so its place in time is unknown. Fill it in, drop the row, "
                "or give another time=."
            )
        np.add.at(totals, period[positions], terms)
        seen[period[positions]] = True
    return totals[seen]


def _dates(column: Column) -> np.ndarray | None:
    """Numbers in order of time, if it holds dates; also as text, which is how pandas reads them from CSV."""
    if isinstance(column, Numbers):
        return None if column.unit == "number" else column.values
    if not len(column.levels) or not all(ISO_DATE.fullmatch(str(level)) for level in column.levels):
        return None
    try:
        return np.array(column.levels, dtype="datetime64[us]").astype(float).take(column.codes, mode="clip")
    except ValueError:  # such as the season 2019-20
        return None


def _date_columns(source: Source, names: Sequence[str]) -> list[str]:
    try:
        head = source.head(names).columns
    except AblineError:  # a column that cannot be read, such as one of lists, is no date
        return [] if len(names) == 1 else [date for name in names for date in _date_columns(source, [name])]
    return [name for name, column in head.items() if _dates(column) is not None]


def _date_out_of_order(source: Source) -> str | None:
    """The table's column of dates, unless some such column shows that the rows are in order."""
    dates = _date_columns(source, source.names)
    if not dates:
        return None

    def outline(chunk: Chunk) -> list[np.ndarray]:
        """Of each column, the ends and the greatest step each way, which keep its rises and falls."""
        found = []
        for column in (chunk.columns[name] for name in dates):
            values = np.zeros(0) if (own := _dates(column)) is None else own[~column.missing]
            if len(values) > 2:
                rise, fall = np.diff(values).argmax(), np.diff(values).argmin()
                values = values[np.unique([0, rise, rise + 1, fall, fall + 1, len(values) - 1])]
            found.append(values)
        return found

    steps = [np.diff(np.concatenate(parts)) for parts in zip(*source.map(outline, dates), strict=True)]
    varying = {name: step for name, step in zip(dates, steps, strict=True) if step.any()}
    if not varying or any((step >= 0).all() or (step <= 0).all() for step in varying.values()):
        return None
    if len(varying) > 1:
        raise AblineError(
            f"The rows are in order of none of {listing(varying)}. Say with time= which orders them."
        )
    return next(iter(varying))
