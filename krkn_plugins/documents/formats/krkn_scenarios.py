"""Krkn's scenarios that kill pods or containers, fill a volume or take out a zone."""

import re
from dataclasses import replace

from krkn_plugins.documents.formats.fields import Fields
from krkn_plugins.documents.formats.flow import Step, in_turn, matchers, place_of
from krkn_plugins.documents.formats.krkn_keys import labels, no_equivalent, seconds
from krkn_plugins.model.objects import Json
from krkn_plugins.model.patterns import Pattern
from krkn_plugins.model.selectors import Selector
from krkn_plugins.model.values import DNS_LABEL

KILLS_NOTHING = "cannot stand beside label_selector, since Krkn then kills nothing; keep one"


def _namespaces(config: Fields) -> Json:
    """Krkn matches a pattern at the start of a name only."""
    config.require("namespace_pattern", Pattern)
    if not (pattern := config.text("namespace_pattern")):
        config.refuse("namespace_pattern", "is required")
    if plain := re.fullmatch(rf"\^?({DNS_LABEL})\$", pattern):
        return {"namespace": plain[1]}
    return {"namespacePattern": _from_the_start(pattern)}


def _from_the_start(pattern: str) -> str:
    is_one_choice = "|" not in re.sub(r"\([^()\\]*\)", "", pattern)
    return f"^{pattern.removeprefix('^')}" if is_one_choice else f"^(?:{pattern})"


def _narrowing_name_pattern(config: Fields) -> str | None:
    pattern = config.get("name_pattern", Pattern)
    return _from_the_start(pattern) if pattern and not re.fullmatch(r"\^?\.\*\$?", pattern) else None


def kill_steps(config: Fields) -> list[Step]:
    chosen, pattern = labels(config), _narrowing_name_pattern(config)
    if not chosen and not config.text("name_pattern"):
        config.refuse("label_selector", "is required, or name_pattern")
    if chosen and pattern:
        config.refuse("name_pattern", KILLS_NOTHING)
    if chosen and config.text("name_pattern"):
        config.note("name_pattern", "older Krkn took it beside label_selector, but today's then kills nothing")
    nodes, node_labels = config.texts("node_names"), labels(config, "node_label_selector")
    if nodes and node_labels:
        config.note("node_label_selector", "Krkn ignores it beside node_names; here a node must match both")
    fields = matchers(
        chosen,
        namePattern=pattern,
        phases=["Running"],
        nodeNames=nodes,
        nodeSelector=node_labels,
        excludeLabels=labels(config, "exclude_label"),
    )
    count = config.get("kill", int, 1)
    take_turns = config.choice("execution", ("serial", "parallel"), "serial") == "serial" and count > 1
    if take_turns:
        config.note("execution", "is serial, so each pod is replaced before the next goes; `parallel` kills together")
    fields |= {
        "count": count,
        "minMatches": count if count > 1 else None,
        "oneAtATime": take_turns or None,
        "expectReplacement": True,
        "strategy": "force-delete" if config.get("force", bool) else "delete",
        "recoveryTimeout": (recovery := seconds(config, "krkn_pod_recovery_time", 120)),
    }
    if "timeout" in config and seconds(config, "timeout", 120) < recovery:
        config.note("timeout", "is left out; the pods have all of krkn_pod_recovery_time to come back")
    config.harmless("duration", "backoff", why="how often Krkn counts the pods; here they are watched")
    keys = {"count": config.place("kill"), "recoveryTimeout": config.place("krkn_pod_recovery_time")}
    step = Step("kill-pods", "Killing", fields, config, _namespaces(config), keys=keys)
    is_one_name = re.fullmatch(rf"\^?{DNS_LABEL}\$?", config.text("namespace_pattern"))
    return _one_by_one(step, count) if take_turns and not is_one_name else [step]


