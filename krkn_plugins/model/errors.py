"""Errors whose message is all that a user needs, so they are shown with no traceback."""

from collections.abc import Callable
from typing import Any


class ChaosError(Exception):
    """Work that was asked for could not be done. Exit status 1."""


class InputError(ChaosError):
    """Input was refused before any write. Exit status 2."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class Unreachable(ChaosError):
    """A server gave no answer at all."""


class LoginNeeded(ChaosError):
    """A registry wants a login, or another one."""


class NotInRegistry(ChaosError):
    """A registry has said that it lacks something."""


class OtherVersion(ChaosError):
    """An image is not of this release."""


class Cancelled(Exception):
    """A wait was ended from outside. The message says by what."""


def without_foreign_text(error: Exception) -> str:
    """Only our own messages are known to hold no secret."""
    if isinstance(error, ChaosError) and str(error):
        return str(error)
    return type(error).__name__


def explain(error: BaseException) -> str:
    if isinstance(error, ChaosError):
        return str(error)
    return f"unexpected {type(error).__name__}: {error}"


def load_installed(what: str, load: Callable[[], object]) -> Any:
    """Another package's module may raise anything while it is imported."""
    try:
        return load()
    except Exception as error:
        raise InputError(f"the installed {what} does not load: {error!r}") from None
