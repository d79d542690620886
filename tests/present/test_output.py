"""No output takes the place of data."""

import os
import stat

import pandas as pd
import polars as pl
import pytest
from support import dataset, run

import abline as ab
from abline.present.output import write_whole

posix = pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
CARS = dataset("cars")


@pytest.fixture
def path(tmp_path):
    CARS.to_csv(tmp_path / "d.csv", index=False)
    before = (tmp_path / "d.csv").read_bytes()
    yield tmp_path / "d.csv"
    assert (tmp_path / "d.csv").read_bytes() == before and not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("read", [str, ab.read, ab.scan, pd.read_csv, pl.scan_csv])
def test_a_report_never_replaces_data_whoever_read_it(path, read):
    with pytest.raises(ab.AblineError, match="left alone"):
        ab.lm("dist ~ speed", read(path)).report(path)


@pytest.mark.parametrize("read", [ab.read, ab.scan])
def test_nor_does_an_output_of_the_same_kind(path, read, monkeypatch):
    read(path.parent / "*.csv")
    monkeypatch.chdir(path.parent)
    with pytest.raises(ab.AblineError, match="is the data file"):
        write_whole("d.csv", b"term,estimate\n")


@posix
@pytest.mark.parametrize(("option", "name"), [("--report", "out.html"), ("--plot", "out.png")])
@pytest.mark.parametrize("given", ["d.csv", "*.csv", "-"])
def test_nor_one_through_a_link(path, option, name, given):
    (link := path.parent / name).symlink_to(path)
    file = given if given == "-" else path.parent / given
    result = run("lm", "dist ~ speed", file, option, link, stdin=path.read_bytes())
    assert result.exit_code == 2 and "left alone" in result.stderr


def test_the_parts_of_a_folder_are_safe_and_nothing_else_is_written(tmp_path):
    (folder := tmp_path / "table").mkdir()
    CARS.to_parquet(part := folder / "part-0.parquet")
    result = run("lm", "dist ~ speed", folder, "--report", part, "--plot", tmp_path / "p.png")
    assert "is the data file" in result.stderr and not (tmp_path / "p.png").exists()
    assert pd.read_parquet(part).equals(CARS)


@posix
@pytest.mark.parametrize("name", ["report.html", "report"])
def test_an_earlier_report_is_replaced_with_its_mode_and_its_links(tmp_path, name):
    ab.cor(CARS).report(target := tmp_path / name)
    target.chmod(0o640)
    (tmp_path / "latest.html").symlink_to(target)
    ab.describe(CARS.rename(columns={"dist": "stopping"})).report(tmp_path / "latest.html")
    assert stat.S_IMODE(target.stat().st_mode) == 0o640 and "stopping" in target.read_text("utf-8")


@posix
def test_a_pipe_is_written_to_and_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_whole(pipe, b"page")
    assert os.read(reader, 9) == b"page" and pipe.is_fifo()
    os.close(reader)


def test_a_folder_is_not_replaced(tmp_path):
    with pytest.raises(ab.AblineError, match="Cannot write"):
        write_whole(tmp_path, b"page")
