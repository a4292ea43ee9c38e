import gc

from krkn_plugins.model.collector import collect_rarely


def test_cycles_like_those_of_a_loads_connections_do_not_pile_up():
    pace, alive, most = gc.get_threshold(), set(), 0

    class Connection:
        def __init__(self):
            self.transport = self
            alive.add(id(self))

        def __del__(self):
            alive.discard(id(self))

    collect_rarely()
    try:
        for _ in range(200_000):
            Connection()
            most = max(most, len(alive))
    finally:
        gc.set_threshold(*pace)

    assert most < 30_000
