"""`images build` of every kind, with a filled wheelhouse and nothing in Docker's cache, beside the first release."""

import secrets
import time
from pathlib import Path
from statistics import median

from benchmarks.bench import RELEASED_WHEELS, command_from, source_of
from tests.command import ROOT
from tests.lab.space import OFFLINE, REGISTRY, shell

FIRST_RELEASE = "cf77c7d"
ROUNDS = 3


def build(source: Path, *kinds: str) -> tuple[float, list[str]]:
    """The seconds, and the kinds that were built. A base of its own keeps earlier layers from being reused."""
    base = f"bench-base:{secrets.token_hex(3)}"
    shell("docker", "build", "--tag", base, "-", stdin=f"FROM {OFFLINE[1]}\nENV BENCH={base}\n")
    wheels = OFFLINE[3] if source == ROOT else RELEASED_WHEELS
    flags = ("--repository", f"{REGISTRY}/bench-build", "--base", base, "--wheelhouse", wheels)
    started = time.monotonic()
    built = shell(*command_from(source), "images", "build", *kinds, *flags)
    return time.monotonic() - started, [line.split()[0].rpartition(":")[2] for line in built.splitlines()]


def main() -> None:
    rounds = []
    with source_of(FIRST_RELEASE) as folder:
        for _ in range(ROUNDS):
            before, its_kinds = build(folder)
            (same, _), (every, all_kinds) = build(ROOT, *its_kinds), build(ROOT)
            rounds.append((before, same, every))
    before, same, every = map(median, zip(*rounds, strict=True))
    print(f"images build: the first release's {len(its_kinds)} images took {before:.0f} s")
    print(f"the same kinds now: {same:.0f} s, {same / before:.2f}x (target 0.5x)")
    print(f"all {len(all_kinds)} kinds now: {every:.0f} s, {every / before:.2f}x")
