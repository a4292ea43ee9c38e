"""The `pod` runner: one Pod a step, in the workflow's namespace."""

import re
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

from krkn_plugins.base import clock
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.tasks import Task
from krkn_plugins.cluster.admission import create_pod, read_admission
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import POD_LOGS, PODS, SECRETS, Permission, Resource, may, may_need
from krkn_plugins.cluster.transport import ApiError, ignoring
from krkn_plugins.faults.base.writes import labels_of
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.image import IMAGE_KUBECONFIG, RUN_LABEL, STEP_LABEL
from krkn_plugins.model.objects import Json
from krkn_plugins.model.options import RUN_ID, RunOptions
from krkn_plugins.model.pod_state import start_obstacle, state_of
from krkn_plugins.workflow.runners.backend import STEP_TOKEN, Image, Payload, Place
from krkn_plugins.workflow.runners.pod_manifest import CONTAINER, TOKEN_KEY, pod_of, secret_of

_POLL_SECONDS = 0.25
# Long enough for the kubelet's second try.
_PULL_TIMEOUT_SECONDS = 15
PULL_ERRORS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_UNANSWERED_FOR_AT_MOST_SECONDS = 60
_LOG_RETRIES = 10
_SECRET_ARRIVES_SECONDS = 0.5


def pod_permissions(options: RunOptions, has_secrets: bool) -> set[Permission]:
    needed = may(PODS, "create", "get", "delete") | may(POD_LOGS, "get")
    if has_secrets or not options.service_account:
        needed |= may(SECRETS, "create", "delete")
    if not options.service_account:
        needed |= may_need(SECRETS, "patch") | may_need(PODS, "patch")
    return needed | (may(SECRETS, "get", name=options.pull_secret) if options.pull_secret else set())


class PodBackend:
    def __init__(self, api: Api, options: RunOptions) -> None:
        self._api = api
        self._options = options

    def start(self, place: Place, image: Image, payload: Payload, foreign: bool) -> None:
        if self._options.service_account and not foreign:
            payload = replace(payload, variables={**payload.variables, "IN_CLUSTER": "true"})
        else:
            token_file = STEP_TOKEN if payload.token else None
            kubeconfig = self._api.connection.for_a_pod(bool(self._options.service_account), token_file)
            payload = replace(payload, files={IMAGE_KUBECONFIG: kubeconfig, **payload.files})
        manifest = pod_of(place, image, payload, self._options, read_admission(self._api, place.namespace))
        pod = create_pod(partial(self._create, PODS, place), manifest, payload.load_mebibytes)
        if payload.files or payload.secrets:
            self._create(
                SECRETS, place, secret_of(place, payload, pod or self._api.get(PODS, place.namespace, place.name))
            )

    def follow(self, place: Place, on_line: Callable[[str], None], cancel: Cancel) -> int | None:
        timeout = self._options.start_timeout
        if obstacle := await_start(self._api, place.namespace, place.name, CONTAINER, timeout, cancel):
            raise ChaosError(f"its pod did not start: {obstacle}")
        lines_read, answered_at, failures_since_exit = 0, clock.monotonic(), 0
        with cancel.calling(lambda: Task(partial(self._api.remove, PODS, place.namespace, place.name))):
            while True:
                # The state is read first, so that output read after an exit is known to be all of it.
                try:
                    pod = self._api.find(PODS, place.namespace, place.name)
                except ApiError as error:
                    if not error.transient or clock.monotonic() - answered_at > _UNANSWERED_FOR_AT_MOST_SECONDS:
                        raise
                    continue
                if pod is None:
                    return None
                exit_status = exit_status_of(pod)
                if exit_status is None and pod["status"].get("phase") == "Failed":
                    raise ChaosError(f"its pod failed: {pod['status'].get('message')}")
                try:
                    for line in islice(self._api.log_lines(place.namespace, place.name, CONTAINER), lines_read, None):
                        lines_read += 1
                        on_line(line)
                    if exit_status is not None:
                        # An image may well exit with 0 when it is told to stop.
                        return None if "deletionTimestamp" in pod["metadata"] and not cancel.reason else exit_status
                except ApiError:
                    failures_since_exit += exit_status is not None
                    if failures_since_exit > _LOG_RETRIES:
                        return exit_status
                answered_at = clock.monotonic()
                clock.sleep(_POLL_SECONDS)

    def replace_token(self, place: Place, token: bytes) -> None:
        self._api.patch(SECRETS, place.namespace, place.name, {"data": {TOKEN_KEY: b64encode(token).decode()}})
        # The kubelet writes the file when the pod changes, and otherwise only after a minute or more.
        clock.sleep(_SECRET_ARRIVES_SECONDS)
        touched = {"metadata": {"annotations": {"krkn-plugins/login-renewed": str(clock.now())}}}
        self._api.patch(PODS, place.namespace, place.name, touched)

    def remove(self, place: Place) -> None:
        _remove(self._api, place.namespace, place.name)

    def _create(self, resource: Resource, place: Place, body: Json) -> Json | None:
        try:
            return self._api.create(resource, place.namespace, body)
        except ApiError as error:
            if error.status == 409 and error.maybe_applied:
                return None
            raise


def await_start(api: Api, namespace: str, name: str, container: str, timeout: float, cancel: Cancel) -> str | None:
    """What kept it from starting, if anything did."""
    deadline, obstacle = clock.monotonic() + timeout, "it is still pending"
    while True:
        pod = api.find(PODS, namespace, name)
        if pod is None or (cause := start_obstacle(pod, container)) is None:
            return None
        # A back-off says less than the error before it.
        if cause and not (cause.startswith("ImagePullBackOff") and "ErrImagePull" in obstacle):
            obstacle = cause
        if cause.startswith(PULL_ERRORS):
            deadline = min(deadline, clock.monotonic() + _PULL_TIMEOUT_SECONDS)
        if clock.monotonic() > deadline:
            return obstacle
        cancel.sleep(_POLL_SECONDS)


def termination_message_of(pod: Json) -> str:
    return str(state_of(pod, CONTAINER).get("terminated", {}).get("message", ""))


def exit_status_of(pod: Json) -> int | None:
    status: int | None = state_of(pod, CONTAINER).get("terminated", {}).get("exitCode")
    return status


def runs_with_step_pods(api: Api, namespace: str) -> list[str]:
    with ignoring(403):
        found = api.list(PODS, namespace, labels_of, labelSelector=f"{STEP_LABEL},{RUN_LABEL}").items
        return [each[RUN_LABEL] for each in found if re.fullmatch(RUN_ID, each[RUN_LABEL])]
    return []


def remove_step_pods(api: Api, namespace: str, run_id: str) -> Iterator[str]:
    if run_id not in runs_with_step_pods(api, namespace):
        return
    selector = f"{STEP_LABEL},{RUN_LABEL}={run_id}"
    for name in api.list(PODS, namespace, lambda pod: str(pod["metadata"]["name"]), labelSelector=selector).items:
        if name.startswith("krkn-plugins-"):
            _remove(api, namespace, name)
            yield name


def _remove(api: Api, namespace: str, name: str) -> None:
    # One that is still running gets its grace period, to lift its fault.
    exited = (pod := api.find(PODS, namespace, name)) and "terminated" in state_of(pod, CONTAINER)
    api.remove(PODS, namespace, name, {"gracePeriodSeconds": 0} if exited else {})
    with suppress(ApiError):  # There may be none, and the garbage collector removes it anyway.
        api.remove(SECRETS, namespace, name)
