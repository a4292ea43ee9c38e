from typing import Annotated

from pydantic import Field

from krkn_plugins import AsInput, ClusterView, Json, Percent, PodDetails, StressKind


class CpuStress(StressKind):
    """Burns CPU in pods."""

    load: Annotated[Percent, Field(ge=1), AsInput(name="cpu-load", type="string")] = Field(
        100, description="Each worker's share of a core, in percent."
    )

    action = "pod-cpu-stress"
    keeps_processes = True

    def settings(self, view: ClusterView) -> Json:
        return {"workers": self.workers, "load": round(self.load)}

    def caution(self, pod: PodDetails) -> str | None:
        if pod.limit("cpu"):
            return None
        return f"{pod.pod.target} has no CPU limit, so the stress takes only idle CPU and the app may hardly feel it"
