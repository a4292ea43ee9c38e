"""The rules that the cluster sets for a namespace: its opt-out, and policies. Read afresh at each tick."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from krkn_plugins.authoring.kind import Scenario
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import NAMESPACES, POLICIES
from krkn_plugins.cluster.transport import ignoring
from krkn_plugins.model.admission import Admission
from krkn_plugins.model.errors import ChaosError, InputError
from krkn_plugins.model.objects import OPT_OUT_ANNOTATION, Json, opts_out
from krkn_plugins.model.policy import POLICY_KIND, Enforcement, Impact, Policy, PolicySpec, TimeWindows
from krkn_plugins.model.spec import parse
from krkn_plugins.model.words import some


@dataclass(frozen=True)
class Rules:
    policies: Sequence[Policy]
    namespace_opts_out: bool
    pod_security: str = ""

    def judge(self, impact: Impact) -> tuple[list[str], list[str]]:
        """The denials, and the breaches of policies that only audit."""
        found: dict[Enforcement, list[str]] = {each: [] for each in Enforcement}
        if self.namespace_opts_out:
            found[Enforcement.ENFORCE].append(f"the namespace {impact.namespace} opts out with {OPT_OUT_ANNOTATION}")
        for policy in self.policies:
            found[policy.spec.enforcement] += policy.breaches(impact)
        return found[Enforcement.ENFORCE], found[Enforcement.AUDIT]

    def max_duration(self, impact: Impact) -> float | None:
        specs = (each.spec for each in self.policies if each.spec.enforcement is Enforcement.ENFORCE)
        limits = (each.action_limits.max_duration for each in specs if each.scope.covers(impact))
        return min((each for each in limits if each is not None), default=None)


def read_rules(api: Api, scenario: Scenario, from_files: Sequence[Policy], fail_closed: bool) -> Rules:
    if scenario.spec.only_reads:
        return Rules((), namespace_opts_out=False)
    return _read(api, scenario.namespace, from_files, fail_closed)


def refuse_closed_namespace(api: Api, scenario: Scenario, from_files: Sequence[Policy], fail_closed: bool) -> None:
    """Where no fault could be allowed, no pod may be started and no request sent for one."""
    rules = read_rules(api, scenario, from_files, fail_closed)
    impact = Impact(scenario.namespace, scenario.labels, scenario.kind, (), (), (), api.now(), 0)
    # A window may open before the fault is due.
    timeless = [
        replace(each, spec=each.spec.model_copy(update={"time_windows": TimeWindows()})) for each in rules.policies
    ]
    if denials := replace(rules, policies=timeless).judge(impact)[0]:
        raise ChaosError(f"refused: {some(denials, 3)}")


def denials_of_namespace(
    api: Api, namespace: str, scenario: Scenario, from_files: Sequence[Policy], fail_closed: bool
) -> list[str]:
    """Why no pod may be started there for the scenario right now."""
    impact = Impact(namespace, scenario.labels, scenario.kind, (), (), (), api.now(), 0)
    return _read(api, namespace, from_files, fail_closed).judge(impact)[0]


def judge_unknown_action(api: Api, namespace: str, from_files: Sequence[Policy], fail_closed: bool) -> list[str]:
    """For a foreign image: only the rules that need no targets. Raises a refusal, and returns the audits."""
    rules = _read(api, namespace, from_files, fail_closed)
    denials, audits = rules.judge(Impact(namespace, {}, "Image", ("image",), (), (), api.now(), 0))
    if denials:
        raise ChaosError(f"refused: {some(denials, 3)}")
    return audits


def _read(api: Api, namespace: str, from_files: Sequence[Policy], fail_closed: bool) -> Rules:
    policies, metadata = list(from_files), {}
    with ignoring(403, unless=fail_closed):
        metadata = api.get(NAMESPACES, None, namespace)["metadata"]
    for resource in POLICIES:
        with ignoring(403, unless=fail_closed):
            if api.serves(resource):
                policies += api.list(resource, None, _policy).items
    return Rules(policies, opts_out(metadata), Admission.of(metadata).pod_security)


def _policy(stored: Json) -> Policy:
    name = "/".join(filter(None, (stored["metadata"].get("namespace"), stored["metadata"]["name"])))
    try:
        return Policy(name, parse(PolicySpec, stored.get("spec"), lambda path: ".".join(map(str, ("spec", *path)))))
    except InputError as error:
        raise ChaosError(f"the cluster's {POLICY_KIND} {name} cannot be read: {error.problems[0]}") from None
