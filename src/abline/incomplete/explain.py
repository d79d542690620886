"""What predicts that a column's value is missing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from abline.data.columns import Column, Labels, Numbers
from abline.data.memory import MemorySource
from abline.formula.syntax import quoted
from abline.incomplete.tree import Tree, grow_tree
from abline.incomplete.variables import Variable, Variables, names_of, strongest
from abline.models.fit import Fit
from abline.results.chart import Chart
from abline.results.document import Document, Heading, remarks
from abline.results.errors import AblineError, gathered_warnings, warn
from abline.results.result import Result
from abline.results.table import Table

CAVEAT = (
    "Data can show that absence depends on other columns. They cannot show that values are missing at "
    "random: whether absence also depends on the missing value itself is beyond any test."
)
MOST_COEFFICIENTS = 200


@dataclass(frozen=True, repr=False)
class Explanation(Result):
    """Two views of what predicts a column's absence.

    Attributes:
        logistic: A logistic fit. A predictor's own gaps hold its mean or commonest level, beside a term
            `<name>_missing`, so that every row is used.
        tree: A pruned tree, which also finds thresholds and interactions.
    """

    column: str
    logistic: Fit
    tree: Tree
    notes: Sequence[str]

    def document(self) -> Document:
        tree, logistic = self.tree.document(), self.logistic.document()
        blocks = [
            Heading("Tree:"),
            *tree.blocks,
            Heading(logistic.title),
            *logistic.blocks,
            *remarks(self.notes),
        ]
        return Document(f"What predicts that {self.column} is missing", blocks)

    def main_table(self) -> Table:
        return self.logistic.tidy()

    def to_dict(self) -> dict[str, Any]:
        return {"logistic": self.logistic.to_dict(), "tree": self.tree.to_dict(), "notes": list(self.notes)}

    def chart(self) -> Chart:
        return self.tree.chart()


def explain(variables: Variables, name: str) -> Explanation:
    target = variables.named(name)
    if not len(target.absent) or not len(target.present):
        raise AblineError(
            f"{'Every' if len(target.absent) else 'No'} value of {name} is missing: there is nothing to "
            "explain."
        )
    others = [v for v in variables.all if v is not target and not v.identifier and len(v.present)]
    notes = variables.identifier_notes()
    if twins := [variable for variable in others if np.array_equal(variable.gaps, target.gaps)]:
        notes.append(f"Left out, for being missing in exactly the same rows: {names_of(twins)}.")
        others = [variable for variable in others if variable not in twins]
    logistic = _logistic(target, others, variables.names, notes)
    warn(*logistic.warnings)
    return Explanation(name, logistic, grow_tree(target, others), [*notes, CAVEAT])


def _logistic(target: Variable, others: Sequence[Variable], taken: Sequence[str], notes: list[str]) -> Fit:
    from abline.models.glm import glm

    def indicator(variable: Variable) -> Variable:
        name = f"{variable.name}_missing"
        while name in taken:
            name += "_"
        return Variable(name, Numbers(variable.gaps.astype(float)))

    distinct = {v.gaps.tobytes(): v for v in reversed(others) if len(v.absent)}.values()
    terms = [Variable(v.name, _without_gaps(v)) for v in others if not v.constant]
    terms += [indicator(variable) for variable in others if variable in distinct]
    response, room = indicator(target), min(len(target.gaps) // 3, MOST_COEFFICIENTS)
    kept = [terms[k] for k in strongest(response.block, [term.block for term in terms], room)]
    if len(kept) < len(terms):
        notes.append(
            "There are too many columns for the rows, so the logistic fit has only the most correlated, and "
            f"its p-values are too small. It lacks {names_of([term for term in terms if term not in kept])}."
        )
    formula = f"{quoted(response.name)} ~ {' + '.join(quoted(term.name) for term in kept) or 1}"
    with gathered_warnings():
        return glm(formula, MemorySource.of_columns({v.name: v.column for v in (response, *kept)}))


def _without_gaps(variable: Variable) -> Column:
    if isinstance(variable.column, Labels):
        codes = np.where(variable.gaps, variable.column.counts().argmax(), variable.column.codes)
        return replace(variable.column, codes=codes)
    return Numbers(np.where(variable.gaps, np.nanmean(variable.values), variable.values))
