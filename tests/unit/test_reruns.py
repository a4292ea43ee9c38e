"""What `make test` may run again, tried on a small suite of its own."""

import sys

import pytest

from tests.command import ROOT, Process

HEAD = """
import pytest
from pathlib import Path
from tests.command import Process
from tests.lab.injectors import assert_nothing_is_left, lift

timing = pytest.mark.timing("it is slow here")

def is_first(name="tried"):
    was_tried = Path(name).exists()
    Path(name).touch()
    return not was_tried
"""
SLOW = """
@timing
def test_slow():
    assert not is_first(), "too slow at first"
"""
UNMARKED = """
def test_unmarked():
    assert not is_first("other")
"""
FINAL = {
    "beside one with no mark": SLOW + UNMARKED,
    "a fixture's check": """
@timing
def test_it(request):
    if is_first():
        request.addfinalizer(lambda: pytest.fail("a fault is left"))
        assert False
""",
    "a false pass": """
@timing
def test_it():
    Process("true" if is_first() else "false").ends(1)
""",
    "a dirty run": """
@timing
def test_it():
    assert not is_first(), "the run ended dirty"
""",
    "a mark that was not checked": """
def test_it(request):
    request.applymarker(timing)
    assert not is_first()
""",
    "too many": """
@timing
@pytest.mark.parametrize("name", "abcde")
def test_it(name):
    assert not is_first(name)
""",
}
REFUSED = {
    "lab/test_undo.py": ("pytestmark = timing\ndef test_it(): pass", "its file tests safety"),
    "unit/test_fast.py": ("@timing\ndef test_it(): pass", "only a lab test"),
    "lab/test_no_reason.py": ("@pytest.mark.timing\ndef test_it(): pass", "give the reason"),
    "lab/test_looks.py": ("@timing\ndef test_it(space): assert (lambda: space.traces())() == []", "uses traces"),
    "lab/test_helper.py": ("def end(run): lift(run)\n@timing\ndef test_it(): end(None)", "uses aborted, signal"),
    "lab/test_verdict.py": ("@timing\ndef test_it(said): assert said in ('skipped', 'passed')", "uses skipped"),
    "lab/test_parameter.py": (
        "@pytest.mark.parametrize('check', [pytest.param(assert_nothing_is_left, marks=timing)])\n"
        "def test_it(check): check()",
        "traces",
    ),
}


def run_suite(folder, files, *flags, workers=0):
    (folder / "pytest.ini").write_text("[pytest]\nmarkers = timing\naddopts = -p tests.timing -p xdist.plugin\n")
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(HEAD + text)
    env = {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return Process(sys.executable, "-m", "tests.reruns", f"--numprocesses={workers}", *flags, cwd=folder, env=env)


def test_a_marked_failure_is_run_again_and_recorded(tmp_path):
    run = run_suite(tmp_path, {"lab/test_it.py": SLOW}, workers=1).ends(0)

    record = (tmp_path / "build/reruns.log").read_text()
    assert "lab/test_it.py::test_slow passed only when run again alone" in run.output.splitlines()[-1]
    assert "because it is slow here" in record
    assert "AssertionError: too slow at first" in record


@pytest.mark.parametrize("second_time", ["assert False", "pytest.skip()"])
def test_it_must_pass_the_second_time(tmp_path, second_time):
    run = run_suite(tmp_path, {"lab/test_it.py": f"{SLOW}    {second_time}\n"}).ends(1)

    assert "did not pass when run again alone" in run.output.splitlines()[-1]


@pytest.mark.parametrize("case", FINAL)
def test_any_other_failure_is_final(tmp_path, case):
    run = run_suite(tmp_path, {"lab/test_it.py": FINAL[case]}).ends(1)

    assert run.output.splitlines()[-1] == "No test was run again."


def test_a_pass_that_was_cut_short_is_final(tmp_path):
    run = run_suite(tmp_path, {"lab/test_it.py": SLOW + UNMARKED}, "--exitfirst").ends(1)

    assert run.output.splitlines()[-1] == "No test was run again."


def test_a_test_of_safety_cannot_have_the_mark(tmp_path):
    files = {name: text for name, (text, _) in REFUSED.items()} | {"lab/test_it.py": SLOW}

    lines = run_suite(tmp_path, files, workers=1).ends(1).output.splitlines()

    for name, (_, why) in REFUSED.items():
        assert any(line.startswith(f"{name}::") and why in line for line in lines), name
    assert lines[-1] == "No test was run again."
