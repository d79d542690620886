"""Sample: a Design bound to a Source. Every model reads its rows through one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any, TypeVar

import numpy as np

from abline.data.open import open_source
from abline.data.room import require_memory
from abline.formula.absorbed import Absorbed
from abline.formula.design import FREQUENCY, WEIGHTS, Batch, Census, Design, UnseenLevel
from abline.formula.frequency import gathered, times_drawn, written_out
from abline.formula.learn import Learner
from abline.formula.levels import require_usable_levels
from abline.formula.remarks import numbering_notes, spelling_warnings
from abline.formula.rows import Rows, Tally, joined
from abline.formula.specification import Specification
from abline.formula.syntax import Formula, Literal
from abline.numerics.accumulator import Accumulator
from abline.numerics.least_squares import TOLERANCE, Accumulate, least_squares
from abline.numerics.matrix import Matrix
from abline.numerics.precise_solve import OutOfRange
from abline.numerics.scatter import scatter
from abline.numerics.solution import Solution
from abline.results.errors import AblineError, warn
from abline.results.remark import Remark, warnings_of
from abline.results.wording import count, listing

T = TypeVar("T")

MOST_REPEATED = 1_000_000_000  # rows, for work that must see each repeat

# A least-squares problem: a batch's matrix with the responses beside it, and its weights.
Problem = Callable[[Batch], tuple[Matrix, np.ndarray | None]]


def ordinary(batch: Batch) -> tuple[Matrix, np.ndarray | None]:
    return batch.x.beside(batch.target), batch.weights


@dataclass(frozen=True)
class Sample(Rows):
    """The rows that a model is fitted to."""

    specification: Specification
    census: Census

    @classmethod
    def learn(cls, specification: Specification, data: object, hold: bool = False) -> Sample:
        """With `hold`, it comes `cached`."""
        return cls.learn_while(specification, data, lambda batch: None, lambda a, b: None, hold)[0]

    @classmethod
    def learn_while(
        cls,
        specification: Specification,
        data: object,
        task: Callable[[Batch], T],
        merge: Callable[[T, T], T],
        hold: bool = False,
    ) -> tuple[Sample, T]:
        """Learn, and `gather` in the same pass that counts the rows."""
        learner = Learner(specification, open_source(data))
        source = learner.source

        def survey(design: Design) -> Tally:
            return Rows(design, source)._survey(
                partial(gathered, task, merge), merge, True, hold and source.in_memory
            )

        try:
            census, result, batches = survey(design := learner.design(source.guess_levels))
        except UnseenLevel:
            if not source.guess_levels:
                raise
            census, result, batches = survey(design := learner.design())
        if not census.used:
            why = (
                f"all {count(census.total, 'row')} are left out, {census.causes()}"
                if census.total
                else "the data is empty"
            )
            raise AblineError(f"There are no usable rows: {why}.")
        kinds = dict(design.kinds)
        for key, counts in census.level_counts.items():
            factor = design.factor(key)
            if not counts.all():
                kinds[key] = factor = replace(
                    factor, levels=tuple(factor.levels[k] for k in np.flatnonzero(counts))
                )
            if key in learner.predictors:
                require_usable_levels(key, factor.levels, census.used)
        if kinds != design.kinds:
            census, result, batches = survey(design := learner.with_kinds(kinds))
        design = replace(design, ranges=census.ranges)
        # Arrays now live in the source, where the user cannot change them.
        variables = design.variables
        if learner.roles:
            specification = replace(
                specification,
                weights=variables.get(WEIGHTS),
                frequency=variables.get(FREQUENCY),
                extras={role: variables[role] for role in specification.extras},
                groups={role: variables[role] for role in specification.groups},
            )
        return cls(
            design, source, specification, census, held=batches or None, is_cache=bool(batches)
        ), result

    def map(self, task: Callable[[Batch], T], repeated: bool = True) -> Iterator[T]:
        if repeated:
            self._require_repeatable()
        return super().map(task, repeated)

    def reduce(self, task: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        self._require_repeatable()
        return super().reduce(task, merge)

    def relearn(self, **changes: Any) -> Sample:
        """The same data under a Specification with these changes."""
        if self.design.absorbed and changes.keys() == {"groups"}:
            return self.with_groups(changes["groups"])
        return Sample.learn(replace(self.specification, **changes), self.source)

    def with_groups(self, groups: Mapping[str, Any]) -> Sample:
        """With further factors by role, and nothing else learned again. Rows that lack one are left out."""
        old, given = self.design, self.specification
        new = {role: value for role, value in groups.items() if value is not given.groups.get(role)}
        alone = Specification(
            Formula(None, Literal(1.0)), functions=given.functions, groups=new, response="optional"
        )
        learner = Learner(alone, self.source)
        # The clusters are often a factor that is here already.
        keys = {node: key for key, node in old.variables.items() if key in given.groups}
        twins = {role: keys.get(learner.variables[role], "") for role in new if isinstance(new[role], str)}
        census, counts = self.census, self.census.level_counts
        known = len(twins) == len(new) and counts.keys() >= set(twins.values())
        kinds = (
            {role: old.kinds[key] for role, key in twins.items()} if known else dict(learner.design().kinds)
        )
        design = replace(old, variables={**old.variables, **learner.variables}, kinds={**old.kinds, **kinds})
        if known:
            census = replace(
                census, level_counts={**counts, **{role: counts[key] for role, key in twins.items()}}
            )
        else:
            census = Rows(design, learner.source)._survey(len, add, count_levels=True).census
        for role in new if census.used else ():
            factor, used = design.factor(role), np.flatnonzero(census.level_counts[role])
            if len(used) < len(factor.levels):
                kinds[role] = replace(factor, levels=tuple(factor.levels[k] for k in used))
                census = replace(
                    census, level_counts={**census.level_counts, role: census.level_counts[role][used]}
                )
        specification = replace(given, groups={**given.groups, **learner.variables})
        return Sample(replace(design, kinds={**old.kinds, **kinds}), learner.source, specification, census)

    def absorbing(self, absorbed: Absorbed) -> Sample:
        """With this in place of what its design knows of the absorbed effects."""
        old, design = self.design.absorbed, replace(self.design, absorbed=absorbed)
        same_rows = old is not None and old.idle is absorbed.idle and old.separated is absorbed.separated
        if not same_rows and not self.is_drawn:
            return self.under(design)
        held = self.held and [Batch(design, batch.values, batch.places) for batch in self.held]
        if same_rows or not held:
            return replace(self, design=design, held=held)
        batch = joined(held)
        idle = absorbed.leaves_out(batch.values, batch.places)
        return replace(self, design=design).holding(
            batch if idle is None else batch.take(np.flatnonzero(~idle))
        )

    def under(self, design: Design) -> Sample:
        """The same data under a design that uses other rows, with nothing learned again."""
        census = Rows(design, self.source)._survey(len, add, count_levels=design.absorbed is not None).census
        return replace(self.released(), design=design, census=census)

    def without(self, rows: Any) -> Sample:
        positions = self.source.positions_of(rows, self.census.total)
        return self.relearn(omit=tuple(sorted({*self.specification.omit, *positions.tolist()})))

    def per_row(self, task: Callable[[Batch], np.ndarray], size: int | None = None) -> np.ndarray:
        return super().per_row(task, self.census.total)

    def least_squares(
        self,
        problem: Problem = ordinary,
        responses: int = 1,
        tolerance: float = TOLERANCE,
        first: Accumulator | None = None,
    ) -> Solution:
        def passes(accumulate: Accumulate, precise: bool) -> Accumulator:
            rows = self.precisely() if precise else self
            return rows.gather(lambda batch: accumulate(*problem(batch)), Accumulator.merge)

        try:
            return least_squares(passes, responses, tolerance, first)
        except OutOfRange as error:
            names = [*self.design.layout.names, self.design.response]
            raise AblineError(error.about(names[min(error.column, len(names) - 1)])) from None

    def precisely(self) -> Sample:
        """With derived columns in double-double, which columns taken within absorbed effects cannot be."""
        if self.design.precise or self.is_drawn or self.design.absorbed:
            return self
        return replace(self.released(), design=replace(self.design, precise=True))

    def cached(self) -> Sample:
        """For many passes: a table in memory is evaluated only once. A Fit lets go of that again."""
        if self.held is not None or not self.source.in_memory:
            return self
        return replace(self, held=list(self.map(lambda batch: batch, repeated=False)), is_cache=True)

    def released(self) -> Sample:
        """Without its cache."""
        return replace(self, held=None, is_cache=False) if self.is_cache else self

    @property
    def is_drawn(self) -> bool:
        """Whether its rows were picked from the source's, as a resample's are."""
        return self.held is not None and not self.is_cache

    def collect(self, purpose: str, copies: int = 3, repeated: bool = True) -> Batch:
        """Every usable row at once, if there is room for `copies` of the model matrix."""
        cells = copies * (len(self.design.layout.names) + 2)
        (self if repeated else self.source).require_room(cells, purpose)
        return joined(list(self.map(lambda batch: batch, repeated)))

    def draw(self, most: int) -> Batch:
        """Every row or, if there are more than `most`, about that many at random."""
        share = most / self.census.used
        if share >= 1:
            return joined(list(self.map(lambda batch: batch)))
        return joined(
            list(
                self.map(
                    lambda batch: written_out(batch, times_drawn(batch, share, scatter(batch.positions))),
                    repeated=False,
                )
            )
        )

    def require_room(self, cells_a_row: int, purpose: str) -> None:
        """Refuse work that holds so many numbers for every row and repeat, if they would not fit."""
        if self.census.repeats:
            require_memory(
                self.census.used, cells_a_row, f"{purpose}, with each row repeated by its frequency,"
            )
        self.source.require_room(cells_a_row, purpose)

    def holding(self, batch: Batch) -> Sample:
        """Some collected rows, such as a resample, under the same design."""
        used = len(batch) if batch.frequency is None else int(batch.frequency.sum())
        census = Census(self.census.total, used, repeats=used - len(batch))
        return replace(self, held=[batch], is_cache=False, census=census)

    def announced(self) -> Sample:
        """Raise its warnings, for a result that is not a Fit."""
        warn(*warnings_of(self.remarks()))
        return self

    def remarks(self) -> list[Remark]:
        design, census = self.design, self.census
        remarks = [Remark.note("reading", text) for text in self.source.notes]
        remarks += [Remark.note("rows", text, census=census) for text in census.notes()]
        remarks += [Remark.note("levels_as_numbers", text) for text in numbering_notes(design)]
        remarks += [Remark.warning("levels_spelt_alike", text) for text in spelling_warnings(design)]
        if not census.missing:
            return remarks
        used = set(design.columns_of(*(key for key in design.variables if key in design.kinds)))
        if idle := [name for name in census.missing_by_column if name in design.columns and name not in used]:
            text = (
                f"As in R, rows that lack {listing(idle)} are left out although the formula removes it. "
                "To keep them, name the predictors that you want instead."
            )
            remarks.append(Remark.note("removed_variable", text, columns=idle))
        return remarks

    def notes(self) -> list[str]:
        return [remark.text for remark in self.remarks()]

    def _require_repeatable(self) -> None:
        if self.census.repeats and self.census.used > MOST_REPEATED:
            raise AblineError(
                f"The frequencies add up to {self.census.used:,}, and this would go through those rows one "
                "by "
                f"one, which is limited to {MOST_REPEATED:,}."
            )
