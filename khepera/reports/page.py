"""Fills in the page. Figures go in as SVG, whose text stays text and takes the page's colours."""

import io
import re
import warnings
from pathlib import Path

import jinja2
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure

from khepera.reports.scoreboard import Scoreboard
from khepera.reports.sections import FOLDED, Section
from khepera.tables import percent

_RASTER_DPI = 200  # for the few parts that are images


def _svg(figure: Figure) -> Markup:
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser draws the letters, with its own fonts.
        if layout := figure.get_layout_engine():  # Once, where `savefig` would draw all twice.
            layout.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(text := io.StringIO(), format="svg", dpi=_RASTER_DPI, transparent=True)
    svg = text.getvalue().replace("stroke: #000000", "stroke: currentColor")
    return Markup(re.sub(r"^.*?(?=<svg)|<metadata>.*?</metadata>", "", svg, flags=re.DOTALL))


def _with_code(words: str) -> Markup:
    """Shows what stands between backticks as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(Markup.escape(words))))


def render(sections: list[Section], scoreboards: list[Scoreboard], note: str) -> bytes:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters |= {"svg": _svg, "code": _with_code, "percent": percent}
    page = templates.get_template("page.html").render(
        sections=sections, scoreboards=scoreboards, note=note, folded=FOLDED
    )
    return page.encode(errors="replace")
