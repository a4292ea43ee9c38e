from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from krkn_plugins.authoring.middleware import Inner, Middleware, TickScope, Wrapper
from krkn_plugins.authoring.schedule import Schedule
from krkn_plugins.base import clock
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.event_log import EventLog
from krkn_plugins.base.tasks import Task, in_background
from krkn_plugins.faults.base.context import Context
from krkn_plugins.middleware.support.fetch import Tls, revealed_headers
from krkn_plugins.middleware.support.ledger import Ledger
from krkn_plugins.middleware.support.probes import Method
from krkn_plugins.model.errors import InputError, explain
from krkn_plugins.model.events import CheckMade, Event, FaultInjected, LoadEnded, LoadStarted
from krkn_plugins.model.secret import Secret, Url, shown_url
from krkn_plugins.model.spec import FieldPath, Spec, refuse
from krkn_plugins.model.values import Duration, PositiveDuration
from krkn_plugins.model.verdicts import Outcome, Result, TickResult, Verdict
from krkn_plugins.runtime.secret_values import reveal, reveal_url

if TYPE_CHECKING:
    from krkn_plugins.middleware.support.burst import Burst

HIGHEST_RATE = 100_000


class Requests(Spec):
    method: Method
    url: Url
    interval: PositiveDuration = Field(Duration(0.1), description="Between the requests of each virtual user.")
    body: Secret | None = None
    content_type: str | None = None
    headers: dict[str, Secret] = Field(default_factory=dict)
    timeout: PositiveDuration = Duration(30)


class Load(Middleware, Tls):
    """HTTP requests from the start of each period, and limits on what they may suffer."""

    vus: int = Field(gt=0, description="Virtual users.")
    duration: PositiveDuration
    requests: Requests
    max_error_rate: float | None = Field(None, ge=0, le=1, description="A fraction, such as 0.01.")
    max_p99: PositiveDuration | None = Field(None, alias="maxP99")
    max_outage: Duration | None = None

    depth = 20

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if self.vus > HIGHEST_RATE * self.requests.interval:
            refuse("vus", f"with this interval, they pass the limit of {HIGHEST_RATE:,} requests a second")
        return self

    @property
    def has_limits(self) -> bool:
        return any(limit is not None for limit in (self.max_error_rate, self.max_p99, self.max_outage))

    def misfit(self, schedule: Schedule) -> tuple[FieldPath, str] | None:
        if schedule.interval and self.duration >= schedule.interval:
            return ("duration",), f"{self.duration} should be less than the interval of {schedule.interval}"
        if self.has_limits and self.duration <= schedule.start_delay:
            return ("duration",), f"{self.duration} ends before the fault, so its limits could not fail"
        return None

    def check_access(self) -> None:
        self.burst()

    def burst(self) -> "Burst":
        from krkn_plugins.middleware.support.burst import Burst

        requests, url = self.requests, reveal_url(self.requests.url)
        if urlsplit(url).username and "authorization" in map(str.lower, requests.headers):
            raise InputError("load: there is a login in the URL and an Authorization header; keep one")
        body = reveal(requests.body).encode(errors="replace") if requests.body else b""
        headers = dict(requests.headers)
        if (body or requests.content_type) and "content-type" not in map(str.lower, headers):
            headers["Content-Type"] = Secret("text", requests.content_type or "application/json")
        tls = self.tls_context() if url.startswith("https") else True
        rate = self.vus / requests.interval
        return Burst(
            requests.method, url, revealed_headers(headers), body or None, tls, rate, self.duration, requests.timeout
        )

    def wrapper(self, context: Context, dry_run: bool) -> Wrapper:
        return _Bursts(self, context, dry_run)

    def verdicts(self, ledger: Ledger) -> Iterator[tuple[str, bool, str]]:
        total, p99 = ledger.total, ledger.total.percentile(0.99)
        if self.has_limits and not total.requests:
            yield "answers", False, "no request was answered before the burst ended"
            return
        if self.max_error_rate is not None:
            said = f"{total.errors} of {total.requests} requests failed, and the limit is {self.max_error_rate:.2%}"
            said += f"; {total.cut_off} more were unanswered when it ended" * bool(total.cut_off)
            yield "maxErrorRate", total.errors <= self.max_error_rate * total.requests, said
        if self.max_p99 and p99 is not None:
            yield "maxP99", p99 <= self.max_p99, f"p99 is {p99 * 1000:.0f}ms, and the limit is {self.max_p99}"
        if self.max_outage is not None:
            said = f"the longest outage is {ledger.longest_outage:.2f}s, and the limit is {self.max_outage}"
            if ledger.ended_in_outage and ledger.fault_at and not ledger.recovered_at:
                yield "maxOutage", False, f"an outage outlasted the load, so its length is not known; {said}"
            else:
                yield "maxOutage", ledger.longest_outage <= self.max_outage, said

    def settled_breaches(self, ledger: Ledger) -> Iterator[tuple[str, bool, str]]:
        """Of a burst that was cut short: those that the rest of it could not have made good."""
        planned = self.duration * self.vus / self.requests.interval
        settled = {
            "maxErrorRate": ledger.total.errors > (self.max_error_rate or 0) * planned,
            "maxOutage": ledger.longest_outage > (self.max_outage or 0),
        }
        return (each for each in self.verdicts(ledger) if settled.get(each[0]) and not each[1])


