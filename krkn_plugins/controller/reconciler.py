"""One step of a ChaosWorkflow towards its end, decided from the cluster alone."""

import logging
from contextlib import suppress
from functools import partial

from krkn_plugins.base import clock
from krkn_plugins.cluster.admission import create_pod, read_admission
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.lease import DEAD_AFTER_SECONDS
from krkn_plugins.cluster.resources import PODS, SERVICE_ACCOUNTS, WORKFLOWS
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.controller import workflow_pod
from krkn_plugins.controller.resource import WorkflowResource, seconds_since
from krkn_plugins.controller.settings import Settings
from krkn_plugins.controller.steering import abort_reason, clear_requests, pass_on_resume, send_abort
from krkn_plugins.faults.base.record import Record
from krkn_plugins.faults.journal.store import read_records
from krkn_plugins.model.errors import InputError, NotInRegistry, OtherVersion
from krkn_plugins.model.image import WORKFLOW_ACCOUNT
from krkn_plugins.model.objects import Json
from krkn_plugins.model.options import RunnerName
from krkn_plugins.model.pod_state import start_obstacle
from krkn_plugins.model.status import Status
from krkn_plugins.model.verdicts import Phase, Verdict
from krkn_plugins.model.words import printable, some
from krkn_plugins.workflow.progress import Progress, read_progress
from krkn_plugins.workflow.runners.pod_manifest import CONTAINER
from krkn_plugins.workflow.runners.pods import exit_status_of, remove_step_pods

LONGEST_DELETION_SECONDS = 300
MOST_CRASHES = 5
# An account and its bindings may be applied together with the workflow, and come after it.
_SETUP_SECONDS = 5
_STARTED_AT = clock.monotonic()

logger = logging.getLogger(__name__)


def reconcile(api: Api, settings: Settings, namespace: str, name: str) -> bool:
    """Whether it needs another look soon."""
    if not (stored := api.find(WORKFLOWS, namespace, name)):
        return False
    workflow = WorkflowResource(api, stored)
    if not workflow.is_over:
        _Reconciler(api, settings, workflow).advance()
    if not workflow.is_over:
        return True
    clear_requests(workflow)
    workflow.hold(False)
    return False


