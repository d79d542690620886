"""From the columns of pandas, polars, Arrow, NumPy and plain lists to Numbers and Labels."""

from __future__ import annotations

import datetime
import sys
from dataclasses import replace
from decimal import Decimal
from functools import cache
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from abline.data.columns import Column, Labels, Numbers, concatenate, number_label
from abline.data.forking import require_polars
from abline.data.zones import EPOCH, NAIVE, zone_name
from abline.results.errors import AblineError

if TYPE_CHECKING:
    import polars as pl


def library_of(value: object) -> str:
    """The dataframe library that an object comes from, found without importing any."""
    kind: Any = type(value)
    return _library_of_type(kind)


@cache
def _library_of_type(kind: Any) -> str:
    homes = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((home for home in homes if home in ("pandas", "polars", "pyarrow", "dask")), "")


def to_column(values: Any, name: str) -> Column:
    if isinstance(values, Numbers | Labels):
        return values
    library = library_of(values)
    if library == "pandas":
        return _from_pandas(values, name)
    if library == "polars":
        return _from_polars(values, name)
    if library == "pyarrow":
        return _from_arrow(values, name)
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    if isinstance(values, list | tuple) and not all(type(value) is float for value in values):
        return _from_objects(list(values), name)
    return _from_numpy(np.asarray(values), name)


def to_floats(values: Any, name: str) -> np.ndarray:
    """A vector argument as float64 with NaN for missing. Text and infinity are errors."""
    column = to_column(values, name)
    if isinstance(column, Labels):
        if not column.logical and not column.missing.all():
            example = column.show(int(np.argmax(~column.missing)))
            raise AblineError(f"{name} must be numeric, but it holds labels such as {example!r}.")
        return np.where(column.missing, np.nan, column.codes)
    floats = column.values
    if np.isinf(floats).any():
        row = int(np.argmax(np.isinf(floats))) + 1
        raise AblineError(f"{name} is infinite in row {row}. Correct the value, or set it to missing.")
    return floats


class OpaqueColumn(AblineError):
    """A column of lists, bytes or the like, which summaries of a whole table set aside."""


def _unsupported(name: str, kind: object) -> AblineError:
    return OpaqueColumn(
        f"Column {name!r} holds {kind} values, which are not numbers, text, booleans or dates. Convert it "
        "first."
    )


def _from_numpy(array: np.ndarray, name: str) -> Column:
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise AblineError(
            f"Column {name!r} must be a vector with a value a row, but its shape is {array.shape}."
        )
    kind = array.dtype.kind
    if kind in "fiu":
        return Numbers(array)
    if kind == "b":
        return Labels.of_truth(array)
    if kind == "M":
        daily = np.datetime_data(array.dtype)[0] in ("Y", "M", "W", "D")
        elapsed = (array - np.datetime64("1970-01-01")) / np.timedelta64(1, "D" if daily else "s")
        return Numbers(elapsed, unit="date") if daily else Numbers(elapsed, unit="datetime", zone=NAIVE)
    if kind == "m":
        return Numbers(array / np.timedelta64(1, "s"), duration=True)
    if kind in "US":
        levels, codes = np.unique(array.astype(str), return_inverse=True)
        return Labels(codes, tuple(levels.tolist()))
    if kind in "OT":
        return _from_objects(array.tolist(), name)
    raise _unsupported(name, array.dtype)


