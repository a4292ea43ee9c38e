"""Runs in an image's build, on the standard library alone: installs the libraries, and zips the rarely used ones."""

import ensurepip
import os
import py_compile
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

# Python imports from the zip, so they all still work. No fault waits for them, but for the few models of krkn_lib
# that each start loads: those take under 2 ms longer so, and unpacked it would add over 1 MB to the image.
_RARELY_USED = """
    cffi charset_normalizer docker idna jinja2 jsonpath junitparser krkn_lib markdown_it mdurl packaging
    prometheus_client prompt_toolkit pycparser pygments pyrsistent requests rich typer tzdata wcwidth websocket
"""
_ONLY_FOR_DEVELOPERS = (".c", ".cc", ".h", ".pxd", ".pxi", ".pyi", ".pyx")
# These only speed up what no run does, and their packages have the same code in Python.
_UNUSED_MACHINE_CODE = ("charset_normalizer/*.so", "frozenlist/*.so", "wcwidth/*.so", "aiohttp/_websocket/*.so")
# Hundreds of modules, of which a run loads one at most. They stay as source.
_NOT_WORTH_COMPILING = "pygments/lexers/[a-z]*.py"
_PIPS = 2


def install(requirements: Path, libraries: Path, pool: Executor) -> None:
    """pip uses one core, so each of several takes a share of the pins."""
    pins = requirements.read_text().split()
    libraries.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=libraries.parent) as temporary:
        shares = {Path(temporary, str(number)): pins[number::_PIPS] for number in range(_PIPS)}
        if status := max(pool.map(_pip_install, shares, shares.values())):
            sys.exit(status)  # pip has said why.
        for folder in shares:
            shutil.copytree(folder, libraries, dirs_exist_ok=True, copy_function=os.replace)


def _pip_install(target: Path, pins: list[str]) -> int:
    """pip runs from the wheel that `venv` would install, since installing it takes longer than its work."""
    folders = (sysconfig.get_config_var("WHEEL_PKG_DIR"), Path(ensurepip.__file__).with_name("_bundled"))
    pip = next(wheel for folder in folders if folder for wheel in sorted(Path(folder).glob("pip-*.whl"), reverse=True))
    quietly = ("--quiet", "--disable-pip-version-check", "--root-user-action=ignore")
    what = ("--no-deps", "--no-compile", "--no-cache-dir", "--target", str(target), *pins)
    return abs(subprocess.run([sys.executable, pip / "pip", "install", *quietly, *what], check=False).returncode)


def pack(libraries: Path, pool: Executor) -> None:
    for_developers = [each for each in _files_in(libraries) if each.suffix in _ONLY_FOR_DEVELOPERS]
    for unused in (*for_developers, *(each for pattern in _UNUSED_MACHINE_CODE for each in libraries.glob(pattern))):
        unused.unlink()
    with TemporaryDirectory(dir=libraries.parent) as temporary:
        packed = Path(temporary)
        for package in (libraries / name for name in _RARELY_USED.split()):
            # Machine code cannot be loaded from a zip.
            if package.is_dir() and not any(each.suffix == ".so" for each in _files_in(package)):
                shutil.move(package, packed)
        to_replace = (each for each in _sources_in(packed) if not each.match(_NOT_WORTH_COMPILING))
        list(pool.map(_replace_with_bytecode, to_replace, chunksize=16))
        compiling = pool.map(_compile, _sources_in(libraries), chunksize=16)
        shutil.make_archive(str(libraries / "rarely-used"), "zip", packed)
        list(compiling)


def _files_in(root: Path) -> list[Path]:
    return [Path(folder, name) for folder, _, names in os.walk(root) for name in names]


def _sources_in(root: Path) -> list[Path]:
    return [each for each in _files_in(root) if each.suffix == ".py"]


def _compile(source: Path, bytecode: str | None = None) -> bool:
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    return bool(py_compile.compile(str(source), bytecode, invalidation_mode=unchecked, quiet=2))


def _replace_with_bytecode(source: Path) -> None:
    if _compile(source, f"{source}c"):
        source.unlink()


if __name__ == "__main__":
    requirements, libraries = map(Path, sys.argv[1:])
    with ProcessPoolExecutor() as pool:
        install(requirements, libraries, pool)
        pack(libraries, pool)
