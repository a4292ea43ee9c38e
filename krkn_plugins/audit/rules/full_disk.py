from collections.abc import Iterator
from dataclasses import replace

from krkn_plugins.audit.public import Component, Fix, Limits, NotTried, Outcome, Rule, Suspicion, Trial, on_one_pod
from krkn_plugins.audit.state import data_mounts
from krkn_plugins.model.pod_details import Mount


class FullDisk(Rule):
    name = "full-disk"
    severity = 3
    limits = Limits(error_rate=0.01)

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        for mount in _bounded_mounts(component)[:1]:
            yield Suspicion(component, f"it writes to the volume {mount.name}, which can fill up")

    def trial(self, suspicion: Suspicion) -> Trial:
        component = suspicion.component
        mount = _bounded_mounts(component)[0]
        if why := self._why_shared(component, mount):
            raise NotTried(f"its volume {mount.name} {why}, so others may write to it too")
        title = f"fill the volume {mount.name} of {component.name}"
        trial = on_one_pod(title, component, "DiskFill", volume=mount.name, percent=100)
        # All of its pods mount such a claim.
        return replace(trial, pods=component.replicas) if mount.claim in _named_claims(component) else trial

    def is_certain(self, suspicion: Suspicion, trial: Trial, outcome: Outcome) -> bool:
        return outcome.known_seconds >= 1 and outcome.clearly_breaks(self.limits)

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        failures = outcome.failures()
        return failures and f"with its volume {_bounded_mounts(suspicion.component)[0].name} full, {failures}"

    def fix(self, suspicion: Suspicion) -> Fix:
        return Fix("Bound what it writes, and go on serving when a write fails for lack of space.")

    def _why_shared(self, component: Component, mount: Mount) -> str | None:
        if mount.has_no_known_size:
            return f"is of the type {mount.source}, with no claim"
        if mount.source == "emptyDir":
            return None
        is_named = mount.claim in _named_claims(component)
        for other in self.app.components.values():
            if is_named and other is not component and mount.claim in _named_claims(other):
                return f"is mounted by {other.name}"
        for pod in component.pods:
            if not (claim := self.app.claims.get(component.claim_of(mount, pod) or "")):
                return "has a claim that could not be read"
            if "ReadWriteMany" in claim["spec"].get("accessModes", ()):
                return "is ReadWriteMany"
        return None


def _bounded_mounts(component: Component) -> list[Mount]:
    """Not the node's own, since that is never filled. Those that may hold data come first."""
    mounts = [each for each in component.mounts if each.writable and not each.of_the_node]
    return sorted(mounts, key=lambda each: not data_mounts([each]))


def _named_claims(component: Component) -> set[str]:
    volumes = component.pod_spec.get("volumes", ())
    return {each["persistentVolumeClaim"]["claimName"] for each in volumes if "persistentVolumeClaim" in each}
