"""Stands in for a `load` whose limit is breached, since real load cannot run on simulated time."""

from krkn_plugins import Middleware, Result, Verdict, Wrapper


class BreachedLimit(Middleware):
    depth = 20

    def wrapper(self, context, dry_run):
        return _FailsAfterwards()


class _FailsAfterwards(Wrapper):
    def tick(self, inner, scope):
        return inner(scope)

    def drain(self):
        return Result(Verdict.FAILED, "its limit is breached")
