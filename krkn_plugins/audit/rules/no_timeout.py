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


class NoTimeout(DependencyRule):
    name = "no-timeout"
    severity = 8
    # Quick errors are fine here, which the second limit says.
    limits = Limits(p99=Duration(PATIENCE_SECONDS - 1), outage=Duration(120))

    def trial(self, suspicion: Suspicion) -> Trial:
        return cut(*self.parts(suspicion))

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        [pod] = outcome.victims
        if pod.restarted_at and pod.restarted_at < outcome.start + PATIENCE_SECONDS + 1:
            raise NotTried("its container was restarted before a call could run out of time")
        # Only the first requests: later ones may have waited in a queue.
        first = outcome.slices(outcome.start, outcome.start + 1.5)
        has_hung = any((each["p99"] or 0) >= PATIENCE_SECONDS and each["errors"] for each in first)
        if has_hung and (failures := outcome.failures()):
            return f"with {suspicion.callee} silent, requests hung for {PATIENCE_SECONDS}s and more, and {failures}"
        return None

    def fix(self, suspicion: Suspicion) -> Fix:
        return Fix(f"Give its calls to {suspicion.callee} a deadline that is shorter than its own callers'.")
