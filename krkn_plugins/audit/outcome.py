"""What was seen around one trial."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from krkn_plugins.model.causes import WarningEvent
from krkn_plugins.model.objects import Pod
from krkn_plugins.report import shape

CLEAN_ERROR_RATE = 0.01
_LAST_SLICES = 6


@dataclass
class PodLife:
    """Its times are those at which each state was first seen."""

    name: str
    first: Pod
    last: Pod
    ready_at: float | None = None
    unready_at: float | None = None
    restarted_at: float | None = None
    gone_at: float | None = None
    was_killed: bool = False
    """Whether its containers' end took SIGKILL."""

    def see(self, pod: Pod, at: float) -> None:
        self.last = pod
        if pod.ready:
            self.ready_at = self.ready_at or at
        elif self.ready_at:
            self.unready_at = self.unready_at or at
        if pod.restarts > self.first.restarts or pod.last_exit_at > self.first.last_exit_at:
            self.restarted_at = self.restarted_at or at
        if pod.phase in ("Succeeded", "Failed"):
            self.gone_at = self.gone_at or at


class Failures(NamedTuple):
    errors: int
    requests: int

    def __str__(self) -> str:
        return f"{self.errors} of {self.requests} requests failed"


@dataclass
class Outcome:
    report: shape.Scenario
    lives: Sequence[PodLife]
    """Of the workload's pods."""
    events: Sequence[WarningEvent] = ()
    broken_for: float | None = None
    """For how long requests went on failing after the fault, if they never stopped by themselves."""
    stayed_broken: bool = False
    was_replaced: bool = False
    cured_by_replacement: bool = False
    stuck_caller: str | None = None
    """A workload whose requests failed from the fault on, until its own pods were replaced."""
    _hit: set[str] = field(init=False)

    def __post_init__(self) -> None:
        # Not by name, which a StatefulSet gives to the replacement too.
        self._hit = {each["uid"] for each in self.report["targets"]}

    @property
    def victims(self) -> list[PodLife]:
        return [each for each in self.lives if each.first.uid in self._hit]

    @property
    def newcomers(self) -> list[PodLife]:
        return [each for each in self.lives if each.first.uid not in self._hit and not each.first.ready]

    @property
    def start(self) -> float:
        return min((_seconds(each["at"]) for each in self.report["targets"] if each["at"]), default=math.inf)

    @property
    def end(self) -> float:
        return max(
            (_seconds(each["liftedAt"]) for each in self.report["targets"] if each["liftedAt"]), default=self.start
        )

    @property
    def effect(self) -> float:
        return sum(effect["count"] for each in self.report["targets"] if (effect := each.get("effect")))

    @property
    def requests(self) -> int:
        """Those that were sent while the fault held."""
        return sum(each["requests"] for each in self.slices(self.start, self.end))

    @property
    def longest_outage(self) -> float:
        load = self.report["load"]
        return max((each["seconds"] for each in load["outages"]), default=0) if load else 0

    @property
    def usual_answer_seconds(self) -> float:
        """The p99 before the fault."""
        load = self.report["load"]
        return (load and load["before"]["p99"]) or 0

    @property
    def fewest_ready(self) -> int | None:
        return min((each["ready"] for each in self.report["timeline"]["ready"]), default=None)

    @property
    def ends_with_errors(self) -> bool:
        return any(each["errors"] for each in self.slices()[-_LAST_SLICES:])

    @property
    def still_fails(self) -> bool:
        """Whether the last requests failed though they left after the fault was over."""
        return any(each["errors"] for each in self.slices()[-_LAST_SLICES:] if each["at"] > self.end + 1)

    @property
    def why_void(self) -> str | None:
        """Why it can prove nothing."""
        if not self.report["targets"]:
            return f"no fault was injected: {self.report['message']}"
        if not self.effect:
            return self.report["message"]
        before = self.report["load"] and self.report["load"]["before"]
        if before and before["errors"] > CLEAN_ERROR_RATE * before["requests"]:
            return f"{Failures(before['errors'], before['requests'])} before the fault"
        return None

    def slices(self, since: float = -math.inf, until: float = math.inf) -> list[shape.RequestSlice]:
        slices = self.report["timeline"]["requests"]
        return [each for each in slices if since < each["at"] + each["seconds"] and each["at"] < until]

    def failures(self, since: float | None = None, until: float = math.inf) -> Failures | None:
        """Of the requests that left in that time, if they are more than chance. By default, from the fault on."""
        slices = self.slices(self.start if since is None else since, until)
        found = Failures(sum(each["errors"] for each in slices), sum(each["requests"] for each in slices))
        before = self.report["load"] and self.report["load"]["before"]
        usual = before["errors"] / max(1, before["requests"]) if before else 0
        return found if found.errors >= 2 + 4 * usual * found.requests else None

    def warnings_on(self, pod: PodLife, start: str) -> list[str]:
        return [
            each.message for each in self.events if each.about == f"Pod {pod.name}" and each.message.startswith(start)
        ]


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
