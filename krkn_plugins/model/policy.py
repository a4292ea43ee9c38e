"""ChaosPlane's BlastRadiusPolicy, judged against what a tick would really touch."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field

from krkn_plugins.model.cron import Cron, known_zone
from krkn_plugins.model.objects import Json, Touched
from krkn_plugins.model.selectors import Selector
from krkn_plugins.model.spec import Choice, Spec
from krkn_plugins.model.values import Duration, PositiveDuration
from krkn_plugins.model.words import folded

POLICY_KIND = "BlastRadiusPolicy"
_UNBOUNDED = "a fault that is held until the end of a workflow with no `timeout`"


@dataclass(frozen=True)
class GroupImpact:
    """How many of a group, such as a workload's pods, a tick hits."""

    group: str
    hit: int
    size: int | None
    """None for an object that is not one of a group."""


@dataclass(frozen=True)
class Impact:
    namespace: str
    labels: Mapping[str, str]
    """The document's own."""
    kind: str
    actions: Sequence[str]
    matched: Sequence[Touched]
    groups: Sequence[GroupImpact]
    starts_at: float
    seconds: float
    """Infinite for a fault that is held until the end of a workflow with no timeout."""

    @property
    def namespaces(self) -> list[str]:
        return list(dict.fromkeys([self.namespace, *(each.namespace for each in self.matched if each.namespace)]))


class Scope(Spec):
    namespaces: tuple[str, ...] = ()
    label_selector: Selector | None = None

    def covers(self, impact: Impact) -> bool:
        in_namespace = not self.namespaces or any(_any_glob(each, self.namespaces) for each in impact.namespaces)
        return in_namespace and (self.label_selector is None or self.label_selector.matches(impact.labels))


class ProtectedName(Spec):
    kind: str
    name: str
    namespace: str | None = None


class ProtectedResources(Spec):
    namespaces: tuple[str, ...] = ()
    labels: dict[str, str] = Field(default_factory=dict)
    names: tuple[ProtectedName, ...] = ()

    def breaches(self, impact: Impact) -> Iterator[str]:
        yield from (
            f"the namespace {each} is protected" for each in impact.namespaces if _any_glob(each, self.namespaces)
        )
        names = {(each.kind.lower(), each.name, each.namespace) for each in self.names}
        for touched in impact.matched:
            if any(
                (touched.kind.lower(), touched.name, at) in names
                for at in (None, touched.namespace or impact.namespace)
            ):
                yield f"{touched} is protected by name"
            for key, value in self.labels.items():
                if touched.labels.get(key) == value:
                    yield f"{touched} is protected by its label {key}={value}"


class TargetLimits(Spec):
    max_targets: int | None = Field(None, ge=0)
    max_percentage: int | None = Field(None, ge=0, le=100)

    def breaches(self, impact: Impact) -> Iterator[str]:
        total = sum(each.hit for each in impact.groups)
        if self.max_targets is not None and total > self.max_targets:
            yield f"{total} targets are more than maxTargets {self.max_targets}"
        for each in impact.groups:
            if (
                self.max_percentage is not None
                and each.size is not None
                and each.hit * 100 > each.size * self.max_percentage
            ):
                yield f"{each.hit} of {each.size} in {each.group} is more than maxPercentage {self.max_percentage}"


class ActionLimits(Spec):
    allowed_actions: tuple[str, ...] = ()
    max_duration: Duration | None = None

    def breaches(self, impact: Impact) -> Iterator[str]:
        allowed = set(map(folded, self.allowed_actions))
        if allowed and folded(impact.kind) not in allowed:
            yield from (f"{each} is not among allowedActions" for each in impact.actions if folded(each) not in allowed)
        if self.max_duration is not None and impact.seconds > self.max_duration:
            length = _UNBOUNDED if math.isinf(impact.seconds) else Duration(impact.seconds)
            yield f"{length} is longer than maxDuration {self.max_duration}"


class Window(Spec):
    name: str
    schedule: Cron
    duration: PositiveDuration
    timezone: Annotated[str, AfterValidator(known_zone)]

    def opens_between(self, after: float, until: float) -> bool:
        start = datetime.fromtimestamp(after, UTC).astimezone(ZoneInfo(self.timezone))
        openings = (opening.timestamp() for opening in self.schedule.matches_of_all_fields(start))
        return next((opening <= until for opening in openings if opening > after), False)


class TimeWindows(Spec):
    allowed: tuple[Window, ...] = ()
    blocked: tuple[Window, ...] = ()

    def breaches(self, impact: Impact) -> Iterator[str]:
        start, end = impact.starts_at, impact.starts_at + impact.seconds
        if math.isinf(end) and (self.allowed or self.blocked):
            yield f"{_UNBOUNDED} cannot be kept within the time windows"
            return
        for window in self.blocked:
            if window.opens_between(start - window.duration, end):
                yield f"it falls in the blocked window {window.name}"
        for moment in (start, end) if self.allowed else ():
            if not any(window.opens_between(moment - window.duration, moment) for window in self.allowed):
                yield f"it falls outside the allowed windows: {', '.join(each.name for each in self.allowed)}"
                return


class Enforcement(Choice):
    ENFORCE = "Enforce"
    AUDIT = "Audit"


class PolicySpec(Spec):
    enforcement: Enforcement
    scope: Scope = Field(default_factory=Scope)
    protected_resources: ProtectedResources = Field(default_factory=ProtectedResources)
    target_limits: TargetLimits = Field(default_factory=TargetLimits)
    action_limits: ActionLimits = Field(default_factory=ActionLimits)
    time_windows: TimeWindows = Field(default_factory=TimeWindows)


@dataclass(frozen=True)
class Policy:
    name: str
    spec: PolicySpec

    def breaches(self, impact: Impact) -> list[str]:
        spec = self.spec
        if not spec.scope.covers(impact):
            return []
        rules = (spec.protected_resources, spec.target_limits, spec.action_limits, spec.time_windows)
        return list(dict.fromkeys(f"policy {self.name}: {why}" for rule in rules for why in rule.breaches(impact)))

    def as_document(self) -> Json:
        return {"kind": POLICY_KIND, "metadata": {"name": self.name}, "spec": self.spec.as_data()}


def _any_glob(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
