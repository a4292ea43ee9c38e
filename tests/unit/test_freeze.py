"""A freeze among processes that come and go. The lab's tests freeze real ones."""

from types import SimpleNamespace

import pytest

from krkn_plugins.injector.effect import EffectError
from krkn_plugins.injector.effects import freeze

MAIN, CHILD = 1, 2


@pytest.fixture
def threads(monkeypatch):
    """Those that live. The child refuses to be traced, and the main thread stops at once."""
    living = {MAIN, CHILD}

    def ptrace(_request, thread):
        if thread == CHILD:
            raise PermissionError

    monkeypatch.setattr(freeze, "ptrace", ptrace)
    monkeypatch.setattr(freeze, "members_of", lambda _: [])
    monkeypatch.setattr(freeze, "_STOP_SECONDS", 0.05)
    monkeypatch.setattr(freeze.Freeze, "_threads", lambda _: set(living))
    monkeypatch.setattr(freeze.Freeze, "_collect", lambda self: self._stopped.update({MAIN: 0}))
    return living


def place():
    return freeze.Freeze(SimpleNamespace(settings={"container": "id"})).place()


def test_a_child_that_refuses_because_it_has_just_ended_is_no_error(threads, monkeypatch):
    monkeypatch.setattr(freeze, "_STOP_SECONDS", 60)
    monkeypatch.setattr(freeze.time, "sleep", lambda _: threads.discard(CHILD))

    assert place() == "ptrace, threads: 1"


def test_one_that_lives_on_and_refuses_is(threads):
    with pytest.raises(EffectError, match="not all of its threads stopped"):
        place()
