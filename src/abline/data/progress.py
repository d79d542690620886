"""A progress bar on the terminal, for passes that turn out to be long."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from abline.results.waiting import on_terminal, waiting

PATIENCE = 0.7  # seconds before a bar appears

Report = Callable[[int, float | None], None]  # takes the rows read, and the share done if that is known


@contextmanager
def progress(what: str) -> Iterator[Report]:
    """The bar goes when the pass ends, however it ends."""
    started, bars = time.monotonic(), list[Any]()
    watched = on_terminal()
    with ExitStack() as stack:

        def report(rows: int, done: float | None) -> None:
            if watched and not bars and time.monotonic() - started >= PATIENCE:
                stack.enter_context(waiting(""))
                bars.append(stack.enter_context(_bar()))
                bars[0].add_task(what if len(what) <= 30 else "…" + what[-29:], total=None, rows=rows)
            for bar in bars:
                bar.update(bar.task_ids[0], total=None if done is None else 1, completed=done, rows=rows)

        yield report


def _bar() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    return Progress(
        TextColumn("Reading {task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[rows]:,} rows"),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
