"""Dates and times in the usual spellings."""

import polars as pl

MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    spelt: str(number)
    for number, name in enumerate(MONTHS.split(), 1)
    for spelt in (name, name[:3], name[:4])
}
MONTH = f"(?:{'|'.join(MONTH_NUMBERS)})"
YEAR, SMALL = "[0-9]{4}", "[0-9]{1,2}"
DAYS = (
    rf"{YEAR}[-/.](?:{SMALL}|{MONTH})[-/.]{SMALL}",
    rf"{SMALL}[-/.]{SMALL}[-/.]{YEAR}",
    rf"{SMALL}/{SMALL}/[0-9]{{2}}",
    rf"{SMALL}(?:st|nd|rd|th|\.)?[-/ ]?{MONTH}[-/ .,]*(?:{YEAR}|[0-9]{{2}})",
    rf"{MONTH}[-/ .]+{SMALL}(?:st|nd|rd|th)?[-/ ,]+{YEAR}",
)
# Versions and codes look like these too, so they are dates only if every one is a day.
DOUBTFUL = r"[0-9]{2}[-.][0-9]{2}[-.][0-9]{2}"
TIME = (
    r"(?:(?:t|,? +)(?P<hour>[0-9]{1,2}):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:\.[0-9]+)?))?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|(?P<east>[-+])(?P<hours>[0-9]{2}):?(?P<minutes>[0-9]{2})?)?)?"
)
STAMP = rf"^(?P<day>{'|'.join(DAYS)}|{DOUBTFUL}){TIME}$"
FIELDS = rf"^(?P<a>[0-9]+|{MONTH}).*?(?P<b>[0-9]+|{MONTH})[^0-9]*(?P<c>[0-9]+)$"
PART_HOURS = {
    270: "Asia/Kabul",
    330: "Asia/Kolkata",
    345: "Asia/Kathmandu",
    390: "Asia/Yangon",
    570: "Australia/Darwin",
}
CENTURY_TURNS = 69  # as in POSIX: 68 is 2068 and 69 is 1969


def look_like_dates(cells: pl.Series) -> pl.Series:
    dated = cells.str.contains(f"(?i){STAMP}")
    if dated.any() and cells.filter(dated).str.contains(f"^{DOUBTFUL}$").all():
        return dated & any(days.null_count() == 0 for days in Stamps(cells).by_order().values())
    return dated


class Stamps:
    """Cells taken apart into a day and a time."""

    def __init__(self, cells: pl.Series) -> None:
        self._parts = cells.str.to_lowercase().str.extract_groups(STAMP).struct.unnest()
        self.timed = self._parts["hour"].is_not_null().any()
        sign = pl.when(pl.col("east") == "-").then(-1).otherwise(1)
        ahead = pl.when(pl.col("zone").is_not_null()).then(sign * (60 * _part("hours") + _part("minutes")))
        self.offsets = self._parts.select(ahead).to_series()  # minutes ahead of UTC
        self.short_years = not self._parts["day"].str.contains(YEAR).all()

    def by_order(self) -> dict[str, pl.Series]:
        """The days under each order of day, month and year. A cell that shows its own order keeps it."""
        written = self._parts["day"]
        distinct = written.unique().drop_nulls()
        fields = distinct.str.extract_groups(FIELDS).struct.unnest()
        a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
        ymd, mdy, dmy = _day(a, b, c), _day(c, a, b), _day(c, b, a)
        shown = pl.when(a.str.contains(YEAR)).then(ymd).when(a.str.contains(MONTH)).then(mdy)
        shown = shown.when(b.str.contains(MONTH)).then(dmy)
        days = fields.select(dmy=shown.otherwise(dmy), mdy=shown.otherwise(mdy), ymd=shown.otherwise(ymd))
        places = written.cast(pl.Enum(distinct)).to_physical()
        return {order: days[order].gather(places) for order in days.columns}

    def at_times(self, days: pl.Series) -> pl.Series:
        """In UTC where a cell gives its zone."""
        half = pl.col("half")
        hour = pl.when(half.is_null()).then(_part("hour")).otherwise(_part("hour") % 12 + 12 * (half == "pm"))
        ahead = pl.lit(self.offsets.fill_null(0))
        seconds = pl.when(_part("hour") <= 24).then(
            60 * (60 * hour + _part("minute") - ahead) + _part("second")
        )
        micros = self._parts.select((seconds * 1e6).round().cast(pl.Int64)).to_series()
        return days.cast(pl.Datetime("us")) + micros.cast(pl.Duration("us"))


def zone_at(offset: float | None) -> str | None:
    """A zone whose clocks are always so many minutes ahead of UTC, or else UTC. Polars needs a name."""
    if offset is None:
        return None
    if offset and offset % 60 == 0 and -720 <= offset <= 840:
        return f"Etc/GMT{-offset / 60:+.0f}"  # these count westwards
    return PART_HOURS.get(int(offset), "UTC")


def _part(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Float64).fill_null(0)


def _day(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    number = year.cast(pl.Int32, strict=False)
    digits = year.str.len_bytes()
    century = pl.when(digits == 4).then(0).when(digits == 2).then(2000 - 100 * (number >= CENTURY_TURNS))
    day = pl.when(day.str.len_bytes() <= 2).then(day)
    spelt = pl.concat_str(number + century, month.replace(MONTH_NUMBERS), day, separator="-")
    return spelt.str.to_date("%Y-%m-%d", strict=False)


def durations(seconds: pl.Series) -> pl.Series:
    """To the microsecond. NaN and infinity, which the type cannot hold, are missing."""
    return (seconds.cast(pl.Float64) * 1e6).round().cast(pl.Int64, strict=False).cast(pl.Duration("us"))
