"""What only an explicit `recover` does: ends dead workflows for good, and removes what their steps ran in."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.lease import DEAD_AFTER_SECONDS
from krkn_plugins.coordination.runs import holding, read_runs, recover
from krkn_plugins.faults.journal.store import read_records
from krkn_plugins.faults.journal.undo import UndoStatus, undo_all
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.judge import judge_workflow
from krkn_plugins.model.options import RunnerName
from krkn_plugins.model.verdicts import Phase, Verdict
from krkn_plugins.workflow.engine.state import Checkpoint
from krkn_plugins.workflow.progress import Progress, ProgressWriter, read_progress, sweep_progress
from krkn_plugins.workflow.runners.pods import remove_step_pods, runs_with_step_pods

_GIVEN_UP = "its process died, and `recover` gave it up"


class Finding(NamedTuple):
    text: str
    clean: bool = True


def give_up_dead_workflows(api: Api, namespace: str) -> Iterator[Finding]:
    unfinished = [each for each in read_progress(api, namespace) if not each.ended]
    kept = [each.run for each in read_records(api, namespace).readable if not each.is_fault]
    for run in dict.fromkeys([*(each.run for each in unfinished), *kept, *runs_with_step_pods(api, namespace)]):
        workflows = [each for each in unfinished if each.run == run]
        if any(api.now() - each.saved_at <= DEAD_AFTER_SECONDS for each in workflows):
            continue
        spaces = {namespace, *(space for each in workflows for space in each.namespaces)}
        live = [lease for space in spaces for lease in read_runs(api, space).values() if lease.live]
        if any(lease.run == run for lease in live):
            continue
        if any(lease.parent == run for lease in live):
            yield Finding(f"run {run} is dead, but is left alone while one of its steps is live")
            continue
        with holding(api, namespace, run) as held:
            if held:
                yield from _give_up(api, namespace, run)
    sweep_progress(api, namespace)


def beyond_a_stop(api: Api, namespace: str) -> Iterator[str]:
    """A dead workflow reads no stop, and neither do its foreign steps or those in other namespaces."""
    for each in (each for each in read_progress(api, namespace) if not each.ended):
        running = any(step.phase is Phase.RUNNING for step in each.checkpoint.steps.values())
        if (running and each.runner != RunnerName.LOCAL) or set(each.namespaces) - {namespace}:
            yield f"the workflow {each.workflow} may still have steps or faults; end it with `recover -n {namespace}`"


def _give_up(api: Api, namespace: str, run: str) -> Iterator[Finding]:
    # Read again under the Lease: the run may have been continued to its end meanwhile.
    workflows = [each for each in read_progress(api, namespace) if each.run == run and not each.ended]
    yield from (Finding(f"run {run}: removed the pod {name}") for name in remove_step_pods(api, namespace, run))
    if any(each.runner == RunnerName.DOCKER for each in workflows):
        yield from _remove_containers(run)
    dirty = False
    for space in sorted({namespace, *(space for each in workflows for space in each.namespaces)}):
        # Its steps in containers wrote under runs of their own.
        others = recover(api, space).undone if space != namespace else []
        records = [each for each in read_records(api, space).readable if each.run == run]
        for undone in (*others, *undo_all(api, records)):
            dirty |= bool(undone.leftover)
            if undone.status is not UndoStatus.ABSENT:
                yield Finding(f"run {run}: {undone}", not undone.leftover)
    for progress in workflows:
        ProgressWriter(api, namespace, lambda: True).save(_aborted(progress, api.now(), dirty))
        yield Finding(f"run {run}: gave up the workflow {progress.workflow}")


def _remove_containers(run: str) -> Iterator[Finding]:
    from krkn_plugins.workflow.runners.containers import remove_step_containers

    try:
        yield from (Finding(f"run {run}: removed the container {name}") for name in remove_step_containers(run))
    except ChaosError as error:
        yield Finding(f"run {run}: its containers, if it left any, are on the engine that ran it: {error}")


def _aborted(progress: Progress, now: float, dirty: bool) -> Progress:
    overall, steps = progress.checkpoint.overall, dict(progress.checkpoint.steps)
    for name, step in steps.items():
        if step.phase in (Phase.RUNNING, Phase.PAUSED):
            steps[name] = replace(step, phase=Phase.ABORTED, message=_GIVEN_UP, ended_at=now)
    phase = Phase.FAILED if any(step.phase is Phase.FAILED for step in steps.values()) else Phase.ABORTED
    verdict = judge_workflow(phase, [Verdict.DIRTY if dirty else None, *(step.verdict for step in steps.values())])
    overall = replace(overall, phase=phase, message=_GIVEN_UP, ended_at=now)
    return replace(progress, checkpoint=Checkpoint(overall, steps), verdict=verdict)
