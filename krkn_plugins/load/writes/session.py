"""The load of one tick, where its writes are read back before the fault and after it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from krkn_plugins.base import clock
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.faults.base.context import Context
from krkn_plugins.load.agent_pod import AgentFor
from krkn_plugins.load.checks import Check
from krkn_plugins.load.client import Client
from krkn_plugins.load.ledger import Batch
from krkn_plugins.load.local_agent import LocalAgent
from krkn_plugins.load.session import Sending, Session
from krkn_plugins.load.spec import LoadSpec, Origin
from krkn_plugins.load.writes.checker import (
    Agreement,
    Anomalies,
    checks_of,
    compare,
    losses_in,
    seconds_lost,
    why_unbounded,
    why_untried,
)
from krkn_plugins.load.writes.history import Fate, WriteHistory
from krkn_plugins.load.writes.ids import Ids, Read, new_mark
from krkn_plugins.load.writes.jobs import ReadJob
from krkn_plugins.load.writes.reader import reading
from krkn_plugins.load.writes.scratch import Scratch
from krkn_plugins.load.writes.spec import Writes
from krkn_plugins.model import events
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.events import Stage
from krkn_plugins.model.measurements import Measurements
from krkn_plugins.model.roles import Role
from krkn_plugins.runtime.succession import await_one_primary

NO_STORE_IN_AN_AUDIT = "an audit takes a journey with `writes`, and not the URL of a store"
_PATIENCE_BEFORE_SECONDS, _PATIENCE_AFTER_SECONDS = 8, 30
_FIRST_SERIES, _LAST_SERIES = 1, 2
_NOTICEABLE_SECONDS = 0.25
_SHOWN_IDS, _SHOWN_LOSSES = 10, 100
_UNDISTURBED = "no write failed or waited, so the fault may have missed the server that takes them"


class WritingSession(Session):
    """It is a plain session if its URL turns out not to be a store's, and it has no `writes`."""

    def __init__(self, spec: LoadSpec, context: Context, measured: Measurements, sending: Sending) -> None:
        super().__init__(spec, context, measured, sending)
        self._block, self._writes = spec.writes or Writes(), WriteHistory()
        self._within = (spec.read_back and spec.read_back.within) or 0
        self._agent_for: AgentFor = sending.agent_for if spec.origin is Origin.CLUSTER else LocalAgent
        self._most_writes, self._needs_clients = 0, False
        self._scratch: Scratch | None = None
        self._is_settled = self._keeps_one_copy = False
        self._why_unsettled: str | None = None

    def __exit__(self, *raised: object) -> None:
        try:
            super().__exit__(*raised)
            if self._mark and self._is_judged:
                self._judge()
        finally:
            if self._scratch:
                self._remove(self._scratch)

    def lead_in(self) -> None:
        super().lead_in()
        # Only writes that are older than the limit can show that a loss goes past it.
        seconds = None if self._spec.duration else self._block.max_seconds_lost
        old_enough = clock.Deadline(seconds + 1 if seconds else 0)
        if self._mark and (why := self._why_unreadable()):
            self._refuse(f"cannot be checked even with no fault: {why}")
        self._context.cancel.sleep(old_enough.remaining)

    def finish(self) -> None:
        if self._mark:
            self._settle(self._context.cancel)
        super().finish()

    def on_batch(self, sender: int, batch: Batch) -> None:
        with self._lock:
            self._writes.add(batch.writes)
        super().on_batch(sender, batch)

    def _prepare(self, clients: Sequence[type[Client]]) -> None:
        if any(each.scratch for each in clients) and not self._how.may_use_a_store:
            raise ChaosError(NO_STORE_IN_AN_AUDIT)
        if not ((client := clients[0]).scratch or self._spec.writes):
            return
        if not (client.scratch or self._block.step):
            raise ChaosError("load.writes needs a step and a readBack, since the URL is not that of a store")
        self._mark, self._most_writes, self._needs_clients = new_mark(), client.most_writes, bool(client.library)
        if client.scratch:
            leftovers = self._measured.leftovers
            self._scratch = Scratch(client.scratch, self._mark, self._spec, self._context, leftovers, self._agent_for)
            self._scratch.make()

    def _settle(self, cancel: Cancel) -> None:
        """A former primary gives up its last writes only when it rejoins."""
        if not self._is_settled:
            may_ask = bool(self._block.step or self._measured.failover)
            self._why_unsettled = await_one_primary(self._measured, self._context, cancel, may_ask)
            self._is_settled = True

    def _remove(self, scratch: Scratch) -> None:
        try:
            # A former primary would give up the removal too.
            self._settle(Cancel())
        finally:
            scratch.remove()

    def _reading(self, history: WriteHistory, series: int) -> AbstractContextManager[Callable[[], Read]]:
        needs_clients, writes = self._needs_clients, len(history.fates)
        job = ReadJob(load=self._spec, mark=self._mark, series=series, writes=writes, needs_clients=needs_clients)
        return reading(job, self._context, self._measured.leftovers, self._agent_for)

    def _why_unreadable(self) -> str | None:
        with self._lock:
            history = self._writes.copy()
        total = history.fates.count(Fate.ACKNOWLEDGED)
        with self._reading(history, _FIRST_SERIES) as next_read:
            read, deadline = next_read(), clock.Deadline(_PATIENCE_BEFORE_SECONDS + self._within)
            while True:
                found = Anomalies() if read.problem else compare(history, read.copies)
                if not (read.problem or found.lost or found.duplicated) and read.markers:
                    self._keeps_one_copy = read.is_of_one_copy
                    return None
                if deadline.passed:
                    break
                read = next_read()
        if read.problem:
            return f"its writes could not be read back: {read.problem}"
        if found.duplicated:
            return f"{len(found.duplicated)} of its writes were read back more than once"
        lack = f"{len(found.lost)} of its {total} acknowledged writes were" if found.lost else "its latest write was"
        return f"{lack} not read back" + "; see to readBack's `ids`, `next` and `within`" * bool(self._block.step)

    def _judge(self) -> None:
        found, doubt = None, "the tick ended before the writes were read back"
        try:
            self._context.cancel.check()
            if self._is_whole:
                found, doubt = self._read_at_the_end()
        finally:
            self._tell(found, doubt)

    def _read_at_the_end(self) -> tuple[Anomalies | None, str]:
        if len(self._writes.fates) >= self._most_writes - 2 * self._spec.pods:
            return None, f"the load reached its cap of {self._most_writes:,} writes; lower its `rate`"
        if self._history.lost_until is not None or self._why_ended:
            return None, "a part of the history of the writes is missing"
        agreement, patience = Agreement(self._writes, self._within), _PATIENCE_AFTER_SECONDS + self._within
        try:
            with self._reading(self._writes, _LAST_SERIES) as next_read:
                deadline, reads = clock.Deadline(patience), 0
                while agreement.result is None and (reads < 4 or not deadline.passed):
                    missing, reads = agreement.fewest_missing, reads + 1
                    agreement.see(next_read(), clock.monotonic())
                    if agreement.fewest_missing < missing:  # A backlog is draining.
                        deadline = clock.Deadline(patience)
        except ChaosError as error:
            return None, f"the writes could not be read back: {error}"
        if agreement.result is None:
            return None, f"the writes could not be read back: {agreement.doubt}"
        return agreement.result, ""

    def _why_untried(self, found: Anomalies) -> str | None:
        """Why it proves nothing that the limits held."""
        history, measured = self._writes, self._measured
        if not (started_at := measured.started_at):
            return None
        ended_at = max(each.ended_at or started_at for each in measured.started)
        why = why_unbounded(history, found, self._block.limits) or why_untried(history, started_at, ended_at)
        if not why and not self._block.sees_duplicates and any(each.loses_answers for each in measured.started):
            why = "lost answers lead to duplicates, which this readBack cannot show; give it `ids`"
        return why or self._why_unsettled or (None if found.lost else self._why_missed())

    def _why_missed(self) -> str | None:
        """Why the faults may have left the writes' own server alone."""
        measured = self._measured
        if measured.failover and measured.failover.successor and not self._was_disturbed():
            advice = "send the load to that store, or add a step whose `within` waits until the write has reached it"
            return f"no write failed or waited while the primary changed, so they may go elsewhere; {advice}"
        if self._keeps_one_copy and measured.has_spared_pods:
            return "the writes lie on one server, which may be among the pods that were spared; give `count: 100%`"
        asks_about_traffic = self._spec.limits.are_given and not self._spec.writes
        is_on_replicas = all(each.role is Role.REPLICA for each in measured.started)
        if not self._scratch or asks_about_traffic or is_on_replicas or self._was_disturbed():
            return None
        advice = "give `count: 100%`, or say which server is meant with `role` under `matchers.where`"
        return f"{_UNDISTURBED}; {advice}"

    def _was_disturbed(self) -> bool:
        before = self._history.between(Stage.BEFORE).traffic
        later = self._history.between(Stage.DURING, Stage.AFTER).traffic
        return bool(later.errors or later.slower_than((before.percentile(0.99) or 0) + _NOTICEABLE_SECONDS))

    def _tell(self, found: Anomalies | None, doubt: str) -> None:
        history, measured, ids = self._writes, self._measured, Ids(self._mark)
        checks, told, acknowledged = list[Check](), None, history.fates.count(Fate.ACKNOWLEDGED)
        if found is not None:
            losses = losses_in(history, found.lost, 1 / self._spec.total_rate)
            seconds = seconds_lost(losses)
            checks = list(checks_of(found, history, seconds, self._block.limits))
            if all(each.holds for each in checks):
                doubt = self._why_untried(found) or ""
            told = events.WritesFound(
                len(found.lost),
                len(found.duplicated),
                len(found.unexpected),
                len(found.refused_but_present),
                seconds,
                tuple(map(ids.of, found.lost[:_SHOWN_IDS])),
                tuple(map(ids.of, found.duplicated[:_SHOWN_IDS])),
                tuple(losses[:_SHOWN_LOSSES]),
                self._block.sees_duplicates,
            )
        unknown, refused = history.fates.count(Fate.UNKNOWN), history.fates.count(Fate.REFUSED)
        self._context.recorder.record(events.WritesChecked(acknowledged, unknown, refused, told, doubt))
        if doubt:
            measured.doubts.append(f"durability is not known: {doubt}")
        elif told:
            said = f"{told.lost} of {acknowledged} acknowledged writes were lost"
            if measured.started and not (told.lost or self._was_disturbed()):
                measured.remarks.insert(0, _UNDISTURBED)
            untested = "power loss was" if told.sees_duplicates else "duplicates and power loss were"
            measured.remarks.insert(0, f"{said}, and {untested} not tested")
        self._record_checks(checks, is_doubted=bool(doubt))
