"""Middlewares as other packages write them."""

from dataclasses import dataclass, replace

import pytest

from krkn_plugins import Middleware, Outcome, TickResult, TickScope, Wrapper
from krkn_plugins.model.options import RunOptions
from tests.memory.documents import killing, scale_down
from tests.memory.world import Run, bundle_of


def run_with(world, document, **changes):
    bundle = bundle_of(document)
    return Run(world, replace(bundle, runnables=[replace(bundle.runnables[0], **changes)]), RunOptions())


def wrapping(around):
    @dataclass
    class Around(Wrapper):
        def tick(self, inner, scope):
            return around(inner, scope)

    class Own(Middleware):
        def wrapper(self, context, dry_run):
            return Around()

    return (Own(),)


@pytest.mark.parametrize(
    ("around", "verdict", "message", "kills"),
    [
        (lambda inner, scope: inner(scope), "passed", "hit 1 target", 1),
        (lambda inner, scope: inner(TickScope(scope.context)), "passed", "hit 1 target", 1),
        (lambda inner, scope: inner(scope) and inner(scope), "passed", "hit 2 targets", 2),
        (lambda inner, scope: inner(scope)._replace(message="fine"), "passed", "fine", 1),
        (lambda inner, scope: inner(scope) and TickResult(Outcome.FAILED, "too slow"), "failed", "too slow", 1),
        (lambda inner, scope: TickResult(Outcome.HELD_BACK, "not today"), "skipped", "not today", 0),
        (lambda inner, scope: inner(scope) and 1 / 0, "failed", "ZeroDivisionError", 1),
        (lambda inner, scope: inner(scope) and None, "failed", "should return a TickResult", 1),
    ],
)
def test_what_a_middleware_returns_counts(world, around, verdict, message, kills):
    world.deploy()

    assert len(run_with(world, killing(), middlewares=wrapping(around)).ends(verdict, message).effects) == kills


def test_an_error_in_a_middleware_does_not_hide_a_leftover(world):
    world.deploy()
    run = run_with(world, scale_down(), middlewares=wrapping(lambda inner, scope: inner(scope) and 1 / 0))
    world.until_effects()

    world.scale(7)

    run.ends("dirty")
