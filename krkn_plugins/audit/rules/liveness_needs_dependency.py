from krkn_plugins.audit.public import Fix, Limits, NotTried, Outcome, ProbeRule, Suspicion


class LivenessNeedsDependency(ProbeRule):
    name = "liveness-needs-dependency"
    title = "restarts when a dependency is down"
    severity = 8
    probe = "Liveness"
    limits = Limits()

    def has_acted(self, outcome: Outcome) -> bool:
        return bool(outcome.killed_at or outcome.victims[0].restarted_at)

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        [pod] = outcome.victims
        if not (ended_at := outcome.killed_at or pod.restarted_at):
            return None
        if not (outcome.killed_at or outcome.probe_failed_at(self.probe)):
            raise NotTried(f"its container ended by itself first ({pod.last.last_exit})")
        took = ended_at - outcome.start
        return f"cut off from {suspicion.callee}, it failed its liveness probe and was restarted after {took:.0f}s"

    def fix(self, suspicion: Suspicion) -> Fix:
        component, dependency = self.parts(suspicion)
        advice = f"Let the liveness probe check only the process: a restart does not bring {dependency.callee} back."
        if not (port := self.open_port(component)):
            return Fix(advice)
        probe = {"httpGet": None, "exec": None, "grpc": None, "tcpSocket": {"port": port}}
        return Fix(advice, self.patch_pod(component, {"livenessProbe": probe}))
