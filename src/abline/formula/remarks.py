"""What a reader of the result must be told about the levels of its factors."""

from collections.abc import Sequence

from abline.formula.contrasts import Factor
from abline.formula.design import Design
from abline.formula.factors import TO_NUMBERS, given
from abline.formula.spelling import spelt_alike
from abline.formula.syntax import Call, Name, Node
from abline.results.wording import listing

MOST_SHOWN = 4


def spelling_warnings(design: Design) -> tuple[str, ...]:
    """For each factor with levels that differ only by case or padding, unless the formula lists them."""
    factors: dict[Node, Sequence[str]] = {Name(name): found for name, found in design.scope.spellings.items()}
    for key, node in design.variables.items():
        if isinstance(kind := design.kinds.get(key), Factor) and not kind.is_integers:
            factors[node] = kind.levels
        if node.calls:
            factors.update(_numbered(design, node))
    warnings = []
    for node, levels in factors.items():
        if not _lists_levels(node) and (groups := spelt_alike(levels)):
            shown = "; ".join(listing(map(repr, group)) for group in groups[:MOST_SHOWN])
            if len(groups) > MOST_SHOWN:
                shown += f"; and {len(groups) - MOST_SHOWN:,} more such sets"
            name = node.name.strip("()") if isinstance(node, Name) else node.text
            warnings.append(
                f"Some levels of {name} differ only by case or spaces, and are kept apart: {shown}. If they "
                "are the same, correct the data, or merge them with tolower() and trimws() in the formula."
            )
    return tuple(warnings)


def numbering_notes(design: Design) -> list[str]:
    """The numbers that as.numeric gives to levels, which are not the levels' own values."""
    notes = {}
    for variable in design.variables.values():
        for node, levels in _numbered(design, variable).items():
            numbers = listing(f"{level} = {place}" for place, level in enumerate(levels, 1))
            notes[node] = f"The levels of {node.text} count as numbers: {numbers}."
    return list(notes.values())


def _numbered(design: Design, variable: Node) -> dict[Node, Sequence[str]]:
    learned = design.scope.levels
    return {
        given(call, ("x",))["x"]: learned[call.text][0]
        for call in variable.calls
        if call.function in TO_NUMBERS and call.text in learned
    }


def _lists_levels(node: Node) -> bool:
    def lists(call: Call) -> bool:
        roles = given(call, ("x", "levels", "labels"))
        return call.function in ("factor", "ordered") and bool(roles.keys() & {"levels", "labels"})

    return any(map(lists, node.calls))
