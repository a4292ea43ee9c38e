from typing import Annotated

from pydantic import Field

from krkn_plugins import ClusterView, Json, Size, StressKind, at_least


class MemoryStress(StressKind):
    """Holds memory in pods."""

    size: Annotated[Size, at_least(Size(2**20))] = Field(Size(256 * 2**20), description="What the workers hold in all.")

    action = "pod-memory-stress"

    def settings(self, view: ClusterView) -> Json:
        return {"workers": self.workers, "size": int(self.size)}
