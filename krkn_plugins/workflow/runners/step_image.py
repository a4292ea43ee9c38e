"""How a runner talks to a scenario image: variables in, marked lines and an exit status out."""

import json
from base64 import b64encode
from collections.abc import Sequence

from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.event_lines import from_line
from krkn_plugins.model.events import FaultLifted, ScenarioEnded
from krkn_plugins.model.policy import Policy
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.coordination.runs import take_over
from krkn_plugins.runtime.journal.undo import Fate
from krkn_plugins.runtime.kind import Scenario


def step_variables(
    scenario: Scenario, context: Context, policies: Sequence[Policy], step_run_id: str
) -> dict[str, str]:
    options = context.options
    items = [*(each.as_document() for each in policies), scenario.as_document()]
    document = json.dumps({"kind": "List", "items": items}, ensure_ascii=False)
    return {
        "DOCUMENT": b64encode(document.encode()).decode(),
        "DRY_RUN": str(options.dry_run),
        "TICKS": str(options.ticks or 0),
        "FOR": str(options.run_for or ""),
        "SEED": str(context.seed),
        "ALLOW_NODE_FAULTS": str(options.allow_node_faults),
        "ALLOW_SYSTEM_NAMESPACES": str(options.allow_system_namespaces),
        "UNCOORDINATED": str(options.uncoordinated),
        "STEP_RUN_ID": step_run_id,
    }


def clean_up_after(step_run_id: str, context: Context, result: Result) -> Result:
    """Lifts what a step left if it was killed. Its container is gone, so its Lease need not run out first."""
    leftovers = []
    try:
        for undone in take_over(context.api, context.namespace, step_run_id, seen_to_die=True):
            if undone.leftover:
                leftovers.append(undone.leftover)
            elif undone.fate is not Fate.ABSENT:
                context.recorder.record(FaultLifted(undone.record.change.target, undone.record.change.action))
    except ChaosError as error:
        leftovers.append(f"what the step left is not known: {error}")
    return Result(Verdict.DIRTY, "; ".join(leftovers)) if leftovers else result


class Relay:
    """Folds a step's output into the run's event log."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._ended: ScenarioEnded | None = None
        self._unreadable: str | None = None
        self._last_line = "it printed nothing"

    @property
    def heard_the_end(self) -> bool:
        return self._ended is not None

    def hear(self, line: str) -> None:
        try:
            marked = from_line(line)
        except ChaosError as error:
            self._unreadable = str(error)
            return
        if marked is None:
            if line.strip():
                self._last_line = line
                self._context.recorder.note(line)
        elif isinstance(marked[1], ScenarioEnded):
            self._ended = marked[1]
        else:
            self._context.recorder.record(marked[1], marked[0])

    def result(self, exit_status: int) -> Result:
        """A pass needs both the step's own word and a clean exit."""
        if self._unreadable:
            return Result(Verdict.FAILED, self._unreadable)
        if self._ended and (exit_status == 0 or not self._ended.verdict.acceptable):
            return Result(self._ended.verdict, self._ended.message)
        if reason := self._context.cancel.reason:
            return Result(Verdict.ABORTED, f"ended early by {reason}")
        verdict = f"after saying {self._ended.verdict}" if self._ended else "with no verdict"
        return Result(Verdict.FAILED, f"its container exited with {exit_status} {verdict}: {self._last_line}")
