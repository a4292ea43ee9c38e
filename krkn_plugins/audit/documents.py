"""Trials as scenarios to run."""

import re

from krkn_plugins.audit.allowed import floor_of, kind_of
from krkn_plugins.audit.settings import AuditSettings
from krkn_plugins.audit.trial import Trial
from krkn_plugins.authoring.kind import Kind, PodKind, Scenario
from krkn_plugins.model.objects import Json
from krkn_plugins.model.spec import parse


def name_of(title: str) -> str:
    return re.sub("[^a-z0-9]+", "-", title.lower()).strip("-")


def scenario_of(title: str, namespace: str, kind: type[Kind], fields: Json) -> Scenario:
    spec = parse(kind, {"when": "once", **fields}, lambda path: f"{title}: {'.'.join(map(str, path))}")
    return Scenario(name_of(title), namespace, spec)


def fields_of(trial: Trial, settings: AuditSettings, pod: str | None = None) -> Json:
    """Without a `pod`, the victims are drawn from the workload."""
    component = trial.component
    # The rule's own fields cannot widen what the plan lists.
    fields = trial.fields | {"matchers": {"podName": pod} if pod else component.matchers}
    if issubclass(kind_of(trial), PodKind):
        fields |= {"count": trial.pods, "minAvailable": floor_of(component, settings)}
    if trial.hold:
        fields |= {"duration": f"{trial.hold}s", "allowRestarts": True}
    return fields | {"recoveryTimeout": str(settings.recovery_timeout)}
