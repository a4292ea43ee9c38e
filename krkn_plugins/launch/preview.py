"""What a run would do now. It only reads."""

import secrets
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field

from krkn_plugins.authoring.peer_kind import PeerKind
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.coordination.stop_signal import stop_reason
from krkn_plugins.documents.bundle import Bundle
from krkn_plugins.faults.in_pod.inject import Inject
from krkn_plugins.launch.checks import held_without_workflow, home_of_pull_secret, needs_of
from krkn_plugins.launch.clashes import find_clashes
from krkn_plugins.launch.named_cluster import refuse_other_cluster
from krkn_plugins.launch.spreading import spread
from krkn_plugins.model.errors import ChaosError, NotInRegistry
from krkn_plugins.model.options import RunnerName, RunOptions
from krkn_plugins.model.pod_state import PULL_SECRET_ADVICE
from krkn_plugins.model.words import some
from krkn_plugins.runtime.guards.decision import Guards, ScenarioState
from krkn_plugins.runtime.guards.rules import judge_unknown_action, read_rules
from krkn_plugins.runtime.guards.together import decide_together
from krkn_plugins.workflow.resolved import ImageStep, Step, Workflow, seed_of_step
from krkn_plugins.workflow.runners.images import Images
from krkn_plugins.workflow.runners.pull_check import pull_checks
from krkn_plugins.workflow.runners.runner import FOREIGN_WARNING, require_libraries


@dataclass(frozen=True)
class Victim:
    kind: str
    name: str
    action: str
    irreversible: bool
    namespace: str | None = None
    """If it is not the step's."""


@dataclass
class StepPreview:
    step: str | None
    kind: str
    name: str
    namespace: str
    matches: list[str] = field(default_factory=list)
    victims: list[Victim] = field(default_factory=list)
    guards: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    traffic: str | None = None
    """Of a network or HTTP fault."""


@dataclass(frozen=True)
class Preview:
    seed: int
    steps: list[StepPreview]
    missing_permissions: list[str]
    problems: list[str]
    warnings: list[str]

    @property
    def would_start(self) -> bool:
        return not (self.missing_permissions or self.problems or any(step.problems for step in self.steps))


def preview(bundle: Bundle, options: RunOptions, api: Api) -> Preview:
    refuse_other_cluster(bundle, api.connection)
    seed = secrets.randbits(32) if options.seed is None else options.seed
    needs = needs_of(bundle := spread(bundle, options, api, seed), options)
    missing, problems = needs.missing_rights(api), [*needs.missing_flags(), *held_without_workflow(bundle, options)]
    problems += find_clashes(bundle, options, api, seed)
    for namespace in needs.namespaces:
        try:
            if reason := stop_reason(api, namespace, fail_closed=namespace in needs.guarded):
                problems.append(f"blocked by {reason}")
        except ChaosError as error:
            problems.append(str(error))
    images = Images(api, options, home_of_pull_secret(bundle, options), {})
    steps, shown_for = [], {}
    for step, scenario, step_seed, step_options in _steps(bundle, seed, options):
        steps.append(shown := StepPreview(step, scenario.subject.kind, scenario.name, scenario.namespace))
        shown_for[id(scenario)] = shown
        try:
            if isinstance(scenario, ImageStep):
                _fill_foreign(shown, scenario, images)
                audits = judge_unknown_action(api, scenario.namespace, bundle.policies, fail_closed=False)
                shown.guards += (f"audit: {each}" for each in audits)
            elif scenario.spec.paused:
                shown.guards.append("it is paused")
            else:
                require_libraries(scenario, options)
                if options.repository and (images.is_needed(scenario) or scenario.runs_its_image):
                    # A Docker engine may have an image that no registry has.
                    needs_registry = options.runner is RunnerName.POD or options.verify_key or scenario.runs_its_image
                    with nullcontext() if needs_registry else suppress(NotInRegistry):
                        images.of(scenario)
                images.further_ones_of(scenario)
                as_dry_run = step_options.model_copy(update={"dry_run": True})
                view = ClusterView(
                    api, scenario.namespace, fail_closed=False, system_too=options.allow_system_namespaces
                )
                _fill(shown, Guards(scenario, as_dry_run, ScenarioState.of(scenario, step_seed)), bundle, view, api)
                if options.repository and scenario.spec.has_injector and images.needs_login(scenario):
                    shown.guards += _without_pull_secret(shown, view)
        except ChaosError as error:
            shown.problems.append(str(error))
    checks, unchecked = pull_checks(bundle.runnables, bundle.policies, needs.places, images, options, api)
    for check in checks:
        shown_for[id(check.step)].guards.append(str(check))
    return Preview(seed, steps, missing, problems, [*bundle.warnings, *bundle.left_out, *images.warnings, *unchecked])


