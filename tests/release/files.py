"""Reads the golden files, and compares with them."""

import json
from pathlib import Path

GOLDEN = Path(__file__).with_name("golden")


def read_json(name):
    return json.loads((GOLDEN / name).read_bytes())


def read_lines(name):
    return (GOLDEN / name).read_text(encoding="utf-8").splitlines()


def read_sections(name):
    """The lines by owner. A heading such as `[a, b]` names all the owners of the lines below it."""
    sections, owners = {}, []
    for line in filter(None, read_lines(name)):
        if line.startswith("["):
            owners = [sections.setdefault(each, set()) for each in line[1:-1].split(", ")]
        else:
            for owner in owners:
                owner.add(line)
    return sections


def without_additions(current, released):
    """`current` with only the keys that `released` has, at any depth."""
    if isinstance(current, dict) and isinstance(released, dict):
        return {key: without_additions(current[key], released[key]) for key in released if key in current}
    if isinstance(current, list) and isinstance(released, list) and len(current) == len(released):
        return list(map(without_additions, current, released))
    return current
