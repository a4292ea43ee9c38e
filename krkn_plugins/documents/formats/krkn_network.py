"""Krkn's application outage, and its older and newer plugins for a pod's network."""

import re
from collections.abc import Iterator

from krkn_plugins.documents.formats.fields import Fields
from krkn_plugins.documents.formats.flow import (
    DEFAULT_DEVICE,
    EVERYONE,
    Step,
    in_turn,
    matchers,
    on_the_same_pods,
    pause,
    place_of,
)
from krkn_plugins.documents.formats.krkn_keys import labels, seconds
from krkn_plugins.documents.reader import read_bytes
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.objects import Json
from krkn_plugins.model.selectors import Operator, Requirement, Selector
from krkn_plugins.model.spec import Blank

_WAYS = ("ingress", "egress")
_SHAPES = (
    ("latency", "NetworkDelay", "latency"),
    ("loss", "NetworkLoss", "percent"),
    ("bandwidth", "NetworkBandwidth", "rate"),
)
_OF_ITS_HELPERS = "it sets up Krkn's helper pods, and there are none here"


def outage_steps(config: Fields) -> list[Step]:
    # A NetworkPolicy that lists no types blocks ingress.
    is_emptied = config.raw("block") in ("", []) and not isinstance(config.raw("block"), Blank)
    ways = ["ingress"] if is_emptied else _ways(config, "block")
    chosen = _pod_selector(config)
    fields: Json = {"matchers": {"labels": _without_any(chosen, config)}, "count": "100%", "cidrs": EVERYONE}
    fields |= {"direction": _direction(ways), "callsOnly": True, "device": DEFAULT_DEVICE}
    fields["duration"] = seconds(config, "duration", 60)
    config.note("block", "unlike Krkn's NetworkPolicy, this also cuts the calls that another NetworkPolicy allows")
    step = Step("application-outage", "NetworkPartition", fields, config, place_of([config.text("namespace")]))
    if not chosen.requirements and config.raw("pod_selector") != {}:
        for stray in set(config.undeclared()) - {"kubeconfig_path"}:  # It may be a label that has lost its indentation.
            config.refuse(stray, "unknown key, and with no pod_selector every pod of the namespace would be cut off")
        config.note("pod_selector", "names no label, which is every pod of the namespace")
    return [step]


def _pod_selector(config: Fields) -> Selector:
    """Krkn puts it into a policy's YAML, so a map may be written as text."""
    given = config.raw("pod_selector")
    if not isinstance(given, str) or not (":" in given or given.strip() == "{}"):
        return config.get("pod_selector", Selector, Selector())
    documents = read_bytes(given.encode(errors="replace"), config.place("pod_selector"))
    if len(documents) != 1 or not isinstance(documents[0].data, dict):
        config.refuse("pod_selector", "should be one map of labels, such as {app: web}")
    return Fields({"pod_selector": documents[0].data}, config.locate, []).get("pod_selector", Selector, Selector())


def _without_any(chosen: Selector, config: Fields) -> Selector:
    """Here alone, Krkn spares a pod that has any one of the labels."""
    if isinstance(given := config.raw("exclude_label"), dict):
        values = {key: config.block("exclude_label").texts(key) for key in given}
    else:
        pairs = (each.partition("=") for each in config.texts("exclude_label"))
        values = {}
        for key, _, choices in pairs:
            values.setdefault(key.strip(), []).extend(filter(None, map(str.strip, choices.split("|"))))
    spared = (Requirement(key=key, operator=Operator.NOT_IN, values=tuple(each)) for key, each in values.items())
    try:
        return Selector((*chosen.requirements, *spared))
    except ValueError:
        config.refuse("exclude_label", "should be labels such as tier=canary|debug,team=core")


def _ways(config: Fields, key: str) -> list[str]:
    given = {each.lower() for each in config.texts(key)}
    if not given <= set(_WAYS) or (not given and (key in config or config.raw(key) == [])):
        config.refuse(key, "should be a list of ingress, egress or both of them")
    return [each for each in _WAYS if each in given or not given]


def _direction(ways: list[str]) -> str:
    return "both" if len(ways) > 1 else ways[0]


def _cut(ports: list[str]) -> Json:
    numbers = [int(each) if re.fullmatch("[0-9]{1,5}", each) else each for each in ports]
    return {"ports": numbers} if ports else {"cidrs": EVERYONE}


def _step(name: str, kind: str, fields: Json, config: Fields) -> Step:
    keys = {"count": config.place("instance_count"), "device": config.place("interfaces")}
    return Step(name, kind, fields, config, place_of([config.text("namespace")]), keys=keys)


def _shapes(name: str, config: Fields, given: Fields, shared: Json) -> Iterator[Step]:
    for key, kind, field in _SHAPES:
        if not re.fullmatch(r"[0.]*[a-z%]*", given.text(key)):
            step = _step(name, kind, shared | {field: given.text(key)}, config)
            step.keys[field] = given.place(key)
            yield step
        elif not given.text(key).startswith("0") and key in given:
            given.refuse(key, "should be a number and its unit")


