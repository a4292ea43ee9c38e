from krkn_plugins.audit.public import DependencyRule, Fix, Limits, NotTried, Outcome, Suspicion, Trial, refuse


class NoReconnect(DependencyRule):
    name = "no-reconnect"
    title = "a failure to reconnect"
    severity = 10
    # An eviction may cost a few requests. A caller that keeps the old address goes on losing a share of them.
    stuck_caller_limits = Limits(error_rate=0.1)

    def trial(self, suspicion: Suspicion) -> Trial:
        return refuse(*self.parts(suspicion))

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        if not outcome.broken_for:
            return None
        if not outcome.was_replaced:
            raise NotTried("requests went on failing, and its pod could not be replaced to see if that was the cause")
        if not outcome.cured_by_replacement:
            raise NotTried("requests went on failing even after its pod was replaced, so the cause is not known")
        when = f"{outcome.broken_for:.0f}s after {suspicion.callee} was reachable again"
        return f"{when}, requests still failed, until the pod was replaced"

    def fix(self, suspicion: Suspicion) -> Fix:
        callee = suspicion.callee
        after = "After an error or a long silence"
        return Fix(f"{after}, drop the connection to {callee}, look its name up again, and open a new one.")
