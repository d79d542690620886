"""Pages as one HTML file each, with pictures inside and nothing fetched."""

import base64
import io
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from PIL.Image import Image

from abline.present.direction import in_order
from abline.present.easel import DPI, Easel
from abline.present.html import block_html, escape
from abline.present.output import write_whole
from abline.results.chart import Chart, Grid, Labels, Panel, Shape
from abline.results.document import Block, Page
from abline.results.table import Table

TEMPLATES = Environment(loader=PackageLoader("abline.present"), autoescape=True, undefined=StrictUndefined)
TEMPLATES.filters |= {"text": lambda text: Markup(escape(text)), "in_order": in_order}
HTML = (".html", ".htm")
MOST_SEPARATE_PANELS = 16
PHONE_PANEL = (4.4, 3.3)  # inches; at a phone's width, its type is still 9 px
# A page's reader cannot ask for a column by name, so the names of the library's own columns are spelt out.
HEADERS = {
    "term": "",
    "df": "Df",
    "df_residual": "Residual Df",
    "estimate": "Estimate",
    "std_error": "Std. Error",
    "statistic": "Statistic",
    "p_value": "p-value",
    "mi": "Fall in chi-squared",
    "epc": "Expected change",
}


class Picture(NamedTuple):
    png: str
    inches: float  # its width
    title: str


def write_page(page: Page, path: str | PathLike[str]) -> Path:
    html = TEMPLATES.get_template("page.html").render(page=page, render=partial(_content, easel=Easel()))
    return write_whole(path, html.encode(), HTML)


def _content(item: Block | Chart, easel: Easel) -> Markup:
    if isinstance(item, Table):
        item = copy(item)
        item.headers = HEADERS | item.headers
    if not isinstance(item, Chart):
        return Markup(block_html(item))
    # Separate panels flow into one column on a phone; those laid out together stay together.
    shared = item.share_x or item.share_y or item.share_like
    if item.columns or shared or len(item.panels) > MOST_SEPARATE_PANELS:
        parts = [replace(item, title="")]
    else:
        parts = [Chart([panel], panel_size=_size(panel, item.panel_size)) for panel in item.panels]
    with ThreadPoolExecutor(1) as pool:  # one is compressed while the next is drawn
        titles = [part.panels[0].title for part in parts]
        pictures = list(pool.map(_picture, map(easel.picture, parts), titles))
    return Markup(TEMPLATES.get_template("figure.html").render(chart=item, pictures=pictures))


def _size(panel: Panel, asked: tuple[float, float] | None) -> tuple[float, float] | None:
    """A diagram or a heatmap keeps the room that its text needs."""
    if panel.bare or any(isinstance(mark, Grid | Shape) for mark in panel.marks):
        return asked
    if asked is None:
        return PHONE_PANEL
    worded = panel.equal or any(isinstance(mark, Labels) for mark in panel.marks)
    long_names = any(len(str(name)) > 20 for name in panel.y.ticks or ())
    return asked if worded or long_names else (min(asked[0], PHONE_PANEL[0]), asked[1])


def _picture(image: Image, title: str) -> Picture:
    png = io.BytesIO()
    image.save(png, "png", compress_level=1)
    return Picture(base64.b64encode(png.getvalue()).decode(), image.width / DPI, title)
