"""`--save` and `abline predict`."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from saved_cases import fit_of, table

import abline as ab
from abline.cli.main import cli
from abline.models.registry import FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore::abline.AblineWarning")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table().to_csv("new.csv", index=False)
    fit_of("lm").save("m.json")
    return tmp_path


def run(*arguments, status=0, **options):
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result


def printed(*arguments, **options):
    return pd.read_csv(io.StringIO(run("predict", *arguments, **options).stdout))


def test_every_model_has_save():
    for verb in FAMILIES:
        assert "--save" in run(verb, "--help").stdout


def test_save_and_predict():
    run("glm", "yes ~ x + f", "new.csv", "--no-check", "--save", "glm.json")
    found = printed("glm.json", "new.csv", "--interval", "confidence", "--level", "0.9")
    wanted = ab.glm("yes ~ x + f", table()).interval(level=0.9).to_pandas()
    pd.testing.assert_frame_equal(found, wanted, rtol=1e-9)


def test_what_cannot_be_saved_says_why():
    assert "are their rows" in run("smooth", "y ~ x", "new.csv", "--save", "s.json", status=2).stderr
    assert (
        "one quantile"
        in run("quantile", "y ~ x", "new.csv", "--tau", ".2,.8", "--save", "s.json", status=2).stderr
    )


@pytest.mark.parametrize(("name", "last"), [("multinomial", "ç"), ("system", "b")])
def test_outcomes_stand_side_by_side(name, last):
    fit = fit_of(name)
    found = printed(str(fit.save("m.json")), "new.csv", "--interval", "confidence")
    np.testing.assert_allclose(found[f"estimate_{last}"], fit.predict()[:, -1])
    np.testing.assert_allclose(found[f"upper_{last}"], fit.interval()["upper"].reshape(len(found), -1)[:, -1])


def test_cells_stay_text_and_no_row_vanishes():
    ab.lm("y ~ x", table()).save("m.json")
    text = "id,=name,x\n007,=1+1,0.5\n010,@b,\n011,,0.1\n"
    result = run("predict", "m.json", "-", "--keep", "id,=name", input=text)
    cells = [line.split(",")[:2] for line in result.stdout.splitlines()]
    assert cells == [["id", "'=name"], ["007", "'=1+1"], ["010", "'@b"], ["011", ""]]
    assert "1 row has empty cells" in result.stderr
    assert list(printed("m.json", "-", input=text).estimate.isna()) == [False, True, False]


@pytest.fixture
def streamed(monkeypatch):
    monkeypatch.setattr("abline.data.source.CHUNK_ROWS", 50)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_files_are_written_in_parts(ending, streamed):
    run("predict", "m.json", "new.csv", "--keep", "g,h", "--interval", "prediction", "-o", f"out.{ending}")
    found = getattr(pl, f"read_{ending}")(f"out.{ending}")
    assert found["h"].to_list() == table().h.tolist()
    np.testing.assert_allclose(found["lower"], fit_of("lm").interval(kind="prediction")["lower"])


def test_a_late_error_names_its_row_and_leaves_no_file(folder, streamed):
    table().assign(f=table().f.where(table().index != 120, "odd")).to_csv("odd.csv", index=False)
    for name in ("out.csv", "out.parquet"):
        assert "'odd' in row 121" in run("predict", "m.json", "odd.csv", "-o", name, status=2).stderr
    assert {path.name for path in folder.iterdir()} == {"m.json", "new.csv", "odd.csv"}


def test_the_input_is_not_replaced():
    assert "left alone" in run("predict", "m.json", "new.csv", "-o", "new.csv", status=2).stderr


def test_a_level_needs_an_interval():
    assert "--interval" in run("predict", "m.json", "new.csv", "--level", "0.9", status=2).stderr
