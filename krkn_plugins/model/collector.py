"""Tunes Python's garbage collector, for a process that is this program's own."""

import gc


def collect_rarely() -> None:
    """Imports and long lists make many objects and hardly a cycle, so the default pace is time lost.

    Each connection of a load leaves a cycle, so any rarer pace would let memory grow for minutes.
    """
    gc.set_threshold(20_000, 3, 3)
