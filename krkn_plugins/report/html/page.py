"""The report of `--html`: one file that runs no script and loads nothing."""

from typing import cast

from jinja2 import Environment, PackageLoader, StrictUndefined

from krkn_plugins.model.objects import Json
from krkn_plugins.model.words import counted, printable, some
from krkn_plugins.report import shape
from krkn_plugins.report.html import units
from krkn_plugins.report.html.axis import Axis
from krkn_plugins.report.html.contents import Contents, title_of
from krkn_plugins.report.html.graph import draw
from krkn_plugins.report.html.lanes import bands

LONGEST_TEXT = 2000


def as_html(report: Json) -> str:
    contents = Contents(cast(shape.Report, report))
    axis = Axis.around(contents.moments())
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        counted=counted, duration=units.duration, offset=axis.offset, share=units.share, some=some, utc=units.utc
    )
    environment.globals.update(draw=draw, elapsed=units.elapsed, title_of=title_of)
    page = environment.get_template("page.html")
    return page.render(report=report, contents=contents, axis=axis, bands=bands(contents, axis))


def _as_text(value: object) -> object:
    """Escaping leaves control characters, overrides of direction and lone surrogates as they are."""
    if not isinstance(value, str) or hasattr(value, "__html__"):
        return value
    return "\n".join(map(printable, units.shortened(value, LONGEST_TEXT).split("\n")))
