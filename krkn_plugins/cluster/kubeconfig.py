"""Reads kubeconfigs as kubectl does.

The kubernetes library takes the last file's current context where kubectl takes the first, ignores
`as` and `proxy-url`, and falls back to localhost. Each would aim a fault at the wrong place.
"""

import os
from base64 import b64decode
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import yaml

from krkn_plugins.base.files import read_at_most
from krkn_plugins.cluster.connection import Connection
from krkn_plugins.cluster.credentials import IssuedLogin, TokenFile
from krkn_plugins.cluster.issuers import AuthProvider, run_plugin
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.image import KIND_VARIABLE
from krkn_plugins.model.objects import Json
from krkn_plugins.model.words import suggestion

_LARGEST_FILE_MIB = 16


@dataclass(frozen=True)
class _Entry:
    """A cluster, user or context, and the file that its paths are relative to."""

    settings: Json
    file: Path

    def content(self, key: str) -> bytes | None:
        if encoded := self.settings.get(f"{key}-data"):
            return b64decode(encoded)
        path = self.settings.get(key)
        return read_file(self.file.parent / path, key) if path else None


def read_file(path: Path, what: str) -> bytes:
    try:
        return read_at_most(path, _LARGEST_FILE_MIB)
    except FileNotFoundError:
        raise InputError(f"the {what} {path} does not exist") from None
    except IsADirectoryError:
        hint = "`docker run -v` makes one when the path on the host is wrong"
        raise InputError(f"the {what} {path} is a directory, not a file; {hint}") from None
    except OSError as error:
        raise InputError(
            f"the {what} {path} cannot be read by uid {os.geteuid()}: {error.strerror}; {_way_in()}"
        ) from None


def _way_in() -> str:
    in_image = "let that user read it, or start the container as root, which reads it and then gives up root"
    return in_image if KIND_VARIABLE in os.environ else "check its owner and mode"


def with_token_file(connection: Connection, path: Path) -> Connection:
    file = TokenFile(lambda: read_file(path, "token file"))
    return replace(connection, authorization=file.authorization, renew=file.renew)


def from_kubeconfig(paths: Sequence[Path], context_name: str | None, logs_in: bool = True) -> Connection:
    """Unless it `logs_in`, it only tells which cluster is meant, and runs no credential plugin."""
    present = [path for path in paths if path.exists()] if len(paths) > 1 else paths
    described = "the kubeconfig " + ", ".join(map(str, present or paths))
    try:
        files = {path: yaml.load(read_file(path, "kubeconfig"), yaml.CSafeLoader) for path in present or paths}
        return _connect({path: config for path, config in files.items() if config}, context_name, described, logs_in)
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError):
        # The parser's own message could quote a credential.
        raise InputError(f"{described} is not a valid kubeconfig; try `kubectl config view` on it") from None


def _connect(files: dict[Path, Json], context_name: str | None, described: str, logs_in: bool) -> Connection:
    def find(section: str, name: str) -> _Entry:
        entries: dict[str, _Entry] = {}
        for path, config in files.items():
            for entry in config.get(f"{section}s") or ():
                entries.setdefault(str(entry["name"]), _Entry(entry[section] or {}, path))
        if str(name) not in entries:
            raise InputError(f"{described} has no {section} {name!r}; {suggestion(str(name), entries)}")
        return entries[str(name)]

    current = (config.get("current-context") for config in files.values())
    context_name = context_name or next(filter(None, current), None)
    if not context_name:
        raise InputError(f"{described} has no current context; name one with --context")
    context = find("context", context_name)
    cluster = find("cluster", context.settings["cluster"])
    name = context.settings.get("user")
    user = find("user", name) if name and logs_in else _Entry({}, context.file)
    if not cluster.settings.get("server"):
        raise InputError(f"{described} gives no server for the context {context_name!r}")
    connection = Connection(
        server=cluster.settings["server"].rstrip("/"),
        authority=cluster.content("certificate-authority"),
        verify=not cluster.settings.get("insecure-skip-tls-verify"),
        server_name=cluster.settings.get("tls-server-name"),
        proxy=cluster.settings.get("proxy-url"),
        certificate=user.content("client-certificate"),
        key=user.content("client-key"),
        act_as=user.settings.get("as"),
        act_as_groups=tuple(user.settings.get("as-groups") or ()),
        act_as_uid=user.settings.get("as-uid"),
        act_as_extra=user.settings.get("as-user-extra") or {},
        context=str(context_name),
    )
    if token_file := user.settings.get("tokenFile"):
        return with_token_file(connection, user.file.parent / token_file)
    if token := user.settings.get("token"):
        return replace(connection, authorization=lambda: f"Bearer {token}".strip())
    if settings := user.settings.get("exec"):
        described_cluster = connection.as_kubeconfig()["clusters"][0]["cluster"]
        extensions = cluster.settings.get("extensions") or []
        issue = partial(run_plugin, settings, described_cluster, extensions, user.file.parent)
        return _with_login(connection, IssuedLogin(f"the credential plugin {settings.get('command')}", issue))
    if settings := user.settings.get("auth-provider"):
        issue_token = AuthProvider(settings, user.file.parent).issue
        return _with_login(connection, IssuedLogin(f"the auth-provider of {described}", issue_token))
    return connection


def _with_login(connection: Connection, login: IssuedLogin) -> Connection:
    if "clientCertificateData" in login.issued:
        certificate, key = (login.issued[each].encode() for each in ("clientCertificateData", "clientKeyData"))
        connection = replace(connection, certificate=certificate, key=key)
    if not login.issued.get("token"):
        return connection
    return replace(connection, authorization=login.authorization, renew=login.renew)
