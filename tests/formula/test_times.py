import datetime
from itertools import product
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil import tz
from support import assert_close, reference

import abline as ab
from abline.formula.parser import parse_formula
from abline.formula.sample import Sample
from abline.formula.specification import Specification

CASES = dict(reference("times"))
RAW = pd.DataFrame(CASES.pop("data"))
DATA = pd.DataFrame(
    {
        "y": RAW.y,
        "t": pd.to_datetime(RAW.t, unit="s", utc=True).dt.tz_convert("America/New_York"),
        "later": pd.to_datetime(RAW.t + RAW.stay, unit="s", utc=True).dt.tz_convert("Asia/Tokyo"),
        "came": pd.to_datetime(RAW.came, unit="D").dt.date,
        "due": pd.to_datetime(RAW.due, unit="D").dt.date,
        "stay": pd.to_timedelta(RAW.stay, unit="s"),
        "text": pd.to_datetime(RAW.due, unit="D").dt.strftime("%d/%m/%Y"),
    }
)
PROBE = np.sin(np.arange(1, len(DATA) + 1))


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    path = tmp_path_factory.mktemp("times") / "times.parquet"
    DATA.to_parquet(path)
    arrow = pa.Table.from_pandas(DATA)
    return [DATA, pl.from_arrow(arrow), pl.scan_parquet(path), arrow, arrow.to_pydict(), path]


@pytest.mark.parametrize("right", CASES)
def test_columns_are_those_of_r_from_every_kind_of_table(right, tables, chunk_rows):
    chunk_rows(17)
    for table in tables:
        sample = Sample.learn(Specification(parse_formula(f"y ~ {right}")), table)
        assert CASES[right]["names"] in (None, list(sample.design.layout.names[1:]))
        for rows in (sample, sample.precisely()):
            sums = rows.total(lambda batch: PROBE[batch.positions] @ batch.x.to_array()[:, 1:])
            assert_close(sums, CASES[right]["sums"], rtol=1e-11, atol=1e-9)


