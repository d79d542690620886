"""Design: the recipe that turns any chunk, or new data, into a Batch. It alone decides which rows count."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from abline.data.columns import Chunk, Labels, Numbers
from abline.formula.absorbed import Absorbed, sum_of_effects
from abline.formula.contrasts import UNSEEN, Factor
from abline.formula.evaluate import Evaluator, Fault, Scope, misused
from abline.formula.layout import Layout, Numeric
from abline.formula.ranges import Ranges, merged_ranges, range_of
from abline.formula.syntax import Formula, Name, Node, names_in
from abline.formula.values import Columns, Misuse, Value, as_extended, as_labels, missing_in
from abline.numerics.double_double import rounded
from abline.numerics.matrix import Matrix
from abline.results.errors import AblineError
from abline.results.wording import count, listing

MAIN = "x"
RESPONSE, WEIGHTS, FREQUENCY, SERIAL = "(response)", "(weights)", "(frequency)", "(serial)"
MOST_FREQUENCY = 1e12


class RowError(AblineError):
    """A fault in one row. Whoever knows the row's name puts it between `before` and `after`."""

    def __init__(self, position: int, before: str, after: str) -> None:
        super().__init__(position, before, after)
        self.position, self.before, self.after = position, before, after
        self.name = str(position + 1)

    def __str__(self) -> str:
        return f"{self.before} in row {self.name}{self.after}"


class UnseenLevel(RowError):
    """A row with a level that the design does not have."""


@dataclass(frozen=True)
class Census:
    """How many rows of the table were used, and why the others were not.

    Attributes:
        used: Counts each row as often as it occurred: the n of the statistics.
        repeats: How much of `used` is second and later occurrences.
        missing_repeats: The same for the rows with missing values.
        uninformative: Rows that absorbed effects fit perfectly.
    """

    total: int
    used: int
    missing: int = 0
    zero_weight: int = 0
    zero_frequency: int = 0
    repeats: int = 0
    missing_repeats: int = 0
    missing_by_column: Counter[str] = field(default_factory=Counter)
    level_counts: Mapping[str, np.ndarray] = field(default_factory=dict)
    uninformative: int = 0
    ranges: Ranges = field(default_factory=dict)

    @property
    def left_out(self) -> int:
        return self.total - (self.used - self.repeats)

    def merge(self, other: Census) -> Census:
        return Census(
            self.total + other.total,
            self.used + other.used,
            self.missing + other.missing,
            self.zero_weight + other.zero_weight,
            self.zero_frequency + other.zero_frequency,
            self.repeats + other.repeats,
            self.missing_repeats + other.missing_repeats,
            self.missing_by_column + other.missing_by_column,
            {name: counts + other.level_counts[name] for name, counts in self.level_counts.items()},
            self.uninformative + other.uninformative,
            merged_ranges(self.ranges, other.ranges),
        )

    def causes(self) -> str:
        columns = listing(f"{name} in {rows:,}" for name, rows in self.missing_by_column.most_common())
        causes = {
            f"with missing values ({columns})": self.missing,
            "with zero weight": self.zero_weight,
            "with zero frequency": self.zero_frequency,
            "that carry no information beside the absorbed effects": self.uninformative,
        }
        causes["on request"] = self.left_out - sum(causes.values())
        return listing(f"{rows:,} {cause}" for cause, rows in causes.items() if rows)

    def notes(self) -> list[str]:
        notes = []
        if self.left_out:
            notes.append(f"{self.left_out:,} of {count(self.total, 'row')} left out: {self.causes()}.")
        if self.repeats:
            distinct = count(self.used - self.repeats, "row of the table stands", "rows of the table stand")
            notes.append(f"By their frequencies, {distinct} for {self.used:,} rows.")
        return notes


