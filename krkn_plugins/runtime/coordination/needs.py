"""What a run needs before it may start: flags, and rights."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import CONFIG_MAPS, EVENTS, LEASES, NAMESPACES, PODS, POLICIES, Permission, may
from krkn_plugins.cluster.rights import missing_rights
from krkn_plugins.model.objects import SYSTEM_PREFIXES
from krkn_plugins.model.options import RunOptions
from krkn_plugins.runtime.coordination.stop_signal import STOP_NAME
from krkn_plugins.runtime.kind import Scenario


@dataclass(frozen=True)
class Needs:
    scenarios: Sequence[Scenario]
    options: RunOptions
    homes: Sequence[str] = ()
    """Namespaces where it keeps state whatever its scenarios do: a workflow's, or a run key's."""
    extra: Mapping[str, set[Permission]] = field(default_factory=dict)
    keyed: bool = False
    foreign: bool = False
    """Whether any step is someone else's image."""

    @property
    def namespaces(self) -> list[str]:
        return list(dict.fromkeys([*self.homes, *(each.namespace for each in self.scenarios)]))

    @property
    def guarded(self) -> list[str]:
        """Where it refuses to go on without reading the guards. Elsewhere it heeds those that it can read."""
        acting = (each.namespace for each in self.scenarios if not each.spec.read_only)
        return [] if self.options.uncoordinated else list(dict.fromkeys([*self.homes, *acting]))

    @property
    def dry(self) -> bool:
        acting = [each for each in self.scenarios if not each.spec.read_only]
        return self.options.dry_run or (bool(acting) and not self.foreign and all(each.spec.dry_run for each in acting))

    def missing_flags(self) -> Iterator[str]:
        options = self.options
        for namespace in self.namespaces:
            if namespace.startswith(SYSTEM_PREFIXES) and not options.allow_system_namespaces:
                yield f"{namespace} is a system namespace: it needs {_flag('allow-system-namespaces')}"
        for scenario in self.scenarios:
            if scenario.spec.reaches_beyond_namespace() and not options.allow_node_faults:
                yield f"{scenario.name} changes nodes: it needs {_flag('allow-node-faults')}"
            if scenario.spec.keeps_records and options.uncoordinated:
                yield f"{scenario.name} cannot run uncoordinated: its undo is kept in the cluster"
            if scenario.spec.tools is not None and not (options.repository or options.dry_run or scenario.spec.dry_run):
                yield f"{scenario.name} works from inside its targets: give --repository HOST/PATH, where its image is"
        if options.run_key and options.uncoordinated:
            yield "a run key is kept in the cluster, so it cannot stand beside uncoordinated"

    def permissions(self) -> dict[str, set[Permission]]:
        """By namespace."""
        needed: defaultdict[str, set[Permission]] = defaultdict(set)
        for scenario in self.scenarios:
            needed[scenario.namespace] |= scenario.spec.permissions()
            for middleware in scenario.middlewares:
                for namespace, permissions in middleware.permissions(scenario.namespace).items():
                    needed[namespace] |= permissions
            if not scenario.spec.read_only and not self.options.uncoordinated:
                needed[scenario.namespace] |= may(EVENTS, "create")
            if scenario.spec.keeps_records:
                needed[scenario.namespace] |= may(CONFIG_MAPS, "create", "delete")
        for namespace in self.guarded:
            needed[namespace] |= _for_guards(namespace)
        for namespace, permissions in self.extra.items():
            needed[namespace] |= permissions
        return dict(needed)

    def missing_rights(self, api: Api) -> list[str]:
        missing: list[str] = []
        for namespace, permissions in self.permissions().items():
            missing += missing_rights(api, namespace, _installed_only(api, permissions))
        return list(dict.fromkeys(missing))


def _for_guards(namespace: str) -> set[Permission]:
    from_leases = may(LEASES, "create", "get", "list", "patch", "delete")
    policies = {Permission(resource, "list") for resource in POLICIES}
    stop_and_records = may(CONFIG_MAPS, "get", name=STOP_NAME) | may(CONFIG_MAPS, "list")
    opt_outs = may(NAMESPACES, "get", name=namespace) | may(PODS, "list")
    return from_leases | policies | stop_and_records | opt_outs


def _installed_only(api: Api, permissions: Iterable[Permission]) -> list[Permission]:
    return [each for each in permissions if each.resource not in POLICIES or api.serves(each.resource)]


def _flag(name: str) -> str:
    return f"--{name}, or {name.upper().replace('-', '_')}=true in an image"