class _Bursts(Wrapper):
    def __init__(self, spec: Load, context: Context, dry_run: bool) -> None:
        self._spec = spec
        self._context = context
        self._dry_run = dry_run
        self._running: Task[None] | None = None
        self._ending = Cancel()
        self._first_failure: str | None = None
        self._judged = 0
        self._cut_short = False

    def tick(self, inner: Inner, scope: TickScope) -> TickResult:
        recorder = scope.context.recorder
        if self._dry_run:
            recorder.note("dry run: no load is sent")
            return inner(scope)
        self._await_burst()
        self._ending = Cancel()
        ledger, burst = Ledger(self._context.recorder.record), self._spec.burst()
        recorder.record(LoadStarted(burst.method, shown_url(burst.url), burst.rate))
        self._running = in_background(partial(self._send, burst, ledger))

        def on_event(event: Event) -> None:
            if isinstance(event.fact, FaultInjected) and ledger.fault_at is None:
                ledger.fault_at = event.at
            recorder.log.append(event)

        result = inner(
            replace(scope, context=replace(scope.context, recorder=replace(recorder, log=EventLog([on_event]))))
        )
        ledger.recovered_at = clock.now()
        if result.outcome is Outcome.BREACHED:
            self._ending.request("an abort condition")
        elif result.outcome is Outcome.FAILED and not ledger.fault_at:
            self._ending.request("a tick that injected nothing")
        elif ledger.fault_at and ledger.closed_at and not self._ending.reason:
            recorder.warn("the load ended before the targets had recovered; a longer duration would show it all")
            if self._spec.has_limits and ledger.closed_at <= ledger.fault_at:
                self._record("overlap", False, "the load ended before the fault began, so its limits prove nothing")
        return result

    def drain(self) -> Result | None:
        self._await_burst()
        if self._first_failure:
            return Result(Verdict.FAILED, self._first_failure)
        endless_and_judged = self._judged and self._context.cancel.by_signal and not self._context.options.is_bounded
        if self._cut_short and self._spec.has_limits and not endless_and_judged:
            return Result(Verdict.ABORTED, f"its load was cut short by {self._ending.reason}")
        return None

    def _await_burst(self) -> None:
        if self._running:
            self._running.result()

    def _send(self, burst: "Burst", ledger: Ledger) -> None:
        recorder, cancel = self._context.recorder, self._context.cancel
        try:
            with cancel.calling(lambda: self._ending.request(str(cancel.reason))):
                kept_rate = burst.run(ledger, self._ending)
        except Exception as error:
            self._first_failure = self._first_failure or f"its load failed: {explain(error)}"
            return
        total = ledger.total
        recorder.record(LoadEnded(total.requests, total.errors, total.percentile(0.99), kept_rate))
        self._cut_short |= bool(self._ending.reason)
        self._judged += not self._ending.reason
        for verdict in (self._spec.settled_breaches if self._ending.reason else self._spec.verdicts)(ledger):
            self._record(*verdict)

    def _record(self, name: str, passed: bool, message: str) -> None:
        self._context.recorder.record(CheckMade(name, "load", passed, message))
        if not passed:
            self._first_failure = self._first_failure or f"{name} is breached: {message}"
