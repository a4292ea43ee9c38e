from collections.abc import Iterator

from krkn_plugins.audit.public import Component, Fix, NotTried, Outcome, Rule, Suspicion, Trial, Unprovable, on_one_pod
from krkn_plugins.model.objects import Json, lasting_containers
from krkn_plugins.model.pod_details import limit_in

_HOLD_SECONDS = 8
_MEBIBYTE = 2**20
# The stress's workers must fit in a quarter of it. Only the injector can tell whether it counts too.
_SMALLEST_LIMIT_MIB = 32


class MemoryLimit(Rule):
    name = "memory-limit"
    title = "a missing or tight memory limit"
    severity = 2
    needs_load = False
    retests = 1

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        if killed := _killed_container(component):
            name = killed["name"]
            yield Suspicion(component, f"its container {name} has been killed for lack of memory", container=name)
        elif not limit_in(component.pod_spec, component.container, "memory"):
            yield Suspicion(component, "it has no memory limit, so a leak would take its node's memory")

    def trial(self, suspicion: Suspicion) -> Trial:
        component = suspicion.component
        name = suspicion.container or component.container["name"]
        containers = {each["name"]: each for each in lasting_containers({"spec": component.pod_spec})}
        if name not in containers:
            raise NotTried(f"it no longer has the container {name}; mend the proof's containerName")
        # Only a retest has no sign, and it must not pass without its trial.
        untried = Unprovable if suspicion.sign else NotTried
        if not (limit := limit_in(component.pod_spec, containers[name], "memory")):
            raise untried(f"{name} has no limit, so only a node that runs out of memory could show it")
        if limit < _SMALLEST_LIMIT_MIB * _MEBIBYTE:
            raise untried(f"the stress itself could take over a quarter of a limit below {_SMALLEST_LIMIT_MIB} MiB")
        fields = {"containerName": name, "size": int(limit / 4), "neverMore": True}
        return on_one_pod(f"take memory in {component.name}", component, "MemoryStress", _HOLD_SECONDS, **fields)

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        [pod], [hit] = outcome.victims, outcome.record.hits
        size = self.trial(suspicion).fields["size"]
        if outcome.effect > size + 2 * _MEBIBYTE:
            raise NotTried(f"the stress took more than a quarter of its limit: {hit.effect}")
        if pod.restarted_at and pod.last.last_exit_reason == "OOMKilled":
            took = pod.restarted_at - outcome.start
            return f"with a quarter of its limit taken, it was killed for lack of memory after {took:.0f}s"
        # Under cgroup v1 the kernel kills only the largest process, which may be the stress or a child of the app.
        if hit.effect and hit.effect.oom_kills:
            return "with a quarter of its limit taken, a process in it was killed for lack of memory"
        if pod.restarted_at:
            raise NotTried(f"it restarted, and not for lack of memory: {pod.last.last_exit}")
        if hit.effect and hit.effect.earlier_oom_kills:
            raise NotTried(
                "a process in it was killed for lack of memory before the stress was in place, perhaps as the stress "
                "started, so it may no longer use what it needs"
            )
        if outcome.effect < size:
            raise NotTried(f"the stress did not get a quarter of its limit: {hit.effect}")
        return None

    def fix(self, suspicion: Suspicion) -> Fix:
        # A higher limit may break a quota, or fit on no node.
        return Fix("Set its memory limit from its measured peak, with room to spare.")


def _killed_container(component: Component) -> Json | None:
    names = {each.last_exit_of for each in component.pods if each.last_exit_reason == "OOMKilled"}
    return next((each for each in lasting_containers({"spec": component.pod_spec}) if each["name"] in names), None)
