"""The images of a run: each is checked and pinned to a digest before the first fault."""

import json
from base64 import b64decode
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from krkn_plugins.authoring.kind import Scenario
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import SECRETS
from krkn_plugins.model.errors import ChaosError, LoginNeeded, NotInRegistry, Unreachable
from krkn_plugins.model.image import CLIENTS_LABEL, CLIENTS_TAG, lacking_clients, tag_of
from krkn_plugins.model.options import RunnerName, RunOptions
from krkn_plugins.registry.reference import Reference
from krkn_plugins.workflow.resolved import ImageStep, Step
from krkn_plugins.workflow.runners.backend import Image

if TYPE_CHECKING:
    from krkn_plugins.registry.client import RegistryClient


class Images:
    def __init__(self, api: Api, options: RunOptions, home: str, earlier: Mapping[str, str]) -> None:
        self._api = api
        self._options = options
        self._home = home
        self._earlier = earlier
        self._found: dict[Reference, Image] = {}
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
        if isinstance(step, ImageStep) or self._options.in_containers:
            return True
        # Otherwise an injector is for the kubelet to find, which may reach a registry that this process cannot.
        return bool(self._key and self._options.repository and step.runs_its_image)

    def of(self, step: Step, pull: bool = False) -> Image:
        """With `pull`, a Docker engine that is to run it gets it too."""
        if (reference := self._reference(step)) not in self._found:
            pinned = reference.pinned(self._earlier.get(str(reference)))
            on_docker = self._options.runner is RunnerName.DOCKER or (
                isinstance(step, ImageStep) and self._options.runner is not RunnerName.POD
            )
            if self._key or not (pull and on_docker):
                self._found[reference] = image = self._read(step, pinned)
                pinned = pinned.pinned(image.digest)
            if pull and on_docker:
                from krkn_plugins.workflow.runners.containers import pull_image

                self._found[reference] = pull_image(pinned)
        return self._found[reference]

    def further_ones_of(self, scenario: Scenario) -> dict[str, str]:
        """Those of its load, each with what it is pinned to. That is empty for one that it may need and cannot have."""
        pins = {str(each): self._pin(each, is_foreign=True) for each in scenario.foreign_images}
        is_needed, repository = scenario.needs_clients, self._options.repository
        if repository and (is_needed or (is_needed is None and self._key)):
            name = f"{repository}:{CLIENTS_TAG}"
            try:
                pins[name] = self._pin(Reference.parse(name), is_foreign=False)
            except NotInRegistry as error:
                if is_needed:
                    raise NotInRegistry(f"{lacking_clients(repository)} ({error})") from None
                pins[name] = ""
        return pins

    def _pin(self, reference: Reference, is_foreign: bool) -> str:
        if self._options.step_run_id:  # The run that started this container has seen to it.
            return (self._options.pinned_images or {}).get(str(reference), str(reference))
        if reference not in self._found:
            try:
                facts = self._registry.inspect(reference.pinned(self._earlier.get(str(reference))))
            except (Unreachable, LoginNeeded) as error:
                if self._key:
                    raise
                warning = f"{reference} is not pinned, and left to the nodes: {error}" if is_foreign else ""
                self._found[reference] = Image(str(reference), None, {}, warning)
                return str(reference)
            pinned = reference.pinned(facts.digest)
            if self._key:
                self._key.require_signature(self._registry, pinned)
                if not (is_foreign or CLIENTS_LABEL in facts.labels):
                    raise ChaosError(f"refused: {pinned} is not the image {CLIENTS_TAG}; it has been re-tagged")
            self._found[reference] = Image(str(pinned), facts.digest, facts.labels)
        return str(reference.pinned(self._found[reference].digest))

    def refuse_if_missing(self, step: Step) -> None:
        """Only if the registry itself says so: the nodes may have a way in that this process lacks."""

        try:
            self.of(step)
        except NotInRegistry:
            raise
        except ChaosError:
            return

    def needs_login(self, step: Step) -> bool:
        from krkn_plugins.registry.client import RegistryClient

        try:
            RegistryClient(self._options.plain_http, anonymous=True).inspect(self._reference(step))
        except ChaosError as error:
            return isinstance(error, LoginNeeded)
        return False

    def pinned(self, step: Step) -> Reference:
        return self._reference(step).pinned(self.of(step).digest)

    def _reference(self, step: Step) -> Reference:
        if isinstance(step, ImageStep):
            return step.image
        return Reference.parse(f"{self._options.repository}:{tag_of(step.kind)}")

    def _read(self, step: Step, reference: Reference) -> Image:

        try:
            facts = self._registry.inspect(reference)
        except (Unreachable, LoginNeeded) as error:
            # On EKS, GKE and AKS, only the kubelet has a login for the cloud's registry.
            if self._options.runner is not RunnerName.POD or self._key or isinstance(step, ImageStep):
                raise
            return Image(str(reference), None, {}, f"{reference} is not pinned, and left to the nodes: {error}")
        pinned = reference.pinned(facts.digest)
        if self._key:
            self._key.require_signature(self._registry, pinned)
            if not isinstance(step, ImageStep) and facts.labels.get("krknctl.title") != step.kind:
                raise ChaosError(f"refused: {pinned} is not the image of {step.kind}; it has been re-tagged")
        return Image(str(pinned), facts.digest, facts.labels)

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
