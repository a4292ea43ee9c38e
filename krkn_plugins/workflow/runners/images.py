"""The images of a run: the version and signature of each are checked, and it is pinned, before the first fault."""

import json
from base64 import b64decode
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from krkn_plugins.authoring.kind import Scenario
from krkn_plugins.base import clock
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import SECRETS
from krkn_plugins.cluster.transport import RETRY_PAUSES, ignoring
from krkn_plugins.model.errors import ChaosError, LoginNeeded, NotInRegistry, OtherVersion, Unreachable
from krkn_plugins.model.image import CLIENTS_LABEL, CLIENTS_TAG, lacking_clients, tag_of
from krkn_plugins.model.objects import Json
from krkn_plugins.model.options import RunnerName, RunOptions
from krkn_plugins.registry.reference import Reference
from krkn_plugins.workflow.resolved import ImageStep, Step
from krkn_plugins.workflow.runners.backend import Image
from krkn_plugins.workflow.runners.own_version import find_own_version, version_tag_of

if TYPE_CHECKING:
    from krkn_plugins.registry.client import RegistryClient

_RETRY_FOR_SECONDS = 5


class Images:
    def __init__(self, api: Api, options: RunOptions, home: str | None, earlier: Mapping[str, str]) -> None:
        """`home` is the namespace of the pull secret, or None if that is not to be read."""
        self._api = api
        self._options = options
        self._home = home
        self._earlier = earlier
        self._found: dict[Reference, Image] = {}
        self._chosen: dict[Reference, Reference] = {}
        self._unreachable: Unreachable | None = None  # Kept, so that a silent registry is waited for only once.
        self._stale_clients: str | None = None
        self._has_read = False
        self._key = None
        if options.verify_key:
            from krkn_plugins.registry.signatures import PublicKey

            self._key = PublicKey(options.verify_key)

    @property
    def digests(self) -> dict[str, str]:
        return {str(reference): image.digest for reference, image in self._found.items() if image.digest}

    @property
    def warnings(self) -> list[str]:
        unused = "no step runs from an image, so the verify key checks nothing"
        own = [unused if self._key and not self._has_read else None, self._stale_clients]
        return list(filter(None, (*own, *(image.warning for image in self._found.values()))))

    @property
    def has_unpinned(self) -> bool:
        return any(not image.digest for image in self._found.values())

    def left_to_the_nodes(self, step: Scenario) -> tuple[str | None, str | None]:
        """Its own image and `clients`, each if it has been looked for, has no digest, and is sure to be pulled."""

        def unpinned(tag: str) -> str | None:
            image = self._found.get(reference := self._own(tag))
            return str(version_tag_of(reference)) if image and not image.digest else None

        if not self._options.repository:
            return None, None
        is_real = not step.spec.dry_run
        pulls_own = self._options.runner is RunnerName.POD or (is_real and step.runs_its_image)
        own = unpinned(tag_of(step.kind)) if pulls_own else None
        return own, unpinned(CLIENTS_TAG) if is_real and step.needs_clients else None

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
            except OtherVersion as error:
                if is_needed:
                    raise
                self._stale_clients = f"it goes on without the clients of gRPC and of stores: {error}"
                return ""
            if self._key:
                self._key.require_signature(self._registry, pinned := self._pinned(reference, image))
                if CLIENTS_LABEL not in image.labels:
                    raise ChaosError(f"refused: {pinned} is not the image {CLIENTS_TAG}; it has been re-tagged")
            self._found[reference] = image if is_needed or image.digest else replace(image, warning=None)
        return self._found[reference].run_as

    def _find_own(self, plain: Reference, read: Callable[[Reference], Image], for_the_nodes: bool) -> Image:
        may_leave = for_the_nodes and not self._key
        # Outside the `try`, since a bad pull secret is no failure of the registry.
        lacks_login = bool(for_the_nodes and self._options.pull_secret and self._login is None)
        unreadable: ChaosError | None = self._unreachable
        if not (may_leave and unreadable):
            try:
                self._chosen[plain], image = find_own_version(plain, self._earlier.get(str(plain)), read)
                return image
            except ChaosError as error:
                # Some registries answer 404 to a caller with no login.
                is_final = isinstance(error, OtherVersion) or (isinstance(error, NotInRegistry) and not lacks_login)
                if is_final or not may_leave:
                    raise
                unreadable = error
                if isinstance(error, Unreachable):
                    self._unreachable = error
        # On EKS, GKE and AKS, only the kubelet has a login for the cloud's registry. By the version's tag it gets
        # an image of this release or none.
        self._chosen[plain] = version_tag_of(plain)
        return _unpinned(self._chosen[plain], unreadable)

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
        self._has_read = True
        registry, pauses, deadline = self._registry, iter(RETRY_PAUSES), clock.Deadline(_RETRY_FOR_SECONDS)
        while True:
            try:
                facts = registry.inspect(reference)
                return Image(str(reference.pinned(facts.digest)), facts.digest, facts.labels)
            except ChaosError as error:
                if isinstance(error, NotInRegistry | LoginNeeded) or deadline.passed or not (pause := next(pauses, 0)):
                    raise
                clock.sleep(pause)

    @cached_property
    def _registry(self) -> "RegistryClient":
        from krkn_plugins.registry.client import RegistryClient

        return RegistryClient(self._options.plain_http, self._login)

    @cached_property
    def _login(self) -> Json | None:
        """The pull secret's, if there is one and this process may read it. Only the kubelet has to."""
        if not (self._home and (name := self._options.pull_secret)):
            return None
        with ignoring(403):
            if not (secret := self._api.find(SECRETS, self._home, name)):
                raise ChaosError(f"there is no pull secret {name} in namespace {self._home}")
            return _docker_config_in(secret)
        return None


def _docker_config_in(secret: Json) -> Json:
    data = secret.get("data") or {}
    with suppress(KeyError, ValueError):
        if ".dockercfg" in data:  # The older form, which OpenShift still makes.
            config = {"auths": json.loads(b64decode(data[".dockercfg"]))}
        else:
            config = json.loads(b64decode(data[".dockerconfigjson"]))
        if isinstance(config, dict):
            return config
    raise ChaosError(f"the pull secret {secret['metadata']['name']} has no valid .dockerconfigjson")


def _pull(reference: Reference) -> Image:
    from krkn_plugins.workflow.runners.containers import pull_image

    return pull_image(reference)


def _unpinned(reference: Reference, error: ChaosError | None) -> Image:
    return Image(str(reference), None, {}, f"{reference} is not pinned, and left to the nodes: {error}")
