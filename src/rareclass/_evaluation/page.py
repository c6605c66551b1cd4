"""The layout of a report, as text and as HTML.

All text is escaped, and charts are images, so nothing in a page can run.
"""

from __future__ import annotations

import base64
import math
import textwrap
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

from rareclass._core import svg
from rareclass._core.chart import Chart
from rareclass._core.text import number, percent, printable, table

_TEXT_WIDTH = 80
_STYLE = """
.rareclass { font: 15px/1.45 system-ui, sans-serif; color: #1b1f24; background: #fff;
  max-width: 1240px; margin: auto; padding: 8px 20px 20px; overflow-wrap: anywhere }
.rareclass h1 { font-size: 1.7em; line-height: 1.2; margin: .6em 0 }
.rareclass h2 { font-size: 1.2em; margin: 1.6em 0 .6em; padding-top: .6em;
  border-top: 1px solid #c9ced4; break-after: avoid }
.rareclass .facts { columns: 23em; column-gap: 32px }
.rareclass section + .facts { margin-top: 1.6em }
.rareclass .facts > div { break-inside: avoid; padding-bottom: .8em }
.rareclass .facts h2 { font-size: 1em; margin-top: 0 }
.rareclass dl { display: grid; grid-template-columns: 6.2em 1fr; gap: 2px 8px; margin: 0;
  font-size: .93em }
.rareclass dt { color: #57606a; float: none; width: auto; font-weight: normal }
.rareclass dd { margin: 0; padding: 0; float: none; width: auto; white-space: pre-line }
.rareclass p { max-width: 52em; margin: .5em 0 }
.rareclass .caution { font-weight: 600; padding: .4em .8em; border-left: 4px solid #b3261e }
.rareclass .pair { display: grid; gap: 12px 36px; align-items: start;
  grid-template-columns: minmax(0, 1fr) minmax(0, 1fr) }
.rareclass .wide .pair { display: flex; flex-wrap: wrap; column-gap: 24px }
.rareclass .wide .tables { flex: 1 1 min-content; min-width: 0 }
.rareclass .wide .charts { flex: 1 1 340px;
  grid-template-columns: repeat(auto-fit, minmax(min(300px, 100%), 1fr)) }
.rareclass .tables > div { overflow-x: auto; margin-bottom: 1.2em }
.rareclass .charts { display: grid; gap: 8px 24px; align-items: start }
.rareclass img { width: 100%; max-width: 520px; margin: auto; break-inside: avoid }
.rareclass table { border-collapse: collapse; width: 100%; font-size: .93em; color: inherit;
  table-layout: auto; font-variant-numeric: tabular-nums; overflow-wrap: normal }
.rareclass .wide table { font-size: .87em }
.rareclass tr { break-inside: avoid }
.rareclass th, .rareclass td { padding: .28em .45em; text-align: right; background: #fff;
  border-bottom: 1px solid #e3e6ea; vertical-align: top }
.rareclass td { white-space: nowrap }
.rareclass thead th { border-bottom: 2px solid #1b1f24; vertical-align: bottom }
.rareclass tr > :first-child { text-align: left; min-width: 6.5em; overflow-wrap: anywhere }
.rareclass tbody th { font-weight: normal }
.rareclass small { display: block; color: #57606a; font-size: .85em }
.rareclass table + small { margin-top: .5em }
@media screen and (max-width: 760px) {
  .rareclass { padding: 4px }
  .rareclass table, .rareclass .wide table { font-size: .78em }
  .rareclass .wide .tables::before { content: "Scroll the table sideways for more columns.";
    color: #57606a; font-size: .78em }
  .rareclass .pair { grid-template-columns: minmax(0, 1fr) } }
@media print {
  .rareclass { font-size: 9.5pt; padding: 0 }
  .rareclass section:not(.wide) { break-inside: avoid }
  .rareclass .tables > div { overflow: visible }
  .rareclass table { font-size: .85em }
  .rareclass .pair { column-gap: 20px; grid-template-columns: minmax(0, 6fr) minmax(0, 5fr) }
  .rareclass .wide .pair { display: block }
  .rareclass .wide .charts { grid-template-columns: 1fr 1fr; break-inside: avoid } }
"""


class Estimate(NamedTuple):
    """A cell of a table. A page shows its interval below it."""

    value: float
    low: float
    high: float
    is_percent: bool = False

    def __str__(self) -> str:
        if math.isnan(self.value):
            return "-"
        return percent(self.value) if self.is_percent else number(self.value)

    @property
    def interval(self) -> str:
        if math.isnan(self.low):
            return ""
        scale = 100 if self.is_percent else 1
        return "\N{EN DASH}".join(_roughly(scale * end) for end in (self.low, self.high))


