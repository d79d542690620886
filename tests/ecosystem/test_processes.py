"""Threads, forks and Windows."""

import io
import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import data_path, dataset
from threadpoolctl import threadpool_info, threadpool_limits

import abline as ab
from abline.cli.main import main
from abline.data import stored
from abline.numerics.cores import sparing_cores
from abline.results.table import Table

FORKING = """
import multiprocessing, sys
import pandas as pd, polars as pl
import abline as ab

path = sys.argv[1]
def slope(kind):
    data = {"path": path, "pandas": pd.read_csv(path), **frames}[kind]
    try:
        return round(ab.lm("weight ~ height + sex", data).coef["height"], 3)
    except ab.AblineError as error:
        return "spawn" in str(error)

def forked(*kinds):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.map_async(slope, kinds).get(60))

frames = {}
forked("path")
ab.lm("weight ~ height", path)
frames = {"polars": ab.read(path), "lazy": ab.read(path).lazy(), "scan": ab.scan(path)}
forked("pandas", "path", *frames)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_fit_works_or_says_how_at_once():
    command = [sys.executable, "-c", FORKING, data_path("Davis")]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    slope = round(ab.lm("weight ~ height + sex", dataset("Davis")).coef["height"], 3)
    assert lines == [str([slope]), str([slope, True, True, True, True])]


def test_compare_on_a_thread_leaves_the_warnings_of_others_alone():
    inside, done = threading.Event(), threading.Event()

    def slow(train):
        inside.set()
        done.wait(60)
        return ab.lm("dist ~ speed", train)

    with warnings.catch_warnings(record=True) as caught, ThreadPoolExecutor(1) as pool:
        warnings.simplefilter("always")
        filters, comparing = list(warnings.filters), pool.submit(ab.compare, {"a": slow}, dataset("cars"))
        inside.wait(60)
        during = list(warnings.filters)
        ab.lm("dist ~ speed + I(2 * speed)", dataset("cars"))
        done.set()
        comparing.result()
        assert during == filters == warnings.filters
    assert [item.category for item in caught] == [ab.AblineWarning]


def test_overlapping_fits_give_blas_its_threads_back():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, user_api="blas"):
        before, first, second = threads(), sparing_cores(2), sparing_cores(2)
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert not before or 1 in threads()
        second.__exit__(None, None, None)
        assert threads() == before


def test_glance_says_what_it_lacks_once_the_file_has_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "SMALL_CELLS", 0)
    dataset("cars").to_parquet(tmp_path / "d.parquet")
    fit, want = ab.lm("dist ~ speed", tmp_path / "d.parquet"), ab.lm("dist ~ speed", dataset("cars")).glance()
    os.utime(tmp_path / "d.parquet", (1, 1))
    with pytest.warns(ab.AblineWarning, match="pred_r2 is NaN.*has changed"):
        assert fit.glance() == pytest.approx(want | {"pred_r2": float("nan")}, nan_ok=True)


@pytest.mark.parametrize("encoding", ["cp1252", "ascii", "cp932"])
def test_printing_to_a_narrow_pipe(encoding, monkeypatch):
    fit = ab.lm("weight ~ height", dataset("Davis"))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding, write_through=True))
    print(fit, fit.check(), ab.boxcox("dist ~ speed", dataset("cars")), Table({"σ ≤ 1": ["한", "x₂"]}))
    text = sys.stdout.buffer.getvalue().decode(encoding)
    assert ("σ <= 1" if encoding == "cp932" else "sigma <= 1") in text and "\\ud55c" in text and "x_2" in text


def test_windows_leaves_a_quoted_glob_to_abline(tmp_path, monkeypatch, capsys):
    import click.core

    class Windows:
        name = "nt"

        def __getattr__(self, name):
            return getattr(os, name)

    for part in (1, 2):
        dataset("cars").to_csv(tmp_path / f"{part}.csv", index=False)
    monkeypatch.setattr(click.core, "os", Windows())
    monkeypatch.setattr(sys, "argv", ["abline", "lm", "dist ~ speed", str(tmp_path / "*.csv"), "--no-check"])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert "98 degrees of freedom" in capsys.readouterr().out
