"""Time zones, by name, and the passage between instants and what a zone's clocks show. Both are seconds."""

import datetime
import re
from collections.abc import Callable
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from abline.results.errors import AblineError

NAIVE = "naive"  # in place of a zone: the values are clock times
DAY = 86_400
EPOCH = datetime.datetime(1970, 1, 1)
REACH = (-62_000_000_000, 253_000_000_000)  # within Python's years, 1 to 9999


def zone_name(zone: Any) -> str:
    """Such as Asia/Tokyo or +09:00, from a name or from a zone of zoneinfo, pytz or dateutil."""
    if zone is None or isinstance(zone, str):
        return zone or NAIVE
    if (offset := zone.utcoffset(None)) is not None:
        return datetime.timezone(offset).tzname(None).removeprefix("UTC") or "UTC"
    return str(getattr(zone, "_filename", zone)).rpartition("zoneinfo/")[2]


def zone_named(name: str) -> datetime.tzinfo:
    try:
        if re.fullmatch(r"[-+]\d\d:\d\d|UTC", name):
            return datetime.datetime.strptime(name.replace("UTC", "Z"), "%z").tzinfo or datetime.UTC
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise AblineError(f"The time zone {name!r} is not known. Use a name such as 'Asia/Tokyo'.") from None


def clock_times(instants: Any, zone: str) -> Any:
    known = zone_named(zone)
    return instants + _offsets(instants, lambda at: at.replace(tzinfo=datetime.UTC).astimezone(known))


def instants_at(clock: Any, zone: str) -> Any:
    """A time that occurs twice is the first; one that the clocks skip is read as if they had not."""
    known = zone_named(zone)
    return clock - _offsets(clock, lambda at: at.replace(tzinfo=known))


def _offsets(seconds: Any, placed: Callable[[datetime.datetime], datetime.datetime]) -> Any:
    """Looked up once a day, and value by value only on the days when the clocks change."""

    def at(points: np.ndarray) -> np.ndarray:
        moments = (placed(EPOCH + datetime.timedelta(seconds=point)) for point in points.tolist())
        return np.array([(moment.utcoffset() or datetime.timedelta()).total_seconds() for moment in moments])

    flat = np.clip(np.nan_to_num(np.ravel(seconds)), *REACH)
    days, day_of = np.unique(flat // DAY * DAY, return_inverse=True)
    morning, night = at(days), at(days + DAY)
    offsets, changing = morning[day_of], (morning != night)[day_of]
    points, point_of = np.unique(np.floor(flat[changing]), return_inverse=True)
    offsets[changing] = at(points)[point_of]
    return offsets.reshape(np.shape(seconds))[()]
