"""The error and the warning that users see, and checks of arguments that raise them."""

import difflib
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from numbers import Integral, Real
from types import FrameType, ModuleType

from abline.results.wording import listing


class AblineError(ValueError):
    """A fault that the user can mend. The message names the cause and the mend."""


class NoSuchMember(AblineError, AttributeError):
    """Asked of a result that is like a fit but is not one. `hasattr` is false for it."""


class AblineWarning(UserWarning):
    """Something that makes a reported number doubtful."""


_gathered: ContextVar[list[str] | None] = ContextVar("gathered", default=None)


@contextmanager
def gathered_warnings() -> Iterator[list[str]]:
    """Keep this thread's AblineWarnings in a list, unraised.

    `warnings.catch_warnings` would change the filters of the whole process, and on threads for good.
    """
    messages: list[str] = []
    token = _gathered.set(messages)
    try:
        yield messages
    finally:
        _gathered.reset(token)


def warn(*messages: str) -> None:
    """Raise each message as an AblineWarning at the user's own line, however deep the call."""
    if (gathered := _gathered.get()) is not None:
        gathered.extend(messages)
        return
    frame: FrameType | None = sys._getframe()
    depth = 1
    while frame and frame.f_globals.get("__name__", "").startswith(("abline.", "functools")):
        frame, depth = frame.f_back, depth + 1
    for message in messages:
        warnings.warn(message, AblineWarning, stacklevel=depth)


def suggestion(name: str, known: Iterable[str], plural: str) -> str:
    """A sentence that offers the nearest known name or, if none is near, lists them."""
    names = [str(item) for item in known]
    folded = {item.casefold(): item for item in names}
    if near := difflib.get_close_matches(str(name)[:200].casefold(), folded, n=1):
        return f"Did you mean {folded[near[0]]!r}?"
    return f"The {plural} are {listing(names, most=20)}." if names else f"There are no {plural}."


def require_choice(option: str, value: object, choices: Sequence[object]) -> None:
    if not (isinstance(value, str | Real | None) and value in choices):
        allowed = listing([repr(choice) for choice in choices], most=30, last="or")
        given = f"a {type(value).__name__}" if "\n" in repr(value) else repr(value)  # a table, or a fit
        raise AblineError(f"{option} must be {allowed}, not {given}.")


def require_fraction(option: str, value: object) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise AblineError(f"{option} must be a number between 0 and 1, not {value!r}.")


def require_count(option: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise AblineError(f"{option} must be a whole number of at least {least}, not {value!r}.")


def require_seed(seed: object) -> None:
    if seed is not None:
        require_count("seed", seed, least=0)


def name_list(option: str, value: object) -> list[str]:
    """One name or several, each once."""
    if not isinstance(value, Iterable):
        raise AblineError(f"{option} must be a name or a list of names, not {value!r}.")
    return [value] if isinstance(value, str) else list(dict.fromkeys(map(str, value)))


def require_package(module: str, purpose: str, extra: str | None = None) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        mend = f"pip install '.[{extra}]' in abline's folder" if extra else f"pip install {package}"
        within = f", which comes with the extra abline[{extra}]" if extra else ""
        raise AblineError(f"{purpose} needs {package}{within}. Install it: {mend}") from error
