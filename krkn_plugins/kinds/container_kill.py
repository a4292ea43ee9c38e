from random import Random

from pydantic import Field

from krkn_plugins import Choice, ClusterView, Duration, InPodKind, KillContainer, ObjectName, Plan, PositiveDuration


class Signal(Choice):
    TERM = "SIGTERM"
    INT = "SIGINT"
    QUIT = "SIGQUIT"
    HUP = "SIGHUP"
    KILL = "SIGKILL"


class ContainerKill(InPodKind):
    """Signals a container's main process, and passes only if the container restarts."""

    container_name: ObjectName | None = Field(None, title="Container", description="Needed if the pod has several.")
    signal: Signal = Field(Signal.TERM, description="PID 1 takes only one that it handles, so never SIGKILL.")
    duration: Duration = Field(Duration(0), description="Go on watching for at least this long.")
    recovery_timeout: PositiveDuration = Field(
        Duration(120), description="Fail unless it has restarted and is Ready by then."
    )

    action = "container-kill"

    def plan(self, view: ClusterView, rng: Random) -> Plan:
        pods, settings = self.candidates(view, rng), {"signal": self.signal}
        actions = [KillContainer(pod, self.action, 0, settings, (), self.container_name) for pod in pods]
        return Plan(actions, take=self.count.to_take(len(pods)), hold=self.duration)