def _older_targets(config: Fields, default_duration: int) -> Json:
    """These plugins act on the node's end of the pod's first device."""
    chosen, name = labels(config), config.text("pod_name")
    if not (chosen or name):
        config.refuse("label_selector", "is required, or pod_name")
    if (count := config.get("instance_count", int, 1)) == 0:
        config.refuse("instance_count", "0 is no pod in this scenario; give 1 or more")
    config.harmless("image", why=_OF_ITS_HELPERS)
    fields = matchers(chosen, names=[name] if name else [], excludeLabels=labels(config, "exclude_label"))
    duration = seconds(config, "test_duration", default_duration)
    return fields | {"count": count, "device": DEFAULT_DEVICE, "duration": duration}


def pod_outage_steps(config: Fields) -> list[Step]:
    shared, ways = _older_targets(config, 120), _ways(config, "direction")
    for unused in (each for each in _WAYS if each not in ways):
        config.left_out(f"{unused}_ports", why=f"as in Krkn, it is left out, since direction has no {unused}")
    ports = {each: config.texts(f"{each}_ports") for each in ways}
    if len(ports) > 1 and ports["ingress"] == ports["egress"]:
        ports = {"both": ports["egress"]}
    cuts = (shared | _cut(found) | {"direction": way} for way, found in ports.items())
    return on_the_same_pods([_step("pod-network-outage", "NetworkPartition", each, config) for each in cuts])


def shaping_steps(config: Fields, way: str) -> list[Step]:
    shared: Json = _older_targets(config, 90) | {"direction": None if way == "egress" else way}
    steps = on_the_same_pods(list(_shapes(f"pod-{way}-shaping", config, config.block("network_params"), shared)))
    config.block("network_params").refuse_unread()
    if not steps:
        config.refuse("network_params", "is required")
    if config.choice("execution_type", ("serial", "parallel"), "parallel") == "parallel":
        return steps
    # Krkn rests after each for as long as it lasted.
    parts = [part for each in steps for part in ([each], pause(shared["duration"], config))]
    return in_turn(parts[:-1])


def _newer_targets(config: Fields) -> tuple[Json, list[str], list[str]]:
    """The fields that its steps share, their directions, and their devices."""
    required = ("test_duration", "instance_count", "execution", *_WAYS)
    if missing := [each for each in required if each not in config]:
        raise InputError(*(f"{config.place(each)}: is required, as in Krkn" for each in missing))
    if chosen := labels(config):
        config.left_out("target", why="as in Krkn, it is left out beside label_selector")
    elif not config.text("target"):
        config.refuse("label_selector", "is required, or target")
    if not (ways := [each for each in _WAYS if config.get(each, bool)]):
        config.refuse("egress", "neither it nor ingress is true, so there is no fault")
    config.harmless("image", "service_account", "taints", why=_OF_ITS_HELPERS)
    count = config.require("instance_count", int) or "100%"
    take_turns = config.choice("execution", ("serial", "parallel")) == "serial" and count != 1
    fields = matchers(chosen, names=[] if chosen else [config.text("target")])
    fields |= {"count": count, "oneAtATime": take_turns or None, "duration": seconds(config, "test_duration", 0)}
    if len(devices := list(dict.fromkeys(config.texts("interfaces")))) > 16:
        config.refuse("interfaces", "names more than the limit of 16 devices")
    return fields, ways, devices or [DEFAULT_DEVICE]


def filter_steps(config: Fields) -> list[Step]:
    shared, ways, devices = _newer_targets(config)
    if not (protocols := [each.lower() for each in config.texts("protocols")]) and config.raw("protocols") == []:
        config.refuse("protocols", "is empty, so there is no fault; give tcp, udp or both")
    shared |= _cut(config.texts("ports")) | {"protocols": protocols or ["tcp", "udp"]}
    cuts: list[Json] = [{"direction": "ingress", "device": each} for each in devices if "ingress" in ways]
    if len(ways) > 1 and devices == [DEFAULT_DEVICE]:
        # As two steps, a direction that has no traffic would make the run inconclusive.
        cuts = [{"direction": "both", "device": DEFAULT_DEVICE}]
        config.note("egress", f"is cut on {DEFAULT_DEVICE}, while Krkn also cuts it on a pod's other devices")
    elif "egress" in ways:
        cuts.append({"direction": "egress"})
        if "interfaces" in config:
            config.note("interfaces", "as in Krkn, it narrows only ingress, and egress is cut on every device")
    return on_the_same_pods([_step("pod-network-filter", "NetworkPartition", shared | each, config) for each in cuts])


def chaos_steps(config: Fields) -> list[Step]:
    shared, ways, devices = _newer_targets(config)
    config.harmless("force", why="Krkn reads it only for a node")
    shared["direction"] = None if ways == ["egress"] else _direction(ways)
    steps = [
        step for each in devices for step in _shapes("pod-network-chaos", config, config, shared | {"device": each})
    ]
    if not steps:
        config.refuse("latency", "is required, or loss or bandwidth")
    return on_the_same_pods(steps)
