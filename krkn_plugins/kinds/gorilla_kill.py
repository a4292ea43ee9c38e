from random import Random

from pydantic import Field

from krkn_plugins import ClusterView, Permission, Plan, PodKind, RemovePod, Strategy


class GorillaKill(PodKind):
    """Removes every matching pod at once and times their replacement."""

    strategy: Strategy = Field(
        Strategy.DELETE,
        description="Only evict honours disruption budgets; force-delete gives no grace period.",
    )

    def plan(self, view: ClusterView, rng: Random) -> Plan:
        return Plan([RemovePod(pod, self.strategy) for pod in self.matchers.select(view)])

    def permissions(self) -> set[Permission]:
        return super().permissions() | RemovePod.permissions(self.strategy)
