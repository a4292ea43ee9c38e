from dataclasses import dataclass

from krkn_plugins import Context, Inner, Middleware, TickResult, TickScope, Wrapper
from krkn_plugins.model.values import Duration


class CoolDown(Middleware):
    duration: Duration

    depth = 50  # Inside the others, which have 10 to 40.

    def wrapper(self, context: Context, dry_run: bool) -> Wrapper:
        return _Pause(self.duration)


@dataclass
class _Pause(Wrapper):
    seconds: float

    def tick(self, inner: Inner, scope: TickScope) -> TickResult:
        result = inner(scope)
        scope.context.cancel.sleep(self.seconds)
        return result
