"""The run's end of a scratch object: it is recorded before it is made, and removed however the tick ends."""

from dataclasses import replace
from hashlib import sha256
from urllib.parse import parse_qsl, urlsplit

from krkn_plugins.base.cancel import Cancel
from krkn_plugins.coordination.scratch import ScratchRecord, left_by_dead_runs
from krkn_plugins.faults.base.context import Context
from krkn_plugins.load.agent import MessageT, Work
from krkn_plugins.load.agent_pod import AgentFor, ask
from krkn_plugins.load.spec import LoadSpec
from krkn_plugins.load.writes.jobs import MAKE_SCRATCH, REMOVE_SCRATCH, SCRATCH_SECONDS, Making, ScratchJob
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.runtime.secret_values import reveal_url

_CHOOSE_THE_PLACE = ("master", "search_path", "options", "host", "port", "dbname", "user")


class Scratch:
    def __init__(
        self, noun: str, mark: str, spec: LoadSpec, context: Context, leftovers: list[str], agent_for: AgentFor
    ) -> None:
        self._spec, self._context, self._leftovers, self._agent_for = spec, context, leftovers, agent_for
        self._record = ScratchRecord(context.namespace, context.run_id, mark, noun, spec.shown_url, _place_of(spec))
        self._may_exist = False

    def make(self) -> None:
        self._record.write(self._context.api)
        self._context.recorder.note(f"makes the {self._record}, and will remove it")
        said, self._may_exist = list[Making](), True
        try:
            error = self._ask(MAKE_SCRATCH, [self._record], self._context, said)
        except ChaosError:  # Its pod did not start.
            self._may_exist = Making.BEGUN in said
            raise
        if Making.REFUSED in said or (error and not said):
            self._may_exist = False
        if Making.DONE not in said:
            raise ChaosError(f"no fault was injected, since the {self._record} was not made: {error or 'timeout'}")

    def remove(self) -> None:
        """With those that dead runs have left in the same store. No signal or stop interrupts it."""
        api, own, removed, why = self._context.api, self._record, list[str](), ""
        try:
            if self._may_exist:
                others = [each for each in left_by_dead_runs(api, own.namespace) if each.is_beside(own)]
                records = [own, *(each for each in others if each != own)]
                why = self._ask(REMOVE_SCRATCH, records, replace(self._context, cancel=Cancel()), removed)
                for each in (each for each in records[1:] if each.mark in removed):
                    each.delete(api)
                    self._context.recorder.warn(f"dead run {each.run}: removed the {each}")
        except ChaosError as error:
            why = str(error)
        if self._may_exist and own.mark not in removed:
            self._leave(f"the {own} was not removed ({why or 'timeout'}); {own.advice}")
            return
        try:
            own.delete(api)
        except ChaosError as error:
            self._leave(f"nothing is left of the {own} but its record: {error}")

    def _leave(self, leftover: str) -> None:
        self._leftovers.append(leftover)
        self._context.recorder.error(leftover)

    def _ask(
        self, work: Work[ScratchJob, MessageT], records: list[ScratchRecord], context: Context, said: list[MessageT]
    ) -> str:
        job = ScratchJob(load=self._spec, marks=tuple(each.mark for each in records), needs_clients=True)
        seconds = SCRATCH_SECONDS + 3 * self._spec.request_timeout
        return ask(work, job, seconds, context, self._leftovers, self._agent_for, said.append)


def _place_of(spec: LoadSpec) -> str:
    """A digest of what else decides where an object lies, which reports do not show."""
    if spec.given_url.is_in_the_cluster:
        return ""
    parts = urlsplit(reveal_url(spec.given_url))
    chosen = sorted(each for each in parse_qsl(parts.query) if each[0] in _CHOOSE_THE_PLACE)
    # Alone, it may be a token.
    user = parts.username if parts.password or parts.scheme != "nats" else None
    return sha256(repr((user, chosen)).encode()).hexdigest()[:16]
