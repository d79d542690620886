import io
import itertools
import subprocess
import warnings
from dataclasses import replace
from shutil import which

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from support import dataset

import abline as ab
from abline.present.figure import draw, new_figure
from abline.results import chart as c

X, Y = np.array([0.0, 1, 2]), np.array([0.0, 2, 1])
MARKS = [
    c.Points(X, Y),
    c.Points(*np.random.default_rng(0).normal(size=(2, 20_000))),
    c.Line(X, Y),
    c.Band(X, Y, Y + 1),
    c.Segments(X, 0, X, Y),
    c.Segments(X, 0, X + 1, 1e-16),
    c.Segments(0, X, 1e-16, X + 1),
    c.Boxes(X, X + 0.5, 0, Y),
    c.Shape(X, Y),
    c.Rule(y=0.5),
    c.Labels([0.5], [0.5], ["word"]),
    c.Grid(np.eye(3)),
    c.Contours(X, X, np.outer(X, Y)),
]


def rendered(figure):
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]


@pytest.mark.parametrize("equal", [False, True])
@pytest.mark.parametrize("mark", MARKS, ids=lambda mark: type(mark).__name__)
def test_each_mark_leaves_ink(mark, equal):
    chart = c.Chart([c.Panel([mark], equal=equal, bare=True)], panel_size=(2, 2))
    assert (rendered(new_figure(chart, final=True)) < 250).any(axis=2).sum() > 40


def test_a_spanning_tree_that_is_a_chain_shows_its_links():
    red, _, blue = np.moveaxis(rendered(ab.cor(dataset("airquality")).plot("tree")).astype(int), 2, 0)
    assert (red - blue > 100).sum() > 100


@pytest.mark.parametrize("final", [False, True])
@pytest.mark.parametrize("lines", [2, 7])
def test_text_stays_in_the_figure_and_the_legend_off_the_marks(final, lines):
    marks = [c.Line(X, 1e9 * Y, k, f"a rather long name {k}") for k in range(lines)]
    panel = c.Panel(marks, c.Axis("across", ["a level with a long name"] * 3), c.Axis("up"), "A title " * 9)
    figure = new_figure(c.Chart([panel, replace(panel, marks=marks[1:])], "Both", panel_size=(5, 4)), final)
    rendered(figure)
    whole = figure.get_tightbbox()
    assert whole.x0 >= 0 and whole.y0 >= 0 and whole.x1 <= 10 and whole.y1 <= 4
    assert not any(ax.get_legend().get_window_extent().overlaps(ax.bbox) for ax in figure.axes)


def test_the_names_of_close_points_do_not_collide():
    points = c.Points([0, 1, *[0.5] * 8], [0, 1, *[0.5] * 8], names={k: f"row {k}" for k in range(10)})
    figure = draw(c.Chart([c.Panel([points])]))
    rendered(figure)
    boxes = [type(text).__base__.get_window_extent(text).padded(-1) for text in figure.axes[0].texts]
    assert len(boxes) == 10 and not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


@pytest.mark.parametrize("ends", [(2600, 140_000), (14, 84), (0.9, 1.1), (0.01, 3e6), (1e-7, 50), (1, 1e12)])
def test_a_logarithmic_axis_has_one_notation_and_numbers_that_stand_apart(ends):
    chart = c.Chart([c.Panel([c.Points(ends, [0, 1])], c.Axis(log=True))], panel_size=(4.0, 3.2))
    figure = new_figure(chart, final=True)
    rendered(figure)
    low, high = figure.axes[0].get_xlim()
    texts = [text for text in figure.axes[0].get_xticklabels() if low <= float(text.get_text()) <= high]
    assert len(texts) >= 3 and len({"e" in text.get_text() for text in texts}) == 1
    boxes = [text.get_window_extent() for text in texts]
    assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))


def test_a_heatmap_keeps_its_names_in_the_figure():
    names = ["income", "share", "expenditure", "age"]
    figure = ab.cor(dict(zip(names, np.random.default_rng(0).normal(size=(4, 30)), strict=True))).plot()
    rendered(figure)
    assert min(text.get_window_extent().x0 for text in figure.axes[0].get_yticklabels()) >= 0


def test_numbers_on_a_narrow_axis_do_not_collide():
    chart = c.Chart([c.Panel([c.Points([1450.5, 2290.5], [0, 1])])], panel_size=(1.5, 1.5))
    figure = new_figure(chart, final=True)
    rendered(figure)
    boxes = [text.get_window_extent() for text in figure.axes[0].get_xticklabels()]
    assert len(boxes) > 1 and not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))


def test_a_large_matrix_writes_each_correlation_in_its_cell():
    data = dataset("mtcars").select_dtypes("number").iloc[:, :7]
    texts = ab.pairs(data).plot().axes[-1].texts
    cells = np.array([text.get_transform().transform(text.get_position()) for text in texts])
    rows, columns = np.triu_indices(7, 1)
    assert [text.get_text() for text in texts] == [f"{r:.2f}" for r in data.corr().values[rows, columns]]
    assert np.corrcoef(cells[:, 0], columns)[0, 1] > 0.999 and np.corrcoef(cells[:, 1], rows)[0, 1] < -0.999


def test_hexagons_have_one_colour_scale():
    panels = [c.Panel([c.Hexagons(np.tile(X, times), np.tile(Y, times))]) for times in (2, 7)]
    assert [ax.collections[0].get_clim() for ax in draw(c.Chart(panels)).axes[:2]] == [(0, 7)] * 2


def test_a_copula_and_its_data_are_counted_in_the_same_hexagons():
    cars = dataset("cars")
    data, model = ab.copula(cars["speed"], cars["dist"]).plot("hexagons", scale="normal").axes[:2]
    assert np.array_equal(data.collections[0].get_offsets(), model.collections[0].get_offsets())
    assert data.collections[0].get_clim() == model.collections[0].get_clim()


def test_chinese_is_written_in_an_installed_font():
    if not which("fc-list") or not subprocess.run(["fc-list", ":lang=zh"], capture_output=True).stdout:
        pytest.skip("no Chinese font is installed")
    marks = [c.Points(X, Y, legend="蓝领", names={0: "北京"}), c.Labels([1], [1], ["中"])]
    panel = c.Panel(marks, c.Axis("收入", ["一", "二"]), c.Axis("声望"), "标题")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        draw(c.Chart([panel, panel], "图")).savefig(io.BytesIO(), dpi=20)
    assert not caught
