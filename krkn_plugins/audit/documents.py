"""Trials as scenario documents: to run them, and to save those that proved something."""

import re
from itertools import count
from pathlib import Path

import yaml

from krkn_plugins.audit.allowed import floor_of
from krkn_plugins.audit.app import App, Entry
from krkn_plugins.audit.findings import Finding
from krkn_plugins.audit.settings import AuditSettings
from krkn_plugins.audit.trial import Trial
from krkn_plugins.model.objects import Json
from krkn_plugins.model.secret import Url
from krkn_plugins.model.values import Duration

_REQUESTS_A_USER = 10
_URL_VARIABLE = "AUDIT_URL"
_KEPT_SETTINGS = ("optional", "allowOutage", "allowDataLoss", "minAvailable", "rate")
# An eviction may cost a few requests. A caller that keeps the old address goes on losing a share of them.
_STUCK_LIMITS: Json = {"maxErrorRate": "10%"}


def document(kind: str, name: str, namespace: str, **scenario: object) -> Json:
    metadata = {"name": re.sub("[^a-z0-9]+", "-", name.lower()).strip("-"), "namespace": namespace}
    return {"kind": kind, "metadata": metadata, "scenario": {"when": "once", **scenario}}


def load_on(entry: Entry, rate: int, timeout: float | None = None) -> Json:
    """Every request opens a connection, so that each pod behind the entry gets its share."""
    users = max(1, rate // _REQUESTS_A_USER // (5 if timeout else 1))
    own = {"requests": {"timeout": str(Duration(timeout))}} if timeout else {}
    return {"url": entry.url, "from": "cluster", "vus": users, "connections": "fresh", **own}


def trial_document(trial: Trial, app: App, settings: AuditSettings, pod: str | None = None) -> Json:
    """Without a `pod`, the victims are drawn from the workload."""
    component = trial.component
    # The rule's own fields cannot widen what the plan lists.
    fields = trial.fields | {"matchers": {"podName": pod} if pod else {f"{component.kind.lower()}Name": component.name}}
    if trial.kind != "Rollout":
        fields |= {"count": trial.pods, "minAvailable": floor_of(component, settings)}
    if trial.hold:
        fields |= {"duration": f"{trial.hold}s", "allowRestarts": True}
    fields |= {"recoveryTimeout": str(settings.recovery_timeout)}
    entry = app.entry_for(component.name)
    load = {"load": load_on(entry, settings.rate, trial.timeout) | {"maxErrorRate": "1%"}} if entry else {}
    return document(trial.kind, trial.title, app.namespace, **fields) | load


def saved_document(finding: Finding, app: App, settings: AuditSettings) -> Json:
    """It fails for as long as the weakness is there."""
    rule, suspicion, trial, outcome = finding.rule, finding.suspicion, finding.trial, finding.outcome
    callee = suspicion.dependency.callee if suspicion.dependency else ""
    name = "-".join(filter(None, (suspicion.component.name, rule.name, callee)))
    entry = app.entry_for(suspicion.component.name)
    limits = _STUCK_LIMITS if outcome and outcome.stuck_caller == suspicion.component.name else rule.limits
    if limits is None or not (trial and entry) or not (limits is _STUCK_LIMITS or _clearly_breaks(finding)):
        given = settings.as_data()
        fields: Json = {"rules": [rule.name], "workloads": [suspicion.component.name]}
        fields |= {"url": [_saved_url(entry, settings)]} if entry else {}
        fields |= {key: given[key] for key in _KEPT_SETTINGS if key in given}
        return document("Audit", name, app.namespace, prove=True, retest=True, **fields)
    found = trial_document(trial, app, settings)
    found["metadata"] = document("", name, app.namespace)["metadata"]
    found["load"] = load_on(entry, settings.rate, trial.timeout) | limits | {"url": _saved_url(entry, settings)}
    if not limits:
        del found["scenario"]["allowRestarts"]
    return found


def _saved_url(entry: Entry, settings: AuditSettings) -> Json | str:
    """A proof is meant for a repository, so it holds no login and no query."""
    given: dict[str, Url] = dict(zip(settings.revealed_urls(), settings.url, strict=True))
    if (url := given.get(entry.url)) and url.source != "text":
        return {url.source: url.content}
    return entry.url if entry.url == entry.shown else {"env": _URL_VARIABLE}


def _clearly_breaks(finding: Finding) -> bool:
    assert finding.outcome and finding.rule.limits is not None
    outage, rate = finding.rule.limits.get("maxOutage"), finding.rule.limits.get("maxErrorRate")
    if rate:
        failures = finding.outcome.failures()
        return bool(failures and failures.errors / failures.requests > 2 * float(rate.removesuffix("%")) / 100)
    return "maxP99" in finding.rule.limits or not outage or finding.outcome.longest_outage > 2 * Duration.parse(outage)


def save(finding: Finding, app: App, settings: AuditSettings) -> Path:
    """A file that is there already is kept, since someone may have edited it."""
    found = saved_document(finding, app, settings)
    weakness = f"{finding.suspicion.component.name} has the weakness {finding.rule.name}"
    text = f"# Fails while {weakness}. Run it with --repository.\n"
    entry = app.entry_for(finding.suspicion.component.name)
    if entry and _saved_url(entry, settings) == {"env": _URL_VARIABLE}:
        text += f"# Set {_URL_VARIABLE} to {entry.shown}, with the login or query that the audit was given.\n"
    text += yaml.safe_dump(found, sort_keys=False)
    names = (found["metadata"]["name"] + f"-{number}" * (number > 1) for number in count(1))
    paths = (Path(str(settings.save), f"{each}.yaml") for each in names)
    path = next(each for each in paths if not each.exists() or each.read_bytes() == text.encode())
    path.write_bytes(text.encode())
    return path
