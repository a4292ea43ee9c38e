"""The namespaces of a scenario that names several, or a pattern."""

from dataclasses import dataclass

from krkn_plugins.model.objects import Json
from krkn_plugins.model.patterns import found_in


@dataclass(frozen=True)
class Reach:
    names: tuple[str, ...] = ()
    pattern: str | None = None

    def includes(self, namespace: str) -> bool:
        return found_in(namespace, self.pattern) if self.pattern else namespace in self.names

    def as_metadata(self) -> Json:
        return {"namespacePattern": self.pattern} if self.pattern else {"namespaces": list(self.names)}

    def __str__(self) -> str:
        return f"the namespaces that match {self.pattern}" if self.pattern else ", ".join(self.names)
