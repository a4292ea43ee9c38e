"""Whether the app and its load are in the way of a fault on some nodes."""

from collections.abc import Sequence
from dataclasses import dataclass

from krkn_plugins.authoring.kind import Miss
from krkn_plugins.cluster.called_pods import namespace_of, needed_by
from krkn_plugins.cluster.resources import SERVICES
from krkn_plugins.cluster.service_pods import selects
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.node import Resident
from krkn_plugins.model.objects import SYSTEM_PREFIXES
from krkn_plugins.model.service_hosts import ServiceHosts


@dataclass(frozen=True)
class Exposed:
    """The pods that a fault on nodes reaches."""

    residents: Sequence[Resident]
    where: str
    """Such as `on Node a`."""
    view: ClusterView

    def miss(self, host: str | None) -> Miss | None:
        """`host` is that of the load, if there is one."""
        namespace = namespace_of(host, self.view) if host else self.view.namespace
        # A namespace with no pods is taken to be there only for the run, with the app elsewhere.
        names = dict.fromkeys((self.view.namespace, namespace))
        homes = [each for each in names if any(pod.live for pod in self.view.elsewhere(each).pods())]
        if homes and not any(each.namespace in homes for each in self.residents):
            return Miss(f"no pod of {' or '.join(homes)} is {self.where}")
        no_app = Miss(f"no app has a pod {self.where}") if self._has_only_daemons else None
        if host is None:
            return no_app
        try:
            why = self._why_load_is_spared(host, namespace, homes)
        except ApiError as error:
            if error.status != 403:
                raise
            why = f"it is not known which pods it needs; allow the run to list services in namespace {namespace}"
        return (no_app or Miss(why, only_the_load=True)) if why else None

    @property
    def _has_only_daemons(self) -> bool:
        return all(each.is_daemon for each in self.residents)

    def _why_load_is_spared(self, host: str, namespace: str, homes: Sequence[str]) -> str | None:
        ready = [each for each in self.residents if each.pod.ready]
        if any(host in each.pod.addresses for each in ready):
            return None
        there = self.view.elsewhere(namespace)
        services = there.objects(SERVICES)
        front = ServiceHosts(namespace, services).service_at(host)
        if front and front["spec"].get("selector"):
            uids = {each.pod.uid for each in ready}
            if any(pod.uid in uids for pod in needed_by(front, services, there)):
                return None
            return (
                f"its Service {front['metadata']['name']} has no pod {self.where}, nor has any that its pods' "
                "settings name; choose a node that has one, or load a Service that has"
            )
        for name in homes or sorted(
            {each.namespace for each in ready if not each.namespace.startswith(SYSTEM_PREFIXES)}
        ):
            pods = [each.pod for each in ready if each.namespace == name]
            own = services if name == namespace else self.view.elsewhere(name).objects(SERVICES)
            # An agent that runs on every node often has a Service too.
            if not self._has_only_daemons and any(selects(each["spec"], pod) for each in own for pod in pods):
                return None
        return f"no Service of the app has a pod {self.where}; choose a node that serves the load"
