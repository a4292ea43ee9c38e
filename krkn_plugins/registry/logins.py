"""The logins that Docker and Podman have stored."""

import json
import os
from pathlib import Path

from docker import auth
from docker.errors import DockerException

from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Json


def stored_login(registry: str, docker_config: Json | None = None) -> dict[str, str]:
    """As a Docker engine takes it: `username` and `password`, or `identitytoken`. Empty if there is none.

    The first is taken of `docker_config`, REGISTRY_AUTH_FILE, Docker's own with its helpers, and Podman's own.
    """
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    podmans = f"{runtime}/containers/auth.json" if runtime else f"/run/containers/{os.getuid()}/auth.json"
    try:
        before, after = (docker_config, _read(os.environ.get("REGISTRY_AUTH_FILE"))), _read(podmans)
        for config in (*filter(None, before), None, *filter(None, [after])):
            # The library takes the keys that it knows out of what it is given.
            stored = auth.load_config(config_dict=config and dict(config)).resolve_authconfig(registry) or {}
            login = {key.lower(): value for key, value in stored.items() if value}
            if "identitytoken" in login or login.keys() >= {"username", "password"}:
                return login | {"serveraddress": login.get("serveraddress", registry)}
    except (DockerException, ValueError, TypeError):
        raise ChaosError(f"the stored login for {registry} cannot be read") from None
    return {}


def _read(path: str | None) -> Json | None:
    try:
        return dict(json.loads(Path(path).read_bytes())) if path else None
    except OSError:
        return None
