from dataclasses import dataclass

from krkn_plugins import CheckMade, Middleware, Wrapper


class SignOff(Middleware):
    """Records who asked for each tick."""

    by: str

    depth = 50

    def wrapper(self, context, dry_run):
        return _Signed(self.by)


@dataclass
class _Signed(Wrapper):
    by: str

    def tick(self, inner, scope):
        scope.context.recorder.record(CheckMade(self.by, "signOff", True, "signed"))
        return inner(scope)
