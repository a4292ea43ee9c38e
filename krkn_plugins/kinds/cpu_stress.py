from typing import Annotated

from pydantic import Field

from krkn_plugins import AsInput, ClusterView, Json, Percent, StressKind


class CpuStress(StressKind):
    """Burns CPU in pods."""

    load: Annotated[Percent, AsInput(name="cpu-load", type="string")] = Field(
        100, ge=1, description="Each worker's share of a core, in percent."
    )

    action = "pod-cpu-stress"

    def settings(self, view: ClusterView) -> Json:
        return {"workers": self.workers, "load": round(self.load)}
