"""Sends the pod's HTTP calls through a proxy that fails or delays some of them."""

import signal
import subprocess
import time
from contextlib import ExitStack

from krkn_plugins.injector.effect import TOOL_ENVIRONMENT, EffectError
from krkn_plugins.injector.effects.connections import open_with_peers
from krkn_plugins.injector.effects.http_proxy import GROUP, HttpProxy
from krkn_plugins.injector.effects.http_takeover import Takeover
from krkn_plugins.injector.effects.peers import IF_FROM_PEER, IF_TO_PEER, PeerEffect
from krkn_plugins.injector.effects.timed_table import ARRIVAL, ARRIVING, DEPARTURE, LEAVING, families_with
from krkn_plugins.injector.protocol import Measure

_MARK = 0x6A000000
# Istio's ambient mode has no sidecar. Its node's proxy connects from the pod's network, with this mark.
_FROM_ZTUNNEL = "meta mark & 0xfff == 0x539"
_DETAILS = {
    "spared": "others passed",
    "unread": "connections that were not plain HTTP passed unread",
    "untouched": "earlier connections left alone",
    "ended": "earlier HTTP/2 connections ended with any calls under way on them",
    "open": "connections stay with its proxy until they close",
}
_OPENING = "tcp flags & (syn | ack) == syn"


class Http(PeerEffect):
    """The timed table only marks new connections. They are redirected by a second one, which goes with the proxy."""

    action = "http-fault"
    _proxy: HttpProxy | None = None
    _takeover: Takeover | None = None

    def prepare(self) -> None:
        super().prepare()
        self._proxy = proxy = HttpProxy(self.settings)
        # The proxy of an earlier fault may still be there, with a redirect of its own.
        self._mark = _MARK | proxy.port << 8
        # The kernel removes a table with `flags owner` when this nft ends, which it does when its input is closed.
        owner = subprocess.Popen(["nft", "-i"], env=TOOL_ENVIRONMENT, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        assert owner.stdin
        table, hook = f"{self.request.name}-proxy", "prerouting" if "in" in self.ways else "output"
        to_proxy = f"meta l4proto tcp redirect to :{proxy.port}"
        redirect = f"type nat hook {hook} priority -110; meta mark {self._mark} {to_proxy};"
        with owner.stdin:
            owner.stdin.write(f"table inet {table} {{ flags owner; chain to_proxy {{ {redirect} }}; }}\n".encode())
            proxy.start(kept_open=owner.stdin.fileno())
        deadline = time.monotonic() + 10
        while not families_with(table):
            if time.monotonic() > deadline:
                raise EffectError("the node's kernel cannot redirect with nftables, or is older than Linux 5.12")
            time.sleep(0.05)
        self._takeover = Takeover(self.request, proxy, "in" in self.ways, self._exempt())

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
        # Listed first, since those that open from now on go to the proxy anyway.
        earlier = [each for each in open_with_peers(self, self.ways) if each.user not in self.settings["sidecarUsers"]]
        self.load(served if "in" in self.ways else made, f"meta mark set {self._mark}")
        self._takeover.watch(earlier, self.request.seconds)
        return "HAProxy"

    def check(self) -> None:
        super().check()
        if self._proxy:
            self._proxy.check()
        if self._takeover and self._takeover.problem:
            raise self._takeover.problem

    def measure(self, seconds: float) -> Measure:
        assert self._proxy
        assert self._takeover
        counts = self._proxy.end_fault() | self._takeover.counts()
        detail = ", ".join(f"{counts[name]} {text}" for name, text in _DETAILS.items() if counts.get(name))
        fails = any(self.settings[each] for each in ("status", "grpcStatus", "abort"))
        return Measure(counts["faulty"], "requests failed" if fails else "requests delayed", detail)

    def remove(self) -> None:
        with ExitStack() as whatever_fails:
            if self._proxy:
                whatever_fails.callback(self._proxy.stop)
            if self._takeover:
                whatever_fails.callback(self._takeover.stop_watching)
            super().remove()

    def after_removal(self, has_failed: bool) -> None:
        if proxy := self._proxy:
            # A pod that is being deleted must not wait for idle connections.
            signal.signal(signal.SIGTERM, lambda *_: proxy.hurry())
            if has_failed:
                proxy.hurry()
            proxy.wait()
