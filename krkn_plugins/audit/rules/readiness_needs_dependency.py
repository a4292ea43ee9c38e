import math

from krkn_plugins.audit.public import Component, Dependency, DependencyRule, Fix, NotTried, Outcome, Suspicion, Trial


class ReadinessNeedsDependency(DependencyRule):
    name = "readiness-needs-dependency"
    severity = 6
    needs_load = False

    def applies(self, component: Component, dependency: Dependency) -> bool:
        return bool(component.asking_probe("readinessProbe"))

    def trial(self, suspicion: Suspicion) -> Trial:
        return self.cut_until_it_fails(suspicion, "readinessProbe")

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        [pod] = outcome.victims
        if pod.restarted_at and (pod.unready_at or math.inf) > pod.restarted_at - 2:
            raise NotTried("its container was restarted first")
        if pod.unready_at and outcome.warnings_on(pod, "Readiness probe", reason="Unhealthy"):
            stopped = f"a pod stopped being Ready after {pod.unready_at - outcome.start:.0f}s"
            return f"cut off from {suspicion.callee}, {stopped}, as all of them would together"
        return None

    def fix(self, suspicion: Suspicion) -> Fix:
        return Fix(f"Keep {suspicion.callee} out of the readiness check, and answer with what is left.")
