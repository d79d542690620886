"""The decorator for loops that Numba compiles. Importing this imports Numba, so do it on first use."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numba
from numba.core import event

from abline.results.waiting import waiting


class _Compiling(event.Listener):
    """Numba compiles under a lock, so one stack serves all threads."""

    def __init__(self) -> None:
        self.open: list[ExitStack] = []

    def on_start(self, started: event.Event) -> None:
        self.open.append(ExitStack())
        if started.data["dispatcher"].py_func.__module__.startswith("abline."):
            self.open[-1].enter_context(waiting("Compiling, the first time only"))

    def on_end(self, ended: event.Event) -> None:
        if self.open:
            self.open.pop().close()


event.register("numba:compile", _Compiling())


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on the first call and cache on disk. It releases the GIL, and divides by zero as NumPy does."""
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the install nor the user's cache is writable: compile in each process
        return numba.njit(**options)(function)
