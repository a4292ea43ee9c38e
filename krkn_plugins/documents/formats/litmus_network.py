"""Litmus's experiments on a pod's traffic. The defaults are those of litmus-go."""

import re
from ipaddress import ip_network

from krkn_plugins.documents.formats.flow import DEFAULT_DEVICE, EVERYONE
from krkn_plugins.documents.formats.litmus_targets import App, lasting
from krkn_plugins.documents.formats.litmus_variables import Variables
from krkn_plugins.injector.effects.shaping import bytes_a_second
from krkn_plugins.model.objects import Json
from krkn_plugins.model.selectors import Selector
from krkn_plugins.model.values import Duration, Size

_STATUSES = (200, 201, 202, 204, 300, 301, 302, 304, 307, 400, 401, 403, 404, 500, 501, 502, 503, 504)


def _peers(variables: Variables) -> Json:
    variables.refuse_any("SOURCE_PORTS")
    entries = [each.split("|") for key in ("DESTINATION_IPS", "DESTINATION_HOSTS") for each in variables.texts(key)]
    ports, own_ports = variables.texts("DESTINATION_PORTS"), {tuple(each[1:]) for each in entries}
    key = "DESTINATION_HOSTS" if "DESTINATION_HOSTS" in variables else "DESTINATION_IPS"
    if len(own_ports) > 1 or (ports and any(own_ports)):
        variables.refuse(key, "its entries have different ports; write one engine for each")
    if ports and entries:
        variables.note("DESTINATION_PORTS", "only these ports of those peers are hit; Litmus hits either")
    peers: Json = {"cidrs": [], "hosts": [], "services": [], "ports": []}
    for port in (*ports, *(port for each in own_ports for port in each)):
        if not re.fullmatch("[0-9]{1,5}", port):
            variables.refuse("DESTINATION_PORTS" if ports else key, "only a list of ports can be honoured")
        peers["ports"].append(int(port))
    for name, *_ in entries:
        try:
            peers["cidrs"].append(str(ip_network(name, strict=False)))
        except ValueError:
            peers["services" if re.search(r"\.svc(\.|$)", name) else "hosts"].append(name)
    return {key: value for key, value in peers.items() if value} | ({"direction": "egress"} if peers["ports"] else {})


def _on_a_device(variables: Variables, app: App) -> Json:
    return lasting(variables, app) | {"device": variables.text("NETWORK_INTERFACE", DEFAULT_DEVICE)}


def latency(variables: Variables, app: App) -> Json:
    own = {
        "latency": variables.seconds("NETWORK_LATENCY", 2000, 1000),
        "jitter": variables.seconds("JITTER", 0, 1000) or None,
        "correlation": variables.number("CORRELATION", 0) or None,
    }
    return _on_a_device(variables, app) | own | _peers(variables)


def _by_chance(variables: Variables, app: App, field: str, name: str) -> Json:
    if variables.number("CORRELATION", 0):
        variables.note("CORRELATION", "each packet is hit by its own chance, and not in bursts")
    return _on_a_device(variables, app) | {field: variables.number(name, 100)} | _peers(variables)


def loss(variables: Variables, app: App) -> Json:
    return _by_chance(variables, app, "percent", "NETWORK_PACKET_LOSS_PERCENTAGE")


def corruption(variables: Variables, app: App) -> Json:
    return _by_chance(variables, app, "corrupt", "NETWORK_PACKET_CORRUPTION_PERCENTAGE")


def duplication(variables: Variables, app: App) -> Json:
    return _by_chance(variables, app, "duplicate", "NETWORK_PACKET_DUPLICATION_PERCENTAGE")


def rate_limit(variables: Variables, app: App) -> Json:
    burst, peak_burst = variables.get("BURST", Size, Size(32 * 1024)), variables.get("MIN_BURST", Size)
    if variables.text("PEAK_RATE"):
        variables.note("PEAK_RATE", "is left out, and no burst is larger than MIN_BURST instead")
        burst = min(burst, peak_burst or variables.require("MIN_BURST", Size))
    rate = variables.text("NETWORK_BANDWIDTH", "1mbit").lower()
    if not re.fullmatch(r"[0-9]{1,12}(\.[0-9]{1,6})?([kmgt]i?)?(bit|bps)", rate):
        variables.refuse("NETWORK_BANDWIDTH", "is not a rate; write one such as 1mbit")
    queued = variables.get("LIMIT", Size, Size(2 * 2**20)) / bytes_a_second(rate)
    own = {
        "rate": rate,
        "burst": burst,
        "latency": Duration(min(max(0.001, round(queued, 3)), variables.total(60))),
    }
    return _on_a_device(variables, app) | own | _peers(variables)


