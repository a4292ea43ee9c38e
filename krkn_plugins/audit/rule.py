"""What a rule is, and how rules are found: the files of `rules`, and other packages' entry points."""

import json
import pkgutil
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.metadata import entry_points
from typing import ClassVar, NamedTuple

from krkn_plugins.audit import rules
from krkn_plugins.audit.app import App, Dependency
from krkn_plugins.audit.component import Component, seconds_to_fail
from krkn_plugins.audit.outcome import Outcome
from krkn_plugins.audit.spec_signs import words_of
from krkn_plugins.audit.trial import LONGEST_HOLD, PATIENCE_SECONDS, PROBE_SLACK_SECONDS, Trial, cut
from krkn_plugins.load.checks import Limits
from krkn_plugins.model.errors import InputError, load_installed
from krkn_plugins.model.objects import Json, Pod

ENTRY_POINT_GROUP = "krkn_plugins.rules"
_MOST_SLOW_STEPS = 3


class NotTried(Exception):
    """Its message is the reason."""


class Unprovable(NotTried):
    """No trial could show it, whatever the audit is allowed. So it stays suspected, and does not prevent a pass."""


class Fix(NamedTuple):
    advice: str
    command: str | None = None


@dataclass(frozen=True)
class Suspicion:
    component: Component
    sign: str | None = None
    """What in the spec points to it. Without one, it is listed only once it has been tried."""
    dependency: Dependency | None = None
    container: str | None = field(default=None, kw_only=True)
    """The name of the one that it is about. A saved proof keeps it, for when the sign has gone."""

    @property
    def callee(self) -> str:
        return self.dependency.callee if self.dependency else ""


class Rule(ABC):
    name: ClassVar[str]
    title: ClassVar[str] = ""
    """The weakness in a few plain words, to follow "It proved"."""
    severity: ClassVar[int]
    """From 1 to 10, which is the worst."""
    needs_load: ClassVar[bool] = True
    may_prove_without_load: ClassVar[bool] = False
    """Its trial then runs even where no load reaches, though only a load can clear it."""
    needs_writes: ClassVar[bool] = False
    """It applies only if the audit has a journey with `writes`."""
    retests: ClassVar[int] = 0
    """With 1, a retest runs its trial even on a fixed spec. With more, any audit tries that often, against chance."""
    limits: ClassVar[Limits | Json | None] = None
    """Those of a load that say the same as its judgement, if any can. A saved proof is then an ordinary scenario."""
    stuck_caller_limits: ClassVar[Limits | None] = None
    """With these, an eviction of a dependency proves it too if the caller gets stuck. They are that proof's limits."""

    def __init__(self, app: App, run: Callable[[Trial], Outcome]) -> None:
        """`run` starts a trial that the plan lists."""
        self.app = app
        self.run = run

    @abstractmethod
    def suspect(self, component: Component) -> Iterator[Suspicion]: ...

    @abstractmethod
    def trial(self, suspicion: Suspicion) -> Trial:
        """The smallest fault that could show it. It may raise NotTried."""

    @abstractmethod
    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        """The evidence, if it is proved. It may raise NotTried."""

    @abstractmethod
    def fix(self, suspicion: Suspicion) -> Fix: ...

    def is_certain(self, suspicion: Suspicion, trial: Trial, outcome: Outcome) -> bool:
        """Is asked while the fault holds. The trial ends early once all of its rules say so."""
        return False

    def needs_confirmation(self, suspicion: Suspicion, outcome: Outcome) -> bool:
        """Whether evidence from this outcome has to wait for the further trials."""
        return True

    def further_trials(self, suspicion: Suspicion) -> Sequence[Trial]:
        """They run only if `judge` finds evidence, and `confirm` then decides."""
        return ()

    def confirm(self, suspicion: Suspicion, outcome: Outcome, further: Sequence[Outcome]) -> str | None:
        return self.judge(suspicion, outcome)

    def why_void(self, outcome: Outcome) -> str | None:
        return outcome.why_void

    def kubectl(self, *arguments: object) -> str:
        """Where the context has no known name, kubectl refuses the command until the user gives one."""
        place = ["--context", self.app.context or "YOUR_CONTEXT", "-n", self.app.namespace]
        return shlex.join(["kubectl", *place, *map(str, arguments)])

    def patch(self, kind: str, name: str, spec: Json) -> str:
        return self.kubectl("patch", kind.lower(), name, "-p", json.dumps({"spec": spec}, separators=(",", ":")))

    def patch_pod(self, component: Component, container: Json | None = None, **pod_spec: object) -> str | None:
        """None if the rollout that it starts could do harm."""
        if not _rolls_safely(component):
            return None
        own = {"containers": [{"name": component.container["name"], **container}]} if container else {}
        return self.patch(component.kind, component.name, {"template": {"spec": own | pod_spec}})

    def http_check(self, component: Component) -> Json | None:
        """A request that was seen to succeed, and that calls no dependency as far as is known."""
        calls_nothing = component.watched and not any(each.seen_on for each in self.app.dependencies_of(component))
        fit = [each for each in component.answers if each.is_health_check or calls_nothing]
        if not (answer := max(fit, key=lambda each: each.is_health_check, default=None)):
            return None
        # The kubelet would name the pod's address, which a server may refuse.
        request = {"path": answer.path, "port": answer.port, "httpHeaders": [{"name": "Host", "value": answer.host}]}
        return {"httpGet": request, "periodSeconds": 2, "timeoutSeconds": 2}

    def open_port(self, component: Component) -> int | str | None:
        """One that a probe asks now, or that was seen to answer. A Service may lead to a port that nothing opens."""
        for name in ("livenessProbe", "readinessProbe", "startupProbe"):
            probe = component.container.get(name, {})
            asked = probe.get("httpGet") or probe.get("grpc") or probe.get("tcpSocket") or {}
            if "port" in asked and "host" not in asked:
                port: int | str = asked["port"]
                return port
        return next((each.port for each in component.answers), None)


