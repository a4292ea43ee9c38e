from random import Random

from pydantic import Field

from krkn_plugins import ChaosError, ClusterView, Kind, Permission, Plan, RestartWorkload, Undo, WorkloadMatchers


class Rollout(Kind):
    """Restarts workloads and waits until the new generation is fully available."""

    matchers: WorkloadMatchers = Field(description="The workloads to restart.")

    undo = Undo.ON_ROLLBACK

    def plan(self, view: ClusterView, rng: Random) -> Plan:
        workloads = self.matchers.select(view)
        for workload in workloads:
            if obstacle := workload.why_it_cannot_roll():
                raise ChaosError(f"cannot restart {workload.target}: {obstacle}")
        return Plan([RestartWorkload(workload) for workload in workloads], in_order=True)

    def permissions(self) -> set[Permission]:
        return self.matchers.permissions()

    def warnings(self) -> list[str]:
        return self.matchers.warnings()
