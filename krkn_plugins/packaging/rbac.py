"""Permissions as Roles."""

import json
from collections.abc import Iterable, Iterator, Mapping

import yaml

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
            ({"name": name, "namespace": namespace}, local),
            ({"name": f"{name}-{namespace}"}, needed - local),
        )
        for metadata, granted in (each for each in roles if each[1]):
            yield (made := role(metadata, granted))
            if account:
                yield binding(metadata, made["kind"], account_subject(*account))


def role(metadata: Json, permissions: Iterable[Permission]) -> Json:
    kind = "Role" if "namespace" in metadata else "ClusterRole"
    return {"apiVersion": f"{_GROUP}/v1", "kind": kind, "metadata": metadata, "rules": rules_of(permissions)}


def binding(metadata: Json, role_kind: str, subject: Json) -> Json:
    """To the role of the same name."""
    return {
        "apiVersion": f"{_GROUP}/v1",
        "kind": "RoleBinding" if "namespace" in metadata else "ClusterRoleBinding",
        "metadata": metadata,
        "roleRef": {"apiGroup": _GROUP, "kind": role_kind, "name": metadata["name"]},
        "subjects": [subject],
    }


def account_subject(namespace: str, name: str) -> Json:
    return {"kind": "ServiceAccount", "namespace": namespace, "name": name}


def as_yaml(documents: Iterable[Json]) -> str:
    # Through JSON, so that a part which is used twice is not written as an alias.
    return yaml.safe_dump_all(
        json.loads(json.dumps(list(documents))), sort_keys=False, default_flow_style=None, width=120
    )
