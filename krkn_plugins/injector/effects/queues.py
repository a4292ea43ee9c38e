"""One fault's queue on a device. A device has one root queue, so the faults of a pod share it, each with a class."""

import json
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from zlib import crc32

from krkn_plugins.injector.effect import EffectError, tool
from krkn_plugins.injector.effects.timed_table import devices

_ROOT = "6b6b:"
IS_QUEUED = f"meta priority & ffff:0 == {_ROOT}0"
"""Matches a packet that a fault has sent to its queue. It cannot go through a second one."""
_UNLIMITED = ("rate", "100gbit", "burst", "16mb", "cburst", "16mb", "quantum", 65536)
# From the newest kernels to the oldest.
_WORDS_FOR_MISSING = ("qdisc kind is unknown", "qdisc not found", "No such file")
_LOCK_SECONDS = 30


class MissingQueue(EffectError):
    pass


class Queue:
    def __init__(self, name: str) -> None:
        self._class = f"{_ROOT}{1 + crc32(name.encode()) % 0xFFFE:x}"

    def add(self, on_devices: Iterable[str], kind: str, *settings: object) -> str:
        """The action that sends a packet into it."""
        with _alone():
            for device in on_devices:
                if (root := _root_of(device)) not in (_ROOT, "0:"):
                    raise EffectError(f"{device} has a queue of the pod's own or of another tool, which is left alone")
                if root != _ROOT:
                    _add("qdisc", device, ("root", "handle", _ROOT), "htb")
                _add("class", device, ("parent", _ROOT, "classid", self._class), "htb", *_UNLIMITED)
                _add("qdisc", device, ("parent", self._class), kind, *settings)
                if not any(each.get("parent") == self._class for each in _queues_of(device)):
                    raise EffectError(f"its {kind} queue did not appear on {device}")
        return f"meta priority set {self._class}"

    def statistic(self, name: str) -> int:
        found = (each for device in devices() for each in _queues_of(device))
        return sum(each.get(name, 0) for each in found if each.get("parent") == self._class)

    def remove(self) -> None:
        """The root goes with the last class."""
        with _alone():
            for device in (each for each in devices() if _root_of(each) == _ROOT):
                if self._class in _classes_of(device):
                    tool("tc", "class", "del", "dev", device, "classid", self._class)
                if self._class in (left := _classes_of(device)):
                    raise EffectError("its queue is still there")
                if not left:
                    tool("tc", "qdisc", "del", "dev", device, "root", "handle", _ROOT)


@contextmanager
def _alone() -> Iterator[None]:
    """A lock among the pod's injectors. The kernel frees an abstract address when its process ends."""
    deadline = time.monotonic() + _LOCK_SECONDS
    with socket.socket(socket.AF_UNIX) as lock:
        while True:
            try:
                lock.bind("\0krkn-plugins-queues")
                break
            except OSError as error:
                if time.monotonic() > deadline:
                    raise EffectError(f"another injector does not let go of the queues: {error.strerror}") from None
                time.sleep(0.01)
        yield


def _queues_of(device: str) -> list[dict[str, Any]]:
    return list(json.loads(tool("tc", "-json", "-stats", "qdisc", "show", "dev", device)))


def _root_of(device: str) -> str:
    """The handle of the kernel's default one is 0:."""
    return next((each["handle"] for each in _queues_of(device) if each.get("root")), "0:")


def _classes_of(device: str) -> list[str]:
    lines = tool("tc", "class", "show", "dev", device).splitlines()
    return [line.split()[2] for line in lines if line.startswith(f"class htb {_ROOT}")]


def _add(what: str, device: str, place: tuple[str, ...], kind: str, *settings: object) -> None:
    try:
        tool("tc", what, "add", "dev", device, *place, kind, *settings)
    except EffectError as error:
        if any(each in str(error) for each in _WORDS_FOR_MISSING):
            raise MissingQueue(f"the node's kernel lacks sch_{kind}") from None
        raise
