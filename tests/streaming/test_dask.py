"""Dask frames, on Dask's own scheduler and on a cluster of two processes."""

import os
import pickle

import dask
import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from support import assert_close

import abline as ab
from abline.data import cluster


@pytest.fixture(scope="module")
def machines():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, processes=True, **options) as machines:
        yield machines


@pytest.fixture
def client(machines):
    with Client(machines) as client:
        yield client


def partitioned(table):
    """Some partitions are empty, and each has its own categories."""
    whole = table.to_pandas()
    parts = [
        whole[a:b].astype({"g": "category"})
        for a, b in [(0, 0), (0, 500), (500, 500), (500, 860), (860, 900)]
    ]
    meta = dd.utils.clear_known_categories(parts[0])
    return dd.from_delayed([dask.delayed(part) for part in parts], meta=meta, verify_meta=False)


def test_everything_agrees_with_memory(table, agrees):
    with dask.config.set(scheduler="synchronous"):
        agrees(partitioned(table).persist())


def test_a_cluster_fits_where_the_partitions_lie(table, client):
    fit = ab.lm("y ~ x + g", partitioned(table), cluster="site")
    want = ab.lm("y ~ x + g", table, cluster="site")
    assert_close([fit.coef, fit.se], [want.coef, want.se], rtol=1e-9)
    assert_close(fit.residuals, want.residuals, atol=1e-10)
    places = fit.sample.reduce(lambda batch: {os.getpid()}, set.union)
    assert os.getpid() not in places


def test_a_worker_may_die_in_mid_fit(table, client, tmp_path):
    marker, home = tmp_path / "died", os.getpid()

    def fatal(x):
        if os.getpid() != home and x.max() > 5 and not marker.exists():
            marker.touch()
            os._exit(1)
        return x

    fit = ab.lm("y ~ fatal(x) + g", partitioned(table), functions={"fatal": fatal})
    assert marker.exists()
    assert_close(fit.coef, ab.lm("y ~ x + g", table).coef, rtol=1e-9)
    assert fit.glance()["nobs"] == 900


def test_a_task_travels_without_the_frame(table):
    fit = ab.lm("y ~ x + g", dd.from_pandas(table.to_pandas(), npartitions=3))
    assert len(cluster._shipped(lambda chunk: fit.coef).compute()) < 15_000 < len(pickle.dumps(fit))
    assert_close(pickle.loads(pickle.dumps(fit)).fitted, ab.lm("y ~ x + g", table).fitted)


def test_parquet_keeps_its_partitions_and_declared_levels(table, tmp_path):
    frame = table.to_pandas().astype({"g": pd.CategoricalDtype(["d", "b", "a", "C"])})
    dd.from_pandas(frame, npartitions=11).to_parquet(tmp_path, write_index=False)
    fit, want = (
        ab.lm("y ~ x + g", dd.read_parquet(tmp_path), weights=frame["w"].to_numpy()),
        ab.lm("y ~ x + g", frame, weights="w"),
    )
    assert_close(fit.coef, want.coef, rtol=1e-9)
    assert_close(fit.residuals, want.residuals, atol=1e-10)


def test_an_error_on_a_worker_names_the_row_by_its_label():
    frame = pd.DataFrame({"y": [1.0, 2, 3, 0], "x": [1, 2, 4, 3]}, index=list("abcd"))
    with pytest.raises(ab.AblineError, match="in row d"):
        ab.lm("log(y) ~ x", dd.from_pandas(frame, npartitions=2))


def test_a_partition_without_values_has_the_kind_of_the_others():
    frame = pd.DataFrame({"y": [1.0, 2, 3, 5, 4, 7], "g": pd.Series([None, None, *"abab"], dtype=object)})
    with dask.config.set({"dataframe.convert-string": False}):
        assert_close(ab.lm("y ~ g", dd.from_pandas(frame, npartitions=3)).coef, [3.5, 2.5])
        with pytest.raises(ab.AblineError, match="the data is empty"):
            ab.lm("y ~ g", dd.from_pandas(frame[:0], npartitions=1))


def test_changed_data_is_noticed(table, tmp_path):
    table.write_csv(tmp_path / "t.csv")
    fit = ab.lm("y ~ x", dd.from_map(pd.read_csv, [tmp_path / "t.csv"]))
    table.with_columns(x=table["x"] + 1).write_csv(tmp_path / "t.csv")
    with pytest.raises(ab.AblineError, match="other values in column 'x'"):
        fit.augment()
