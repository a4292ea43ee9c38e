"""Gives up root. It runs before any library is loaded."""

import os
import tempfile
from collections.abc import MutableMapping
from contextlib import suppress
from pathlib import Path

from krkn_plugins.model.image import DOCKER_SOCKET, IMAGE_KUBECONFIG, IMAGE_MOUNTS, IMAGE_UID

_LARGEST_FILE = 16 * 1024 * 1024


def drop_root(environment: MutableMapping[str, str]) -> None:
    """Mounted files are often mode 0600 and someone else's, so they are read first and copied after."""
    if os.geteuid() != 0:
        return
    paths = {name: environment.get(name) for name in ("KRKN_KUBE_CONFIG", "DOCUMENT_PATH")}
    paths["KUBECONFIG"] = environment.get("KUBECONFIG") or IMAGE_KUBECONFIG
    paths |= {name: environment.get(name) or path for name, path in IMAGE_MOUNTS.items()}
    contents = {}
    for name, path in paths.items():
        # What cannot be read is reported later, by the code that needs it.
        with suppress(OSError), Path(path or "").open("rb") as file:
            contents[name] = file.read(_LARGEST_FILE)
    socket = Path(DOCKER_SOCKET)
    os.setgroups([socket.stat().st_gid] if socket.exists() else [])
    os.setgid(IMAGE_UID)
    os.setuid(IMAGE_UID)
    for name, content in contents.items():
        original = Path(str(paths[name]))
        if not os.access(original, os.R_OK):
            copy = Path(tempfile.mkdtemp(prefix="krkn-plugins-"), original.name)
            copy.write_bytes(content)
            environment[name] = str(copy)
