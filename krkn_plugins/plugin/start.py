"""What `run.sh` starts."""

import os
import signal
import sys

from krkn_plugins.model.collector import collect_rarely
from krkn_plugins.plugin.privileges import drop_root


def main() -> None:
    # PID 1 drops a signal that it has no handler for, and would go on to inject after being told to stop.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit("CANCELLATION_CLEANUP outcome=complete detail=nothing had started"))
    drop_root(os.environ)
    collect_rarely()

    from krkn_plugins.plugin.image_run import run_image
    from krkn_plugins.report.output_queue import exit_with

    status = run_image(os.environ)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    exit_with(status)


if __name__ == "__main__":
    main()
