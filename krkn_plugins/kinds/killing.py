from random import Random

from pydantic import Field

from krkn_plugins import Amount, ClusterView, Permission, Plan, PodKind, PositiveAmount, RemovePod, Strategy


class Killing(PodKind):
    """Removes random matching pods and times their replacement."""

    count: PositiveAmount = Field(Amount(1), description="Pods a tick: a number, or a percentage of the matches.")
    strategy: Strategy = Field(
        Strategy.EVICT,
        description="Only evict honours disruption budgets; force-delete gives no grace period.",
    )

    def plan(self, view: ClusterView, rng: Random) -> Plan:
        pods = self.matchers.select(view)
        rng.shuffle(pods)
        return Plan([RemovePod(pod, self.strategy) for pod in pods], take=self.count.to_take(len(pods)))

    def permissions(self) -> set[Permission]:
        return super().permissions() | RemovePod.permissions(self.strategy)
