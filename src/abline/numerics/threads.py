"""Independent tasks on a few threads, for code that releases the GIL."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import TypeVar

S = TypeVar("S")
T = TypeVar("T")
THREADS_FROM = 20_000  # elements a task; below this, handing it over costs more than it saves
MOST_THREADS = 8
NAME = "abline-worker"


def map_threads(task: Callable[[S], T], items: Sequence[S], size: int) -> list[T]:
    """`task` of each item, in order. `size` is about how many elements one task works through."""
    if len(items) < 2 or size < THREADS_FROM:
        return [task(item) for item in items]
    workers = min(os.cpu_count() or 1, MOST_THREADS)
    # A worker that waited for other workers could wait for ever.
    if workers < 2 or threading.current_thread().name.startswith(NAME):
        return [task(item) for item in items]
    context = copy_context()  # it carries np.errstate
    return list(_pool(workers).map(lambda item: context.copy().run(task, item), items))


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    """Kept, since new threads fault their memory in again for each pass."""
    return ThreadPoolExecutor(workers, thread_name_prefix=NAME)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork
