from krkn_plugins.audit.public import (
    Component,
    Dependency,
    DependencyRule,
    Fix,
    NotTried,
    Outcome,
    Suspicion,
    Trial,
    lose_answers,
)
from krkn_plugins.audit.writes import after_lost_answers
from krkn_plugins.model.measurements import Limit


class DuplicateWrites(DependencyRule):
    name = "duplicate-writes"
    title = "writes that are stored twice"
    severity = 8
    needs_writes = True

    def applies(self, component: Component, dependency: Dependency) -> bool:
        """A store's own calls are to its electors."""
        return not component.keeps_state

    def trial(self, suspicion: Suspicion) -> Trial:
        if not all(each.load.writes.sees_duplicates for each in self.app.entries if each.load and each.load.writes):
            raise NotTried("only a write's presence is read back; give readBack `ids`")
        return lose_answers(*self.parts(suspicion))

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        return after_lost_answers(suspicion.callee, outcome, Limit.DUPLICATED)

    def fix(self, suspicion: Suspicion) -> Fix:
        key = "Give each write a key from its caller, and let a unique constraint drop a repeat"
        return Fix(f"{key}. Until then, do not send a write to {suspicion.callee} again when its answer is missing.")
