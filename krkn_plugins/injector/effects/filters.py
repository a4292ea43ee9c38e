"""The faults that drop packets."""

from collections.abc import Iterator
from ipaddress import collapse_addresses, ip_network
from pathlib import Path
from typing import Any

from krkn_plugins.injector.effect import Effect, EffectError
from krkn_plugins.injector.effects.timed_table import (
    HIT_IN,
    HIT_OUT,
    LEAVING,
    devices,
    load_table,
    packets_hit,
    remove_table,
)
from krkn_plugins.injector.protocol import Measure

_IN, _OUT = "type filter hook input", "type filter hook postrouting"
_ARRIVING = 'iifname != "lo"'
# Without these an IPv6 pod would lose its gateway, and with it far more than was asked.
_KEEP_NEIGHBOURS = "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, nd-router-advert } accept"
_LONGEST_NAME = 255
# Where a query's name starts, after the headers of UDP, of TCP, and of TCP with timestamps.
_NAME_OFFSETS = {"udp dport 53": 8 + 12, "tcp dport 53 tcp doff 5": 20 + 14, "tcp dport 53 tcp doff 8": 32 + 14}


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
        hooks = {f'type filter hook egress device "{name}"': [_KEEP_NEIGHBOURS, drop] for name in devices()}
        try:
            load_table(self.request, hooks, "drop", "netdev")
        except EffectError:
            # Before Linux 5.16. Here the sender of a lost datagram is told of it.
            load_table(self.request, {_OUT: [_KEEP_NEIGHBOURS, f"{LEAVING} {drop}"]}, "drop")
            return "nftables, postrouting hook"
        return "nftables, egress hook"


class Partition(_Filter):
    action = "network-partition"

    def place(self) -> str:
        ways = {"ingress": (_IN, _ARRIVING, "saddr", HIT_IN), "egress": (_OUT, LEAVING, "daddr", HIT_OUT)}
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


class Dns(_Filter):
    action = "pod-dns-error"
    unit = "lookups unanswered"

    def place(self) -> str:
        if domains := self.settings["domains"]:
            rules = [rule for name in _as_resolvers_ask(domains) for rule in _rules_for(name)]
        else:
            rules = [HIT_OUT]
        only_dns = ["meta l4proto != { tcp, udp } accept", "th dport != 53 accept"]
        load_table(self.request, {"type filter hook output": [*only_dns, *rules]}, "drop")
        return "nftables"


def _as_resolvers_ask(domains: list[str]) -> list[str]:
    """The service `db` is looked up as db.shop.svc.cluster.local."""
    config = Path("/etc/resolv.conf")
    lines = config.read_text(errors="replace").splitlines() if config.exists() else []
    searched = [each.rstrip(".") for line in lines if line.startswith("search") for each in line.split()[1:]]
    plain = [name for name in domains if not name.startswith("*") and not name.endswith(".")]
    return [*(name.rstrip(".") for name in domains), *(f"{name}.{each}" for name in plain for each in searched if each)]


def _rules_for(name: str) -> Iterator[str]:
    labels = name.lower().removeprefix("*.").encode().split(b".")
    wire = b"".join(bytes([len(label)]) + label for label in labels) + b"\0"
    shifts = range(2, _LONGEST_NAME - len(wire) + 1) if name.startswith("*.") else [0]
    for header, offset in _NAME_OFFSETS.items():
        # Older kernels reach no further than 255 bytes into a packet.
        for start in (offset + shift for shift in shifts if not shift or offset + shift + len(wire) < 255):
            parts = (_bytes_at(start + index, wire[index : index + 16]) for index in range(0, len(wire), 16))
            yield f"{header} {' '.join(parts)} {HIT_OUT}"


def _bytes_at(offset: int, wanted: bytes) -> str:
    """In either letter case."""
    mask = bytes(0xDF if bytes([each]).isalpha() else 0xFF for each in wanted)
    return f"@th,{offset * 8},{len(wanted) * 8} & 0x{mask.hex()} == 0x{wanted.upper().hex()}"
