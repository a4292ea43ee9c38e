"""Tunes Python's garbage collector, for a process that is this program's own."""

import gc


def collect_rarely() -> None:
    """Imports and long lists make many objects and hardly a cycle, so the default pace is time lost."""
    gc.set_threshold(150_000, 3, 3)


def collect_for_a_long_run() -> None:
    """Each connection leaves a cycle, and at the rare pace memory would grow for minutes. Python's own pace stays."""
    youngest, *older = gc.get_threshold()
    gc.set_threshold(min(youngest, 20_000), *older)