class _Reconciler:
    def __init__(self, api: Api, settings: Settings, workflow: WorkflowResource) -> None:
        self._api = api
        self._settings = settings
        self._workflow = workflow
        self._namespace = workflow.namespace
        self._pod_name = workflow_pod.place_of(workflow).name
        self._aborted_by = abort_reason(workflow)
        # Time in which the controller was down does not count: nothing was tried then.
        tried_for = min(workflow.seconds_since("deletionTimestamp") or 0, clock.monotonic() - _STARTED_AT)
        self._overdue = tried_for > LONGEST_DELETION_SECONDS

    def advance(self) -> None:
        workflow = self._workflow
        try:
            if self._overdue:
                self._give_up(f"its abort did not end within {LONGEST_DELETION_SECONDS}s")
            elif workflow.started:
                self._follow()
            elif self._aborted_by:
                self._end(Verdict.ABORTED, f"kept from starting by {self._aborted_by}")
            else:
                self._start()
        except InputError as error:
            self._give_up(some(error.problems))
        except ApiError as error:
            if error.status != 403:
                raise
            # Its pod may well be running unseen. But rights that went with the namespace will not come back.
            if workflow.started and "deletionTimestamp" not in workflow.metadata:
                workflow.say(f"the controller cannot follow it: {error}")
            elif workflow.started:
                self._give_up(str(error))
            else:
                self._await_setup(f"the controller has no rights in namespace {self._namespace}")

    def _start(self) -> None:
        workflow = self._workflow
        steps = dict.fromkeys(workflow_pod.admit(workflow, self._settings), Status())
        if not self._api.find(SERVICE_ACCOUNTS, self._namespace, WORKFLOW_ACCOUNT):
            self._await_setup(f"namespace {self._namespace} has no ServiceAccount {WORKFLOW_ACCOUNT}")
            return
        if "pod" in workflow.status:  # It was refused there, and has been edited since.
            self._api.remove(PODS, self._namespace, self._pod_name)
        workflow.show(Status(), steps, runId=workflow.run_id, pod=self._pod_name, verdict=None)
        self._follow()

    def _await_setup(self, lack: str) -> None:
        message = f"{lack}; see `krkn-plugins manifests --for-namespace {self._namespace}`"
        if (self._workflow.seconds_since("creationTimestamp") or 0) < _SETUP_SECONDS:
            self._workflow.say(message)
        else:
            self._end(Verdict.FAILED, message)

    def _follow(self) -> None:
        if "deletionTimestamp" not in self._workflow.metadata:
            self._workflow.hold(True)  # `kubectl replace` drops it.
        # The pod first: progress that is read after its exit is the last that it stored.
        workflow, pod = self._workflow, self._api.find(PODS, self._namespace, self._pod_name)
        progress = next(iter(read_progress(self._api, self._namespace, workflow.run_id)), None)
        # Without a pod, the status may be saying why there is none.
        if progress and (pod or progress.ended or workflow.phase is Phase.PENDING):
            workflow.show_progress(progress)
        if progress and progress.ended:
            self._remove_if_lingering(pod)
            logger.info("%s/%s is %s", self._namespace, workflow.name, workflow.phase)
            return
        if not self._aborted_by:
            pass_on_resume(self._api, workflow, progress)
        if pod is None:
            self._start_pod(progress)
        elif (late := seconds_since(self._api, pod["metadata"], "deletionTimestamp")) is not None:
            if late > DEAD_AFTER_SECONDS:  # Its node is gone. The run's Lease keeps two from going on at once.
                self._remove(pod, gracePeriodSeconds=0)
        elif pod["status"].get("phase") == "Failed" or exit_status_of(pod) is not None:
            self._after_exit(pod)
            self._remove_if_lingering(pod)
        else:
            self._follow_running_pod(pod, progress)

    def _start_pod(self, progress: Progress | None) -> None:
        workflow = self._workflow
        has_begun = bool(progress) or workflow.phase is not Phase.PENDING
        if self._aborted_by and not has_begun:
            self._end(Verdict.ABORTED, f"kept from starting by {self._aborted_by}")
            return
        if workflow.edited:
            raise InputError("its pod has gone, and cannot go on with a spec that was edited")
        try:
            admission = read_admission(self._api, self._namespace)
            image = workflow_pod.image_for(self._api, self._settings)
            pod = workflow_pod.manifest(workflow, self._settings, image, has_begun, self._aborted_by, admission)
            for_loads = 512 if self._settings.options.runner is RunnerName.LOCAL else 0
            create_pod(partial(self._api.create, PODS, self._namespace), pod, for_loads)
            logger.info("%s/%s: started the pod %s", self._namespace, workflow.name, self._pod_name)
        except (ApiError, NotInRegistry, OtherVersion) as error:
            if isinstance(error, ApiError) and error.status not in (400, 403, 422):
                raise
            if has_begun and not self._aborted_by:
                workflow.say(f"it waits for a new pod: {error}")
            else:
                self._give_up(str(error))

    def _follow_running_pod(self, pod: Json, progress: Progress | None) -> None:
        [own] = (each for each in pod["spec"]["containers"] if each["name"] == CONTAINER)
        knows = any(each["name"] == "ABORTED_BY" for each in own["env"])
        if self._aborted_by and not knows and not send_abort(self._api, self._workflow, self._aborted_by):
            self._remove(pod)  # It could begin a step before it read a request, so one that knows takes its place.
        if (obstacle := start_obstacle(pod, CONTAINER)) is None:
            return
        if (seconds_since(self._api, pod["metadata"], "creationTimestamp") or 0) > self._settings.options.start_timeout:
            self._give_up(f"its pod did not start: {obstacle or 'it is still pending'}")
        elif not progress:
            self._workflow.say(f"its pod is starting: {obstacle}" if obstacle else "its pod is starting")

    def _after_exit(self, pod: Json) -> None:
        workflow, crashes = self._workflow, self._workflow.status.get("crashes", 0) + 1
        if said := workflow_pod.exit_result(pod):
            if workflow.phase is Phase.PENDING:
                # Nothing has run, so a refusal leaves the spec open to edits.
                self._end(said.verdict, said.message, **({"runId": None} if said.verdict is Verdict.FAILED else {}))
            else:
                verdict = Verdict.FAILED if said.verdict.acceptable else said.verdict
                self._give_up(f"it cannot go on: {said.message}", verdict, keep_pod=True)
        elif crashes > MOST_CRASHES:
            self._give_up(f"its pod died {crashes} times", keep_pod=True)
        else:
            workflow.say("its pod died, and another will go on", crashes=crashes)
            self._remove(pod)

    def _give_up(self, why: str, verdict: Verdict = Verdict.FAILED, keep_pod: bool = False) -> None:
        """With no process to end the run. A step's pod lifts its own fault when it is removed."""
        workflow = self._workflow
        with suppress(ApiError):
            going = workflow.started and list(remove_step_pods(self._api, self._namespace, workflow.run_id))
            if going and not self._overdue:
                return
            if workflow.started and not keep_pod:
                self._api.remove(PODS, self._namespace, self._pod_name)
        advice = f"; `krkn-plugins recover -n {self._namespace}` lifts what it may have left"
        if left := self._open_faults():
            verdict, why = Verdict.DIRTY, f"{why}; its {some(left)} is not undone"
        self._end(verdict, why + advice * (workflow.phase in (Phase.RUNNING, Phase.PAUSED)))

    def _open_faults(self) -> list[str]:
        """In those of its namespaces where the controller may look."""
        api, run, records = self._api, self._workflow.run_id, list[Record]()
        with suppress(ApiError):
            stored = read_progress(api, self._namespace, run)
            for namespace in dict.fromkeys([self._namespace, *(name for each in stored for name in each.namespaces)]):
                with suppress(ApiError):
                    records += read_records(api, namespace).readable
        return [str(each) for each in records if each.is_fault and run in (each.run, each.parent)]

    def _end(self, verdict: Verdict, message: str, **more: object) -> None:
        self._workflow.say(message, verdict, **more)
        logger.info("%s/%s is %s: %s", self._namespace, self._workflow.name, self._workflow.phase, printable(message))

    def _remove_if_lingering(self, pod: Json | None) -> None:
        """A sidecar that a mesh has added as a plain container would keep the pod running for ever."""
        if pod and self._workflow.is_over and len(pod["spec"]["containers"]) > 1:
            self._remove(pod)

    def _remove(self, pod: Json, **options: int) -> None:
        pinned = {"preconditions": {"uid": pod["metadata"]["uid"]}}
        self._api.remove(PODS, self._namespace, self._pod_name, pinned | options)
