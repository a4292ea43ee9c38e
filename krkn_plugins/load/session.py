"""The load of one tick: it starts before the fault and ends after the recovery. What it found goes to `measured`."""

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import NamedTuple, NoReturn, Self, TypeVar

from krkn_plugins.base import clock
from krkn_plugins.faults.base.context import Context
from krkn_plugins.load.agent_pod import AgentFor, AgentPod
from krkn_plugins.load.checks import LEAD_SECONDS, Check, Checker, failed_steps_in
from krkn_plugins.load.client import Cause, Client, client_for
from krkn_plugins.load.generator import Generator
from krkn_plugins.load.history import RECENT_SLICES, TAIL_SECONDS, FaultTimes, History
from krkn_plugins.load.ledger import SLICE_SECONDS, Batch
from krkn_plugins.load.meeting import Meeting
from krkn_plugins.load.outages import Outage
from krkn_plugins.load.senders import Send, client_class_of, from_here, from_pods
from krkn_plugins.load.spec import LoadSpec, Origin
from krkn_plugins.model import events
from krkn_plugins.model.errors import Cancelled, ChaosError
from krkn_plugins.model.judge import judge_tick
from krkn_plugins.model.measurements import Limit, Measurements
from krkn_plugins.model.secret import secrets_in_the_cluster
from krkn_plugins.model.verdicts import Outcome
from krkn_plugins.model.words import most_common

# How long an app that is still failing gets to come back, such as through a circuit breaker.
_PATIENCE_SECONDS, _PATIENCE_AFTER_A_BREACH_SECONDS = 30, 10
# How long it gets before a fault, such as to warm up.
_PATIENCE_BEFORE_SECONDS = 10
# A URL that has given only failures for this long is not going to work.
_HOPELESS_AFTER_SECONDS = 2
_POLL_SECONDS = 0.05

T = TypeVar("T")


class Sending(NamedTuple):
    agent_for: AgentFor = AgentPod
    lead_seconds: float = LEAD_SECONDS
    tail_seconds: float = TAIL_SECONDS
    patience_after_a_breach: float = _PATIENCE_AFTER_A_BREACH_SECONDS
    parts: Sequence[LoadSpec] = ()
    """One for each of its pods, if they do not all send the same."""
    always_awaits_answers: bool = False
    may_use_a_store: bool = True


