"""Finds what may be an address in a setting or a file, whatever its format. It knows no cluster."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from krkn_plugins.model.words import kebab

# A variable whose value is not known stays within its word.
_WORD = r"""(?:\$[({][^\s)}]{0,99}[)}]|\[[0-9a-fA-F:]{2,39}\]|[^\s"'`,;=(){}<>\[\]|&\\])+"""
# A password may hold almost anything. An @ in a path, a query or a list of options ends no login.
_LOGIN = r"""(?![^\s/:@]*(?::[0-9]+)?/)(?:(?![;?&]\w+=|://)[^\s"]){0,512}@"""
_TOKEN = re.compile(
    rf"""
      (?:^[ \t]*(?:;|//)|(?<!\S)\#).*  # A comment.
    | (?P<scheme>[A-Za-z][\w+.:-]{{0,40}})://(?:{_LOGIN})?(?P<hosts>(?:{_WORD}|,(?![\w+]+://))*)(?:[&=][^\s"',;]*)?
    | (?P<word>{_WORD})(?P<assigned>["']?[ \t]*=|["' ][ \t]*:)?
    """,
    re.VERBOSE | re.MULTILINE,
)
_HOST_AND_PORT = re.compile(
    r"(?:tcp:|dns:|dns\w*\+|//)?(?P<host>\w[\w.-]{0,252}|\[[0-9a-f:]+\])(?::(?P<port>[0-9]{1,5})|:\$.*)?(?:[/?].*)?"
    r"|(?P<listed_host>\w[\w.-]{0,252}):(?P<listed_port>[0-9]{1,5}):.*"
)
_KEY = re.compile(r"[-\w.$]{1,253}:?")
_PORT = re.compile("[0-9]{1,5}")
_CONTINUES_A_LIST = re.compile(r"""["']?\s*,\s*["']?""")

_SCHEME_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}
_SCHEME_PORTS |= {"postgres": 5432, "postgresql": 5432, "mysql": 3306, "redis": 6379, "rediss": 6379, "nats": 4222}
_SCHEME_PORTS |= {"amqp": 5672, "amqps": 5671, "mongodb": 27017}
_SCHEMES_WITH_NO_HOST = {"file", "unix", "sqlite", "s3", "s3a", "gs", "classpath"}
_RESOLVERS = {"dns", "xds", "kubernetes", "passthrough"}
"""gRPC's. The name to look up is in their path."""

# These are for a key in lower case, with hyphens between its words.
_HOST_WORD = (
    "(?:(?:host(?:-?name)?|addr|address|url|uri|server|service|svc|endpoint|upstream|backend|broker|target|dsn)(?:e?s)?"
    "|nodes|seeds|peers|contact-points|data-source|(?:proxy|grpc|cgi|uwsgi)-pass|^h)"
)
_ENDS_IN_A_HOST_WORD = re.compile(f"{_HOST_WORD}[-0-9]*$")
_HAS_A_HOST_WORD = re.compile(f"{_HOST_WORD}(-|$)")
_NAMES_A_PORT = re.compile("(^|-)(pg)?ports?(-|$)|^p$")
_NAMES_A_SECRET = re.compile("(password|passwd|pwd|secret|token|credentials?|(^|-)(pass|key))$")
_NAMES_A_LOGIN = re.compile("(user(-?name|-id)?|login|(^|-)(auth|uid|u))$")
_NAMES_NOTHING_TO_CALL = re.compile(
    r"(^|-)(listen|listeners?|bind|advertised?|allowed|cors|origins|no-proxy|xmlns)(-|$)|^server-name$"
    r"|(^|-)(otel|dd|apm|jaeger)-service(-name)?$|(^|-)(image|label|account)$"
)


class Address(NamedTuple):
    host: str
    is_clear: bool
    """It is in a URL, has a port, or has a key that names a host. Any other counts only if it is a Service's name."""
    port: int | None = None
    """The one that was written with it."""
    likely_ports: tuple[int, ...] = ()
    """Otherwise: its scheme's, or those of other keys."""
    key: str = ""
    """Set if another key may give its port."""


class PortSetting(NamedTuple):
    key: str
    number: int


Mention = Address | PortSetting


