"""Does an agent's job in this process, for a load that is sent from here."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.tasks import Task
from krkn_plugins.faults.base.context import Context
from krkn_plugins.load.agent import Job, Listener, carry_out, order_for
from krkn_plugins.model.errors import ChaosError


class LocalAgent:
    def __init__(self, context: Context, job: Job, listener: Listener[Any], on_end: Callable[[str], None]) -> None:
        self._job, self._listener, self._on_end = job, listener, on_end
        self._finish = Cancel()
        self._task: Task[None] | None = None

    def create(self, load_mebibytes: int) -> None:
        self._task = Task(self._work)

    def await_start(self) -> None:
        return

    def remove(self, hurry: bool = False) -> str:
        self._finish.request("its run")
        if self._task:
            self._task.wait()
        return ""

    def _work(self) -> None:
        work = self._listener.work
        try:
            with suppress(ChaosError):  # The listener has heard it.
                carry_out([work], order_for(work, self._job.as_data()), self._listener.hear, self._finish)
        finally:
            self._on_end(self._listener.error)
