"""Where only the nodes can read the registry, a short pod shows before the first fault that they can pull an image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from krkn_plugins.authoring.kind import Scenario
from krkn_plugins.base.tasks import in_parallel
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import CONFIG_MAPS, PODS, may
from krkn_plugins.cluster.rights import missing_rights
from krkn_plugins.faults.base.context import Context
from krkn_plugins.load.agent_manifest import CONTAINER
from krkn_plugins.load.own_pod import OwnPod
from krkn_plugins.middleware.load import Load
from krkn_plugins.model.errors import Cancelled, ChaosError
from krkn_plugins.model.image import AUDIT_KIND
from krkn_plugins.model.objects import Json
from krkn_plugins.model.options import RunnerName, RunOptions
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.workflow.resolved import Workflow
from krkn_plugins.workflow.runners.images import Images
from krkn_plugins.workflow.runners.pods import PULL_ERRORS, await_start

_RIGHTS = may(PODS, "create", "get", "delete") | may(CONFIG_MAPS, "create", "delete")
_AT_ONCE = 4


@dataclass(frozen=True)
class PullCheck:
    """Its pod gets the logins with which the step would pull the image."""

    image: str
    step: Scenario
    namespace: str
    service_account: str | None
    for_an_injector: bool = False

    def __str__(self) -> str:
        return f"before the first fault, a short-lived pod in {self.namespace} shows that nodes can pull {self.image}"


def pull_checks(
    runnables: Sequence[Scenario | Workflow], images: Images, options: RunOptions, api: Api
) -> list[PullCheck]:
    """One for each image that is left to the nodes, where the run may create its pod."""
    steps = [
        (step, each.namespace)
        for each in runnables
        for step in (each.experiments.values() if isinstance(each, Workflow) else [each])
    ]
    checks: dict[str, PullCheck] = {}
    for step, home in steps:
        if not isinstance(step, Scenario) or (len(steps) == 1 and _pulls_before_its_fault(step)):
            continue
        own, clients = images.left_to_the_nodes(step)
        wanted = [PullCheck(clients, step, step.namespace, options.agent_service_account)] if clients else []
        if own and options.runner is RunnerName.POD:
            wanted.append(PullCheck(own, step, home, options.service_account))
        elif own and step.spec.has_injector:
            wanted.append(PullCheck(own, step, step.namespace, None, not step.spec.reaches_beyond_namespace()))
        elif own:
            wanted.append(PullCheck(own, step, step.namespace, options.agent_service_account))
        for each in wanted:
            if each.image not in checks and not missing_rights(api, each.namespace, _RIGHTS):
                checks[each.image] = each
    return list(checks.values())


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
            spec["imagePullSecrets"] = _logins_of_pods(api, check.namespace)
        pod.create({"image": check.image, "command": ["true"]}, 1, {}, {}, 0, spec)
        obstacle = await_start(api, check.namespace, pod.name, CONTAINER, context.options.start_timeout, context.cancel)
        if obstacle and obstacle.startswith(PULL_ERRORS):
            result = Result(Verdict.FAILED, f"refused: the nodes cannot pull {check.image}: {obstacle}")
        elif obstacle:
            raise ChaosError(obstacle)
    except ChaosError as error:  # A full quota, say, tells nothing about the image, and an injector needs no pod.
        context.recorder.warn(f"it is not known whether the nodes can pull {check.image}: {error}")
    except Cancelled as error:
        result = Result(Verdict.ABORTED, f"kept from starting by {error}")
    finally:
        leftover = pod.remove(at_once=True)
    return Result(Verdict.DIRTY, leftover) if leftover else result


def _logins_of_pods(api: Api, namespace: str) -> list[Json]:
    """An injector is pulled with its target's, and the targets of a later step are not known yet."""
    of_each = api.list(PODS, namespace, lambda pod: pod["spec"].get("imagePullSecrets") or []).items
    names = {login.get("name") for logins in of_each for login in logins}
    return [{"name": name} for name in sorted(filter(None, names))]
