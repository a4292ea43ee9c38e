"""The images of a run: the version and signature of each are checked, and it is pinned, before the first fault."""

import json
from base64 import b64decode
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from krkn_plugins.authoring.kind import Scenario
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import SECRETS
from krkn_plugins.model.errors import ChaosError, LoginNeeded, NotInRegistry, OtherVersion, Unreachable
from krkn_plugins.model.image import CLIENTS_LABEL, CLIENTS_TAG, lacking_clients, tag_of
from krkn_plugins.model.options import RunnerName, RunOptions
from krkn_plugins.registry.reference import Reference
from krkn_plugins.workflow.resolved import ImageStep, Step
from krkn_plugins.workflow.runners.backend import Image
from krkn_plugins.workflow.runners.own_version import find_own_version, version_tag_of

if TYPE_CHECKING:
    from krkn_plugins.registry.client import RegistryClient


class Images:
    def __init__(self, api: Api, options: RunOptions, home: str, earlier: Mapping[str, str]) -> None:
        self._api = api
        self._options = options
        self._home = home
        self._earlier = earlier
        self._found: dict[Reference, Image] = {}
        self._chosen: dict[Reference, Reference] = {}
        self._unreadable: ChaosError | None = None  # Kept, so that a silent registry is waited for only once.
        self._key = None
        if options.verify_key:
            from krkn_plugins.registry.signatures import PublicKey

            self._key = PublicKey(options.verify_key)

    @property
    def digests(self) -> dict[str, str]:
        return {str(reference): image.digest for reference, image in self._found.items() if image.digest}

    @property
    def warnings(self) -> list[str]:
        unused = ["no step runs from an image, so the verify key checks nothing"] * bool(self._key and not self._found)
        return [*unused, *(image.warning for image in self._found.values() if image.warning)]

    def is_needed(self, step: Step) -> bool:
        options = self._options
        if isinstance(step, ImageStep) or options.in_containers:
            return True
        # A dry run starts no image, and the run that started this container has seen to a step's.
        is_exempt = options.dry_run or step.spec.dry_run or options.step_run_id
        return bool(options.repository and step.runs_its_image and (self._key or not is_exempt))

    def of(self, step: Step, pull: bool = False) -> Image:
        """With `pull`, a Docker engine that is to run it gets it too."""
        if (reference := self._reference(step)) in self._found:
            return self._found[reference]
        is_foreign, runner = isinstance(step, ImageStep), self._options.runner
        pulls = pull and (runner is RunnerName.DOCKER or (is_foreign and runner is not RunnerName.POD))
        read = _pull if pulls and not self._key else self._read
        if is_foreign:
            image = read(reference.pinned(self._earlier.get(str(reference))))
        else:
            image = self._find_own(reference, read, for_the_nodes=not pulls)
        if self._key:
            pinned = self._pinned(reference, image)
            self._key.require_signature(self._registry, pinned)
            if isinstance(step, Scenario) and image.labels.get("krknctl.title") != step.kind:
                raise ChaosError(f"refused: {pinned} is not the image of {step.kind}; it has been re-tagged")
            if pulls:
                image = _pull(pinned)
        self._found[reference] = image
        return image

    def for_a_pod(self, tag: str) -> Image:
        """One of this project's, with no look at its signature."""
        return self._find_own(self._own(tag), self._read, for_the_nodes=True)

    def further_ones_of(self, scenario: Scenario) -> dict[str, str]:
        """Those of its load, each with what it is pinned to. That is empty for one that it may need and cannot have."""
        if self._options.step_run_id:  # The run that started this container has seen to them.
            return self._options.pinned_images or {}
        pins = {str(each): self._pin_foreign(each) for each in scenario.foreign_images}
        is_needed, repository = scenario.needs_clients, self._options.repository
        is_dry = self._options.dry_run or scenario.spec.dry_run
        if repository and (is_needed or (is_needed is None and (self._key or not is_dry))):
            pins[f"{repository}:{CLIENTS_TAG}"] = self._pin_clients(bool(is_needed))
        return pins

    def _pin_foreign(self, reference: Reference) -> str:
        if reference not in self._found:
            try:
                image = self._read(reference.pinned(self._earlier.get(str(reference))))
            except (Unreachable, LoginNeeded) as error:
                if self._key:
                    raise
                image = _unpinned(reference, error)
            if self._key:
                self._key.require_signature(self._registry, reference.pinned(image.digest))
            self._found[reference] = image
        return self._found[reference].run_as

    def _pin_clients(self, is_needed: bool) -> str:
        if (reference := self._own(CLIENTS_TAG)) not in self._found:
            try:
                image = self.for_a_pod(CLIENTS_TAG)
            except NotInRegistry as error:
                if is_needed:
                    raise NotInRegistry(f"{lacking_clients(self._options.repository)} ({error})") from None
                return ""
            if self._key:
                self._key.require_signature(self._registry, pinned := self._pinned(reference, image))
                if CLIENTS_LABEL not in image.labels:
                    raise ChaosError(f"refused: {pinned} is not the image {CLIENTS_TAG}; it has been re-tagged")
            self._found[reference] = replace(image, warning=None)
        return self._found[reference].run_as

    def _find_own(self, plain: Reference, read: Callable[[Reference], Image], for_the_nodes: bool) -> Image:
        may_leave = for_the_nodes and not self._key
        if not (may_leave and self._unreadable):
            try:
                self._chosen[plain], image = find_own_version(plain, self._earlier.get(str(plain)), read)
                return image
            except (NotInRegistry, OtherVersion):
                raise
            except ChaosError as error:
                if not may_leave:
                    raise
                self._unreadable = error
        # On EKS, GKE and AKS, only the kubelet has a login for the cloud's registry. By the version's tag it gets
        # an image of this release or none.
        self._chosen[plain] = version_tag_of(plain)
        return _unpinned(self._chosen[plain], self._unreadable)

    def needs_login(self, step: Step) -> bool:
        from krkn_plugins.registry.client import RegistryClient

        try:
            RegistryClient(self._options.plain_http, anonymous=True).inspect(self._reference(step))
        except ChaosError as error:
            return isinstance(error, LoginNeeded)
        return False

    def pinned(self, step: Step) -> Reference:
        return self._pinned(self._reference(step), self.of(step))

    def _pinned(self, reference: Reference, image: Image) -> Reference:
        return self._chosen.get(reference, reference).pinned(image.digest)

    def _reference(self, step: Step) -> Reference:
        return step.image if isinstance(step, ImageStep) else self._own(tag_of(step.kind))

    def _own(self, tag: str) -> Reference:
        return Reference.parse(f"{self._options.repository}:{tag}")

    def _read(self, reference: Reference) -> Image:
        facts = self._registry.inspect(reference)
        return Image(str(reference.pinned(facts.digest)), facts.digest, facts.labels)

    @cached_property
    def _registry(self) -> "RegistryClient":
        from krkn_plugins.registry.client import RegistryClient

        config = None
        if name := self._options.pull_secret:
            try:
                config = json.loads(b64decode(self._api.get(SECRETS, self._home, name)["data"][".dockerconfigjson"]))
            except (KeyError, ValueError):
                raise ChaosError(f"the pull secret {name} has no valid .dockerconfigjson") from None
        return RegistryClient(self._options.plain_http, config)


def _pull(reference: Reference) -> Image:
    from krkn_plugins.workflow.runners.containers import pull_image

    return pull_image(reference)


def _unpinned(reference: Reference, error: ChaosError | None) -> Image:
    return Image(str(reference), None, {}, f"{reference} is not pinned, and left to the nodes: {error}")
