"""A caller's own code, which runs while a fault holds."""

from krkn_plugins.base import clock
from krkn_plugins.base.cancel import Cancel


class Block:
    """The run and the caller are on different threads, and this is all that they share."""

    def __init__(self, only_shortens: bool = False) -> None:
        self.only_shortens = only_shortens
        """It may end the fault early, and does not need it to last."""
        self.has_begun = False
        self.may_go_on = clock.new_flag()
        """Set once the fault is in place, or once the run has ended without one."""
        self.end = Cancel()
        """Requested when the caller's code has ended."""
        self.failure: str | None = None
        """What that code raised. It is set before the end is requested."""

    @property
    def is_over(self) -> bool:
        return self.end.reason is not None

    def begin(self) -> None:
        self.has_begun = True
        self.may_go_on.set()
