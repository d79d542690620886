"""Pages as one HTML file each, with pictures inside and nothing fetched."""

import base64
from dataclasses import replace
from os import PathLike
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from abline.present.figure import draw, picture
from abline.present.html import block_html
from abline.present.output import write_whole
from abline.results.chart import Chart
from abline.results.document import Block, Page

TEMPLATES = Environment(loader=PackageLoader("abline.present"), autoescape=True, undefined=StrictUndefined)
HTML = (".html", ".htm")
MOST_SEPARATE_PANELS = 12


def write_page(page: Page, path: str | PathLike[str]) -> Path:
    html = TEMPLATES.get_template("page.html").render(page=page, render=_content)
    return write_whole(path, html.encode(), HTML)


def _content(item: Block | Chart) -> Markup:
    if not isinstance(item, Chart):
        return Markup(block_html(item))
    # Separate panels flow into one column on a phone; those laid out together stay together.
    together = item.columns or item.share_x or item.share_y or len(item.panels) > MOST_SEPARATE_PANELS
    size = item.panel_size or (None if len(item.panels) == 1 else (4.2, 3.3))
    parts = [item] if together else [Chart([panel], panel_size=size) for panel in item.panels]
    images = [
        (base64.b64encode(picture(draw(replace(part, title="")), "png")).decode(), part.panels[0].title)
        for part in parts
    ]
    return Markup(TEMPLATES.get_template("figure.html").render(chart=item, images=images))
