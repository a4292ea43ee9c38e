"""An image's reference, in its parts."""

import re
from dataclasses import dataclass, replace
from typing import Self

from krkn_plugins.model.values import TextValue

DEFAULT_REGISTRY = "docker.io"
TAG = r"\w[-\w.]{0,127}"
_SYNTAX = (
    r"((?P<registry>localhost(:[0-9]+)?|[-A-Za-z0-9]+(\.[-A-Za-z0-9]+)+(:[0-9]+)?|[-A-Za-z0-9]+:[0-9]+)/)?"
    r"(?P<path>[a-z0-9][-a-z0-9._]*(/[a-z0-9][-a-z0-9._]*)*)"
    rf"(:(?P<tag>{TAG}))?(@(?P<digest>sha256:[0-9a-f]{{64}}))?"
)


def is_loopback(registry: str) -> bool:
    return registry.partition(":")[0] in ("localhost", "127.0.0.1")


@dataclass(frozen=True)
class Reference(TextValue):
    registry: str
    path: str
    tag: str | None = None
    digest: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        if len(text) > 500 or not (match := re.fullmatch(_SYNTAX, text, re.ASCII)):
            raise ValueError(f"{text!r} is not an image; write HOST/PATH:TAG")
        registry, path = match["registry"] or DEFAULT_REGISTRY, match["path"]
        if registry == DEFAULT_REGISTRY and "/" not in path:
            path = f"library/{path}"
        return cls(registry, path, match["tag"] or (None if match["digest"] else "latest"), match["digest"])

    @property
    def name(self) -> str:
        """Of its repository."""
        return f"{self.registry}/{self.path}"

    def pinned(self, digest: str | None) -> Self:
        return replace(self, digest=self.digest or digest)

    def __str__(self) -> str:
        tag, digest = f":{self.tag}" if self.tag else "", f"@{self.digest}" if self.digest else ""
        return f"{self.name}{tag}{digest}"
