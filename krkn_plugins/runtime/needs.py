"""What a run needs before it may start: flags, and rights."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from krkn_plugins.authoring.kind import Kind, PodKind, Scenario
from krkn_plugins.authoring.matchers import WorkloadMatchers
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import (
    CONFIG_MAPS,
    EVENTS,
    LEASES,
    NAMESPACES,
    OWNERS,
    PODS,
    POLICIES,
    SELECTING_PODS,
    Permission,
    everywhere,
    may,
    may_need,
)
from krkn_plugins.cluster.rights import missing_rights
from krkn_plugins.cluster.transport import ApiError, ignoring
from krkn_plugins.coordination.coordinator import Namespaces, RunCoordinator
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.image import STOP_NAME
from krkn_plugins.model.objects import SYSTEM_PREFIXES
from krkn_plugins.model.options import RunOptions, flag_and_variable
from krkn_plugins.model.words import some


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
    def _active(self) -> list[Scenario]:
        return [each for each in self.scenarios if not each.spec.paused]

    @property
    def guarded(self) -> list[str]:
        acting = (each.namespace for each in self.scenarios if each.writes)
        return [] if self.options.uncoordinated else list(dict.fromkeys([*self.homes, *acting]))

    @property
    def dry(self) -> bool:
        acting = [each for each in self.scenarios if each.writes]
        return self.options.dry_run or (bool(acting) and not self.foreign and all(each.spec.dry_run for each in acting))

    @property
    def places(self) -> Namespaces:
        return Namespaces(self.namespaces, self.guarded, [] if self.dry else self.guarded, self.homes)

    def check(self, api: Api, coordinator: RunCoordinator) -> None:
        """Refuses, with nothing written, if a right or a namespace is missing, or a stop is set."""
        writes = not self.dry and (self.guarded or self.options.uncoordinated)
        try:
            if writes and (missing := self.missing_rights(api)):
                advice = "`krkn-plugins rbac` prints the Role that grants them"
                raise ChaosError(f"missing permissions: {'; '.join(missing)}. {advice}")
            # Where it takes a Lease, that shows it.
            unleased = {each.namespace for each in self._active} - set(self.places.leased)
            if absent := missing_namespaces(api, sorted(unleased)):
                raise ChaosError(f"there is no namespace {some(absent)}")
            coordinator.check_stops()
        except ApiError as error:
            if error.status not in (0, 401):
                raise
            # No request can succeed, so name the ones that matter and not whichever came first.
            namespace, permissions = next(iter(self.permissions().items()), ("", set()))
            wanted = some((each.described(namespace) for each in sorted(permissions, key=_pods_first)), 2)
            raise ChaosError(f"cannot {wanted or 'start'}: {error.detail}") from None

    def missing_flags(self) -> Iterator[str]:
        options = self.options
        for namespace in self.namespaces:
            if namespace.startswith(SYSTEM_PREFIXES) and not options.allow_system_namespaces:
                yield f"{namespace} is a system namespace: it needs {flag_and_variable('allow-system-namespaces')}"
        for scenario in self._active:
            if scenario.spec.reaches_beyond_namespace() and not options.allow_node_faults:
                yield f"{scenario.name} changes nodes: it needs {flag_and_variable('allow-node-faults')}"
            if scenario.keeps_records and options.uncoordinated:
                yield f"{scenario.name} cannot run uncoordinated: its undo is kept in the cluster"
            if scenario.runs_its_image and not (options.repository or options.dry_run or scenario.spec.dry_run):
                how = (
                    "sends from inside the cluster"
                    if not scenario.spec.has_injector
                    else "makes its faults from inside pods"
                )
                yield f"{scenario.name} {how}: give --repository HOST/PATH, where its image is"
        if options.run_key and options.uncoordinated:
            yield "a run key is kept in the cluster, so it cannot stand beside uncoordinated"

    def permissions(self) -> dict[str, set[Permission]]:
        """By namespace."""
        needed: defaultdict[str, set[Permission]] = defaultdict(set)
        for scenario in self._active:
            needed[scenario.namespace] |= scenario.spec.permissions()
            for namespace, permissions in scenario.spec.permissions_elsewhere().items():
                needed[namespace] |= permissions
            for middleware in scenario.middlewares:
                for namespace, permissions in middleware.permissions(scenario.namespace).items():
                    needed[namespace] |= permissions
            if not scenario.spec.only_reads and not self.options.uncoordinated:
                needed[scenario.namespace] |= may(EVENTS, "create", "list") | _for_opt_outs_of_owners(scenario.spec)
            if self.options.agent_labels and Permission(PODS, "create") in needed[scenario.namespace]:
                needed[scenario.namespace] |= {Permission(each, "list") for each in SELECTING_PODS}
            if scenario.keeps_records:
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


def missing_namespaces(api: Api, names: Iterable[str]) -> list[str]:
    """One that may not be read is taken to exist."""
    missing = []
    for name in names:
        with ignoring(403):
            if api.find(NAMESPACES, None, name) is None:
                missing.append(name)
    return missing


def _for_guards(namespace: str) -> set[Permission]:
    from_leases = may(LEASES, "create", "get", "list", "patch", "delete")
    policies = {Permission(resource, "list") for resource in POLICIES}
    stop_and_records = may(CONFIG_MAPS, "get", name=STOP_NAME) | may(CONFIG_MAPS, "list")
    opt_outs = may(NAMESPACES, "get", name=namespace) | may(PODS, "list")
    return from_leases | policies | stop_and_records | opt_outs


def _for_opt_outs_of_owners(spec: Kind) -> set[Permission]:
    """Only the owners of the pods that are drawn are read. Matchers may read the workloads that they name."""
    if isinstance(getattr(spec, "matchers", None), WorkloadMatchers):
        return set()
    if isinstance(spec, PodKind) and spec.matchers.labels is None and not spec.matchers.names:
        return set()
    reaches_all = Permission(everywhere(PODS), "list") in spec.permissions()
    owners = (everywhere(each) if reaches_all else each for each in OWNERS.values())
    return set[Permission]().union(*(may_need(each, "get") for each in owners))


def _installed_only(api: Api, permissions: Iterable[Permission]) -> list[Permission]:
    return [each for each in permissions if each.resource not in POLICIES or api.serves(each.resource)]


def _pods_first(permission: Permission) -> tuple[bool, Permission]:
    return not permission.resource.plural.startswith("pods"), permission