def mentions_in(key: str, text: str) -> Iterator[Mention]:
    """`key` is the name of the whole text, if that is one value or a list of them."""
    whole = _words_of(key)
    if _NAMES_NOTHING_TO_CALL.search(whole) or _is_secret(whole):
        return
    before, end = "", 0
    for token in _TOKEN.finditer(text):
        gap, end, word = text[end : token.start()], token.end(), token["word"]
        is_listed = word == "-" or before == "-" or _CONTINUES_A_LIST.fullmatch(gap)
        # In most formats, a value's key is the word before it.
        if before and not is_listed:
            key = before if _KEY.fullmatch(before) else ""
        elif before.endswith(":"):
            key = before
        if token["scheme"]:
            yield from _in_url(key, token["scheme"].lower(), token["hosts"].lower())
        elif word and not (token["assigned"] or word.endswith(":")):
            yield from _in_word(key, word.lower(), before.lower() if "\n" not in gap else "")
        if word or token["scheme"]:
            before = word or token[0]


def with_ports(mentions: Sequence[Mention]) -> list[Address]:
    """A port goes to the host whose key begins most like its own, and of several such, to the last before it."""
    addresses = [each for each in mentions if isinstance(each, Address)]
    if len(addresses) == len(mentions):
        return addresses
    latest = {_stem_of(each.key): each for each in reversed(addresses) if each.key}
    ports: dict[Address, list[int]] = {}
    for each in mentions:
        if isinstance(each, PortSetting):
            beginnings = (each.key[:length] for length in range(len(each.key), -1, -1))
            if address := next((latest[stem] for stem in beginnings if stem in latest), None):
                ports.setdefault(address, []).append(each.number)
        elif each.key:
            latest[_stem_of(each.key)] = each
    return [each._replace(likely_ports=tuple(ports[each])) if each in ports else each for each in addresses]


def _in_url(key: str, scheme: str, hosts: str) -> Iterator[Address]:
    words = _words_of(key)
    if scheme in _SCHEMES_WITH_NO_HOST or _NAMES_NOTHING_TO_CALL.search(words) or _is_secret(words):
        return
    if scheme in _RESOLVERS:
        hosts = hosts.rpartition("/")[2]
    protocol = scheme.removeprefix("jdbc:").partition("+")[0]
    likely = (_SCHEME_PORTS[protocol],) if protocol in _SCHEME_PORTS else ()
    for each in re.split("[/?#]", hosts)[0].split(","):
        if found := _host_and_port(each):
            yield Address(found[0], is_clear=True, port=found[1], likely_ports=likely)


def _in_word(key: str, word: str, before: str) -> Iterator[Mention]:
    words = _words_of(key)
    if _PORT.fullmatch(word):
        if _NAMES_A_PORT.search(words):
            yield PortSetting(words, int(word))
        # As in `nc -z db 5432`.
        elif found := _host_and_port(before):
            yield Address(found[0], is_clear=False, port=int(word))
        return
    login, _, rest = word.rpartition("@")
    if not (found := _host_and_port(rest)):
        return
    if _NAMES_NOTHING_TO_CALL.search(words) or _is_secret(words) or _NAMES_A_LOGIN.search(words):
        return
    host, port = found
    if port:
        yield Address(host, is_clear=True, port=port)
    elif _ENDS_IN_A_HOST_WORD.search(words):
        yield Address(host, is_clear=True, key=words)
    elif _HAS_A_HOST_WORD.search(words) and "/" not in word:
        yield Address(host, is_clear=False, key=words)
    elif "." in host or ":" in login:
        yield Address(host, is_clear=False)


def _host_and_port(text: str) -> tuple[str, int | None] | None:
    if not (found := _HOST_AND_PORT.fullmatch(text)):
        return None
    host, port = found["host"] or found["listed_host"], found["port"] or found["listed_port"]
    return host.strip("[].").lower(), int(port) if port else None


def _is_secret(words: str) -> bool:
    """nginx's `proxy_pass` is none."""
    return bool(_NAMES_A_SECRET.search(words)) and not _ENDS_IN_A_HOST_WORD.search(words)


@lru_cache(maxsize=4096)
def _words_of(key: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", kebab(key)))


@lru_cache(maxsize=4096)
def _stem_of(words: str) -> str:
    """Such as `db-` for `db-host`."""
    found = _ENDS_IN_A_HOST_WORD.search(words) or _HAS_A_HOST_WORD.search(words)
    return words[: found.start()] if found else words
