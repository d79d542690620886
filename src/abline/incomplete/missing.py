"""Where values are missing, and what goes with that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from abline.dependence.clustering import Clustering, Linkage
from abline.dependence.gaussian_ml import group_rows, never_together
from abline.incomplete import missing_charts
from abline.incomplete.explain import CAVEAT, Explanation, explain
from abline.incomplete.little import little_test
from abline.incomplete.together import independence_test
from abline.incomplete.variables import Variables, names_of
from abline.results.chart import Chart
from abline.results.document import Block, Document, Heading, Page, Section, Text, remarks
from abline.results.errors import AblineError, require_choice
from abline.results.hypothesis_test import Test
from abline.results.named import Named
from abline.results.result import Result
from abline.results.table import Table
from abline.results.waiting import long
from abline.results.wording import count, listing

MOST_PATTERNS, MOST_EXPLAINED = 12, 6
MOST_CLUSTERED = 2000


@long("Looking at the gaps")
def missing(data: Any, *, columns: Sequence[str] | None = None) -> Missingness:
    """Count and map the missing values, and test whether they fall completely at random.

    Args:
        data: Any table.
        columns: The columns to look at. The default is all.
    """
    return Missingness(Variables.read(data, "A study of missing values", columns))


@dataclass(frozen=True, eq=False, repr=False)
class Missingness(Result):
    """The missing values of a table."""

    variables: Variables

    @property
    def counts(self) -> Named:
        """How many values each column lacks."""
        return Named(self.variables.names, [len(variable.absent) for variable in self.variables.all])

    @property
    def row_counts(self) -> np.ndarray:
        """How many values each row lacks."""
        return self._gaps.sum(axis=1)

    @cached_property
    def patterns(self) -> Table:
        """Each set of columns that some rows lack, the commonest first: `count share n_missing missing`."""
        return self._pattern_table(len(self._grouped[1]))

    @cached_property
    def little(self) -> Test:
        """Little's test of missing completely at random; NaN, with the reason, if it cannot be run."""
        return little_test(self.variables)

    @cached_property
    def notes(self) -> list[str]:
        variables, notes = self.variables, list(self.variables.notes)
        if empty := [variable for variable in variables.all if not len(variable.present)]:
            notes.append(f"Every value of {names_of(empty)} is missing.")
        if len(self._names) > 1 and (pairs := never_together(~self._gaps, self._names)):
            notes.append(f"No row has {listing(pairs, last='or')}, so nothing can estimate their relation.")
        if len(variables.all) > variables.size:
            notes.append(
                f"There are more columns than rows: {len(variables.all):,} ({listing(variables.names)})."
            )
        return notes

    def explain(self, column: str) -> Explanation:
        """A logistic fit and a small tree of what predicts this column's absence, from every row."""
        return explain(self.variables, column)

    def test(self, a: str, b: str, *, correct: bool = True) -> Test:
        """Test that two columns go missing independently, as R's `chisq.test`; `correct` is Yates's."""
        return independence_test(self.variables.named(a), self.variables.named(b), correct)

    def cluster(
        self,
        k: int | None = None,
        *,
        linkage: Linkage = "average",
        of: Literal["columns", "patterns"] = "columns",
    ) -> Clustering:
        """Cluster the incomplete columns, or the patterns, by Jaccard's distance.

        For two columns that is, of the rows that lack either, the share that lack only one.

        Args:
            k: The number of groups. The default cuts the dendrogram at its widest gap.
            linkage: `average`, `single`, `complete`, `median` or `ward`.
            of: `patterns` clusters the sets of columns that rows lack, each counted once.
        """
        require_choice("of", of, ("columns", "patterns"))
        patterns, counts = self._grouped
        if of == "columns":
            names, both = self._names, (patterns.T * counts.astype(float)) @ patterns
            noun, measure = "variable", "Of the rows that lack either, the share that lack only one"
            alike = "go missing in the same rows, and so may share a cause"
        else:
            lacking = patterns.any(axis=1)
            if lacking.sum() > MOST_CLUSTERED:
                raise AblineError(
                    f"There are {lacking.sum():,} patterns, and up to {MOST_CLUSTERED:,} can be clustered. "
                    "Choose fewer columns with columns=."
                )
            sets = patterns[lacking].astype(float)
            names, both = list(self.patterns["missing"][lacking]), sets @ sets.T
            noun, measure = "pattern", "Jaccard's distance"
            alike = "lack much the same columns"
        if len(names) < 2:
            raise AblineError(
                f"Clustering needs two incomplete {of}, but there is {listing(names) or 'none'}."
            )
        either = both.diagonal() + both.diagonal()[:, None] - both
        found = Clustering.of(names, 1 - both / either, linkage, k)
        return replace(found, noun=noun, measure=measure, alike=alike)

    def main_table(self) -> Table:
        counts = self.counts.values()
        return Table(
            {"variable": self.variables.names, "missing": counts, "share": counts / self.variables.size}
        )

    def to_dict(self) -> dict[str, Any]:
        content = {"rows": self.variables.size, "counts": self.counts.to_dict()}
        return content | {
            "patterns": self.patterns.to_dict(),
            "little": self.little.to_dict(),
            "notes": [*self.notes, CAVEAT],
        }

    def document(self) -> Document:
        rows, lacking = self.variables.size, self.row_counts
        title = f"Missing values in {count(rows, 'row')} and {count(len(self.variables.all), 'column')}"
        if not self._names:
            return Document(title, [Text("No value is missing."), *remarks(self.notes)])
        headline = (
            f"{count(int(lacking.sum()), 'value is', 'values are')} missing. Complete rows: "
            f"{(lacking == 0).sum():,} ({np.mean(lacking == 0):.1%})."
        )
        blocks: list[Block] = [Text(headline), self._by_column(), self._by_row()]
        blocks += [self._pattern_table(MOST_PATTERNS), Heading(f"{self.little.method}:")]
        blocks += [Text(self.little.describe())] * bool(np.isfinite(self.little.statistic))
        return Document(title, [*blocks, *map(Text, self.little.notes), *remarks([*self.notes, CAVEAT])])

    def chart(
        self,
        kind: Literal["overview", "map", "counts", "patterns", "correspondence", "cluster"] = "overview",
        *,
        linkage: Linkage = "average",
    ) -> Chart:
        require_choice("kind", kind, ("overview", "map", "counts", "patterns", "correspondence", "cluster"))
        if kind == "cluster":
            return self.cluster(linkage=linkage).chart()
        if kind == "correspondence":
            return missing_charts.ordered_map(self._names, *self._grouped)
        return missing_charts.chart(kind, self.variables, *self._grouped)

    def page(self) -> Page:
        document, incomplete = self.document(), self.variables.incomplete
        charts = [self.chart(), *([self.chart("cluster")] if len(incomplete) > 1 else [])]
        sections = [Section("", [*document.blocks, *charts])]
        partial = sorted((v for v in incomplete if len(v.present)), key=lambda v: -len(v.absent))
        for variable in partial[:MOST_EXPLAINED]:
            found = self.explain(variable.name)
            sections.append(Section(found.document().title, [*found.document().blocks, found.chart()]))
        return Page(document.title, sections)

    @cached_property
    def _names(self) -> list[str]:
        return [variable.name for variable in self.variables.incomplete]

    @cached_property
    def _gaps(self) -> np.ndarray:
        """Rows × incomplete columns."""
        gaps = [variable.gaps for variable in self.variables.incomplete]
        return np.column_stack(gaps) if gaps else np.zeros((self.variables.size, 0), dtype=bool)

    @cached_property
    def _grouped(self) -> tuple[np.ndarray, np.ndarray]:
        patterns, _, counts = group_rows(self._gaps)
        order = np.argsort(-counts, kind="stable")
        return patterns[order], counts[order]

    def _by_column(self) -> Table:
        counts = np.array([len(variable.absent) for variable in self.variables.incomplete])
        alone = self._gaps[self.row_counts == 1].sum(axis=0)
        complete = [variable for variable in self.variables.all if not len(variable.absent)]
        notes = ["alone counts the rows that lack only this column."]
        notes += [f"Complete: {names_of(complete)}."] * bool(complete)
        columns = {
            "variable": self._names,
            "missing": counts,
            "share": counts / self.variables.size,
            "alone": alone,
        }
        return Table(columns, title="By column", notes=[" ".join(notes)])

    def _by_row(self) -> Table:
        lacking, rows = np.unique(self.row_counts, return_counts=True)
        return Table(
            {"n_missing": lacking, "count": rows, "share": rows / self.variables.size}, title="By row"
        )

    def _pattern_table(self, most: int) -> Table:
        (patterns, counts), names = self._grouped, np.array(self._names, dtype=object)
        columns = {
            "count": counts[:most],
            "share": counts[:most] / self.variables.size,
            "n_missing": patterns[:most].sum(axis=1),
            "missing": [", ".join(names[pattern]) or "(none)" for pattern in patterns[:most]],
        }
        rest = f"{count(len(counts) - most, 'rarer pattern')} cover {count(int(counts[most:].sum()), 'row')}."
        return Table(columns, title="Patterns", notes=[rest] * (len(counts) > most))
