"""ptrace, which is the only way to stop or kill PID 1 from inside its pod."""

import ctypes
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from krkn_plugins.injector.effect import EffectError
from krkn_plugins.injector.processes import Process, is_being_started, members_of, process_with

SEIZE, INTERRUPT, DETACH = 0x4206, 0x4207, 17
KILL_ON_EXIT = 0x100000
ALL_THREADS = 0x40000000

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long] * 4


def ptrace(request: int, thread: int, data: int = 0, address: int = 0) -> None:
    if _libc.ptrace(request, thread, address, data) == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def require_traceable_members(container_id: str) -> None:
    for process in members_of(container_id):
        if not is_being_started(process.pid):
            with suppress(FileNotFoundError, ProcessLookupError):  # A short-lived child.
                require_traceable(process)


def require_traceable(process: Process) -> None:
    """By attaching, which stops nothing. The kernel lets go when the thread that did so ends."""
    if _is_traced(process):
        raise EffectError(f"its process {process.pid} is being traced already")
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(ptrace, SEIZE, process.pid).result()
    except PermissionError:
        if not (now := process_with(process.pid)) or not now.live:  # One that has just ended refuses too.
            raise ProcessLookupError from None
        raise EffectError(f"its process {process.pid} may not be traced: {_why_refused()}") from None
    deadline = time.monotonic() + 5
    while _is_traced(process) and time.monotonic() < deadline:
        time.sleep(0.001)


def _is_traced(process: Process) -> bool:
    return process.field("status", "TracerPid") != "0"


def _why_refused() -> str:
    setting = Path("/proc/sys/kernel/yama/ptrace_scope")
    scope = int(setting.read_text()) if setting.exists() else 0
    if scope == 3:
        return "the node's kernel.yama.ptrace_scope is 3, which forbids that altogether"
    needs = f"the node's kernel.yama.ptrace_scope is {scope}" if scope else "its user, group or profile is another"
    return f"{needs}, so the injector needs SYS_PTRACE; lift the namespace's Pod Security level"
