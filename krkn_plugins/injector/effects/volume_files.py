"""The files under some paths of a container that lie on the chosen volumes."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath

from krkn_plugins.injector.effect import EffectError
from krkn_plugins.injector.processes import Process

_MOST_LINKS = 40
_MOST_ENTRIES, _MOST_HIT_FILES = 2000, 10_000
# What a program writes while it starts, such as a pid file, says nothing of its work.
_START_SECONDS, _RECENT_SECONDS = 15, 600
# These are memory that processes share. Every JVM keeps its counters in the second.
_SHARED_MEMORY = re.compile(r"^/dev/shm/|/hsperfdata_[^/]*(/|$)")
_NUMBER_OR_ID = re.compile(r"[0-9a-f][0-9a-f-]{7,}|\d+", re.IGNORECASE)


class VolumeFiles:
    def __init__(self, main: Process, paths: Sequence[str], mount_paths: Sequence[str]) -> None:
        """`mount_paths` are all the places at which the container has those volumes."""
        self._main, self._ids = main, _mount_ids(main)
        places = (_resolved(main, each) for each in mount_paths)
        self.mounts = {self._ids[each] for each in places if each in self._ids}
        """Their ids."""
        self._paths = [_resolved(main, each) for each in paths]
        self._hit: set[str] = set()
        self._above_a_hit: set[PurePosixPath] = set()
        self._was_cut_off = False
        """Whether a path had too many entries to look at them all."""
        self._prefixes = tuple(f"{str(each).rstrip('/')}/" for each in self._paths)
        for given, path in zip(paths, self._paths, strict=True):
            if not self._is_on_a_volume(path):
                raise EffectError(f"{given} leads to {path}, which is not on the chosen volume")

    def is_under_a_path(self, file: str) -> bool:
        return f"{file.removesuffix(' (deleted)')}/".startswith(self._prefixes)

    def out_of_reach(self, process: Process, only_writes: bool = False) -> set[str]:
        """The ways in which it uses them with no system call for each read or write."""
        ways, is_asynchronous = set(), False
        for line in process.read("maps").splitlines():
            _, rights, *_, file = line.split(maxsplit=5)
            if self._holds(file) and (not only_writes or (rights[1], rights[3]) == ("w", "s")):
                ways.add("files that it has mapped into memory")
            is_asynchronous = is_asynchronous or "[io_uring]" in file or "[aio]" in file
        if is_asynchronous and any(map(self._holds, _open_files(process))):
            ways.add("asynchronous I/O")
        return ways

    def note_hit(self, file: str) -> None:
        """It also accounts for the changes of the folders above it, as when that file was made."""
        path = file.removesuffix(" (deleted)")
        if (series := _series_of(path)) not in self._hit and len(self._hit) < _MOST_HIT_FILES:
            self._hit.add(series)
            self._above_a_hit.update(PurePosixPath(path).parents)

    def missed_work(self) -> str:
        """Why the hits may not stand for all of the app's writes. Empty if they do."""
        if file := self.changed_with_no_hit():
            return f"{str(file)!r} was changed at another time and had no hit"
        return f"only the first {_MOST_ENTRIES:,} files were checked for other writes" if self._was_cut_off else ""

    def changed_with_no_hit(self) -> PurePosixPath | None:
        """A file or folder that shows work which the fault did not meet."""
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - self._main.started / os.sysconf("SC_CLK_TCK")
        since = time.time() - min(age - _START_SECONDS, _RECENT_SECONDS)
        changed = [path for top in self._paths for path, at in self._change_times(top) if at > since]
        # A file says more than its folder, which comes before it.
        unhit = (each for each in reversed(changed) if each not in self._above_a_hit)
        return next((each for each in unhit if _series_of(str(each)) not in self._hit), None)

    def _change_times(self, top: PurePosixPath) -> Iterator[tuple[PurePosixPath, float]]:
        left = [top]
        for path in islice(left, _MOST_ENTRIES):
            file = Path(f"/proc/{self._main.pid}/root{path}")
            with suppress(OSError):
                if self._holds(str(path)) and not file.is_symlink():
                    yield path, file.stat().st_mtime
                    with os.scandir(file) as entries:
                        left += (path / each.name for each in islice(entries, _MOST_ENTRIES + 1 - len(left)))
        self._was_cut_off |= len(left) > _MOST_ENTRIES

    def _holds(self, file: str) -> bool:
        if not self.is_under_a_path(file) or _SHARED_MEMORY.search(file):
            return False
        return self._is_on_a_volume(PurePosixPath(file))

    def _is_on_a_volume(self, path: PurePosixPath) -> bool:
        innermost = next((self._ids[each] for each in (path, *path.parents) if each in self._ids), None)
        return innermost in self.mounts


def _series_of(file: str) -> str:
    """The same code writes the files of a folder that differ only in a number, an id or the ending .tmp."""
    folder, _, name = file.rpartition("/")
    return f"{folder}/{_NUMBER_OR_ID.sub('0', name.removesuffix('.tmp'))}"


def _open_files(process: Process) -> Iterator[str]:
    with suppress(OSError):  # The process has ended.
        for link in Path(f"/proc/{process.pid}/fd").iterdir():
            with suppress(OSError):
                yield str(link.readlink())


def _resolved(process: Process, path: str) -> PurePosixPath:
    """As the process would, to which a link such as /var/run means another place than to the injector."""
    done, left, links = PurePosixPath("/"), list(PurePosixPath(path).parts), 0
    while left:
        part = left.pop(0)
        done = done.parent if part == ".." else done / part
        if not done.name:
            continue
        with suppress(OSError):  # It is no link, or is not there yet.
            left[:0] = Path(f"/proc/{process.pid}/root{done}").readlink().parts
            done, links = done.parent, links + 1
        if links > _MOST_LINKS:
            raise EffectError(f"{path} leads through too many links")
    return done


def _mount_ids(process: Process) -> dict[PurePosixPath, str]:
    """By their places. Of two at one place, the later hides the earlier."""
    found = {}
    for line in process.read("mountinfo").splitlines():
        number, _, _, _, escaped, *_ = line.split(" ")
        found[PurePosixPath(re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), escaped))] = number
    return found
