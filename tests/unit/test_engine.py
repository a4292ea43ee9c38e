from hypothesis import given
from hypothesis import strategies as st

from krkn_plugins.model.verdicts import Phase, Result, Verdict
from krkn_plugins.workflow import engine


@given(st.data(), st.integers(1, 8), st.integers(0, 3))
def test_any_graph_ends_in_order_and_within_its_cap(data, size, cap):
    names = [f"s{index}" for index in range(size)]
    needs = {name: frozenset(each for each in names[:i] if data.draw(st.booleans())) for i, name in enumerate(names)}
    state, event = engine.initial_state(needs, cap), engine.Began()
    started, running, verdicts = [], [], {}

    while True:
        state, commands = engine.step(state, event)
        for name in (each.name for each in commands if isinstance(each, engine.StartStep)):
            assert name not in started
            assert needs[name] <= verdicts.keys()
            assert Verdict.FAILED not in verdicts.values()
            started.append(name)
            running.append(name)
        assert len(running) <= (cap or size)
        assert state.phase.ended == (not running)
        if state.phase.ended:
            break
        name = running.pop(data.draw(st.integers(0, len(running) - 1)))
        verdicts[name] = data.draw(st.sampled_from([Verdict.PASSED, Verdict.SKIPPED, Verdict.FAILED]))
        event = engine.StepEnded(name, Result(verdicts[name], ""))

    failed = Verdict.FAILED in verdicts.values()
    assert state.phase is (Phase.FAILED if failed else Phase.COMPLETED)
    assert failed or sorted(started) == names
