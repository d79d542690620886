import io

import matplotlib as mpl
import numpy as np
import pytest
from browser import open_page
from matplotlib.figure import Figure
from support import assert_close, dataset

import abline as ab
from abline.results.chart import Band, Line, Points

KINDS = ["diagnostics", "fit", "coefficients", "added_variable", "partial_residual", "effects", "influence"]
DAVIS = dataset("Davis")


def marks(chart, kind, panel=0):
    return [mark for mark in chart.panels[panel].marks if isinstance(mark, kind)]


@pytest.mark.parametrize("kind", KINDS)
def test_each_plot_draws_users_text_and_leaves_matplotlib_alone(kind):
    before = dict(mpl.rcParams)
    data = DAVIS.rename(columns={"height": r"$\frac{$"}).replace({"sex": {"F": "_$x^$"}})
    figure = ab.lm(r"weight ~ `$\frac{$` + sex", data).plot(kind)
    figure.savefig(io.BytesIO(), dpi=20)
    assert isinstance(figure, Figure) and figure.canvas.manager is None
    assert dict(mpl.rcParams) == before


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "coefficients"])
def test_by_splits_into_panels(kind):
    fit = ab.lm("weight ~ height", DAVIS)
    assert len(fit.chart(kind, by="sex").panels) == 2 * len(fit.chart(kind).panels)


def test_one_panel_goes_into_an_ax_and_several_do_not():
    fit, figure = ab.lm("weight ~ height", DAVIS), Figure()
    assert fit.plot("fit", ax=figure.add_subplot()) is figure
    with pytest.raises(ab.AblineError, match="4 panels"):
        fit.plot(ax=figure.add_subplot())


def test_the_band_is_the_confidence_interval():
    fit = ab.lm("weight ~ height * sex", DAVIS)
    band = marks(fit.chart("fit"), Band)[1]
    assert_close(band.upper, fit.interval({"height": band.x, "sex": "M"})["upper"])


def test_the_added_variable_plot_holds_both_sets_of_residuals():
    (points,) = marks(ab.lm("weight ~ height + sex", DAVIS).chart("added_variable"), Points)
    assert_close(
        [points.x, points.y], [ab.lm(f"{v} ~ sex", DAVIS).residuals for v in ("height", "weight")], atol=1e-10
    )


def test_the_partial_residual_plot_joins_the_terms_of_one_column():
    chart = ab.lm("dist ~ speed + I(speed^2)", dataset("cars")).chart("partial_residual")
    assert len(chart.panels) == 1 and len(marks(chart, Line)) == 2


def test_a_long_table_is_a_density_with_its_extreme_row_named():
    x, y = np.random.default_rng(0).normal(size=(2, 300_000))
    y[123_456] = 30
    ax = ab.lm("y ~ x", {"y": y, "x": x}).plot().axes[0]
    assert "123457" in [text.get_text() for text in ax.texts]
    assert sum(len(drawn.get_offsets()) for drawn in ax.collections) < 5000


def test_the_report_in_a_browser(tmp_path, width=375):
    name = "<script>document.title='run'</script>"
    data = DAVIS.rename(columns={"height": name}).replace({"sex": {"M": "<img src=x>"}})
    path = ab.lm(f"weight ~ `{name}` + sex", data).report(tmp_path / "report.html")
    with open_page(path, width) as page:
        assert page.locator("h2").first.inner_text() == "Verdict"
        assert name in page.locator("h1").inner_text() and "look swapped" in page.inner_text("section.bad")
        assert page.locator("script").count() == 0
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.locator("figure").count() == page.locator("figcaption").count() == 8
        assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("kind", ["fit", "effects", "partial_residual"])
@pytest.mark.parametrize(
    ("unit", "step", "ticks"),
    [
        ("D", 25, ["2020", "2021", "2022"]),
        ("s", 86_400, ["2020-01-01", "2020-01-09", "2020-01-17", "2020-01-25", "2020-02-02"]),
    ],
)
def test_dates_are_labelled_as_dates(kind, unit, step, ticks):
    when = np.datetime64("2020-01-01", unit) + step * np.arange(40)
    fit = ab.lm("y ~ t", {"t": when, "y": np.sin(np.arange(40))})
    shown = fit.chart(kind).panels[0].x.ticks
    assert list(shown.values()) == ticks
    assert list(shown) == np.array(ticks, dtype=f"datetime64[{unit}]").astype(float).tolist()


def test_a_bad_level_is_refused_rather_than_leaving_out_the_band():
    with pytest.raises(ab.AblineError, match="level must be"):
        ab.lm("weight ~ height", DAVIS).plot("fit", level=95)
