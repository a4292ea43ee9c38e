import pytest

from tests.memory.documents import killing


@pytest.mark.parametrize(("recovery", "kills"), [(0, 3), (12, 3), (20, 2), (40, 1)])
def test_no_repeat_starts_once_its_time_is_over(world, recovery, kills):
    world.deploy(ready_after=recovery)

    effects = world.run(killing(repeatEvery="10s", repeatFor="30s")).ends("passed").effects

    assert len(effects) == kills
    assert effects[-1].at - effects[0].at < 30