def _rolls_safely(component: Component) -> bool:
    if component.loss_breaks_the_app:
        return False
    if component.may_keep_state:
        # A Deployment's old and new pod would share one volume.
        is_kept = component.kind == "StatefulSet" and not component.loses_state_with_a_pod
        return is_kept and component.left_in_a_rollout >= component.majority
    return component.left_in_a_rollout > 0


class BudgetRule(Rule):
    """One that the spec and the dry run of an eviction settle, so that it needs no fault."""

    needs_load = False

    def pod_to_ask(self, component: Component) -> Pod:
        return next(each for each in component.pods if not each.opts_out)

    @abstractmethod
    def settle(self, suspicion: Suspicion, refusal: str | None) -> str | None:
        """The evidence, if it is proved."""

    def trial(self, suspicion: Suspicion) -> Trial:
        raise NotTried("it needs no fault")

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        raise NotTried("it needs no fault")


class DependencyRule(Rule):
    """One that is tried on each dependency of a workload."""

    only_optional: ClassVar[bool] = False
    """Whether it is about those that the app is meant to work without."""

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        for each in self.app.dependencies_of(component):
            if self.applies(component, each):
                yield Suspicion(component, self.sign(component, each), each)

    def applies(self, component: Component, dependency: Dependency) -> bool:
        return (
            not self.only_optional or dependency.callee in self.app.optional or dependency.service in self.app.optional
        )

    def sign(self, component: Component, dependency: Dependency) -> str | None:
        return None

    def cut(self, suspicion: Suspicion) -> Trial:
        """A journey's step may hang only after earlier ones have run out of their own time."""
        trial = cut(*self.parts(suspicion))
        return replace(trial, hold=max(trial.hold, min(self.app.most_steps, _MOST_SLOW_STEPS) * PATIENCE_SECONDS))

    def require_every_step(self, suspicion: Suspicion, outcome: Outcome, seconds: float) -> None:
        """Of the journeys that began in the fault's first seconds. A step with `within` does not count."""
        began = (each for each in outcome.record.slices if outcome.start <= each.at < outcome.start + seconds)
        sent = {name for each in began for name in each.steps}
        for entry in self.trial(suspicion).entries_in(self.app):
            for name in entry.steps:
                if sent and name not in sent:
                    advice = "audit it with a journey in which it needs no step that fails, or with more replicas"
                    raise NotTried(f"the journeys failed before the step {name}; {advice}")

    def cut_until_it_fails(self, suspicion: Suspicion, probe: str) -> Trial:
        trial = self.cut(suspicion)
        if seconds_to_fail(suspicion.component.container[probe]) > trial.hold:
            raise NotTried(f"its probe takes over {LONGEST_HOLD}s to fail")
        return trial

    @staticmethod
    def parts(suspicion: Suspicion) -> tuple[Component, Dependency]:
        assert suspicion.dependency
        return suspicion.component, suspicion.dependency


