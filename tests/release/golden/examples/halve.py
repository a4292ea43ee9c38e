from random import Random

from krkn_plugins import ClusterView, Kind, Permission, Plan, PositiveDuration, ScaleWorkload, Undo, WorkloadMatchers
from pydantic import Field


class Halve(Kind):
    """Halves workloads for a time."""

    matchers: WorkloadMatchers
    duration: PositiveDuration = Field(description="How long the fault lasts.")

    undo = Undo.AT_END

    def plan(self, view: ClusterView, rng: Random) -> Plan:
        workloads = [each for each in self.matchers.select(view) if each.replicas > 1]
        return Plan([ScaleWorkload(each, each.replicas // 2) for each in workloads], hold=self.duration)

    def permissions(self) -> set[Permission]:
        return self.matchers.permissions()
