"""The order in which R sorts text in an English locale, whatever the locale of this machine."""

import unicodedata

# The Unicode collation algorithm's default order of the ASCII characters that precede letters.
BEFORE_LETTERS = "\t\n\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~¢$£¥€0123456789"
PRIMARY = str.maketrans(
    {character: chr(rank) for rank, character in enumerate(BEFORE_LETTERS)}
    | {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i"}
    | {dash: chr(BEFORE_LETTERS.index("-")) for dash in "‐–—"}
    | {sign: chr(BEFORE_LETTERS.index(like)) for sign, like in ("’'", "≤<", "≥>")}
)


def english_order(text: str) -> tuple[str, str, str]:
    """A sort key: letters first, then accents, then lower case before upper."""
    folded = bare = text.casefold()
    if not text.isascii():
        folded = unicodedata.normalize("NFKD", folded)
        bare = "".join(character for character in folded if not unicodedata.combining(character))
    return bare.translate(PRIMARY), folded, text.swapcase()
