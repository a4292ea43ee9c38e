"""Resets TCP connections: once, or for as long as the fault lasts."""

from collections.abc import Sequence
from contextlib import suppress

from krkn_plugins.injector.effect import EffectError
from krkn_plugins.injector.effects.connections import destroy, open_with_peers
from krkn_plugins.injector.effects.peers import IF_FROM_PEER, IF_TO_PEER, PeerEffect
from krkn_plugins.injector.effects.timed_table import ARRIVAL, ARRIVING, DEPARTURE, LEAVING, packets_hit, packets_in
from krkn_plugins.injector.effects.watch import listening_ports
from krkn_plugins.injector.protocol import Measure

# The fault's own resets must get through.
_ONLY_TCP = ("meta l4proto != tcp accept", "tcp flags & rst != 0 accept")
# Some kernels refuse `tcp flags set`. The flags fall by 0x14 and the urgent pointer rises by it, so the checksum holds.
_TO_A_RESET = "@th,104,8 set 0x04 @th,152,8 set 0x14"


class Reset(PeerEffect):
    action = "connection-reset"
    _destroyed, _is_to_close = 0, False

    def place(self) -> str:
        if self.settings["once"]:
            self._destroyed = destroy(open_with_peers(self, self.ways))
            return "sockets destroyed"
        if self.settings.get("dropAnswer"):
            self._lose_answers()
            return "nftables"
        rules = {"in": (ARRIVAL, f"{ARRIVING} {IF_FROM_PEER}"), "out": (DEPARTURE, f"{LEAVING} {IF_TO_PEER}")}
        hooks = {hook: [*_ONLY_TCP, rule] for hook, rule in map(rules.__getitem__, self.ways)}
        self.load(hooks, "meta l4proto tcp reject with tcp reset")
        self._is_to_close = bool(self.settings.get("closeOpen"))
        return "nftables"

    def port_fields(self, way: str) -> Sequence[str]:
        return ("sport",) if self.settings.get("dropAnswer") else super().port_fields(way)

    def _lose_answers(self) -> None:
        """An answer becomes a reset. The server sends it again, and is then told that the connection has gone."""
        served = ", ".join(map(str, listening_ports() or [0]))
        some = f"numgen random mod 100000 <= {max(0, round(self.settings['percent'] * 1000) - 1)}"
        is_an_answer = f"{ARRIVING} tcp flags == psh | ack tcp urgptr 0 tcp dport != {{ {served} }}"
        self.load({ARRIVAL: [*_ONLY_TCP, f"{is_an_answer} {some} {IF_FROM_PEER}"]}, f"{_TO_A_RESET} counter name held")

    def check(self) -> None:
        super().check()
        # Not in `place`, where the errors of that time would count as before the fault.
        if self._is_to_close:
            self._is_to_close = False
            with suppress(EffectError):  # Not every kernel can.
                self._destroyed = destroy(open_with_peers(self, self.ways))

    def spared_calls(self) -> dict[str, int] | None:
        return None if self.settings["once"] or self.settings.get("dropAnswer") else super().spared_calls()

    def measure(self, seconds: float) -> Measure:
        if self.settings["once"]:
            return Measure(self._destroyed, "connections destroyed")
        if self.settings.get("dropAnswer"):
            return Measure(packets_in(self.request, "held"), "answers lost")
        return Measure(packets_hit(self.request, seconds) + self._destroyed, "resets sent")
