"""Permissions as Roles."""

from collections.abc import Iterable, Iterator, Mapping

from krkn_plugins.cluster.resources import Permission
from krkn_plugins.model.objects import Json

ROLE_NAME = "krkn-plugins"
_GROUP = "rbac.authorization.k8s.io"


def rules_of(permissions: Iterable[Permission]) -> list[Json]:
    granted = set(permissions)
    verbs: dict[tuple[str, str, str], list[str]] = {}
    for each in sorted(granted):
        if not each.name or Permission(each.resource, each.verb) not in granted:
            verbs.setdefault((each.resource.group, each.resource.plural, each.name), []).append(each.verb)
    return [
        {
            "apiGroups": [group],
            "resources": [plural],
            **({"resourceNames": [name]} if name else {}),
            "verbs": listed,
        }
        for (group, plural, name), listed in verbs.items()
    ]


def manifests(
    permissions: Mapping[str, set[Permission]], account: tuple[str, str] | None, name: str = ROLE_NAME
) -> Iterator[Json]:
    """A Role for each namespace, and a ClusterRole for what no Role can grant. `account` is namespace and name."""
    for namespace, needed in permissions.items():
        local = {each for each in needed if each.resource.namespaced}
        roles = (
            ("Role", {"name": name, "namespace": namespace}, local),
            ("ClusterRole", {"name": f"{name}-{namespace}"}, needed - local),
        )
        for kind, metadata, granted in (role for role in roles if role[2]):
            yield {
                "apiVersion": f"{_GROUP}/v1",
                "kind": kind,
                "metadata": metadata,
                "rules": rules_of(granted),
            }
            if account:
                yield {
                    "apiVersion": f"{_GROUP}/v1",
                    "kind": f"{kind}Binding",
                    "metadata": metadata,
                    "roleRef": {"apiGroup": _GROUP, "kind": kind, "name": metadata["name"]},
                    "subjects": [{"kind": "ServiceAccount", "namespace": account[0], "name": account[1]}],
                }
