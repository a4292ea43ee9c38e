"""What a run prints and writes, beside its log."""

import errno
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.tasks import Task
from krkn_plugins.model.event_lines import to_line
from krkn_plugins.model.events import Event, Note
from krkn_plugins.model.exit_result import TERMINATION_LOG, to_text
from krkn_plugins.model.options import RunOptions
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.model.words import printable
from krkn_plugins.report.output_queue import OutputQueue
from krkn_plugins.report.summary import Summary
from krkn_plugins.report.terminal import as_text, resiliency_line

_READER_SECONDS = 1


def write_reports(summary: Summary, options: RunOptions, cancel: Cancel) -> list[str]:
    """Returns what could not be written."""
    if options.owner and all(each.overall.phase.ended for each in summary.workflows.values()):
        write_exit_result(summary.result)
    failures = []
    # A named pipe may wait for its reader, so it comes last.
    for path, text in sorted(_files(summary, options), key=lambda each: Path(each[0]).is_fifo()):
        write = partial(write_report, path, text)
        try:
            _unless_signalled(write, cancel) if Path(path).is_fifo() else write()
        except OSError as error:
            failures.append(f"cannot write the report {path}: {error.strerror}")
    return failures


def write_report(path: str, text: str) -> None:
    """A GitHub job's summary is added to, since other commands of the step write to it too."""
    is_shared = path == os.environ.get("GITHUB_STEP_SUMMARY")
    with Path(path).open("a" if is_shared else "w", encoding="utf-8", errors="replace") as file:
        file.write("\n" * bool(is_shared and text) + text)


def _unless_signalled(write: Callable[[], object], cancel: Cancel) -> None:
    writing = Task(write)
    while not writing.wait(_READER_SECONDS):
        if cancel.by_signal:
            raise OSError(errno.EPIPE, "nothing was reading it")
    writing.result()


def write_exit_result(result: Result) -> None:
    with suppress(OSError), Path(TERMINATION_LOG).open("r+") as file:
        file.write(to_text(result))
        file.truncate()


def print_summary(summary: Summary, options: RunOptions, cancel: Cancel) -> None:
    """It waits for a slow reader, unless a signal has come."""
    lines = [_cleanup_line(summary)] if cancel.by_signal else []
    lines += [as_text(summary), *([resiliency_line(summary, options.image_tag)] if options.image_tag else ())]
    output = OutputQueue()
    output.put(partial(_print, "\n".join(lines)))
    output.close(may_give_up=lambda: cancel.by_signal)


def print_event(output: OutputQueue, event: Event) -> None:
    """Its runner makes the report from these lines, so only a note may be dropped."""
    output.put(partial(_print, to_line(event)), may_drop=isinstance(event.fact, Note))


def _files(summary: Summary, options: RunOptions) -> Iterator[tuple[str, str]]:
    if options.junit:
        from krkn_plugins.report.junit import as_junit

        yield options.junit, as_junit(summary)
    if options.report or options.html or options.markdown:
        from krkn_plugins.report.json_report import as_json

        report = as_json(summary)
        if options.report:
            yield options.report, json.dumps(report, indent=2) + "\n"
        if options.html:
            from krkn_plugins.report.html.page import as_html

            yield options.html, as_html(dict(report))
        if options.markdown:
            from krkn_plugins.report.markdown import as_markdown

            yield options.markdown, as_markdown(report)


def _cleanup_line(summary: Summary) -> str:
    """What the Krkn operator looks for after it has cancelled a scenario."""
    verdict, message = summary.result
    outcome = f"failed detail={printable(message)}" if verdict is Verdict.DIRTY else "complete"
    return f"CANCELLATION_CLEANUP outcome={outcome}"


def _print(text: str) -> None:
    if stream := sys.stdout:
        encoding = stream.encoding or "utf-8"
        stream.write(f"{text}\n".encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
