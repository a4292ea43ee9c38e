"""Sees a replica take over from a primary, and the store come back to having one primary."""

from contextlib import suppress

from krkn_plugins.authoring.leadership import Leadership
from krkn_plugins.base import clock
from krkn_plugins.base.block import Block
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.tasks import Task
from krkn_plugins.cluster.roles import Source, find_roles, read_roles, with_siblings
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.base.context import Context
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.events import PrimaryChanged
from krkn_plugins.model.measurements import Measurements
from krkn_plugins.model.objects import by_owner
from krkn_plugins.model.roles import Role, Roles
from krkn_plugins.model.words import some

SECONDS_WITH_TWO_PRIMARIES = 5
"""For how long a fault stays after a takeover, so that callers have the time to write to either."""
_POLL_SECONDS = 0.2
# Reading takes at most this share of the time.
_READING_SHARE = 0.25
_SETTLE_SECONDS = 30


class Succession:
    """It follows the roles from the start of a fault."""

    def __init__(self, before: Leadership, context: Context, measured: Measurements) -> None:
        self._before, self._context, self._measured = before, context, measured
        self._began, self._closed = measured.started_at or 0, clock.new_flag()
        measured.failover = PrimaryChanged(before.primary.name)
        self.block = Block(only_shortens=True) if before.ends_early else None
        self._task = Task(self._follow)

    def close(self) -> None:
        self._closed.set()
        self._task.wait()

    def finish(self, deadline: clock.Deadline, awaits: bool) -> None:
        """Once the fault is over. It raises ChaosError if the store does not come back to one primary."""
        self.close()
        name, trouble = self._before.primary.name, None
        while self._before.replicas:
            trouble = self._context.cancel.interruptible(self._trouble)
            if not (trouble and awaits) or deadline.passed:
                break
            self._context.cancel.sleep(2 * _POLL_SECONDS)
        if not self._has_successor:
            self._context.recorder.record(PrimaryChanged(name))
            advice = "give a longer duration, or another `how`" if self._before.replicas else "it has no replica"
            self._measured.doubts.append(f"no other pod took over from {name}; {advice}")
        if trouble and awaits:
            raise ChaosError(f"the store did not recover: {trouble}")

    @property
    def _has_successor(self) -> bool:
        return bool(self._measured.failover and self._measured.failover.successor)

    def _follow(self) -> None:
        while self._before.replicas and not self._has_successor:
            began = clock.monotonic()
            with suppress(ChaosError):
                self._read(with_the_primary=False)
            if self._closed.wait(max(_POLL_SECONDS, (clock.monotonic() - began) / _READING_SHARE)):
                return
        if self.block and not self._closed.wait(SECONDS_WITH_TWO_PRIMARIES):
            self.block.end.request("a replica has taken over")

    def _read(self, with_the_primary: bool) -> Roles:
        before, view = self._before, ClusterView(self._context.api, self._context.namespace)
        pods = with_siblings(before.members, view)
        if before.source is Source.STORE and not with_the_primary:  # It may hang.
            pods = [pod for pod in pods if pod.name != before.primary.name]
        roles = read_roles(before.source, pods, view)
        # A pod that was made since has taken over nothing.
        candidates = {pod.uid for pod in before.replicas}
        leading = [pod.name for pod in pods if pod.uid in candidates and roles.get(pod.name) is Role.PRIMARY]
        if leading and not self._has_successor:
            seconds = round(clock.now() - self._began, 2)
            self._measured.failover = change = PrimaryChanged(before.primary.name, leading[0], seconds)
            self._context.recorder.record(change)
        return roles

    def _trouble(self) -> str | None:
        try:
            roles = self._read(with_the_primary=True)
        except ChaosError as error:
            return str(error)
        if len(primaries := _primaries_in(roles)) != 1:
            return f"each of {some(primaries)} is a primary" if primaries else "it has no primary"
        if self._before.source is Source.STORE and len(roles) <= len(self._before.replicas):
            return f"only {some(roles)} answered"
        return None


def await_one_primary(measured: Measurements, context: Context, cancel: Cancel, may_ask: bool) -> str | None:
    """In each workload that any fault has hit. The answer is what is still wrong."""
    hit = {str(each.target) for each in measured.started} | {workload for _, workload, _ in measured.ready}

    def trouble() -> str | None:
        view = ClusterView(context.api, context.namespace)
        pods = with_siblings([pod for pod in view.pods() if hit & {str(pod.target), str(pod.owner)}], view)
        for group in (each for each in by_owner(pods).values() if len(each) > 1):
            # A store with more is sharded, or takes writes at every member.
            if len(primaries := _primaries_in(find_roles(group, view, may_ask)[1])) == 2:
                return f"both {' and '.join(primaries)} are a primary, and one of them will give up its writes"
        return None

    deadline = clock.Deadline(_SETTLE_SECONDS)
    while hit:
        try:
            found = cancel.interruptible(trouble)
        except ApiError as error:
            found = None if error.status == 403 else f"the roles of the pods could not be read: {error}"
        if not found or deadline.passed:
            return found
        cancel.sleep(1)
    return None


def _primaries_in(roles: Roles) -> list[str]:
    return sorted(name for name, role in roles.items() if role is Role.PRIMARY)
