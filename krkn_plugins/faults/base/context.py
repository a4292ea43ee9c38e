"""What a scenario is given to run with."""

from dataclasses import dataclass, field

from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.event_log import Recorder
from krkn_plugins.cluster.api import Api
from krkn_plugins.model.image import tag_of
from krkn_plugins.model.options import RunOptions


@dataclass(frozen=True)
class Context:
    run_id: str
    seed: int
    options: RunOptions
    api: Api
    recorder: Recorder
    cancel: Cancel
    image_kind: str | None = field(default=None, kw_only=True)
    """The kind whose image it uses, if that is not its own."""

    @property
    def image(self) -> str:
        kind = self.image_kind or self.recorder.subject.kind
        return self.options.own_image or f"{self.options.repository}:{tag_of(kind)}"

    @property
    def namespace(self) -> str:
        return self.recorder.subject.namespace
