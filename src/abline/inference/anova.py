"""Which terms each test of an analysis of variance adjusts for."""

from collections.abc import Iterator

from abline.formula.layout import Layout, Term

TITLES = {1: "Type I, sequential", 2: "Type II", 3: "Type III, with sum coding"}


def comparisons(layout: Layout, type: int) -> Iterator[tuple[Term, list[int], list[int]]]:
    """For each term, the other columns that are in the model when it is tested, and those that are not."""
    for place, term in enumerate(layout.terms):
        absent = {1: layout.terms[place + 1 :], 2: [t for t in layout.terms if t.contains(term)], 3: ()}[type]
        outside = [column for other in absent for column in other.columns]
        excluded = {*outside, *term.columns}
        yield term, [column for column in range(len(layout.names)) if column not in excluded], outside


def sum_codings(layout: Layout) -> dict[str, str] | None:
    """The contrasts to refit with for Type III tests, or None if the fit's own give the same."""
    codings = {name: kind.contrast for name, kind in layout.factors.items()}
    crossed = {name for term in layout.terms if len(term.variables) > 1 for name in term.variables}
    if not layout.intercept:  # one factor then stands for it, and is tested at the others' reference
        crossed = set(codings)
    change = {name: "sum" for name, coding in codings.items() if coding == "treatment" and name in crossed}
    return codings | change if change else None
