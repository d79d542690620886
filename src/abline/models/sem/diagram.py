"""The path diagram: ellipses for latent variables, boxes for observed ones, and labelled arrows."""

import numpy as np

from abline.models.sem.fit import SemFit
from abline.models.sem.placement import place
from abline.results.chart import Axis, Chart, Labels, Line, Mark, Panel, Shape
from abline.results.wording import number

LETTER, LONGEST_NAME = 0.075, 22  # inches, and characters
BOX_HEIGHT, ELLIPSE_HEIGHT, MARGIN = 0.37, 0.6, 0.25
LARGEST_SIDE = 40.0
# How far a curve's control point stands aside, as a share of its length; the first side is clear of loadings.
BENDS = (0.0, -0.12, 0.12, -0.22, 0.22, -0.35, 0.35, -0.5, 0.5)
ALONG = np.linspace(0, 1, 121)[:, None]
LABEL_ROOM = np.array([0.42, 0.17])


def path_diagram(fit: SemFit, standardized: bool = True) -> Chart:
    structure, drawing = fit.structure, _Drawing(fit)
    values = fit.parameters()["standardized" if standardized else "estimate"]
    texts = [f"{value:.2f}" if standardized else number(value, 3) for value in values]
    rows = list(zip(structure.rows, texts, strict=False))
    for row, text in rows:
        ends = (row.left, row.right) if row.operator == "=~" else (row.right, row.left)
        if row.operator in ("=~", "~") and row.value != 0:
            drawing.path(*ends, text, row.value is not None, loading=row.operator == "=~")
    for row, text in rows:
        if (
            row.operator == "~~"
            and row.left != row.right
            and row.value != 0
            and row.left not in structure.given
        ):
            drawing.covariance(row.left, row.right, text, row.value is not None)
    variances = {row.left: text for row, text in rows if row.operator == "~~" and row.left == row.right}
    shown = fit.r2 if standardized else structure.variables
    marks = [*drawing.lines, *drawing.nodes({name: variances[name] for name in variances if name in shown})]
    low, high = drawing.extent()
    panel = Panel(
        [*marks, *drawing.labels],
        Axis(limits=(low[0], high[0])),
        Axis(limits=(high[1], low[1])),
        equal=True,
        bare=True,
    )
    reading = (
        "Ellipses are latent and boxes observed. An arrow is a loading or a regression, a two-headed one a "
        "covariance, and a dashed one is fixed. Under a name is its residual variance."
    )
    width, height = np.clip(high - low + [0.1, 0.4], [3.6, 1.5], LARGEST_SIDE)
    title = "Path diagram, " + ("standardized" if standardized else "in the data's units")
    return Chart([panel], title, reading, panel_size=(float(width), float(height)))