@dataclass(frozen=True)
class Batch:
    """The usable rows of a chunk. `batch[key]` is a variable, by its text, or an extra, by its role.

    A numeric variable is an array or Columns, and a factor is Labels on the design's levels. Arrays may be
    the user's own: never write to them.
    """

    design: Design
    values: Mapping[str, Any]
    places: range | np.ndarray

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, key: str) -> Any:
        return rounded(self.values[key])

    def take(self, rows: slice | np.ndarray) -> Batch:
        places = self.places[rows] if isinstance(rows, slice) else self.positions[rows]
        return Batch(self.design, {key: value[rows] for key, value in self.values.items()}, places)

    def every(self, stride: int) -> Batch:
        """The rows whose positions are multiples of `stride`, whatever the chunks."""
        if isinstance(self.places, range) and self.places.step == 1:
            return self.take(np.arange(-self.places.start % stride, len(self), stride))
        return self.take(np.flatnonzero(self.positions % stride == 0))

    @cached_property
    def positions(self) -> np.ndarray:
        """Where these rows stand in the whole table, from 0."""
        return (
            np.arange(self.places.start, self.places.stop, self.places.step)
            if isinstance(self.places, range)
            else self.places
        )

    @property
    def serials(self) -> np.ndarray:
        """A number for each row to draw its random numbers by. Unlike a position, it tells repeats apart."""
        return self.values.get(SERIAL, self.positions)

    @property
    def frequency(self) -> np.ndarray | None:
        """How often each row occurred, if the rows have not been repeated yet."""
        return self[FREQUENCY].astype(np.int64) if FREQUENCY in self.values else None

    def having(self, **values: object) -> Batch:
        """With these values changed, or removed where they are None."""
        merged = {key: value for key, value in {**self.values, **values}.items() if value is not None}
        return Batch(self.design, merged, self.places)

    def repeated(self, times: np.ndarray) -> Batch:
        """Each row so many times: as its frequency if it has one, else in fact."""
        if FREQUENCY in self.values:
            return self.having(**{FREQUENCY: times}).take(np.flatnonzero(times))
        return self.take(np.repeat(np.arange(len(self)), times))

    @cached_property
    def x(self) -> Matrix:
        return self.matrix(MAIN)

    def matrix(self, part: str) -> Matrix:
        """A model matrix, less its regression on any absorbed effects."""
        plain, absorbed = self.plain_matrix(part), self.design.absorbed
        return (
            absorbed.within.matrix(part, plain, self.effect_codes) if absorbed and absorbed.within else plain
        )

    def plain_matrix(self, part: str = MAIN) -> Matrix:
        """A model matrix as the formula gives it."""
        return self.design.layouts[part].matrix(self.values, len(self), self.design.precise)

    @cached_property
    def effect_codes(self) -> list[np.ndarray]:
        """For each absorbed effect, each row's place among the levels of them all."""
        return self.design.absorbed.codes(self.values) if self.design.absorbed else []

    @property
    def y(self) -> Any:
        return self[RESPONSE]

    @property
    def weights(self) -> np.ndarray | None:
        return self[WEIGHTS] if WEIGHTS in self.values else None

    @property
    def offset(self) -> Any:
        """What the linear predictor has beside `x` times the coefficients: offsets and absorbed effects."""
        absorbed = self.design.absorbed
        if absorbed and absorbed.within:
            return self.plain_offset + sum_of_effects(absorbed.within.effects, self.effect_codes)
        return self.plain_offset

    @property
    def plain_offset(self) -> Any:
        """The sum of the formula's offsets, or 0."""
        return sum((self[key] for key in self.design.offsets), start=0.0)

    @property
    def target(self) -> np.ndarray:
        """The response less the offset."""
        return self.y - self.offset if self.design.offsets or self.design.absorbed else self.y


