"""The line search that every Newton-type method here shares."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
MOST_HALVINGS = 50


def step_halving(attempt: Callable[[float], T | None], most: int = MOST_HALVINGS) -> T | None:
    """The first result that `attempt` accepts among the step lengths 1, 1/2, 1/4, ..., if any."""
    for halvings in range(most):
        if (accepted := attempt(0.5**halvings)) is not None:
            return accepted
    return None
