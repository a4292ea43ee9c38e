"""Sends the pod's HTTP calls through a proxy that fails or delays some of them."""

import subprocess
import time

from krkn_plugins.injector.effect import TOOL_ENVIRONMENT, EffectError
from krkn_plugins.injector.effects.connections import destroy, open_with_peers
from krkn_plugins.injector.effects.http_proxy import GROUP, HttpProxy
from krkn_plugins.injector.effects.peers import IF_FROM_PEER, IF_TO_PEER, PeerEffect
from krkn_plugins.injector.effects.timed_table import ARRIVAL, ARRIVING, DEPARTURE, LEAVING, families_with
from krkn_plugins.injector.protocol import Measure

_MARK = 0x6A000000
_OPENING = "tcp flags & (syn | ack) == syn"


class Http(PeerEffect):
    """The timed table only marks new connections. They are redirected by a second one, which goes with the proxy."""

    action = "http-fault"
    _proxy: HttpProxy | None = None

    def prepare(self) -> None:
        super().prepare()
        self._proxy = proxy = HttpProxy(self.settings)
        # The kernel removes a table with `flags owner` when this nft ends, which it does when its input is closed.
        owner = subprocess.Popen(["nft", "-i"], env=TOOL_ENVIRONMENT, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        assert owner.stdin
        table, hook = f"{self.request.name}-proxy", "prerouting" if "in" in self.ways else "output"
        redirect = f"type nat hook {hook} priority -110; meta mark {_MARK} meta l4proto tcp redirect to :{proxy.port};"
        with owner.stdin:
            owner.stdin.write(f"table inet {table} {{ flags owner; chain to_proxy {{ {redirect} }}; }}\n".encode())
            proxy.start(kept_open=owner.stdin.fileno())
        deadline = time.monotonic() + 10
        while not families_with(table):
            if time.monotonic() > deadline:
                raise EffectError("the node's kernel cannot redirect with nftables, or is older than Linux 5.12")
            time.sleep(0.05)

    def place(self) -> str:
        # A mesh's own calls come from this proxy, and would go round for ever.
        sidecars = [int(each) for each in self.settings["sidecarUsers"]]
        exempt = [f"meta skgid {GROUP} accept", *(f"meta skuid {each} accept" for each in sidecars)]
        served, made = (
            {ARRIVAL: [f"{ARRIVING} {_OPENING} {IF_FROM_PEER}"]},
            {DEPARTURE: [*exempt, f"{LEAVING} {_OPENING} {IF_TO_PEER}"]},
        )
        # Listed first, since those that open from now on must stay.
        earlier = {each for each in open_with_peers(self, self.ways) if each.user not in sidecars}
        self.load(served if "in" in self.ways else made, f"meta mark set {_MARK}")
        return f"HAProxy; open connections ended so that they come through it: {destroy(earlier)}"

    def check(self) -> None:
        super().check()
        if self._proxy:
            self._proxy.check()

    def measure(self, seconds: float) -> Measure:
        assert self._proxy
        counts = self._proxy.counts()
        details = {"spared": "others passed", "unread": "connections that were not plain HTTP passed unread"}
        detail = ", ".join(f"{counts[name]} {text}" for name, text in details.items() if counts[name])
        fails = any(self.settings[each] for each in ("status", "grpcStatus", "abort"))
        return Measure(counts["faulty"], "requests failed" if fails else "requests delayed", detail)

    def remove(self) -> None:
        try:
            super().remove()
        finally:
            if self._proxy:
                self._proxy.stop()
