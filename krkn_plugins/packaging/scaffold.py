"""Writes the package of a new kind."""

import keyword
import re
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from krkn_plugins.authoring import public
from krkn_plugins.documents.catalog import image_kinds
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.image import tag_of
from krkn_plugins.model.release import VERSION
from krkn_plugins.model.words import folded, kebab, snake

_OTHER_DOCUMENTS = ("ChaosExperiment", "BlastRadiusPolicy", "RunOptions", "List", "Workflow", "Image")
_USED_BY_THE_FILES = ("Field", "Random", "Path", "Plugins", "Lib", "KindContract")
# The Krkn engine refuses a second plugin for any of its own scenario types.
_KRKNS_OWN = (
    *("ApplicationOutages", "ClusterShutDown", "Container", "Hog", "HttpLoad", "IngressNode", "Managedcluster"),
    *("NetworkChaos", "NetworkChaosNg", "Node", "PodDisruption", "PodNetwork", "Pvc", "ServiceDisruption"),
    *("ServiceHijacking", "StorageThrottle", "SynFlood", "Time", "ZoneOutages"),
)


def class_name_for(given: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z][A-Za-z0-9]*)*", given) or len(given) > 50:
        raise InputError(f"{given!r} cannot name a kind: write up to 50 letters and digits, such as NodeKill")
    kind = given if given[0].isupper() and given.isalnum() else "".join(map(str.capitalize, kebab(given).split("-")))
    offered = [name for name in dir(public) if not name.startswith("_")]
    taken = (*image_kinds(), *_OTHER_DOCUMENTS, *_USED_BY_THE_FILES, *_KRKNS_OWN, *offered)
    if folded(kind) in map(folded, taken) or keyword.iskeyword(kind):
        raise InputError(f"the name {kind} is taken; choose another")
    return kind


def write_package(kind: str, folder: Path) -> list[Path]:
    tag, module = tag_of(kind), snake(kind)
    layout = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        "kind.py": f"krkn_{module}/__init__.py",
        "example.yaml": f"examples/{tag}.yaml",
        "test.py": f"tests/test_{module}.py",
    }
    templates = Environment(loader=PackageLoader(__package__), undefined=StrictUndefined, keep_trailing_newline=True)
    try:
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty; name another with --directory")
        for template, name in layout.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            text = templates.get_template(f"{template}.j2").render(kind=kind, tag=tag, module=module, version=VERSION)
            (folder / name).write_text(text)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    return [folder / name for name in layout.values()]
