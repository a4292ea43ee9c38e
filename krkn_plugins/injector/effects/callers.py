"""Tells who calls the pod without meeting its fault, so that the run can see whether its load is one of them."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

Caller = tuple[str, int]
"""Its address, and the port that it calls."""


def counting_calls(ports: str, netdev_devices: Iterable[str]) -> dict[str, list[str]]:
    """Rules by hook, ahead of any fault's. Each packet that ends a piece of data is taken for a call."""
    is_call, from_outside, forwarded = f"tcp dport {ports} tcp flags & psh != 0", [], []
    for header, loopback in (("ip", "127.0.0.1"), ("ip6", "::1")):
        count = f"{is_call} update @calls_{header} {{ {header} saddr . tcp dport counter }}"
        from_outside.append(f'iifname != "lo" {count}')
        # The runtime forwards a port as root, which few sidecars are.
        forwarded.append(f"{header} saddr {loopback} meta skuid 0 {count}")
    hooks = {f'ingress device "{name}"': from_outside for name in netdev_devices}
    hooks |= {'egress device "lo"': forwarded} if hooks else {"prerouting": from_outside, "output": forwarded}
    return {f"type filter hook {hook} priority -350": rules for hook, rules in hooks.items()}


def spared_among(calls: Mapping[Caller, int], hit: Collection[Caller]) -> dict[str, int]:
    """By address. A mesh answers from a port that nobody called, so a hit there may be on any call of its address."""
    unsure = {address for address, port in hit if (address, port) not in calls}
    spared = Counter[str]()
    for (address, port), count in calls.items():
        if address not in unsure and (address, port) not in hit:
            spared[address] += count
    return dict(spared.most_common(100))
