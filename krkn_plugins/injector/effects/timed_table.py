"""An nftables table of one fault's own, whose rules the kernel stops applying at the deadline."""

import json
import math
from collections.abc import Iterable, Mapping

from krkn_plugins.injector.effect import EffectError, tool
from krkn_plugins.injector.protocol import InjectorRequest

DELAY_DEVICE = "krkn-delay"
LEAVING = f'oifname != {{ "lo", "{DELAY_DEVICE}" }}'
"""A packet that goes round the delay line must be counted once."""
_MARGIN_SECONDS = 0.3
_FAMILIES = {"inet": ("nf_proto", "nfproto", "ipv4", "ipv6"), "netdev": ("ether_type", "protocol", "ip", "ip6")}


def load_table(request: InjectorRequest, chains: Mapping[str, Iterable[str]], family: str = "inet") -> None:
    """`chains` has the rules by hook. All go in at once, or none."""
    set_type, key, *protocols = _FAMILIES[family]
    hours, milliseconds = divmod(math.ceil((request.seconds + _MARGIN_SECONDS) * 1000), 3_600_000)
    elements = ", ".join(f"{each} timeout {hours}h{milliseconds}ms" for each in protocols)
    lines = [
        f"table {family} {request.name} {{",
        f"set due {{ type {set_type}; flags timeout; elements = {{ {elements} }}; }}",
    ]
    for number, (hook, rules) in enumerate(chains.items()):
        lines += [f"chain hook{number} {{ {hook} priority 0;", f"meta {key} != @due accept", *rules, "}"]
    try:
        tool("nft", "-f", "-", stdin="\n".join([*lines, "}", ""]))
    except EffectError as error:
        raise EffectError(
            f"the node's kernel lacks nftables, or a part of it that this fault needs ({error})"
        ) from None
    if not _families_with(request):
        raise EffectError("its nftables rules did not appear")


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
