"""A path as the user wrote it, and the ways in which a client may spell it."""

import re
from urllib.parse import unquote_to_bytes

_DIGIT = "[0-9A-Fa-f]"
_ESCAPE = f"%{_DIGIT}{_DIGIT}"
_LATER_BYTE = rf"(?:[\x80-\xbf]|%[89ABab]{_DIGIT})"
_ONE_CHARACTER = f"(?>(?:{_ESCAPE}|.){_LATER_BYTE}*)"
_BETWEEN_CHARACTERS = f"(?!(?<=%){_DIGIT}{_DIGIT}|(?<=%{_DIGIT}){_DIGIT}|{_LATER_BYTE})"


def starting_with(path: str) -> str:
    """A regular expression for bytes. No character of the path is in it as itself, so none can be read as syntax."""
    return f"^{_spellings(path)}"


def fitting(pattern: str) -> str:
    """The same for a whole path, where * is any text and ? is one character."""
    first, *later = ("(?&one)".join(map(_spellings, part.split("?"))) for part in pattern.split("*"))
    # The first place for each inner part is as good as any. To try others could take very long.
    inner = "".join(f"(?>.*?(?&between){part})" for part in later[:-1])
    last = f".*?(?&between){later[-1]}" if later else ""
    return f"(?(DEFINE)(?<one>{_ONE_CHARACTER})(?<between>{_BETWEEN_CHARACTERS}))^{first}{inner}{last}$"


def plain_start(path: str) -> str:
    """As much of a path or a pattern as clients send with no escapes."""
    return re.split(r"[^-/._A-Za-z0-9]", path, maxsplit=1)[0]


def _spellings(text: str) -> str:
    return "".join(map(_spellings_of_one, re.findall(f"{_ESCAPE}|.", text, re.DOTALL)))


def _spellings_of_one(written: str) -> str:
    # A slash parts a path, and an escaped one does not.
    if written == "/":
        return r"\x2f"
    if written.upper() == "%2F":
        return "%2[Ff]"
    if written in ("%", "%25"):
        return f"(?:%25|(?!{_ESCAPE})%)"
    return "".join(rf"(?:\x{byte:02x}|%(?i:{byte:02x}))" for byte in unquote_to_bytes(written))
