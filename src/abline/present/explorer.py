"""The page with a slider for the power. Every frame is in the file; its script only draws them."""

import base64
import hashlib
import math
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from abline.present.direction import in_order
from abline.present.output import output_path, write_whole
from abline.present.page import HTML, TEMPLATES
from abline.results.errors import AblineError
from abline.transform.explore import Frame, Slider

SIGNATURE = b'<meta name="generator" content="abline explore">'


def write_explorer(slider: Slider, path: str | PathLike[str]) -> Path:
    _require_replaceable(output_path(path))
    script = files("abline.present").joinpath("templates/explorer.js").read_text(encoding="utf-8")
    content = {
        "stops": [_frame(frame) for frame in slider.stops],
        "landmarks": [_frame(frame) for frame in slider.landmarks.values()],
        "start": _frame(slider.start),
        "normal": _hundredths(slider.normal),
        "interval": [end if math.isfinite(end) else None for end in slider.interval],
    }
    html = TEMPLATES.get_template("explorer.html").render(
        slider=slider,
        content=content,
        script=Markup(script),
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return write_whole(path, html.encode(), HTML)


def _require_replaceable(path: Path) -> None:
    """The page has a default name, so it must never take the place of data or of anything else."""
    try:
        with path.open("rb") as file:
            head = file.read(400)
    except FileNotFoundError:
        return
    except OSError as error:
        raise AblineError(f"Cannot write {str(path)!r}: {error.strerror}.") from error
    if head and SIGNATURE not in head:
        raise AblineError(
            f"{str(path)!r} exists and is not a page from explore, so it was left alone. Choose another "
            "name with --output, or output= in Python."
        )


def _frame(frame: Frame) -> dict[str, Any]:
    arrays = {
        name: _hundredths(getattr(frame, name)) for name in ("fitted", "residuals", "ordered", "qq_line")
    }
    texts = {name: getattr(frame, name) for name in ("power", "shapiro", "loglik")}
    texts["formula"] = in_order(frame.formula)
    return texts | arrays | {"trend": [_hundredths(values) for values in frame.trend]}


def _hundredths(values: Any) -> list[int]:
    """Finer than a pixel, and short to write."""
    return np.rint(100 * np.nan_to_num(values)).astype(int).tolist()
