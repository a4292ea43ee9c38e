import math

from krkn_plugins.audit.public import (
    LONGEST_HOLD,
    Component,
    Dependency,
    DependencyRule,
    Fix,
    NotTried,
    Outcome,
    Suspicion,
    Trial,
    cut,
    seconds_to_fail,
)


class ReadinessNeedsDependency(DependencyRule):
    name = "readiness-needs-dependency"
    severity = 6
    needs_load = False

    def applies(self, component: Component, dependency: Dependency) -> bool:
        return bool(component.asking_probe("readinessProbe"))

    def trial(self, suspicion: Suspicion) -> Trial:
        trial = cut(*self.parts(suspicion))
        if seconds_to_fail(suspicion.component.container["readinessProbe"]) > trial.hold:
            raise NotTried(f"its probe takes over {LONGEST_HOLD}s to fail")
        return trial

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        [pod], callee = outcome.victims, self.parts(suspicion)[1].callee
        if pod.restarted_at and (pod.unready_at or math.inf) > pod.restarted_at - 2:
            raise NotTried("its container was restarted first")
        if pod.unready_at and outcome.warnings_on(pod, "Readiness probe", reason="Unhealthy"):
            took = pod.unready_at - outcome.start
            return f"cut off from {callee}, a pod stopped being Ready after {took:.0f}s, as all of them would together"
        return None

    def fix(self, suspicion: Suspicion) -> Fix:
        return Fix(f"Keep {self.parts(suspicion)[1].callee} out of the readiness check, and answer with what is left.")
