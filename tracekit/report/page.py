"""One offline HTML page of charts and tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import altair as alt
import jinja2
import vl_convert

from tracekit.files import PathLike, atomic_output
from tracekit.report.tables import Table
from tracekit.report.theme import themed

ROWS_OPEN, ROWS_AT_MOST = 30, 5000
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("tracekit.report", ""),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.tests["table"] = lambda item: isinstance(item, Table)
_TEMPLATES.policies["json.dumps_kwargs"] = {}


class Section(NamedTuple):
    """A heading over paragraphs (plain text), tables and Altair charts."""

    title: str
    items: Sequence[str | Table | alt.TopLevelMixin]


def chart_spec(chart: alt.TopLevelMixin) -> dict[str, Any]:
    """A chart's themed Vega-Lite, with its data inside."""
    with alt.data_transformers.enable("default", max_rows=None):
        return themed(chart).to_dict(validate=False)  # checking against the schema would double the time


@dataclass(frozen=True)
class Page:
    """It opens with the answer: `lead`, then any `alerts`. All text stays text."""

    title: str
    lead: str
    sections: Sequence[Section]
    alerts: Sequence[str] = ()
    footer: Sequence[str] = ()
    description: str = ""

    @property
    def charts(self) -> list[alt.TopLevelMixin]:
        return [item for part in self.sections for item in part.items if isinstance(item, alt.TopLevelMixin)]

    def html(self) -> str:
        specs = [chart_spec(chart) for chart in self.charts]
        version = ".".join(alt.SCHEMA_VERSION.split(".")[:2])
        vega = vl_convert.javascript_bundle(vl_version=version) if specs else ""  # type: ignore[call-arg]
        return _TEMPLATES.get_template("page.html.jinja").render(
            page=self, specs=specs, vega=vega, rows_open=ROWS_OPEN, rows_at_most=ROWS_AT_MOST
        )

    def write(self, path: PathLike) -> None:
        html = self.html()
        with atomic_output(path) as scratch:
            scratch.write_text(html, encoding="utf-8", errors="replace", newline="\n")