def _is_missing(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    if value is None or (pandas and value is pandas.NA):
        return True
    return isinstance(value, float | np.generic | Decimal | datetime.date) and bool(value != value)


def _from_objects(values: list[Any], name: str) -> Column:
    absent = np.fromiter(map(_is_missing, values), bool, len(values))
    present = [value for value, gone in zip(values, absent, strict=True) if not gone]
    kinds = set(map(type, present))

    def only(*allowed: type) -> bool:
        return all(issubclass(kind, allowed) for kind in kinds)

    def spread(entries: Any, fill: float, dtype: type) -> np.ndarray:
        full: np.ndarray = np.full(len(values), fill, dtype=dtype)
        full[~absent] = entries
        return full

    if kinds and only(str):
        place = {text: code for code, text in enumerate(dict.fromkeys(present))}
        return Labels(spread([place[text] for text in present], -1, np.intp), tuple(map(str, place)))
    if kinds and only(bool, np.bool_):
        return Labels.of_truth(spread(present, False, bool), absent)
    if kinds and only(np.datetime64, np.timedelta64):
        return _from_numpy(np.array([None if gone else v for v, gone in zip(values, absent, strict=True)],
                                    dtype=np.array(present).dtype), name)  # fmt: skip
    if kinds and only(Integral) and max(map(abs, present)) < 2**63:
        return Numbers(spread(present, 0, np.int64), absent if absent.any() else None)
    if only(Real, Decimal):
        return Numbers(spread([float(value) for value in present], np.nan, float))
    if only(datetime.timedelta):
        return Numbers(spread([value.total_seconds() for value in present], np.nan, float), duration=True)
    if only(datetime.date):
        seconds = spread([_seconds(value) for value in present], np.nan, float)
        if not any(issubclass(kind, datetime.datetime) for kind in kinds):
            return Numbers(seconds / 86400, unit="date")
        return Numbers(seconds, unit="datetime", zone=_shared_zone(present, name))
    texts = [row for row, value in enumerate(values) if isinstance(value, str)]
    if not texts:
        raise _unsupported(name, " and ".join(sorted(kind.__name__ for kind in kinds)))
    other = next(value for value in present if not isinstance(value, str))
    raise AblineError(
        f"Column {name!r} mixes text ({values[texts[0]]!r} in row {texts[0] + 1}) with other values "
        f"such as {other!r}. Set the stray cells to missing, or convert the whole column to text."
    )


def _seconds(moment: datetime.date) -> float:
    if not isinstance(moment, datetime.datetime):
        return 86400.0 * (moment - EPOCH.date()).days
    return moment.timestamp() if moment.tzinfo else (moment - EPOCH).total_seconds()


def _shared_zone(moments: list[Any], name: str) -> str:
    zones = {zone_name(getattr(moment, "tzinfo", None)) for moment in moments}
    if len(zones) > 1 and NAIVE in zones:
        raise AblineError(f"Column {name!r} has a time zone in some rows only. Give it one in all, or none.")
    return zones.pop() if len(zones) == 1 else "UTC"


def _in_zone(column: Column, zone: Any) -> Column:
    return replace(column, zone=zone_name(zone)) if isinstance(column, Numbers) else column


def level_text(level: object) -> str:
    if isinstance(level, bool | np.bool_):
        return "TRUE" if level else "FALSE"
    return number_label(level) if isinstance(level, float) else str(level)


def _from_pandas(series: Any, name: str) -> Column:
    pd = sys.modules["pandas"]
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_numpy(series.to_numpy(), name)
    if not isinstance(series, pd.Series):
        series = pd.Series(series)
    if isinstance(dtype, pd.CategoricalDtype):
        texts = [level_text(level) for level in dtype.categories.tolist()]
        return Labels.of(series.array.codes.astype(np.intp), texts, "declared", bool(dtype.ordered))
    if isinstance(dtype, pd.ArrowDtype):
        return _from_arrow(series.array.__arrow_array__(), name)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return _in_zone(_from_numpy(series.dt.tz_convert(None).to_numpy(), name), dtype.tz)
    if isinstance(dtype, pd.SparseDtype):
        return _from_numpy(series.to_numpy(), name)
    if dtype.kind == "f":
        return Numbers(series.to_numpy(dtype.numpy_dtype, na_value=np.nan))
    if dtype.kind in "iub":
        stored, absent = series.to_numpy(dtype.numpy_dtype, na_value=0), series.isna().to_numpy()
        return Labels.of_truth(stored, absent) if dtype.kind == "b" else Numbers(stored, absent)
    if pd.api.types.infer_dtype(series, skipna=True) == "string":
        codes, levels = pd.factorize(series)
        return Labels(codes, tuple(levels.tolist()))
    return _from_objects(series.tolist(), name)


def _from_arrow(array: Any, name: str) -> Column:
    import polars as pl

    pa = sys.modules["pyarrow"]
    if pa.types.is_timestamp(array.type):  # polars takes few of the zones that are fixed offsets
        return _in_zone(_from_numpy(array.to_numpy(zero_copy_only=False), name), array.type.tz)
    if not pa.types.is_dictionary(array.type):
        return _from_polars(pl.Series(array), name)
    parts = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
    return concatenate([_from_dictionary(part) for part in parts or [pa.array([], array.type)]])


def _from_dictionary(array: Any) -> Labels:
    pa = sys.modules["pyarrow"]
    codes = array.indices.cast(pa.int64()).fill_null(-1).to_numpy().astype(np.intp)
    levels = array.dictionary.to_pylist()
    present = np.array([not _is_missing(level) for level in levels], dtype=bool)
    codes = np.append(np.where(present, present.cumsum() - 1, -1), -1)[codes]
    texts = [level_text(level) for level, kept in zip(levels, present, strict=True) if kept]
    # Only an ordered dictionary declares its order; the others list values as they first appear.
    if array.type.ordered:
        return Labels.of(codes, texts, "declared", ordered=True)
    numeric = pa.types.is_integer(array.type.value_type) or pa.types.is_floating(array.type.value_type)
    return Labels.of(codes, texts, "numeric" if numeric else "text")


def _from_polars(series: pl.Series, name: str) -> Column:
    import polars as pl

    dtype = series.dtype
    if not (dtype.is_float() or dtype.is_integer()) or series.has_nulls() or series.n_chunks() > 1:
        require_polars(f"Column {name!r}")
    if dtype.is_float():
        return Numbers(series.to_numpy())
    if dtype in (pl.Null, pl.Int128, pl.UInt128) or dtype.is_decimal():
        return Numbers(series.cast(pl.Float64).to_numpy())
    if dtype.is_integer():
        if not series.has_nulls():
            return Numbers(series.to_numpy())
        return Numbers(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    if dtype == pl.Boolean:
        return Labels.of_truth(series.fill_null(False).to_numpy(), series.is_null().to_numpy())
    if isinstance(dtype, pl.Datetime):
        return _in_zone(_from_numpy(series.to_numpy(), name), dtype.time_zone)
    if isinstance(dtype, pl.Date | pl.Duration):
        return _from_numpy(series.to_numpy(), name)
    if dtype == pl.Time:
        return Numbers(series.to_physical().cast(pl.Float64).to_numpy() / 1e9, duration=True)
    if isinstance(dtype, pl.Enum):
        return Labels(physical_codes(series), tuple(dtype.categories), "declared")
    if isinstance(dtype, pl.String | pl.Categorical):
        levels = series.unique().drop_nulls().cast(pl.String).sort()
        return Labels(physical_codes(series.cast(pl.Enum(levels))), tuple(levels.to_list()))
    if dtype == pl.Object:
        return _from_objects(series.to_list(), name)
    raise _unsupported(name, dtype)


def physical_codes(series: pl.Series) -> np.ndarray:
    """Polars' own codes of an Enum or a Categorical, and -1 for null."""
    codes = series.to_physical().to_numpy()  # floats, with NaN, if there are nulls
    return (np.nan_to_num(codes, nan=-1) if series.has_nulls() else codes).astype(np.intp)
