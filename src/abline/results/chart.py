"""What a plot shows, apart from how it is drawn: a Chart of Panels of marks, in data coordinates.

All text is plain; it is never read as mathematics or markup.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from inspect import signature
from typing import Any, Literal, TypeAlias, TypeVar

from numpy.typing import ArrayLike

from abline.results.errors import AblineError
from abline.results.wording import listing

T = TypeVar("T")

# A number picks from the colour-blind safe palette; a word names a role.
Colour: TypeAlias = int | Literal["ink", "muted", "faint", "alert", "paper"]


@dataclass(frozen=True)
class Points:
    """A scatter. Many points become a density, with the isolated and the named ones kept."""

    x: ArrayLike
    y: ArrayLike
    colour: Colour = 0
    legend: str = ""
    names: Mapping[int, str] = field(default_factory=dict)  # labels, by index into x and y
    size: ArrayLike = 1.0  # area, relative to the usual
    tips: bool = False  # of arrows from the origin, so names stand beyond them and in their colour


@dataclass(frozen=True)
class Line:
    """A path; NaN breaks it."""

    x: ArrayLike
    y: ArrayLike
    colour: Colour = "alert"
    legend: str = ""
    dashed: bool = False
    width: float = 1.0
    arrows: Literal["none", "end", "both"] = "none"
    edged: bool = False  # with paper, to stand out from points of its own colour


@dataclass(frozen=True)
class Band:
    x: ArrayLike
    lower: ArrayLike
    upper: ArrayLike
    colour: Colour = "alert"
    legend: str = ""


@dataclass(frozen=True)
class Segments:
    x0: ArrayLike
    y0: ArrayLike
    x1: ArrayLike
    y1: ArrayLike
    colour: Colour = "muted"
    legend: str = ""
    width: float = 1.0


@dataclass(frozen=True)
class Boxes:
    """Rectangles: bars, histograms, the bodies of box plots."""

    left: ArrayLike
    right: ArrayLike
    bottom: ArrayLike
    top: ArrayLike
    colour: Colour = 0
    legend: str = ""


@dataclass(frozen=True)
class Shape:
    """A filled polygon with an outline."""

    x: ArrayLike
    y: ArrayLike
    colour: Colour = "faint"


@dataclass(frozen=True)
class Rule:
    """A reference line across the panel: vertical at `x`, or else `y` + `slope` × the horizontal value."""

    x: float | None = None
    y: float = 0.0
    slope: float = 0.0
    colour: Colour = "muted"
    legend: str = ""


@dataclass(frozen=True)
class Labels:
    x: ArrayLike
    y: ArrayLike
    texts: Sequence[str]
    colour: Colour = "ink"
    align: Literal["left", "center", "right"] = "center"
    size: float = 1.0
    backed: bool = False  # on a patch of paper, to stay legible over lines


@dataclass(frozen=True)
class Grid:
    """A heatmap. Cell (i, j) is centred on x = j, y = i unless `extent` gives left, right, bottom, top."""

    values: ArrayLike
    scale: Literal["sequential", "diverging"] = "sequential"
    limits: tuple[float, float] | None = None
    extent: tuple[float, float, float, float] | None = None
    legend: str = ""  # the colour bar's label; without one there is no bar


@dataclass(frozen=True)
class Contours:
    """Level curves of z[i, j] at (x[j], y[i])."""

    x: ArrayLike
    y: ArrayLike
    z: ArrayLike
    levels: Sequence[float] | int = 7
    colour: Colour = "ink"


@dataclass(frozen=True)
class Hexagons:
    x: ArrayLike
    y: ArrayLike
    across: int = 25
    extent: tuple[float, float, float, float] | None = None  # left, right, bottom, top


Mark: TypeAlias = Points | Line | Band | Segments | Boxes | Shape | Rule | Labels | Grid | Contours | Hexagons


@dataclass(frozen=True)
class Axis:
    label: str = ""
    ticks: Sequence[str] | Mapping[float, str] | None = None  # a sequence labels 0, 1, 2, ...
    limits: tuple[float, float] | None = None  # high before low reverses the axis
    log: bool = False


@dataclass(frozen=True)
class Panel:
    marks: Sequence[Mark]
    x: Axis = Axis()
    y: Axis = Axis()
    title: str = ""
    equal: bool = False  # a unit is as long on both axes
    bare: bool = False  # no axes at all, for diagrams


@dataclass(frozen=True)
class Chart:
    panels: Sequence[Panel]
    title: str = ""
    reading: str = ""  # how to read it, and what good looks like; a page prints this beneath
    columns: int | None = None
    panel_size: tuple[float, float] | None = None  # inches
    share_x: bool = False
    share_y: bool = False
    share_like: bool = False  # panels whose axes have the same labels have the same ranges


def with_options(make: Callable[..., T], /, *args: Any, **options: Any) -> T:
    """Call what makes a plot with the user's options, and refuse those that it does not take."""
    try:
        signature(make).bind(*args, **options)
    except TypeError as error:
        takes = listing(signature(make).parameters) or "no options"
        raise AblineError(f"plot: {error}. It takes {takes}.") from None
    return make(*args, **options)
