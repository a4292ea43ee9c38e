"""The parts of a run go side by side, but an audit or a saved proof would blame the app for another part's fault."""

from collections.abc import Callable, Sequence

from krkn_plugins.authoring.kind import Scenario
from krkn_plugins.base import clock
from krkn_plugins.base.tasks import in_parallel
from krkn_plugins.model.image import PROOF_LABEL
from krkn_plugins.workflow.resolved import Workflow


def run_in_turn(runnables: Sequence[Scenario | Workflow], parts: Sequence[Callable[[], None]]) -> None:
    """Each of those waits for the earlier ones of its namespace, and for the scenarios there that inject once."""
    ended = [clock.new_flag() for _ in parts]

    def run(position: int) -> None:
        try:
            if _needs_the_app_alone(own := runnables[position]):
                for number, other in enumerate(runnables):
                    goes_first = number < position if _needs_the_app_alone(other) else _injects_once(other)
                    if goes_first and other.namespace == own.namespace:
                        ended[number].wait()
            parts[position]()
        finally:
            ended[position].set()

    in_parallel(run, range(len(parts)), len(parts))


def _injects_once(part: Scenario | Workflow) -> bool:
    return isinstance(part, Scenario) and not (part.spec.only_reads or part.spec.repeats)


def _needs_the_app_alone(part: Scenario | Workflow) -> bool:
    return isinstance(part, Scenario) and bool(part.conduct or PROOF_LABEL in part.labels) and _injects_once(part)
