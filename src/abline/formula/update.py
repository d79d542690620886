"""Changing a formula, as R's `update` does."""

from abline.formula.parser import parse_formula
from abline.formula.syntax import Call, Chain, Dot, Formula, Group, Name, Node, Unary
from abline.formula.terms import expand
from abline.results.errors import AblineError


def with_dot_as(node: Node, meaning: Node) -> Node:
    match node:
        case Dot():
            return meaning
        case Group(inner):
            return Group(with_dot_as(inner, meaning))
        case Unary(operator, operand):
            return Unary(operator, with_dot_as(operand, meaning))
        case Chain(operands, operators):
            return Chain(tuple(with_dot_as(operand, meaning) for operand in operands), operators)
        case Call(function, arguments, keywords):
            return Call(function, tuple(with_dot_as(argument, meaning) for argument in arguments), keywords)
    return node


def has_dot(node: Node) -> bool:
    return any(isinstance(part, Dot) for part in node.walk())


def substituted(old: Node, new: Node) -> Node:
    """`new` with `old` for its dots, in parentheses where it needs them."""
    if isinstance(new, Dot):
        return old
    return with_dot_as(new, Group(old) if isinstance(old, Chain | Unary) else old)


def updated(old: Formula, new: Formula) -> Formula:
    """A dot on either side of `new` stands for that side of `old`. The terms are then written out."""
    return Formula(updated_response(old, new), updated_terms(old.right, new.right))


def updated_response(old: Formula, new: Formula) -> Node | None:
    return (
        substituted(old.response, new.response)
        if old.response and new.response
        else new.response or old.response
    )


def updated_terms(old: Node, new: Node) -> Node:
    right = substituted(old, new)
    if not has_dot(new) or has_dot(right):
        return right
    bars: dict[str, str] = {}

    def hidden(node: Node) -> Node:
        """A random term is no sum of terms, so it takes part in the algebra as one variable."""
        if (
            isinstance(node, Group)
            and isinstance(node.inner, Chain)
            and node.inner.operators[0] in ("|", "||")
        ):
            bars[Name(node.text).text] = node.text
            return Name(node.text)
        if isinstance(node, Chain):
            return Chain(tuple(map(hidden, node.operands)), node.operators)
        if isinstance(node, Unary):
            return Unary(node.operator, hidden(node.operand))
        return Group(hidden(node.inner)) if isinstance(node, Group) else node

    right, removed = _without_removed_offsets(right)
    terms = expand(hidden(right))
    _require_removable(hidden(right), old)
    if terms.bare_powers:  # left as written, for the error that explains x^2
        return right
    written = [":".join(bars.get(name, name) for name in term) for term in terms.terms]
    offsets = [f"offset({offset.text})" for offset in terms.offsets]
    for offset in removed.difference(offsets):
        raise AblineError(f"The model has no {offset} to remove. It has {old.text}.")
    written += [offset for offset in offsets if offset not in removed]
    return parse_formula(f"~ {' + '.join(written if terms.intercept else ['0', *written]) or 1}").right


def _without_removed_offsets(right: Node) -> tuple[Node, set[str]]:
    """An offset is no term, so the algebra cannot subtract it."""
    if not isinstance(right, Chain) or "-" not in right.operators:
        return right, set()
    operands, operators, removed = [right.operands[0]], [], set()
    for sign, operand in right.steps():
        if sign == "-" and isinstance(operand, Call) and operand.function == "offset":
            removed.add(operand.text)
        else:
            operands.append(operand)
            operators.append(sign)
    return Chain(tuple(operands), tuple(operators)) if operators else operands[0], removed


def _require_removable(right: Node, old: Node) -> None:
    """A misspelt term would otherwise stay in the model, unsaid."""

    def sets(node: Node) -> set[frozenset[str]]:
        return set(map(frozenset, expand(node).terms))

    if isinstance(right, Chain) and "-" in right.operators:
        present = sets(right.operands[0])
        for sign, operand in right.steps():
            own = sets(operand)
            if sign == "-" and own and own.isdisjoint(present):
                raise AblineError(f"The model has no term {operand.text} to remove. It has {old.text}.")
            present = present - own if sign == "-" else present | own
