from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from pydantic import Field

from krkn_plugins.authoring.middleware import Inner, Middleware, TickScope, Wrapper
from krkn_plugins.base import clock
from krkn_plugins.cluster.resources import Permission
from krkn_plugins.faults.base.context import Context
from krkn_plugins.load.spec import Origin
from krkn_plugins.middleware.support.probe_series import during, settled
from krkn_plugins.middleware.support.probes import Probe, Reading, permissions_of
from krkn_plugins.middleware.support.readers import Read, reading
from krkn_plugins.model.errors import Cancelled, ChaosError
from krkn_plugins.model.events import CheckMade
from krkn_plugins.model.values import Duration, PositiveDuration
from krkn_plugins.model.verdicts import Outcome, TickResult


class AfterProbe(Probe):
    initial_delay: Duration = Field(Duration(0), description="How long after the recovery it is first read.")


class SteadyState(Middleware):
    """Probes that must pass before the fault, during it, and again after it."""

    before: tuple[Probe, ...] = ()
    during: tuple[Probe, ...] = ()
    after: tuple[AfterProbe, ...] = ()
    recovery_timeout: Duration = Field(Duration(120), description="How long `after` may take to pass.")
    interval: PositiveDuration = Field(Duration(1), description="How often `after` is tried.")

    depth = 30

    @property
    def has_limits(self) -> bool:
        return bool(self.during or self.after)

    @property
    def only_connects(self) -> bool:
        return bool(self.during) and all(each.tcp for each in (*self.during, *self.after))

    @property
    def starts_pods(self) -> bool:
        return any(each.origin is Origin.CLUSTER for each in (*self.before, *self.during, *self.after))

    def permissions(self, namespace: str) -> dict[str, set[Permission]]:
        return permissions_of((*self.before, *self.during, *self.after), namespace)

    def check_access(self) -> None:
        for probe in (*self.before, *self.during, *self.after):
            probe.check_access()

    def wrapper(self, context: Context, dry_run: bool) -> Wrapper:
        return _Steady(self)


@dataclass(frozen=True)
class _Steady(Wrapper):
    spec: SteadyState

    def tick(self, inner: Inner, scope: TickScope) -> TickResult:
        with ExitStack() as watching:
            gated = scope.gated(partial(self._require_health, scope))
            result = inner(gated.gated(lambda: watching.enter_context(during(self.spec.during, scope))))
        if result.outcome in (Outcome.PASSED, Outcome.INCONCLUSIVE) and (problem := self._await_health(scope)):
            scope.measured.failed_checks.append(f"not steady within {self.spec.recovery_timeout}: {problem}")
        return result

    def _require_health(self, scope: TickScope) -> None:
        context, probes = scope.context, self.spec.before
        with reading(probes, None, context, scope.measured) as read:
            if problem := _record(_read(probes, read, context), "steadyState.before", context):
                raise ChaosError(f"not steady before the fault, so none was injected: {problem}")
        if all(each.origin is Origin.HERE for each in probes):
            # A pod that cannot start must show before the fault.
            with reading(self.spec.after, None, context, scope.measured):
                pass

    def _await_health(self, scope: TickScope) -> str | None:
        """Those with the same delay must pass together."""
        probes = self.spec.after
        due = {delay: clock.Deadline(delay) for delay in sorted({each.initial_delay for each in probes})}
        for delay, start in due.items():
            if delay:
                scope.context.cancel.sleep(start.remaining)
            if problem := self._await_passing([each for each in probes if each.initial_delay == delay], scope):
                return problem
        return None

    def _await_passing(self, probes: Sequence[Probe], scope: TickScope) -> str | None:
        context, spec = scope.context, self.spec
        with reading(probes, spec.interval, context, scope.measured) as read:
            deadline = clock.Deadline(spec.recovery_timeout)
            while True:
                readings = _read(probes, read, context)
                if deadline.passed or all(found.holds for _, found in readings):
                    return _record(readings, "steadyState.after", context)
                try:
                    context.cancel.sleep(min(spec.interval, deadline.remaining))
                except Cancelled:
                    _record(readings, "steadyState.after", context)
                    raise


def _read(probes: Sequence[Probe], read: Read, context: Context) -> list[tuple[Probe, Reading]]:
    """In order, up to the first that does not pass."""
    readings = []
    for probe in probes:
        found = context.cancel.interruptible(partial(settled, read, context.cancel, probe))
        readings.append((probe, found))
        if not found.holds:
            break
    return readings


def _record(readings: list[tuple[Probe, Reading]], check_type: str, context: Context) -> str | None:
    for probe, found in readings:
        context.recorder.record(CheckMade(probe.name, check_type, found.holds, found.message))
    return next((f"{probe.name}: {found.message}" for probe, found in readings if not found.holds), None)
