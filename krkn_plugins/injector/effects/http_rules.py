"""The nftables rules that catch a call which may match, and those that let the proxy call in its client's name."""

import math
from collections.abc import Iterator, Sequence

from krkn_plugins.injector.effects.http_calls import PREFACE, SERVER_SETTINGS, call_chains
from krkn_plugins.injector.protocol import InjectorRequest

ADDRESS_TYPES = {"ip": "ipv4_addr", "ip6": "ipv6_addr"}
_LOST_MARK = 0x6B000000
_OPENING_SECONDS = 10
# To move a connection takes some milliseconds, so a queue would form.
_TOO_MANY = "limit rate over 10/second burst 20 packets"
# Below those that clients take, whose addresses the proxy shares.
PROXY_PORTS = range(1024, 32768)


def catching(
    table: str, request: InjectorRequest, serves: bool, exempt: Sequence[str], mark: int, log_group: int
) -> Iterator[str]:
    """`mark` is on the first packet of a new connection with a peer. If it stays on, that goes to the proxy."""
    yield f"add table {table} {{ flags owner; }}"
    yield f"add counter {table} opened"
    # Before connection tracking, and so before a mesh's redirect.
    yield f"add chain {table} leaving {{ type route hook output priority -300; }}"
    yield f"add chain {table} arriving {{ type filter hook prerouting priority -300; }}"
    yield f"add chain {table} new {{ type filter hook {'prerouting' if serves else 'output'} priority -130; }}"
    # With no NAT chain left, the kernel would stop translating the last packets of the proxy's connections.
    yield f"add chain {table} keep_nat {{ type nat hook output priority -109; }}"
    yield f"add rule {table} keep_nat ct state new accept"
    calls = call_chains(request.settings)
    yield from (f"add chain {table} {name}" for name in ("caught", "watched", *calls))
    yield from (f"add rule {table} {name} {rule}" for name, rules in calls.items() for rule in rules)
    if not serves:
        yield from (f"add rule {table} watched {rule}" for rule in exempt)
    yield f"add rule {table} watched jump calls"
    for header, address in ADDRESS_TYPES.items():
        flow = f"{address} . inet_service . {address} . inet_service"
        yield f"add map {table} moved_{header} {{ type {flow} : verdict; }}"
        # `opening` has new connections until their client speaks, and `muted` those of HTTP/2 among them.
        lifetimes = {"watched": math.ceil(request.seconds) + 1, "opening": _OPENING_SECONDS, "muted": _OPENING_SECONDS}
        for name, seconds in lifetimes.items():
            yield f"add set {table} {name}_{header} {{ type {flow}; flags dynamic, timeout; timeout {seconds}s; }}"
        yield f"add set {table} busy_{header} {{ type {address} . inet_service; flags dynamic; }}"
        yield from (f"add rule {table} {rule}" for rule in _following(header, serves, mark))
    yield f"add rule {table} caught log group {log_group} queue-threshold 1"
    if serves:
        yield f"add rule {table} caught drop"
    else:
        # A socket is told of a drop on the way out, and would then take no answer to a packet that it never sent.
        for header, version, loopback in (("ip", 4, "127.0.0.1"), ("ip6", 6, "::1")):
            lose = f"notrack meta mark set {_LOST_MARK} {header} daddr set {loopback}"
            yield f"add rule {table} caught meta nfproto ipv{version} {lose} accept"
        yield f"add rule {table} arriving meta mark {_LOST_MARK} drop"


def _following(header: str, serves: bool, mark: int) -> Iterator[str]:
    """Each is a chain's name and a rule."""
    calls, answers = ("arriving", "leaving") if serves else ("leaving", "arriving")
    server = f"{header} daddr . tcp dport"
    key, back = f"{header} saddr . tcp sport . {server}", f"{server} . {header} saddr . tcp sport"
    watched, opening, muted, busy = (f"@{name}_{header}" for name in ("watched", "opening", "muted", "busy"))

    yield f"leaving {key} vmap @moved_{header}"
    if serves:
        yield f'arriving iifname != "lo" {key} vmap @moved_{header}'
    # A later connection with the same ports is another one.
    forget = " ".join(f"delete {each} {{ {key} }}" for each in (watched, opening, muted))
    yield f"{calls} tcp flags & (syn | rst) != 0 {forget}"
    yield f"{calls} {key} {watched} goto watched"

    watch = f"update {watched} {{ {key} }} update {opening} {{ {key} }}"
    yield f"new meta mark {mark} {server} != {busy} {watch} counter name opened meta mark set 0"
    yield f"caught {key} {watched} {_TOO_MANY} add {busy} {{ {server} }}"

    # HTTP/2 can be moved only at its start, and only if the client has not heard the server's settings.
    for start in SERVER_SETTINGS:
        yield f"{answers} {back} {opening} {start} add {muted} {{ {back} }}"
    yield f"{answers} {back} {muted} ct state != untracked drop"
    for start in PREFACE:
        yield f"watched {start} {key} {opening} add {muted} {{ {key} }}"
        yield f"watched {start} {key} {muted} goto caught"
    yield f"watched tcp flags & psh != 0 delete {opening} {{ {key} }}"
    yield f"watched tcp flags & fin != 0 {forget}"


def as_the_client(table: str, proxy_port: int, served_port: int) -> Iterator[str]:
    """The proxy calls from its client's address, to its own port, so that the two connections are never taken for one.

    The app's answers would leave the pod. So they bear its own address while they are routed, which needs no route
    that could be left behind.
    """
    ours = f"meta l4proto tcp ct status dnat ct original proto-dst {proxy_port}"
    free_ports = f"{PROXY_PORTS[0]}-{PROXY_PORTS[-1]}"
    chains = {
        "to_app": "nat hook output priority -111",
        "from_free_port": "nat hook postrouting priority 90",
        "turn_back": "route hook output priority 0",
        "restore": "filter hook postrouting priority 0",
    }
    yield from (f"add chain {table} {name} {{ type {hook}; }}" for name, hook in chains.items())
    for header in ADDRESS_TYPES:
        to_app = f"dnat {header} to {header} daddr : {served_port}"
        yield f'add rule {table} to_app oifname "lo" tcp dport {proxy_port} {to_app}'
        yield f"add rule {table} from_free_port {ours} snat {header} to {header} saddr : {free_ports}"
        answer = f"{ours} ct direction reply {header} daddr set"
        yield f"add rule {table} turn_back {answer} {header} saddr"
        yield f"add rule {table} restore {answer} ct original {header} saddr"
