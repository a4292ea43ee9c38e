"""A rerun may forgive only a test marked `timing`, which is never one of safety, undo or guards."""

import inspect
import re
from types import CodeType

import pytest

from tests.reruns import REASON

_SAFETY_FILES = re.compile(r"test_(.*safety|undo|guards|hard_failures|api_trouble|bad_server|audit_plan|steering)\.py")
# A test elsewhere is one of safety if it, or a helper that it calls, has one of these names or strings.
_SAFETY_WORDS = {
    *("signal", "send_signal", "kill", "terminate", "steer", "age_leases"),  # It ends a run or a fault.
    *("traces", "replicas", "in_network_of", "processes_of_injectors", "agents"),  # It looks at what is left.
    *("writes", "requests", "pods", "restartCount", "LAB_AUDIT_LOG"),  # It looks at what was done.
    *("--dry-run", "aborted", "dirty", "skipped", "liftedAt"),
}
# As keys of a document or a report, these mean something else.
_ONLY_AS_NAMES = {"pods", "replicas", "requests"}
_NEVER_OF_TIMING = re.compile(r"\bdirty\b|Traceback \(most recent")
_CHECKED_REASON = pytest.StashKey[str]()


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem():
    made = yield
    for item in made if isinstance(made, list) else [made]:
        if isinstance(item, pytest.Function) and (mark := item.get_closest_marker("timing")):
            if problem := _why_not(item, mark):
                pytest.fail(f"{item.nodeid} cannot be marked `timing`: {problem}", pytrace=False)
            item.stash[_CHECKED_REASON] = mark.args[0]
    return made


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Only an assertion of the test itself is forgiven. Fixtures hold the checks that must pass the first time."""
    report = yield
    has_failed_an_assertion = call.when == "call" and call.excinfo and call.excinfo.errisinstance(AssertionError)
    if (
        _CHECKED_REASON in item.stash
        and has_failed_an_assertion
        and not _NEVER_OF_TIMING.search(str(call.excinfo.value))
    ):
        report.user_properties.append((REASON, item.stash[_CHECKED_REASON]))
    return report


def _why_not(item, mark):
    if len(mark.args) != 1 or not mark.args[0]:
        return "give the reason why its result depends on the machine's speed"
    if item.path.parent.name != "lab":
        return "only a lab test may depend on the machine's speed"
    if _SAFETY_FILES.fullmatch(item.path.name):
        return "its file tests safety, undo or guards"
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    if words := _words_of([item.function, *parameters]) & _SAFETY_WORDS:
        return f"it tests safety, undo or guards, since it uses {', '.join(sorted(words))}; split it"
    return None


def _words_of(values):
    """The names and strings in the functions among them, and in the tests' helper functions that those reach."""
    words, seen, waiting = set(), set(), list(values)
    while waiting:
        function = waiting.pop()
        if inspect.isfunction(function) and function not in seen:
            seen.add(function)
            function = inspect.unwrap(function)
            own = _words_in(function.__code__)
            words |= own
            for word in own:
                helper = function.__globals__.get(word)
                module = getattr(helper, "__module__", None) or ""
                if module == function.__module__ or module.startswith("tests."):
                    waiting.append(helper)
    return words


def _words_in(code):
    words = set(code.co_names)
    waiting = list(code.co_consts)
    while waiting:
        constant = waiting.pop()
        if isinstance(constant, CodeType):
            words |= _words_in(constant)
        elif isinstance(constant, tuple | frozenset):
            waiting += constant
        elif isinstance(constant, str) and constant not in _ONLY_AS_NAMES:
            words.add(constant)
    return words
