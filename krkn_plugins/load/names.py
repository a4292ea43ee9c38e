"""An agent's work: finds names for addresses, as the pods of its namespace resolve them."""

import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.tasks import in_parallel, within
from krkn_plugins.load.agent import Job, Work

LONGEST_SECONDS = 4
_AT_ONCE = 16


class NamesJob(Job):
    addresses: tuple[str, ...]
    hosts: tuple[str, ...]
    """Names that may stand for them."""


@dataclass(frozen=True)
class Named:
    address: str
    host: str


def addresses_of(host: str) -> set[str]:
    with suppress(OSError, UnicodeError):
        return {str(each[4][0]) for each in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)}
    return set()


def name_of(address: str) -> str:
    with suppress(OSError):
        return socket.gethostbyaddr(address)[0]
    return ""


def _find_names(job: NamesJob, say: Callable[[Named], None], finish: Cancel) -> None:
    def look_up(host: str) -> None:
        for address in addresses_of(host).intersection(job.addresses):
            say(Named(address, host))

    def look_for_a_service(address: str) -> None:
        # Any other name, such as that of one of a Service's pods, stands for this address alone.
        if (name := name_of(address)).split(".")[2:3] == ["svc"]:
            say(Named(address, name))

    lookups = [
        *(partial(look_for_a_service, each) for each in job.addresses),
        *(partial(look_up, each) for each in job.hosts),
    ]
    with suppress(TimeoutError):
        within(LONGEST_SECONDS, partial(in_parallel, lambda each: each(), lookups, _AT_ONCE))


FIND_NAMES = Work("names", NamesJob, Named, _find_names)
