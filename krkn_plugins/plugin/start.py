"""What `run.sh` starts."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from krkn_plugins.model.collector import collect_rarely
from krkn_plugins.model.image import KIND_VARIABLE, score_line, tag_of
from krkn_plugins.plugin.privileges import drop_root

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main() -> None:
    scored = threading.Event()
    try:
        status = _run(scored.set)
    finally:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        # Without the line, krknctl would show a score of 100. A step's runner reads events instead.
        if not (scored.is_set() or os.environ.get("STEP_RUN_ID")):
            with suppress(OSError):
                print(score_line(tag_of(os.environ.get(KIND_VARIABLE, "base")), passed=0, total=1), flush=True)
    from krkn_plugins.report.output_queue import exit_with

    exit_with(status)


def _run(on_scored: Callable[[], object]) -> int:
    # PID 1 drops a signal that it has no handler for, and would go on to inject after being told to stop.
    for number in _SIGNALS:
        signal.signal(number, lambda *_: sys.exit("CANCELLATION_CLEANUP outcome=complete detail=nothing had started"))
    if sys.argv[1:]:  # An ignored argument could be a `--dry-run`.
        print("this image takes variables, not arguments: write -e DRY_RUN=true, not --dry-run", file=sys.stderr)
        return 2
    drop_root(os.environ)
    collect_rarely()
    from krkn_plugins.plugin.image_run import run_image

    return run_image(os.environ, on_scored)


if __name__ == "__main__":
    main()
