import pytest

from krkn_plugins.model.judge import judge_tick
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.measurements import EarlyEnd, FaultMeasurement, Measurements, WaveMeasurement
from krkn_plugins.model.objects import Target
from krkn_plugins.model.verdicts import Outcome, TickResult

GONE, REVERTED = {"early_end": EarlyEnd.TARGET_GONE}, {"early_end": EarlyEnd.UNDONE_BY_OTHERS}


def fault(start=100, end=110, **more):
    return FaultMeasurement(Target("Pod", "web", "1"), "loss", Lifetime.TICK, started_at=start, ended_at=end, **more)


def outcome(*faults, **more):
    return judge_tick(Measurements([WaveMeasurement(list(faults), 10, 12, 5)], **more)).outcome.name


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        ([fault(recovered_after=5)], "PASSED"),
        ([fault(recovered_after=5.01)], "FAILED"),
        ([fault(not_recovered="not Ready")], "FAILED"),
        ([fault(recovery_unseen="scaled")], "INCONCLUSIVE"),
        ([fault(end=112)], "PASSED"),
        ([fault(end=112.1)], "FAILED"),
        ([fault(end=105)], "INCONCLUSIVE"),
        ([fault(end=109.9, **REVERTED), fault()], "INCONCLUSIVE"),
        ([fault(end=105, **GONE)], "INCONCLUSIVE"),
        ([fault(end=105.1, **GONE)], "PASSED"),
        ([fault(end=101, **GONE), fault()], "PASSED"),
        ([fault(end=101, **GONE), fault(102, 112)], "INCONCLUSIVE"),
        ([fault(), fault(105, 115)], "PASSED"),
        ([fault(), fault(105.1, 115.1)], "INCONCLUSIVE"),
        ([fault(end=101, **REVERTED), fault(flaw="its injector died")], "FAILED"),
        ([fault(leftover="stays"), fault(flaw="its injector died")], "DIRTY"),
        ([fault(None, None)], "NO_TARGET"),
    ],
)
def test_faults(faults, expected):
    assert outcome(*faults) == expected


def test_a_stop_or_a_breach_hides_no_failure():
    assert outcome(fault(end=101), stopped_by="SIGTERM") == "CUT_SHORT"
    assert outcome(fault(end=101), stopped_by="it", breaches=["errors"]) == "BREACHED"
    assert outcome(fault(not_recovered="not Ready"), stopped_by="it", breaches=["errors"]) == "FAILED"
    assert outcome(fault(end=101, **REVERTED), failed_checks=["not steady"]) == "FAILED"


def test_a_middleware_may_overrule_a_tick_but_hides_no_leftover_or_breach():
    passed = TickResult(Outcome.PASSED, "")

    assert outcome(fault(), overruled=TickResult(Outcome.FAILED, "")) == "FAILED"
    assert outcome(fault(not_recovered="not Ready"), overruled=passed) == "PASSED"
    assert outcome(fault(leftover="stays"), overruled=passed) == "DIRTY"
    assert outcome(fault(), breaches=["errors"], overruled=passed) == "BREACHED"
