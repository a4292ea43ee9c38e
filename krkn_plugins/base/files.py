"""Reads a file that a user has named, which may be of any size, or endless."""

from pathlib import Path

from krkn_plugins.model.errors import InputError


def read_at_most(path: Path, mebibytes: int) -> bytes:
    """Raises OSError as `open` does."""
    with path.open("rb") as file:
        content = file.read(mebibytes * 2**20 + 1)
    if len(content) > mebibytes * 2**20:
        raise InputError(f"{path}: is larger than the limit of {mebibytes} MiB")
    return content
