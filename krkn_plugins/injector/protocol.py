"""How a run and its injector talk: an order in one argument, words on standard output, and an exit status."""

import json
import time
from contextlib import suppress
from enum import StrEnum
from typing import Any, NamedTuple, Self

VERSION = 1
COMMAND = "krkn-plugins-injector"
STAMP_VARIABLE = "KRKN_PLUGINS_STAMP"
EXIT_FAILED_BUT_CLEAN = 3


class Order(NamedTuple):
    version: int
    action: str
    name: str
    """Of its container. Whatever it puts in the pod is named after this."""
    seconds: float
    start_by: float
    settings: dict[str, Any]


class State(StrEnum):
    IN_PLACE = "in place"
    GONE = "gone"
    FAILED = "failed"


class Word(NamedTuple):
    state: State
    detail: str
    at: float

    @classmethod
    def read(cls, line: str) -> Self | None:
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            said = json.loads(line)
            return cls(State(said["state"]), str(said["detail"]), float(said["at"]))
        return None


def say(state: State, detail: str = "") -> None:
    print(json.dumps(Word(state, detail, time.time())._asdict()), flush=True)