class Session:
    def __init__(self, spec: LoadSpec, context: Context, measured: Measurements, sending: Sending) -> None:
        self._spec, self._context, self._measured, self._how = spec, context, measured, sending
        self._history, self._lock = History(spec.pods, counts_silence=not spec.command), threading.Lock()
        self._sending = ExitStack()
        self._started: events.LoadStarted | None = None
        self._only_connects = False
        self._why_ended = ""
        self._mark = ""
        """Of its writes, if they are read back."""
        self._is_announced = self._is_closing = False
        self._last_moment: clock.Deadline | None = None
        self._expects_fault = self._is_whole = self._gave_up = False

    def __enter__(self) -> Self:
        self._measured.has_load = True
        return self

    def __exit__(self, *raised: object) -> None:
        self._is_closing = True
        try:
            self._sending.close()
        finally:
            if self._is_announced:
                self._expects_fault = False
                for sender in range(self._spec.pods):
                    self.on_end(sender)
                self._ask(self._report)

    def start(self) -> None:
        spec, context, leftovers = self._spec, self._context, self._measured.leftovers
        parts = dict(enumerate(self._how.parts or [spec] * spec.pods))
        lead = parts[0]
        classes = [client_class_of(each, context, leftovers, self._how.agent_for) for each in self._how.parts or [spec]]
        if secrets_in_the_cluster(lead):
            operation = getattr(classes[0], "operation", lead.http_operation)
        else:
            operation = client_for(lead).operation
        self._prepare(classes)
        noun = "writes" if classes[0].scratch else spec.noun
        self._started = events.LoadStarted(operation, lead.shown_url, spec.total_rate, noun, self._durability)
        self._only_connects = classes[0].only_connects
        if in_pods := {sender: each for sender, each in parts.items() if each.origin is Origin.CLUSTER}:
            needs_clients = any(each.library for each in classes)
            self._sending.enter_context(
                from_pods(in_pods, needs_clients, self._mark, self, context, leftovers, self._how.agent_for)
            )
        for sender in parts.keys() - in_pods.keys():
            generator = Generator(client_for(parts[sender]), partial(self.on_batch, sender), mark=self._mark)
            self._send_from_here(sender, generator.run)
        if spec.duration:  # A pod on a lost node would be awaited for ever.
            self._last_moment = clock.Deadline(spec.duration + spec.timeout + _PATIENCE_SECONDS)

    def lead_in(self) -> None:
        """No fault is injected into an app that does not answer."""
        if not self._started:
            self.start()
        lead = clock.Deadline(0 if self._spec.duration else self._how.lead_seconds)
        longest = 1 / self._spec.total_rate + self._spec.timeout + _PATIENCE_BEFORE_SECONDS
        self._wait_until(_has_answered_or_is_hopeless, clock.Deadline(longest))
        if not self._history.has_success:
            if self._history.has_ended:
                self._sending.close()  # A sender in this process raises its error here.
            total = self._ask(lambda checker: checker.history.between())
            needs_a_pod = Cause.UNRESOLVED in total.causes and self._spec.origin is Origin.HERE
            hint = "; a Service's name needs `from: cluster`" if needs_a_pod else ""
            only = f"gave only {most_common(total.causes) or 'silence'}"
            self._refuse(f"did not work: {failed_steps_in(total)}{hint}" if total.failed_steps else only + hint)
        self._context.cancel.sleep(lead.remaining)

    def await_health(self) -> None:
        """Nor into one that breaches the limits without a fault."""
        if self._measured.only_reads:
            return
        # The latest operations may be the ones that hang, so they must have ended too.
        recently, patience = clock.now() - 1, clock.Deadline(max(_PATIENCE_BEFORE_SECONDS, self._spec.timeout + 2))
        least = min(3 * SLICE_SECONDS, self._how.lead_seconds)

        def is_healthy(checker: Checker) -> bool:
            slices = checker.history.slices
            is_known = slices and checker.history.settled >= max(recently, slices[0].at + least)
            return bool(is_known or not checker.limits.are_given) and not checker.trouble_before()

        if not self._wait_until(is_healthy, patience) and (trouble := self._ask(Checker.trouble_before)):
            self._refuse(trouble)
        self._expects_fault = True

    def finish(self) -> None:
        if not self._is_judged:
            return
        try:
            deadline = self._last_moment or clock.Deadline(self._how.tail_seconds)
            self._wait_until(lambda checker: checker.history.has_ended, deadline)
            if self._measured.started:
                self._await_recovery()
        except Cancelled:
            if self._spec.limits.are_given:
                raise
        else:
            self._is_whole = True

    def on_batch(self, sender: int, batch: Batch) -> None:
        with self._lock:
            if self._started and not self._is_announced:
                self._is_announced = True
                self._context.recorder.record(self._started)
            if batch.is_last and not (self._spec.duration or self._is_closing):
                batch = replace(batch, is_last=False)  # Someone else has ended its pod, so the rest is missing.
            self._record(self._history.add(sender, batch))

    def on_loss(self, sender: int) -> None:
        with self._lock:
            self._history.lose_batches(sender)

    def on_end(self, sender: int, why: str = "") -> None:
        with self._lock:
            self._why_ended = self._why_ended or why
            self._record(self._history.lose_sender(sender))

    def awaits_answers(self) -> bool:
        return (self._is_whole or self._how.always_awaits_answers) and not self._context.cancel.reason

    def _prepare(self, clients: Sequence[type[Client]]) -> None:
        """Before anything is sent."""

    @property
    def _durability(self) -> events.Durability | None:
        if self._mark:
            return events.Durability.CHECKED
        return events.Durability.NOT_CHECKED if self._spec.writing_methods else None

    def _send_from_here(self, sender: int, send: Send) -> None:
        on_end = partial(self.on_end, sender)
        self._sending.enter_context(from_here(send, on_end, self._context.cancel, self.awaits_answers))

    @property
    def _is_judged(self) -> bool:
        return bool(self._is_announced and (self._measured.started or self._measured.observation))

    def _ask(self, question: Callable[[Checker], T]) -> T:
        with self._lock:
            return question(Checker(self._history, FaultTimes.of(self._measured), self._spec.limits))

    def _wait_until(self, is_so: Callable[[Checker], bool], deadline: clock.Deadline) -> bool:
        """False if the deadline passed first, or the load ended."""
        while not self._ask(is_so):
            if self._history.has_ended or deadline.passed:
                return False
            self._context.cancel.sleep(_POLL_SECONDS)
        return True

    def _refuse(self, trouble: str) -> NoReturn:
        if self._why_ended:
            trouble = f"cannot be sent as asked; a sending pod ended with: {self._why_ended}"
        assert self._started
        why = f"{self._started.subject} {trouble}"
        self._context.recorder.record(events.CheckMade(events.BEFORE_FAULT_CHECK, "load", False, why))
        raise ChaosError(f"no fault was injected, since {why}")

    def _await_recovery(self) -> None:
        if all(each.holds for each in self._ask(Checker.checks)):
            patience = clock.Deadline(max(_PATIENCE_SECONDS, self._spec.max_outage or 0))
        else:
            patience = clock.Deadline(self._how.patience_after_a_breach)
        self._wait_until(lambda checker: not checker.is_failing, patience)
        self._gave_up = patience.passed

    def _record(self, outages: Iterable[Outage]) -> None:
        recorder, times = self._context.recorder, FaultTimes.of(self._measured)
        for outage in outages:
            recorder.record(events.Outage(outage.seconds, outage.is_over), outage.at)
        # That a fault has started is known only a little later.
        leave = RECENT_SLICES if self._expects_fault and times.started_at is None else 0
        seconds = max(SLICE_SECONDS, 1 / self._spec.total_rate)
        for part in self._history.take_staged(times, leave):
            latencies, endings = dict(part.traffic.latencies), dict(part.traffic.endings)
            steps = {
                name: events.StepSliced(dict(each.endings), dict(each.latencies), each.first_error)
                for name, each in part.steps.items()
            }
            sliced = events.LoadSliced(
                part.stage, seconds, dict(part.statuses), latencies, endings, steps or None, part.slowest_request
            )
            recorder.record(replace(sliced, timed_out=part.causes[Cause.TIMEOUT]), part.at)

    def _worded(self, checks: list[Check]) -> list[Check]:
        return checks

    def _report(self, checker: Checker) -> None:
        spec, measured, recorder, cancel = self._spec, self._measured, self._context.recorder, self._context.cancel
        total = checker.history.between().traffic
        p99 = total.percentile(0.99)
        meeting = Meeting(checker.history, measured, spec.origin is Origin.CLUSTER, self._only_connects)
        meeting.settle_doubts()
        suffered = ""
        if meeting.shows_uncounted_effect():
            suffered = "the load suffered meanwhile"
            for fault in measured.started:
                fault.effect = fault.effect and replace(fault.effect, suffered=suffered)
        assert self._started
        recorder.record(
            events.LoadEnded(
                total.requests,
                total.errors,
                p99,
                checker.kept_rate,
                checker.is_complete,
                suffered,
                self._started.noun,
                meeting.shows_no_fault(),
            )
        )
        errors = checker.errors
        measured.load_errors = errors and replace(errors, is_forwarded=meeting.is_forwarded)
        if not self._is_judged:
            return
        if self._is_whole and not cancel.reason:
            planned = spec.total_rate * (clock.now() - (measured.started_at or 0))
            checks, doubts = checker.judge(planned, meeting.why_missed())
        else:
            checks, doubts = checker.settled_breaches(spec.duration and spec.duration * spec.total_rate), []
            if self._is_whole and spec.limits.are_given:
                measured.stopped_by = measured.stopped_by or cancel.reason
        if doubts and self._why_ended and not checker.is_complete:
            doubts.append(f"a sending pod ended with: {self._why_ended}")
        measured.doubts += doubts
        if self._started.durability is events.Durability.NOT_CHECKED:
            measured.remarks.insert(0, events.NOT_CHECKED)
        self._record_checks(self._worded(checks), is_doubted=bool(doubts))
        if self._gave_up and not (cancel.reason or measured.failed_checks) and (why := checker.why_not_recovered):
            measured.load_gave_up = True
            measured.failed_checks.append(why)

    def _record_checks(self, checks: Iterable[Check], is_doubted: bool) -> None:
        measured = self._measured
        # A limit that was kept in an inconclusive tick was not really tried.
        was_tried = not is_doubted and judge_tick(measured).outcome is not Outcome.INCONCLUSIVE
        for limit, holds, message in checks:
            if was_tried or not holds:
                self._context.recorder.record(events.CheckMade(limit, "load", holds, message))
            if not holds:
                measured.breached_limits.add(limit)
                is_named = limit not in (Limit.COMMAND, Limit.UNEXPECTED)
                measured.failed_checks.append(f"{limit} is breached: {message}" if is_named else message)


def _has_answered_or_is_hopeless(checker: Checker) -> bool:
    history, slices = checker.history, checker.history.slices
    return history.has_success or bool(slices and history.settled - slices[0].at >= _HOPELESS_AFTER_SECONDS)
