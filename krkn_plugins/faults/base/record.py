"""An undo record, its ConfigMap, and the stamp that ties it to one object."""

import json
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

from krkn_plugins.cluster.api import Api
from krkn_plugins.faults.base.change import Change, Stamp
from krkn_plugins.faults.base.writes import Remote
from krkn_plugins.model.image import RECORD_LABEL, RUN_LABEL
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.objects import Json

STAMP_PREFIX = "krkn-plugins/fault-"
DATA_KEY = "record.json"
RECORD_NUMBERS = 10**9


@dataclass(frozen=True)
class Record:
    namespace: str
    run: str
    """Whoever must undo it. For what outlasts its step, that is the workflow's run."""
    number: int
    at: float
    scenario: str
    change: Change
    lifetime: Lifetime
    workflow: str | None = None
    parent: str | None = None
    """The run of which its own is a step."""
    max_duration: float | None = None
    """That of the policies, for a fault that its workflow judges."""
    stored: str | None = None
    """Its text, if it was read from the cluster."""

    @property
    def name(self) -> str:
        return f"krkn-plugins-undo-{self.run}-{self.number}"

    @property
    def is_fault(self) -> bool:
        """A change that only a rollback undoes is not one, so no other run lifts it."""
        return self.lifetime is not Lifetime.UNTIL_ROLLBACK

    @cached_property
    def stamp(self) -> Stamp:
        """With a digest, so that it matches this record and no altered copy of it.

        It is a label: a Deployment's annotations are copied to its ReplicaSets, where they would stay.
        """
        own, digest = f"{self.run}-{self.number}", sha256(self.text.encode()).hexdigest()[:40]
        return Stamp(STAMP_PREFIX + own, f"{self.change.action}.{digest}", f"krkn-plugins-{own}")

    @property
    def text(self) -> str:
        fields = {key: value for key, value in vars(self).items() if value is not None and key != "stamp"}
        change = self.change.model_dump(mode="json")
        return self.stored or json.dumps(fields | {"version": 2, "change": change}, sort_keys=True)

    def as_config_map(self) -> Json:
        metadata = {"name": self.name, "labels": {RECORD_LABEL: "undo", RUN_LABEL: self.run}}
        return {"metadata": metadata, "immutable": True, "data": {DATA_KEY: self.text}}

    def remote(self, api: Api) -> Remote:
        return Remote(api, self.change.resource, self.namespace, self.change.target.name)

    def __str__(self) -> str:
        return f"{self.change.action} of {self.change.target}"
