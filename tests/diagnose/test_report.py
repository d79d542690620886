import numpy as np
import pytest
from browser import open_page
from support import dataset

import abline as ab
from abline.present.page import write_page
from abline.results.chart import Chart
from abline.results.document import Page, Section, Text
from abline.results.table import Table

A4_WIDTH = 680  # pixels, within the margins
OVERFLOWING = "[...document.querySelectorAll('.table')].filter(t => t.scrollWidth > t.clientWidth).length"
SMALLEST_TYPE = """Math.min(...[...document.images].map(
    image => 9 / 72 * 150 * image.width / image.naturalWidth))"""


def content(page, title, kind):
    (section,) = (section for section in page.sections if section.title.startswith(title))
    return [item for item in section.content if isinstance(item, kind)]


def test_the_report_on_a_phone_on_a_desktop_in_the_dark_and_on_paper(tmp_path):
    name = "<script>document.title='run'</script>"
    data = dataset("Davis").rename(columns={"height": name}).replace({"sex": {"M": "<img src=x>"}})
    path = ab.lm(f"weight ~ `{name}` + sex", data).report(tmp_path / "report.html")
    with open_page(path, 375) as page:
        assert page.locator("h2").all_inner_texts()[:2] == ["Verdict", "The model in plain words"]
        assert name in page.locator("h1").inner_text() and "look swapped" in page.inner_text("section.bad")
        assert page.locator("script").count() == 0
        assert page.locator("figure").count() == page.locator("figcaption").count() == 8
        shown = "[...document.querySelectorAll('figure')].filter(f => f.checkVisibility()).length"
        assert page.evaluate(shown) == 1

        page.emulate_media(media="print", color_scheme="dark")
        page.set_viewport_size({"width": A4_WIDTH, "height": 900})
        assert page.evaluate(shown) == 8
        assert page.evaluate(OVERFLOWING) == 0
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"

        page.emulate_media(media="screen")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(23, 25, 28)"
        for summary in page.locator("summary").all():
            summary.click()
        page.set_viewport_size({"width": 1200, "height": 900})
        assert page.evaluate(OVERFLOWING) == 0
        page.set_viewport_size({"width": 375, "height": 900})
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert page.evaluate(SMALLEST_TYPE) > 8.9


def test_a_wide_table_fits_the_printed_page(tmp_path):
    columns = {f"column_{k}": [133.953367, -0.00123] for k in range(14)}
    path = Table(columns | {"p_value": [1.2e-7, 0.5]}).report(tmp_path / "table.html")
    with open_page(path, A4_WIDTH) as page:
        page.emulate_media(media="print")
        assert page.evaluate("document.querySelector('table').offsetWidth") <= A4_WIDTH


def test_arabic_names_keep_their_places_in_a_formula():
    fit = ab.lm("وزن ~ طول", dataset("Davis").rename(columns={"weight": "وزن", "height": "طول"}))
    assert "<bdi>وزن</bdi> ~ <bdi>طول</bdi>" in fit.to_html()


def test_the_sensitivity_table_rounds_each_term_by_its_error():
    (table,) = content(ab.lm("prestige ~ income", dataset("Prestige")).page(), "Do the", Table)
    assert table["estimate"][table["fit"] == "as given"].tolist() == ["27.14", "0.002897"]


def test_a_long_sensitivity_table_says_what_it_leaves_out():
    data = {"g": [f"g{k % 60}" for k in range(240)], "y": np.random.default_rng(0).normal(size=240)}
    (table,) = content(ab.lm("y ~ g", data).page(), "Do the", Table)
    assert 100 < len(table) <= 150 and "of 60 coefficients" in table.notes[-1]


def test_thresholds_are_not_tested_against_zero():
    table = ab.ordinal("rating ~ temp", dataset("wine")).sensitivity()
    assert np.isfinite(table["p_value"]).tolist() == (table["term"] == "tempwarm").tolist()
    assert [panel.title for panel in table.chart().panels] == ["tempwarm"]


def test_several_quantiles_have_a_verdict_each():
    page = ab.quantile("foodexp ~ income", dataset("engel"), tau=[0.25, 0.75]).page()
    said = " ".join(text.text for text in content(page, "Verdict", Text))
    assert "At tau = 0.25: " in said and "At tau = 0.75: " in said
    words = " ".join(text.text for text in content(page, "The model", Text))
    assert "0.25 quantile of foodexp" in words and "0.75 quantile of foodexp" in words
    assert words.count("235 rows") == 1


def test_the_sensitivity_table_marks_an_estimate_that_leaves_its_interval():
    x = np.arange(100.0)
    y = x + np.random.default_rng(0).normal(size=100) + 20 * (x > 85)
    table = ab.lm("y ~ x", {"x": x, "y": y}).sensitivity()
    assert "leaves its 95% interval" in table["change"][table["fit"] == "robust"]


def test_a_picture_says_that_it_scrolls_only_where_it_does(tmp_path):
    data = {"g": [f"g{k % 60}" for k in range(240)], "y": np.random.default_rng(0).normal(size=240)}
    path = write_page(
        Page("", [Section("", [ab.lm("y ~ g", data).chart("effects")])]), tmp_path / "wide.html"
    )
    hint = "parseFloat(getComputedStyle(document.querySelector('.pictures div'), '::after').height)"
    with open_page(path, 375) as page:
        assert page.evaluate(hint) > 15
        page.set_viewport_size({"width": 1200, "height": 900})
        assert page.evaluate(hint) == 0


@pytest.mark.parametrize(("right", "title"), [("wt", "The data and the fit"), ("wt + hp", "Effects")])
def test_the_first_picture_shows_every_predictor(right, title):
    (chart,) = content(ab.lm(f"mpg ~ {right}", dataset("mtcars")).page(), "The model", Chart)
    assert chart.title == title


def test_a_page_spells_out_the_names_of_columns(tmp_path):
    table = ab.line("dist ~ speed", dataset("cars")).anova(2)
    html = write_page(Page("", [Section("Tables", [table])]), tmp_path / "page.html").read_text("utf-8")
    assert ">p-value</th>" in html and "p_value" not in html
    assert "p_value" in str(table)


def test_curves_alone_get_no_verdict_on_their_intercept():
    with pytest.raises(ab.AblineError, match="all in curves"):
        ab.gam("dist ~ s(speed)", dataset("cars")).sensitivity()
