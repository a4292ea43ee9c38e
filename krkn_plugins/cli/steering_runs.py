"""`resume` and `abort`: requests that reach a run through the cluster, wherever its process is."""

from typing import Any

import click

from krkn_plugins.base import clock
from krkn_plugins.cli.flags import flags
from krkn_plugins.cli.reach import REACH_INPUTS, reach, say
from krkn_plugins.cluster.api import Api
from krkn_plugins.coordination.runs import ABORT_REQUEST, RunLease, read_runs, send_request
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.verdicts import Phase
from krkn_plugins.model.words import some, suggestion
from krkn_plugins.workflow.progress import Progress, read_progress
from krkn_plugins.workflow.requests import abort_request, resume_request

_NAME = click.Argument(["name"])
_CONFIRM_SECONDS = 10


def _live_workflows(api: Api, namespace: str, name: str) -> list[tuple[Progress, RunLease]]:
    stored, leases = read_progress(api, namespace), read_runs(api, namespace)
    named = [each for each in stored if name in (each.run, each.workflow)]
    unfinished = [each for each in named if not each.ended]
    if live := [(each, leases[each.run]) for each in unfinished if each.run in leases and leases[each.run].live]:
        return live
    if unfinished:
        raise ChaosError(f"run {unfinished[-1].run} has no live process: `run --continue` it, or `recover` gives it up")
    if named:
        raise ChaosError(f"{name} has already ended, {named[-1].checkpoint.overall.phase}")
    known = dict.fromkeys([*(each.workflow for each in stored if not each.ended), *leases])
    raise ChaosError(f"namespace {namespace} has no workflow or run {name}; {suggestion(name, known)}")


@click.command(params=[_NAME, *flags(REACH_INPUTS)])
@click.option("--gate", help="The gate to open. Default: the one that has waited longest.")
def resume(name: str, gate: str | None, **parsed: Any) -> None:
    """Open one gate of a paused workflow. NAME is its name or its run's id."""
    api, namespace = reach(parsed)
    workflows = _live_workflows(api, namespace, name)
    if len(runs := {progress.run for progress, _ in workflows}) > 1:
        raise ChaosError(f"{name} has several live runs; name one of {some(sorted(runs))}")
    waiting = [
        (step.started_at, step_name, progress)
        for progress, lease in workflows
        for step_name, step in progress.checkpoint.steps.items()
        if step.phase is Phase.PAUSED and resume_request(progress.workflow, step_name) not in lease.requests
    ]
    if not (candidates := [each for each in waiting if gate in (None, each[1])]):
        others = f"; it waits at {some(each[1] for each in waiting)}" if waiting else ""
        raise ChaosError(f"{name} is not waiting at {gate or 'a gate'}{others}")
    _, chosen, progress = min(candidates, key=lambda each: each[0] or 0)
    send_request(api, namespace, progress.run, resume_request(progress.workflow, chosen), "approved")
    deadline = clock.monotonic() + _CONFIRM_SECONDS
    while clock.monotonic() < deadline:
        current = next((each for each in read_progress(api, namespace) if each.name == progress.name), progress)
        if (step := current.checkpoint.steps[chosen]).phase is Phase.COMPLETED:
            say(f"gate {chosen} of {progress.workflow} is open: {step.message}")
            return
        if step.phase is not Phase.PAUSED:
            raise ChaosError(f"gate {chosen} was not opened: {step.message}")
        clock.sleep(0.2)
    raise ChaosError(f"the approval of {chosen} is stored, but run {progress.run} has not acted on it; is it alive?")


@click.command(params=[_NAME, *flags(REACH_INPUTS)])
@click.option("--reason", default="", help="Shown by the run.")
def abort(name: str, reason: str, **parsed: Any) -> None:
    """Ask a workflow or run to end early and lift its faults. NAME is a workflow's name or a run's id."""
    api, namespace = reach(parsed)
    text = "`abort`" + (f" ({reason})" if reason else "")
    if (lease := read_runs(api, namespace).get(name)) and lease.live:
        requests = [(name, ABORT_REQUEST)]
    else:
        requests = [(each.run, abort_request(each.workflow)) for each, _ in _live_workflows(api, namespace, name)]
    for run, request in requests:
        send_request(api, namespace, run, request, text)
        say(f"asked run {run} to abort")
