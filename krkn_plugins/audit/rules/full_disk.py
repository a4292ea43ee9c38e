from collections.abc import Sequence
from dataclasses import replace

from krkn_plugins.audit.public import Fix, Limits, Outcome, Suspicion, Trial, VolumeRule
from krkn_plugins.model.pod_details import Mount


class FullDisk(VolumeRule):
    name = "full-disk"
    title = "failures on a full disk"
    severity = 3
    limits = Limits(error_rate=0.01)
    shortest_hold = 4
    # A pod that cannot write may well stop being Ready, but a restart frees no space.
    probes = ("Liveness",)

    def sign(self, mounts: Sequence[Mount]) -> str | None:
        bounded = next((each for each in mounts if not each.of_the_node), None)
        return f"it writes to the volume {bounded.name}, which can fill up" if bounded else None

    def trial(self, suspicion: Suspicion) -> Trial:
        trial = self.io_fault("fail the writes to", suspicion, error="ENOSPC")
        # An app that empties a file and then cannot write it has lost that file.
        return replace(trial, risks_files=any(each.source != "emptyDir" for each in self.mounts_of(suspicion)))

    def is_certain(self, suspicion: Suspicion, trial: Trial, outcome: Outcome) -> bool:
        return bool(outcome.killed_at) or (outcome.known_seconds >= 1 and outcome.clearly_breaks(self.limits))

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        harm = self.judged_harm(suspicion, outcome)
        return harm and f"with its {self.volumes_of(suspicion)} full, {harm}"

    def fix(self, suspicion: Suspicion) -> Fix:
        return Fix("Bound what it writes, and go on serving when a write fails for lack of space.")
