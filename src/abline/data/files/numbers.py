"""Numbers as people write them: decimal commas, grouped digits, currencies, percentages and units."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|kr\.?|zł)"
UNIT = r"[\p{L}°℃‰][\p{L}/²³°.]{0,11}"
MINUS = "[-−–]"
GROUPING = r"['’\p{Zs}]"
PARTS = (
    rf"^(?P<open>\()?(?:\+|(?P<minus>{MINUS}))?\s?(?P<before>{CURRENCY})?\s*(?P<inner>{MINUS})?"
    rf"(?P<digits>[.,]?[0-9](?:[0-9.,]|{GROUPING}[0-9])*(?:[eE][-+]?[0-9]+)?)"
    rf"(?P<trailing>-)?\s*(?:(?P<after>{CURRENCY}|%)|(?P<unit>{UNIT}))?(?P<close>\))?$"
)


def _written_with(decimal: str, group: str) -> str:
    # Groups are of three digits, or in India of two and then three.
    grouped = rf"[1-9][0-9]{{0,2}}(?:(?:[{group}]|{GROUPING})[0-9]{{3}})+"
    indian = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" * (group == ",")
    whole = rf"(?:[0-9]+|{grouped}{indian})"
    return rf"^-?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?$"


WRITTEN = {".": _written_with(".", ","), ",": _written_with(",", ".")}
EITHER = "|".join(WRITTEN.values())
SURELY_A_POINT = r"^-?[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,})$"
INFINITE = r"(?i)^[-+]?inf(?:inity)?$"


@dataclass(frozen=True)
class Numerals:
    """Cells taken apart. `digits` has the sign and the marks, and is null where a cell is no number."""

    digits: pl.Series
    signs: pl.Series  # a currency, a percent sign, or ""
    units: pl.Series  # a word after the number, or ""
    accounting: bool = False

    @classmethod
    def of(cls, cells: pl.Series) -> Numerals:
        if cells.str.contains(f"{EITHER}|{INFINITE}").all():
            nothing = pl.repeat("", len(cells), eager=True)
            return cls(cells, nothing, nothing)
        parts = cells.str.extract_groups(PARTS).struct.unnest().with_columns(cell=cells)
        minuses = pl.sum_horizontal(pl.col("open", "minus", "inner", "trailing").is_not_null())
        sound = (pl.col("open").is_null() == pl.col("close").is_null()) & (minuses <= 1)
        sound &= pl.col("digits").str.contains(EITHER)
        signed = pl.when(minuses == 1).then("-" + pl.col("digits")).otherwise("digits")
        found = parts.select(
            digits=pl.when(sound).then(signed).when(pl.col("cell").str.contains(INFINITE)).then("cell"),
            signs=pl.concat_str("before", "after", ignore_nulls=True),
            units=pl.col("unit").fill_null(""),
            accounting=sound & pl.coalesce("open", "trailing").is_not_null(),
        )
        return cls(found["digits"], found["signs"], found["units"], found["accounting"].any())

    def needing(self, decimal: str) -> pl.Series:
        """Which cells are numbers only if this is the decimal mark."""
        other = "," if decimal == "." else "."
        return self.digits.str.contains(WRITTEN[decimal]) & ~self.digits.str.contains(WRITTEN[other])

    def values(self, decimal: str, percent: bool) -> pl.Series:
        plain = self.digits.str.replace_all(rf"{GROUPING}|[{',' if decimal == '.' else '.'}]", "")
        if decimal == ",":
            plain = plain.str.replace(",", ".", literal=True)
        if not percent:
            return plain_numbers(plain)
        # Moving the exponent rounds once, so that 7.1% is exactly the number 0.071.
        return (plain + "e-2").cast(pl.Float64, strict=False).fill_null(plain_numbers(plain) / 100)


def plain_numbers(cells: pl.Series) -> pl.Series:
    """Integers if they all are, else floats; null where a cell is neither."""
    floats = cells.cast(pl.Float64, strict=False)
    whole = cells.head(16).cast(pl.Int64, strict=False).null_count() == floats.head(16).null_count()
    if whole and (integers := cells.cast(pl.Int64, strict=False)).null_count() == floats.null_count():
        return integers
    return floats


def decimal_marks(cells: pl.Series) -> frozenset[str]:
    """The decimal marks that some cells show beyond doubt."""
    usual = cells.str.contains(SURELY_A_POINT)
    rest = cells.filter(~usual)
    numerals = Numerals.of(rest.filter(rest.str.contains("[.,][0-9]")).str.strip_chars())
    marks = frozenset(mark for mark in WRITTEN if (numerals.needing(mark) & (numerals.units == "")).any())
    return marks | {"."} if usual.any() else marks
