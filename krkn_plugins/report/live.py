"""A workflow's steps, kept current at the foot of a terminal."""

import time
from collections.abc import Iterator

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from krkn_plugins.model.status import Status, progress_of
from krkn_plugins.model.verdicts import Phase
from krkn_plugins.model.words import printable
from krkn_plugins.report.summary import Summary

_STEPS_SHOWN = 12
_COLOURS = {
    Phase.RUNNING: "cyan",
    Phase.PAUSED: "yellow",
    Phase.FAILED: "red",
    Phase.ABORTED: "magenta",
    Phase.COMPLETED: "green",
    Phase.PENDING: "dim",
    Phase.SKIPPED: "dim",
}


def live_steps(summary: Summary) -> Live:
    """While it is open, whatever is written to standard error appears above it."""
    return Live(console=Console(stderr=True), redirect_stdout=False, get_renderable=lambda: Group(*_tables(summary)))


def _tables(summary: Summary) -> Iterator[Text | Table]:
    for workflow in list(summary.workflows.values()):
        steps, phase = dict(workflow.steps), workflow.overall.phase
        yield Text.assemble((printable(workflow.subject.name), "bold"), f" {phase} {progress_of(steps)}")
        # Of a long workflow, the steps that matter most just now, in their own order.
        shown = set(sorted(steps, key=lambda name: list(_COLOURS).index(steps[name].phase))[:_STEPS_SHOWN])
        table = Table.grid(padding=(0, 2))
        for name, step in ((name, step) for name, step in steps.items() if name in shown):
            message = Text(printable(step.message), no_wrap=True, overflow="ellipsis")
            message.truncate(60, overflow="ellipsis")
            table.add_row(Text(f"  {printable(name)}"), Text(step.phase, _COLOURS[step.phase]), _elapsed(step), message)
        yield table


def _elapsed(step: Status) -> str:
    return "" if step.started_at is None else f"{(step.ended_at or time.time()) - step.started_at:.0f}s"
