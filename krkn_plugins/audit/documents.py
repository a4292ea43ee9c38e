"""Trials as scenarios to run, and as files for those that proved something."""

import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import yaml

from krkn_plugins.audit.allowed import floor_of, kind_of
from krkn_plugins.audit.app import App, Entry
from krkn_plugins.audit.settings import AuditSettings
from krkn_plugins.audit.trial import Trial
from krkn_plugins.audit.verdict import Finding
from krkn_plugins.authoring.kind import Kind, PodKind, Scenario
from krkn_plugins.middleware.load import Load
from krkn_plugins.model.image import AUDIT_KIND
from krkn_plugins.model.objects import Json
from krkn_plugins.model.secret import Url
from krkn_plugins.model.spec import parse
from krkn_plugins.model.values import Duration

REQUESTS_A_USER = 10
_URL_VARIABLE = "AUDIT_URL"
_KEPT_SETTINGS = ("optional", "allowOutage", "allowDataLoss", "minAvailable", "rate", "ignore")


def _name_of(title: str) -> str:
    return re.sub("[^a-z0-9]+", "-", title.lower()).strip("-")


def scenario_of(title: str, namespace: str, kind: type[Kind], fields: Json) -> Scenario:
    spec = parse(kind, {"when": "once", **fields}, lambda path: f"{title}: {'.'.join(map(str, path))}")
    return Scenario(_name_of(title), namespace, spec)


def load_on(entry: Entry, rate: int, timeout: float | None = None) -> Json:
    """Every request opens a connection, so that each pod behind the entry gets its share."""
    users = max(1, rate // REQUESTS_A_USER // (5 if timeout else 1))
    own = {"requests": {"timeout": str(Duration(timeout))}} if timeout else {}
    return {"url": entry.url, "from": "cluster", "vus": users, "connections": "fresh", **own}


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


def saved_document(finding: Finding, app: App, settings: AuditSettings) -> Json:
    """It fails for as long as the weakness is there."""
    component, trial = finding.suspicion.component, finding.trial
    name = _name_of(f"{component.name} {finding.rule.name} {finding.suspicion.callee}")
    entries, limits, blocks = _entries_of(finding, app), _limits_of(finding), {}
    urls = _saved_urls(entries, settings)
    if trial and len(entries) == 1 and limits is not None:
        kind, fields = trial.kind, fields_of(trial, settings)
        blocks["load"] = load_on(entries[0], settings.rate, trial.timeout) | limits | {"url": urls[0]}
        if not limits:
            fields.pop("allowRestarts", None)
    else:
        kind, given, findings = AUDIT_KIND, settings.as_data(), (finding, *finding.shown_by[:1])
        rules, workloads = {each.rule.name for each in findings}, {each.suspicion.component.name for each in findings}
        fields = {"prove": True, "retest": True, "rules": sorted(rules), "workloads": sorted(workloads)}
        fields |= {"url": urls} if urls else {}
        fields |= {key: given[key] for key in _KEPT_SETTINGS if key in given}
    metadata = {"name": name, "namespace": app.namespace}
    return {"kind": kind, "metadata": metadata, "scenario": {"when": "once", **fields}, **blocks}


def _entries_of(finding: Finding, app: App) -> list[Entry]:
    return finding.trial.entries_in(app) if finding.trial else app.entries_for(finding.suspicion.component.name)[:1]


def _limits_of(finding: Finding) -> Json | None:
    """The keys of a load with which its trial would fail again, if there are any."""
    limits, outcome = finding.rule.limits, finding.outcome
    if isinstance(limits, dict):
        limits = Load.model_validate({"url": {"env": _URL_VARIABLE}} | limits).limits
    if finding.shown_by:
        # A fault that holds costs requests anyway, so only an eviction makes a proof that a fix can pass.
        if finding.trial and finding.trial.hold:
            return None
        limits = finding.rule.stuck_caller_limits
    elif not (outcome and limits and outcome.clearly_breaks(limits)):
        return None
    assert limits
    rate = None if limits.error_rate is None else f"{100 * limits.error_rate:g}%"
    keys = {"maxErrorRate": rate, "maxP99": limits.p99, "maxOutage": limits.outage}
    return {key: str(value) for key, value in keys.items() if value is not None}


def _saved_urls(entries: Sequence[Entry], settings: AuditSettings) -> list[Json | str]:
    """A proof is meant for a repository, so it holds no login and no query."""
    given: dict[str, Url] = dict(zip(settings.revealed_urls(), settings.url, strict=True))
    urls: list[Json | str] = []
    for position, entry in enumerate(entries):
        if (url := given.get(entry.url)) and url.source != "text":
            urls.append({url.source: url.content})
        else:
            urls.append(entry.url if entry.url == entry.shown else {"env": _variable_for(position)})
    return urls


def _variable_for(position: int) -> str:
    return f"{_URL_VARIABLE}_{position + 1}" if position else _URL_VARIABLE


def save(finding: Finding, app: App, settings: AuditSettings) -> Path:
    """A file that is there already is kept, since someone may have edited it."""
    found = saved_document(finding, app, settings)
    weakness = f"{finding.suspicion.component.name} has the weakness {finding.rule.name}"
    text = f"# Fails while {weakness}. Run it with --repository.\n"
    entries = _entries_of(finding, app)
    for position, url in enumerate(_saved_urls(entries, settings)):
        if url == {"env": (variable := _variable_for(position))}:
            text += (
                f"# Set {variable} to {entries[position].shown}, with the login or query that the audit was given.\n"
            )
    text += yaml.safe_dump(found, sort_keys=False)
    name = found["metadata"]["name"]
    path, numbers = Path(str(settings.save), f"{name}.yaml"), count(2)
    while path.exists() and path.read_bytes() != text.encode():
        path = path.with_name(f"{name}-{next(numbers)}.yaml")
    path.write_bytes(text.encode())
    return path
