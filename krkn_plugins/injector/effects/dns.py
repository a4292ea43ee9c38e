"""Makes lookups fail. It drops or rewrites the answers, since the sender of a dropped query would be told at once."""

from collections.abc import Iterator
from pathlib import Path

from krkn_plugins.injector.effect import EffectError
from krkn_plugins.injector.effects.peers import IF_FROM_PEER, PeerEffect
from krkn_plugins.injector.effects.timed_table import ARRIVAL, packets_hit
from krkn_plugins.injector.protocol import Measure

# Where a message starts, after the headers of UDP, of TCP, and of TCP with timestamps. TCP puts a length before it.
_MESSAGE_OFFSETS = {"meta l4proto udp": 8, "tcp doff 5": 20 + 2, "tcp doff 8": 32 + 2}
_CODES, _ANSWER_FLAGS = {"servfail": 2, "nxdomain": 3, "refused": 5}, 0x8180
_NAME_OFFSET, _CODE_OFFSET, _NO_SUCH_NAME = 12, 3, 3
# Older kernels reach no further into a packet.
_LAST_BYTE = 255
_LONGEST_BEFORE_SEARCHED = 64


class Dns(PeerEffect):
    """Its peers are name servers."""

    action = "pod-dns-error"
    # Its own lookups would count as the app's.
    looks_up_again = False

    def place(self) -> str:
        rules = list(_rules_for(self.settings["domains"])) if self.settings["domains"] else [IF_FROM_PEER]
        only_dns = ["meta l4proto != { tcp, udp } accept", "th sport != 53 accept"]
        hooks = {ARRIVAL: [*only_dns, *rules]}
        if code := _CODES.get(error := self.settings.get("error", "")):
            # The kernel mends the checksum. Over TCP a message need not start where a packet does.
            rewrite = f"meta l4proto udp @ih,16,16 set {_ANSWER_FLAGS | code} accept; drop"
            try:
                self.load(hooks, "drop", action_in=rewrite)
                return "nftables"
            except EffectError as refusal:
                # A resolver reports the other errors as it does a timeout.
                if code == _NO_SUCH_NAME:
                    raise EffectError(f"{error} needs Linux 5.16: {refusal}") from None
                self.warning = f"{error} needs Linux 5.16, so the answers are dropped, and lookups time out"
        self.load(hooks, "drop")
        return "nftables"

    def spared_calls(self) -> None:
        return None

    def measure(self, seconds: float) -> Measure:
        unit = "lookups failed" if self.settings.get("error") in _CODES and not self.warning else "lookups unanswered"
        return Measure(packets_hit(self.request, seconds), unit)


def _rules_for(domains: list[str]) -> Iterator[str]:
    """They read the question's name byte by byte, and stop at its end: the answers that follow hold other names."""
    exact = [_on_the_wire(form) for name in domains if "*" not in name for form in _as_resolvers_ask(name)]
    exact += (_on_the_wire(name.removesuffix(".*"))[:-1] for name in domains if name.endswith(".*"))
    endings = [
        (_on_the_wire(form), _LONGEST_BEFORE_SEARCHED if searched else _LAST_BYTE)
        for name in domains
        if name[0] == "*"
        for searched, form in enumerate(_as_resolvers_ask(name[2:]))
    ]
    for header, message in _MESSAGE_OFFSETS.items():
        start = message + _NAME_OFFSET
        yield from (f"{header} {_bytes_at(start, name)} {IF_FROM_PEER}" for name in exact)
        # A resolver tries other.test as other.test.corp.test first, and must hear that there is no such name.
        yield f"{header} @th,{(message + _CODE_OFFSET) * 8 + 4},4 == {_NO_SUCH_NAME} accept"
        for at in range(start + 1, _LAST_BYTE) if endings else ():
            fitting = (name for name, longest in endings if at - start <= longest and at + len(name) < _LAST_BYTE)
            yield f"{header} @th,{(at - 1) * 8},8 == 0 accept"
            yield from (f"{header} {_bytes_at(at, name)} {IF_FROM_PEER}" for name in fitting)


def _as_resolvers_ask(name: str) -> list[str]:
    """The service `db` is looked up as db.shop.svc.cluster.local."""
    config = Path("/etc/resolv.conf")
    lines = config.read_text(errors="replace").splitlines() if config.exists() and not name.endswith(".") else []
    searched = [each.rstrip(".") for line in lines if line.startswith("search") for each in line.split()[1:]]
    return [name.rstrip("."), *(f"{name}.{each}" for each in searched if each)]


def _on_the_wire(name: str) -> bytes:
    return b"".join(bytes([len(label)]) + label for label in name.lower().encode().split(b".")) + b"\0"


def _bytes_at(offset: int, wanted: bytes) -> str:
    """In either letter case. One comparison takes 16 bytes."""

    def part(at: int, piece: bytes) -> str:
        mask = bytes(0xDF if bytes([each]).isalpha() else 0xFF for each in piece)
        return f"@th,{at * 8},{len(piece) * 8} & 0x{mask.hex()} == 0x{piece.upper().hex()}"

    return " ".join(part(offset + index, wanted[index : index + 16]) for index in range(0, len(wanted), 16))
