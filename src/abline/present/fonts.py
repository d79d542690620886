"""Which fonts can write a label, and how wide it is."""

from contextlib import suppress
from functools import cache, lru_cache

from matplotlib import rcParams
from matplotlib.font_manager import (
    FontProperties,
    findfont,
    findSystemFonts,
    fontManager,
    get_font,
    ttfFontProperty,
)
from matplotlib.textpath import text_to_path


def families(*texts: str) -> list[str]:
    """Matplotlib's usual font, then installed ones for the characters that it lacks."""
    usual = list(rcParams["font.family"])
    foreign = sorted({character for text in texts if not text.isascii() for character in text})
    if foreign:
        font = get_font(findfont(FontProperties(family=usual)))
        lacking = [character for character in foreign if not font.get_char_index(ord(character))]
        usual += dict.fromkeys(filter(None, map(_family_with, lacking)))
    return usual


@cache
def _family_with(character: str) -> str | None:
    return next((_registered(path) for path, codes in _installed() if ord(character) in codes), None)


@cache
def _registered(path: str) -> str:
    """Matplotlib lists the fonts once, and so misses those that were installed later."""
    fontManager.addfont(path)
    return get_font(path).family_name


@cache
def _installed() -> list[tuple[str, frozenset[int]]]:
    """The file and the characters of each regular font, those without serifs first."""
    found = []
    for path in findSystemFonts():
        with suppress(OSError, RuntimeError, NotImplementedError):  # not a font that can be scaled
            font = get_font(path)
            entry = ttfFontProperty(font)
            # A Last Resort font has a box for every character.
            if (entry.style, entry.weight) == ("normal", 400) and "LastResort" not in entry.name.replace(
                " ", ""
            ):
                found.append(("Sans" not in entry.name, path, frozenset(font.get_charmap())))
    return [(path, codes) for _, path, codes in sorted(found)]


@lru_cache(maxsize=4096)
def width_of(text: str, size: float) -> float:
    """In points."""
    font = FontProperties(family=families(text), size=size)
    return float(text_to_path.get_text_width_height_descent(text, font, ismath=False)[0])
