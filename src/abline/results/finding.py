"""Finding and Diagnosis: what the checks of a fit came to."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from abline.results import wording
from abline.results.document import Block, Document, Heading, Text, remarks
from abline.results.errors import AblineError, suggestion
from abline.results.result import Result
from abline.results.table import Table, UnknownName


class Mend(ABC):
    """A change to a fit's model, covariance or rows."""

    @abstractmethod
    def python(self) -> str:
        """An expression in `ab`, `fit` and `data`."""

    @abstractmethod
    def shell(self, fit: Any, table: Sequence[str]) -> str:
        """A command that reads the `table`: a file and its options. Empty if there is none."""

    @abstractmethod
    def apply(self, fit: Any) -> Any:
        """The mended fit."""


_shell_table: ContextVar[Sequence[str]] = ContextVar("shell_table", default=())


@contextmanager
def calls_for_the_shell(table: Sequence[str]) -> Iterator[None]:
    """Within it, mends are written as commands that read this file, with these options."""
    token = _shell_table.set(table)
    try:
        yield
    finally:
        _shell_table.reset(token)


@dataclass(frozen=True, repr=False)
class Finding(Result):
    """The outcome of one check.

    Attributes:
        code: Which check, such as `outlier`.
        status: `concern` if it matters, `skipped` if the check could not run, else `clear`.
        method: The test or measure.
        message: What was found, how large it is, and what it does to the conclusions.
        threshold: What it takes to be a concern.
        rows: Positions, from 0, of the rows at fault.
        terms: The terms at fault.
        values: Whatever else the message was worded from, by name.
        remedy: What to do, in words.
        mend: The change that mends the fault or, as a Python expression, something to look at.
        fit: The fit that was checked.
    """

    code: str
    status: Literal["clear", "concern", "skipped"]
    method: str
    message: str
    threshold: str = ""
    statistic: float = math.nan
    p_value: float = math.nan
    rows: Sequence[int] = ()
    terms: Sequence[str] = ()
    values: Mapping[str, object] = field(default_factory=dict)
    remedy: str = ""
    mend: Mend | str = ""
    fit: Any = field(default=None, compare=False)

    @property
    def call(self) -> str:
        """The mend as a Python expression, in terms of `ab`, `fit` and `data`."""
        python = self.mend if isinstance(self.mend, str) else self.mend.python()
        if not python or not (table := _shell_table.get()):
            return python
        return (isinstance(self.mend, Mend) and self.mend.shell(self.fit, table)) or f"# In Python: {python}"

    def apply(self) -> Any:
        """The fit that `call` gives."""
        if isinstance(self.mend, str):
            raise AblineError(f"The finding {self.code!r} has no change to apply. {self.advice}".strip())
        return self.mend.apply(self.fit)

    @property
    def advice(self) -> str:
        """What to do, ending in `call` if there is one."""
        return f"{self.remedy} {self.call}".strip()

    def cleared(self, message: str) -> Finding:
        """No longer a concern, for this reason."""
        return replace(self, status="clear", message=message, remedy="", mend="")

    def put_off(self, cause: str) -> Finding:
        """Not to be judged while the model has this other fault."""
        message = f"There are signs of this, which {cause} could cause. Mend that, and check again."
        return replace(self, status="skipped", message=message, remedy="", mend="", rows=(), terms=())

    @property
    def title(self) -> str:
        return self.code.replace("non_", "non-").replace("_", " ").capitalize()

    def blocks(self) -> list[Block]:
        evidence = f"Method: {self.method}."
        if not math.isnan(self.statistic):
            p = "" if math.isnan(self.p_value) else f", {wording.p_value(self.p_value)}"
            evidence = f"Method: {self.method} ({wording.number(self.statistic, 3)}{p})."
        if self.threshold:
            evidence += f" A concern if {self.threshold}."
        blocks: list[Block] = [Text(self.message)]
        if self.remedy:
            blocks.append(Text(self.remedy))
        if self.call:
            blocks.append(Text(self.call, "code"))
        return [*blocks, Text(evidence, "aside")]

    def document(self) -> Document:
        return Document(f"{self.title}: {self.status}", self.blocks())

    def main_table(self) -> Table:
        return Diagnosis("", [self]).main_table()

    def to_dict(self) -> dict[str, Any]:
        names = "code status method message threshold statistic p_value rows terms advice call"
        return {name: getattr(self, name) for name in names.split()}


@dataclass(frozen=True, repr=False)
class Diagnosis(Result):
    """Every check of a fit. Iterate over it, or look a finding up by its code."""

    subject: str
    findings: Sequence[Finding]
    notes: Sequence[str] = ()

    @property
    def concerns(self) -> list[Finding]:
        """The findings that matter, the likeliest root cause first."""
        return [finding for finding in self.findings if finding.status == "concern"]

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)

    def __contains__(self, item: object) -> bool:
        """Whether there is such a check, whatever it found."""
        return any(item is finding or item == finding.code for finding in self.findings)

    def __getitem__(self, code: str) -> Finding:
        by_code = {finding.code: finding for finding in self.findings}
        if code not in by_code:
            raise UnknownName(f"There is no check {code!r}. {suggestion(code, by_code, 'checks')}")
        return by_code[code]

    def verdict(self) -> str:
        ran = wording.count(sum(finding.status != "skipped" for finding in self.findings), "check")
        if not self.concerns:
            skipped = [finding.title.lower() for finding in self.findings if finding.status == "skipped"]
            return f"No concerns from {ran}." + (
                f" Not checked: {wording.listing(skipped)}." if skipped else ""
            )
        titles = wording.listing(concern.title.lower() for concern in self.concerns)
        order = " Take them in this order, and check again after each." if self.concerns[1:] else ""
        return f"{wording.count(len(self.concerns), 'concern')} from {ran}: {titles}.{order}"

    def concern_blocks(self) -> list[Block]:
        blocks: list[Block] = [Text(self.verdict())]
        for rank, concern in enumerate(self.concerns, start=1):
            blocks += [Heading(f"{rank}. {concern.title}"), *concern.blocks()]
        return blocks

    def other_blocks(self) -> list[Block]:
        others = [finding for finding in self.findings if finding.status != "concern"]
        lines = [Text(f"{finding.title} ({finding.status}): {finding.message}") for finding in others]
        return [*lines, *remarks(self.notes)]

    def document(self) -> Document:
        others = self.other_blocks()
        heading = [Heading("The other checks")] if self.concerns and others else []
        return Document(f"Checks of {self.subject}", [*self.concern_blocks(), *heading, *others])

    def main_table(self) -> Table:
        names = ("code", "status", "method", "statistic", "p_value", "message", "advice")
        return Table({name: [getattr(finding, name) for finding in self.findings] for name in names})

    def to_dict(self) -> dict[str, Any]:
        return {"findings": [finding.to_dict() for finding in self.findings], "notes": list(self.notes)}
