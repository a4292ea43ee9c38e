from collections.abc import Iterator

from krkn_plugins.audit.public import (
    LONGEST_HOLD,
    Component,
    Fix,
    NotTried,
    Outcome,
    Rule,
    Suspicion,
    Trial,
    seconds_to_fail,
)


class HungPodServes(Rule):
    name = "hung-pod-serves"
    title = "traffic to a hung pod"
    severity = 6
    retests = 1

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        asks = component.asking_probe("readinessProbe") or component.asking_probe("livenessProbe")
        if component.services and component.replicas > 1 and not asks:
            yield Suspicion(component, "no probe asks it for an answer, so a hung pod would keep its traffic")

    def trial(self, suspicion: Suspicion) -> Trial:
        component = suspicion.component
        probes = filter(None, map(component.container.get, ("readinessProbe", "livenessProbe")))
        if (hold := max([3, *map(seconds_to_fail, probes)]) + 4) > LONGEST_HOLD:
            raise NotTried(f"its probes take over {LONGEST_HOLD}s to fail")
        fields = {"containerName": component.container["name"]}
        return Trial(f"freeze one pod of {component.name}", component, "PodFreeze", fields, hold, timeout=2)

    def is_certain(self, suspicion: Suspicion, trial: Trial, outcome: Outcome) -> bool:
        return bool(outcome.victims[0].unready_at or outcome.victims[0].restarted_at)

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        [pod], failures = outcome.victims, outcome.failures(outcome.end - 4, outcome.end)
        if failures and not (pod.unready_at or pod.restarted_at or outcome.killed_at):
            return f"a frozen pod stayed Ready for {outcome.end - outcome.start:.0f}s, and in the last 4s {failures}"
        return None

    def fix(self, suspicion: Suspicion) -> Fix:
        advice = "Give it a readiness probe that needs an answer from the app, and calls no dependency."
        if not (check := self.http_check(suspicion.component)):
            return Fix(advice)
        probe = check | dict.fromkeys(("tcpSocket", "exec", "grpc"))
        return Fix(advice, self.patch_pod(suspicion.component, {"readinessProbe": probe}))
