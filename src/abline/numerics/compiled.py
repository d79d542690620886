"""The decorator for loops that Numba compiles. Importing this imports Numba, so do it on first use."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on the first call and cache on disk. It releases the GIL, and divides by zero as NumPy does."""
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the install nor the user's cache is writable: compile in each process
        return numba.njit(**options)(function)
