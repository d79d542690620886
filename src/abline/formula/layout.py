"""Layout: the columns that each term gives, their names, and how to make them from variables."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from abline.formula.contrasts import Factor
from abline.formula.terms import MOST_COLUMNS, Terms
from abline.formula.values import Columns
from abline.numerics.double_double import Extended, extended
from abline.numerics.matrix import Indicators, Matrix, Monomial
from abline.results.errors import AblineError

INTERCEPT = "(Intercept)"
SPARSE_FROM = 8  # columns; with fewer, BLAS on dummies beats group sums


@dataclass(frozen=True)
class Numeric:
    """A numeric variable, with a suffix and a monomial for each of its columns."""

    suffixes: Sequence[str]
    monomials: Sequence[Monomial]


@dataclass(frozen=True)
class Term:
    variables: tuple[str, ...]
    full: tuple[bool, ...]  # whether a factor has a column for every level, rather than contrasts
    columns: range
    sparse: bool

    @property
    def label(self) -> str:
        return ":".join(self.variables)

    def contains(self, other: Term) -> bool:
        return set(other.variables) < set(self.variables)


@dataclass(frozen=True)
class Layout:
    intercept: bool
    terms: tuple[Term, ...]
    names: tuple[str, ...]
    monomials: tuple[Monomial, ...]
    kinds: Mapping[str, Factor | Numeric]

    @classmethod
    def of(cls, expanded: Terms, kinds: Mapping[str, Factor | Numeric], absorbed: bool = False) -> Layout:
        """`absorbed` effects stand for the intercept, and leave no column sparse."""
        intercept = expanded.intercept and not absorbed
        if absorbed:
            expanded = replace(expanded, intercept=True)
        names = [INTERCEPT] * intercept
        monomials: list[Monomial] = [()] * intercept
        terms = []
        for variables, full in zip(expanded.terms, _full_codings(expanded, kinds), strict=True):
            parts = [kinds[variable] for variable in variables]
            suffixes = [
                k.suffixes(f) if isinstance(k, Factor) else k.suffixes
                for k, f in zip(parts, full, strict=True)
            ]
            width = math.prod(map(len, suffixes))
            if len(names) + width > MOST_COLUMNS:
                raise _too_wide(variables, parts, width)
            sparse = (
                not absorbed
                and width >= SPARSE_FROM
                and all(
                    whole or kind.contrast == "treatment"
                    if isinstance(kind, Factor)
                    else len(kind.suffixes) == 1
                    for kind, whole in zip(parts, full, strict=True)
                )
            )
            terms.append(Term(variables, full, range(len(names), len(names) + width), sparse))
            labelled = [
                [variable + end for end in ends] for variable, ends in zip(variables, suffixes, strict=True)
            ]
            names += [":".join(pieces) for pieces in _combinations(labelled)]
            atoms = [
                [()] * len(s) if isinstance(k, Factor) else k.monomials
                for k, s in zip(parts, suffixes, strict=True)
            ]
            monomials += [sum(pieces, ()) for pieces in _combinations(atoms)]
        used = {variable: kinds[variable] for term in terms for variable in term.variables}
        return cls(intercept, tuple(terms), _unique(names), tuple(monomials), used)

    @property
    def factors(self) -> dict[str, Factor]:
        return {name: kind for name, kind in self.kinds.items() if isinstance(kind, Factor)}

    @property
    def dense_width(self) -> int:
        return self.intercept + sum(len(term.columns) for term in self.terms if not term.sparse)

    def matrix(self, values: Mapping[str, Any], rows: int, precise: bool = False) -> Matrix:
        """`values` holds each variable: an array, Columns, or Labels on the design's levels."""
        dense: list[Extended] = [np.ones(rows)] * self.intercept
        dense_at, sparse = [0] * self.intercept, []

        def multiply(a: Extended, b: Extended) -> Extended:
            return extended(a) * b if precise else a * b

        for term in self.terms:
            if len(term.variables) == 1 and isinstance(kind := self.kinds[term.label], Numeric):
                dense += _columns(kind, values[term.label], False)
                dense_at += term.columns
                continue
            pieces = [
                (self.kinds[name], values[name], full)
                for name, full in zip(term.variables, term.full, strict=True)
            ]
            if term.sparse:
                numeric = [_columns(*piece)[0] for piece in pieces if isinstance(piece[0], Numeric)]
                entries = reduce(multiply, numeric) if numeric else None
                sparse.append(Indicators(term.columns.start, len(term.columns), _cell(pieces, term), entries))
            else:
                dense += [
                    reduce(multiply, parts) for parts in _combinations([_columns(*piece) for piece in pieces])
                ]
                dense_at += term.columns
        return Matrix(rows, dense, dense_at, self.monomials, sparse, self.intercept)


