"""How a runner talks to a scenario image: variables in, marked lines and an exit status out."""

import json
import os
from base64 import b64encode
from collections.abc import Collection, Sequence

from krkn_plugins.authoring.kind import Scenario
from krkn_plugins.faults.base.context import Context
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.event_lines import MARKER, from_line
from krkn_plugins.model.events import Diagnosis, FaultInjected, ScenarioEnded
from krkn_plugins.model.image import SCORE_MARKER
from krkn_plugins.model.masking import masked
from krkn_plugins.model.objects import Json, Target
from krkn_plugins.model.pod_state import with_advice
from krkn_plugins.model.policy import Policy
from krkn_plugins.model.release import STARTER_VARIABLE, VERSION
from krkn_plugins.model.secret import without_secrets
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.runtime.secret_values import reveal
from krkn_plugins.workflow.runners.backend import Payload

# Clients take the first of each in a log, so a step's must not pass for the workflow's.
_MARKERS_OF_CLIENTS = (SCORE_MARKER, "===KRKN_REPORT_", MARKER)


def secrets_of(scenario: Scenario) -> tuple[Json, dict[str, str]]:
    """Its document with no secret in it, and the variables that carry them."""
    document, secrets = without_secrets(scenario.as_document(), reveal)
    names = (name for middleware in scenario.middlewares for name in middleware.variables)
    return document, secrets | {name: os.environ[name] for name in names if os.environ.get(name)}


def step_payload(scenario: Scenario, context: Context, policies: Sequence[Policy], step_id: str) -> Payload:
    from krkn_plugins.middleware.load import Load

    options, (own, secrets) = context.options, secrets_of(scenario)
    document = json.dumps(
        {"kind": "List", "items": [*(each.as_document() for each in policies), own]}, ensure_ascii=False
    )
    variables = {
        "DOCUMENT": b64encode(document.encode()).decode(),
        "DRY_RUN": str(options.dry_run),
        "TICKS": str(options.ticks or 0),
        "FOR": str(options.run_for or ""),
        "SEED": str(context.seed),
        "ALLOW_NODE_FAULTS": str(options.allow_node_faults),
        "ALLOW_SYSTEM_NAMESPACES": str(options.allow_system_namespaces),
        "UNCOORDINATED": str(options.uncoordinated),
        "REPOSITORY": options.repository or "",
        "OWN_IMAGE": options.own_image or "",
        "PINNED_IMAGES": json.dumps(options.pinned_images or {}),
        "START_TIMEOUT": str(options.start_timeout),
        "AGENT_LABELS": json.dumps(options.agent_labels or {}),
        "AGENT_ANNOTATIONS": json.dumps(options.agent_annotations or {}),
        "AGENT_SERVICE_ACCOUNT": options.agent_service_account or "",
        "STEP_RUN_ID": step_id,
        STARTER_VARIABLE: VERSION,
        "PARENT_RUN_ID": context.run_id,
        "KEEP_FOR": options.keep_for or "",
        "KRKN_PLUGINS_WORKFLOW": options.workflow or "",
        "KRKN_PLUGINS_WORKFLOW_TIMEOUT": str(options.workflow_timeout or ""),
    }
    loads = [each for each in scenario.middlewares if isinstance(each, Load) and not each.starts_pods]
    mebibytes = sum(each.mebibytes_of_a_sender for each in loads)
    return Payload(variables, secrets, load_mebibytes=mebibytes, safe_nodes=scenario.spec.safe_nodes)


class Relay:
    """Folds a step's output into the run's event log."""

    def __init__(self, context: Context, foreign: bool = False, secrets: Collection[str] = ()) -> None:
        self._context = context
        self._foreign = foreign
        self._secrets = secrets
        self._ended: ScenarioEnded | None = None
        self._unreadable: str | None = None
        self._last_line = "it gave no reason"
        self.injected: set[tuple[Target, str]] = set()

    @property
    def ended_clean(self) -> bool:
        """Whether the step has itself said that it left nothing."""
        return self._ended is not None and self._ended.verdict is not Verdict.DIRTY

    @property
    def diagnosis(self) -> Diagnosis | None:
        return self._ended.diagnosis if self._ended else None

    @property
    def recoverable(self) -> bool:
        return self._ended is not None and self._ended.recoverable

    def on_line(self, line: str) -> None:
        try:
            marked = None if self._foreign else from_line(line)
        except ChaosError as error:
            self._unreadable = str(error)
            return
        if marked is None:
            if line.strip():
                self._last_line = self._masked(line)
                self._context.recorder.note(self._last_line)
        elif isinstance(marked[1], ScenarioEnded):
            self._ended = marked[1]
        else:
            if isinstance(marked[1], FaultInjected):
                self.injected.add((marked[1].target, marked[1].action))
            self._context.recorder.record(marked[1], marked[0])

    def result(self, exit_status: int | None) -> Result:
        """A pass needs a clean exit and, from this project's images, the step's own verdict."""
        if self._unreadable:
            return Result(Verdict.FAILED, self._unreadable)
        if self._ended and (exit_status == 0 or self._ended.verdict not in (Verdict.PASSED, Verdict.SKIPPED)):
            return Result(self._ended.verdict, self._ended.message)
        if reason := self._context.cancel.reason:
            return Result(Verdict.ABORTED, f"ended early by {reason}")
        if self._foreign and exit_status == 0:
            return Result(Verdict.PASSED, "it exited with 0")
        how = "was removed" if exit_status is None else f"exited with {exit_status}"
        said = "" if self._foreign else f" after saying {self._ended.verdict}" if self._ended else " with no verdict"
        return Result(Verdict.FAILED, f"its container {how}{said}: {with_advice(self._last_line)}")

    def _masked(self, line: str) -> str:
        line = masked(line, self._secrets)
        for marker in _MARKERS_OF_CLIENTS:
            line = line.replace(marker, marker.lower())
        return line
