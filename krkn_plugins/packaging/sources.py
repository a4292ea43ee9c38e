"""What goes into the images: this package, and the installed packages that add kinds and the like to it."""

import re
from collections.abc import Iterable, Mapping
from hashlib import sha256
from importlib import import_module
from importlib.metadata import Distribution, PackageNotFoundError, distribution, entry_points
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from krkn_plugins import installed_kinds
from krkn_plugins.documents import middlewares
from krkn_plugins.documents.catalog import find_kind
from krkn_plugins.injector import effect
from krkn_plugins.load import client
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.image import AUDIT_KIND, CLIENTS_LABEL
from krkn_plugins.model.release import VERSION, VERSION_LABEL

Files = dict[str, Path | bytes]

SOURCE_LABEL = "krkn-plugins.source"
_PACKAGE = Path(__file__).parent.parent
_CONTEXT = Path(__file__).parent / "context"
_GROUPS = tuple(each.ENTRY_POINT_GROUP for each in (installed_kinds, middlewares, effect, client))
_EXTENSIONS = "build/extensions"


def default_base() -> str:
    return str(re.findall(r"(?m)^ARG BASE=(\S+)", (_CONTEXT / "Containerfile").read_text())[0])


def base_context() -> Files:
    """Laid out as the repository is, from the installed package."""
    files: Files = {name: _CONTEXT / name for name in ("Containerfile", "run.sh")}
    files |= _files_of(_PACKAGE, "")
    added = [each for group in _GROUPS for each in entry_points(group=group) if each.dist]
    for name in dict.fromkeys(each.module.partition(".")[0] for each in added):
        top = import_module(name)
        for path in getattr(top, "__path__", [top.__file__]):
            files |= _files_of(Path(path), f"{_EXTENSIONS}/")
        # Written anew, since an editable install's own record points outside the image.
        record, own = f"{_EXTENSIONS}/{name}-0.dist-info", [each for each in added if each.module.split(".")[0] == name]
        points = (f"[{each.group}]\n{each.name} = {each.value}\n" for each in own)
        files[f"{record}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: 0\n".encode()
        files[f"{record}/entry_points.txt"] = "".join(points).encode()
    pins = _with_requirements((_CONTEXT / "image.txt").read_text(), (each.dist for each in added if each.dist))
    return files | {"requirements/image.txt": pins.encode()}


def controller_context() -> Files:
    files = base_context()
    start = f'LABEL {VERSION_LABEL}={VERSION}\nUSER 1001\nENTRYPOINT ["krkn-plugins", "controller"]\n'.encode()
    more = {"Containerfile": start, "requirements/image.txt": (_CONTEXT / "controller.txt").read_bytes()}
    return files | {name: content_of(files[name]) + text for name, text in more.items()}


def clients_context(source: str) -> Files:
    """It has no label of a scenario, so that clients do not offer it as one."""
    files = base_context()
    have = content_of(files["requirements/image.txt"]).decode()
    names = {each.partition("==")[0] for each in have.split()}
    pins = [each for each in (_CONTEXT / "clients.txt").read_text().split() if each.partition("==")[0] not in names]
    labels = f"LABEL {CLIENTS_LABEL}=true {VERSION_LABEL}={VERSION} {SOURCE_LABEL}={source}\n"
    return files | {
        "Containerfile": content_of(files["Containerfile"]) + labels.encode(),
        "requirements/image.txt": (have + "".join(f"{each}\n" for each in pins)).encode(),
    }


def fingerprints(kinds: Iterable[str], files: Mapping[str, Path | bytes], *more: str) -> dict[str, str]:
    """Of all that each kind's image runs. Only the workflow's and the audit's run the other kinds."""
    for_any_kind = {_home_of(each.module) for group in _GROUPS[1:] for each in entry_points(group=group)}
    homes = {_home_of(each.__module__) for each in installed_kinds.all_kinds()} - for_any_kind
    digests = [
        (re.sub(r"-0\.dist-info/", "/", name), name.encode() + sha256(content_of(source)).digest())
        for name, source in sorted(files.items())
    ]

    def fingerprint(kind: str) -> str:
        own = None if kind == AUDIT_KIND else find_kind(kind)
        unused = tuple(homes - {_home_of(each.__module__) for each in own.__mro__}) if own else ()
        used = (digest for name, digest in digests if not name.startswith(unused))
        return sha256(repr(more).encode() + b"".join(used)).hexdigest()

    return {kind: fingerprint(kind) for kind in kinds}


def content_of(source: Path | bytes) -> bytes:
    return source.read_bytes() if isinstance(source, Path) else source


def _home_of(module: str) -> str:
    """A built-in kind is its file, and another package's is that whole package."""
    top = module.partition(".")[0]
    return f"{module.replace('.', '/')}.py" if top == _PACKAGE.name else f"{_EXTENSIONS}/{top}/"


def _files_of(root: Path, prefix: str) -> Files:
    paths = sorted(root.rglob("*")) if root.is_dir() else [root]
    kept = (path for path in paths if path.is_file() and "__pycache__" not in path.parts)
    return {f"{prefix}{path.relative_to(root.parent)}": path for path in kept}


def _with_requirements(pins: str, packages: Iterable[Distribution]) -> str:
    """Adds what the packages need, at the releases that are installed here."""
    known = {"krkn-plugins", *(canonicalize_name(Requirement(line).name) for line in pins.splitlines())}
    pending = [(each, set[str]()) for each in packages]
    while pending:
        package, extras = pending.pop()
        for needed in map(Requirement, package.requires or ()):
            applies = not needed.marker or any(needed.marker.evaluate({"extra": each}) for each in ("", *extras))
            if applies and (name := canonicalize_name(needed.name)) not in known:
                try:
                    found = distribution(name)
                except PackageNotFoundError:
                    raise ChaosError(f"{package.name} needs {name}, which is not installed here") from None
                known.add(name)
                pins += f"{name}=={found.version}\n"
                pending.append((found, needed.extras))
    return pins
