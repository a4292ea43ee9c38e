"""The variables of a Litmus experiment, read as litmus-go reads them."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from krkn_plugins.documents.formats.fields import Fields
from krkn_plugins.model.spec import FieldPath
from krkn_plugins.model.values import LONGEST_DURATION, Duration

_NARROWING = (
    *("TARGETS", "TARGET_PODS", "TARGET_NODE", "NODE_LABEL", "PODS_AFFECTED_PERC", "TARGET_HOSTNAMES"),
    *("DESTINATION_IPS", "DESTINATION_HOSTS", "DESTINATION_PORTS", "SOURCE_PORTS"),
)
_OF_ITS_OWN_PODS = (
    *("LIB", "LIB_IMAGE", "LIB_IMAGE_PULL_POLICY", "TC_IMAGE", "STRESS_IMAGE", "CONTAINER_RUNTIME", "SOCKET_PATH"),
    *("CONTAINER_API_TIMEOUT", "CHAOS_SERVICE_ACCOUNT", "SET_HELPER_DATA", "TERMINATION_GRACE_PERIOD_SECONDS"),
    *("CHAOSENGINE", "CHAOS_UID", "EXPERIMENT_NAME", "INSTANCE_ID", "POD_NAME", "JOB_CLEANUP_POLICY"),
    *("OTEL_EXPORTER_OTLP_ENDPOINT", "TRACE_PARENT", "ANSIBLE_STDOUT_CALLBACK"),
)
_MOST_VARIABLES = 200
_MOST_NOTES = 20_000
_FROM_THE_CLUSTER = object()


def entries_of(holder: Fields) -> dict[str, Fields]:
    """Its `env` by name. Of two with one name, the last holds."""
    if len(holder.blocks("env")) > _MOST_VARIABLES:
        holder.refuse("env", f"has more than the limit of {_MOST_VARIABLES} variables")
    for each in holder.blocks("env"):
        each.harmless("value", "valueFrom", why="`Variables` accounts for them")
    return {each.require("name", str): each for each in holder.blocks("env")}


class Variables(Fields):
    """An entry with an empty value hides the `stock` one too, so the default of Litmus's code holds for it."""

    def __init__(self, entries: Mapping[str, Fields], stock: Mapping[str, str], components: Fields) -> None:
        def locate(path: FieldPath) -> str:
            if entry := entries.get(str(path[0])) if path else None:
                return f"{entry.place('value')} ({path[0]})"
            return " ".join([components.place("env"), *map(str, path[:1])])

        given = {
            name: _FROM_THE_CLUSTER if "valueFrom" in each else each.raw("value") for name, each in entries.items()
        }
        super().__init__({**stock, **given}, locate, components.notes)
        self.of_the_engine = entries_of(components).keys()

    def _spelt(self, key: str) -> str:
        """Letter case counts in a variable's name."""
        return key

    def raw(self, key: str) -> Any:
        if (value := super().raw(key)) is _FROM_THE_CLUSTER:
            self.refuse(key, "valueFrom is not read here; give the value itself")
        return value

    def was_read(self, key: str) -> bool:
        return key in self._read and key in self

    def texts(self, key: str) -> list[str]:
        if not (found := super().texts(key)) and key in self:
            self.refuse(key, "names nothing; name something, or remove the variable")
        return found

    def flag(self, key: str, default: bool = False) -> bool:
        """Litmus takes words such as `yes` for false."""
        if not (given := self.text(key)):
            return default
        if given not in ("1", "t", "T", "true", "True", "TRUE", "0", "f", "F", "false", "False", "FALSE"):
            self.refuse(key, "should be true or false")
        return given[0] in "1tT"

    def number(self, key: str, default: float) -> float:
        """Where Litmus draws from a range such as `2-4`, it is the highest."""
        if not (given := self.text(key)):
            return default
        if not (found := re.fullmatch(r"(?:([0-9]{1,9})-)?([0-9]{1,9}(?:\.[0-9]{1,9})?)%?", given)):
            self.refuse(key, "should be a number of at most nine digits, or a range such as 2-4")
        if found[1]:
            if int(found[1]) > float(found[2]):
                self.refuse(key, "should have the lower number first")
            self.note(key, f"{found[2]} is always taken, and none is drawn")
        return float(found[2])

    def seconds(self, key: str, default: float, per_second: int = 1) -> Duration:
        given = self.text(key, str(default))
        if not re.fullmatch("[0-9]+", given):
            self.note(key, "is taken as it is written; Litmus reads anything but a whole number as 0")
        if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", given):
            return self.require(key, Duration)
        if float(given) / per_second > LONGEST_DURATION.total_seconds():
            self.refuse(key, "is longer than the limit of ten years")
        return Duration(float(given) / per_second)

    def total(self, default: float) -> Duration:
        key = "TOTAL_CHAOS_DURATION"
        if not (seconds := self.seconds(key, default)):
            self.refuse(key, "should be above 0")
        if seconds >= 10_000 and not seconds % 1000 and self.text(key).isdigit():
            whole = int(seconds)
            self.refuse(
                key,
                f"is milliseconds in early Litmus, and seconds today; write {whole // 1000} for "
                f"{Duration(whole // 1000)}, or {whole + 1} for about {seconds}",
            )
        return seconds

    def narrows_here_only(self, *keys: str) -> None:
        for key in (each for each in keys if each in self):
            self.note(key, "narrows the fault here, though Litmus does not read it for this experiment")

    def leave_out_the_rest(self) -> None:
        """Litmus ignores them, but one that narrows another fault is likely meant to narrow this one."""
        self.harmless(*_OF_ITS_OWN_PODS, why="they set up the pods that Litmus itself runs")
        self.left_out("STATUS_CHECK_DELAY", "STATUS_CHECK_TIMEOUT", why="Litmus replaces it by statusCheckTimeouts")
        known = list(self._asked.values())
        for name in self.undeclared():
            if len(self.notes) > _MOST_NOTES:
                self.refuse(name, f"the file comes to more than the limit of {_MOST_NOTES:,} warnings")
            likely = name[:100].strip().upper()
            if get_close_matches(likely, _NARROWING, cutoff=0.9):
                self.refuse(name, "is not read by this experiment, and to drop it could widen the fault")
            hint = "".join(f"; did you mean {each}?" for each in get_close_matches(likely, known, n=1, cutoff=0.85))
            self.left_out(name, why=f"Litmus does not read it for this experiment, so it is left out{hint}")
