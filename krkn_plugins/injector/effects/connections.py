"""The pod's open TCP connections with a fault's peers, and their destruction."""

from collections.abc import Iterable, Sequence
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

from krkn_plugins.injector.effect import EffectError, tool
from krkn_plugins.injector.effects.peers import PeerEffect
from krkn_plugins.injector.effects.watch import listening_ports, read_end

# A filter of `ss` has little room.
_AT_ONCE = 100
_OPEN = ("established",)


class Connection(NamedTuple):
    own_address: IPv4Address | IPv6Address
    own_port: int
    address: IPv4Address | IPv6Address
    port: int
    user: int


def open_with_peers(effect: PeerEffect, ways: Iterable[str], states: Sequence[str] = _OPEN) -> set[Connection]:
    """`out` is those that the pod has opened, and `in` those that it has accepted."""
    listening, groups, wanted = listening_ports(), [*effect.groups(), *effect.host_groups()], set(ways)

    def is_hit(each: Connection) -> bool:
        accepted = each.own_port in listening
        for networks, own_ports in groups:
            if networks is not None and not any(each.address in network for network in networks):
                continue
            if own_ports:
                fits = each.port in own_ports
            else:
                called = each.own_port if accepted else each.port
                fits = ("in" if accepted else "out") in wanted and (not effect.ports or called in effect.ports)
            if fits:
                return True
        return False

    return {
        each
        for each in _in_states(states)
        if each.address != each.own_address
        and not each.address.is_loopback
        and is_hit(each)
        and effect.is_over_its_device(each.own_address, each.address)
    }


def destroy(connections: set[Connection]) -> int:
    """Both ends get an error at once, even if the connection is idle."""
    conditions = [
        f"( sport = :{each.own_port} and dst {_bracketed(each.address)}:{each.port} )" for each in connections
    ]
    for start in range(0, len(conditions), _AT_ONCE):
        tool("ss", "-HKtn", "state", "established", " or ".join(conditions[start : start + _AT_ONCE]))
    # Such a kernel says nothing.
    if connections & _in_states(_OPEN):
        raise EffectError("the node's kernel cannot destroy sockets: it lacks CONFIG_INET_DIAG_DESTROY")
    return len(connections)


def _in_states(states: Sequence[str]) -> set[Connection]:
    found = set()
    for line in tool("ss", "-Htne", *(word for each in states for word in ("state", each))).splitlines():
        # With several states, a first column names each one's.
        own, other, *more = line.split()[3 if len(states) > 1 else 2 :]
        user = next((int(each[4:]) for each in more if each.startswith("uid:")), 0)
        found.add(Connection(*read_end(own), *read_end(other), user))
    return found


def _bracketed(address: IPv4Address | IPv6Address) -> str:
    return f"[{address}]" if address.version == 6 else str(address)
