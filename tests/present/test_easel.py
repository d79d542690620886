from itertools import product

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from scipy.ndimage import gaussian_filter

from abline.present.easel import DPI, Easel
from abline.present.figure import new_figure
from abline.results import chart as c

X = np.linspace(1, 2, 9)
LONG = [f"a level with a long name {k}" for k in range(9)]
PANELS = [
    c.Panel(
        [c.Points(X, X**2, names={0: "first"}), c.Line(X, X, legend="line")],
        c.Axis("across"),
        c.Axis("up (gy)"),
    ),
    c.Panel([c.Band(1e9 * X, -X, X), c.Rule(slope=1e-9)], y=c.Axis(limits=(3, -3)), title="Größe"),
    c.Panel([c.Rule(y=0.5)]),
    c.Panel([c.Shape(X, X**3), c.Labels([1.5], [2], ["word"], "alert"), c.Line(X, X, arrows="end")]),
    c.Panel([c.Boxes(X, X + 0.1, 0, X)], c.Axis(ticks=dict(zip(X, LONG, strict=True)))),
    c.Panel([c.Segments(0, 0, 39, 1)], c.Axis(ticks=[f"level {k}" for k in range(40)])),
    c.Panel([c.Points([0, 1], [0, 1])], c.Axis(ticks=["a", "b"])),
    c.Panel([c.Points(X**9, X)], c.Axis(log=True)),
    c.Panel([c.Points(X, X)], c.Axis(log=True)),
    c.Panel([c.Points(X, X)], y=c.Axis(ticks=[])),
    c.Panel([c.Points(X, X)], y=c.Axis("up", ticks=[])),
    c.Panel([c.Grid(np.eye(3), legend="shade")]),
]
CHARTS = [c.Chart([panel], panel_size=(4, 2.6 + k % 3 / 7)) for k, panel in enumerate(PANELS)]


def pixels(easel, chart):
    return np.asarray(easel.picture(chart))


def test_a_picture_keeps_nothing_of_those_before_it():
    easel, alone = Easel(), [pixels(Easel(), chart) for chart in CHARTS]
    for k in [*range(len(CHARTS)), *reversed(range(len(CHARTS)))]:
        assert np.array_equal(pixels(easel, CHARTS[k]), alone[k]), k


@pytest.mark.parametrize("k", [0, 1, 3, 4, 5, 11])
def test_a_picture_is_what_matplotlib_draws(k):
    figure = new_figure(CHARTS[k], final=True)
    figure.set_dpi(DPI)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    drawn = np.asarray(canvas.buffer_rgba())[..., :3]
    theirs, ours = (gaussian_filter(1.0 * image, (2, 2, 0)) for image in (drawn, pixels(Easel(), CHARTS[k])))
    aside = 2 if matplotlib.__version_info__ < (3, 11) else 0  # it then sets text on whole pixels, roughly
    shifted = [np.roll(ours, shift, (0, 1)) for shift in product(range(-aside, aside + 1), repeat=2)]
    assert np.abs(theirs - shifted).min(axis=0).max() < 30


def test_a_vertical_label_fits_a_panel_that_long_names_have_shortened():
    across = c.Axis("state", [f"District of Columbia {k}" for k in range(50)])
    panel = c.Panel([c.Points(X, X)], across, c.Axis("Geometric mean of violent crime"))
    assert (pixels(Easel(), c.Chart([panel], panel_size=(4.4, 3.3)))[0] == 255).all()
