"""How a run that the controller started has ended. It is the termination message of its pod."""

import json
from contextlib import suppress

from krkn_plugins.model.verdicts import Result, Verdict

TERMINATION_LOG = "/dev/termination-log"
# Kubernetes keeps 4,096 bytes.
_LONGEST_TEXT = 4000


def to_text(result: Result) -> str:
    message = result.message
    while len(text := json.dumps({"version": 1, "verdict": result.verdict, "message": message})) > _LONGEST_TEXT:
        message = message[: len(message) * 9 // 10]
    return text


def from_text(text: str) -> Result | None:
    with suppress(ValueError, KeyError, TypeError):
        fields = json.loads(text)
        return Result(Verdict(fields["verdict"]), str(fields["message"]))
    return None
