"""The functions of a formula that make, convert and name times."""

import datetime
import re
from collections.abc import Callable

import numpy as np

from abline.data.columns import Labels
from abline.data.zones import DAY, EPOCH, NAIVE, REACH, instants_at, zone_named
from abline.formula import times
from abline.formula.date_text import read_times
from abline.formula.values import Misuse, Time, Unit, Value, as_floats, is_text, words

SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": DAY, "weeks": 7 * DAY}
OF_DAYS = set("aAbBCdDeFgGjmuUVwWyY%")


def span_unit(units: Value) -> Unit:
    """As in R, the start of a name will do."""
    for name, seconds in SECONDS.items():
        if isinstance(units, str) and units and name.startswith(units):
            return Unit("duration", seconds)
    raise Misuse("it needs units = 'secs', 'mins', 'hours', 'days' or 'weeks'")


def _as_date(x: Value, format: Value = None, origin: Value = None, tz: Value = None) -> Value:
    if isinstance(x, tuple):
        return tuple(_as_date(item, format, origin, tz) for item in x)
    if times.unit_of(x) is None and not is_text(x):
        if format is not None:
            raise Misuse(
                "format is for text. For numbers such as 20240331, use as.Date(as.character(x), format)"
            )
        x = Time(as_floats(x) + (0 if origin is None else times.in_unit(origin, times.DATE)), times.DATE)
    elif tz is not None and times.unit_of(x) != times.DATE:
        x = _as_datetime(x, tz, format)
    elif is_text(x):
        x = Time(read_times(x, _layout(format))[0], Unit("datetime"))
    return Time(np.floor(times.in_unit(x, times.DATE)), times.DATE)


def _as_datetime(x: Value, tz: Value = None, format: Value = None, origin: Value = None) -> Value:
    if isinstance(x, tuple):
        return tuple(_as_datetime(item, tz, format, origin) for item in x)
    own = times.unit_of(x)
    zone = own.zone if own else NAIVE
    if tz is not None:
        zone_named(zone := words(tz, "tz"))
    if is_text(x):
        clock, offsets = read_times(x, _layout(format))
        stated = ~np.isnan(offsets)
        if zone == NAIVE and np.any(stated):
            if np.ndim(clock):
                raise Misuse("the text has offsets from UTC, so name the zone to work in, as in tz = 'UTC'")
            zone = "UTC"
        local = clock if zone == NAIVE else instants_at(clock, zone)
        return Time(np.where(stated, clock - offsets, local)[()], Unit("datetime", zone=zone))
    start = 0 if own or origin is None else times.in_unit(origin, Unit("datetime"))
    unit = Unit("datetime", zone=zone)
    return Time(times.in_unit(x, unit) + start, unit)


def _layout(format: Value) -> str | None:
    return None if format is None else words(format, "format")


def _difftime(time1: Value, time2: Value, *, units: Value = None) -> Value:
    """R picks the units by the size of the differences, which new data would change, so they are required."""
    unit = times.common_unit([time1, time2]) or Unit("datetime")
    if unit.kind == "duration":
        raise Misuse("it needs dates or datetimes, but gets a duration")
    span = Time(times.in_unit(time1, unit) - times.in_unit(time2, unit), Unit("duration", unit.seconds))
    return _as_difftime(span, units=units)


def _as_difftime(tim: Value, *, units: Value = None) -> Value:
    return Time(times.in_unit(tim, span_unit(units)), span_unit(units))


def _format(x: Value, format: Value) -> Value:
    unit, layout = times.unit_of(x), words(format, "format")
    if unit is None or unit.kind == "duration" or not np.ndim(as_floats(x)):
        raise Misuse("it needs a column of dates or datetimes. For text, use as.Date(x) first")
    # One text is made for each day or hour, unless the format shows more.
    fields = set(re.findall(r"%[-#]?(.)", layout))
    step = DAY if fields <= OF_DAYS else 3600 if fields <= OF_DAYS | set("HIp") else 1
    if fields & set("zZs"):
        raise Misuse("it shows the date and the clock time, but not the zone")
    clock = np.floor(times.clock_seconds(x, unit) / step) * step
    present = (clock > REACH[0]) & (clock < REACH[1])
    codes = np.full(len(clock), -1, dtype=np.intp)
    distinct, codes[present] = np.unique(clock[present], return_inverse=True)
    texts = [(EPOCH + datetime.timedelta(seconds=at)).strftime(layout) for at in distinct.tolist()]
    return Labels.of(codes, texts, "text")


TIME_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "as.Date": _as_date,
    "as.POSIXct": _as_datetime,
    "difftime": _difftime,
    "as.difftime": _as_difftime,
    "format": _format,
    "weekdays": lambda x: _format(x, "%A"),
    "months": lambda x: _format(x, "%B"),
}
