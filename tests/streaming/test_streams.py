"""Paths, globs and LazyFrames."""

import io
import pickle
import sys
import threading

import numpy as np
import polars as pl
import pytest
from support import assert_close

import abline as ab
from abline.data import progress, room, stored
from abline.data.open import open_source


def in_files(table, folder, suffix):
    """Three files and an empty one, whose columns are in different orders."""
    parts = [table[:300], table[:0], table[300:800].select(table.columns[::-1]), table[800:]]
    for number, part in zip((1, 2, 9, 10), parts, strict=True):
        getattr(part, f"write_{suffix}")(folder / f"part{number}.{suffix}")
    return folder / f"part*.{suffix}"


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_glob_agrees_with_memory(suffix, table, agrees, tmp_path):
    fit = agrees(in_files(table, tmp_path, suffix))
    assert not fit.sample.source.in_memory
    saved = pickle.dumps(ab.lm("y ~ x + g", fit.sample.source))
    assert len(saved) < 15_000
    assert_close(pickle.loads(saved).fitted, ab.lm("y ~ x + g", table).fitted)


def test_a_lazy_frame_agrees_with_memory_and_has_a_report(table, agrees, tmp_path):
    fit = agrees(table.lazy().filter(pl.col("w") > 0))
    fit.report(tmp_path / "fit.html")
    assert "scale(z)" in (tmp_path / "fit.html").read_text("utf-8")
    assert_close(pickle.loads(pickle.dumps(fit)).fitted, fit.fitted)


@pytest.mark.parametrize("small_cells", [0, 10**6])
def test_only_the_formulas_columns_are_computed(small_cells, table, monkeypatch):
    monkeypatch.setattr(stored, "SMALL_CELLS", small_cells)
    query = table.lazy().with_columns(broken=pl.col("g").cast(pl.Int64))
    assert_close(ab.lm("y ~ x", query).coef, ab.lm("y ~ x", table).coef)
    with pytest.raises(ab.AblineError, match="LazyFrame cannot be read"):
        ab.lm("y ~ broken", query)


def test_weights_may_be_an_array(table, tmp_path):
    fit = ab.lm("y ~ x", in_files(table, tmp_path, "csv"), weights=table["w"].to_numpy())
    assert_close(fit.se, ab.lm("y ~ x", table, weights="w").se)


def test_the_folders_of_a_partitioned_table_are_columns(table, tmp_path):
    table.to_pandas().to_parquet(tmp_path / "run=1", partition_cols=["g"], index=False)
    assert_close(ab.lm("y ~ .", tmp_path / "run=1").coef["gC"], ab.lm("y ~ .", table).coef["gC"])


def test_files_may_differ_in_width_but_not_in_kind(tmp_path):
    pl.DataFrame({"y": [1, 2], "x": [1, 2], "k": [1, 2]}).write_parquet(tmp_path / "a.parquet")
    pl.DataFrame({"y": [2.5, 4], "x": ["u", "v"]}).write_parquet(tmp_path / "b.parquet")
    assert_close(ab.lm("y ~ 1", tmp_path).coef, [2.375])
    with pytest.raises(ab.AblineError, match="'x' is Int64 in .*a.parquet, but String in .*b.parquet"):
        ab.lm("y ~ x", tmp_path)
    with pytest.raises(ab.AblineError, match="has a column 'k', but .*b.parquet has not"):
        ab.lm("y ~ k", tmp_path)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_changed_file_is_noticed(suffix, table, tmp_path):
    fit = ab.lm("y ~ x", in_files(table, tmp_path, suffix))
    getattr(table[:5], f"write_{suffix}")(tmp_path / f"part9.{suffix}")
    with pytest.raises(ab.AblineError, match="part9.* has changed"):
        fit.augment()
    assert "Coefficients" in str(fit)
    assert_close(fit.predict({"x": [0.0]}), [fit.coef["(Intercept)"]])


def test_a_changed_query_is_noticed_and_a_reordered_one_still_sums(table):
    state = {"frame": table}
    query = pl.defer(lambda: state["frame"], schema=table.schema)
    fit = ab.lm("y ~ x + g", query)
    state["frame"] = table.reverse()
    assert_close(fit.with_vcov("HC1").se, ab.lm("y ~ x + g", table, vcov="HC1").se)
    with pytest.raises(ab.AblineError, match="another order"):
        fit.augment()
    state["frame"] = table.with_columns(-pl.col("x"))
    with pytest.raises(ab.AblineError, match="other values in column 'x'"):
        fit.with_vcov("HC1")


def test_work_that_cannot_stream_says_so_first(table, monkeypatch):
    monkeypatch.setattr(room, "SURELY_FREE", 0)
    assert room.free_memory() > 10**6
    monkeypatch.setattr(room, "free_memory", lambda: 1000)
    fit = ab.lm("y ~ x", table.lazy())
    with pytest.raises(ab.AblineError, match="needs all 900 rows in memory"):
        ab.quantile("y ~ x", table.lazy())
    with pytest.raises(ab.AblineError, match="A result for each row needs"):
        fit.augment()


def test_chunks_of_no_columns_count_the_rows(table, tmp_path):
    for data in (in_files(table, tmp_path, "csv"), in_files(table, tmp_path, "parquet"), table.lazy()):
        assert sum(chunk.size for chunk in open_source(data).chunks([])) == 900
    with pytest.raises(ab.AblineError, match="the data is empty"):
        ab.lm("y ~ x + g", table.lazy().head(0))


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("screen", "patience", "shown"), [(Terminal, 0, True), (Terminal, 60, False), (io.StringIO, 0, False)]
)
def test_the_bar_is_for_long_work_on_a_terminal_and_goes_on_ctrl_c(
    screen, patience, shown, table, tmp_path, monkeypatch
):
    monkeypatch.setattr(progress, "PATIENCE", patience)
    monkeypatch.setattr(sys, "stderr", screen())
    monkeypatch.setenv("TERM", "xterm")
    source, threads = open_source(in_files(table, tmp_path, "csv")), threading.active_count()

    def interrupted(chunk):
        if chunk.start > 500:
            raise KeyboardInterrupt
        return 0

    with pytest.raises(KeyboardInterrupt):
        source.reduce(interrupted, np.add, ["x"])
    written = sys.stderr.getvalue()
    assert ("rows" in written) == shown
    assert written.count("\x1b[?25l") == written.count("\x1b[?25h")  # the cursor is back
    assert threading.active_count() <= threads + shown
    assert source.count_rows() == 900
