import math

from krkn_plugins.audit.public import Fix, NotTried, Outcome, ProbeRule, Suspicion


class ReadinessNeedsDependency(ProbeRule):
    name = "readiness-needs-dependency"
    title = "pods leaving service when a dependency is down"
    severity = 6
    probe = "Readiness"

    def has_acted(self, outcome: Outcome) -> bool:
        [pod] = outcome.victims
        return bool(pod.unready_at or pod.restarted_at or outcome.killed_at)

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        [pod] = outcome.victims
        # A container that is being stopped fails any probe. A restart is seen a while after the container's end.
        stopping_at = min(outcome.killed_at or math.inf, (pod.restarted_at or math.inf) - 2)
        failing_at = outcome.probe_failed_at(self.probe) or pod.unready_at or math.inf
        if stopping_at < math.inf and (failing_at >= stopping_at or not pod.unready_at):
            raise NotTried("its container was restarted first; fix that, and audit it again")
        if pod.unready_at:
            stopped = f"a pod stopped being Ready after {pod.unready_at - outcome.start:.0f}s"
            return f"cut off from {suspicion.callee}, {stopped}, as all of them would together"
        return None

    def fix(self, suspicion: Suspicion) -> Fix:
        return Fix(f"Keep {suspicion.callee} out of the readiness check, and answer with what is left.")
