import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from pydantic import Field

from krkn_plugins.cluster.resources import Permission
from krkn_plugins.middleware.support.probes import Probe, permissions_of
from krkn_plugins.model.errors import Cancelled, ChaosError, explain
from krkn_plugins.model.events import CheckMade
from krkn_plugins.model.spec import Choice
from krkn_plugins.model.values import Duration, PositiveDuration
from krkn_plugins.runtime.cancel import Cancel, in_background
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

    def breach(self, context: Context) -> str | None:
        """Raises ChaosError if a probe that looks for trouble could not look."""
        if self.prometheus:
            trouble = self.prometheus.read_for_any(self.timeout)
            return trouble.message if trouble.holds else None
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
        outer, cancel, watching = scope.context, Cancel(), Cancel()
        context = replace(outer, cancel=cancel)
        breaches: dict[str, str] = {}

        def fire(condition: AbortCondition, message: str) -> None:
            if not watching.reason:
                breaches[condition.name] = message
                cancel.request(f"the abort condition {condition.name}")

        def start_watching() -> None:
            for condition in self._conditions:
                if message := cancel.interruptible(partial(condition.breach, context)):
                    fire(condition, message)
                    cancel.check()
            for condition in self._conditions:
                in_background(partial(_watch, condition, context, watching, fire))

        try:
            with outer.cancel.calling(lambda: cancel.request(str(outer.cancel.reason), outer.cancel.by_signal)):
                result = inner(replace(scope, context=context).gated(start_watching))
        finally:
            watching.request("the end of the tick")
        fired = dict(breaches)
        for name, message in fired.items():
            outer.recorder.record(CheckMade(name, "abortCondition", False, message))
        if not fired or result.outcome in (Outcome.DIRTY, Outcome.FAILED):
            return result
        return TickResult(Outcome.BREACHED, "; ".join(f"abort condition {name}: {why}" for name, why in fired.items()))


def _watch(
    condition: AbortCondition, context: Context, watching: Cancel, fire: Callable[[AbortCondition, str], None]
) -> None:
    """On a thread of its own, so that a slow probe holds up no other."""
    blind, read_at = 0, time.monotonic()
    with suppress(Cancelled):
        while True:
            watching.sleep(read_at + condition.interval - time.monotonic())
            read_at = time.monotonic()
            try:
                message, blind = condition.breach(context), 0
            except Exception as error:
                blind += 1
                message = f"it cannot be read: {explain(error)}" if blind >= _BLIND_READINGS else None
            if message:
                fire(condition, message)
                return
