"""What a client is, and how one is found: the files of `clients`, and other packages' entry points."""

import errno
import os
import pkgutil
import socket
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import find_spec
from ssl import SSLCertVerificationError, SSLError
from typing import ClassVar
from urllib.parse import urlsplit

from krkn_plugins.base.extras import require_extra
from krkn_plugins.load import clients
from krkn_plugins.load.ledger import Reply
from krkn_plugins.load.spec import LoadSpec
from krkn_plugins.load.writes.history import WriteLog
from krkn_plugins.load.writes.ids import MOST_WRITES, Tally
from krkn_plugins.model.errors import InputError, load_installed
from krkn_plugins.model.image import CLIENTS_TAG, KIND_VARIABLE
from krkn_plugins.model.latency import Cause, Ending
from krkn_plugins.runtime.secret_values import reveal_url

__all__ = ["Cause", "Client", "Ending", "LoadSpec", "Reply", "cause_of"]

ENTRY_POINT_GROUP = "krkn_plugins.clients"
_OTHER_NAMES = {"postgres": "postgresql", "mariadb": "mysql", "valkey": "redis", "valkeys": "redis"}
_CAUSES: dict[int | None, str] = {
    errno.ECONNREFUSED: Cause.REFUSED,
    errno.ECONNRESET: Cause.RESET,
    errno.EPIPE: Cause.RESET,
    errno.EHOSTUNREACH: Cause.NO_ROUTE,
    errno.ENETUNREACH: Cause.NO_ROUTE,
    errno.EADDRNOTAVAIL: "the sender ran out of ports",
}


class Client(ABC):
    """Carries out the operations of one sender. It never tries one again."""

    schemes: ClassVar[tuple[str, ...]]
    operation: str
    """What reports call one, such as GET."""
    only_connects: ClassVar[bool] = False
    takes: ClassVar[frozenset[str]] = frozenset()
    """Those that it can carry out of `variables`, `headers`, `login`, `steps` and `writes`."""
    library: ClassVar[str | None] = None
    """A module that it needs, and that only the image `clients` has. It must import that no sooner than in `open`."""
    scratch: ClassVar[str] = ""
    """Of a store: what it calls the object that takes the writes, such as `table`."""
    most_writes: ClassVar[int] = MOST_WRITES
    keeps_one_copy = False
    """Whether that object lies on only one of a cluster's servers, which the cluster chooses."""
    writes: WriteLog | None = None
    """Its sender sets it, if the writes are to be read back."""

    def __init__(self, url: str, spec: LoadSpec) -> None:
        """It opens nothing, since it is also made to check a load before a run. It may raise InputError."""
        self.url, self.spec = url, spec

    @classmethod
    def why_unfit(cls, url: str, spec: LoadSpec) -> str | None:
        """For `validate`, so it reads no secret."""
        return None

    @classmethod
    def require_library(cls, in_container: bool = False) -> None:
        """To send from this process, or from a step's container."""
        if not cls.library:
            return
        from_a_pod = f"give it `from: cluster`, so that it is sent from the image `{CLIENTS_TAG}`"
        is_built_in = cls.__module__.startswith(clients.__name__)
        if is_built_in and in_container:
            raise InputError(f"load.url: a step's image has no client for {cls.schemes[0]}://; {from_a_pod}")
        if is_built_in and KIND_VARIABLE not in os.environ:
            require_extra("clients", f"load.url: a {cls.schemes[0]}:// load from this machine", f"or {from_a_pod}")
        elif not find_spec(cls.library):
            raise InputError(f"load.url: its client needs {cls.library}, which is not installed here; {from_a_pod}")

    def source(self) -> str:
        """The address from which this machine reaches the URL, if it does. No packet goes there."""
        with suppress(OSError, UnicodeError):
            family, *_, address = socket.getaddrinfo(urlsplit(self.url).hostname, 9, type=socket.SOCK_DGRAM)[0]
            with socket.socket(family, socket.SOCK_DGRAM) as route:
                route.connect(address)
                return str(route.getsockname()[0])
        return ""

    async def open(self) -> None:
        return

    @abstractmethod
    async def invoke(self, user: int) -> Reply:
        """Several may be under way at once, for one user too. One that passes its deadline is cancelled."""

    async def read_back(self, tally: Tally, markers: Sequence[str], writes: int) -> str:
        """Of a client that takes `writes`. It raises ChaosError unless it has read all.

        The answer is why some could be missing even with no fault.
        """
        raise NotImplementedError

    async def close(self) -> None:
        return


def cause_of(error: OSError) -> str:
    """In few and fixed words, since a library's own message can quote the URL."""
    if isinstance(error, socket.gaierror):
        return Cause.UNRESOLVED
    if isinstance(error, SSLError):
        return Cause.UNTRUSTED if isinstance(error, SSLCertVerificationError) else "TLS error"
    return _CAUSES.get(error.errno, "connection failed")


def client_for(spec: LoadSpec) -> Client:
    url = reveal_url(spec.given_url)
    if why := why_unfit(url, spec):
        raise InputError(f"load.url: {why}")
    found = find_client(urlsplit(url).scheme)
    assert found
    return found(url, spec)


def known_client(spec: LoadSpec) -> type[Client] | None:
    """None while the scheme is not known, since the URL is in a Secret."""
    if not spec.given_url.is_in_the_cluster:
        return find_client(urlsplit(reveal_url(spec.given_url)).scheme)
    return find_client("http") if spec.login or spec.steps else None


def why_unfit(url: str, spec: LoadSpec) -> str | None:
    if found := find_client(scheme := urlsplit(url).scheme):
        given = {"variables": spec.values, "headers": spec.headers, "login": spec.login, "steps": spec.steps}
        unused = [key for key, value in (given | {"writes": spec.writes}).items() if value and key not in found.takes]
        return f"a {scheme}:// load takes no `{unused[0]}`" if unused else found.why_unfit(url, spec)
    known = sorted({*_built_in(), *entry_points(group=ENTRY_POINT_GROUP).names, "https", "grpcs"})
    return f"should be a URL that starts with one of {', '.join(f'{each}://' for each in known)}"


def find_client(scheme: str) -> type[Client] | None:
    """Imports only the one that is asked for. The file of a protocol also has its form with TLS."""
    for name in _built_in() & {scheme, scheme.removesuffix("s"), _OTHER_NAMES.get(scheme)}:
        for member in vars(import_module(f"{clients.__name__}.{name}")).values():
            if found := _as_client_of(scheme, member):
                return found
    for point in entry_points(group=ENTRY_POINT_GROUP, name=scheme):
        found = _as_client_of(scheme, load_installed(f"client {point.name} ({point.value})", point.load))
        if not found:
            raise InputError(f"the entry point {point.name} ({point.value}) should be a Client with that scheme")
        return found
    return None


def _built_in() -> set[str]:
    return {each.name for each in pkgutil.iter_modules(clients.__path__)}


def _as_client_of(scheme: str, found: object) -> type[Client] | None:
    if isinstance(found, type) and issubclass(found, Client) and scheme in getattr(found, "schemes", ()):
        return found
    return None
