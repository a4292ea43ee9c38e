"""A process that burns CPU or holds memory when it is told to, and exits as soon as its connection closes.

It is run as a script, also inside an app's container, which pays for its memory. So it imports only modules that are
built in or compiled. It has threads and no children, so however it ends, it leaves nothing for PID 1 to collect.
"""

import _socket
import _thread
import mmap
import os
import sys
import time
import zlib

CONNECTED = "connected"
BLOCK = 2**21
_PERIOD_SECONDS = 0.1


def node_spare_bytes(reserve: float) -> int:
    """What the node has available beyond that share of its memory. It is negative if it has less."""
    with open("/proc/meminfo", "rb") as lines:  # noqa: PTH123
        kilobytes = {line.split(b":")[0]: int(line.split()[1]) for line in lines}
    return int(1024 * (kilobytes[b"MemAvailable"] - reserve * kilobytes[b"MemTotal"]))


def _burn(share: float) -> None:
    # Pages that are never written take no memory, and zlib lets the other threads run while it reads them.
    zeros = mmap.mmap(-1, BLOCK, mmap.MAP_PRIVATE, mmap.PROT_READ)
    while True:
        period_ends, enough = time.monotonic() + _PERIOD_SECONDS, time.thread_time() + share * _PERIOD_SECONDS
        while time.thread_time() < enough:
            zlib.adler32(zeros)
        time.sleep(max(0, period_ends - time.monotonic()))


def _hold(connection: _socket.socket, size: int, reserve: float, block: int) -> None:
    """It looks at the node before each block, since other workers and pods take from the same memory."""
    blocks: list[mmap.mmap] = []
    held, has_said_so = 0, False
    while True:
        spare = node_spare_bytes(reserve)
        if spare < 0 and blocks:
            held -= len(blocks.pop())
        elif held < size and spare > block:
            blocks.append(mmap.mmap(-1, min(block, size - held), mmap.MAP_PRIVATE | mmap.MAP_POPULATE))
            held += len(blocks[-1])
        elif held >= size and not has_said_so:
            connection.send(b"held")
            has_said_so = True
        else:
            time.sleep(_PERIOD_SECONDS)


def _work(connection: _socket.socket, order: str, values: list[str]) -> None:
    try:
        if order == "burn":
            _burn(float(values[0]))
        else:
            _hold(connection, int(values[0]), float(values[1]), int(values[2]))
    finally:
        # A stress that has lost a thread must not pass for a whole one.
        os._exit(1)


def _set_oom_score(score: str) -> None:
    try:
        with open("/proc/self/oom_score_adj", "wb", buffering=0) as file:  # noqa: PTH123
            file.write(score.encode())
    except OSError:
        return  # A sandbox may have no such score.


def _introduce(connection: _socket.socket, cgroups: str) -> None:
    """Hands over the folder of the cgroups, since only a process in the container is sure to reach it."""
    try:
        folder = os.open(cgroups, os.O_RDONLY | os.O_DIRECTORY)
        attached = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, folder.to_bytes(4, sys.byteorder))]
    except OSError:
        attached = []
    with open("/proc/self/cgroup", "rb") as membership:  # noqa: PTH123
        connection.sendmsg([membership.read()], attached)


def main(name: str, seconds: str, cgroups: str = "/sys/fs/cgroup") -> None:
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    connection.settimeout(float(seconds))
    connection.connect(f"\0{name}")
    _introduce(connection, cgroups)
    print(CONNECTED, flush=True)
    try:
        while message := connection.recv(256):
            order, number, *values = message.decode().split()
            if order == "end-after":
                connection.settimeout(float(number))
            elif order == "oom-score":
                _set_oom_score(number)
            else:
                for _ in range(int(number)):
                    _thread.start_new_thread(_work, (connection, order, values))
    finally:
        os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
