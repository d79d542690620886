"""The one place where a lower layer reaches a higher one.

`fit.check()`, `fit.plot()` and printing are methods for the user's sake, but their work belongs to higher
layers. Every such call is declared here, or for one family in `models/registry.py`, and
imported when it is first made.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

UPWARD = {
    "to_text": "present.text",
    "to_markdown": "present.markdown",
    "to_latex": "present.latex",
    "to_html": "present.html",
    "to_csv": "present.exchange",
    "to_json": "present.exchange",
    "save_table": "present.table_files",
    "save_fit": "saved.saving",
    "draw": "present.figure",
    "write_page": "present.page",
    "write_explorer": "present.explorer",
    "check": "diagnose.check",
    "sensitivity": "diagnose.sensitivity",
    "means": "effects.means",
    "estimate": "effects.delta",
    "slopes": "effects.slopes",
    "path_page": "diagnose.quantile_report",
    "fit_chart": "diagnose.charts",
}


def reach(function: str) -> Callable[..., Any]:
    return getattr(import_module(f"abline.{UPWARD[function]}"), function)
