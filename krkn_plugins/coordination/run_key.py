"""Makes a run happen at most once, however often it is started."""

from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Literal

from pydantic import ValidationError

from krkn_plugins.base.cancel import Cancel
from krkn_plugins.cluster.api import Api, pinned_to
from krkn_plugins.cluster.resources import CONFIG_MAPS
from krkn_plugins.cluster.transport import ignoring
from krkn_plugins.coordination.runs import read_runs
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.image import RECORD_LABEL
from krkn_plugins.model.objects import Json
from krkn_plugins.model.spec import Spec
from krkn_plugins.model.verdicts import Result, Verdict

KEPT_SECONDS = 7 * 24 * 3600
RETRY_WINDOW_SECONDS = 5 * 60
_PREFIX = "krkn-plugins-key-"
_DATA_KEY = "record.json"
_POLL_SECONDS = 1


class _Claim(Spec):
    version: Literal[1] = 1
    run: str
    inputs: str
    at: float
    keep_seconds: float
    verdict: Verdict | None = None
    message: str = ""

    def as_data(self) -> Json:
        return {_DATA_KEY: self.model_dump_json(exclude_none=True)}


@dataclass(frozen=True)
class RunKey:
    api: Api
    namespace: str
    run: str
    inputs: str
    """A digest of the documents."""
    given: str | None
    """With none, the inputs are the key, and it guards only the retries that follow a failure."""

    @property
    def _name(self) -> str:
        return _PREFIX + sha256((self.given or self.inputs).encode(errors="replace")).hexdigest()[:32]

    def claim(self, cancel: Cancel) -> Result | None:
        """None if this start is the first. Otherwise the earlier one's result, once it has one."""
        while True:
            with ignoring(409):
                metadata = {"name": self._name, "labels": {RECORD_LABEL: "key"}}
                self.api.create(CONFIG_MAPS, self.namespace, {"metadata": metadata, "data": self._own().as_data()})
                return None
            # Leases first: a run records its verdict before it lets its Lease go.
            runs = read_runs(self.api, self.namespace)
            if (stored := self.api.find(CONFIG_MAPS, self.namespace, self._name)) is None:
                continue
            earlier = _read(stored)
            if earlier.run == self.run:
                return None
            lease = None if earlier.verdict else runs.get(earlier.run)
            age = self.api.now() - earlier.at
            if lease and lease.live:
                cancel.sleep(_POLL_SECONDS)
            elif (min(age, lease.silence) if lease else age) > earlier.keep_seconds:
                _remove(self.api, stored)
            else:
                return self._repeat(earlier)

    def record(self, result: Result, succeeded: bool) -> None:
        if succeeded and not self.given:
            self.api.delete(CONFIG_MAPS, self.namespace, self._name, {})
        else:
            claim = self._own().model_copy(update=result._asdict())
            self.api.patch(CONFIG_MAPS, self.namespace, self._name, {"data": claim.as_data()})

    def _own(self) -> _Claim:
        keep_seconds = KEPT_SECONDS if self.given else RETRY_WINDOW_SECONDS
        return _Claim(run=self.run, inputs=self.inputs, at=self.api.now(), keep_seconds=keep_seconds)

    def _repeat(self, earlier: _Claim) -> Result:
        if earlier.inputs != self.inputs:
            return Result(Verdict.FAILED, f"run {earlier.run} used this run key for other documents; give a new one")
        why = "had the same run key" if self.given else "failed with the same inputs in the last five minutes"
        advice = "to run again, set RUN_KEY to a new value"
        outcome = earlier.message if earlier.verdict else "it died before it had a verdict"
        message = f"nothing was injected, since run {earlier.run} {why} ({advice}). Its result: {outcome}"
        return Result(earlier.verdict or Verdict.FAILED, message)


def sweep_keys(api: Api, namespace: str) -> None:
    """Removes those that have aged out. A run with no right to leaves them to `recover`."""
    for stored in api.list(CONFIG_MAPS, namespace, dict, labelSelector=f"{RECORD_LABEL}=key").items:
        with suppress(ChaosError):
            claim = _read(stored)
            kept = claim.keep_seconds if claim.verdict else KEPT_SECONDS
            if stored["metadata"]["name"].startswith(_PREFIX) and api.now() - claim.at > kept:
                _remove(api, stored)


def _read(stored: Json) -> _Claim:
    try:
        return _Claim.model_validate_json(stored.get("data", {}).get(_DATA_KEY, ""))
    except ValidationError:
        raise ChaosError(f"ConfigMap {stored['metadata']['name']} is not a run key that can be read") from None


def _remove(api: Api, stored: Json) -> None:
    metadata = stored["metadata"]
    with ignoring(404, 409):
        api.delete(CONFIG_MAPS, metadata["namespace"], metadata["name"], {"preconditions": pinned_to(stored)})