def partition(variables: Variables, app: App) -> Json:
    variables.refuse_any(
        "POD_SELECTOR", "NAMESPACE_SELECTOR", "PORTS", why="names what stays allowed, which cannot be honoured"
    )
    variables.narrows_here_only("TARGET_PODS", "NODE_LABEL", "DESTINATION_PORTS")
    variables.left_out("PODS_AFFECTED_PERC", why="is left out: as in Litmus, a partition is on all the app's pods")
    variables.note(
        "POLICY_TYPES",
        "calls are cut even if a NetworkPolicy allows them or the pod's node makes them; not so in Litmus",
    )
    matchers = app.by_label(names=variables.texts("TARGET_PODS"), nodeSelector=variables.get("NODE_LABEL", Selector))
    way = variables.choice("POLICY_TYPES", ("all", "ingress", "egress"), "all").replace("all", "both")
    fields = {"matchers": matchers, "count": "100%", "device": DEFAULT_DEVICE, "duration": variables.total(30)}
    return fields | (_peers(variables) or {"cidrs": EVERYONE}) | {"direction": way, "callsOnly": True}


def dns(variables: Variables, app: App) -> Json:
    variables.choice("CHAOS_TYPE", ("error",), "error")
    variables.narrows_here_only("NODE_LABEL")
    names = variables.texts("TARGET_HOSTNAMES")
    if any("*" in each for each in names):
        variables.refuse("TARGET_HOSTNAMES", "Litmus knows no `*`, and no name has one; write whole names")
    if variables.choice("MATCH_SCHEME", ("exact", "substring"), "exact") == "substring" and names:
        variables.refuse("MATCH_SCHEME", "part of a name cannot be matched here; write exact, and list whole names")
    return lasting(variables, app) | {"domains": names, "error": "servfail"}


def _http(variables: Variables, app: App) -> Json:
    variables.harmless("PROXY_PORT", why="it is the port of Litmus's own proxy")
    own = {"port": variables.get("TARGET_SERVICE_PORT", int, 80), "percent": variables.get("TOXICITY", float)}
    return _on_a_device(variables, app) | own


def http_latency(variables: Variables, app: App) -> Json:
    return _http(variables, app) | {"delay": variables.seconds("LATENCY", 6000, 1000)}


def http_reset(variables: Variables, app: App) -> Json:
    """Litmus's proxy passes the call on, and resets the connection when the answer comes."""
    return _http(variables, app) | {"dropAnswer": True, "delay": variables.seconds("RESET_TIMEOUT", 0, 1000) or None}


def http_status(variables: Variables, app: App) -> Json:
    answer: Json = {}
    if not variables.flag("MODIFY_RESPONSE_BODY", default=True):
        variables.note("MODIFY_RESPONSE_BODY", "the call does not reach the app, so the answer lacks the app's body")
    elif body := variables.get("RESPONSE_BODY", str):
        variables.refuse_any("CONTENT_ENCODING", why="cannot be honoured: the body is sent as it is written")
        answer = {"body": body, "headers": {"Content-Type": variables.text("CONTENT_TYPE", "text/plain")}}
    variables.harmless("RESPONSE_BODY", "CONTENT_TYPE", "CONTENT_ENCODING", why="they describe a body that is not sent")
    given = variables.texts("STATUS_CODE")
    if not (codes := [each for each in given or ["500"] if each in map(str, _STATUSES)]):
        variables.refuse("STATUS_CODE", f"Litmus takes only these: {', '.join(map(str, _STATUSES))}")
    if len(given) != 1:
        variables.note("STATUS_CODE", f"{max(codes)} is always taken, and none is drawn")
    return _http(variables, app) | {"status": int(max(codes))} | answer