@pytest.mark.parametrize(
    ("zone", "table"),
    [
        *product(
            [ZoneInfo("Asia/Kolkata"), datetime.timezone(datetime.timedelta(hours=5.5))],
            [pd.DataFrame, pa.table, dict],
        ),
        (tz.gettz("Asia/Kolkata"), dict),
    ],
)
def test_midnight_is_the_columns_own(zone, table):
    t = [datetime.datetime(2024, 3, 1 + hour // 24, hour % 24, tzinfo=zone) for hour in range(48)]
    data = {"t": t, "y": np.repeat([0, 10], 24) + np.tile([1, -1], 24)}
    assert_close(ab.lm("y ~ I(t >= '2024-03-02')", table(data)).coef, [0, 10], atol=1e-12)


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Asia/Kolkata", "America/Denver", "UTC"])
@pytest.mark.parametrize("streamed", [False, True])
def test_a_text_file_keeps_the_clock_of_its_offsets(zone, streamed, tmp_path, monkeypatch):
    if streamed:
        monkeypatch.setattr("abline.data.read.SMALL_BYTES", 0)
        monkeypatch.setattr("abline.data.files.delimited.PIECE_BYTES", 400)
    t = pd.date_range("2024-03-01", periods=48, freq="h", tz=zone)
    data, path = (
        pd.DataFrame({"t": t, "y": np.repeat([0, 10], 24) + np.tile([1, -1], 24)}),
        tmp_path / "t.csv",
    )
    data.to_csv(path, index=False)
    assert_close(ab.lm("y ~ I(t >= '2024-03-02')", path).coef, [0, 10], atol=1e-12)
    assert_close(ab.lm("y ~ t", path).predict(data), ab.lm("y ~ t", data).fitted, rtol=1e-8)


def test_offsets_that_change_in_a_file_are_reported_and_keep_their_instants(tmp_path):
    DATA.to_csv(tmp_path / "t.csv", index=False, columns=["y", "t"])
    assert "put in the zone of the first" in " ".join(str(ab.lm("y ~ t", tmp_path / "t.csv")).split())
    named = ab.lm("y ~ format(as.POSIXct(t, tz = 'America/New_York'), '%H')", tmp_path / "t.csv")
    assert_close(named.coef, ab.lm("y ~ format(t, '%H')", DATA).coef)


def test_a_day_whose_midnight_the_clocks_skip_starts_at_one():
    t = pd.date_range("2018-11-03 21:00", periods=6, freq="h", tz="America/Sao_Paulo")
    fit = ab.lm("y ~ I(t >= '2018-11-04')", {"t": t, "y": [1, 2, 3, 11, 12, 13]})
    assert_close(fit.coef, [2, 10])


def test_the_hour_that_comes_twice_is_two_levels():
    t = pd.date_range("2024-11-03", periods=3, freq="h", tz="America/New_York").repeat(2)
    names = ab.lm("y ~ factor(t)", {"t": t, "y": PROBE[:6]}).coef.keys()
    assert [name[20:] for name in names][1:] == ["01:00:00", "01:00:00-05:00"]


@pytest.mark.parametrize(
    "given",
    [
        "2024-07-01",
        "2024/7/1 0:00",
        "1 July 2024",
        "2024-07-01T04:00:00Z",
        "2024-07-01 13:00 +09:00",
        datetime.date(2024, 7, 1),
        datetime.datetime(2024, 7, 1),
        np.datetime64("2024-07-01"),
        pd.Timestamp("2024-07-01 13:00", tz="Asia/Tokyo"),
        1719806400,
    ],
)
def test_new_times_are_read_on_the_clock_of_the_fit(given):
    fit = ab.lm("y ~ t", DATA)
    assert_close(
        fit.predict({"t": [given, None]}), [fit.coef[0] + fit.coef[1] * 1719806400, np.nan], rtol=1e-9
    )


@pytest.mark.parametrize("right", ["came", "factor(came)", "I(t - came)", "ns(came, 2)", "weekdays(came)"])
@pytest.mark.parametrize("convert", [str, pd.Timestamp, lambda day: pd.Timestamp(day, tz="Asia/Tokyo")])
def test_new_dates_may_be_text_or_datetimes(right, convert):
    fit = ab.lm(f"y ~ {right}", DATA)
    assert_close(fit.predict(DATA.assign(came=DATA.came.map(convert))), fit.fitted, rtol=1e-12)


def test_a_column_of_text_is_read_as_dates_beside_dates():
    data = DATA.assign(typed=[" ", *map(str, DATA.due[1:])])
    for right in ("I(typed - came)", "I(as.Date(typed) - came)"):
        assert_close(ab.lm(f"y ~ {right}", data).coef, ab.lm("y ~ I(due - came)", DATA[1:]).coef)


def test_dates_that_pandas_holds_as_midnights_are_found_by_their_day():
    data = DATA.assign(came=pd.to_datetime(DATA.came))
    for right in ("I(came %in% c('2024-03-05', '2024-10-30'))", "I(came == '2024-03-05')", "I(came < due)"):
        assert_close(ab.lm(f"y ~ {right}", data).coef, ab.lm(f"y ~ {right}", DATA).coef)


@pytest.mark.parametrize(
    "right", ["a*(t - (came + b))", "a*((due - came)*b + stay)", "a*(pmax(t, due + b) - t)"]
)
def test_a_parameter_in_days_among_seconds_is_refused(right):
    with pytest.raises(ab.AblineError, match="another unit"):
        ab.nls(f"y ~ {right}", DATA, start={"a": 1e-5, "b": 0.5})


def test_a_curve_reads_times_as_a_line_does():
    curve = ab.nls("y ~ a + b*(t - came)/86400 + c*(t >= '2024-03-10')", DATA, start={"a": 0, "b": 0, "c": 0})
    line = ab.lm("y ~ I((t - came)/86400) + I(t >= '2024-03-10')", DATA)
    assert_close(curve.coef, line.coef, rtol=1e-6)
    assert_close(curve.se, line.se, rtol=1e-6)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("I(came + due)", "cannot be added"),
        ("I(stay - came)", "cannot be subtracted from a duration"),
        ("I(stay > came)", "cannot stand for"),
        ("I(t - naive)", "one time has a zone and the other has none"),
        ("I(naive > '2024-03-10T00:00Z')", "one time has a zone"),
        ("I(came > '2024-02-30')", "'2024-02-30' is not a date"),
        ("as.Date(text)", "is not a date such as"),
        ("as.Date(text, '%Y')", "not a date in the format"),
        ("difftime(t, came)", "needs units"),
        ("as.POSIXct(naive, tz = 'Mars/Olympus')", "'Mars/Olympus' is not known"),
    ],
)
def test_what_has_no_one_meaning_is_refused(right, message):
    with pytest.raises(ab.AblineError, match=message):
        ab.lm(f"y ~ {right}", DATA.assign(naive=DATA.later.dt.tz_localize(None)))


def test_the_zone_that_the_error_asks_for_settles_it():
    data = DATA.assign(naive=DATA.later.dt.tz_localize(None))
    fit = ab.lm("y ~ I(as.POSIXct(naive, tz = 'Asia/Tokyo') - t)", data)
    assert_close(fit.coef, ab.lm("y ~ stay", DATA).coef)


def test_a_new_date_that_could_be_read_two_ways_is_refused():
    with pytest.raises(ab.AblineError, match="In came: '03/04/2024' is not a date such as"):
        ab.lm("y ~ came", DATA).predict({"came": ["03/04/2024"]})
