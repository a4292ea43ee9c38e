from random import Random
from typing import Self

from pydantic import Field, model_validator

from krkn_plugins import (
    ClusterView,
    Kind,
    Permission,
    Plan,
    PositiveDuration,
    ScaleWorkload,
    Undo,
    WorkloadMatchers,
    refuse,
)


class ScaleDown(Kind):
    """Scales workloads down for a time, then back to what they had."""

    matchers: WorkloadMatchers = Field(description="The Deployment or StatefulSet to scale.")
    replicas: int = Field(ge=0, description="How many replicas remain during the fault.")
    duration: PositiveDuration = Field(description="How long the fault lasts, such as 2m.")

    undo = Undo.AT_END

    @model_validator(mode="after")
    def _can_be_scaled(self) -> Self:
        if self.matchers.daemonset_name:
            refuse(("matchers", "daemonsetName"), "a DaemonSet has no replicas to scale")
        return self

    def plan(self, view: ClusterView, rng: Random) -> Plan:
        workloads = self.matchers.select(view)
        return Plan(
            [ScaleWorkload(each, self.replicas) for each in workloads if each.replicas > self.replicas],
            spared=[
                f"{each.target} has only {each.replicas} replicas"
                for each in workloads
                if each.replicas <= self.replicas
            ],
            in_order=True,
            hold=self.duration,
        )

    def permissions(self) -> set[Permission]:
        return self.matchers.permissions()

    def warnings(self) -> list[str]:
        return self.matchers.warnings()
