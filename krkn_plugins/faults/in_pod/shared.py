"""Gives an injector's commands as orders to a container that stays in the pod, in place of a container for each."""

import json
import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from krkn_plugins.base import clock
from krkn_plugins.cluster.attachment import TAKES_INPUT
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.faults.base.applied import AppliedFault, OnLanding, TargetGone
from krkn_plugins.faults.base.context import SharedInjector, Sharing
from krkn_plugins.faults.in_pod.containers import EphemeralContainer, unless_failed
from krkn_plugins.faults.in_pod.privileges import security_context
from krkn_plugins.injector.orders import Order
from krkn_plugins.injector.protocol import STAMP_VARIABLE, VERSION
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Json, Pod

_POLL_SECONDS = 0.05
_ANSWER_SECONDS = 15
_PRIVILEGES = ("securityContext", "targetContainerName", "volumeMounts")


@dataclass(frozen=True)
class Orders:
    """For one fault."""

    sharing: Sharing
    fault: AppliedFault
    pod: Pod
    read: Callable[[], EphemeralContainer]
    """The fault's injector, in a new reading of the pod."""

    def run(
        self,
        container_for: Callable[[EphemeralContainer], Json],
        add: Callable[[Json], None],
        on_landing: OnLanding | None,
    ) -> bool:
        """Orders what that container would do. False if it has to be added after all."""
        injector = self.read()
        shared = self._host_of(injector) if injector.spec else self._shared_for(container_for(injector), add)
        if not shared:
            return False
        container = container_for(self.read())
        self.fault.check()
        self.fault.sent_at = clock.now()
        if on_landing:
            on_landing(self.fault.sent_at)
        self._give(shared, container["name"], container["args"])
        return True

    def pass_on(self, suffix: str, command: str, argument_for: Callable[[EphemeralContainer], str]) -> bool:
        """To the fault's injector. False if that is a container of its own."""
        if shared := self._host_of(injector := self.read()):
            self._give(shared, injector.companion(suffix).name, [command, argument_for(injector)])
        return bool(shared)

    def lift(self) -> None:
        """Whatever goes wrong here is left to the undo, which adds a container."""
        with suppress(ChaosError, TargetGone):
            if self.read().death() or not self.pass_on("end", "lift", lambda injector: injector.spec["args"][-1]):
                return
            deadline = clock.Deadline(_ANSWER_SECONDS)
            while not (self.read().death() or deadline.passed):
                clock.sleep(_POLL_SECONDS)

    def _shared_for(self, container: Json, add: Callable[[Json], None]) -> SharedInjector | None:
        """One with the privileges of this container, which is started if need be. None if the cluster refuses that."""
        known, injector = self.sharing.injectors.setdefault(self.pod.owner, []), self.read()
        choices = list(self._privileges_for(container))
        for each in known:
            if each.privileges in choices and each.input.is_open and _is_running(injector.beside(each.name)):
                return each
        for privileges in choices:
            if self.sharing.is_refused:
                return None
            own = self._server_like(container) | privileges
            try:
                add(own)
            except ApiError as error:
                if error.status in (400, 403, 422):
                    continue
                raise
            self._await_start(own["name"])
            if attachment := self.sharing.attach(self.fault.context, self.pod.name, own["name"]):
                known.append(started := SharedInjector(own["name"], privileges, attachment))
                return started
        return None

    def _host_of(self, injector: EphemeralContainer) -> SharedInjector | None:
        return next(
            (each for each in self.sharing.injectors.get(self.pod.owner, ()) if each.name == injector.host), None
        )

    def _give(self, shared: SharedInjector, name: str, args: list[str]) -> None:
        """Returns once the log shows the order. One that may still arrive is ended by closing the connection."""
        deadline = clock.Deadline(_ANSWER_SECONDS)
        try:
            shared.input.send(json.dumps(Order(name, args)))
            while not (ordered := self.read().beside(name)).spec:
                _require_life(ordered.beside(shared.name))
                if deadline.passed:
                    raise ChaosError("its injector did not take an order in time")
                clock.sleep(_POLL_SECONDS)
        except ChaosError:
            shared.input.close()
            raise

    def _privileges_for(self, container: Json) -> Iterator[Json]:
        """First those that also do for the pod's later faults."""
        own = {key: container[key] for key in _PRIVILEGES if key in container}
        later = self.sharing.capabilities.get(self.pod.owner, ())
        if (
            later
            and own.keys() == {"securityContext"}
            and set(later) >= {*own["securityContext"]["capabilities"]["add"]}
        ):
            yield {"securityContext": security_context(later, 0)}
        yield own

    def _server_like(self, container: Json) -> Json:
        return {
            "name": f"krkn-plugins-{self.fault.context.run_id}-{secrets.token_hex(3)}",
            **{key: container[key] for key in ("image", "imagePullPolicy", "command")},
            "args": ["serve", json.dumps({"version": VERSION})],
            # An order is given only while the pod bears the stamp, and it cannot come late as a container can.
            "env": [{"name": STAMP_VARIABLE, "value": "ordered"}],
            **TAKES_INPUT,
        }

    def _await_start(self, name: str) -> None:
        deadline = clock.Deadline(self.fault.context.options.start_timeout)
        while not _is_running(server := self.read().beside(name)):
            _require_life(server)
            if deadline.passed:
                raise ChaosError("its injector did not start in time")
            self.fault.context.cancel.sleep(2 * _POLL_SECONDS)


def _is_running(server: EphemeralContainer) -> bool:
    return server.state("running") is not None


def _require_life(server: EphemeralContainer) -> None:
    if problem := server.obstacle or server.death():
        unless_failed(server)
        raise ChaosError(problem)
