"""How a run and its injector talk: a request in one argument, status lines on standard output, and an exit status."""

import json
import time
import zlib
from base64 import b64decode, b64encode
from contextlib import suppress
from enum import StrEnum
from typing import Any, NamedTuple, Self

VERSION = 3
"""An injector refuses any other, except to lift. A stored request of version 1 acted at once, with no "go"."""
# With a dot and a digest, it must fit a label's value.
ACTION_NAME = "[a-z][-a-z0-9]{0,21}"
LONGEST_START_DELAY_SECONDS = 10
OUTAGE_NOTICE_SECONDS = 4
"""How long before it cuts its node off an injector says so, since its log cannot be read afterwards."""
COMMAND = "krkn-plugins-injector"
STAMP_VARIABLE = "KRKN_PLUGINS_STAMP"
EXIT_FAILED_BUT_CLEAN = 3
CONTAINER_ENDED = "its container has ended"
"""The detail of "gone", for a fault that went with the processes that it was on."""
_LONGEST_PLAIN_SETTINGS = 8192


class InjectorRequest(NamedTuple):
    version: int
    action: str
    name: str
    """Of its container. Whatever it puts in the pod is named after this."""
    seconds: float
    """How long the fault is held; 0 for one that just happens."""
    start_by: float
    settings: dict[str, Any]
    until: float | None = None
    """It ends by then however late it starts. This is for a pod that joins a fault."""

    def packed(self) -> Self:
        """A request stays in its pod's spec, and the addresses of a large namespace would soon fill that."""
        if len(text := json.dumps(self.settings)) <= _LONGEST_PLAIN_SETTINGS:
            return self
        return self._replace(settings={"zlib+base64": b64encode(zlib.compress(text.encode())).decode()})

    def unpacked(self) -> Self:
        packed = self.settings.get("zlib+base64")
        return self._replace(settings=json.loads(zlib.decompress(b64decode(packed)))) if packed else self


class GoRequest(NamedTuple):
    version: int
    name: str
    """Of the injector."""
    at: float
    """When to act, so that the injectors of several pods act together."""
    start_by: float


class WorkerLaunch(NamedTuple):
    """The detail of "ready" for a stress: what the run must start in the app's container."""

    commands: list[list[str]]
    """One for each user that it may be run as."""
    workers: int


class State(StrEnum):
    READY = "ready"
    IN_PLACE = "in place"
    GONE = "gone"
    FAILED = "failed"


class Measure(NamedTuple):
    """What an effect really did. An amount of 0 says that it was not felt."""

    amount: float
    unit: str
    detail: str = ""
    flaw: str = ""
    """If it did more than it was asked to."""
    oom_kills: int = 0
    missed: str = ""
    """A sign that the app does work of that sort which the fault did not meet, or that a stress was starved."""
    earlier_oom_kills: int = 0

    def checked(self) -> "Measure":
        return Measure(
            float(self.amount),
            str(self.unit),
            str(self.detail),
            str(self.flaw),
            int(self.oom_kills),
            str(self.missed),
            int(self.earlier_oom_kills),
        )


class InjectorStatus(NamedTuple):
    state: State
    detail: str
    at: float
    measure: Measure | None = None
    warning: str | None = None
    spared: dict[str, int] | None = None

    @classmethod
    def read(cls, line: str) -> Self | None:
        with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
            said = json.loads(line)
            measure = Measure(*said["measure"]).checked() if said.get("measure") else None
            warning = str(said["warning"]) if "warning" in said else None
            spared = {address: int(calls) for address, calls in said["spared"].items()} if "spared" in said else None
            return cls(State(said["state"]), str(said["detail"]), float(said["at"]), measure, warning, spared)
        return None


def report(state: State, detail: str = "", at: float | None = None, **more: Any) -> None:
    fields = InjectorStatus(state, detail, at or time.time(), **more)._asdict()
    print(json.dumps({key: value for key, value in fields.items() if value is not None}), flush=True)
