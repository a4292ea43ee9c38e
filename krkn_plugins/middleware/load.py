from dataclasses import dataclass
from typing import Self

from pydantic import model_validator

from krkn_plugins.authoring.middleware import Inner, Middleware, TickScope, Wrapper
from krkn_plugins.authoring.schedule import Schedule
from krkn_plugins.cluster.resources import Permission
from krkn_plugins.faults.base.context import Context
from krkn_plugins.load.agent_pod import agent_permissions
from krkn_plugins.load.client import client_for, why_unfit
from krkn_plugins.load.session import Sending, Session
from krkn_plugins.load.spec import HIGHEST_RATE, LoadSpec, Origin
from krkn_plugins.model.spec import FieldPath, refuse
from krkn_plugins.model.verdicts import Outcome, TickResult


class Load(Middleware, LoadSpec):
    """Requests around each fault, and limits on what they may suffer."""

    depth = 20
    text_field = "url"
    _sending: Sending = Sending()

    def sent_as(self, sending: Sending) -> Self:
        copy = self.model_copy()
        copy._sending = sending
        return copy

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.url is None) == (self.requests.url is None):
            refuse("url", "give exactly one of url and requests.url")
        if self.rate and "interval" in self.requests.model_fields_set:
            refuse("rate", "give only one of rate and requests.interval")
        if self.total_rate > HIGHEST_RATE:
            refuse("vus", f"with this interval, they pass the limit of {HIGHEST_RATE:,} requests a second")
        if self.pods > 1 and not self.starts_pods:
            refuse("pods", "needs `from: cluster`")
        if self.given_url.source == "text" and (why := why_unfit(self.given_url.content, self)):
            refuse("url" if self.url else ("requests", "url"), why)
        return self

    @property
    def has_limits(self) -> bool:
        return self.limits.are_given

    @property
    def starts_pods(self) -> bool:
        return self.origin is Origin.CLUSTER

    def warnings(self) -> list[str]:
        if self.max_error_rate == 1:
            return ["load.maxErrorRate is 100%, which nothing can breach; one percent is 1%"]
        return []

    def permissions(self, namespace: str) -> dict[str, set[Permission]]:
        return {namespace: agent_permissions(self.as_data())} if self.starts_pods else {}

    def misfit(self, schedule: Schedule) -> tuple[FieldPath, str] | None:
        if self.duration and schedule.interval and self.duration >= schedule.interval:
            return ("duration",), f"{self.duration} should be less than the interval of {schedule.interval}"
        if self.duration and self.has_limits and self.duration <= schedule.start_delay:
            return ("duration",), f"{self.duration} ends before the fault, so its limits could not fail"
        return None

    def check_access(self) -> None:
        client_for(self)

    def wrapper(self, context: Context, dry_run: bool) -> Wrapper:
        return _AroundEachTick(self, self._sending, dry_run)


@dataclass(frozen=True)
class _AroundEachTick(Wrapper):
    spec: Load
    sending: Sending
    dry_run: bool

    def tick(self, inner: Inner, scope: TickScope) -> TickResult:
        if self.dry_run:
            scope.context.recorder.note("dry run: no load is sent")
            return inner(scope)
        with Session(self.spec, scope.context, scope.measured, self.sending) as session:
            if self.spec.duration:
                session.start()
            result = inner(scope.gated(session.lead_in).gated(session.await_health, again=True))
            if result.outcome in (Outcome.PASSED, Outcome.INCONCLUSIVE, Outcome.FAILED):
                session.finish()
        return result
