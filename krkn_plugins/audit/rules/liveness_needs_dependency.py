from krkn_plugins.audit.public import (
    Component,
    Dependency,
    DependencyRule,
    Fix,
    Limits,
    Outcome,
    Suspicion,
    Trial,
)


class LivenessNeedsDependency(DependencyRule):
    name = "liveness-needs-dependency"
    severity = 8
    needs_load = False
    limits = Limits()

    def applies(self, component: Component, dependency: Dependency) -> bool:
        return bool(component.asking_probe("livenessProbe"))

    def sign(self, component: Component, dependency: Dependency) -> str | None:
        liveness, readiness = (component.container.get(each, {}) for each in ("livenessProbe", "readinessProbe"))
        same = any(way in liveness and liveness[way] == readiness.get(way) for way in ("httpGet", "exec", "grpc"))
        return f"its liveness and readiness checks are the same, and it calls {dependency.callee}" if same else None

    def trial(self, suspicion: Suspicion) -> Trial:
        return self.cut_until_it_fails(suspicion, "livenessProbe")

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        [pod] = outcome.victims
        if pod.restarted_at and outcome.warnings_on(pod, "Liveness probe", reason="Unhealthy"):
            took = pod.restarted_at - outcome.start
            return f"cut off from {suspicion.callee}, it failed its liveness probe and was restarted after {took:.0f}s"
        return None

    def fix(self, suspicion: Suspicion) -> Fix:
        component, dependency = self.parts(suspicion)
        advice = f"Let the liveness probe check only the process: a restart does not bring {dependency.callee} back."
        if not (port := self.open_port(component)):
            return Fix(advice)
        probe = {"httpGet": None, "exec": None, "grpc": None, "tcpSocket": {"port": port}}
        return Fix(advice, self.patch_pod(component, {"livenessProbe": probe}))
