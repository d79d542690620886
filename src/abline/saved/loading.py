"""Loading a saved model."""

from __future__ import annotations

from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from abline.models.fit import Fit
from abline.models.model import Functions
from abline.results.errors import AblineError, gathered_warnings
from abline.results.waiting import long
from abline.results.wording import listing
from abline.saved.call import refitted
from abline.saved.codec import ARRAY, TEXTS, as_object, require
from abline.saved.envelope import opened
from abline.saved.fit import SavedFit
from abline.saved.schema import read_model
from abline.saved.trial import CELLS, MOST_TRIED, agree, table_of

# What parts that do not fit together raise, in a file whose checksum was made to match.
FAULTS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RuntimeError, MemoryError)


@long("Loading")
def load(path: str | PathLike[str], data: Any = None, functions: Functions | None = None) -> Fit:
    """Read a model that `fit.save` wrote. It prints, tests and predicts, and runs no code from the file.

    Args:
        path: The file.
        data: The table that was fitted, to get back all that needs its rows. The model is fitted again, and
            must come out the same. New rows go to `predict`, and not here.
        functions: Your own functions that the formula uses, by name.
    """
    content, name = opened(path), repr(str(path))
    if functions is not None and not (
        hasattr(functions, "values") and all(map(callable, functions.values()))
    ):
        raise AblineError("functions must map names to functions, such as {'f': f}.")
    given, missing, passed = dict(functions or {}), list[str](), False
    try:
        needed = TEXTS.read(as_object(content)["functions"])
        if not (missing := [own for own in needed if own not in given]):
            with gathered_warnings(), np.errstate(all="ignore"):
                fit = replace(
                    read_model(content["model"], {own: given[own] for own in needed}), content=content
                )
                passed = "test" not in content or _passes(fit, content["test"])
    except FAULTS as problem:
        why = f"{problem} is missing" if isinstance(problem, KeyError) else str(problem)
        raise AblineError(f"{name} does not hold a usable model ({why[:300].rstrip('.')}).") from problem
    if missing:
        example = ", ".join(f"{own!r}: ..." for own in missing[:5])
        raise AblineError(
            f"The model in {name} uses your own {listing(missing)}, and a saved model holds no code. Load it "
            f"in Python with functions={{{example}}}."
        )
    if not passed:
        cause = "The file is not as it was saved, or this release of abline reads it wrongly."
        if needed:
            cause = f"Is {listing(needed)} in functions= the same as when it was fitted?"
        raise AblineError(
            f"The model in {name} does not give the test predictions that were saved with it. {cause}"
        )
    return (fit if data is None else refitted(fit, data, fit.functions)).announced()


def _passes(fit: SavedFit, test: Any) -> bool:
    cells = CELLS.read(as_object(test)["rows"])
    require(all(len(values) <= MOST_TRIED for values in cells.values()), "the test has too many rows")
    return agree(fit.predict(table_of(cells, fit)), ARRAY.read(test["predictions"]))
