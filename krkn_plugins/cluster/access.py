"""Chooses the cluster. There is no guess: in-cluster credentials are used only when asked for."""

import os
from base64 import b64decode
from collections.abc import Mapping
from pathlib import Path

from urllib3.util import parse_url

from krkn_plugins.cluster.connection import SERVICE_ACCOUNT, Connection
from krkn_plugins.cluster.kubeconfig import from_kubeconfig, read_file, with_token_file
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.options import Access

_ZOOKOO_VARIABLES = ("K8S_HOST", "K8S_TOKEN", "K8S_CLUSTER_CERT")


def connect(access: Access, environment: Mapping[str, str]) -> Connection:
    connection = _choose(access, environment)
    try:
        server = parse_url(connection.server)
    except ValueError:
        server = None
    if "@" in connection.server:
        raise InputError("the API server's address holds a login; give a token or a certificate instead")
    if not server or server.scheme not in ("http", "https") or not server.host:
        raise InputError(f"the API server's address {connection.server!r} should be https://HOST[:PORT]")
    return connection


def _choose(access: Access, environment: Mapping[str, str]) -> Connection:
    if access.in_cluster:
        if access.kubeconfig or access.context:
            raise InputError("in-cluster credentials and a kubeconfig were both asked for; keep one")
        return _in_cluster(environment)
    if access.kubeconfig:
        return from_kubeconfig([Path(os.path.expanduser(access.kubeconfig))], access.context)  # noqa: PTH111
    if not access.context and any(map(environment.get, _ZOOKOO_VARIABLES)):
        return _from_variables(environment)
    listed = [Path(path) for path in environment.get("KUBECONFIG", "").split(os.pathsep) if path]
    return from_kubeconfig(listed or [Path.home() / ".kube/config"], access.context)


def _in_cluster(environment: Mapping[str, str]) -> Connection:
    host = environment.get("KUBERNETES_SERVICE_HOST")
    if not host:
        raise InputError("in-cluster credentials were asked for, but this is not a pod")
    address = f"[{host}]" if ":" in host else host
    connection = Connection(
        server=f"https://{address}:{environment.get('KUBERNETES_SERVICE_PORT', 443)}",
        authority=read_file(SERVICE_ACCOUNT / "ca.crt", "service account's certificate"),
    )
    return with_token_file(connection, SERVICE_ACCOUNT / "token")


def _from_variables(environment: Mapping[str, str]) -> Connection:
    if missing := [name for name in _ZOOKOO_VARIABLES if not environment.get(name)]:
        raise InputError(f"{' and '.join(missing)} must be set too: {', '.join(_ZOOKOO_VARIABLES)} go together")
    host, token, certificate = (environment[name].strip() for name in _ZOOKOO_VARIABLES)
    try:
        authority = b64decode("".join(certificate.split()), validate=True)
    except ValueError:
        raise InputError("K8S_CLUSTER_CERT should be the cluster's CA certificate in base64") from None
    server = host if "://" in host else f"https://{host}"
    return Connection(server.rstrip("/"), authority, authorization=lambda: f"Bearer {token}")
