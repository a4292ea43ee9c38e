"""Regular expressions from users and images, in RE2: Go's dialect, which no pattern can make run for long."""

from typing import Annotated

from pydantic import AfterValidator


def found_in(text: str, pattern: str) -> bool:
    """Raises ValueError for a pattern that is not valid."""
    return first_match(text, pattern) is not None


def first_match(text: str, pattern: str) -> str | None:
    """Its first group, if it has one."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        found = re2.search(pattern, text, options)
    except re2.error:
        raise ValueError(f"the pattern {pattern!r} is not valid RE2") from None
    return str(found.group(1 if found.groups() else 0) or "") if found else None


def _valid(pattern: str) -> str:
    found_in("", pattern)
    return pattern


Pattern = Annotated[str, AfterValidator(_valid)]
