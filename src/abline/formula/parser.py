"""Text to syntax tree, with R's operators and precedence. Nothing here or later calls `eval`."""

import re
from functools import lru_cache
from typing import NamedTuple, NoReturn

from abline.formula.syntax import (
    CONSTANTS,
    Call,
    Chain,
    Dot,
    Formula,
    Group,
    Literal,
    Name,
    Node,
    Unary,
    quoted,
)
from abline.results.errors import AblineError

MOST_CHARACTERS = 500_000
MOST_NESTING = 60

# A name may hold any non-ASCII character but spaces and punctuation: many scripts need combining marks.
LETTER = r"[^\x00-\x40\x5b-\x5e\x60\x7b-\xa9\xab-\xb4\xb6-\xb9\xbb-\xbf\xd7\xf7\u2000-\u206f\u2200-\u22ff\s]"
TOKEN = re.compile(
    rf"""(?P<space>\s+)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
    |(?P<name>(?:{LETTER}|\.)(?:{LETTER}|[.0-9])*)
    |(?P<quoted>`(?:[^`\\]|\\.)+`)
    |(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<sign>%in%|%%|%/%|\*\*|\|\||[<>=!]=|[-+*/:^~|&!<>=(),])
    |(?P<stray>.)""",
    re.VERBOSE | re.DOTALL,
)
MEMBER = re.compile(r"""\$\s*(?P<bare>[\w.]+)|(?:\$|\[+[\s,]*)[`'"](?P<quoted>[^`'"]+)""")  # d$x or d["x"]
LEVELS = ("| ||", "&", "not", "== != < > <= >=", "+ -", "* /", "%in% %% %/%", ":", "minus", "^")
PRECEDENCE = {sign: level for level, signs in enumerate(LEVELS) for sign in signs.split()}
PREFIXES = {"!": PRECEDENCE.pop("not"), "-": PRECEDENCE["minus"], "+": PRECEDENCE.pop("minus")}
SPELLINGS = {"C": "factor"}


class Token(NamedTuple):
    kind: str
    text: str
    at: int


def parse_formula(formula: str | Formula) -> Formula:
    if isinstance(formula, Formula):
        return formula
    if not isinstance(formula, str):
        raise AblineError(
            f"The formula comes first and is text, such as 'y ~ x', not {type(formula).__name__}."
        )
    return _parse_formula(formula)


@lru_cache(maxsize=256)
def _parse_formula(text: str) -> Formula:
    parser = _Parser(text)
    if not any(token.text == "~" or token.kind == "stray" for token in parser.tokens):
        raise AblineError(f"The formula {text[:80]!r} has no ~. Write it as response ~ predictors.")
    response = None if parser.next.text == "~" else parser.expression()
    parser.expect("~")
    return Formula(response, parser.rest())


def parse_expression(text: str) -> Node:
    return _Parser(text).rest()


class _Parser:
    def __init__(self, text: str) -> None:
        if len(text) > MOST_CHARACTERS:
            raise AblineError(f"The formula has {len(text):,} characters; the limit is {MOST_CHARACTERS:,}.")
        self.text, self.place, self.depth = text, 0, 0
        self.tokens: list[Token] = []
        for match in TOKEN.finditer(text):
            if match.lastgroup != "space":
                self.tokens.append(
                    Token(match.lastgroup or "", "^" if match[0] == "**" else match[0], match.start())
                )
            if match.lastgroup == "stray":
                break
        self.tokens.append(Token("end", "", len(text)))

    @property
    def next(self) -> Token:
        return self.tokens[self.place]

    def take(self) -> Token:
        self.place += 1
        return self.tokens[self.place - 1]

    def expect(self, sign: str) -> None:
        if self.next.text != sign:
            self.fail(f"expected {sign!r}")
        self.take()

    def rest(self) -> Node:
        node = self.expression()
        if self.next.kind != "end":
            self.fail(
                "this ')' closes nothing" if self.next.text == ")" else "expected an operator such as +"
            )
        return node

    def expression(self, lowest: int = 0) -> Node:
        self.depth += 1
        if self.depth > MOST_NESTING:
            self.fail(f"the nesting is deeper than the limit of {MOST_NESTING} levels")
        node = self.operand()
        while (level := PRECEDENCE.get(self.next.text, -1)) >= lowest:
            operands, operators = [node], []
            while PRECEDENCE.get(self.next.text) == level:
                operators.append(self.take().text)
                operands.append(self.expression(level if operators[-1] == "^" else level + 1))
            node = Chain(tuple(operands), tuple(operators))
        self.depth -= 1
        return node

    def operand(self) -> Node:
        if self.next.kind not in ("number", "name", "quoted", "string") and self.next.text not in (
            *PREFIXES,
            "(",
        ):
            self.fail("expected a column, a number or a function")
        token = self.take()
        if token.text in PREFIXES:
            return Unary(token.text, self.expression(PREFIXES[token.text]))
        if token.text == "(":
            inner = self.expression()
            self.expect(")")
            return Group(inner)
        if token.kind == "number":
            return Literal(float(token.text.removesuffix("L")))
        if token.kind in ("quoted", "string"):
            inside = re.sub(r"\\([\\`'\"])", r"\1", token.text[1:-1])
            return Name(inside) if token.kind == "quoted" else Literal(inside)
        if self.next.text == self.tokens[min(self.place + 1, len(self.tokens) - 1)].text == ":":
            self.fail(f"a function needs no package, so leave out {token.text}::")
        if self.next.text == "(":
            return self.call(token.text)
        if token.text in CONSTANTS:
            return Literal(CONSTANTS[token.text])
        return Dot() if token.text == "." else Name(token.text)

    def call(self, function: str) -> Call:
        self.take()
        arguments: list[Node] = []
        keywords: list[str | None] = []
        while self.next.text != ")":
            if arguments:
                self.expect("," if self.next.text == "," else ")")
            named = self.next.kind == "name" and self.tokens[self.place + 1].text == "="
            keywords.append(self.take().text if named else None)
            if named:
                self.take()
            arguments.append(self.expression())
        self.take()
        return Call(SPELLINGS.get(function, function), tuple(arguments), tuple(keywords))

    def fail(self, problem: str) -> NoReturn:
        token = self.next
        if token.kind == "stray":
            problem = (
                "this quote is never closed"
                if token.text in "`'\""
                else f"{token.text!r} has no meaning here"
            )
        hint = ""
        if token.kind in ("name", "number", "stray") and token.text not in "`'\"":
            hint = (
                "\nA column whose name has spaces or signs, or starts with a digit, goes in backticks: "
                "`net yield`."
            )
        if token.text in ("$", "[") and self.place and self.tokens[self.place - 1].kind == "name":
            member = MEMBER.match(self.text, token.at)
            name = quoted(member["bare"] or member["quoted"]) if member else "its name"
            hint = (
                f"\nA column of the data is named without its table: write {name}. If the {token.text} is "
                "part of a column's name, put that in backticks."
            )
        first = max(token.at - 50, 0)
        excerpt = re.sub(r"\s", " ", self.text[first : token.at + 30])
        raise AblineError(f"Syntax error: {problem}.\n    {excerpt}\n    {' ' * (token.at - first)}^{hint}")
