from dataclasses import replace

from krkn_plugins.audit.public import (
    DependencyRule,
    Fix,
    NotTried,
    Outcome,
    Suspicion,
    Trial,
    on_dependency,
    with_writes,
)
from krkn_plugins.audit.writes import breach_of
from krkn_plugins.model.measurements import Limit

_HOLD = 10
# Many of the lost answers are to reads, or to the opening of a connection.
_FEWEST_LOST_ANSWERS = 10


class DuplicateWrites(DependencyRule):
    name = "duplicate-writes"
    severity = 8
    needs_writes = True

    def trial(self, suspicion: Suspicion) -> Trial:
        component, dependency = self.parts(suspicion)
        if not all(each.load.writes.sees_duplicates for each in self.app.entries if each.load and each.load.writes):
            raise NotTried("only a write's presence is read back; give readBack `ids`")
        if dependency.may_be_http:
            trial = on_dependency("lose answers to the HTTP calls", component, dependency, "HttpFault", percent=50)
        else:
            trial = on_dependency("lose answers to the calls", component, dependency, "ConnectionReset")
        return with_writes(replace(trial, fields=trial.fields | {"dropAnswer": True}, hold=_HOLD))

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        lost = f"{outcome.effect:.0f} answers of {suspicion.callee} were lost"
        if breach := breach_of(outcome, Limit.DUPLICATED):
            return f"when {lost}, {breach}"
        if outcome.effect < _FEWEST_LOST_ANSWERS:
            raise NotTried(f"only {lost}, which is too few to tell; raise the load's `rate`")
        return None

    def fix(self, suspicion: Suspicion) -> Fix:
        key = "Give each write a key from its caller, and let a unique constraint drop a repeat"
        return Fix(f"{key}. Until then, do not send a write to {suspicion.callee} again when its answer is missing.")
