"""The recommendation, and the evidence for it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from textwrap import shorten
from typing import Any

import numpy as np

from abline.data.columns import Column, Numbers
from abline.data.memory import MemorySource
from abline.formula.design import Batch
from abline.formula.parser import parse_formula
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.formula.syntax import Name
from abline.models.linear import LinearFit, fit_linear
from abline.results.chart import Axis, Chart, Labels, Panel, Points, Rule, Segments
from abline.results.document import Block, Document, Page, Section, Text, remarks
from abline.results.errors import AblineError, gathered_warnings, require_choice, require_seed, warn
from abline.results.result import Result
from abline.results.table import Table
from abline.results.waiting import long
from abline.results.wording import listing
from abline.transform.advise.outliers import without_outliers
from abline.transform.advise.scales import base_of
from abline.transform.advise.search import Candidate, Search
from abline.transform.advise.shapes import Shape, Shapes
from abline.transform.compare import compare
from abline.transform.panels import before_and_after

SEARCH_ROWS, SEARCH_ROWS_A_COLUMN = 5_000, 10
MOST_COLUMNS, MOST_VARIABLES = 1_000, 100
SCALES_SHOWN = 3


@long("Searching")
def advise(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    seed: int | None = 0,
) -> Advice:
    """Try powers of the response, forms of the predictors and interactions, and recommend a formula.

    A change is made only if it raises the held-out likelihood by more than chance would, so a sound model
    is left alone. No predictor is dropped.

    Args:
        formula: The R formula to start from.
        data: A table or a path.
        weights: A column, or an array, of weights inversely proportional to the variances.
        contrasts: The coding of factors, by name, for `fit()`.
        functions: Your own functions for the formula, by name.
        seed: For the folds behind `rmse` and `mae`, and for the sample that is searched in a long table.
    """
    require_seed(seed)
    sample = Sample.learn(
        Specification(parse_formula(formula), weights, contrasts, functions), data
    ).announced()
    _require_searchable(sample)
    batch, design = sample.collect("advise"), sample.design
    columns = sample.source.take(batch.positions, design.columns)
    base = base_of(batch)
    y = _numbers(columns[base.name], batch) if isinstance(base, Name) else batch.y
    if not ((y > y.min()) & (y < y.max())).any():
        raise AblineError(
            f"{base.text} has fewer than three distinct values, so there is no scale to choose. For a "
            "response with two values, use glm with family='binomial'."
        )
    most, chosen = max(SEARCH_ROWS, SEARCH_ROWS_A_COLUMN * len(design.layout.names)), np.arange(len(batch))
    notes = [*sample.notes(), *_response_notes(sample, base.text, y)]
    if len(batch) > most:
        chosen = np.sort(np.random.default_rng(seed).choice(len(batch), most, replace=False))
        notes.append(f"The search used a random {most:,} of the {len(batch):,} rows.")
    search = Search(batch, y, chosen, Shapes(batch, columns, chosen))
    found, doubts = search.run(), []
    aside, others, without = without_outliers(search, found)
    if without[0].formula != found[0].formula:
        names = sample.source.row_names(batch.positions[chosen[aside]].tolist())
        doubts.append(
            f"The advice and the table leave out the outlying row{'s' * (len(names) > 1)} {listing(names)}. "
            f"Check the values: left in, they would make {found[0].formula} the best formula."
        )
        search, found = others, without
    shown = _shortlist(search, found)
    searched = {name: column[search.chosen] for name, column in columns.items()}
    warn(*doubts)
    return Advice(
        shown[0].formula,
        search.given.formula,
        tuple(_changes(search, shown[0])),
        tuple(notes),
        tuple(doubts),
        sample=sample,
        evidence=_evidence(shown, search.given),
        searched=searched,
        seed=seed,
    )


def _numbers(column: Column, batch: Batch) -> np.ndarray:
    return column.values if isinstance(column, Numbers) else batch.y


def _require_searchable(sample: Sample) -> None:
    layout = sample.design.layout
    if len(layout.names) > MOST_COLUMNS or len(layout.kinds) > MOST_VARIABLES:
        raise AblineError(
            f"advise searches models of up to {MOST_VARIABLES} variables and {MOST_COLUMNS:,} columns, but "
            f"this has {len(layout.kinds):,} and {len(layout.names):,}. Start from fewer, or use boxcox."
        )


def _response_notes(sample: Sample, name: str, y: np.ndarray) -> list[str]:
    if sample.design.offsets:
        return ["The offset fixes the scale of the response, so only the right side was searched."]
    if y.min() == 0 and np.mean(y == 0) > 0.1:
        counts = " If it counts something, try glm with family='poisson' or 'negative_binomial'."
        whole = bool((y == np.rint(y)).all())
        return [
            f"{name} is zero in {np.mean(y == 0):.0%} of the rows, which no power spreads "
            f"out.{counts * whole}"
        ]
    return []


def _shortlist(search: Search, found: list[Candidate]) -> list[Candidate]:
    """The best scales; the best with each side of the given formula; and that formula."""
    given = search.given
    same_scale = next(item for item in found if item.scale is given.scale)
    shown = [*found[:SCALES_SHOWN], search.candidate(found[0].scale, Shape()), same_scale, given]
    return sorted({item.formula: item for item in shown}.values(), key=lambda item: -item.merit)


def _evidence(shown: list[Candidate], given: Candidate) -> dict[str, Any]:
    gains = np.array([item.densities - given.densities for item in shown])
    return {
        "formula": [item.formula for item in shown],
        "gain": gains.sum(axis=1),
        "std_error": gains.std(axis=1, ddof=1) * np.sqrt(gains.shape[1]),
        "needed": np.array([item.price for item in shown]),
    }


def _changes(search: Search, best: Candidate) -> list[str]:
    """Each change in words, with the held-out log-likelihood that undoing it alone would lose."""

    def worth(undone: Candidate) -> str:
        return f"(worth {best.densities.sum() - undone.densities.sum():.1f})"

    scale, shape, given, changes = best.scale, best.shape, search.given.scale, []
    if scale is not given:
        changes.append(
            f"Model {scale.text} in place of {given.text} {worth(search.candidate(given, shape))}."
        )
    for key in search.shapes.forms:
        if shape.form(key) != key:
            undone = search.candidate(scale, shape.reformed(key, key))
            changes.append(f"Use {shape.form(key)} in place of {key} {worth(undone)}.")
    for pair in sorted(shape.added):
        undone = search.candidate(scale, shape.toggled(pair))
        changes.append(f"Let the effect of {pair[0]} depend on {pair[1]} {worth(undone)}.")
    return changes


@dataclass(frozen=True, eq=False, repr=False)
class Advice(Result):
    """A recommended formula.

    Attributes:
        formula: The recommendation, which is `given` if nothing is clearly better.
        given: The formula that the search started from.
        changes: The differences, in words.
    """

    formula: str
    given: str
    changes: tuple[str, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    sample: Sample = field(kw_only=True)
    evidence: Mapping[str, Any] = field(kw_only=True)
    searched: Mapping[str, Column] = field(kw_only=True)
    seed: int | None = field(kw_only=True)

    def fit(self) -> LinearFit:
        """The recommended linear model, on every usable row."""
        return self._fit(self.formula).announced()

    @cached_property
    def candidates(self) -> Table:
        """The leading formulas and the given one, best first: `formula gain std_error needed rmse mae`."""
        errors, notes = self._errors(self.evidence["formula"])
        explanation = (
            "gain: leave-one-out log-likelihood over the given formula's, with its standard error. needed: "
            "what so many changes must gain to be believed. The best has the most to spare."
        )
        return Table({**self.evidence, **errors}, title="Candidates", notes=[explanation, *notes], blank="")

    def document(self) -> Document:
        blocks: list[Block] = [Text("Keep the formula: no change that was tried is clearly better.")]
        notes = list(self.notes)
        if self.changes:
            blocks = [Text("Recommended:"), Text(self.formula, "code"), Text("\n".join(self.changes))]
            notes.append("The formula was chosen on these data, so its p-values and errors are optimistic.")
        return Document(
            f"Advice for {self.given}", [*blocks, self.candidates, *remarks(notes, self.warnings)]
        )

    def to_dict(self) -> dict[str, Any]:
        content = {"formula": self.formula, "given": self.given, "changes": self.changes}
        return content | {"candidates": self.candidates.to_dict(), "notes": [*self.notes, *self.warnings]}

    def chart(self, kind: str = "candidates") -> Chart:
        """`candidates`, or `before_after` for the residuals of the given and the recommended formula."""
        require_choice("kind", kind, ("candidates", "before_after"))
        if kind == "before_after":
            return before_and_after(self._fit(self.given), self._fit(self.formula))
        formulas, gain, reach, needed = self.evidence.values()
        places, texts = (
            np.arange(len(gain)),
            [shorten(formula, 100, placeholder=" …") for formula in formulas],
        )
        marks = (
            Rule(x=0.0),
            Labels(np.full(len(gain), min(gain - reach)), places - 0.35, texts, align="left", backed=True),
            Segments(gain - reach, places, gain + reach, places, 0, width=1.5),
            Points(gain, places, 0, "Gain ± 1 standard error", size=2),
            Points(needed, places, 1, "Needed", size=1.5),
        )
        across = Axis("Held-out log-likelihood over the given formula's")
        return Chart(
            [Panel(marks, across, Axis(ticks=[], limits=(len(gain) - 0.5, -1.5)))],
            "Candidates, best first",
            "The recommendation is at the top: its gain exceeds by the most what its changes need.",
            panel_size=(8.0, 1.8 + 0.5 * len(gain)),
        )

    def page(self) -> Page:
        document = self.document()
        charts = [self.chart(), *([self.chart("before_after")] if self.changes else [])]
        return Page(document.title, [Section("", [*document.blocks, *charts])])

    def _fit(self, formula: str) -> LinearFit:
        return fit_linear(self.sample.relearn(formula=parse_formula(formula)))

    def _errors(self, formulas: Sequence[str]) -> tuple[dict[str, list[float]], list[str]]:
        """From `compare`. They are for information: a few rows rule them if the response has heavy tails."""
        added = {name: self.searched[name] for name in self.sample.source.added if name in self.searched}
        table: Any = MemorySource.of_columns({n: c for n, c in self.searched.items() if n not in added})
        table = table.with_columns(added) if added else table
        specification = replace(self.sample.specification, contrasts=None)
        try:
            with gathered_warnings():
                samples = {
                    f: Sample.learn(replace(specification, formula=parse_formula(f)), table) for f in formulas
                }
                found = compare(
                    {f: fit_linear(sample) for f, sample in samples.items()}, table, seed=self.seed
                )
        except AblineError as error:
            return {name: [np.nan] * len(formulas) for name in ("rmse", "mae")}, [f"No rmse or mae: {error}"]
        order = [found["model"].tolist().index(formula) for formula in formulas]
        note = "rmse, mae: by cross-validation on the original scale, where a few large values can rule them."
        return {name: found[name][order].tolist() for name in ("rmse", "mae")}, [note]
