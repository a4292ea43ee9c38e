import re
from random import Random
from typing import Annotated

from pydantic import BeforeValidator, Field

from krkn_plugins import PODS, AsInput, ClusterView, Duration, Kind, Permission, Plan, counted, may, some


def _in_seconds(given: object) -> object:
    return f"{given}s" if re.fullmatch(r"[0-9.]+", str(given)) else given


class DevDemo(Kind):
    """Lists the pods of a namespace and waits. It changes nothing."""

    wait: Annotated[Duration, BeforeValidator(_in_seconds), AsInput(variable="WAIT_SECONDS")] = Field(
        Duration(0), description="Seconds to wait after listing."
    )

    read_only = True

    @property
    def start_delay(self) -> float:
        return 0

    def plan(self, view: ClusterView, rng: Random) -> Plan:
        names = sorted(pod.name for pod in view.pods())
        found = f"found {counted(len(names), 'pod')}"
        return Plan(observation=f"{found}: {some(names, 20)}" if names else found, hold=self.wait)

    def permissions(self) -> set[Permission]:
        return may(PODS, "list")
