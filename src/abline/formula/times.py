"""Arithmetic on dates, datetimes and durations, which first puts both sides in one unit and one zone."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from abline.data.columns import Labels, Numbers
from abline.data.zones import DAY, NAIVE, clock_times, instants_at
from abline.formula.date_text import read_times
from abline.formula.values import Misuse, Time, Unit, Value, as_floats, is_text

DATE = Unit("date", DAY)


def unit_of(value: Value) -> Unit | None:
    if isinstance(value, Time):
        return value.unit
    if not isinstance(value, Numbers):
        return None
    if value.unit == "number":
        return Unit("duration") if value.duration else None
    return DATE if value.unit == "date" else Unit("datetime", zone=value.zone or NAIVE)


def timed(values: Any, unit: Unit | None) -> Value:
    return values if unit is None else Time(values, unit)


def clock_seconds(value: Value, unit: Unit) -> Any:
    """What the calendar and the clock on the wall show, as seconds from 1970."""
    seconds = as_floats(value) * unit.seconds
    return seconds if unit.zone == NAIVE else clock_times(seconds, unit.zone)


def in_unit(value: Value, unit: Unit) -> Any:
    """Plain numbers are in that unit already. Dates and times without a zone are read on its clock."""
    if is_text(value):
        clock, offsets = read_times(value)
        stated = ~np.isnan(offsets)
        if unit.kind == "duration":
            raise Misuse("a duration is a number, such as as.difftime(2, units = 'days'), not text")
        if unit.kind == "date" or not np.any(stated):
            return in_unit(Time(clock, Unit("datetime")), unit)
        if unit.zone == NAIVE:
            raise _unknown_zone()
        return np.where(stated, clock - offsets, instants_at(clock, unit.zone))[()]
    own = unit_of(value)
    if own is None or own == unit:
        return as_floats(value)
    if (own.kind == "duration") != (unit.kind == "duration"):
        raise Misuse(f"a {own.kind} cannot stand for a {unit.kind}")
    if unit.kind == "date":
        return clock_seconds(value, own) / DAY
    seconds = as_floats(value) * own.seconds / unit.seconds
    if own.zone != NAIVE and unit.zone == NAIVE:
        raise _unknown_zone()
    return instants_at(seconds, unit.zone) if own.zone == NAIVE != unit.zone else seconds


def as_learned(column: Numbers | Labels, unit: Unit) -> Numbers:
    """A column of new data in the unit that it had in the fit."""
    unmarked = isinstance(column, Numbers) and column.unit == unit.kind and column.zone is None
    return unit.column(as_floats(column) if unmarked else in_unit(column, unit))


def as_numbers(value: Value, unit: Unit) -> Value:
    """An option such as knots, with the times and dates among its constants in this unit."""
    if isinstance(value, tuple):
        return tuple(as_numbers(item, unit) for item in value)
    return float(in_unit(value, unit)) if isinstance(value, str | Time) else value


def common_unit(values: Sequence[Value]) -> Unit | None:
    """The finest unit among them, in the first zone."""
    units = [unit for value in values if (unit := unit_of(value))]
    if not units:
        return None
    zoned = [unit for unit in units if unit.zone != NAIVE]
    # A column without a zone may hold UTC or local time. A constant that the user typed is local.
    if zoned and any(unit_of(value) == Unit("datetime") and np.ndim(as_floats(value)) for value in values):
        raise _unknown_zone()
    return zoned[0] if zoned else min(units, key=lambda unit: unit.seconds)


def comparable(values: Sequence[Value], unit: Unit) -> list[Any]:
    """In whole microseconds, so that a conversion's rounding cannot part equal times."""
    return [np.rint(in_unit(value, unit) * (unit.seconds * 1e6)) for value in values]


def arithmetic(sign: str, left: Value, right: Value, operate: Callable[[Any, Any], Any]) -> Value:
    """Two dates differ by days, and any other two times by seconds. A number is in its partner's unit."""
    units = [unit_of(left), unit_of(right)]
    points = [unit for unit in units if unit and unit.kind != "duration"]
    spans = [unit for unit in units if unit and unit.kind == "duration"]
    if points and spans:
        step = Unit("duration", points[0].seconds)
        a, b = (
            in_unit(side, step) if unit in spans else as_floats(side)
            for side, unit in zip((left, right), units, strict=True)
        )
        if sign == "-" and units[0] in spans:
            raise Misuse(f"a {points[0].kind} cannot be subtracted from a duration")
        return timed(operate(a, b), points[0] if sign in ("+", "-") else None)
    unit = common_unit([left, right])
    assert unit is not None
    a, b = in_unit(left, unit), in_unit(right, unit)
    if spans:
        scaled = len(spans) == 1 and (sign == "*" or (sign == "/" and units[1] is None))
        return timed(operate(a, b), unit if scaled or sign in ("+", "-", "%%") else None)
    if len(points) == 1 and not (is_text(left) or is_text(right)):
        return timed(operate(a, b), unit if sign == "+" or (sign == "-" and units[0]) else None)
    if sign == "+" and np.ndim(a) and np.ndim(b):
        raise Misuse("dates cannot be added. The time halfway from a to b is a + (b - a)/2")
    return timed(operate(a, b), replace(unit, kind="duration", zone=NAIVE) if sign == "-" else None)


def _unknown_zone() -> Misuse:
    return Misuse(
        "one time has a zone and the other has none. Give both a zone, in the data or as in "
        "as.POSIXct(t, tz = 'UTC')"
    )
