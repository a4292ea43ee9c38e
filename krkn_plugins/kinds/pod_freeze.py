from pydantic import Field

from krkn_plugins import ClusterView, Inject, InjectIntoContainer, Json, ObjectName, PodDetails, TimedKind


class _Freeze(InjectIntoContainer):
    unit = "seconds frozen"


class PodFreeze(TimedKind):
    """Stops every thread of a container, so that it hangs with its ports open."""

    container_name: ObjectName | None = Field(
        None, title="Container", description="Needed if the pod has several, or for a native sidecar."
    )

    action = "pod-freeze"

    @property
    def allows_restarts(self) -> bool:
        return True

    def why_unfit(self, pod: PodDetails) -> str | None:
        return _Freeze.why_unfit(pod, self.container_name)

    def settings(self, view: ClusterView) -> Json:
        return {}

    def inject(self, pod: PodDetails, settings: Json, view: ClusterView) -> Inject:
        name = str(pod.container_for(self.container_name))
        return _Freeze(pod.pod, self.action, self.duration, settings, _Freeze.to_trace(view.admission), container=name)
