"""What a run prints and writes, beside its log."""

import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from krkn_plugins.base.cancel import Cancel
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.event_lines import to_line
from krkn_plugins.model.events import Event
from krkn_plugins.model.options import RunOptions
from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.model.words import printable
from krkn_plugins.report.resiliency import resiliency_line
from krkn_plugins.report.summary import Summary
from krkn_plugins.report.terminal import as_text


def write_outputs(summary: Summary, options: RunOptions, cancel: Cancel) -> None:
    if not options.step_run_id:
        if cancel.by_signal:
            _print(_cleanup_line(summary))
        _print(as_text(summary))
        if options.image_tag:
            _print(resiliency_line(summary, options.image_tag))
    failures = []
    for path, text in _files(summary, options):
        try:
            Path(path).write_text(text, encoding="utf-8", errors="replace")
        except OSError as error:
            failures.append(f"cannot write the report {path}: {error.strerror}")
    if failures:
        raise ChaosError("; ".join(failures))


def print_event(event: Event) -> None:
    _print(to_line(event))


def _files(summary: Summary, options: RunOptions) -> Iterator[tuple[str, str]]:
    if options.junit:
        from krkn_plugins.report.junit import as_junit

        yield options.junit, as_junit(summary)
    if options.report or options.html:
        from krkn_plugins.report.json_report import as_json

        report = as_json(summary)
        if options.report:
            yield options.report, json.dumps(report, indent=2) + "\n"
        if options.html:
            from krkn_plugins.report.html.page import as_html

            yield options.html, as_html(dict(report))


def _cleanup_line(summary: Summary) -> str:
    """What the Krkn operator looks for after it has cancelled a scenario."""
    verdict, message = summary.result
    outcome = f"failed detail={printable(message)}" if verdict is Verdict.DIRTY else "complete"
    return f"CANCELLATION_CLEANUP outcome={outcome}"


def _print(text: str) -> None:
    # A reader that has gone away must not keep the run from ending properly.
    with suppress(OSError):
        sys.stdout.write(text + "\n")
        sys.stdout.flush()
