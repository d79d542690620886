"""A forked process inherits polars without its threads, and would wait for them for ever."""

import os
import re
import sys
from contextlib import suppress

_running = False  # whether polars had threads at the latest fork
_stranded = False  # whether this process inherited them


def require_polars(purpose: str) -> None:
    """Raise where polars would hang."""
    if _stranded:
        from abline.results.errors import AblineError

        raise AblineError(
            f"{purpose} needs polars, which hangs in a process that was forked after polars had been used. "
            'Start the workers with multiprocessing.get_context("spawn"), use threads, or give them a pandas '
            "frame."
        )


def _has_threads() -> bool:
    """Polars starts its threads when it first works. Only Linux shows their names."""
    if "polars" not in sys.modules:
        return False
    if not os.path.isdir("/proc/self/task"):
        return True
    for thread in os.listdir("/proc/self/task"):
        with suppress(OSError), open(f"/proc/self/task/{thread}/comm", "rb") as name:
            if re.match(rb"polars-\d|async-executor", name.read()):
                return True
    return False


def _before_fork() -> None:
    global _running
    _running = _has_threads()


def _in_child() -> None:
    global _stranded
    _stranded = _stranded or _running


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
