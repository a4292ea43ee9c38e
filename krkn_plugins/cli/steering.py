"""`recover` and `stop`: they act on every run of a namespace."""

import sys
from typing import Any

import click

from krkn_plugins.cli.flags import flags
from krkn_plugins.cli.reach import REACH_INPUTS, reach, require_namespace, say
from krkn_plugins.cluster.lease import DEAD_AFTER_SECONDS
from krkn_plugins.runtime.coordination import runs
from krkn_plugins.runtime.coordination.run_key import sweep_keys
from krkn_plugins.runtime.coordination.stop_signal import clear_stop, set_stop
from krkn_plugins.runtime.journal.undo import Fate
from krkn_plugins.workflow.give_up import beyond_a_stop, give_up_dead_workflows


def _tell(recovery: runs.Recovery) -> bool:
    """True if nothing of the dead runs is left."""
    for each in recovery.undone:
        undid = "nothing to undo of the" if each.fate is Fate.ABSENT else "undid the"
        say(f"run {each.record.run}: {each.leftover or f'{undid} {each.record}'}")
    return not any(each.leftover for each in recovery.undone)


@click.command(params=flags(REACH_INPUTS))
def recover(**parsed: Any) -> None:
    """Undo what dead runs left behind, and give up dead workflows. Exits 1 if something remains."""
    api, namespace = reach(parsed)
    require_namespace(api, namespace)
    recovery = runs.recover(api, namespace)
    clean = _tell(recovery)
    for finding in give_up_dead_workflows(api, namespace):
        say(finding.text)
        clean &= finding.clean
    for line in recovery.unreadable:
        say(line)
    for run in recovery.live:
        say(
            f"run {run.run} is left alone: it was heard {run.silence:.0f}s ago, and is dead after {DEAD_AFTER_SECONDS}s"
        )
    say(f"dead runs in {namespace}: {len(recovery.dead)}")
    sweep_keys(api, namespace)
    sys.exit(0 if clean and not recovery.unreadable else 1)


@click.command(params=flags(REACH_INPUTS))
@click.option("--reason", default="", help="Shown by every run that it ends or blocks.")
@click.option("--clear", is_flag=True, help="Let runs start again.")
def stop(reason: str, clear: bool, **parsed: Any) -> None:
    """End every run in a namespace, lift their faults, and block new runs."""
    api, namespace = reach(parsed)
    if clear:
        say(f"runs may start in {namespace} again" if clear_stop(api, namespace) else f"{namespace} has no stop")
        return
    set_stop(api, namespace, reason)
    say(f"{namespace} is stopped until `stop -n {namespace} --clear`")
    clean = True
    for recovery in runs.recover_when_silent(api, namespace):
        clean &= _tell(recovery)
    remaining = [
        *recovery.unreadable,
        *(f"run {run.run} has not ended yet: {run.about}" for run in recovery.live),
        *beyond_a_stop(api, namespace),
    ]
    for line in remaining:
        say(line)
    if not clean or remaining:
        sys.exit(1)
    say("no run or fault is left")
