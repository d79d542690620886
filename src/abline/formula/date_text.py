"""Dates and times that reach a formula as text."""

import datetime
import re
from contextlib import suppress
from typing import Any

import numpy as np

from abline.data.columns import Labels
from abline.data.zones import EPOCH
from abline.formula.values import Misuse, Value, per_level

YEAR_FIRST = re.compile(r"(\d{4})(?:[-/](\d\d?)(?:[-/](\d\d?)(?:[ T]+(\d.*))?)?)?")
NAMED_MONTHS = ("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%Y")


def read_times(text: Value, layout: str | None = None) -> tuple[Any, Any]:
    """Clock times in seconds from 1970, and the offsets from UTC that the text states, or NaN."""
    if isinstance(text, Labels):
        clock, offsets = per_level(text, lambda level: _read(level, layout), (np.nan, np.nan)).T
    else:
        clock, offsets = np.array(_read(str(text), layout))
    return clock, offsets


def _read(text: str, layout: str | None) -> tuple[float, float]:
    if not text.strip():
        return np.nan, np.nan
    moment = _moment(text.strip(), layout)
    offset = moment.utcoffset()
    clock = (moment.replace(tzinfo=None) - EPOCH).total_seconds()
    return clock, np.nan if offset is None else offset.total_seconds()


def _moment(text: str, layout: str | None) -> datetime.datetime:
    if layout is None and (match := YEAR_FIRST.fullmatch(text)):
        year, month, day, time = match.groups()
        time = re.sub(r"^(\d):", r"0\1:", time or "00:00").replace(" ", "").replace("UTC", "Z")
        with suppress(ValueError):
            date = datetime.date(int(year), int(month or 1), int(day or 1))
            return datetime.datetime.combine(date, datetime.time.fromisoformat(time))
    for spelling in [layout] if layout else NAMED_MONTHS:
        with suppress(ValueError, re.error):
            return datetime.datetime.strptime(text, spelling)
    if layout:
        raise Misuse(f"{text[:60]!r} is not a date in the format {layout!r}")
    raise Misuse(f"{text[:60]!r} is not a date such as '2024-03-31' or '2024-03-31 14:30'")
