"""What a scenario is given to run with."""

from dataclasses import dataclass

from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.event_log import Recorder
from krkn_plugins.cluster.api import Api
from krkn_plugins.model.options import RunOptions


@dataclass(frozen=True)
class Context:
    run_id: str
    seed: int
    options: RunOptions
    api: Api
    recorder: Recorder
    cancel: Cancel

    @property
    def namespace(self) -> str:
        return self.recorder.subject.namespace
