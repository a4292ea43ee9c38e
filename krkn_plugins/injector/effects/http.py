"""Sends the pod's HTTP calls through a proxy that fails or delays some of them."""

import subprocess
import time
from contextlib import ExitStack

from krkn_plugins.injector.effect import TOOL_ENVIRONMENT, EffectError
from krkn_plugins.injector.effects import timed_table
from krkn_plugins.injector.effects.callers import spared_among
from krkn_plugins.injector.effects.connections import Connection, open_with_peers
from krkn_plugins.injector.effects.http_proxy import GROUP, HttpProxy
from krkn_plugins.injector.effects.http_rules import PROXY_PORTS
from krkn_plugins.injector.effects.http_takeover import Takeover
from krkn_plugins.injector.effects.peers import IF_FROM_PEER, IF_TO_PEER, PeerEffect
from krkn_plugins.injector.effects.timed_table import ARRIVAL, ARRIVING, DEPARTURE, LEAVING
from krkn_plugins.injector.protocol import Measure

# The first becomes the second only while the proxy lives.
_MARK, _PROXY_MARK = 0x6A000000, 0x6A010000
# Istio's ambient mode has no sidecar. Its node's proxy connects from the pod's network, with this mark.
_FROM_ZTUNNEL = "meta mark & 0xfff == 0x539"
_DETAILS = {
    "spared": "others passed through its proxy",
    "unread": "connections that were not plain HTTP passed unread",
    "untouched": "connections left alone, with no plain HTTP call that could match",
    "ended": "earlier HTTP/2 connections ended with any calls under way on them",
    "closed": "connections through its proxy closed after it",
    "cut": "calls or streams cut with them",
}
_OPENING = "tcp flags & (syn | ack) == syn"


class Http(PeerEffect):
    """The timed table only marks new connections. The rules that act on the mark go with the processes."""

    action = "http-fault"
    _proxy: HttpProxy | None = None
    _takeover: Takeover | None = None
    _owner: subprocess.Popen[bytes] | None = None

    def prepare(self) -> None:
        super().prepare()
        self._proxy = proxy = HttpProxy(self.settings)
        # The kernel removes a table with `flags owner` when this nft ends, which it does when its input is closed.
        owner = subprocess.Popen(["nft", "-i"], env=TOOL_ENVIRONMENT, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        assert owner.stdin
        self._owner = owner
        table, hook = f"{self.request.name}-proxy", "prerouting" if "in" in self.ways else "output"
        to_proxy = f"meta l4proto tcp redirect to :{proxy.port}"
        chains = (
            f"chain alive {{ type filter hook {hook} priority -140; meta mark {_MARK} meta mark set {_PROXY_MARK}; }};"
            f"chain to_proxy {{ type nat hook {hook} priority -110; meta mark {_PROXY_MARK} {to_proxy}; }};"
        )
        with owner.stdin:
            owner.stdin.write(f"table inet {table} {{ flags owner; {chains} }}\n".encode())
            proxy.start(kept_open=owner.stdin.fileno())
        deadline = time.monotonic() + 10
        while not timed_table.families_with(table):
            if time.monotonic() > deadline:
                raise EffectError("the node's kernel cannot redirect with nftables, or is older than Linux 5.12")
            time.sleep(0.05)
        self._takeover = Takeover(self.request, proxy, "in" in self.ways, self._exempt(), _PROXY_MARK)

    def _exempt(self) -> list[str]:
        """A mesh's own calls come from this proxy, and would go round for ever."""
        sidecars = (f"meta skuid {int(each)}" for each in self.settings["sidecarUsers"])
        return [f"{each} accept" for each in (f"meta skgid {GROUP}", _FROM_ZTUNNEL, *sidecars)]

    def place(self) -> str:
        assert self._takeover
        served, made = (
            {ARRIVAL: [f"{ARRIVING} {_OPENING} {IF_FROM_PEER}"]},
            {DEPARTURE: [*self._exempt(), f"{LEAVING} {_OPENING} {IF_TO_PEER}"]},
        )
        earlier = self._open_connections()
        self.load(served if "in" in self.ways else made, f"meta mark set {_MARK}")
        # Some opened while the rules were loading, and were not marked. By now the proxy may have some too.
        later = {each for each in self._open_connections() if "in" not in self.ways or each.port not in PROXY_PORTS}
        self._takeover.watch(earlier, later - earlier)
        return "HAProxy"

    def _open_connections(self) -> set[Connection]:
        # One that is still opening has had its first packet, and so will not be marked.
        found = open_with_peers(self, self.ways, ("established", "syn-sent", "syn-recv"))
        return {each for each in found if each.user not in self.settings["sidecarUsers"]}

    def check(self) -> None:
        super().check()
        if self._proxy:
            self._proxy.check()
        if self._takeover and self._takeover.problem:
            raise self._takeover.problem

    def spared_calls(self) -> dict[str, int] | None:
        """The rules do not know which calls the proxy has matched, so only a caller can tell."""
        return spared_among(timed_table.packets_by_caller(self.request, "calls"), ()) if "in" in self.ways else None

    def measure(self, seconds: float) -> Measure:
        assert self._proxy
        assert self._takeover
        counts = self._proxy.end_fault() | self._takeover.counts()
        self.ended_at = time.time()
        # What the proxy's end costs is part of the effect.
        counts |= self._end()
        detail = ", ".join(f"{counts[name]} {text}" for name, text in _DETAILS.items() if counts.get(name))
        if self.settings.get("dropAnswer"):
            return Measure(counts["faulty"], "answers lost", detail)
        fails = any(self.settings[each] for each in ("status", "grpcStatus", "abort"))
        return Measure(counts["faulty"], "requests failed" if fails else "requests delayed", detail)

    def remove(self) -> None:
        self._end()

    def _end(self) -> dict[str, int]:
        """Returns when no process or rule of the fault is left."""
        proxy, takeover, self._proxy, self._takeover = self._proxy, self._takeover, None, None
        counts: dict[str, int] = {}
        # These run from the last to the first.
        with ExitStack() as whatever_fails:
            if takeover:
                whatever_fails.callback(takeover.close)
            if self._owner:
                whatever_fails.callback(self._owner.wait)
                whatever_fails.callback(self._owner.kill)
            if proxy:
                whatever_fails.callback(lambda: counts.update(proxy.wait()))
                whatever_fails.callback(proxy.stop)
            if takeover:
                whatever_fails.callback(takeover.stop_watching)
            super().remove()
        return counts
