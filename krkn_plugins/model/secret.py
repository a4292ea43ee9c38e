"""Values that must reach no output: written in place, or as `{env: NAME}` or `{file: PATH}`."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self
from urllib.parse import urlsplit

from krkn_plugins.model.values import TextValue

_MARK = "$secret"
_VARIABLE_PREFIX = "KRKN_PLUGINS_SECRET_"


@dataclass(frozen=True)
class Secret(TextValue):
    source: str
    """`text`, `env` or `file`."""
    content: str = field(repr=False)

    json_schema: ClassVar[dict[str, Any]] = {"type": ["string", "number", "object"]}

    @classmethod
    def from_data(cls, given: object) -> Self:
        if isinstance(given, cls):
            return given
        if not isinstance(given, dict | list):
            return cls("text", str(given))
        pairs = [(str(key).lower(), value) for key, value in given.items()] if isinstance(given, dict) else []
        if len(pairs) != 1 or pairs[0][0] not in ("env", "file") or not isinstance(pairs[0][1], str):
            raise ValueError("should be text, {env: NAME} or {file: PATH}")
        return cls(*pairs[0])

    def as_data(self) -> object:
        """Only for `without_secrets` to find. In base64, so that nothing on the way takes it for a parameter."""
        return {_MARK: [self.source, b64encode(self.content.encode(errors="replace")).decode()]}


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


def masked(text: str, secrets: Iterable[str]) -> str:
    parts = {part.strip() for secret in secrets for part in secret.splitlines()} - {""}
    for part in sorted(parts, key=len, reverse=True):
        text = text.replace(part, "***")
    return text


def without_secrets(data: Any, read: Callable[[Secret], str]) -> tuple[Any, dict[str, str]]:
    """The data with a reference to a variable in each secret's place, and those variables."""
    variables: dict[str, str] = {}

    def as_variable(secret: Secret) -> dict[str, str]:
        name = f"{_VARIABLE_PREFIX}{len(variables) + 1}"
        variables[name] = read(secret)
        return {"env": name}

    return with_secrets_in_place(data, as_variable), variables


def with_secrets_in_place(data: Any, read: Callable[[Secret], object]) -> Any:
    if isinstance(data, dict) and isinstance(marked := data.get(_MARK), list):
        return read(Secret(marked[0], b64decode(marked[1]).decode()))
    if isinstance(data, dict):
        return {key: with_secrets_in_place(value, read) for key, value in data.items()}
    return [with_secrets_in_place(each, read) for each in data] if isinstance(data, list) else data
