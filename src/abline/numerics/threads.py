"""Independent tasks on a few threads, for code that releases the GIL."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

S = TypeVar("S")
T = TypeVar("T")
THREADS_FROM = 20_000  # elements a task; below this, starting threads costs more than it saves
MOST_THREADS = 8


def map_threads(task: Callable[[S], T], items: Sequence[S], size: int) -> list[T]:
    """`task` of each item, in order. `size` is about how many elements one task works through."""
    workers = min(len(items), os.cpu_count() or 1, MOST_THREADS)
    if workers < 2 or size < THREADS_FROM:
        return [task(item) for item in items]
    with ThreadPoolExecutor(workers) as pool:
        context = copy_context()  # it carries np.errstate
        return list(pool.map(lambda item: context.copy().run(task, item), items))
