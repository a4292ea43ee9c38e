"""Keeps a document that names a kubeconfig from running against another cluster.

A document never chooses the connection, since a kubeconfig can run a command to log in.
"""

import os
from pathlib import Path

from krkn_plugins.cluster.connection import Connection
from krkn_plugins.cluster.kubeconfig import from_kubeconfig
from krkn_plugins.documents.bundle import Bundle
from krkn_plugins.model.errors import InputError

# Krkn's sample config has it. On a machine without that file, it names no cluster.
_USUAL = "~/.kube/config"


def refuse_other_cluster(bundle: Bundle, in_use: Connection) -> None:
    for given, place in bundle.kubeconfigs:
        path = Path(os.path.expanduser(given))  # noqa: PTH111  # Path raises on an unknown user.
        if not (os.access(path, os.R_OK) and path.is_file()):
            if given == _USUAL and not os.access(path, os.R_OK):
                continue
            raise InputError(
                f"{place}: there is no kubeconfig to read at {given}, so {in_use.server} may be the wrong cluster; "
                "correct the path or remove the key"
            )
        try:
            named = from_kubeconfig([path], None, logs_in=False)
        except InputError as error:
            raise InputError(f"{place}: its cluster is not known: {error}") from None
        if not _is_same_cluster(named, in_use):
            raise InputError(
                f"{place}: is for the cluster of the current context of {given}, and this run is aimed at another, "
                f"{in_use.server}; give --kubeconfig {given} and no --context, or remove the key"
            )


def _is_same_cluster(one: Connection, other: Connection) -> bool:
    """Behind a gateway or a tunnel, several clusters have one address."""
    if one.authority and other.authority and one.authority.split() != other.authority.split():
        return False
    routes = {(each.server, each.server_name, each.effective_proxy) for each in (one, other)}
    return len(routes) == 1
