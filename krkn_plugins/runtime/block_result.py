"""Makes what a `with` block raised the result of its tick."""

from krkn_plugins.authoring.middleware import Inner, TickScope, Wrapper
from krkn_plugins.base import clock
from krkn_plugins.base.block import Block
from krkn_plugins.model.verdicts import TickResult


class AwaitsBlock(Wrapper):
    """The block may outlast the fault, and no report may be written before it is known how it ended."""

    def __init__(self, block: Block) -> None:
        self._block = block

    def tick(self, inner: Inner, scope: TickScope) -> TickResult:
        result, block, cancel = inner(scope), self._block, scope.context.cancel
        if block.has_begun:
            woken = clock.new_flag()
            with block.end.calling(woken.set), cancel.calling(woken.set):
                woken.wait()
            if block.failure:
                scope.measured.failed_checks.append(block.failure)
            if not block.is_over:
                cancel.check()
        return result
