"""The manual as MkDocs builds it, in a browser."""

import pytest
from browser import open_page
from support import ROOT

OVERFLOWING = """[...document.querySelectorAll('table')].filter(
    table => table.scrollWidth > table.parentElement.clientWidth).length"""
# A page on a file can start no worker, so the worker's script runs in the page.
AS_A_WORKER = "text => { self.importScripts = () => {}; self.fetch = async () => new Response(text) }"
FIRST_PAGE = "async text => search(text, await loaded)[0].location.split('/')[0]"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    build, config = (pytest.importorskip(f"mkdocs.{name}") for name in ("commands.build", "config"))
    folder = tmp_path_factory.mktemp("site")
    # Without the reference's docstrings, which take most of the time.
    settings = config.load_config(str(ROOT / "mkdocs.yml"), site_dir=str(folder), plugins=["search"])
    build.build(settings)
    (folder / "search" / "main.js").write_text("")  # it starts the worker
    return folder


def test_the_widest_tables_fit_a_phone_and_a_desktop(site):
    with open_page(site / "from-r" / "index.html", 375) as page:
        page.wait_for_selector("table.stacked")
        assert page.evaluate(OVERFLOWING) == 0
        page.set_viewport_size({"width": 1280, "height": 900})
        page.wait_for_selector("table.stacked", state="detached")
        assert page.evaluate(OVERFLOWING) == 0


def test_a_search_finds_the_page_on_its_subject_first(site):
    wanted = {
        "logistic regression": "glm",
        "linear regression": "linear",
        "Generalized linear model": "glm",
        "multilevel": "mixed",
        "robust standard errors": "standard-errors",
        "quantile regression": "robust",
        "GAM": "smoothers",
        "VIF": "linear",
        "weights": "linear",
        "anova": "linear",
        "odds ratio": "glm",
        "install": "#install",
    }
    with open_page(site / "mixed" / "index.html") as page:
        assert "(1 | g)" in page.locator("td code").all_inner_texts()
        page.goto("about:blank")
        page.evaluate(AS_A_WORKER, (site / "search" / "search_index.json").read_text("utf-8"))
        for name in ("lunr.js", "worker.js"):
            page.add_script_tag(path=site / "search" / name)
        assert {text: page.evaluate(FIRST_PAGE, text) for text in wanted} == wanted
