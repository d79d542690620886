"""Saving a fit. The file is written only once the model in it has been seen to give the fit's answers."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from abline.data.source import Source
from abline.models.fit import Fit
from abline.models.nls.fit import CurvePredictor
from abline.present.output import write_whole
from abline.results.errors import AblineError, gathered_warnings, warn
from abline.saved.absent import SMALL_GROUPS, NeedsRows
from abline.saved.codec import ARRAY, Unwritable
from abline.saved.envelope import sealed
from abline.saved.fit import SavedFit, members
from abline.saved.privacy import disclosure
from abline.saved.schema import read_model, write_model
from abline.saved.trial import CELLS, agree, invented_rows, table_of

# Every other family is saved.
REFUSED = {
    "smooth": "lowess and kernel smoothers are their rows, and a saved model holds none. gam fits a curve "
    "that can be saved",
    "sem": "it predicts nothing. To keep its results, use to_json() or report()",
}
ENDINGS = (".abline",)  # a .json file may be data, and is replaced only if it is a saved model


def save_fit(fit: Fit, path: str | PathLike[str]) -> Path:
    if isinstance(fit, SavedFit) and not fit.content:
        raise AblineError("This is a part of a loaded model. Save the whole model.")
    return write_whole(path, sealed(fit.content if isinstance(fit, SavedFit) else _content(fit)), ENDINGS)


def _content(fit: Fit) -> dict[str, Any]:
    for member in members(fit):
        if member.verb in REFUSED:
            raise AblineError(f"A fit from {member.verb} cannot be saved: {REFUSED[member.verb]}.")
    functions = {name: function for own in members(fit) for name, function in _used_functions(own).items()}
    with gathered_warnings(), np.errstate(all="ignore"):
        try:
            model = write_model(fit)
        except Unwritable as part:
            raise AblineError(
                f"This fit from {fit.verb} cannot be saved: the format has no {part}."
            ) from None
        content = {"reveals": disclosure(model), "functions": list(functions), "model": model}
        if cells := invented_rows(fit):
            rows = table_of(cells, fit)
            _require_same_answers(fit, read_model(model, functions), rows)
            content["test"] = {"rows": CELLS.write(cells), "predictions": ARRAY.write(fit.predict(rows))}
    if not cells:
        warn("No row could be invented that the formula takes, so loading cannot test its predictions.")
    return content


def _used_functions(fit: Fit) -> dict[str, Any]:
    nodes = list(fit.sample.design.variables.values())
    if isinstance(fit.predictor, CurvePredictor):
        nodes.append(fit.predictor.curve.expression)
    called = {call.function for node in nodes for call in node.calls}
    return {name: function for name, function in fit.functions.items() if name in called}


def _require_same_answers(fit: Fit, saved: SavedFit, rows: Source) -> None:
    def answer(own: Fit, kind: Any) -> np.ndarray:
        if kind is None:
            return own.predict(rows)
        table = own.interval(rows, kind)
        return np.column_stack([table["lower"], table["upper"]])

    for kind in (None, "confidence", "prediction"):
        try:
            with gathered_warnings() as doubts:
                found = answer(saved, kind)
        except AblineError as error:
            if kind is None or (not isinstance(error, NeedsRows) and _gives(fit, rows, kind)):
                raise
            continue
        wanted = answer(fit, kind)
        if SMALL_GROUPS in doubts:
            wanted = np.where(np.isnan(found), np.nan, wanted)
        if not agree(found, wanted):
            what = "predictions" if kind is None else f"{kind} intervals"
            raise AblineError(
                f"This fit was not saved, as its file would give other {what}. That is a fault in abline."
            )


def _gives(fit: Fit, rows: Source, kind: Any) -> bool:
    try:
        fit.interval(rows, kind)
    except AblineError:
        return False
    return True
