"""Rows keep their identity, whatever the data comes as."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import assert_close

import abline as ab
from abline.data import stored

random = np.random.default_rng(0)
PLAIN = pd.DataFrame({"x": random.normal(size=60), "w": random.uniform(1, 9, 60), "g": np.arange(60) // 5})
PLAIN["y"] = PLAIN.x + random.normal(size=60)
INDEXES = {
    "offset": pd.RangeIndex(5, 65),
    "shuffled": pd.Index(random.permutation(60)),
    "text": pd.Index([f"r{k}" for k in random.permutation(60)], name="id"),
    "times": pd.date_range("2024-03-01", periods=60, freq="h", tz="Asia/Tokyo"),
    "pairs": pd.MultiIndex.from_product([range(12), list("abcde")], names=["firm", "year"]),
}


@pytest.fixture(params=["pandas", "series", "arrays", "polars", "arrow", "dask", "file", "stream", "query"])
def data(request, tmp_path, monkeypatch):
    PLAIN.to_parquet(tmp_path / "d.parquet")
    if request.param in ("stream", "query"):
        monkeypatch.setattr(stored, "SMALL_CELLS", 0)
    return {
        "pandas": PLAIN,
        "series": dict(PLAIN.items()),
        "arrays": {name: column.to_numpy() for name, column in PLAIN.items()},
        "polars": pl.from_pandas(PLAIN),
        "arrow": pa.table(PLAIN),
        "dask": dd.from_pandas(PLAIN, npartitions=4),
        "query": pl.from_pandas(PLAIN).lazy(),
    }.get(request.param, tmp_path / "d.parquet")


@pytest.fixture(params=INDEXES)
def labelled(request):
    return PLAIN.set_axis(INDEXES[request.param])


@pytest.mark.parametrize(("option", "column"), [("weights", "w"), ("cluster", "g")])
def test_a_series_is_used_only_in_the_order_of_the_data(data, option, column):
    want = ab.lm("y ~ x", PLAIN, **{option: column})
    assert_close(ab.lm("y ~ x", data, **{option: PLAIN[column]}).se, want.se)
    with pytest.raises(ab.AblineError, match=f"{option} has .*index.*another order"):
        ab.lm("y ~ x", data, **{option: PLAIN[column].sample(frac=1, random_state=0)})


def test_every_kind_of_data_takes_masks_and_labels(data):
    fit, mask = ab.lm("y ~ x", data), PLAIN.x > 1
    for rows in (mask, list(mask), pl.Series(mask.to_numpy()), mask.astype("boolean"), PLAIN.index[mask]):
        assert_close(fit.without(rows).coef, ab.lm("y ~ x", PLAIN[~mask]).coef)
    assert fit.augment().to_pandas().index.equals(PLAIN.index)


def test_labels_of_every_kind(labelled):
    fit, mask = ab.lm("y ~ x", labelled, weights=labelled.w), labelled.x > 1
    assert_close(
        fit.without(labelled.index[mask]).coef, ab.lm("y ~ x", PLAIN[PLAIN.x <= 1], weights="w").coef
    )
    for table in (fit.augment(), ab.lm("y ~ x", dict(labelled.items())).dfbetas()):
        pd.testing.assert_index_equal(table.to_pandas().index, labelled.index)
    assert fit.interval(labelled.iloc[3]).to_pandas().index.tolist() == [labelled.index[3]]
    assert str(labelled.index[0]) in str(fit.augment())
    assert ab.lm("residual ~ fitted", fit.augment()).dfbetas().to_pandas().index.equals(labelled.index)
    with pytest.raises(ab.AblineError, match="The mask has the data's index in another order"):
        fit.without(mask[::-1])
    with pytest.raises(ab.AblineError, match="weights has another index"):
        ab.lm("y ~ x", labelled.iloc[1:], weights=labelled.w.iloc[:-1])


def test_arrow_keeps_the_index_of_pandas(labelled):
    fit = ab.lm("y ~ .", pa.Table.from_pandas(labelled, preserve_index=True), weights=labelled.w)
    assert list(fit.coef.keys()) == ["(Intercept)", "x", "w", "g"]
    assert fit.augment().to_pandas().index.equals(labelled.index)


@pytest.mark.parametrize("kind", ["shuffled", "text", "times"])
def test_a_saved_index_is_matched(kind, tmp_path):
    labelled = PLAIN.set_axis(INDEXES[kind].rename(None))
    labelled.to_parquet(tmp_path / "d.parquet")
    fit = ab.lm("y ~ x", tmp_path / "d.parquet", weights=labelled.w)
    assert fit.without(labelled.index[[7]]).sample.specification.omit == (7,)


def test_a_numbered_series_is_matched_by_position_only_to_rows_without_numbers():
    want = ab.lm("y ~ x", PLAIN, weights="w").coef
    assert_close(ab.lm("y ~ x", PLAIN.set_axis(INDEXES["text"]), weights=PLAIN.w).coef, want)
    with pytest.raises(ab.AblineError, match="it has 0 where the data has 5"):
        ab.lm("y ~ x", PLAIN.set_axis(INDEXES["offset"]), weights=PLAIN.w)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (pd.Index([99]), "index has no 99"),
        (pd.Index([3]), "has 3 in 2 rows"),
        (["a"], "index has no 'a'"),
        ([True, False], "2 values, but the data has 60"),
        (pd.array([True] + [None] * 59, dtype="boolean"), "59 missing values"),
        ([60], "positions from 0 to 59"),
        ([-1], "positions from 0 to 59"),
        ([1.5], "positions from 0 to 59"),
    ],
)
def test_rows_that_are_not_clear_are_refused(rows, message):
    with pytest.raises(ab.AblineError, match=message):
        ab.lm("y ~ x", PLAIN.set_axis(np.arange(60) % 30)).without(rows)


def test_a_file_has_its_row_names(tmp_path):
    named = PLAIN.set_axis(INDEXES["text"].rename(None))
    named.to_csv(tmp_path / "d.csv")
    fit = ab.lm("y ~ x", tmp_path / "d.csv", weights=named.w)
    assert fit.augment().to_pandas().index.tolist() == named.index.tolist()
    assert fit.without([named.index[7]]).sample.specification.omit == (7,)
    with pytest.raises(ab.AblineError, match="another order"):
        ab.lm("y ~ x", tmp_path / "d.csv", weights=named.w.sort_index())


def test_dask_has_the_index_that_it_computes_to():
    shuffled = PLAIN.set_axis(INDEXES["shuffled"] + 100)
    frame = dd.from_pandas(shuffled, npartitions=4)  # which sorts
    with pytest.raises(ab.AblineError, match="another order"):
        ab.lm("y ~ x", frame, weights=shuffled.w)
    fit = ab.lm("y ~ x", frame, weights=frame.w)
    want = ab.lm("y ~ x", shuffled, weights="w").augment().to_pandas().sort_index()
    pd.testing.assert_frame_equal(fit.augment().to_pandas(), want)
    assert fit.sample.source.row_names([0]) == ["100"]


@pytest.mark.parametrize("how", [{"partition_size": "1kB"}, {"npartitions": 3}, {"npartitions": 17}])
def test_a_repartitioned_dask_frame(how):
    table = PLAIN.assign(h=list("abc") * 20, note="a long and unused remark")
    fit = ab.lm("y ~ x + h", dd.from_pandas(table, npartitions=6).repartition(**how))
    pd.testing.assert_frame_equal(fit.augment().to_pandas(), ab.lm("y ~ x + h", table).augment().to_pandas())


def test_a_query_that_shuffles_its_rows_has_no_positions():
    frame = dd.from_map(lambda _: PLAIN.sample(frac=1).reset_index(drop=True), [0], meta=PLAIN[:0])
    fit = ab.lm("y ~ x", frame)
    assert_close(fit.coef, ab.lm("y ~ x", PLAIN).coef)
    with pytest.raises(ab.AblineError, match="another order each time"):
        fit.without([3])
    with pytest.raises(ab.AblineError, match="another order each time"):
        ab.lm("y ~ x", frame, weights=PLAIN.w.to_numpy())


def test_a_path_of_quantiles_repeats_the_index():
    new = PLAIN.set_axis(INDEXES["text"])[:3]
    table = ab.quantile("y ~ x", PLAIN, tau=[0.3, 0.6]).interval(new)
    assert table.to_pandas().index.tolist() == 2 * new.index.tolist()


def test_compare_hands_on_the_index_and_holds_a_fit_to_its_own():
    data = PLAIN.set_axis(INDEXES["shuffled"])
    fit = ab.lm("y ~ x", data, weights=data.w)
    table = ab.compare({"a": fit, "b": lambda t: ab.lm("y ~ x", t, weights=data.w.loc[t.index])}, data)
    assert_close(table["rmse"][0], table["rmse"][1])
    with pytest.raises(ab.AblineError, match="another length or index"):
        ab.compare({"a": fit}, data.sort_index())
