"""The libraries that a plain install leaves out."""

import json
import shlex
from importlib.metadata import distributions
from importlib.util import find_spec

from krkn_plugins.model.errors import InputError

EXTRAS = {
    "clients": ("aio_pika", "aiomysql", "asyncpg", "grpc", "grpc_health", "grpc_reflection", "nats", "redis"),
    "controller": ("kopf",),
    "krkn": ("krkn_lib",),
}
"""The modules of each."""


def require_extra(extra: str, needed_by: str, advice: str = "") -> None:
    if not all(map(find_spec, EXTRAS[extra])):
        problem = f"{needed_by} needs the extra `{extra}`: {_how_to_install(extra)}"
        raise InputError(f"{problem}; {advice}" if advice else problem)


def _how_to_install(extra: str) -> str:
    """This project is not on PyPI, so the command names the place that it was installed from."""
    installed = next(iter(distributions(name="krkn-plugins")), None)
    record = installed.read_text("direct_url.json") if installed else None
    if not record:
        return f"run `pip install '.[{extra}]'` in a checkout of krkn-plugins"
    origin = json.loads(record)
    url = origin["url"]
    if origin.get("dir_info", {}).get("editable"):
        return f"run `pip install --editable {shlex.quote(f'{url}[{extra}]')}`"
    if repository := origin.get("vcs_info"):
        url = f"{repository['vcs']}+{url}@{repository['commit_id']}"
    if folder := origin.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return f"run `pip install {shlex.quote(f'krkn-plugins[{extra}] @ {url}')}`"
