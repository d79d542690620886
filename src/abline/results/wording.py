"""Numbers, counts and lists as they stand in a sentence."""

import math
from collections.abc import Iterable, Mapping


def number(value: float, digits: int = 4) -> str:
    """`digits` significant digits, without an exponent unless the magnitude is extreme."""
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "Inf" if value > 0 else "-Inf"
    if 10**digits <= abs(value) + 0.5 < 1e12:
        return f"{value:.0f}"
    return f"{value + 0.0:.{digits}g}"


def p_value(value: float) -> str:
    """A p-value with its relation: `p = 0.031` or `p < 2e-16`."""
    return "p < 2e-16" if value < 2e-16 else f"p = {number(value, 2)}"


def count(n: int, noun: str, plural: str | None = None) -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def listing(items: Iterable[object], most: int = 8, last: str = "and") -> str:
    """`a, b and c`, cut to `most` items with a count of the rest."""
    words = [str(item) for item in items]
    if len(words) > most:
        words[most:] = [f"{len(words) - most:,} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def flags(options: Mapping[str, object]) -> list[str]:
    """Options as the command line takes them."""
    words = []
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif isinstance(value, Mapping):
            words.append(f"--{flag}={','.join(f'{key}={item}' for key, item in value.items())}")
        elif isinstance(value, list | tuple):
            items = (f'"{item}"' if "," in str(item) else str(item) for item in value)
            words.append(f"--{flag}={','.join(items)}")
        elif value is not None:
            words.append(f"--{flag}={value}")
    return words
