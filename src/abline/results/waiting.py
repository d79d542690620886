"""A line on the terminal that says what is taking long, and for how long."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
from typing import ParamSpec, TextIO, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

PATIENCE, TICK = 1.0, 0.25  # seconds
ERASE = "\x1b[K"

_lock = threading.Lock()
_doing: list[str] = []  # outermost first, in all threads


def on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def waiting(what: str) -> Iterator[None]:
    """The line names the innermost work, and is hidden while that is `""`."""
    if not on_terminal():
        yield
        return
    with _lock:
        _doing.append(what)
        outermost = len(_doing) == 1
    done = threading.Event()
    ticker = threading.Thread(target=_tick, args=(sys.stderr, done), daemon=True)
    if outermost:
        ticker.start()
    try:
        yield
    finally:
        with _lock:
            _doing.remove(what)
        done.set()
        if outermost:
            ticker.join()


def _tick(screen: TextIO, done: threading.Event) -> None:
    started, shown = time.monotonic(), False
    while not done.wait(TICK):
        with _lock:
            what = _doing[-1] if _doing else ""
        if what and (seconds := time.monotonic() - started) >= PATIENCE:
            # The cursor goes back to the margin, so that a warning writes over the line.
            print(f"{what}: {seconds:.0f} s{ERASE}", end="\r", file=screen, flush=True)
            shown = True
    if shown:
        print(ERASE, end="", file=screen, flush=True)


def long(what: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """`waiting` as a decorator. contextlib's own would be taken for the user's line by a warning."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @wraps(function)
        def watched(*arguments: P.args, **options: P.kwargs) -> T:
            with waiting(what) if on_terminal() else nullcontext():
                return function(*arguments, **options)

        return watched

    return decorate
