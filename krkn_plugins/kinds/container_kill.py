from random import Random

from pydantic import Field

from krkn_plugins import (
    Choice,
    ClusterView,
    Duration,
    InPodKind,
    KillContainer,
    OnOneContainer,
    Plan,
    PodDetails,
    PositiveDuration,
)


class Signal(Choice):
    TERM = "SIGTERM"
    INT = "SIGINT"
    QUIT = "SIGQUIT"
    HUP = "SIGHUP"
    KILL = "SIGKILL"


class ContainerKill(OnOneContainer, InPodKind):
    """Signals a container's main process, and passes only if the container restarts."""

    signal: Signal = Field(Signal.TERM, description="PID 1 takes SIGKILL, and otherwise only one that it handles.")
    duration: Duration = Field(Duration(0), description="Go on watching for at least this long.")
    recovery_timeout: PositiveDuration = Field(
        Duration(120), description="Fail unless it has restarted and is Ready by then."
    )

    action = "container-kill"

    def why_unfit(self, pod: PodDetails) -> str | None:
        return KillContainer.why_unfit(pod, self.wanted_container)

    def plan(self, view: ClusterView, rng: Random) -> Plan:
        pods, spared = self.fit_candidates(view, rng)
        return Plan(
            [self._kill(pod, view) for pod in pods],
            spared,
            take=self.how_many(self.count, len(pods), rng),
            hold=self.duration,
        )

    def _kill(self, pod: PodDetails, view: ClusterView) -> KillContainer:
        name = str(pod.container_for(self.wanted_container))
        # As the container's own user, no capability is needed, and the restricted standard is met.
        as_root = not pod.is_non_root(name) and view.admission.pod_security != "restricted"
        capabilities: tuple[str, ...] = ("KILL",) if as_root else ()
        if self.signal is Signal.KILL and not pod.spec.get("shareProcessNamespace"):
            capabilities = KillContainer.to_trace(view.admission)
        return KillContainer(pod.pod, self.action, 0, {"signal": self.signal}, capabilities, container=name)
