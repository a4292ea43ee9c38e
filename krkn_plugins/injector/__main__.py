"""`inject ORDER` makes one fault and ends it in time. `lift ORDER` ends it early, or clears up after it."""

import json
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress

from krkn_plugins.injector import filters, shaping, stress
from krkn_plugins.injector.fault import Failure, Fault
from krkn_plugins.injector.kill import Kill
from krkn_plugins.injector.protocol import EXIT_FAILED_BUT_CLEAN, STAMP_VARIABLE, VERSION, Order, State, say

FAULTS: dict[str, type[Fault]] = {
    "container-kill": Kill,
    "network-bandwidth": shaping.Bandwidth,
    "network-delay": shaping.Delay,
    "network-loss": filters.Loss,
    "network-partition": filters.Partition,
    "pod-cpu-stress": stress.Cpu,
    "pod-dns-error": filters.Dns,
    "pod-io-stress": stress.Io,
    "pod-memory-stress": stress.Memory,
}
_CHECK_SECONDS = 0.25
_LIFT_SECONDS = 15


def main(command: str, text: str) -> int:
    given = json.loads(text)
    if given["version"] != VERSION:
        say(State.FAILED, "the image is of another release; build and push it again")
        return EXIT_FAILED_BUT_CLEAN
    order = Order(**given)
    try:
        return (_inject if command == "inject" else _lift)(FAULTS[order.action](order))
    except (Failure, OSError) as error:
        say(State.FAILED, str(error))
        return 1


def _inject(fault: Fault) -> int:
    # An ephemeral container cannot be taken back, and the kubelet may get its image long after the run gave up.
    if not os.environ.get(STAMP_VARIABLE) or time.time() > fault.order.start_by:
        say(State.FAILED, "it started after its time, by the node's clock, and did nothing")
        return EXIT_FAILED_BUT_CLEAN
    signal.signal(signal.SIGTERM, _terminated)
    problem = None
    with socket.socket(socket.AF_UNIX) as door:
        try:
            door.bind(_address(fault))
            door.listen()
            say(State.IN_PLACE, fault.place())
            _hold(fault, door)
        except (Failure, OSError) as error:
            problem = str(error)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        fault.remove()
        say(State.FAILED if problem else State.GONE, problem or "")
    return EXIT_FAILED_BUT_CLEAN if problem else 0


def _hold(fault: Fault, door: socket.socket) -> None:
    """Until the deadline, or until someone knocks. The knock is left waiting, so it ends when the door closes."""
    deadline = time.monotonic() + fault.order.seconds
    while (remaining := deadline - time.monotonic()) > 0:
        fault.check()
        if select.select([door], [], [], min(remaining, _CHECK_SECONDS))[0]:
            return


def _lift(fault: Fault) -> int:
    with socket.socket(socket.AF_UNIX) as knock:
        knock.settimeout(_LIFT_SECONDS)
        try:
            with suppress(ConnectionError):
                knock.connect(_address(fault))
                knock.recv(1)
        finally:
            fault.remove()
    say(State.GONE)
    return 0


def _address(fault: Fault) -> str:
    """An abstract one: the network is all that two containers of a pod are sure to share."""
    return f"\0{fault.order.name}"


def _terminated(_number: int, _frame: object) -> None:
    raise Failure("it was sent SIGTERM")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