def _steps(bundle: Bundle, seed: int, options: RunOptions) -> Iterator[tuple[str | None, Step, int, RunOptions]]:
    for each in bundle.runnables:
        if isinstance(each, Workflow):
            yield from (
                (step, scenario, seed_of_step(seed, each.draw_key_of(step)), each.step_options(options, None))
                for step, scenario in each.experiments.items()
            )
        else:
            yield None, each, seed, options


def _fill(shown: StepPreview, guards: Guards, bundle: Bundle, view: ClusterView, api: Api) -> None:
    scenario = guards.scenario
    # A guard that may not be read is already listed among the missing permissions.
    rules = read_rules(api, scenario, bundle.policies, fail_closed=False)
    decision = decide_together(guards, scenario.spec.plan(view, guards.state.rng), view, rules, api.now())
    shown.matches = sorted(str(action.target) for action in decision.plan.actions)
    shown.victims = [
        Victim(each.target.kind, each.target.name, each.verb, each.irreversible, each.namespace)
        for each in decision.allowed
    ]
    shown.traffic = scenario.spec.traffic if isinstance(scenario.spec, PeerKind) else None
    shown.guards = [*decision.held_back, *decision.warnings]
    if scenario.starts_pods:
        shown.guards.append("it also starts a short-lived pod, from which requests leave")
    shown.guards += (line for each in scenario.middlewares for line in each.plan_lines())
    for image in scenario.foreign_images:
        shown.guards.append(f"that pod runs a command in {image}, with no access to the API server")
        shown.guards += (f"audit: {each}" for each in judge_unknown_action(api, view.namespace, bundle.policies, False))
    needed = {name for each in decision.allowed if isinstance(each, Inject) for name in each.capabilities}
    if needed and view.admission.assigned_user:
        wanted = f"root and {', '.join(sorted(needed))}"
        shown.guards.append(f"OpenShift refuses the injector unless a security context constraint allows {wanted}")
    shown.problems = [f"refused: {each}" for each in decision.denials]
    for namespace in sorted(decision.namespaces - {scenario.namespace}):
        if reason := stop_reason(api, namespace, fail_closed=True):
            shown.problems.append(f"blocked by {reason}")
    if not (shown.matches or decision.held_back or decision.warnings or scenario.spec.only_reads):
        shown.problems.append("no target: nothing live matches")


def _without_pull_secret(shown: StepPreview, view: ClusterView) -> list[str]:
    drawn = [pod for pod in view.pods() if any(pod.name == each.name for each in shown.victims)]
    lacking = [str(each.pod.target) for each in view.details(drawn) if not each.spec.get("imagePullSecrets")]
    unless = f"the registry wants a login, and {some(lacking)} has none; unless the node has one, {PULL_SECRET_ADVICE}"
    return [unless] if lacking else []


def _fill_foreign(shown: StepPreview, step: ImageStep, images: Images) -> None:
    from krkn_plugins.workflow.runners.foreign import payload_of

    shown.guards = [FOREIGN_WARNING]
    payload_of(step, images.of(step).labels)
    shown.victims = [Victim("Image", str(images.pinned(step)), "start", irreversible=True)]
