"""Pictures of a copula, alone or beside the data that it was fitted to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from abline.dependence.copulas.margin import Margin
from abline.results.chart import Axis, Chart, Contours, Grid, Hexagons, Mark, Panel, Points
from abline.results.errors import require_choice

if TYPE_CHECKING:
    from abline.dependence.copulas.base import Copula

CELLS, REACH, LONE_SAMPLE = 120, 3.2, 2000
LEVELS = {
    "uniform": (0.25, 0.5, 1, 1.5, 2, 3, 5, 10, 20),
    "normal": (0.005, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5),
}
READING = (
    "Ranks remove each variable's own distribution, so independence is an even square, or a round cloud in "
    "normal scores. A crowded corner means that extremes come together."
)


def copula_chart(
    copula: Copula,
    kind: str,
    scale: str,
    seed: int | None,
    data: np.ndarray | None = None,
    names: Sequence[str] = ("u", "v"),
) -> Chart:
    """`data` is uniformised pairs. Beside its points stand as many from the copula."""
    require_choice("kind", kind, ("density", "points", "hexagons"))
    require_choice("scale", scale, list(LEVELS))
    if kind == "density":
        marks = _densities(copula, data, scale)
    else:
        samples = (
            [copula.sample(LONE_SAMPLE, seed)] if data is None else [data, copula.sample(len(data), seed)]
        )
        across = int(np.clip(np.sqrt(len(samples[0]) / 5), 6, 40))
        places = [sample.T if scale == "uniform" else special.ndtri(sample.T) for sample in samples]
        ends = (0.0, 1.0) if scale == "uniform" else (float(np.min(places)), float(np.max(places)))
        extent = (*ends, *ends)
        marks = [[Points(x, y) if kind == "points" else Hexagons(x, y, across, extent)] for x, y in places]
    label = "uniformised" if scale == "uniform" else "normal score"
    limits = (0.0, 1.0) if scale == "uniform" else (-REACH, REACH) if kind == "density" else None
    x, y = (Axis(f"{name} ({label})", limits=limits) for name in names)
    titles = ["Data", copula.title][-len(marks) :]
    return Chart(
        [Panel(own, x, y, title, equal=True) for own, title in zip(marks, titles, strict=True)],
        reading=READING + " The two panels should look alike." * (data is not None),
        panel_size=(5.4 if kind == "hexagons" else 4.4, 4.2),
        share_x=True,
        share_y=True,
    )


def _densities(copula: Copula, data: np.ndarray | None, scale: str) -> list[list[Mark]]:
    low, high = (0.0, 1.0) if scale == "uniform" else (-REACH, REACH)
    places = low + (high - low) * (np.arange(CELLS) + 0.5) / CELLS
    x, y = np.meshgrid(*[special.ndtri(places) if scale == "uniform" else places] * 2)
    normal = np.exp(-(x * x + y * y) / 2) / (2 * np.pi)
    own = np.exp(copula.log_density(Margin.of_scores(x.ravel()), Margin.of_scores(y.ravel()))).reshape(
        x.shape
    )
    surfaces = [own] if data is None else [_smoothed(special.ndtri(data), x, y) / normal, own]
    surfaces = [surface * normal if scale == "normal" else surface for surface in surfaces]
    top, marks = 1.5 * np.nanquantile(surfaces, 0.995), list[list[Mark]]()
    for surface in surfaces:
        levels = [level for level in LEVELS[scale] if np.nanmin(surface) < level < np.nanmax(surface)]
        shading = Grid(np.minimum(surface, top / 1.5), limits=(0.0, top), extent=(low, high, low, high))
        marks.append([shading, Contours(places, places, surface, levels)] if levels else [shading])
    return marks


def _smoothed(scores: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A kernel density of normal scores, which have no edges to bias it (Geenens and others, 2017).

    The kernel lies along the diagonals, and the points are drawn in so that smoothing adds no variance.
    """
    from scipy import ndimage

    turned = scores @ [[1, 1], [1, -1]]
    spread, width = np.maximum(turned.std(axis=0), 0.02), len(scores) ** (-1 / 6)
    shrunk, cells, reach = spread * np.hypot(1, width), 400, 8.0
    along, across = (turned / shrunk).T
    counts = np.histogram2d(along, across, bins=cells, range=[(-reach, reach)] * 2)[0]
    step = 2 * reach / cells
    shares = ndimage.gaussian_filter(counts / len(scores), width / np.hypot(1, width) / step, mode="constant")
    at = [(values / size + reach) / step - 0.5 for values, size in zip((x + y, x - y), spread, strict=True)]
    return ndimage.map_coordinates(shares, at, order=1) * 2 / (step**2 * spread.prod())
