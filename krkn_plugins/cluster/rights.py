"""Asks the API server what the caller may do. The reviews that it creates are not stored."""

import os
import socket
from collections.abc import Iterable
from contextlib import suppress

from krkn_plugins.base.tasks import in_parallel
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import ACCESS_REVIEWS, EVENTS, SELF_REVIEWS, Permission, Resource
from krkn_plugins.cluster.transport import ApiError

_AT_ONCE = 4
_EVERYTHING = Permission(Resource("*", "*", ""), "*")


def missing_rights(api: Api, namespace: str, permissions: Iterable[Permission]) -> list[str]:
    # A run polls where it may not watch, and does without Events.
    needed = sorted(
        each
        for each in permissions
        if each.checked_first and each.verb != "watch" and each.resource.plural != EVENTS.plural
    )
    if any(each.resource.namespaced for each in needed) and _may(api, namespace, _EVERYTHING):
        needed = [each for each in needed if not each.resource.namespaced]
    granted = in_parallel(lambda each: _may(api, namespace, each), needed, _AT_ONCE)
    return [each.described(namespace) for each, allowed in zip(needed, granted, strict=True) if not allowed]


def own_name(api: Api) -> str:
    """As the cluster knows the caller. Before Kubernetes 1.28 it does not say."""
    with suppress(ApiError, KeyError):
        return str(api.create(SELF_REVIEWS, None, {})["status"]["userInfo"]["username"])
    return f"{os.environ.get('USER', 'someone')} on {socket.gethostname()}"


def _may(api: Api, namespace: str, permission: Permission) -> bool:
    plural, _, subresource = permission.resource.plural.partition("/")
    attributes = {
        "namespace": namespace if permission.resource.namespaced else "",
        "group": permission.resource.group,
        "resource": plural,
        "subresource": subresource,
        "verb": permission.verb,
        "name": permission.name,
    }
    return bool(api.create(ACCESS_REVIEWS, None, {"spec": {"resourceAttributes": attributes}})["status"]["allowed"])
