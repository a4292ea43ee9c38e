"""What some kinds need to know of a pod's containers. A native sidecar counts as one."""

import re
from dataclasses import dataclass

from krkn_plugins.model.objects import Json, Pod, container_statuses, lasting_containers

_SUFFIXES = {
    **{suffix: 1000.0**power for power, suffix in enumerate(("n", "u", "m", "", "k", "M", "G", "T", "P", "E"), -3)},
    **{suffix: 1024.0**power for power, suffix in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), 1)},
}


@dataclass(frozen=True)
class PodDetails:
    pod: Pod
    json: Json

    @property
    def spec(self) -> Json:
        return dict(self.json["spec"])

    @property
    def containers(self) -> dict[str, Json]:
        return {each["name"]: each for each in lasting_containers(self.json)}

    def status_of(self, container: str) -> Json:
        return next((each for each in container_statuses(self.json) if each["name"] == container), {})

    def container_for(self, wanted: str | None) -> str | None:
        """The named one or, with no name, the app's only one."""
        apps = [each["name"] for each in self.spec["containers"]]
        name = wanted or (apps[0] if len(apps) == 1 else None)
        return name if name in self.containers else None

    def limit(self, resource: str) -> float | None:
        """Of the pod as a whole, which has one only if it names it or every container does."""
        if own := self.spec.get("resources", {}).get("limits", {}).get(resource):
            return quantity(own)
        limits = [each.get("resources", {}).get("limits", {}).get(resource) for each in self.containers.values()]
        return sum(map(quantity, limits)) if all(limits) else None

    def identity_of(self, container: str) -> tuple[int | None, int | None]:
        """Its user and group, where the node or the pod says them."""
        running = self.status_of(container).get("user", {}).get("linux", {})
        asked = self.spec.get("securityContext", {}) | self.containers[container].get("securityContext", {})
        return running.get("uid", asked.get("runAsUser")), running.get("gid", asked.get("runAsGroup"))


def quantity(text: str) -> float:
    """As the API server writes one, such as 500m, 1Gi or 1e3."""
    suffix = re.findall("[A-Za-z]*$", text)[0]
    return float(text.removesuffix(suffix)) * _SUFFIXES[suffix]
