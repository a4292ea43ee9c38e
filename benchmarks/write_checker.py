"""A million writes through the run's own path: the lines of their sender, and two reads of all their ids."""

import resource
import time

from pydantic import TypeAdapter

from krkn_plugins.load.writes.checker import Agreement
from krkn_plugins.load.writes.history import Fate, Write, WriteHistory
from krkn_plugins.load.writes.ids import MOST_WRITES, Ids, Tally, new_mark

BATCH, LOST = 250, range(400_000, 410_000)


def main() -> None:
    ids, writes = Ids(new_mark()), TypeAdapter(list[Write])
    markers, history, seconds = Ids(ids.mark, 1), WriteHistory(), 0.0
    for start in range(0, MOST_WRITES, BATCH):
        line = writes.dump_json([Write(each, Fate.ACKNOWLEDGED, each / 1000) for each in range(start, start + BATCH)])
        began = time.perf_counter()
        history.add(writes.validate_json(line))
        seconds += time.perf_counter() - began
    stored = [ids.of(each) for each in range(MOST_WRITES) if each not in LOST]

    began, agreement = time.perf_counter(), Agreement(history)
    for at in (0, 10):
        tally = Tally(markers)
        stored.append(markers.of(at))
        for each in stored:
            tally.add(each)
        agreement.see(tally.as_read(), at)
    seconds += time.perf_counter() - began

    assert agreement.result.lost == list(LOST)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{MOST_WRITES:,} writes: {seconds:.1f} s (target 10), at most {megabytes:.0f} MB (target 300)")