@dataclass(frozen=True)
class Design:
    """Learned once, and immutable.

    Attributes:
        variables: Every expression that a row must have, by its text or its role.
        kinds: What each is. One that is only mentioned, as in `y ~ . - z`, has no kind.
        layouts: The model matrices; `MAIN` is the right side of the formula.
        offsets: The keys of the offsets among `variables`.
        omit: Positions of rows that the user left out.
        precise: Whether derived columns are made in double-double.
        absorbed: Factors whose effects are fitted but have no columns.
        ranges: Those of the numeric variables in the fitted rows, but for the response and the weights.
    """

    formula: Formula
    variables: Mapping[str, Node]
    kinds: Mapping[str, Factor | Numeric]
    layouts: Mapping[str, Layout]
    offsets: tuple[str, ...]
    scope: Scope
    omit: tuple[int, ...] = ()
    precise: bool = False
    absorbed: Absorbed | None = None
    ranges: Ranges = field(default_factory=dict, compare=False)

    @property
    def layout(self) -> Layout:
        return self.layouts[MAIN]

    @property
    def absorbed_rank(self) -> int:
        """How many parameters the absorbed effects have."""
        return self.absorbed.rank if self.absorbed else 0

    @property
    def response(self) -> str:
        return self.formula.response.text if self.formula.response else ""

    @cached_property
    def columns(self) -> list[str]:
        """The columns of the data that it reads."""
        return self.columns_of(*self.variables)

    def columns_of(self, *keys: str) -> list[str]:
        return self.scope.columns(*(self.variables[key] for key in keys))

    def factor(self, key: str) -> Factor:
        kind = self.kinds[key]
        if not isinstance(kind, Factor):
            raise AblineError(f"{self.variables[key].text} is numeric, but a factor is needed here.")
        return kind

    def for_prediction(self, parts: Sequence[str] = (MAIN,), extras: Sequence[str] = ()) -> Design:
        """The same recipe without the response, the weights, or anything else that new data need not have."""
        keys = [*(key for part in parts for key in self.layouts[part].kinds), *self.offsets, *extras]
        absorbed = self.absorbed and replace(self.absorbed, idle=None, separated=None)
        keys += absorbed.keys if absorbed else []
        return replace(self, variables={key: self.variables[key] for key in keys}, omit=(), absorbed=absorbed)

    def apply(self, chunk: Chunk, ranged: Sequence[str] = ()) -> tuple[Batch, Census]:
        """The census has the ranges of the variables in `ranged`."""
        evaluator = Evaluator(chunk, self.scope, self.precise, bool(ranged))
        values: dict[str, Any] = {}
        gaps: dict[str, np.ndarray] = {}
        for key, node in self.variables.items():
            known = len(evaluator.faults)
            value = evaluator.column(node)
            if not (isinstance(node, Name) and node.name in evaluator.complete):
                gap = missing_in(value)
                for fault in evaluator.faults[known:]:
                    gap = gap & ~fault.rows
                if gap.any():
                    gaps[key] = gap
            if key in self.kinds:
                values[key] = self._conformed(key, value)
        batch = Batch(self, values, range(chunk.start, chunk.start + chunk.size))
        keep, census = self._census(chunk, gaps, batch)
        self._require_sound(chunk, evaluator, batch, keep)
        batch = batch if keep is None else batch.take(np.flatnonzero(keep))
        if ranged and len(batch):
            ends = {
                key: evaluator.extremes[node.name]
                for key, node in self.variables.items()
                if keep is None and isinstance(node, Name) and node.name in evaluator.extremes
            }
            ranges = {key: (ends[key],) if key in ends else range_of(batch.values[key]) for key in ranged}
            census = replace(census, ranges=ranges)
        return batch, census

    def _conformed(self, key: str, value: Value) -> Any:
        kind = self.kinds[key]
        try:
            if isinstance(kind, Factor):
                if kind.logical and not isinstance(value, Labels):
                    value = replace(as_labels(value), logical=False)
                    value = replace(
                        value, levels=[{"0": "FALSE", "1": "TRUE"}.get(v, v) for v in value.levels]
                    )
                codes = kind.codes_of_integers(value) if isinstance(value, Numbers) else None
                codes = kind.codes(as_labels(value)) if codes is None else codes
                return Labels(codes, kind.levels, "declared", logical=kind.logical)
            return value if isinstance(value, Columns) else as_extended(value)
        except Misuse as problem:
            raise misused(self.variables[key], problem) from None

    def _census(
        self, chunk: Chunk, gaps: dict[str, np.ndarray], batch: Batch
    ) -> tuple[np.ndarray | None, Census]:
        weights, frequency = batch.weights, batch[FREQUENCY] if FREQUENCY in batch.values else None
        idle = self.absorbed.leaves_out(batch.values, batch.places) if self.absorbed else None
        whole = not gaps and not self.omit and idle is None
        if whole and frequency is None and (weights is None or weights.all()):
            return None, Census(chunk.size, chunk.size)
        wanted = rows_wanted(self.omit, chunk)
        occurring = wanted if frequency is None else wanted & (frequency != 0)
        weighed = occurring if weights is None else occurring & (weights != 0)
        keep, blamed = weighed.copy(), dict[str, np.ndarray]()
        for key, gap in gaps.items():
            keep &= ~gap
            unexplained = gap
            for name in self.columns_of(key):
                rows = gap & chunk.columns[name].missing
                blamed[name], unexplained = blamed.get(name, False) | rows, unexplained & ~rows
            if unexplained.any():
                blamed[self.variables[key].text] = unexplained
        by_column = Counter({name: int((rows & weighed).sum()) for name, rows in blamed.items()})
        complete, keep = keep, keep if idle is None else keep & ~idle
        kept, whole_rows, heavy, occurred = (int(rows.sum()) for rows in (keep, complete, weighed, occurring))
        repeats = lost = 0
        if frequency is not None:
            further = np.where((frequency > 1) & (frequency <= MOST_FREQUENCY), frequency - 1, 0)
            repeats, lost = int(further[keep].sum()), int(further[weighed & ~complete].sum())
        causes = heavy - whole_rows, occurred - heavy, int(wanted.sum()) - occurred
        census = Census(chunk.size, kept + repeats, *causes, repeats, lost, +by_column, {}, whole_rows - kept)
        return keep, census

    def _require_sound(
        self, chunk: Chunk, evaluator: Evaluator, batch: Batch, keep: np.ndarray | None
    ) -> None:
        def first(rows: np.ndarray) -> int | None:
            rows = rows if keep is None else rows & keep
            return int(np.argmax(rows)) if rows.any() else None

        for fault in evaluator.faults:
            if (row := first(fault.rows)) is not None:
                raise _fault_error(fault, chunk, row)
        if batch.weights is not None and (row := first(batch.weights < 0)) is not None:
            before = (
                f"Weights cannot be negative, but {self.variables[WEIGHTS].text.strip('`()')} is "
                f"{batch.weights[row]:g}"
            )
            raise RowError(chunk.start + row, before, ".")
        if FREQUENCY in batch.values and (row := first(~is_frequency(batch[FREQUENCY]))) is not None:
            raise _frequency_error(self.variables[FREQUENCY], chunk.start + row, batch[FREQUENCY][row])
        for key, value in batch.values.items():
            if isinstance(value, Labels) and (row := first(value.codes == UNSEEN)) is not None:
                node = self.variables[key]
                before = f"{node.text} has the level {as_labels(evaluator.column(node)).show(row)!r}"
                raise UnseenLevel(
                    chunk.start + row,
                    before,
                    f", which the fit has not seen. It knows {listing(value.levels)}.",
                )


