"""A canvas that sets each text once, and then stamps it. The panels of a page repeat most of their labels."""

import math
from typing import Any

import numpy as np
from matplotlib.backend_bases import GraphicsContextBase
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties

LONGEST = 200  # characters; a longer line runs off any picture
BORDER = 8  # pixels around a stamp, for ink beyond the measured box


class Stamps:
    """The sizes and images of texts, at one resolution."""

    def __init__(self) -> None:
        self.sizes: dict[tuple[str, FontProperties], tuple[float, float, float]] = {}
        self.images: dict[tuple[str, FontProperties, tuple[float, ...]], np.ndarray] = {}


class StampingCanvas(FigureCanvasAgg):
    def __init__(self, figure: Figure, stamps: Stamps) -> None:
        super().__init__(figure)
        self._stamps, self._size = stamps, (0, 0)

    def get_renderer(self) -> RendererAgg:
        if self._size != (size := self.get_width_height(physical=True)):
            self._size, self.renderer = size, _Renderer(*size, self.figure.dpi, self._stamps)
        return self.renderer


class _Renderer(RendererAgg):
    def __init__(self, width: int, height: int, dpi: float, stamps: Stamps) -> None:
        super().__init__(width, height, dpi)
        self._stamps = stamps

    def get_text_width_height_descent(self, s: str, prop: FontProperties, ismath: Any) -> Any:
        if ismath:
            return super().get_text_width_height_descent(s, prop, ismath)
        if (s, prop) not in self._stamps.sizes:
            self._stamps.sizes[s, prop.copy()] = super().get_text_width_height_descent(s, prop, ismath)
        return self._stamps.sizes[s, prop]

    def draw_text(
        self,
        gc: GraphicsContextBase,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        """The text's baseline starts `x` from the left and `y` from the top."""
        if ismath or angle not in (0, 90) or len(s) > LONGEST:
            super().draw_text(gc, x, y, s, prop, angle, ismath, mtext)
            return
        width, height, descent = map(math.ceil, self.get_text_width_height_descent(s, prop, False))
        above, below = height - descent + BORDER, descent + BORDER
        if (image := self._stamps.images.get((s, prop, gc.get_rgb()))) is None:
            scrap = RendererAgg(width + 2 * BORDER, above + below, self.dpi)
            ink = scrap.new_gc()
            ink.set_foreground(gc.get_rgb())
            scrap.draw_text(ink, BORDER, above, s, prop, 0)
            image = self._stamps.images[s, prop.copy(), gc.get_rgb()] = np.array(scrap.buffer_rgba())
        left, bottom = (x - above, y + BORDER) if angle else (x - BORDER, y + below)
        turned = np.rot90(image) if angle else image
        self.draw_image(gc, round(left), round(self.height - bottom), turned[::-1])
