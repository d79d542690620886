"""Sharing the cores between BLAS and our own threads."""

import functools
import os
import threading
from contextlib import AbstractContextManager, nullcontext
from typing import Any

FEW_COLUMNS, LARGE_ORDER = 64, 2000


def sparing_cores(columns: int) -> AbstractContextManager[Any]:
    """BLAS gains nothing from threads on few columns, and its idle threads spin on cores that we need."""
    return _ONE_THREAD if columns <= FEW_COLUMNS else nullcontext()


def factorising(order: int) -> AbstractContextManager[Any]:
    """For SciPy's LAPACK between NumPy's products. Each has threads that spin on the other's cores."""
    return _ONE_THREAD if FEW_COLUMNS < order < LARGE_ORDER else nullcontext()


class _OneThread:
    """The limit is the whole process's, so the first thread in sets it and the last one out lifts it."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.limit: Any = None

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.limit = _thread_pools().limit(limits=1, user_api="blas")
            self.users += 1

    def __exit__(self, *exception: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.limit.restore_original_limits()


@functools.cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _start_afresh() -> None:
    """In a forked process, the threads that held the lock or the limit are gone."""
    global _ONE_THREAD
    if _ONE_THREAD.users:
        _ONE_THREAD.limit.restore_original_limits()
    _ONE_THREAD = _OneThread()


_ONE_THREAD = _OneThread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