class _Drawing:
    def __init__(self, fit: SemFit) -> None:
        structure = fit.structure
        self.places = structure.places
        self.names = [
            name if len(name) <= LONGEST_NAME else f"{name[:10]}…{name[-11:]}" for name in structure.variables
        ]
        self.round = np.arange(len(self.names)) >= len(structure.observed)
        lengths = LETTER * np.array([max(len(name), 5) for name in self.names]) + 0.16
        box, ellipse = lengths[~self.round].max(), 1.25 * lengths[self.round].max(initial=0.7)
        self.halves = np.where(self.round[:, None], [ellipse, ELLIPSE_HEIGHT], [box, BOX_HEIGHT]) / 2
        self.centres = np.array(list(place(structure, 2 * self.halves[:, 0].max()).values()))
        self.arcs: list[tuple[float, ...]] = []  # the x, top, bottom and reach of each
        self.lines: list[Mark] = []
        self.labels: list[Mark] = []
        self.spots = np.empty((0, 2))
        self.points = [self.centres - self.halves, self.centres + self.halves]

    def path(self, cause: str, effect: str, text: str, fixed: bool, loading: bool) -> None:
        a, b = self.places[cause], self.places[effect]
        start, end = self.centres[a], self.centres[b]
        if (
            loading and not self.round[b] and end[0] > start[0]
        ):  # to the near edge, clear of the boxes beside it
            curve = self._outside(_bezier(start, end - [self.halves[b, 0], 0], 0.0), a, b)
        else:
            # A path that runs backwards bends, to leave room for its partner in a loop.
            curves = (
                self._outside(_bezier(start, end, bend), a, b) for bend in BENDS[3 * (end[0] <= start[0]) :]
            )
            curve = min(curves, key=lambda curve: self._within(curve, 0.08)[:, self._others(a, b)].sum())
        self._add(
            Line(
                curve[:, 0],
                curve[:, 1],
                "ink" if loading else 0,
                dashed=fixed,
                width=0.6 if loading else 1.0,
                arrows="end",
            ),
            text,
            0.7 if loading else 0.5,
        )

    def covariance(self, one: str, other: str, text: str, fixed: bool) -> None:
        """An arc on the left, or on the right of the last column."""
        a, b = self.places[one], self.places[other]
        last = self.centres[:, 0].max()
        side = 1 if max(self.centres[a, 0], self.centres[b, 0]) == last > 0 else -1
        if self.centres[a, 0] == self.centres[b, 0]:
            start, end = (self.centres[k] + [side * self.halves[k, 0], 0] for k in (a, b))
            reach = np.array([side * self._reach(start[0], *sorted((start[1], end[1]))), 0])
            curve = start + (end - start) * ALONG**2 * (3 - 2 * ALONG) + 3 * reach * ALONG * (1 - ALONG)
        else:
            curves = (
                self._outside(_bezier(self.centres[a], self.centres[b], bend), a, b) for bend in BENDS[3:]
            )
            curve = min(curves, key=lambda curve: self._within(curve, 0.08)[:, self._others(a, b)].sum())
        self._add(Line(curve[:, 0], curve[:, 1], "muted", dashed=fixed, width=0.6, arrows="both"), text, 0.5)

    def nodes(self, variances: dict[str, str]) -> list[Mark]:
        turn = np.linspace(0, 2 * np.pi, 60)
        outlines = (
            np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]),
            np.column_stack([np.cos(turn), np.sin(turn)]),
        )
        marks: list[Mark] = []
        for name, k in self.places.items():
            outline, (x, y) = self.centres[k] + self.halves[k] * outlines[int(self.round[k])], self.centres[k]
            marks.append(Shape(outline[:, 0], outline[:, 1], "faint" if self.round[k] else "paper"))
            marks.append(Labels(x, y - 0.06 * (name in variances), [self.names[k]]))
            marks += [Labels(x, y + 0.1, [variances[name]], "muted", size=0.8)] if name in variances else []
        return marks

    def extent(self) -> tuple[np.ndarray, np.ndarray]:
        points = np.vstack(self.points)
        return points.min(axis=0) - MARGIN, points.max(axis=0) + MARGIN

    def _reach(self, x: float, top: float, bottom: float) -> float:
        """Arcs that overlap reach out by different amounts, so that each label has one owner."""
        beside = [reach for at, low, high, reach in self.arcs if at == x and low < bottom and top < high]
        reach = 0.25 + 0.4 * (bottom - top) ** 0.8
        while any(abs(reach - other) < 0.3 for other in beside):
            reach += 0.1
        self.arcs.append((x, top, bottom, reach))
        return reach

    def _add(self, line: Line, text: str, along: float) -> None:
        """The label goes as near to its usual spot as the other labels and the variables allow."""
        curve = np.column_stack([line.x, line.y])
        shares = np.clip(along + np.array([0, 1, -1, 2, -2, 3, -3, -4, -5]) * 0.09, 0.12, 0.88)
        spots = curve[(shares * (len(curve) - 1)).astype(int)]
        clashes = (np.abs(spots[:, None] - self.spots) < LABEL_ROOM).all(axis=2).sum(axis=1)
        spot = spots[np.argmin(clashes + self._within(spots, 0.1).sum(axis=1))]
        self.spots = np.vstack([self.spots, spot])
        self.lines.append(line)
        self.labels.append(Labels(spot[0], spot[1], [text], size=0.9, backed=True))
        self.points.append(curve)

    def _within(self, points: np.ndarray, margin: float) -> np.ndarray:
        """Points × variables."""
        offsets = np.abs(points[:, None] - self.centres) / (self.halves + margin)
        return np.where(self.round, np.hypot(offsets[..., 0], offsets[..., 1]), offsets.max(axis=2)) < 1

    def _others(self, a: int, b: int) -> np.ndarray:
        return ~np.isin(np.arange(len(self.names)), (a, b))

    def _outside(self, curve: np.ndarray, a: int, b: int) -> np.ndarray:
        kept = curve[~self._within(curve, -1e-9)[:, [a, b]].any(axis=1)]
        return kept if len(kept) > 1 else curve


def _bezier(start: np.ndarray, end: np.ndarray, bend: float) -> np.ndarray:
    control = (start + end) / 2 + bend * np.array([end[1] - start[1], start[0] - end[0]])
    return (1 - ALONG) ** 2 * start + 2 * ALONG * (1 - ALONG) * control + ALONG**2 * end