class PageTable(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""

    def as_text(self) -> str:
        return "\n".join([table(self.header, self.rows), *textwrap.wrap(self.note, _TEXT_WIDTH)])


class Section(NamedTuple):
    heading: str
    tables: Sequence[PageTable]
    charts: Sequence[Chart]
    is_wide: bool = False


class Facts(NamedTuple):
    heading: str
    by_name: dict[str, str]

    def as_text(self) -> str:
        lines = [
            _wrapped(line, f"  {name if not number else '':<13}")
            for name, text in self.by_name.items()
            for number, line in enumerate(text.splitlines())
        ]
        return "\n".join([self.heading, *lines])


class Page(NamedTuple):
    """In the order in which it is read."""

    title: str
    cautions: Sequence[str]
    opening: Sequence[Facts]
    verdict: Sequence[str]
    details: Sequence[str]
    sections: Sequence[Section]
    closing: Sequence[Facts]

    def as_text(self) -> str:
        blocks = [
            *map(_wrapped, [self.title, *self.cautions]),
            *map(Facts.as_text, self.opening),
            "Verdict\n" + "\n\n".join(map(_wrapped, self.verdict)),
            "In more detail\n" + "\n\n".join(map(_wrapped, self.details)),
            *(each.as_text() for section in self.sections for each in section.tables),
            *map(Facts.as_text, self.closing),
        ]
        return "\n\n".join(blocks)

    def as_fragment(self) -> str:
        cautions = "".join(f'<p class="caution">{escape(text)}</p>' for text in self.cautions)
        # The two classes stop Jupyter from reading dollar signs as mathematics.
        return (
            f'<div class="rareclass tex2jax_ignore mathjax_ignore"><style>{_STYLE}</style>'
            f"<h1>{escape(self.title)}</h1>{cautions}\n{_facts(self.opening)}\n"
            f"{_paragraphs('Verdict', self.verdict)}{_paragraphs('In more detail', self.details)}"
            f"{''.join(map(_section, self.sections))}{_facts(self.closing)}</div>"
        )

    def as_document(self) -> str:
        policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
        return (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"<title>{escape(self.title)}</title><style>@page {{ margin: 15mm }}</style></head>\n"
            f"<body>{self.as_fragment()}</body></html>\n"
        )


def _roughly(value: float) -> str:
    if abs(value) >= 9.95 or not value:
        return f"{value:,.0f}"
    return f"{value:#.2g}"


def _wrapped(text: str, indent: str = "") -> str:
    following = " " * len(indent)
    return textwrap.fill(
        printable(text), _TEXT_WIDTH, initial_indent=indent, subsequent_indent=following
    )


def _facts(blocks: Sequence[Facts]) -> str:
    def block(facts: Facts) -> str:
        items = (f"<dt>{name}</dt><dd>{escape(text)}</dd>" for name, text in facts.by_name.items())
        return f"<div><h2>{facts.heading}</h2><dl>{''.join(items)}</dl></div>"

    return f'<div class="facts">{"".join(map(block, blocks))}</div>'


def _paragraphs(heading: str, texts: Sequence[str]) -> str:
    return f"<h2>{heading}</h2>{''.join(f'<p>{escape(text)}</p>' for text in texts)}\n"


def _section(section: Section) -> str:
    return (
        f'<section class="{"wide" if section.is_wide else "plain"}"><h2>{section.heading}</h2>'
        f'<div class="pair"><div class="tables">{"".join(map(_table, section.tables))}</div>'
        f'<div class="charts">{"".join(map(_image, section.charts))}</div></div></section>\n'
    )


def _table(content: PageTable) -> str:
    head = "".join(_cell("th", name) for name in content.header)
    rows = (
        f"<tr>{_cell('th', name)}{''.join(_cell('td', value) for value in values)}</tr>"
        for name, *values in content.rows
    )
    note = content.note
    if any(isinstance(value, Estimate) and value.interval for row in content.rows for value in row):
        note = f"The small figures are 95% intervals. {note}"
    return (
        f"<div><table><thead><tr>{head}</tr></thead><tbody>{''.join(rows)}</tbody></table>"
        f"<small>{escape(note)}</small></div>\n"
    )


def _cell(tag: str, value: Any) -> str:
    below = f"<small>{value.interval}</small>" if isinstance(value, Estimate) else ""
    return f"<{tag}>{escape(str(value))}{below}</{tag}>"


def _image(chart: Chart) -> str:
    data = base64.b64encode(svg.render(chart).encode()).decode()
    return f'<img alt="Chart: {escape(chart.title)}" src="data:image/svg+xml;base64,{data}">'