def rows_wanted(omit: Sequence[int], chunk: Chunk) -> np.ndarray:
    """`omit` is sorted."""
    wanted = np.ones(chunk.size, dtype=bool)
    inside = omit[bisect_left(omit, chunk.start) : bisect_left(omit, chunk.start + chunk.size)]
    wanted[np.array(inside, dtype=np.intp) - chunk.start] = False
    return wanted


def _fault_error(fault: Fault, chunk: Chunk, row: int) -> RowError:
    if isinstance(fault.node, Name):
        return RowError(
            chunk.start + row,
            f"Column {fault.node.name!r} is infinite",
            ". Correct the value, or set it to missing.",
        )
    columns = {name: chunk.columns[name] for name in names_in(fault.node) if name in chunk.columns}
    where = listing(f"{name} = {column.show(row)}" for name, column in columns.items())
    mend = "Correct or remove such rows, or use another transformation."
    if fault.node.text.startswith("log"):
        mend = f"A logarithm needs positive values. {mend}"
    return RowError(
        chunk.start + row,
        f"{fault.node.text} is not a finite number",
        f"{', where ' if where else ''}{where}. {mend}",
    )


def is_frequency(values: np.ndarray) -> np.ndarray:
    return (values >= 0) & (values <= MOST_FREQUENCY) & (values == np.rint(values))


def _frequency_error(node: Node, position: int, value: float) -> RowError:
    rule, mend = (
        "Frequencies must be whole numbers, not fractional",
        " For sampling weights, use weights= with vcov='HC1'.",
    )
    if value < 0:
        rule, mend = "Frequencies cannot be negative", ""
    elif value > MOST_FREQUENCY:
        rule, mend = f"A frequency can be at most {MOST_FREQUENCY:,.0f}", ""
    before = f"{rule}, but {node.text.strip('`()')} is {value:.15g}"
    return RowError(position, before, f". frequency= says how many times each row occurred.{mend}")
