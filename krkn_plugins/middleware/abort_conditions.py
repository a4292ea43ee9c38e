from collections.abc import Callable
from contextlib import suppress
from functools import partial

from pydantic import Field

from krkn_plugins.base import clock
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.tasks import in_background
from krkn_plugins.cluster.resources import Permission
from krkn_plugins.middleware.support.probes import Probe, permissions_of
from krkn_plugins.middleware.support.prometheus import OnNoData
from krkn_plugins.model.errors import Cancelled, ChaosError, explain
from krkn_plugins.model.events import CheckMade
from krkn_plugins.model.spec import Choice
from krkn_plugins.model.values import Duration, PositiveDuration
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.middleware import Inner, Middleware, TickScope, Wrapper
from krkn_plugins.runtime.tally import Outcome, TickResult

_BLIND_READINGS = 3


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
        return _Lookout(self.conditions)


class _Lookout(Wrapper):
    def __init__(self, conditions: tuple[AbortCondition, ...]) -> None:
        self._conditions = conditions

    def tick(self, inner: Inner, scope: TickScope) -> TickResult:
        context, watching = scope.context, Cancel()
        breaches: dict[str, str] = {}

        def fire(condition: AbortCondition, message: str) -> None:
            if not watching.reason:
                breaches[condition.name] = message
                # The whole run's, so that no scenario beside this one starts a fault either.
                context.cancel.request(f"the abort condition {condition.name}")

        def start_watching() -> None:
            for condition in self._conditions:
                if message := context.cancel.interruptible(partial(condition.breach, context, first=True)):
                    fire(condition, message)
                    context.cancel.check()
            for condition in self._conditions:
                in_background(partial(_watch, condition, context, watching, fire))

        try:
            result = inner(scope.gated(start_watching))
        finally:
            watching.request("the end of the tick")
        fired = dict(breaches)
        for name, message in fired.items():
            context.recorder.record(CheckMade(name, "abortCondition", False, message))
        for condition in self._conditions if result.outcome is Outcome.PASSED and not fired else ():
            context.recorder.record(CheckMade(condition.name, "abortCondition", True, "it never fired"))
        if not fired or result.outcome in (Outcome.DIRTY, Outcome.FAILED):
            return result
        return TickResult(Outcome.BREACHED, "; ".join(f"abort condition {name}: {why}" for name, why in fired.items()))


def _watch(
    condition: AbortCondition, context: Context, watching: Cancel, fire: Callable[[AbortCondition, str], None]
) -> None:
    """On a thread of its own, so that a slow probe holds up no other."""
    blind, read_at = 0, clock.monotonic()
    with suppress(Cancelled):
        while True:
            watching.sleep(read_at + condition.interval - clock.monotonic())
            read_at = clock.monotonic()
            try:
                message, blind = condition.breach(context), 0
            except Exception as error:
                blind += 1
                context.recorder.warn(f"the abort condition {condition.name} cannot be read: {explain(error)}")
                message = f"it cannot be read: {explain(error)}" if blind >= _BLIND_READINGS else None
            if message:
                fire(condition, message)
                return
