from krkn_plugins.audit.public import DependencyRule, Fix, Limits, Outcome, Suspicion, Trial, refuse


class HardDependency(DependencyRule):
    name = "hard-dependency"
    title = "reliance on a service that should be optional"
    severity = 8
    limits = Limits(error_rate=0.01)
    only_optional = True

    def trial(self, suspicion: Suspicion) -> Trial:
        return refuse(*self.parts(suspicion))

    def is_certain(self, suspicion: Suspicion, trial: Trial, outcome: Outcome) -> bool:
        return outcome.known_seconds >= 1 and outcome.clearly_breaks(self.limits)

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        failures = outcome.failures(until=outcome.end)
        return failures and f"{suspicion.callee} is meant to be optional, but without it {failures}"

    def fix(self, suspicion: Suspicion) -> Fix:
        return Fix(f"When a call to {suspicion.callee} fails, answer without it, or from a cache.")
