"""Runs steps where they belong: in this process, or in a backend's containers."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

from krkn_plugins.authoring.kind import Scenario
from krkn_plugins.base.event_log import Recorder
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.token_relay import relaying_token
from krkn_plugins.coordination.coordinator import RunCoordinator
from krkn_plugins.faults.base.context import Context
from krkn_plugins.model.errors import ChaosError, InputError, Unreachable
from krkn_plugins.model.events import Diagnosis, ImageUsed, ScenarioEnded, ScenarioStarted, Subject
from krkn_plugins.model.options import RunnerName, RunOptions
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.runtime.guards.rules import judge_unknown_action
from krkn_plugins.runtime.scenario import run_scenario
from krkn_plugins.workflow.resolved import ImageStep, Step
from krkn_plugins.workflow.runners.backend import Backend, Payload, Place
from krkn_plugins.workflow.runners.images import Images
from krkn_plugins.workflow.runners.leftovers import lift_after_step
from krkn_plugins.workflow.runners.step_image import Relay, secrets_of, step_payload

FOREIGN_WARNING = "minAvailable and undo cannot cover a third-party image, which has all the kubeconfig's rights"


class Runner:
    def __init__(
        self, api: Api, run_id: str, options: RunOptions, coordinator: RunCoordinator, images: Images, dry: bool
    ) -> None:
        self._api = api
        self._run_id = run_id
        self._options = options
        self._coordinator = coordinator
        self._dry = dry
        self._backend: Backend | None = None
        self._images = images
        self._payloads: dict[int, Payload] = {}

    def in_container(self, step: Step) -> bool:
        if isinstance(step, ImageStep):
            return not self._dry
        # A Pod is a write, which a dry run does not make.
        return self._options.runner is RunnerName.DOCKER or (self._options.runner is RunnerName.POD and not self._dry)

    def prepare(self, steps: Sequence[Step]) -> list[str]:
        """Fails before the first fault if any step could not be started. Returns its warnings."""
        problems: list[str] = []
        for scenario in (each for each in steps if isinstance(each, Scenario)):
            secrets_of(scenario)
            require_libraries(scenario, self._options)
            # A container checks again, and may reach what this process cannot.
            for middleware in scenario.middlewares:
                with suppress(Unreachable) if self.in_container(scenario) else nullcontext():
                    middleware.check_access()
            self._images.further_ones_of(scenario)
        for step in filter(self._images.is_needed, steps):
            image = self._images.of(step, pull=True)
            if self.in_container(step):
                self._backend = self._backend or self._open_backend()
            if isinstance(step, ImageStep):
                from krkn_plugins.workflow.runners.foreign import payload_of

                try:
                    self._payloads[id(step)] = payload_of(step, image.labels)
                except InputError as error:
                    problems += error.problems
        if problems:
            raise InputError(*problems)
        return self._images.warnings

    def run(self, step: Step, context: Context, step_id: str, adopt: bool = False) -> Result:
        """Records the step's events, from its start to its end."""
        if isinstance(step, Scenario) and self._images.is_needed(step) and self._images.of(step).digest:
            pinned = {"own_image": str(self._images.pinned(step))}
            context = replace(context, options=context.options.model_copy(update=pinned))
        if isinstance(step, Scenario) and (pins := self._images.further_ones_of(step)):
            context = replace(context, options=context.options.model_copy(update={"pinned_images": pins}))
        diagnosis = None
        if self.in_container(step):
            result, diagnosis = self._run_container(step, context, step_id, adopt)
        elif adopt:
            # To start it again could repeat its damage.
            result = Result(Verdict.FAILED, "it was running in the process that died, so its outcome is not known")
        elif isinstance(step, Scenario):
            return run_scenario(step, context, self._coordinator)
        else:
            context.recorder.record(ScenarioStarted("once", dry_run=True))
            self._judge_foreign(context)
            result = Result(Verdict.SKIPPED, f"dry run: {step.image} has none, so it was not started")
        if self.in_container(step):
            context.recorder.record(ImageUsed(str(self._images.pinned(step))))
        context.recorder.record(ScenarioEnded(*result, diagnosis=diagnosis))
        return result

    def discard(self, step: Step, recorder: Recorder, step_id: str) -> None:
        if self._backend and self.in_container(step):
            try:
                self._backend.remove(Place(recorder.subject.namespace, self._run_id, step_id, step.name))
            except ChaosError as error:
                recorder.warn(str(error))

    def _open_backend(self) -> Backend:
        if self._options.runner is RunnerName.POD:
            from krkn_plugins.workflow.runners.pods import PodBackend

            return PodBackend(self._api, self._options)
        from krkn_plugins.workflow.runners.containers import DockerBackend

        return DockerBackend(self._api.connection)

    def _run_container(
        self, step: Step, context: Context, step_id: str, adopt: bool
    ) -> tuple[Result, Diagnosis | None]:
        assert self._backend
        foreign, subject = isinstance(step, ImageStep), context.recorder.subject
        place = Place(_home(subject), self._run_id, step_id, step.name)
        image = self._images.of(step)
        if isinstance(step, Scenario):
            payload = step_payload(step, context, self._coordinator.policies, step_id)
        else:
            payload = self._payloads[id(step)]
        connection, hand_over = self._api.connection, partial(self._backend.replace_token, place)
        shares_expiring_login = bool(connection.renew and not self._options.service_account)
        gets_token = shares_expiring_login and not foreign
        relay = Relay(context, foreign, [*payload.secrets.values(), *self._api.connection.secrets()])
        try:
            if foreign:
                self._admit_foreign(context, adopt)
            if foreign and shares_expiring_login:
                context.recorder.warn("a third-party image gets the login as it is now, which may expire while it runs")
            context.recorder.note(f"{'adopts' if adopt else 'starts'} {place.name} from {self._images.pinned(step)}")
            if not adopt:
                context.cancel.check()
                token = connection.token().encode() if gets_token else b""
                self._backend.start(place, image, replace(payload, token=token), foreign)
            with relaying_token(connection, hand_over, context.recorder.warn) if gets_token else nullcontext():
                exit_status = self._backend.follow(place, relay.on_line, context.cancel)
            result, has_exited = relay.result(exit_status), exit_status is not None
        except Exception as error:
            result, has_exited = Result.of_error(error), False
            # It may be running unseen. Removal signals it, so it lifts its own fault.
            self.discard(step, Recorder(context.recorder.log, subject.workflow or subject), step_id)
        if (
            isinstance(step, Scenario)
            and self._coordinator.writes_in(step.namespace)
            and not (relay.ended_clean and has_exited)
        ):
            result = lift_after_step(step_id, context, result, relay, has_exited)
        return result, relay.diagnosis

    def _admit_foreign(self, context: Context, adopt: bool) -> None:
        context.recorder.record(ScenarioStarted("once", dry_run=False))
        context.recorder.warn(FOREIGN_WARNING)
        if not adopt:
            self._judge_foreign(context)

    def _judge_foreign(self, context: Context) -> None:
        guarded = self._coordinator.is_guarded(context.namespace)
        for audit in judge_unknown_action(self._api, context.namespace, self._coordinator.policies, guarded):
            context.recorder.warn(f"audit: {audit}")


def require_libraries(scenario: Scenario, options: RunOptions) -> None:
    """Those of a load that is sent from where its step runs."""
    if not scenario.middlewares:  # It starts sooner without the import.
        return
    from krkn_plugins.middleware.load import Load

    for load in (each for each in scenario.middlewares if isinstance(each, Load) and not each.starts_pods):
        if client := load.client_type:
            client.require_library(options.in_containers)


def _home(subject: Subject) -> str:
    return (subject.workflow or subject).namespace
