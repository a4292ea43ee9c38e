"""How a runner talks to a scenario image: variables in, marked lines and an exit status out."""

import json
from base64 import b64encode

from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.event_lines import from_line
from krkn_plugins.model.events import ScenarioEnded
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.kind import Scenario


def step_variables(scenario: Scenario, context: Context) -> dict[str, str]:
    options = context.options
    document = json.dumps(scenario.as_document(), ensure_ascii=False)
    return {
        "DOCUMENT": b64encode(document.encode()).decode(),
        "DRY_RUN": str(options.dry_run),
        "TICKS": str(options.ticks or 0),
        "FOR": str(options.run_for or ""),
        "SEED": str(context.seed),
        "EMIT_EVENTS": "true",
    }


class Relay:
    """Folds a step's output into the run's event log."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._ended: ScenarioEnded | None = None
        self._unreadable: str | None = None
        self._last_line = "it printed nothing"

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
