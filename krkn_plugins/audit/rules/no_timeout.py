from krkn_plugins.audit.public import (
    PATIENCE_SECONDS,
    DependencyRule,
    Fix,
    Limits,
    NotTried,
    Outcome,
    Suspicion,
    Trial,
    cut,
)
from krkn_plugins.model.values import Duration

# Only the first requests count: later ones may have waited in a queue.
_FIRST_SECONDS = 1.5


class NoTimeout(DependencyRule):
    name = "no-timeout"
    severity = 8
    # Quick errors are fine here, which the second limit says.
    limits = Limits(p99=Duration(PATIENCE_SECONDS - 1), outage=Duration(120))

    def trial(self, suspicion: Suspicion) -> Trial:
        return cut(*self.parts(suspicion))

    def is_certain(self, suspicion: Suspicion, trial: Trial, outcome: Outcome) -> bool:
        is_proved = _have_hung(outcome) and outcome.failures()
        return outcome.known_seconds >= _FIRST_SECONDS or bool(is_proved) or _was_stopped(outcome)

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        if _was_stopped(outcome):
            raise NotTried("its container was restarted before a call could run out of time; fix that first")
        if _have_hung(outcome) and (failures := outcome.failures()):
            return f"with {suspicion.callee} silent, requests hung for {PATIENCE_SECONDS}s and more, and {failures}"
        return None

    def fix(self, suspicion: Suspicion) -> Fix:
        return Fix(f"Give its calls to {suspicion.callee} a deadline that is shorter than its own callers'.")


def _have_hung(outcome: Outcome) -> bool:
    first = outcome.slices(outcome.start, outcome.start + _FIRST_SECONDS)
    return any((each["p99"] or 0) >= PATIENCE_SECONDS and each["errors"] for each in first)


def _was_stopped(outcome: Outcome) -> bool:
    """While calls were still waiting, so that it is not known for how long they would have."""
    stopped_at = outcome.victims[0].restarted_at or (not _have_hung(outcome) and outcome.killed_at)
    if not stopped_at or stopped_at >= outcome.start + PATIENCE_SECONDS + 1:
        return False
    first = outcome.slices(outcome.start, outcome.start + _FIRST_SECONDS)
    return outcome.known_seconds < _FIRST_SECONDS or any(
        each["at"] + (each["p99"] or 0) > stopped_at - 2 for each in first
    )
