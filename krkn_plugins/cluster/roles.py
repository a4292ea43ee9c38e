"""Reads which pods of a store are its primary and its replicas: from labels, from a Service, or from the store."""

from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto

from krkn_plugins.base.tasks import in_parallel
from krkn_plugins.cluster.resources import POD_EXEC, PODS, SERVICES, Permission, may, may_need
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Pod
from krkn_plugins.model.pod_details import PodDetails
from krkn_plugins.model.roles import Role, Roles, by_labels, by_services, may_be_fixed, questions_for
from krkn_plugins.model.words import some

_AT_ONCE = 8
_ANSWER_SECONDS = 5


class Source(Enum):
    LABELS = auto()
    SERVICE = auto()
    STORE = auto()


def role_permissions() -> set[Permission]:
    return may(PODS, "list") | may(SERVICES, "list") | may_need(POD_EXEC, "get", "create")


def with_siblings(pods: Sequence[Pod], view: ClusterView) -> list[Pod]:
    """These, and the other live pods of their workloads."""
    names, owners = {pod.name for pod in pods}, {pod.owner for pod in pods if pod.owner}
    return [pod for pod in view.pods() if pod.live and (pod.name in names or pod.owner in owners)]


def find_roles(pods: Sequence[Pod], view: ClusterView, may_ask: bool = True) -> tuple[Source, Roles]:
    """From the first source that knows. There are no roles if none does."""
    if (labelled := by_labels(pods)) and not may_be_fixed(labelled, pods):
        return Source.LABELS, labelled
    if not labelled and (selected := read_roles(Source.SERVICE, pods, view)):
        return Source.SERVICE, selected
    if may_ask and (said := read_roles(Source.STORE, pods, view)):
        return Source.STORE, said
    return Source.LABELS, labelled


def read_roles(source: Source, pods: Sequence[Pod], view: ClusterView) -> Roles:
    if source is Source.LABELS:
        return by_labels(pods)
    if source is Source.SERVICE:
        return by_services(pods, view.objects(SERVICES))
    running = view.details([pod for pod in pods if pod.phase == "Running"])
    said = in_parallel(lambda each: _ask(each, view), running, _AT_ONCE)
    return {each.pod.name: role for each, role in zip(running, said, strict=True) if role}


def with_role(role: Role, pods: Sequence[Pod], view: ClusterView) -> list[Pod]:
    _, roles = find_roles(with_siblings(pods, view), view)
    if pods and not roles:
        raise no_roles(pods)
    return [pod for pod in pods if roles.get(pod.name) is role]


def no_roles(pods: Sequence[Pod]) -> ChaosError:
    ways = "no label or Service says so, and no store answered `redis-cli`, `psql` or `mysql` there through pods/exec"
    advice = "keep the label role=primary on it"
    return ChaosError(f"cannot tell which of {some(pod.name for pod in pods)} is the primary: {ways}; {advice}")


def _ask(pod: PodDetails, view: ClusterView) -> Role | None:
    for container, command, answers in questions_for(pod.spec):
        with suppress(ChaosError):
            words = view.output_of(pod.pod, container, command, _ANSWER_SECONDS).split()
            if words and words[0] in answers:
                return answers[words[0]]
    return None
