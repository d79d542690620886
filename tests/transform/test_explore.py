import shutil

import numpy as np
import pytest
from browser import open_page
from support import assert_close, data_path, dataset, reference, run

import abline as ab
from abline.results import wording

HEIGHTS = "circles => circles.map(circle => +circle.getAttribute('cy'))"


def test_the_plots_and_the_test_follow_the_slider(tmp_path):
    name = "</script><b>dist"
    cars = dataset("cars")
    path = ab.explore(f"`{name}` ~ speed", cars.rename(columns={"dist": name}), tmp_path / "cars.html").path
    cases = zip(
        (-1, 0, 0.5, 1),
        ("-1/dist", "log(dist)", "sqrt(dist)", "dist"),
        reference("transform")["explore"],
        strict=True,
    )
    with open_page(path, width=400) as page:
        assert page.input_value("#power") == "1"
        for power, left, p_value in cases:
            page.fill("#power", str(power))
            assert page.inner_text("#shapiro").endswith(wording.p_value(p_value))
            residuals = ab.lm(f"{left} ~ speed", cars).residuals
            for plot, want in (("residuals", residuals), ("qq", np.sort(residuals))):
                heights = page.eval_on_selector_all(f"#{plot} circle", HEIGHTS)
                assert_close(np.corrcoef(heights, want)[0, 1], -1, atol=1e-4)
        page.press("#power", "ArrowLeft")
        assert page.inner_text("#value") == "0.95"
        page.click("text=Simplest")
        assert page.inner_text("#formula") == f"sqrt(`{name}`) ~ speed"
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        page.fill("#power", "-1")
        page.goto("about:blank")
        page.go_back()
        page.wait_for_timeout(100)  # a browser restores its forms after the load
        assert page.input_value("#power") == page.inner_text("#value")


def test_the_command_writes_its_page_and_says_where(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Wrote explore.html" in run("explore", "dist ~ speed", data_path("cars")).stdout
    assert "Yeo–Johnson" in run("explore", "women ~ income", data_path("Prestige")).stdout
    assert "women" in (tmp_path / "explore.html").read_text(encoding="utf-8")


def test_no_other_file_is_replaced(tmp_path):
    data = shutil.copy(data_path("cars"), tmp_path / "cars.csv")
    refused = run("explore", "dist ~ speed", data, "--output", data)
    assert refused.exit_code == 2
    assert "left alone" in refused.stderr
    assert data.read_bytes() == data_path("cars").read_bytes()
    with pytest.raises(ab.AblineError, match="Cannot write"):
        ab.explore("dist ~ speed", data, tmp_path)


def test_a_long_table_gives_a_small_page_that_keeps_its_extremes(tmp_path):
    x, noise = np.random.default_rng(0).normal(size=(2, 8000))
    noise[77] = 9
    found = ab.explore("y ~ x", {"y": np.exp(x + noise), "x": x}, tmp_path / "long.html")
    assert found.path.stat().st_size < 1_500_000
    assert found.slider.landmarks["Logarithm: 0"].residuals.max() > 8
    assert "random 5,000 residuals" in found.path.read_text(encoding="utf-8")
