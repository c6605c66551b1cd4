"""A report as HTML. All text is escaped, and charts are images, so nothing in it can run."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from html import escape
from importlib.util import find_spec
from typing import Any, NamedTuple

_STYLE = """
.rareclass { font: 15px/1.45 system-ui, sans-serif; color: #1b1f24; background: #fff;
  max-width: 1180px; margin: auto; padding: 8px 20px 20px; overflow-wrap: anywhere }
.rareclass .grid { display: grid; gap: 24px 40px; margin-top: 24px; align-items: start;
  grid-template-columns: repeat(auto-fill, minmax(min(460px, 100%), 1fr)) }
.rareclass .charts { grid-template-columns: repeat(auto-fill, minmax(min(340px, 100%), 1fr)) }
.rareclass .grid > div { overflow-x: auto }
.rareclass table { border-collapse: collapse; width: 100%; font-size: 14px; color: inherit;
  table-layout: auto; font-variant-numeric: tabular-nums }
.rareclass th, .rareclass td { padding: 4px 6px; text-align: right; background: #fff;
  border-bottom: 1px solid #e3e6ea; white-space: nowrap }
.rareclass thead th { border-bottom: 2px solid #1b1f24 }
.rareclass tr > :first-child { text-align: left; white-space: normal; min-width: 9em }
.rareclass tbody th { font-weight: normal }
.rareclass small { display: block; margin-top: 6px; color: #57606a }
.rareclass img { width: 100% }
"""


class Section(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""


def document(body: str) -> str:
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Evaluation</title></head>\n<body>{body}</body></html>\n"
    )


def fragment(
    headline: str, sections: Sequence[Section], charts: Mapping[str, Callable[..., Any]]
) -> str:
    images = "<small>Install matplotlib for charts.</small>"
    if find_spec("matplotlib"):
        images = "\n".join(_image(name, draw) for name, draw in charts.items())
    # The two classes stop Jupyter from reading dollar signs as mathematics.
    return (
        f'<div class="rareclass tex2jax_ignore mathjax_ignore"><style>{_STYLE}</style>'
        f"<h1>Evaluation</h1><p>{escape(headline)}</p>\n"
        f'<div class="grid">{"".join(map(_table, sections))}</div>\n'
        f'<div class="grid charts">{images}</div></div>'
    )


def _table(section: Section) -> str:
    def cells(tag: str, values: Sequence[Any]) -> str:
        return "".join(f"<{tag}>{escape(str(value))}</{tag}>" for value in values)

    rows = "".join(f"<tr>{cells('th', row[:1])}{cells('td', row[1:])}</tr>" for row in section.rows)
    head = f"<thead><tr>{cells('th', section.header)}</tr></thead>"
    note = escape(section.note)
    return f"<div><table>{head}<tbody>{rows}</tbody></table><small>{note}</small></div>\n"


def _image(name: str, draw: Callable[..., Any]) -> str:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure((4.6, 3.6), layout="constrained")
    stream = io.BytesIO()
    # The browser draws the text, so it does not matter which letters matplotlib's font lacks.
    with (
        rc_context({"svg.fonttype": "none", "svg.hashsalt": "rareclass"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(ax=figure.subplots())
        figure.savefig(stream, format="svg", metadata={"Date": None})
    data = base64.b64encode(stream.getvalue()).decode()
    return f'<img alt="Chart: {escape(name)}" src="data:image/svg+xml;base64,{data}">'
