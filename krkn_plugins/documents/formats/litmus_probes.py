"""Litmus's probes, and its own checks of the app's health."""

import math
import re

from krkn_plugins.documents.formats.fields import Fields
from krkn_plugins.documents.formats.flow import Step
from krkn_plugins.documents.formats.litmus_targets import App
from krkn_plugins.documents.formats.litmus_variables import Variables
from krkn_plugins.documents.reader import read_bytes
from krkn_plugins.model.objects import Json
from krkn_plugins.model.selectors import Selector
from krkn_plugins.model.values import Duration

_OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_WHEN = {
    "SOT": ("before",),
    "EOT": ("after",),
    "Edge": ("before", "after"),
    "Continuous": ("during",),
    "OnChaos": ("during",),
}
_TYPES = ("httpProbe", "promProbe", "k8sProbe", "cmdProbe", "sloProbe")
_GROUPS = {"pods": "", "nodes": "", "deployments": "apps"}
# Release 2.14 took an HTTP probe's timeout in milliseconds.
_MOST_SECONDS = 300
# Litmus needs a moment to get from the fault's end to its probes.
_SLACK_SECONDS = 5


def referenced_modes(annotations: Fields, defined: list[str]) -> dict[str, list[str]]:
    """ChaosCenter keeps probes in its database, and adds those that any annotation lists to the first experiment."""
    modes: dict[str, list[str]] = {}
    for key in annotations.names():
        text = annotations.raw(key)
        if key not in annotations or not (key == "probeRef" or str(text).startswith('[{"name"')):
            continue
        documents = read_bytes(annotations.text(key).encode(), annotations.place(key))
        listed = Fields({key: documents[0].data if documents else None}, annotations.locate, []).blocks(key)
        if missing := [f"{each.text('name')} ({each.text('mode')})" for each in listed if _name(each) not in defined]:
            annotations.refuse(
                key,
                f"names probes that ChaosCenter keeps and this file lacks: {', '.join(missing)}. Define each under "
                "the experiment's `probe`, or remove the annotation to run without them",
            )
        for each in listed:
            modes.setdefault(_name(each), []).append(each.choice("mode", _WHEN))
    return modes


def _name(probe: Fields) -> str:
    return probe.require("name", str)


def add_probe(step: Step, given: Fields, referenced: dict[str, list[str]]) -> None:
    sort, running = given.choice("type", _TYPES), given.block("runProperties")
    if sort in ("cmdProbe", "sloProbe"):
        instead = "an `exec`" if sort == "cmdProbe" else "a `prometheus`"
        given.refuse("type", f"{sort} has no equivalent here; after `convert`, {instead} probe can take its place")
    given.left_out(*(f"{each}/inputs" for each in _TYPES if each != sort), why=f"is not read by a {sort}")
    given.harmless("data", why="only a k8sProbe that creates something reads it")
    running.harmless("verbosity", "evaluationTimeout", why="they are for the log and for an sloProbe")
    modes = [given.choice("mode", _WHEN), *referenced.get(_name(given), ())]
    inputs, stops = given.block(f"{sort}/inputs"), running.get("stopOnFailure", bool, False)
    # Despite its name, `retry` counts the first try too.
    tries = next(filter(None, [running.get("attempt", int), running.get("retry", int)]), 1)
    between, polling = _time(running, "interval"), _time(running, "probePollingInterval")
    timeout = _time(running, "probeTimeout")
    if sort == "httpProbe" and "responseTimeout" in inputs:
        timeout = _time(inputs, "responseTimeout", most_seconds=0)
    delay_key = "initialDelay" if "initialDelay" in running else "initialDelaySeconds"
    delay = _time(running, delay_key, most_seconds=math.inf) or 0
    running.harmless("initialDelaySeconds", why="initialDelay takes its place")
    for when in dict.fromkeys(each for mode in modes for each in _WHEN[mode]):
        aborts = stops and when == "during"
        own = _http(inputs) if sort == "httpProbe" else _k8s(inputs) if sort == "k8sProbe" else _prom(inputs, aborts)
        probe = {"name": _name(given), **own, "timeout": timeout, "failureThreshold": tries if tries > 1 else None}
        probe["interval"] = (polling or between) if when == "during" and tries == 1 else (between or polling)
        if delay and when == "after":
            probe["initialDelay"] = delay
        elif delay:
            running.note(delay_key, "the probe is read from the start, with no delay")
        if aborts:
            step.blocks.setdefault("abortConditions", []).append(probe)
        else:
            _add(step, when, probe)


def _add(step: Step, when: str, probe: Json) -> None:
    steady = step.blocks.setdefault("steadyState", {})
    steady.setdefault(when, []).append(probe)
    if when == "after":  # A probe has its own tries, and no more.
        steady["recoveryTimeout"] = Duration(_SLACK_SECONDS)


def _time(holder: Fields, key: str, most_seconds: float = _MOST_SECONDS) -> Duration | None:
    if not re.fullmatch("[0-9]{1,8}", given := holder.text(key)):
        return holder.get(key, Duration) or None
    return Duration(int(given) / (1000 if int(given) > most_seconds else 1)) or None


