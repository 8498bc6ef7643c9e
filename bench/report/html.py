"""Tables and plots as one page that needs no network."""

import base64
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2

from bench.report.layout import Table, grouped
from bench.report.plots import Plot
from bench.report.tables import LEAK


def render(about: dict[str, Any], tables: Sequence[Table], plots: Sequence[tuple[Plot, bytes]]) -> str:
    source = resources.files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(source)
    images = [(plot.title, base64.b64encode(png).decode()) for plot, png in plots]
    return template.render(about=about, tables=tables, images=images, grouped=grouped, leak=LEAK)
