"""Where only the nodes can read the registry, a short pod shows before the first fault that they can pull an image."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from random import Random

from krkn_plugins.authoring.kind import Scenario
from krkn_plugins.base.tasks import in_parallel
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import CONFIG_MAPS, PODS, may
from krkn_plugins.cluster.rights import missing_rights
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.coordination.coordinator import Namespaces
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.base.pod_action import PodAction
from krkn_plugins.load.agent_manifest import CONTAINER
from krkn_plugins.load.own_pod import OwnPod
from krkn_plugins.middleware.load import Load
from krkn_plugins.model.errors import Cancelled, ChaosError
from krkn_plugins.model.image import AUDIT_KIND
from krkn_plugins.model.objects import Json, Pod
from krkn_plugins.model.options import RunnerName, RunOptions
from krkn_plugins.model.policy import Policy
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.model.words import some
from krkn_plugins.runtime.guards.rules import denials_of_namespace
from krkn_plugins.workflow.resolved import Workflow
from krkn_plugins.workflow.runners.images import Images
from krkn_plugins.workflow.runners.pods import PULL_ERRORS, await_start

_RIGHTS = may(PODS, "create", "get", "delete") | may(CONFIG_MAPS, "create", "delete")
_AT_ONCE = 4


@dataclass(frozen=True)
class PullCheck:
    """Its pod gets the logins with which the step would pull the image."""

    image: str
    step: Scenario = field(compare=False)
    namespace: str
    service_account: str | None
    for_an_injector: bool = False
    logins: tuple[str, ...] = ()

    def __str__(self) -> str:
        what = f"{self.image} with {', '.join(self.logins)}" if self.logins else self.image
        return f"before the first fault, a short-lived pod in {self.namespace} shows that nodes can pull {what}"


def pull_checks(
    runnables: Sequence[Scenario | Workflow],
    policies: Sequence[Policy],
    places: Namespaces,
    images: Images,
    options: RunOptions,
    api: Api,
) -> tuple[list[PullCheck], list[str]]:
    """One for each image that is left to the nodes, in each namespace and with each set of logins; and warnings."""
    steps = [
        (step, each.namespace)
        for each in runnables
        for step in (each.experiments.values() if isinstance(each, Workflow) else [each])
    ]
    checks: list[PullCheck] = []
    warnings: list[str] = []
    lacking_in = cache(lambda namespace: missing_rights(api, namespace, _RIGHTS))
    for step, home in steps:
        if not isinstance(step, Scenario) or (len(steps) == 1 and _pulls_before_its_fault(step)):
            continue
        for check in _wanted_by(step, home, images, options):
            if (namespace := check.namespace) not in places.leased:  # Its pod is recorded, which needs the Lease.
                continue
            try:
                if denials := denials_of_namespace(api, namespace, step, policies, namespace in places.guarded):
                    raise ChaosError(some(denials, 3))
                if lacking := lacking_in(namespace):
                    raise ChaosError(f"the check needs the right to {some(lacking, 3)}")
                if check.for_an_injector:
                    checks += (replace(check, logins=each) for each in _logins_of_targets(api, step))
                else:
                    checks.append(check)
            except ChaosError as error:
                warnings.append(_not_known(check, error))
    return list(dict.fromkeys(checks)), list(dict.fromkeys(warnings))


def _wanted_by(step: Scenario, home: str, images: Images, options: RunOptions) -> Iterator[PullCheck]:
    own, clients = images.left_to_the_nodes(step)
    if clients:
        yield PullCheck(clients, step, step.namespace, options.agent_service_account)
    if own and options.runner is RunnerName.POD:
        yield PullCheck(own, step, home, options.service_account)
    elif own and not step.spec.paused:
        if step.spec.has_injector:
            yield PullCheck(own, step, step.namespace, None, not step.spec.reaches_beyond_namespace())
        else:
            yield PullCheck(own, step, step.namespace, options.agent_service_account)


def _not_known(check: PullCheck, error: ChaosError) -> str:
    return f"it is not known whether the nodes can pull {check.image}: {error}"


def _pulls_before_its_fault(step: Scenario) -> bool:
    """A load starts before the fault. A probe may come after it, and an audit has many faults."""
    return step.kind != AUDIT_KIND and all(isinstance(each, Load) for each in step.middlewares if each.starts_pods)


def run_pull_checks(checks: Sequence[PullCheck], context: Context) -> Result | None:
    """The result with which the run must end, if there is one."""
    results = list(filter(None, in_parallel(lambda each: _run(each, context), checks, _AT_ONCE)))
    dirty = (each for each in results if each.verdict is Verdict.DIRTY)
    return next(dirty, results[0] if results else None)


def _run(check: PullCheck, context: Context) -> Result | None:
    api, result = context.api, None
    subject = replace(context.recorder.subject, namespace=check.namespace)
    pod = OwnPod(replace(context, recorder=replace(context.recorder, subject=subject)), f"to pull {check.image}")
    try:
        spec: Json = {"serviceAccountName": check.service_account}
        if check.for_an_injector:
            spec["imagePullSecrets"] = [{"name": name} for name in check.logins]
        # With a grace period, it could not be deleted until the kubelet had finished pulling.
        pod.create({"image": check.image, "command": ["true"]}, 0, {}, {}, 0, spec)
        obstacle = await_start(api, check.namespace, pod.name, CONTAINER, context.options.start_timeout, context.cancel)
        if obstacle and obstacle.startswith(PULL_ERRORS):
            result = Result(Verdict.FAILED, f"refused: the nodes cannot pull {check.image}: {obstacle}")
        elif obstacle:
            raise ChaosError(obstacle)
    except ChaosError as error:  # A full quota, say, tells nothing about the image, and an injector needs no pod.
        context.recorder.warn(_not_known(check, error))
    except Cancelled as error:
        result = Result(Verdict.ABORTED, f"kept from starting by {error}")
    finally:
        leftover = pod.remove(at_once=False)
    return Result(Verdict.DIRTY, leftover) if leftover else result


def _logins_of_targets(api: Api, step: Scenario) -> list[tuple[str, ...]]:
    """An injector is pulled with its target's. If nothing matches yet, any login of the namespace may be the one."""

    def logins_by_name(pod: Json) -> tuple[str, set[str]]:
        given = pod["spec"].get("imagePullSecrets") or []
        return pod["metadata"]["name"], {each["name"] for each in given if each.get("name")}

    matched: list[Pod] = []
    with suppress(ChaosError):  # An earlier step may make what this one lacks.
        actions = step.spec.plan(ClusterView(api, step.namespace, fail_closed=False), Random(0)).actions
        matched = [each.pod for each in actions if isinstance(each, PodAction) and not each.obstacle]
    logins = dict(api.list(PODS, step.namespace, logins_by_name).items)
    of_targets = [logins[pod.name] for pod in matched if pod.name in logins and not pod.opts_out]
    return sorted({tuple(sorted(each)) for each in of_targets or [set[str]().union(*logins.values())]})
