"""An nftables table of one fault's own, whose rules the kernel stops applying at the deadline."""

import json
import math
from collections.abc import Iterable, Mapping

from krkn_plugins.injector.effect import EffectError, tool
from krkn_plugins.injector.protocol import InjectorRequest

DELAY_DEVICE = "krkn-delay"
LEAVING = f'oifname != {{ "lo", "{DELAY_DEVICE}" }}'
"""A packet that goes round the delay line must be counted once."""
# A mesh redirects with NAT, at -100. Until then a packet bears the addresses that the app knows.
ARRIVAL, DEPARTURE = "type filter hook prerouting priority -150", "type filter hook output priority -150"
HIT_IN, HIT_OUT = "goto hit_in", "goto hit_out"
# What the kernel sends by itself, such as a search for neighbours, is not the app's.
_COUNT_THE_APPS = "meta l4proto { tcp, udp, sctp, icmp } counter name app"
# The most packets that one probe of the kubelet's brings about, with those that are sent again.
_PACKETS_A_PROBE = {"in": 3, "out": 8}
_MARGIN_SECONDS = 0.3
_FAMILIES = {"inet": ("nf_proto", "nfproto", "ipv4", "ipv6"), "netdev": ("ether_type", "protocol", "ip", "ip6")}


def load_table(
    request: InjectorRequest, chains: Mapping[str, Iterable[str]], action: str, family: str = "inet"
) -> None:
    """`chains` has the rules by hook and priority. What goes to HIT_IN or HIT_OUT is counted, and acted on."""
    set_type, key, *protocols = _FAMILIES[family]
    hours, milliseconds = divmod(math.ceil((request.seconds + _MARGIN_SECONDS) * 1000), 3_600_000)
    elements = ", ".join(f"{each} timeout {hours}h{milliseconds}ms" for each in protocols)
    lines = [
        f"table {family} {request.name} {{",
        f"set due {{ type {set_type}; flags timeout; elements = {{ {elements} }}; }}",
    ]
    ports = ", ".join(str(int(port)) for port in request.settings.get("probes", {}).get("ports", ()))
    lines.append("counter app { }")
    for way, own_port in (("in", "dport"), ("out", "sport")):
        probed = [f"tcp {own_port} {{ {ports} }} counter name probed_{way} goto act"] if ports else []
        lines += [f"counter probed_{way} {{ }}", f"chain hit_{way} {{", *probed, _COUNT_THE_APPS, "goto act", "}"]
    lines += ["chain act {", action, "}"]
    for number, (hook, rules) in enumerate(chains.items()):
        lines += [f"chain hook{number} {{ {hook};", f"meta {key} != @due accept", *rules, "}"]
    try:
        tool("nft", "-f", "-", stdin="\n".join([*lines, "}", ""]))
    except EffectError as error:
        raise EffectError(
            f"the node's kernel lacks nftables, or a part of it that this fault needs ({error})"
        ) from None
    if not _families_with(request):
        raise EffectError("its nftables rules did not appear")


def packets_hit(request: InjectorRequest, seconds: float, share: float = 1) -> int:
    """Without the kubelet's probes: no packet says that it is one, so as many as they could make are left out."""
    [family] = _families_with(request)
    listed = json.loads(tool("nft", "--json", "list", "counters", "table", family, request.name))["nftables"]
    counts = {each["counter"]["name"]: each["counter"]["packets"] for each in listed if "counter" in each}
    probes = sum(seconds / period + 1 for period in request.settings.get("probes", {}).get("periods", ()))
    beyond = (counts[f"probed_{way}"] - math.ceil(probes * most * share) for way, most in _PACKETS_A_PROBE.items())
    return int(counts["app"] + sum(max(0, each) for each in beyond))


def remove_table(request: InjectorRequest) -> None:
    for family in _families_with(request):
        tool("nft", "delete", "table", family, request.name)
    if _families_with(request):
        raise EffectError("its nftables rules are still there")


def devices() -> dict[str, int]:
    """The MTU of each that leads out of the pod."""
    links = json.loads(tool("ip", "-json", "link", "show", "up"))
    found = {each["ifname"]: each["mtu"] for each in links if each.get("ifname") not in (None, "lo", DELAY_DEVICE)}
    if not found:
        raise EffectError("the pod has no network device")
    return found


def _families_with(request: InjectorRequest) -> list[str]:
    try:
        listed = tool("nft", "list", "tables")
    except EffectError as error:
        if "not supported" not in str(error):
            raise
        return []  # A kernel without nftables has no table.
    return [line.split()[1] for line in listed.splitlines() if line.split()[2:] == [request.name]]
