"""Test: the outcome of one test of a hypothesis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from abline.results import wording
from abline.results.document import Document, Text, remarks
from abline.results.result import Result
from abline.results.table import Table


@dataclass(frozen=True, repr=False)
class Test(Result):
    """`df` is a pair for an F test. Members that do not apply are None."""

    __test__: ClassVar[bool] = False  # or pytest collects it from users' test modules

    method: str
    statistic: float
    p_value: float
    df: float | tuple[float, float] | None = None
    symbol: str = "statistic"
    estimate: float | None = None
    conf_low: float | None = None
    conf_high: float | None = None
    level: float = 0.95
    rows: Sequence[int] = ()
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()

    def describe(self) -> str:
        """The outcome in one line."""
        degrees = self.df if isinstance(self.df, tuple) else () if self.df is None else (self.df,)
        on = f" on {' and '.join(map(wording.number, degrees))} DF" if degrees else ""
        return f"{self.symbol} = {wording.number(self.statistic)}{on}, {wording.p_value(self.p_value)}"

    def document(self) -> Document:
        lines = [self.describe()]
        if self.estimate is not None:
            lines.append(f"Estimate: {wording.number(self.estimate)}")
        if self.conf_low is not None and self.conf_high is not None:
            ends = f"{wording.number(self.conf_low)} to {wording.number(self.conf_high)}"
            lines.append(f"{100 * self.level:g}% interval: {ends}")
        return Document(self.method, [Text("\n".join(lines)), *remarks(self.notes, self.warnings)])

    def main_table(self) -> Table:
        df, df_residual = self.df if isinstance(self.df, tuple) else (self.df, None)
        cells = {"method": self.method, "statistic": self.statistic, "df": df, "df_residual": df_residual}
        cells |= {name: getattr(self, name) for name in ("p_value", "estimate", "conf_low", "conf_high")}
        return Table({name: [value] for name, value in cells.items() if value is not None})

    def to_dict(self) -> dict[str, Any]:
        return self.main_table().to_dict()[0] | {"notes": [*self.notes, *self.warnings]}