def _one_by_one(step: Step, count: int) -> list[Step]:
    """`oneAtATime` holds within one namespace, so over several each kill is a step."""
    step.source.note("kill", "over a pattern of namespaces each kill is drawn anew, so it may take a replacement")
    first = step.fields | {"count": 1, "oneAtATime": None}
    later = first | {"minMatches": None}
    return in_turn([replace(step, fields=dict(later if number else first), after=[])] for number in range(count))


def wait_steps(config: Fields) -> list[Step]:
    """Of older releases, which had it after a kill."""
    place, chosen = _namespaces(config), labels(config)
    wanted, timeout = config.get("count", int, 1), seconds(config, "timeout", 180)
    config.harmless("backoff", why="how often Krkn counts the pods")
    if _narrowing_name_pattern(config) or "namespace" not in place:
        config.refuse(
            "count",
            "pods cannot be counted by a pattern; give a label_selector and one namespace, as in ^shop$, "
            "or remove this entry, since each pod that is killed must be replaced in any case",
        )
    probe = {
        "name": "pods",
        "type": "k8s",
        "k8s": {"resource": "pods", "labelSelector": chosen, "condition": {"minReady": wanted}},
    }
    blocks = {"steadyState": {"after": [probe], "recoveryTimeout": timeout}}
    return [Step("wait-for-pods", "DevDemo", {}, config, place, blocks)]


def container_steps(config: Fields) -> list[Step]:
    if config.text("action", "1").split() not in (["1"], ["kill", "1"]):
        config.refuse(
            "action", "Krkn runs `kill` with this as the process, so only 1, which is SIGTERM to PID 1, is honoured"
        )
    namespace, names = config.text("namespace"), config.texts("pod_names")
    if not namespace or (names and namespace == "*"):
        config.refuse("namespace", "is required, and beside pod_names it must name one namespace")
    if names:
        config.left_out("label_selector", why="as in Krkn, pod_names alone chooses the pods")
    elif not labels(config):
        config.refuse("label_selector", "is required, or pod_names")
    fields = matchers(None if names else labels(config), names=names, excludeLabels=labels(config, "exclude_label"))
    count = config.get("count", int, 1)
    fields |= {"count": count, "minMatches": count if count > 1 else None}
    fields |= {"containerName": name} if (name := config.text("container_name")) else {"firstContainer": True}
    # Older releases called it retry_wait.
    fields["recoveryTimeout"] = seconds(config, "expected_recovery_time", seconds(config, "retry_wait", 0)) or None
    place = {"namespacePattern": "."} if namespace == "*" else place_of([namespace])
    keys = {"count": config.place("count")}
    return [Step(config.text("name", "kill-container"), "ContainerKill", fields, config, place, keys=keys)]


def pvc_steps(config: Fields) -> list[Step]:
    claim, pod = config.text("pvc_name"), config.text("pod_name")
    if not (claim or pod):
        config.refuse("pvc_name", "is required, or pod_name")
    if claim and pod:
        config.note("pod_name", "as in Krkn, it is left out beside pvc_name, and any pod of the claim is used")
    if not 0 < (percent := config.get("fill_percentage", float, 50)) <= 99:
        config.refuse("fill_percentage", "should be above 0 and at most 99, as in Krkn")
    config.harmless("block_size", why="how the file is written, and not how large it gets")
    fields: Json = {"matchers": {"labels": Selector()} if claim else {"podName": pod}, "claim": claim or "*"}
    fields |= {"percent": percent, "duration": seconds(config, "duration", 60)}
    return [Step("fill-volume", "DiskFill", fields, config, place_of([config.text("namespace")]))]


def zone_steps(config: Fields) -> list[Step]:
    if config.choice("cloud_type", ("aws", "gcp")) == "aws":
        no_equivalent(config, "subnet_id", "cutting off a subnet", "zone-outages")
    zone = config.require("zone", str).strip()
    config.note("zone", "only the pods of one namespace are cut off there; no node is stopped")
    config.harmless("kube_check", "timeout", why="how Krkn waits for the nodes that it stops")
    return [Step("zone-outage", "ZoneOutage", {"zone": zone, "duration": seconds(config, "duration", 60)}, config)]
