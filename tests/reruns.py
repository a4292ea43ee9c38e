"""Runs the tests side by side, and then runs again, alone, the few failures that `tests/timing.py` may forgive.

pytest-rerunfailures repeats a test at once in its worker, where the other workers would starve it again.
"""

import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

REASON = "may run again because"
"""The property of a failure's report that lets its test run again."""
RECORD = Path("build/reruns.log")
MOST_RUN_AGAIN = 4
# Lab tests mostly wait, so more of them than cores can run at once.
SIDE_BY_SIDE = ("--numprocesses", "4", "--dist", "worksteal")


class Results:
    """A plugin, which hears of one pass."""

    def __init__(self):
        self.failures = []
        self.passed = set()
        self.was_cut_short = False

    def pytest_collectreport(self, report):
        if report.failed:
            self.failures.append(report)

    def pytest_runtest_logreport(self, report):
        if report.failed:
            self.failures.append(report)
        elif report.passed and report.when == "call":
            self.passed.add(report.nodeid)

    def pytest_sessionfinish(self, session):
        self.was_cut_short = bool(session.shouldfail or session.shouldstop)

    @property
    def may_run_again(self):
        is_few = 0 < len(self.failures) <= MOST_RUN_AGAIN
        return is_few and all(map(reason_of, self.failures)) and not self.was_cut_short


def reason_of(report):
    return dict(getattr(report, "user_properties", ())).get(REASON)


def record(text):
    RECORD.parent.mkdir(exist_ok=True)
    with RECORD.open("a") as file:
        print(f"== {datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC {text}", file=file)


def run_again(failures):
    for each in failures:
        record(f"{each.nodeid} failed, and is run again because {reason_of(each)}\n{each.longreprtext}")
    second, tests = Results(), [each.nodeid for each in failures]
    status = pytest.main([*tests], plugins=[second])
    # One that is skipped now has not passed.
    passed = second.passed - {each.nodeid for each in second.failures}
    for test in tests:
        outcome = f"{test} {'passed only' if test in passed else 'did not pass'} when run again alone"
        record(outcome)
        print(f"RERUN {outcome}; its first failure is in {RECORD}")
    return status or int(not passed.issuperset(tests))


def main(arguments):
    first = Results()
    status = pytest.main([*SIDE_BY_SIDE, *arguments], plugins=[first])
    if status == pytest.ExitCode.TESTS_FAILED and first.may_run_again:
        return run_again(first.failures)
    print("No test was run again.")
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
