from typing import Annotated

from pydantic import Field

from krkn_plugins import ClusterView, Json, PodDetails, Size, StressKind, at_least


class MemoryStress(StressKind):
    """Holds memory in pods."""

    size: Annotated[Size, at_least(Size(2**20))] = Field(Size(256 * 2**20), description="What the workers hold in all.")

    action = "pod-memory-stress"

    def settings(self, view: ClusterView) -> Json:
        return {"workers": self.workers, "size": int(self.size)}

    def caution(self, pod: PodDetails) -> str | None:
        if (limit := pod.limit("memory")) is None or self.size < limit:
            return None
        reached = f"size reaches the memory limit of {pod.pod.target}, {Size(int(limit))}"
        return f"{reached}, so the kernel will end the injector and spare the app"
