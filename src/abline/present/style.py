"""The colours and type of every plot."""

from abline.present.direction import in_order
from abline.present.text import printable
from abline.results.chart import Colour

FONT = 9
# Okabe and Ito's palette, whose colours stay distinct under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#999999")
MARKERS = "os^DvP<X>"
ROLES = {"ink": "#222222", "muted": "#808080", "faint": "#E8EDF2", "alert": "#D55E00", "paper": "#FFFFFF"}
SCALES = {"sequential": "Blues", "diverging": "RdBu"}


def colour(choice: Colour) -> str:
    return ROLES[choice] if isinstance(choice, str) else PALETTE[choice % len(PALETTE)]


def marker(choice: Colour) -> str:
    """Groups differ in shape too, for print in grey."""
    return "o" if isinstance(choice, str) else MARKERS[choice % len(MARKERS)]


def literal(text: str) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return in_order(printable(text)).replace("$", r"\$")