def _combinations(choices: Sequence[Sequence[Any]]) -> Iterable[tuple[Any, ...]]:
    """One from each, the first varying fastest, as in R."""
    if len(choices) == 1:
        return zip(choices[0])
    return [picked[::-1] for picked in itertools.product(*choices[::-1])]


def _columns(kind: Factor | Numeric, value: Any, full: bool) -> Sequence[Extended]:
    if isinstance(kind, Factor):
        return list(kind.coding(full).take(value.codes, axis=1))
    return value.arrays if isinstance(value, Columns) else [value]


def _cell(pieces: list[tuple[Factor | Numeric, Any, bool]], term: Term) -> np.ndarray:
    """Each row's column within a sparse term. A reference level adds enough to land beyond them all."""
    width, stride, places = len(term.columns), 1, []
    for kind, value, full in pieces:
        if isinstance(kind, Factor):
            steps = stride * np.arange(len(kind.levels) - (not full))
            places.append((steps if full else np.append(width, steps))[value.codes])
            stride *= len(steps)
    return np.minimum(sum(places), width) if places[1:] else places[0]


def _full_codings(expanded: Terms, kinds: Mapping[str, Factor | Numeric]) -> list[tuple[bool, ...]]:
    """R's rule: a factor has contrasts if its term without it lies within an earlier term."""
    if not any(isinstance(kind, Factor) for kind in kinds.values()):
        return [(False,) * len(term) for term in expanded.terms]
    earlier: dict[str, set[int]] = defaultdict(set)
    stands_in = not expanded.intercept  # the first factor stands in for a missing intercept
    codings = []
    for place, term in enumerate(expanded.terms):
        full = [False] * len(term)
        for k, variable in enumerate(term):
            if isinstance(kinds[variable], Factor):
                rest = [earlier[other] for other in term if other != variable]
                full[k], stands_in = stands_in or (bool(rest) and not set.intersection(*rest)), False
        for variable in term:
            earlier[variable].add(place)
        codings.append(tuple(full))
    return codings


def _unique(names: list[str]) -> tuple[str, ...]:
    """Level 1 of g and a column g1 would share a name; the later becomes g1.1."""
    if len(set(names)) == len(names):
        return tuple(names)
    taken: dict[str, None] = {}
    for name in names:
        spellings = itertools.chain([name], (f"{name}.{k}" for k in itertools.count(1)))
        taken[next(spelling for spelling in spellings if spelling not in taken)] = None
    return tuple(taken)


def _too_wide(variables: tuple[str, ...], parts: list[Factor | Numeric], width: int) -> AblineError:
    pairs = zip(variables, parts, strict=True)
    levels = "; ".join(
        f"{name} has {len(kind.levels):,} levels" for name, kind in pairs if isinstance(kind, Factor)
    )
    advice = f" ({levels}). Merge levels, or use a random effect with mixed" if levels else ""
    return AblineError(
        f"The model would have more than the limit of {MOST_COLUMNS:,} columns: "
        f"{':'.join(variables)} alone gives {width:,}{advice}."
    )
