"""Takes secrets out of text that comes from an app or a command."""

import html
import json
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from krkn_plugins.model.words import without_escapes

_MASK = "***"
_CREDENTIAL = (
    "passw|passphrase|pwd|secret|token|authorization|cookie|session|credential|(?:api|access|private)[-_]?key|jwt|csrf"
)
_NAMED_VALUE = re.compile(
    rf"""((?:{_CREDENTIAL})[\w-]{{0,30}}["']? ?[:=] ?)("(?:[^"\\]|\\.)*|'[^']*|(?:Bearer |Basic )?[^\s"',&;}}]+)""",
    re.IGNORECASE,
)
_LONG_WORD = re.compile(r"[A-Za-z0-9+_-]{24,}")
# Any shorter value is also a part of many other words.
_SHORTEST_PART = 4
_PIECE = 8


def masked(text: str, secrets: Iterable[str]) -> str:
    parts = {part.strip() for secret in secrets for part in secret.splitlines()} - {""}
    for part in sorted(parts, key=len, reverse=True):
        text = text.replace(part, _MASK)
    return text


def names_a_credential(name: str) -> bool:
    return bool(re.search(rf"{_CREDENTIAL}|(?<![a-z])(pass|pw|pin|otp|auth)(?![a-z])", name, re.IGNORECASE))


def safe_lines(text: str, secrets: Iterable[str]) -> list[str]:
    """Without these secrets in any usual encoding, and without whatever looks like another one."""
    known = set(secrets) - {""}
    forms = {form for each in known if len(each) >= _SHORTEST_PART for form in _encodings_of(each)}
    text = masked(text, forms)
    # An app may have escaped only some of a secret's characters.
    for decode in (unquote, unquote_plus, html.unescape):
        if (hidden := masked(decoded := decode(text), forms)) != decoded:
            text = hidden
    text = _without_pieces(text, forms)
    for short in (each for each in known if len(each) < _SHORTEST_PART and each.strip()):
        text = re.sub(rf"(?<![\w.]){re.escape(short)}(?!\w)", _MASK, text)
    text = _LONG_WORD.sub(lambda found: _MASK if re.search("[0-9]", found[0]) else found[0], text)
    text = _NAMED_VALUE.sub(lambda found: found[1] + found[2][0] * (found[2][0] in "\"'") + _MASK, text)
    return [without_escapes(line).rstrip() for line in text.splitlines() if line.strip()]


def _without_pieces(text: str, secrets: Iterable[str]) -> str:
    """As where an app has cut a value short."""
    pieces = {each[at : at + _PIECE] for each in secrets for at in range(len(each) - _PIECE + 1)}
    kept, hidden_until = list[str](), 0
    for at, character in enumerate(text):
        if text[at : at + _PIECE] in pieces:
            kept += [_MASK] * (at >= hidden_until)
            hidden_until = at + _PIECE
        elif at >= hidden_until:
            kept.append(character)
    return "".join(kept)


def _encodings_of(secret: str) -> Iterator[str]:
    yield from (secret, html.escape(secret), quote(secret, safe="", errors="replace"))
    yield from (quote_plus(secret, errors="replace"), b64encode(secret.encode(errors="replace")).decode())
    yield from (json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1], repr(secret)[1:-1])
    yield secret.encode(errors="replace").decode("latin-1")
