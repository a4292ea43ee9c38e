"""Values that must reach no output: written in place, or as `{env: NAME}`, `{file: PATH}` or `{secret: N, key: K}`."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self
from urllib.parse import urlsplit

from krkn_plugins.model.spec import FieldPath, Spec, refuse_all
from krkn_plugins.model.values import DNS_SUBDOMAIN, TextValue

_MARK = "$secret"
_VARIABLE_PREFIX = "KRKN_PLUGINS_SECRET_"


@dataclass(frozen=True)
class Secret(TextValue):
    source: str
    """`text`, `env`, `file` or `secret`."""
    content: str = field(repr=False)
    """For a Kubernetes Secret, NAME/KEY."""

    json_schema: ClassVar[dict[str, Any]] = {"type": ["string", "number", "object"]}

    @classmethod
    def from_data(cls, given: object) -> Self:
        if isinstance(given, cls):
            return given
        if not isinstance(given, dict | list):
            return cls("text", str(given))
        if marked := _marked(given):
            return cls(marked.source, marked.content)
        pairs = {str(key).lower(): value for key, value in given.items()} if isinstance(given, dict) else {}
        if all(isinstance(each, str) for each in pairs.values()):
            if pairs.keys() == {"secret", "key"}:
                return cls("secret", _name_and_key(pairs["secret"].strip(), pairs["key"].strip()))
            if pairs.keys() in ({"env"}, {"file"}):
                [(source, content)] = pairs.items()
                return cls(source, str(content))
        raise ValueError("should be text, {env: NAME}, {file: PATH} or {secret: NAME, key: KEY}")

    @property
    def is_in_the_cluster(self) -> bool:
        """Only the kubelet reads such a value, and gives it to a pod."""
        return self.source == "secret"

    @property
    def is_the_runs_own(self) -> bool:
        """Whether it names a variable in which the run has passed a value on to a container."""
        return self.source == "env" and self.content.startswith(_VARIABLE_PREFIX)

    def as_data(self) -> object:
        """Only for `without_secrets` to find. In base64, so that nothing on the way takes it for a parameter."""
        return {_MARK: [self.source, b64encode(self.content.encode(errors="replace")).decode()]}

    def as_written(self) -> str | dict[str, str]:
        if self.is_in_the_cluster:
            return dict(zip(("secret", "key"), self.content.split("/"), strict=True))
        return self.content if self.source == "text" else {self.source: self.content}


def _name_and_key(name: str, key: str) -> str:
    if len(name) > 253 or not re.fullmatch(DNS_SUBDOMAIN, name):
        raise ValueError("`secret` should be the name of a Secret in the scenario's namespace")
    if not re.fullmatch(r"[-._a-zA-Z0-9]{1,253}", key):
        raise ValueError("`key` should be a Secret's key: use letters, digits, hyphens, dots and underscores")
    return f"{name}/{key}"


def is_marked(data: object) -> bool:
    """Whether it is a secret's `as_data`."""
    return _marked(data) is not None


def _marked(data: object) -> Secret | None:
    match data:
        case {"$secret": [("text" | "env" | "file" | "secret") as source, str(content)]}:
            return Secret(source, b64decode(content).decode())
    return None


class Url(Secret):
    """Its login and its query are secrets; the rest is shown."""

    any_scheme: ClassVar[bool] = False

    @classmethod
    def from_data(cls, given: object) -> Self:
        url = super().from_data(given.strip() if isinstance(given, str) else given)
        if url.source == "text":
            shown_url(url.content, cls.any_scheme)
        return url

    def as_data(self) -> object:
        plain = self.source == "text" and not set("?@#") & set(self.content)
        return self.content if plain else super().as_data()


class AnyUrl(Url):
    any_scheme = True


def shown_url(url: str, any_scheme: bool = False) -> str:
    """Raises ValueError if it is not one to send a request to."""
    try:
        parts = urlsplit(url)
        has_scheme = parts.scheme if any_scheme else parts.scheme in ("http", "https")
        valid = has_scheme and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        valid = False
    if not valid and any_scheme:
        raise ValueError("should be a URL such as http://HOST/PATH or tcp://HOST:PORT")
    if not valid:
        raise ValueError("should be a URL that starts with http:// or https://")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def without_secrets(
    data: Any, read: Callable[[Secret], str], refer: Callable[[Secret], object] = Secret.as_written
) -> tuple[Any, dict[str, str]]:
    """The data with a reference to a variable in each secret's place, and those variables."""
    variables: dict[str, str] = {}

    def as_variable(secret: Secret) -> dict[str, str]:
        name = f"{_VARIABLE_PREFIX}{len(variables) + 1}"
        variables[name] = read(secret)
        return {"env": name}

    return with_secrets_in_place(data, as_variable, refer), variables


def with_secrets_in_place(data: Any, read: Callable[[Secret], object], refer: Callable[[Secret], object]) -> Any:
    """`refer` is for those in the cluster, which are never read."""
    if secret := _marked(data):
        return refer(secret) if secret.is_in_the_cluster else read(secret)
    if isinstance(data, dict):
        return {key: with_secrets_in_place(value, read, refer) for key, value in data.items()}
    return [with_secrets_in_place(each, read, refer) for each in data] if isinstance(data, list) else data


def secrets_in_the_cluster(spec: Spec) -> dict[FieldPath, Secret]:
    return {path: each for path, each in _secrets_in(spec.as_data(), ()) if each.is_in_the_cluster}


def refuse_secrets_in_the_cluster(spec: Spec, advice: str = "needs `from: cluster`") -> None:
    """For the validator of a block that is not sent from a pod."""
    if found := secrets_in_the_cluster(spec):
        refuse_all([(path, f"{advice}, since the run itself never reads a Secret") for path in found])


def _secrets_in(data: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Secret]]:
    if secret := _marked(data):
        yield tuple(each for each in path if not str(each).startswith("$")), secret
    elif isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _secrets_in(value, (*path, key))
