import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Self

from krkn_plugins.authoring.middleware import Inner, Middleware, TickScope, Wrapper
from krkn_plugins.base import clock
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.tasks import Task
from krkn_plugins.cluster.resources import Permission
from krkn_plugins.faults.base.context import Context
from krkn_plugins.load.spec import Origin
from krkn_plugins.middleware.support.abort_condition import UNEXPECTEDLY_NO_DATA, AbortCondition
from krkn_plugins.middleware.support.probes import permissions_of
from krkn_plugins.middleware.support.readers import Read, reading
from krkn_plugins.model.errors import Cancelled, ChaosError, explain
from krkn_plugins.model.events import ABORT_CHECK, CheckMade
from krkn_plugins.model.measurements import Measurements
from krkn_plugins.model.verdicts import Outcome, TickResult

_FAILED_READINGS = 3


class AbortConditions(Middleware):
    """Probes that lift the fault early and end the scenario."""

    conditions: tuple[AbortCondition, ...]

    depth = 40
    only_field = "conditions"

    def permissions(self, namespace: str) -> dict[str, set[Permission]]:
        return permissions_of(self.conditions, namespace)

    def check_access(self) -> None:
        for condition in self.conditions:
            condition.check_access()

    @property
    def starts_pods(self) -> bool:
        return any(each.origin is Origin.CLUSTER for each in self.conditions)

    def wrapper(self, context: Context, dry_run: bool) -> Wrapper:
        return _EachTick(self.conditions)

    @contextmanager
    def watch(self, context: Context) -> Iterator[None]:
        with AbortWatcher(self.conditions, context, Measurements()) as watcher:
            watcher.start_or_fire()
            yield


@dataclass(frozen=True)
class _EachTick(Wrapper):
    conditions: tuple[AbortCondition, ...]

    def tick(self, inner: Inner, scope: TickScope) -> TickResult:
        with AbortWatcher(self.conditions, scope.context, scope.measured) as watcher:
            result = inner(scope.gated(watcher.start))
        for condition in self.conditions if result.outcome is Outcome.PASSED and not scope.measured.breaches else ():
            scope.context.recorder.record(CheckMade(condition.name, ABORT_CHECK, True, "it never fired"))
        return result


class AbortWatcher:
    """A breach is recorded at once, and that event ends the whole run, from a step's container too."""

    def __init__(self, conditions: tuple[AbortCondition, ...], context: Context, measured: Measurements) -> None:
        self._conditions = conditions
        self._context = context
        self._measured = measured
        self._watching = Cancel()
        self._firing = threading.Lock()
        self._readers = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        with self._firing:
            self._watching.request("the end of the fault")
        self._readers.close()

    def start(self) -> None:
        """Returns once each has been read, and has not fired."""
        context, measured = self._context, self._measured
        read = self._readers.enter_context(reading(self._conditions, None, context, measured))
        for condition in self._conditions:
            asks_from_here = condition.prometheus and condition.origin is Origin.HERE
            if asks_from_here and (warning := context.cancel.interruptible(condition.spelling_warning)):
                context.recorder.warn(warning)
            first = context.cancel.interruptible(partial(read, condition))
            for _ in range(condition.failure_threshold - 1):
                if not first.holds:
                    context.cancel.sleep(condition.interval)
                    first = context.cancel.interruptible(partial(read, condition))
            if first == UNEXPECTEDLY_NO_DATA:
                context.recorder.warn(f"the abort condition {condition.name} has no data; is its query right?")
            if not first.holds:
                self._fire(condition, first.message)
                context.cancel.check()
        # Each on a thread of its own, so that a slow probe holds up no other.
        for condition in self._conditions:
            Task(partial(self._watch, condition, read))

    def start_or_fire(self) -> None:
        """For a fault that is already in place, which must not go unwatched."""
        try:
            self.start()
        except ChaosError as error:
            self._fire(self._conditions[0], f"the conditions cannot be read: {error}")

    def _fire(self, condition: AbortCondition, message: str) -> None:
        with self._firing:
            if not self._watching.reason:
                self._measured.breaches.append(f"abort condition {condition.name}: {message}")
                self._context.recorder.record(CheckMade(condition.name, ABORT_CHECK, False, message))
                self._context.cancel.request(f"the abort condition {condition.name}")

    def _watch(self, condition: AbortCondition, read: Read) -> None:
        unread, failed, read_at, message = 0, 0, clock.monotonic(), None
        with suppress(Cancelled):
            while not message:
                self._watching.sleep(read_at + condition.interval - clock.monotonic())
                read_at = clock.monotonic()
                try:
                    found, unread = read(condition), 0
                    failed = 0 if found.holds else failed + 1
                    message = found.message if failed >= condition.failure_threshold else None
                except Exception as error:
                    unread += 1
                    self._watching.check()
                    self._context.recorder.warn(
                        f"the abort condition {condition.name} cannot be read: {explain(error)}"
                    )
                    message = f"it cannot be read: {explain(error)}" if unread >= _FAILED_READINGS else None
            self._fire(condition, message)
