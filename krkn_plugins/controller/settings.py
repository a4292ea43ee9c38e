"""What the controller's operator decides, and no workflow can."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from krkn_plugins.model.options import RunOptions
from krkn_plugins.registry.reference import Reference


@dataclass(frozen=True)
class Settings:
    options: RunOptions
    allowed_images: tuple[str, ...]
    """Globs. With none, the repository's own images are allowed."""

    @property
    def allowlist(self) -> tuple[str, ...]:
        return self.allowed_images or (Reference.parse(str(self.options.repository)).name,)

    def allows(self, image: Reference) -> bool:
        # Beside a digest the tag is not what is pulled, so it must not match a pattern.
        pulled = f"{image.name}@{image.digest}" if image.digest else str(image)
        return any(fnmatchcase(name, pattern) for name in (image.name, pulled) for pattern in self.allowlist)
