"""One ChaosWorkflow in the cluster. Every write is to the version that was read, so a stale decision is refused."""

from dataclasses import replace

from krkn_plugins.cluster.api import Api, pinned_to
from krkn_plugins.cluster.resources import WORKFLOW_STATUSES, WORKFLOWS
from krkn_plugins.model.objects import Json
from krkn_plugins.model.status import Status, moment, timestamp, workflow_status
from krkn_plugins.model.verdicts import Phase, Verdict
from krkn_plugins.model.words import some
from krkn_plugins.workflow.progress import Progress
from krkn_plugins.workflow.resolved import short_id

FINALIZER = "krkn-plugins/lift-faults"


class WorkflowResource:
    def __init__(self, api: Api, stored: Json) -> None:
        self._api = api
        self.stored = stored
        self.name: str = self.metadata["name"]
        self.namespace: str = self.metadata["namespace"]
        self.run_id = short_id(self.metadata["uid"])

    @property
    def metadata(self) -> Json:
        return dict(self.stored["metadata"])

    @property
    def status(self) -> Json:
        return dict(self.stored.get("status", {}))

    @property
    def annotations(self) -> dict[str, str]:
        return dict(self.metadata.get("annotations", {}))

    @property
    def phase(self) -> Phase:
        return Phase(self.status.get("phase", Phase.PENDING))

    @property
    def started(self) -> bool:
        return "runId" in self.status

    @property
    def edited(self) -> bool:
        """Since its status was written. A deletion moves the generation on too."""
        latest = self.metadata["generation"] - ("deletionTimestamp" in self.metadata)
        return bool(latest > self.status.get("observedGeneration", latest))

    @property
    def is_over(self) -> bool:
        """One that was refused before its start is judged again after an edit."""
        return self.phase.ended and (self.started or self.phase is not Phase.FAILED or not self.edited)

    def seconds_since(self, key: str) -> float | None:
        return seconds_since(self._api, self.metadata, key)

    def annotated_at(self, key: str) -> float:
        """At the latest: it is when that annotation's writer last wrote anything."""
        writers = (
            each
            for each in self.metadata.get("managedFields", ())
            if f"f:{key}" in each.get("fieldsV1", {}).get("f:metadata", {}).get("f:annotations", ())
        )
        return max(filter(None, (moment(each.get("time")) for each in writers)), default=self._api.now())

    def annotate(self, annotations: dict[str, str | None]) -> None:
        if any(self.annotations.get(key) != value for key, value in annotations.items()):
            self._patch_metadata(annotations=annotations)

    def hold(self, held: bool) -> None:
        finalizers = self.metadata.get("finalizers", [])
        if held != (FINALIZER in finalizers):
            others = [each for each in finalizers if each != FINALIZER]
            self._patch_metadata(finalizers=[*others, FINALIZER] if held else others)

    def show(self, overall: Status, steps: dict[str, Status], **more: object) -> None:
        generation = self.status["observedGeneration"] if self.started else self.metadata["generation"]
        fields: Json = workflow_status(overall, steps, generation) | more
        created = self.metadata["creationTimestamp"]
        for condition in fields["conditions"]:
            condition["lastTransitionTime"] = condition["lastTransitionTime"] or created
        if self.started and self.edited:
            fields["conditions"].append(self._edit_ignored())
        fields["templateStatuses"] = [
            {key: value for key, value in each.items() if value is not None} for each in fields["templateStatuses"]
        ]
        if any(self.status.get(key) != value for key, value in fields.items()):
            patch = {"metadata": pinned_to(self.stored), "status": fields}
            self.stored = self._api.patch(WORKFLOW_STATUSES, self.namespace, self.name, patch)

    def show_progress(self, progress: Progress) -> None:
        overall = progress.checkpoint.overall
        for verdict, remark in (
            (Verdict.SKIPPED, "nothing was injected by"),
            (Verdict.INCONCLUSIVE, "nothing was proved by"),
        ):
            if overall.phase is Phase.COMPLETED and (steps := progress.steps_with(verdict)):
                overall = replace(overall, message=f"{overall.message}, but {remark} {some(steps)}")
        self.show(overall, dict(progress.checkpoint.steps), verdict=progress.verdict)

    def say(self, message: str, verdict: Verdict | None = None, **more: object) -> None:
        """For what the run cannot say itself. A verdict ends it. Its steps stay as they were last shown."""
        overall = _read(self.status) if self.started else Status()
        phase, now = Phase.of(verdict) if verdict else overall.phase, self._api.now()
        steps = {each["name"]: _read(each) for each in self.status.get("templateStatuses", ())}
        for name, step in steps.items():
            if phase.ended and step.phase in (Phase.RUNNING, Phase.PAUSED):
                steps[name] = Status(Phase.ABORTED, "its outcome is not known", step.started_at, now)
            elif phase is Phase.COMPLETED:
                steps[name] = Status(Phase.SKIPPED, "its outcome was not stored")
        self.show(
            Status(phase, message, overall.started_at, now if phase.ended else None),
            steps,
            verdict=verdict,
            **more,
        )

    def _edit_ignored(self) -> Json:
        earlier = (each for each in self.status["conditions"] if each["type"] == "EditIgnored")
        return next(earlier, None) or {
            "type": "EditIgnored",
            "status": "True",
            "reason": "AlreadyStarted",
            "message": "the spec was edited after the start; delete the workflow and apply it again",
            "lastTransitionTime": timestamp(self._api.now()),
        }

    def _patch_metadata(self, **fields: object) -> None:
        patch = {"metadata": pinned_to(self.stored) | fields}
        self.stored = self._api.patch(WORKFLOWS, self.namespace, self.name, patch)


def seconds_since(api: Api, metadata: Json, key: str) -> float | None:
    return None if (at := moment(metadata.get(key))) is None else api.now() - at


def _read(fields: Json) -> Status:
    times = (moment(fields.get(key)) for key in ("startTime", "endTime"))
    return Status(Phase(fields["phase"]), fields.get("message", ""), *times)
