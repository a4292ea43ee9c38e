"""What a scenario is given to run with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.event_log import Recorder
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.attachment import Attachment
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.model.image import tag_of
from krkn_plugins.model.objects import Json, Owner
from krkn_plugins.model.options import RunOptions
from krkn_plugins.model.release import with_version


class SharedInjector(NamedTuple):
    name: str
    """No other pod has a container of this name."""
    privileges: Json
    input: Attachment


@dataclass
class Sharing:
    """Lets many faults in a row use the same few containers."""

    capabilities: Mapping[Owner | None, Sequence[str]] = field(default_factory=dict)
    """All that the faults on the pods of each owner will need."""
    injectors: dict[Owner | None, list[SharedInjector]] = field(default_factory=dict)
    is_refused: bool = False

    def attach(self, context: "Context", pod: str, container: str) -> Attachment | None:
        try:
            return context.api.attach(context.namespace, pod, container)
        except ApiError as error:
            self.give_up(context, error)
            return None

    def give_up(self, context: "Context", error: ApiError) -> None:
        if not self.is_refused:
            self.is_refused = True
            context.recorder.warn(f"each trial starts a pod and containers of its own, which is slower: {error}")

    def end_injectors(self, owner: Owner) -> None:
        for each in self.injectors.pop(owner, ()):
            each.input.close()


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
    has_policies: bool = field(default=False, kw_only=True)
    """It is set only for a scenario that runs others."""
    sharing: Sharing | None = field(default=None, kw_only=True)
    safe_nodes: Sequence[Json] = field(default=(), kw_only=True)
    """Node selector terms for the run's own pods, which its fault should miss."""

    @property
    def image(self) -> str:
        kind = self.image_kind or self.recorder.subject.kind
        return self.options.own_image or with_version(f"{self.options.repository}:{tag_of(kind)}")

    @property
    def image_pull_policy(self) -> str:
        return "IfNotPresent" if self.options.own_image else "Always"

    @property
    def namespace(self) -> str:
        return self.recorder.subject.namespace
