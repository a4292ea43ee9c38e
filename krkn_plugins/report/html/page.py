"""The report of `--html`: one file that runs no script and loads nothing."""

from collections.abc import Iterator
from typing import cast

from jinja2 import Environment, PackageLoader, StrictUndefined

from krkn_plugins.model.objects import Json
from krkn_plugins.model.words import counted, printable, some
from krkn_plugins.report import shape
from krkn_plugins.report.html import units
from krkn_plugins.report.html.axis import Axis
from krkn_plugins.report.html.contents import Contents, title_of
from krkn_plugins.report.html.graph import draw, draw_dependencies
from krkn_plugins.report.html.lanes import Band, bands
from krkn_plugins.report.html.search_plot import plots
from krkn_plugins.report.opening.sentences import opening_of

LONGEST_TEXT = 2000


def as_html(report: Json) -> str:
    opening = opening_of(cast(shape.Report, report))
    trials = {each["name"]: each for each in report["scenarios"] if "trialOf" in each}
    report = report | {"scenarios": [each for each in report["scenarios"] if "trialOf" not in each]}

    def timelines_of(finding: shape.Finding) -> Iterator[tuple[Axis, list[Band]]]:
        if trial := trials.get(finding.get("scenario")):
            own = {key: report[key] for key in ("verdict", "runId")} | {
                key: trial[key] for key in ("startTime", "endTime")
            }
            part = Contents(cast(shape.Report, own | {"scenarios": [trial | {"name": trial["kind"]}]}))
            own_axis = Axis.around(part.moments())
            yield own_axis, [each for each in bands(part, own_axis) if each.title not in ("Steps", "Probes and checks")]

    contents = Contents(cast(shape.Report, report))
    axis = Axis.around(contents.moments())
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=as_page_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        counted=counted, duration=units.duration, offset=axis.offset, share=units.share, some=some, utc=units.utc
    )
    environment.globals.update(draw=draw, elapsed=units.elapsed, title_of=title_of)
    environment.globals.update(draw_dependencies=draw_dependencies, plots=plots, timelines_of=timelines_of)
    page = environment.get_template("page.html")
    return page.render(report=report, contents=contents, axis=axis, bands=bands(contents, axis), opening=opening)


def as_page_text(value: object) -> object:
    """Escaping leaves control characters, overrides of direction and lone surrogates as they are."""
    if not isinstance(value, str) or hasattr(value, "__html__"):
        return value
    return "\n".join(map(printable, units.shortened(value, LONGEST_TEXT).split("\n")))
