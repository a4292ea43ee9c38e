"""The load of one tick, where that is a command."""

import math
import os
from functools import partial

from krkn_plugins.base import clock
from krkn_plugins.load.checks import Check, Checker
from krkn_plugins.load.command import here, in_pod
from krkn_plugins.load.command.runs import Runs, name_of
from krkn_plugins.load.session import Session
from krkn_plugins.model import events
from krkn_plugins.model.masking import names_a_credential, safe_lines
from krkn_plugins.model.measurements import Limit
from krkn_plugins.model.values import Duration
from krkn_plugins.model.words import counted
from krkn_plugins.runtime.secret_values import revealed

_SLACK_SECONDS = 15
_SHOWN_LINES, _SHOWN_END, _LAST_WORDS = 40, 4000, 200


class CommandSession(Session):
    _runs: Runs

    def start(self) -> None:
        spec, emit = self._spec, partial(self.on_batch, 0)
        if spec.runs_here:
            self._runs = Runs(partial(here.run_here, spec.command, spec.timeout), emit)
        else:
            run_once, source = self._sending.enter_context(
                in_pod.in_a_pod(spec, self._context, self._measured.leftovers)
            )
            self._runs = Runs(run_once, emit, source)
        self._started = events.LoadStarted("command", name_of(spec.command), spec.total_rate, spec.noun)
        self._send_from_here(0, self._runs.repeat)

    def lead_in(self) -> None:
        """It must succeed once."""
        if not self._started:
            self.start()
        lead = clock.Deadline(self._how.lead_seconds)
        self._wait_until(lambda _: self._runs.count > 0, clock.Deadline(self._spec.timeout + _SLACK_SECONDS))
        if self._runs.failures or not self._runs.count:
            self._refuse(self._how_it_ended())
        self._context.cancel.sleep(lead.remaining)

    def await_health(self) -> None:
        if not self._spec.allows_no_failure:
            super().await_health()
        elif self._runs.failures:
            self._refuse(self._how_it_ended())
        self._expects_fault = not self._measured.only_reads

    def _report(self, checker: Checker) -> None:
        assert self._started
        if ran := self._runs.shown:
            runs = self._runs
            self._context.recorder.record(
                events.CommandRan(self._started.url, runs.count, runs.failures, ran.exit_status, self._output())
            )
        if self._is_whole and (began := checker.times.started_at):
            self._note_overlap(self._started.subject, began, checker.times.over_at)
        super()._report(checker)

    def _note_overlap(self, subject: str, began: float, over_at: float) -> None:
        measured = self._measured
        # What a fault such as a kill has done lasts into the next run.
        ends = [(each.ended_at or math.inf) if each.lifetime.is_held else math.inf for each in measured.started]
        if self._runs.paused_throughout(began, max(ends)):
            measured.doubts.append(f"no run of {subject} was under way during the fault; give a longer duration")
        elif any(since <= began and over_at <= until for since, until in list(self._runs.spans)):
            measured.remarks.append(f"one run of {subject} spanned the fault, and none began in it")

    def _worded(self, checks: list[Check]) -> list[Check]:
        assert self._started
        runs, subject = self._runs, self._started.subject
        if not self._spec.allows_no_failure:
            said = f"; the first failure: {subject} {self._how_it_ended()}" * bool(runs.failures)
            return [each if each.holds else each._replace(message=each.message + said) for each in checks]
        others = [each for each in checks if each.limit is not Limit.ERROR_RATE]
        if runs.failures:
            said = (
                f"{subject} failed in {runs.failures} of {counted(runs.count, 'run')}; it first {self._how_it_ended()}"
            )
            return [Check(Limit.COMMAND, False, said), *others]
        said = f"{subject} exited with 0 in each of {counted(runs.count, 'run')}"
        return [Check(Limit.COMMAND, True, said), *others] if len(others) < len(checks) else others

    def _how_it_ended(self) -> str:
        if not (ran := self._runs.shown):
            return "did not run"
        said = f"exited with {ran.exit_status}"
        if ran.exit_status is None:
            setting = "--check-timeout" if self._spec.runs_here else "requests.timeout"
            said = f"was ended after its {setting} of {Duration(self._spec.timeout)}"
        if self._measured.started_at:
            said += f", {max(0, self._runs.shown_ended_at - self._measured.started_at):.1f}s after the fault began"
        last_words = self._output().rpartition("\n")[2][-_LAST_WORDS:]
        return f"{said}: {last_words}" if last_words else said

    def _output(self) -> str:
        own = [
            value for name, value in os.environ.items() if names_a_credential(name) and name not in ("PWD", "OLDPWD")
        ]
        secrets = [*revealed.copy(), *own, *self._context.api.connection.secrets()]
        lines = safe_lines(self._runs.shown.output if self._runs.shown else "", secrets)
        return "\n".join(lines[-_SHOWN_LINES:])[-_SHOWN_END:]
