"""`trend`."""

import os
import sys
from pathlib import Path

import click

from krkn_plugins.cli.reach import say
from krkn_plugins.model.errors import ChaosError, InputError
from krkn_plugins.model.words import printable
from krkn_plugins.report.reading import files_in, read_report
from krkn_plugins.report.trend.history import History
from krkn_plugins.report.trend.output import as_html, as_lines
from krkn_plugins.report.trend.runs import Run, run_of


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(readable=False))
@click.option("--html", metavar="FILE", type=click.Path(dir_okay=False, readable=False), help="Also draw it as a page.")
@click.option("--one-cluster", is_flag=True, help="Take all clusters for one, as when CI makes a new one each time.")
def trend(paths: tuple[str, ...], html: str | None, one_cluster: bool) -> None:
    """Show verdicts, figures and findings over time, from JSON reports or folders of them."""
    runs, unread = [], []

    def complain(problem: str) -> None:
        unread.append(problem)
        click.echo(f"warning: {printable(problem)}", err=True)

    for path in files_in(paths, complain):
        if html and os.path.realpath(path) == os.path.realpath(html):
            raise InputError(f"--html: {html} is one of the files to read, and would be overwritten")
        try:
            runs.append(_run_in(path))
        except InputError as error:
            complain(str(error))
    if not runs:
        raise InputError("no report could be read; give the .json files that --report writes, or folders of them")
    history = History(runs, unread, one_cluster)
    for line in as_lines(history, only_ascii=not (sys.stdout.encoding or "").lower().startswith("utf")):
        say(line)
    if html:
        try:
            Path(html).write_text(as_html(history), encoding="utf-8")
        except OSError as error:
            raise ChaosError(f"cannot write the page {html}: {error.strerror}") from None


def _run_in(path: str) -> Run:
    report = read_report(path)
    try:
        return run_of(report)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path}: is not a report: {error}") from None
