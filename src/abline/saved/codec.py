"""Codecs: each writes one kind of value as JSON and reads it back, checking what it reads.

The schema is declared with them, so a file's words are fixed there and do not follow the code's names.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from abline.numerics.double_double import DoubleDouble

NOT_FINITE = {"NaN": math.nan, "Inf": math.inf, "-Inf": -math.inf}
LONGEST_AXIS = 50_000_000


class Malformed(ValueError):
    """A part of a file that is not as the schema says."""


class Unwritable(Exception):
    """A part of a fit that the schema has no words for."""


@dataclass(frozen=True)
class Codec:
    """With `optional`, a value that is `default` is left out of its record."""

    write: Callable[[Any], Any]
    read: Callable[..., Any]
    optional: bool = False
    default: Any = None


def require(holds: object, problem: str) -> None:
    if not holds:
        raise Malformed(problem)


def _of_type(kind: type, name: str) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        require(type(value) is kind, f"{name} is expected")
        return value

    return read


as_list, as_object = _of_type(list, "a list"), _of_type(dict, "an object")


def _write_number(value: Any) -> Any:
    if isinstance(value, int | np.integer):
        return int(value)
    return (
        float(value) if math.isfinite(value) else "NaN" if value != value else "Inf" if value > 0 else "-Inf"
    )


def _read_number(value: Any) -> Any:
    if type(value) in (int, float):
        return value
    require(isinstance(value, str) and value in NOT_FINITE, "a number is expected")
    return NOT_FINITE[value]


def _write_plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return {"number": _write_number(value)}
    if not isinstance(value, str | int | float | None):
        raise Unwritable(f"a value of type {type(value).__name__}")
    return value


def _read_plain(value: Any) -> Any:
    require(not isinstance(value, list), "a single value is expected")
    return _read_number(value["number"]) if isinstance(value, dict) else value


TEXT = Codec(str, _of_type(str, "text"))
TRUTH = Codec(bool, _of_type(bool, "true or false"))
NUMBER = Codec(_write_number, _read_number)
PLAIN = Codec(_write_plain, _read_plain)  # text, a number, a truth value or null


def whole(least: int = 0, most: int = 2**63 - 1) -> Codec:
    def read(value: Any) -> int:
        require(
            type(value) is int and least <= value <= most, f"it must be a whole number, {least} to {most}"
        )
        return value

    return Codec(int, read)


def optional(codec: Codec, default: Any = None) -> Codec:
    return Codec(codec.write, codec.read, True, default)


def list_of(codec: Codec) -> Codec:
    return Codec(
        lambda values: [codec.write(value) for value in values],
        lambda values: tuple(codec.read(value) for value in as_list(values)),
    )


def map_of(codec: Codec) -> Codec:
    return Codec(
        lambda values: {key: codec.write(value) for key, value in values.items()},
        lambda values: {key: codec.read(value) for key, value in as_object(values).items()},
    )


def one_of(choices: Mapping[str, Any]) -> Codec:
    """A value by its name."""

    def read(name: Any) -> Any:
        require(TEXT.read(name) in choices, f"{name[:50]!r} is unknown")
        return choices[name]

    return Codec(lambda value: next(name for name, own in choices.items() if own == value), read)


def word(*words: str) -> Codec:
    return one_of({own: own for own in words})


def converted(codec: Codec, before: Callable[[Any], Any], after: Callable[[Any], Any]) -> Codec:
    """For a value that is written as what `before` makes of it, and that `after` makes again."""
    return Codec(lambda value: codec.write(before(value)), lambda value: after(codec.read(value)))


def _flat(values: np.ndarray) -> list[Any]:
    flat = values.ravel().tolist()
    return flat if np.isfinite(values).all() else list(map(_write_number, flat))


def _array_codec(dtype: type, types: set[type]) -> Codec:
    def write(values: Any) -> Any:
        if isinstance(values, DoubleDouble):
            return {
                "shape": list(values.shape),
                "values": _flat(values.high),
                "remainders": _flat(values.low),
            }
        values = np.asarray(values, dtype)
        return _flat(values) if values.ndim == 1 else {"shape": list(values.shape), "values": _flat(values)}

    def vector(values: Any) -> np.ndarray:
        if not set(map(type, as_list(values))) <= types:
            require(dtype is float, "an array has entries of the wrong type")
            values = list(map(_read_number, values))
        return np.array(values, dtype)

    def read(found: Any) -> Any:
        if isinstance(found, list):
            return vector(found)
        shape = list_of(whole(0, LONGEST_AXIS)).read(as_object(found)["shape"])
        require(math.prod(shape) == len(found["values"]), "an array's shape does not match its values")
        values = vector(found["values"]).reshape(shape)
        if "remainders" in found:
            return DoubleDouble(values, vector(found["remainders"]).reshape(shape))
        return values

    return Codec(write, read)


ARRAY, INTEGERS, TRUTHS = (
    _array_codec(float, {int, float}),
    _array_codec(int, {int}),
    _array_codec(bool, {bool}),
)
TEXTS = list_of(TEXT)
NUMBER_OR_ARRAY = Codec(
    lambda value: ARRAY.write(value) if np.ndim(value) else NUMBER.write(np.asarray(value).item()),
    lambda value: ARRAY.read(value) if isinstance(value, list | dict) else NUMBER.read(value),
)

Field = Codec | tuple[str | Callable[[Any], Any], Codec]


def record(make: Callable[..., Any], /, **fields: Field) -> Codec:
    """A JSON object with these fields, from which `make` builds the value.

    A field is a codec, for the attribute and argument of the same name; or a pair of another name and a
    codec; or a pair of a function that gives the field and a codec.
    """
    pairs = {key: field if isinstance(field, tuple) else (key, field) for key, field in fields.items()}

    def write(value: Any) -> dict[str, Any]:
        found = {}
        for key, (source, codec) in pairs.items():
            part = (attrgetter(source) if isinstance(source, str) else source)(value)
            if not (codec.optional and type(part) is type(codec.default) and part == codec.default):
                found[key] = codec.write(part)
        return found

    def read(found: Any, **given: Any) -> Any:
        for key, (source, codec) in pairs.items():
            try:
                require(key in as_object(found) or codec.optional, "it is missing")
                part = codec.read(found[key]) if key in found else codec.default
            except Malformed as problem:
                raise Malformed(f"{key}: {problem}") from None
            given[source if isinstance(source, str) else key] = part
        return make(**given)

    return Codec(write, read)


def by_kind(kinds: Mapping[str, tuple[Any, Codec]], identify: Callable[[Any], Any] = type) -> Codec:
    """One of several records, named in the field `kind`. A subclass is not taken for its parent."""

    def write(value: Any) -> dict[str, Any]:
        for name, (identity, codec) in kinds.items():
            if identify(value) == identity:
                return {"kind": name} | codec.write(value)
        raise Unwritable(type(value).__name__)

    def read(found: Any, **given: Any) -> Any:
        return one_of(kinds).read(as_object(found).get("kind"))[1].read(found, **given)

    return Codec(write, read)


def _sparse(shape: tuple[int, int], rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> Any:
    from scipy.sparse import csr_array

    return csr_array((values, (rows, columns)), shape=shape)


SPARSE = converted(
    record(
        _sparse,
        shape=list_of(whole(0, LONGEST_AXIS)),
        rows=(lambda matrix: matrix.row, INTEGERS),
        columns=(lambda matrix: matrix.col, INTEGERS),
        values=(lambda matrix: matrix.data, ARRAY),
    ),
    lambda matrix: matrix.tocoo(),
    lambda matrix: matrix,
)
