"""`status`."""

import json
from collections.abc import Sequence
from typing import Any

import click

from krkn_plugins.cli.flags import OUTPUT, flags
from krkn_plugins.cli.reach import ALL_NAMESPACES, REACH_INPUTS, reach_each, require_namespace, say
from krkn_plugins.cluster.api import Api
from krkn_plugins.coordination.runs import RunLease, read_runs
from krkn_plugins.coordination.scratch import leftovers_in_stores
from krkn_plugins.coordination.stop_signal import read_stop, read_stop_author
from krkn_plugins.faults.base.record import Record
from krkn_plugins.faults.journal.store import read_records
from krkn_plugins.model.objects import Json
from krkn_plugins.model.status import progress_of, timestamp, workflow_status
from krkn_plugins.model.values import Duration
from krkn_plugins.report.terminal import table
from krkn_plugins.workflow.progress import Progress, read_progress


@click.command(params=[*flags(REACH_INPUTS), ALL_NAMESPACES, OUTPUT])
def status(output: str, everywhere: bool = False, **parsed: Any) -> None:
    """List a namespace's workflows, runs and active faults."""
    api, namespaces = reach_each(parsed, everywhere, "run", "undo", "workflow", "stop")
    if not everywhere:
        require_namespace(api, namespaces[0])
    if output == "json":
        reports = {each: _report(api, each) for each in namespaces}
        click.echo(json.dumps({"namespaces": reports} if everywhere else reports[namespaces[0]], indent=2))
        return
    for number, namespace in enumerate(namespaces):
        if everywhere:
            click.echo("\n" * bool(number) + f"Namespace {namespace}")
        _show(api, namespace)
    if not namespaces:
        say("no namespace has a run")


def _report(api: Api, namespace: str) -> Json:
    records = read_records(api, namespace)
    return {
        "stop": read_stop(api, namespace),
        "workflows": [_workflow(each) for each in read_progress(api, namespace)],
        "runs": [_run(each) for each in read_runs(api, namespace).values()],
        "faults": [_fault(each) for each in records.readable if each.is_fault],
        "unreadable": records.unreadable,
        "stoppedBy": read_stop_author(api, namespace),
    }


def _show(api: Api, namespace: str) -> None:
    stopped, records = read_stop(api, namespace), read_records(api, namespace)
    workflows, leases = read_progress(api, namespace), read_runs(api, namespace)
    faults = [each for each in records.readable if each.is_fault]

    def age(since: float | None) -> str:
        return str(Duration(max(0, round(api.now() - since)))) if since else ""

    def workflow_row(each: Progress) -> tuple[str, ...]:
        overall, has_process = each.checkpoint.overall, each.ended or (each.run in leases and leases[each.run].live)
        note = overall.message if has_process else "no live process: continue or recover it"
        return each.workflow, overall.phase, progress_of(each.checkpoint.steps), age(overall.started_at), each.run, note

    if stopped:
        author = read_stop_author(api, namespace)
        say(f"{namespace} is stopped: {stopped}" + f" (by {author})" * bool(author))
    sections = [
        _table("workflows", "NAME PHASE PROGRESS AGE RUN MESSAGE", list(map(workflow_row, workflows))),
        _table("runs", "RUN STATE AGE RUNS", [(r.run, _state(r), age(r.started_at), r.about) for r in leases.values()]),
        _table("active faults", "RUN FAULT AGE SCENARIO", [(f.run, str(f), age(f.at), f.scenario) for f in faults]),
    ]
    click.echo("\n\n".join(sections))
    for line in (*records.unreadable, *leftovers_in_stores(api, namespace)):
        say(line)


def _table(what: str, columns: str, rows: Sequence[Sequence[str]]) -> str:
    return table([columns.split(), *rows]) if rows else f"no {what}"


def _state(lease: RunLease) -> str:
    return "live" if lease.live else "dead"


def _workflow(progress: Progress) -> Json:
    fields = workflow_status(progress.checkpoint.overall, progress.checkpoint.steps, progress.generation)
    return {"name": progress.workflow, "runId": progress.run, **fields}


def _run(lease: RunLease) -> Json:
    return {"runId": lease.run, "state": _state(lease), "about": lease.about, "startTime": timestamp(lease.started_at)}


def _fault(record: Record) -> Json:
    change = record.change
    target = {"kind": change.target.kind, "name": change.target.name}
    return {"runId": record.run, "action": change.action, **target, "at": timestamp(record.at)}
