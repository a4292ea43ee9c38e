"""The logins that Docker and Podman have stored."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from docker import auth
from docker.errors import DockerException

from krkn_plugins.base.files import read_at_most
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Json


def stored_login(registry: str, docker_config: Json | None = None, repository: str = "") -> dict[str, str]:
    """As a Docker engine takes it: `username` and `password`, or `identitytoken`. Empty if there is none.

    The first is taken of `docker_config`, REGISTRY_AUTH_FILE, Docker's own with its helpers, and Podman's own.
    """
    try:
        for config in _configs(docker_config):
            # The library takes the keys that it knows out of what it is given.
            own = config and dict(config)
            if own and own.get("auths"):
                own["auths"] = _for_repository(own["auths"], f"{registry}/{repository}")
            stored = auth.load_config(config_dict=own).resolve_authconfig(registry) or {}
            login = {key.lower(): value for key, value in stored.items() if value}
            if "identitytoken" in login or login.keys() >= {"username", "password"}:
                return login | {"serveraddress": login.get("serveraddress", registry)}
    except (DockerException, ValueError, TypeError):
        raise ChaosError(f"the stored login for {registry} cannot be read") from None
    return {}


def _configs(given: Json | None) -> Iterator[Json | None]:
    """None stands for Docker's own."""
    runtime, home = os.environ.get("XDG_RUNTIME_DIR"), os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    podmans = f"{runtime}/containers/auth.json" if runtime else f"/run/containers/{os.getuid()}/auth.json"
    yield from filter(None, (given, _read(os.environ.get("REGISTRY_AUTH_FILE"))))
    yield None
    yield from filter(None, map(_read, (podmans, f"{home}/containers/auth.json")))


def _for_repository(logins: Json, image: str) -> Json:
    """Podman keeps logins for parts of a registry. The closest to the image stands for the whole."""
    fitting = (key for key in logins if "://" in key or "/" not in key or f"{image}/".startswith(f"{key.rstrip('/')}/"))
    found: Json = {}
    for key in sorted(fitting, key=lambda key: -len(key) * ("://" not in key)):
        found.setdefault(key if "://" in key else key.partition("/")[0], logins[key])
    return found


def _read(path: str | None) -> Json | None:
    try:
        return dict(json.loads(read_at_most(Path(path), mebibytes=16).strip() or "{}")) if path else None
    except OSError:
        return None
