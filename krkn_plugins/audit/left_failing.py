"""Names the pods that a trial may have left failing, when an audit ends before the app is healthy again."""

from collections.abc import Iterator
from dataclasses import dataclass

from krkn_plugins.audit.app import App
from krkn_plugins.audit.trial import Trial
from krkn_plugins.cluster.resources import PODS
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.coordination.failing_pods import LEFT_FAILING, NOT_SEEN_TO_RECOVER
from krkn_plugins.faults.base.context import Context
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Pod
from krkn_plugins.runtime.kube_events import post_event


@dataclass
class Unrecovered:
    trial: Trial
    hit: set[str]
    """The UIDs of its victims."""
    failing: bool
    """Whether the app was seen to fail once the fault was over."""


def report_left_failing(unrecovered: Unrecovered, app: App, context: Context) -> str:
    """Warns of each pod, and gives it an Event, which is how `stop` knows. Returns the words for the verdict."""
    title = unrecovered.trial.title
    if unrecovered.failing:
        reason, state, why = LEFT_FAILING, "may be left failing", f"the app still failed after the trial to {title}"
    else:
        reason, state, why = NOT_SEEN_TO_RECOVER, "was not seen to recover", f"the audit ended in the trial to {title}"
    pods = _suspects(unrecovered, app, context)
    for pod in pods:
        context.recorder.warn(f"{pod.target} {state}: {why}")
    try:
        for pod in pods:
            post_event(context, PODS, context.namespace, pod.target, reason, f"{state}: {why}")
    except ChaosError as error:
        context.recorder.warn(f"no Event tells of that, so `stop` cannot: {error}")
    return f"{', '.join(str(each.target) for each in pods) or unrecovered.trial.component.name} {state}"


def _suspects(unrecovered: Unrecovered, app: App, context: Context) -> list[Pod]:
    at_first = [pod for each in app.components.values() for pod in each.pods]
    try:
        pods = [each for each in ClusterView(context.api, context.namespace).pods() if each.live]
    except ChaosError:
        pods = at_first
    component = unrecovered.trial.component
    found = list(_likely(unrecovered, app, pods, {each.uid for each in at_first if not each.ready}))
    return found or [each for each in pods if each.owner == component.workload.as_owner]


def _likely(unrecovered: Unrecovered, app: App, pods: list[Pod], unready_at_first: set[str]) -> Iterator[Pod]:
    trial = unrecovered.trial
    # The requests do not show which of its callers' pods kept a dead connection.
    callers = {each.workload.as_owner for each in app.callers_of(trial.component) if not trial.dependency}
    owners = {each.workload.as_owner for each in app.components.values()}
    for pod in pods:
        turned_unready = pod.owner in owners and not pod.ready and pod.uid not in unready_at_first
        if pod.uid in unrecovered.hit or pod.owner in callers or turned_unready:
            yield pod
