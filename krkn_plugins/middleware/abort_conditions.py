import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Self

from pydantic import Field

from krkn_plugins.authoring.middleware import Inner, Middleware, TickScope, Wrapper
from krkn_plugins.base import clock
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.tasks import in_background
from krkn_plugins.cluster.resources import Permission
from krkn_plugins.faults.base.context import Context
from krkn_plugins.middleware.support.probes import Probe, permissions_of
from krkn_plugins.middleware.support.prometheus import OnNoData
from krkn_plugins.model.errors import Cancelled, ChaosError, explain
from krkn_plugins.model.events import ABORT_CHECK, CheckMade
from krkn_plugins.model.spec import Choice
from krkn_plugins.model.values import Duration, PositiveDuration
from krkn_plugins.model.verdicts import Outcome, TickResult

_FAILED_READINGS = 3


class Reaction(Choice):
    """ChaosPlane tells these apart. Here each lifts the fault and aborts."""

    ABORT = "abort"
    PAUSE = "pause"
    ROLLBACK = "rollback"


class AbortCondition(Probe):
    action: Reaction = Reaction.ABORT
    interval: PositiveDuration = Field(Duration(1), description="How often it is read during the fault.")
    timeout: PositiveDuration = Duration(2)

    def breach(self, context: Context, first: bool = False) -> str | None:
        """Raises ChaosError if a probe that looks for trouble could not look."""
        if self.prometheus:
            if trouble := self.prometheus.read_for_any(self.timeout):
                return trouble.message if trouble.holds else None
            # A series of errors often exists only once there is one.
            said = self.prometheus.on_no_data if "on_no_data" in self.prometheus.model_fields_set else None
            if first and not said:
                context.recorder.warn(f"the abort condition {self.name} has no data; is its query right?")
            return "the query has no data" if said is OnNoData.FAIL else None
        if self.http and self.http.expected_status >= 400:
            trouble = self.http.read(self.timeout)
            return trouble.message if trouble.holds else None
        try:
            health = self.read(context.api, context.namespace)
        except ChaosError as error:
            return str(error)
        return None if health.holds else health.message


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

    def wrapper(self, context: Context, dry_run: bool) -> Wrapper:
        return _EachTick(self.conditions)

    def watch(self, context: Context) -> "AbortWatcher":
        watcher = AbortWatcher(self.conditions, context, [])
        watcher.start()
        return watcher


@dataclass(frozen=True)
class _EachTick(Wrapper):
    conditions: tuple[AbortCondition, ...]

    def tick(self, inner: Inner, scope: TickScope) -> TickResult:
        with AbortWatcher(self.conditions, scope.context, scope.measured.breaches) as watcher:
            result = inner(scope.gated(watcher.read_and_start))
        for condition in self.conditions if result.outcome is Outcome.PASSED and not watcher.breaches else ():
            scope.context.recorder.record(CheckMade(condition.name, ABORT_CHECK, True, "it never fired"))
        return result


class AbortWatcher:
    """A breach is recorded at once, and that event ends the whole run, from a step's container too."""

    def __init__(self, conditions: tuple[AbortCondition, ...], context: Context, breaches: list[str]) -> None:
        self._conditions = conditions
        self._context = context
        self._watching = Cancel()
        self._firing = threading.Lock()
        self.breaches = breaches

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        with self._firing:
            self._watching.request("the end of the fault")

    def read_and_start(self) -> None:
        for condition in self._conditions:
            if message := self._context.cancel.interruptible(partial(condition.breach, self._context, first=True)):
                self._fire(condition, message)
                self._context.cancel.check()
        self.start()

    def start(self) -> None:
        # Each on a thread of its own, so that a slow probe holds up no other.
        for condition in self._conditions:
            in_background(partial(self._watch, condition))

    def _fire(self, condition: AbortCondition, message: str) -> None:
        with self._firing:
            if not self._watching.reason:
                self.breaches.append(f"abort condition {condition.name}: {message}")
                self._context.recorder.record(CheckMade(condition.name, ABORT_CHECK, False, message))
                self._context.cancel.request(f"the abort condition {condition.name}")

    def _watch(self, condition: AbortCondition) -> None:
        unread, read_at, message = 0, clock.monotonic(), None
        with suppress(Cancelled):
            while not message:
                self._watching.sleep(read_at + condition.interval - clock.monotonic())
                read_at = clock.monotonic()
                try:
                    message, unread = condition.breach(self._context), 0
                except Exception as error:
                    unread += 1
                    self._context.recorder.warn(
                        f"the abort condition {condition.name} cannot be read: {explain(error)}"
                    )
                    message = f"it cannot be read: {explain(error)}" if unread >= _FAILED_READINGS else None
            self._fire(condition, message)
