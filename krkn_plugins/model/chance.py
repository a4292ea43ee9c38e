"""Random choices that a seed repeats."""

from random import Random
from unicodedata import normalize


def stream(seed: int, *names: object) -> Random:
    # Editors store an accent in either of two forms, and the name is the same to its reader.
    return Random(normalize("NFC", "/".join(map(str, (seed, *names)))))