def _http(inputs: Fields) -> Json:
    methods = inputs.block("method")
    method = "post" if "post" in methods and "get" not in methods else "get"
    request = methods.block(method)
    if "body" not in request:
        request.refuse_any("bodyPath", why="is a file in Litmus's own pod; give `body`")
    request.harmless("bodyPath", why="`body` takes its place")
    codes, criteria = request.texts("responseCode"), request.choice("criteria", ("==", "!=", "oneOf"), "==")
    if not codes or not all(re.fullmatch("[1-5][0-9]{2}", each) for each in codes):
        request.refuse("responseCode", "should be a status such as 200")
    if len(codes) > 1 and criteria != "oneOf":
        request.refuse("responseCode", "several need the criteria oneOf")
    others = [f"{low}-{high}" for low, high in ((100, int(codes[0]) - 1), (int(codes[0]) + 1, 599)) if low <= high]
    http: Json = {
        "url": inputs.require("url", str),
        "method": "POST" if method == "post" else None,
        "headers": {"Content-Type": sort} if (sort := request.text("contentType")) else None,
        "body": request.get("body", str),
        "statuses": ",".join(others if criteria == "!=" else codes),
        "skipTlsVerify": inputs.get("insecureSkipVerify", bool) or None,
    }
    return {"type": "http", "from": "cluster", "http": http}


def _prom(inputs: Fields, aborts: bool) -> Json:
    """As an abort condition, ours describes trouble."""
    if "query" not in inputs:
        inputs.refuse_any("queryPath", why="is a file in Litmus's own pod; give `query`")
    inputs.harmless("queryPath", why="`query` takes its place")
    comparator = inputs.block("comparator")
    comparator.harmless("type", why="Litmus always compares a metric as a float")
    if (operator := comparator.text("criteria")) not in _OPPOSITES:
        comparator.refuse("criteria", f"only these can be honoured: {', '.join(_OPPOSITES)}")
    condition = {
        "operator": _OPPOSITES[operator] if aborts else operator,
        "threshold": comparator.require("value", float),
    }
    query = {"url": inputs.require("endpoint", str), "query": inputs.require("query", str), "condition": condition}
    return {"type": "prometheus", "from": "cluster", "prometheus": query | {"onNoData": "fail" if aborts else None}}


def _k8s(inputs: Fields) -> Json:
    if inputs.text("operation").lower() != "present" or (resource := inputs.text("resource")) not in _GROUPS:
        inputs.refuse("operation", "only `present` can be honoured, for pods, deployments or nodes")
    if inputs.text("group") not in ("", _GROUPS[resource]):
        inputs.refuse("group", f"only Kubernetes's own {resource} can be honoured")
    inputs.harmless("version", why="every version lists the same objects")
    inputs.refuse_any("resourceNames", why="cannot be honoured; give a fieldSelector")
    inputs.note("operation", "one of them must be Ready, and not only present")
    if "namespace" not in inputs and resource != "nodes":
        inputs.note("namespace", "it looks in the targets' namespace, and not in all")
    found = {key: inputs.text(key) or None for key in ("resource", "namespace", "fieldSelector")}
    return {
        "type": "k8s",
        "k8s": found | {"labelSelector": inputs.get("labelSelector", Selector), "condition": {"minReady": 1}},
    }


def add_health_checks(step: Step, engine: Fields, components: Fields, variables: Variables, app: App) -> None:
    """The wait for the targets, and the checks that all of an app's pods are Ready."""
    limits = components.block("statusCheckTimeouts")
    timeout, delay = _time(limits, "timeout", math.inf) or Duration(180), _time(limits, "delay", math.inf) or 2
    step.fields["recoveryTimeout"] = timeout
    interval = Duration(max(delay, math.ceil(timeout / 1000)))

    def check(name: str, namespace: str | None, labels: Selector, times: tuple[str, ...]) -> None:
        condition = {"minReady": 1, "allReady": True}
        wanted = {"resource": "pods", "namespace": namespace, "labelSelector": labels, "condition": condition}
        tries = {"interval": interval, "failureThreshold": max(1, int(timeout // interval))}
        for when in times:
            _add(step, when, {"name": name, "type": "k8s", "k8s": wanted, **tries})

    key = "DEFAULT_HEALTH_CHECK"
    is_on = any([engine.get("defaultHealthCheck", bool), engine.get("defaultAppHealthCheck", bool)])
    if key in variables.names():
        is_on = variables.flag(key, default=True)
    if is_on and app.labels:
        check("app-is-healthy", None, app.labels, ("before", "after"))
    elif is_on and app.names:
        holder, key = (variables, key) if key in variables.names() else (engine, "defaultHealthCheck")
        holder.refuse(key, "can be honoured only for an app that is named by its labels")
    listing, key = (
        (variables, "AUXILIARY_APPINFO") if "AUXILIARY_APPINFO" in variables else (engine, "auxiliaryAppInfo")
    )
    engine.harmless("auxiliaryAppInfo", why="it is read or left out for each experiment")
    if not step.kind.startswith("Node"):
        listing.left_out(key, why="Litmus reads it only for faults on nodes")
        return
    for each in listing.texts(key):
        namespace, _, label = each.partition(":")
        if not (namespace and label):
            listing.refuse(key, "should be namespace:label, with commas between several")
        labels = Fields({key: label}, listing.locate, []).require(key, Selector)
        check(each, namespace, labels, ("before", "after") if is_on else ("after",))
