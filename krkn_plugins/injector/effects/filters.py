"""The faults that drop packets."""

from collections.abc import Iterator
from ipaddress import collapse_addresses, ip_network
from typing import Any

from krkn_plugins.injector.effect import Effect, EffectError
from krkn_plugins.injector.effects.timed_table import (
    ARRIVAL,
    DEPARTURE,
    HIT_IN,
    HIT_OUT,
    LEAVING,
    devices,
    load_table,
    packets_hit,
    remove_table,
)
from krkn_plugins.injector.protocol import Measure

_ARRIVING = 'iifname != "lo"'
# Without these an IPv6 pod would lose its gateway, and with it far more than was asked.
_KEEP_NEIGHBOURS = "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, nd-router-advert } accept"
# Linux tells the sender of a packet that is dropped on its way out, and TCP then has nothing to retransmit.
# It says nothing of one that is passed to a device which does not exist.
_LOSE_SILENTLY = "fwd to 2147483647"


class _Filter(Effect):
    unit = "packets dropped"

    def measure(self, seconds: float) -> Measure:
        # Twice the share that is lost, since chance may take more than that of the probes' packets.
        return Measure(packets_hit(self.request, seconds, min(1, self.settings.get("percent", 100) / 50)), self.unit)

    def remove(self) -> None:
        remove_table(self.request)


class Loss(_Filter):
    action = "network-loss"

    def place(self) -> str:
        drop = f"numgen random mod 100000 <= {max(0, round(self.settings['percent'] * 1000) - 1)} {HIT_OUT}"
        hooks = {f'type filter hook egress device "{name}" priority 0': [_KEEP_NEIGHBOURS, drop] for name in devices()}
        try:
            load_table(self.request, hooks, _LOSE_SILENTLY, "netdev")
        except EffectError:
            # Before Linux 5.16. Here the sender of a lost datagram is told of it.
            load_table(
                self.request,
                {"type filter hook postrouting priority 0": [_KEEP_NEIGHBOURS, f"{LEAVING} {drop}"]},
                "drop",
            )
            return "nftables, postrouting hook"
        return "nftables, egress hook"


class Partition(_Filter):
    action = "network-partition"

    def place(self) -> str:
        ways = {"ingress": (ARRIVAL, _ARRIVING, "saddr", HIT_IN), "egress": (DEPARTURE, LEAVING, "daddr", HIT_OUT)}
        ports = ", ".join(str(int(port)) for port in self.settings["ports"])
        to_ports = f"meta l4proto {{ tcp, udp, sctp }} th dport {{ {ports} }}" if ports else ""
        chains = {
            hook: [_KEEP_NEIGHBOURS, *(f"{way} {peers} {to_ports} {hit}" for peers in self._peers(side))]
            for direction, (hook, way, side, hit) in ways.items()
            if self.settings["direction"] in (direction, "both")
        }
        load_table(self.request, chains, "drop")
        return "nftables"

    def _peers(self, side: str) -> Iterator[str]:
        networks: list[Any] = [ip_network(each) for each in self.settings["cidrs"]]
        if not networks:
            yield ""
        for version, header in ((4, "ip"), (6, "ip6")):
            if merged := list(collapse_addresses(each for each in networks if each.version == version)):
                yield f"{header} {side} {{ {', '.join(map(str, merged))} }}"