class ProbeRule(DependencyRule):
    """One that finds a dependency in a probe."""

    needs_load = False
    probe: ClassVar[str]
    """`Liveness` or `Readiness`, as the kubelet's Events have it."""

    @abstractmethod
    def has_acted(self, outcome: Outcome) -> bool:
        """Whether the kubelet has done something to the pod after which there is no more to see."""

    def applies(self, component: Component, dependency: Dependency) -> bool:
        return bool(component.asking_probe(self._field))

    def sign(self, component: Component, dependency: Dependency) -> str | None:
        is_named = (dependency.service or dependency.callee) in words_of(component.container[self._field])
        return f"the command of its {self.probe.lower()} probe names {dependency.callee}" if is_named else None

    def trial(self, suspicion: Suspicion) -> Trial:
        return self.cut_until_it_fails(suspicion, self._field)

    def is_certain(self, suspicion: Suspicion, trial: Trial, outcome: Outcome) -> bool:
        longest = seconds_to_fail(suspicion.component.container[self._field]) + PROBE_SLACK_SECONDS
        has_failed = not trial.has_load and outcome.probe_failed_at(self.probe)
        return bool(has_failed) or self.has_acted(outcome) or outcome.end - outcome.start >= longest

    def needs_confirmation(self, suspicion: Suspicion, outcome: Outcome) -> bool:
        """Requests that wait for the dependency can take every worker, and then any probe times out."""
        timeout = suspicion.component.container[self._field].get("timeoutSeconds", 1)
        return any((each["p99"] or 0) >= timeout / 2 for each in outcome.slices(outcome.start, outcome.end))

    def further_trials(self, suspicion: Suspicion) -> Sequence[Trial]:
        trial = self.trial(suspicion)
        return [replace(trial, title=f"{trial.title}, with no load", has_load=False)]

    def confirm(self, suspicion: Suspicion, outcome: Outcome, further: Sequence[Outcome]) -> str | None:
        [idle] = further
        if not idle.hit:
            raise NotTried(f"requests may have kept the probe waiting, and without them {idle.why_void}")
        return self.judge(suspicion, outcome) if idle.probe_failed_at(self.probe) or self.has_acted(idle) else None

    @property
    def _field(self) -> str:
        return f"{self.probe.lower()}Probe"


def all_rules() -> list[type[Rule]]:
    """The worst first."""
    modules = [import_module(f"{rules.__name__}.{each.name}") for each in pkgutil.iter_modules(rules.__path__)]
    found = [each for module in modules for each in vars(module).values() if _is_rule(each)]
    for point in entry_points(group=ENTRY_POINT_GROUP):
        named = f"{point.name} ({point.value})"
        found.append(load_installed(f"rule {named}", point.load))
        if not _is_rule(found[-1]):
            raise InputError(f"the entry point {named} should be a Rule with a name and a severity")
    return sorted(set(found), key=lambda each: (-each.severity, each.name))


def name_of_the_stuck_caller_rule() -> str:
    return next(each.name for each in all_rules() if each.stuck_caller_limits)


def _is_rule(found: object) -> bool:
    return isinstance(found, type) and issubclass(found, Rule) and hasattr(found, "name") and hasattr(found, "severity")
