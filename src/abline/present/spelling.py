"""Text for a standard output that cannot hold every character, as a pipe on Windows cannot."""

import sys
import unicodedata

SIGNS = {"−": "-", "–": "-", "—": "-", "‐": "-", "≤": "<=", "≥": ">=", "√": "sqrt", "∞": "Inf", "’": "'"}
SIGNS |= {"±": "+/-", "×": "x", "λ": "lambda", "Λ": "Lambda", "⌊": "floor(", "⌋": ")", "⁄": "/"}
PREFIXES = {"<super>": "^", "<sub>": "_", "<fraction>": " "}  # so that 10² is not 102


def spelt_out(text: str) -> str:
    """σ becomes sigma if it must, and a character that has no plain spelling its Python escape."""
    return text if _fits(text) else "".join(c if _fits(c) else _spelling(c) for c in text)


def backslashed(text: str) -> str:
    """For code, in whose strings an escape means the same as its character."""
    return "".join(c if _fits(c) else c.encode("ascii", "backslashreplace").decode() for c in text)


def _fits(text: str) -> bool:
    try:
        text.encode(getattr(sys.stdout, "encoding", None) or "utf-8")
    except UnicodeEncodeError:
        return False
    return True


def _spelling(character: str) -> str:
    if character in SIGNS:
        return SIGNS[character]
    match unicodedata.name(character, "").split():
        case ["GREEK", "SMALL", "LETTER", name]:
            return name.lower()
        case ["GREEK", "CAPITAL", "LETTER", name]:
            return name.capitalize()
    plain = unicodedata.normalize("NFKC", character)
    if plain == character:
        return backslashed(character)
    return PREFIXES.get(unicodedata.decomposition(character).partition(" ")[0], "") + spelt_out(plain)
