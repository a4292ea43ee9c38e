import random
import re

import pytest

from krkn_plugins.injector.effects.http_calls import is_http1_call, is_http2_call
from krkn_plugins.injector.effects.http_paths import fitting, plain_start, starting_with

HEADERS = bytes.fromhex("000003 01 04 00000007") + b"\x83\x86\xbe"


@pytest.mark.parametrize(
    ("path", "hit", "spared"),
    [
        ("/café", ["/caf%C3%A9", "/caf%c3%a9s", "/café", "/%63af%C3%a9"], ["/cafe", "/CAF%C3%A9", "/caf%25C3%25A9"]),
        ("/caf%c3%A9", ["/caf%C3%A9", "/café"], ["/caf%C3%A8"]),
        ("/a b", ["/a%20b"], ["/a+b", "/ab"]),
        ("/a%2fb/c", ["/a%2Fb/c"], ["/a/b/c", "/a%2Fb%2Fc"]),
        ("/100%", ["/100%25", "/100%"], ["/100%20"]),
        ("/a.(b)%2A", ["/a.%28b%29*"], ["/ax(b)*", "/a.(b)c"]),
    ],
)
def test_a_path_matches_in_every_spelling(path, hit, spared):
    expression = re.compile(starting_with(path).encode())

    assert [each for each in hit + spared if expression.match(each.encode())] == hit


@pytest.mark.parametrize("translate", [starting_with, fitting])
def test_no_text_of_a_path_reaches_the_proxys_config(translate):
    assert not set(translate("/'\" #\n{}é`")) & set("'\" #\n{}é`")


def test_only_what_clients_never_escape_is_looked_for_in_packets():
    assert [plain_start(each) for each in ("/api/v1.2", "/café", "/a*/b", "/~me")] == ["/api/v1.2", "/caf", "/a", "/"]


@pytest.mark.parametrize(
    ("data", "version"),
    [
        (b"GET /cart HTTP/1.1\r\nHost: shop\r\n\r\n", 1),
        (b"GET /cart HTTP/1.0\n\n", 1),
        (b"GET /cart?" + b"a" * 1400, 1),
        (b'GET /cart HTTP/1.1" 200 17\n', None),
        (b"GET /cart\r\n", None),
        (HEADERS, 2),
        (HEADERS + bytes.fromhex("000005 00 01 00000007") + bytes(5), 2),
        (HEADERS + b"this is no frame", None),
        (bytes.fromhex("000008 06 00 00000000") + bytes(8), None),
    ],
)
def test_only_the_start_of_a_call_is_taken_for_one(data, version):
    assert (is_http1_call(data), is_http2_call(data)) == (version == 1, version == 2)


def test_encrypted_data_that_starts_as_a_call_is_not_taken_for_one():
    rng = random.Random(0)
    starts = (
        rng.randrange(2**14).to_bytes(3) + b"\x01\x04" + (rng.getrandbits(31) | 1).to_bytes(4) for _ in range(500)
    )

    assert not any(is_http2_call(each + rng.randbytes(1400)) for each in starts)
