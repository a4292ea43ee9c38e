"""An injector that may run as the user of one of its pod's containers."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace

from krkn_plugins.faults.base.applied import AppliedFault, TargetGone
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.in_pod.containers import EphemeralContainer, unless_failed
from krkn_plugins.faults.in_pod.inject import Inject
from krkn_plugins.injector.protocol import InjectorStatus, State
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Json
from krkn_plugins.model.pod_details import PodDetails


@dataclass(frozen=True)
class InjectAsApp(Inject):
    """It does so if it has no capabilities. Where only the image names the user, a further container looks first."""

    seen_identity: tuple[int, int] | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def _app(self) -> str:
        """The container's name."""

    @property
    def _needs_group(self) -> bool:
        return False

    def prepare(self, fault: AppliedFault) -> None:
        if not self.capabilities and not self.seen_identity and self._lacks_identity(fault):
            replace(self, seen_identity=self._look_at_the_process(fault)).prepare(fault)
        else:
            super().prepare(fault)

    def _identity(self, pod: PodDetails) -> tuple[int | None, int | None]:
        return self.seen_identity or pod.identity_of(self._app)

    def _container_id(self, pod: PodDetails) -> str:
        if "running" not in (status := pod.status_of(self._app)).get("state", ()):
            raise ChaosError(f"its container {self._app} is not running")
        return str(status["containerID"]).rpartition("/")[2]

    def _lacks_identity(self, fault: AppliedFault) -> bool:
        assert fault.record
        if not (current := fault.record.remote(fault.context.api).find()):
            raise TargetGone
        pod = PodDetails(self.pod, current)
        user, group = pod.identity_of(self._app)
        unknown = user is None or (group is None and self._needs_group)
        return unknown and "running" in pod.status_of(self._app).get("state", ())

    def _look_at_the_process(self, fault: AppliedFault) -> tuple[int, int]:
        def privileges(pod: PodDetails, context: Context) -> Json:
            return Inject._privileges(self, pod, context) | {"targetContainerName": self._app}

        def answer(injector: EphemeralContainer) -> InjectorStatus | None:
            asked = injector.companion("user")
            if not (found := unless_failed(asked).get(State.READY)) and (problem := asked.obstacle or asked.death()):
                raise ChaosError(problem)
            return found

        self._add_injector(fault, "-user", "identify", lambda pod: {"container": self._container_id(pod)}, privileges)
        user, _, group = self._poll(fault, answer, "find the container's user").detail.partition(":")
        return int(user), int(group)
