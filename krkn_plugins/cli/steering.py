"""Commands that see and steer the runs of a namespace, from anywhere."""

import json
import os
import sys
import time
from dataclasses import replace
from typing import Any

import click

from krkn_plugins.cli.flags import OUTPUT, flags, given_by
from krkn_plugins.cluster.access import connect
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.lease import DEAD_AFTER_SECONDS
from krkn_plugins.cluster.resources import NAMESPACES
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.values import Duration
from krkn_plugins.model.words import printable
from krkn_plugins.packaging.inputs import NAMESPACE, access_inputs
from krkn_plugins.report.json_report import timestamp
from krkn_plugins.report.terminal import table
from krkn_plugins.runtime.coordination import runs
from krkn_plugins.runtime.coordination.run_key import sweep_keys
from krkn_plugins.runtime.coordination.stop_signal import clear_stop, read_stop, set_stop
from krkn_plugins.runtime.journal.record import read_records
from krkn_plugins.runtime.journal.undo import Fate

_INPUTS = [replace(NAMESPACE, description="The namespace of the runs."), *access_inputs()]
_STOP_WAIT_SECONDS = DEAD_AFTER_SECONDS + 5


def _reach(parsed: dict[str, Any]) -> tuple[Api, str]:
    given = given_by(_INPUTS, parsed)
    if not (namespace := given.namespace()):
        raise InputError("--namespace: is required")
    return Api(connect(given.access(), os.environ)), namespace


def _require_namespace(api: Api, namespace: str) -> None:
    """A list in a mistyped namespace is empty, which would read as all clear."""
    api.get(NAMESPACES, None, namespace)


def _say(line: str) -> None:
    click.echo(printable(line))


def _tell(recovery: runs.Recovery) -> bool:
    """True if nothing of the dead runs is left."""
    for each in recovery.undone:
        undid = "nothing to undo of the" if each.fate is Fate.ABSENT else "undid the"
        _say(f"run {each.record.run}: {each.leftover or f'{undid} {each.record}'}")
    return not any(each.leftover for each in recovery.undone)


@click.command(params=flags(_INPUTS))
def recover(**parsed: Any) -> None:
    """Undo what dead runs left behind. Exits 1 if something remains."""
    api, namespace = _reach(parsed)
    _require_namespace(api, namespace)
    recovery = runs.recover(api, namespace)
    clean = _tell(recovery)
    for line in recovery.unreadable:
        _say(line)
    for run in recovery.live:
        _say(
            f"run {run.run} is left alone: it was heard {run.silence:.0f}s ago, and is dead after {DEAD_AFTER_SECONDS}s"
        )
    _say(f"dead runs in {namespace}: {len(recovery.dead)}")
    sweep_keys(api, namespace)
    sys.exit(0 if clean and not recovery.unreadable else 1)


@click.command(params=flags(_INPUTS))
@click.option("--reason", default="", help="Shown by every run that it ends or blocks.")
@click.option("--clear", is_flag=True, help="Let runs start again.")
def stop(reason: str, clear: bool, **parsed: Any) -> None:
    """End every run in a namespace, lift their faults, and block new runs."""
    api, namespace = _reach(parsed)
    if clear:
        _say(f"runs may start in {namespace} again" if clear_stop(api, namespace) else f"{namespace} has no stop")
        return
    set_stop(api, namespace, reason)
    _say(f"{namespace} is stopped until `stop -n {namespace} --clear`")
    # Long enough for a run that died just now to count as dead.
    deadline = time.monotonic() + _STOP_WAIT_SECONDS
    clean = True
    while True:
        recovery = runs.recover(api, namespace)
        clean &= _tell(recovery)
        if not recovery.live or time.monotonic() > deadline:
            break
        time.sleep(0.25)
    for line in (
        *recovery.unreadable,
        *(f"run {run.run} has not ended yet: {run.about}" for run in recovery.live),
    ):
        _say(line)
    if not clean or recovery.live or recovery.unreadable:
        sys.exit(1)
    _say("no run or fault is left")


@click.command(params=[*flags(_INPUTS), OUTPUT])
def status(output: str, **parsed: Any) -> None:
    """List a namespace's runs and active faults."""
    api, namespace = _reach(parsed)
    _require_namespace(api, namespace)
    stopped, records, leases = (
        read_stop(api, namespace),
        read_records(api, namespace),
        runs.read_runs(api, namespace),
    )
    found_runs = [
        {
            "runId": each.run,
            "state": "live" if each.live else "dead",
            "about": each.about,
            "startTime": timestamp(each.started_at),
        }
        for each in leases.values()
    ]
    faults = [
        {
            "runId": each.run,
            "action": each.change.action,
            "kind": each.change.target.kind,
            "name": each.change.target.name,
            "at": timestamp(each.at),
        }
        for each in records.readable
    ]
    if output == "json":
        report = {"stop": stopped, "runs": found_runs, "faults": faults, "unreadable": records.unreadable}
        click.echo(json.dumps(report, indent=2))
        return

    def age(since: float) -> str:
        return str(Duration(max(0, round(api.now() - since))))

    if stopped:
        _say(f"{namespace} is stopped: {stopped}")
    run_rows = [
        (each.run, "live" if each.live else "dead", age(each.started_at), each.about) for each in leases.values()
    ]
    click.echo(table([("RUN", "STATE", "AGE", "RUNS"), *run_rows]) if run_rows else "no runs")
    fault_rows = [(each.run, str(each), age(each.at), each.scenario) for each in records.readable]
    click.echo("\n" + table([("RUN", "FAULT", "AGE", "SCENARIO"), *fault_rows]) if fault_rows else "no active faults")
    for line in records.unreadable:
        _say(line)
