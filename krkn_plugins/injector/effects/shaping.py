"""The faults that hold packets back.

A queue has no deadline of its own. So packets pass it by, unless a timed rule sends them in.
"""

import json
import re
from collections.abc import Sequence
from zlib import crc32

from krkn_plugins.injector.effect import EffectError, tool
from krkn_plugins.injector.effects.delay_line import DelayLine, remove_routes
from krkn_plugins.injector.effects.peers import IF_FROM_PEER, IF_TO_PEER, PeerEffect
from krkn_plugins.injector.effects.timed_table import ARRIVAL, ARRIVING, LEAVING, devices, packets_hit, packets_in
from krkn_plugins.injector.protocol import Measure

_FEW_PACKETS = 100
_SENT = {"type filter hook postrouting priority 0": [f"{LEAVING} {IF_TO_PEER}"]}
_UNLIMITED = ("rate", "100gbit", "burst", "16mb", "cburst", "16mb", "quantum", 65536)


class _MissingQueue(EffectError):
    pass


class _Shaping(PeerEffect):
    def port_fields(self, way: str) -> Sequence[str]:
        return ("dport",) if self.settings.get("direction") else ("dport", "sport")

    @property
    def _handle(self) -> str:
        """Its own, so that it removes no other's queue. The kernel numbers from 8000 up."""
        return f"{0x100 + crc32(self.request.name.encode()) % 0x7E00:x}:"

    def _queue(self, kind: str, *settings: object) -> str:
        """The action that sends a packet into it."""
        handle, inner = self._handle, f"{self._handle}1"
        for device in self.devices():
            if any(each["handle"] != "0:" for each in _roots(device)):
                raise EffectError(
                    f"{device} has a queue already, another fault's or the pod's own, which is left alone"
                )
            _add("qdisc", device, ("root", "handle", handle), "htb")
            _add("class", device, ("parent", handle, "classid", inner), "htb", *_UNLIMITED)
            _add("qdisc", device, ("parent", inner), kind, *settings)
            if f"qdisc {kind} " not in tool("tc", "qdisc", "show", "dev", device):
                raise EffectError(f"its {kind} queue did not appear on {device}")
        return f"meta priority set {inner}"

    def remove(self) -> None:
        super().remove()
        self._remove_queues()

    def _remove_queues(self) -> None:
        for device in self._shaped_devices():
            tool("tc", "qdisc", "del", "dev", device, "root", "handle", self._handle)
        if self._shaped_devices():
            raise EffectError("its queue is still there")

    def _statistic(self, kind: str, name: str) -> int:
        shown = (tool("tc", "-json", "-stats", "qdisc", "show", "dev", device) for device in self._shaped_devices())
        return sum(each.get(name, 0) for text in shown for each in json.loads(text) if each["kind"] == kind)

    def _shaped_devices(self) -> list[str]:
        return [device for device in devices() if any(each["handle"] == self._handle for each in _roots(device))]


def _roots(device: str) -> list[dict[str, object]]:
    return [each for each in json.loads(tool("tc", "-json", "qdisc", "show", "dev", device)) if each.get("root")]


def _add(what: str, device: str, place: tuple[str, ...], kind: str, *settings: object) -> None:
    try:
        tool("tc", what, "add", "dev", device, *place, kind, *settings)
    except EffectError as error:
        if "unknown" in str(error) or "No such file" in str(error):
            raise _MissingQueue(f"the node's kernel lacks sch_{kind}") from None
        raise


def _microseconds(seconds: float) -> str:
    return f"{round(seconds * 1e6)}us"


def bytes_a_second(rate: str) -> int:
    [(number, prefix, binary, unit)] = re.findall(r"([0-9.]+)([kmgt]?)(i?)(bit|bps)", rate)
    scale = (1024 if binary else 1000) ** " kmgt".index(prefix or " ")
    return max(1, round(float(number) * scale / (8 if unit == "bit" else 1)))


class Bandwidth(_Shaping):
    action = "network-bandwidth"

    def place(self) -> str:
        rate, burst, latency = self.settings["rate"], self.settings["burst"], _microseconds(self.settings["latency"])
        hooks, enqueue = dict[str, list[str]](), "accept"
        if "out" in self.ways:
            hooks, enqueue = dict(_SENT), self._queue("tbf", "rate", rate, "burst", burst, "latency", latency)
        if "in" in self.ways:
            hooks[ARRIVAL] = [f"{ARRIVING} {IF_FROM_PEER}"]
        # What arrives has no queue to wait in.
        self.load(
            hooks, enqueue, action_in=f"limit rate over {bytes_a_second(rate)} bytes/second counter name held drop"
        )
        return " and ".join({"out": "tbf", "in": "nftables limit"}[each] for each in self.ways)

    def measure(self, seconds: float) -> Measure:
        dropped = self._statistic("tbf", "drops") + packets_in(self.request, "held")
        if not (dropped or self._statistic("tbf", "overlimits")):
            return Measure(0, "packets shaped", "since the pod never reached the rate")
        return Measure(
            packets_hit(self.request, seconds), "packets shaped", f"{dropped} of them dropped" * bool(dropped)
        )


class Delay(_Shaping):
    action = "network-delay"

    _line: DelayLine | None = None

    def port_fields(self, way: str) -> Sequence[str]:
        """For calls that arrive, it is the answers that are held back."""
        return {"egress": ("dport",), "ingress": ("sport",)}.get(
            self.settings.get("direction") or "", ("dport", "sport")
        )

    def place(self) -> str:
        latency, jitter, correlation = (self.settings[key] for key in ("latency", "jitter", "correlation"))
        spread = (_microseconds(jitter), f"{correlation}%") if jitter else ()
        try:
            self.load(_SENT, self._queue("netem", "limit", 100_000, "delay", _microseconds(latency), *spread))
        except _MissingQueue:
            self._remove_queues()
            self._line = DelayLine(latency, jitter, correlation / 100)
            self._line.open(self)
            return "delay line"
        return "netem"

    def measure(self, seconds: float) -> Measure:
        delayed = packets_hit(self.request, seconds)
        dropped, late = self._line.losses() if self._line else (self._statistic("netem", "drops"), 0)
        detail = ", ".join(f"{count} {what}" for count, what in ((dropped, "dropped"), (late, "sent late")) if count)
        # A busy node makes a few late whatever the delay line does.
        overloaded = dropped > max(delayed / 100, _FEW_PACKETS) or late > max(delayed / 2, _FEW_PACKETS)
        flaw = f"the pod sent more than could be delayed: of {delayed} packets, {detail}" * overloaded
        return Measure(delayed, "packets delayed", detail, flaw)

    def check(self) -> None:
        super().check()
        if self._line and not self._line.running:
            raise EffectError("its delay line broke")

    def remove(self) -> None:
        super().remove()
        if self._line:
            self._line.close()
        remove_routes(self.request)
