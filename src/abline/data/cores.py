"""Sharing the cores between BLAS and our own threads."""

import functools
from contextlib import AbstractContextManager, nullcontext
from typing import Any

FEW_COLUMNS = 64


def sparing_cores(columns: int) -> AbstractContextManager[Any]:
    """BLAS gains nothing from threads on few columns, and its idle threads spin on cores that we need."""
    return _thread_pools().limit(limits=1, user_api="blas") if columns <= FEW_COLUMNS else nullcontext()


@functools.cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
