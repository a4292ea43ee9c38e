from dataclasses import replace

from krkn_plugins.audit.coverage import why_unexercised
from krkn_plugins.audit.public import PATIENCE_SECONDS, Fix, NotTried, Outcome, Suspicion, Trial, VolumeRule

# Longer than a probe waits by default. A request can make a few such calls and still be answered in time.
_DELAY = "2s"


class SlowDisk(VolumeRule):
    name = "slow-disk"
    title = "failures on a slow disk"
    severity = 5
    may_prove_without_load = True
    # So that the requests of the first seconds can run out of patience.
    shortest_hold = PATIENCE_SECONDS + 5
    probes = ("Liveness", "Readiness")

    def trial(self, suspicion: Suspicion) -> Trial:
        return replace(self.io_fault("delay the calls on", suspicion, delay=_DELAY), timeout=PATIENCE_SECONDS)

    def is_certain(self, suspicion: Suspicion, trial: Trial, outcome: Outcome) -> bool:
        return bool(self.harm_in(outcome))

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        if harm := self.judged_harm(suspicion, outcome):
            return f"with each call on its {self.volumes_of(suspicion)} taking {_DELAY}, {harm}"
        if not outcome.record.load:
            raise NotTried(f"no probe failed, but {why_unexercised(self.app, suspicion.component)}")
        return None

    def fix(self, suspicion: Suspicion) -> Fix:
        return Fix(
            "Keep the volume out of its probes, and let neither a probe nor a request queue behind a call on it."
        )
