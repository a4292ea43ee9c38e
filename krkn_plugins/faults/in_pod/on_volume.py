"""An injector that mounts one of its pod's volumes."""

from dataclasses import dataclass, field

from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.in_pod.as_app import InjectAsApp
from krkn_plugins.model.objects import Json
from krkn_plugins.model.pod_details import Mount, PodDetails

_MOUNTED_AT = "/mnt/volume"


@dataclass(frozen=True)
class InjectOnVolume(InjectAsApp):
    """Without capabilities, it runs as the user of the container that has the mount."""

    mount: Mount = field(kw_only=True)

    @property
    def _app(self) -> str:
        return self.mount.container

    def _settings(self, pod: PodDetails) -> Json:
        # An ephemeral container can mount only the whole of a volume.
        return self.settings | {"folder": f"{_MOUNTED_AT}/{self.mount.sub_path}", "ofTheNode": self.mount.of_the_node}

    def _privileges(self, pod: PodDetails, context: Context) -> Json:
        own = super()._privileges(pod, context)
        user, group = (None, None) if self.capabilities else self._identity(pod)
        own["securityContext"] |= {key: value for key, value in (("runAsUser", user), ("runAsGroup", group)) if value}
        return own | {"volumeMounts": [{"name": self.mount.name, "mountPath": _MOUNTED_AT}]}
