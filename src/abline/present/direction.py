"""Names in Arabic or Hebrew read from right to left, but must not turn the formula around them."""

import re

_LETTER = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"
RIGHT_TO_LEFT = re.compile(rf"{_LETTER}(?:[ _.\d]*{_LETTER})*\d*")
LEFT_TO_RIGHT_MARK = "\u200e"


def in_order(text: str) -> str:
    """For places that take no markup."""
    marked, names = RIGHT_TO_LEFT.subn(rf"\g<0>{LEFT_TO_RIGHT_MARK}", text)
    return LEFT_TO_RIGHT_MARK + marked if names else text
