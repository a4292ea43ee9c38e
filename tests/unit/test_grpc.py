"""The gRPC client, against a real server."""

import asyncio

import grpc
import pytest
from grpc_health.v1 import health_pb2

from krkn_plugins.audit.looking import grpc_urls_at, speaks_http2
from krkn_plugins.load.client import client_for
from krkn_plugins.middleware.load import Load
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.latency import Ending
from tests.certificates import issue_chain
from tests.grpc_server import Cart
from tests.lab.servers import http_server


def calling(url, work, **fields):
    async def run():
        client = client_for(Load.model_validate({"url": url} | fields))
        await client.open()
        try:
            return await work(client)
        finally:
            await client.close()

    return asyncio.run(run())


def called(url, **fields):
    return calling(url, lambda client: client.invoke(0), **fields)


@pytest.fixture
def cart():
    with Cart() as cart:
        cart.url = f"grpc://127.0.0.1:{cart.port}"
        yield cart


def test_the_health_check_passes_only_while_the_server_is_serving(cart):
    assert called(cart.url).ending is Ending.OK
    assert called(f"{cart.url}/shop.Cart").cause == "NOT_FOUND"

    cart.health.set("", health_pb2.HealthCheckResponse.NOT_SERVING)

    assert called(cart.url).cause == "NOT_SERVING"


def test_a_method_gets_its_message_and_metadata(cart):
    fields = {"variables": {"token": "t"}, "headers": {"Authorization": "Bearer {{token}}"}}
    body = '{"name": "tea", "at": "2026-01-01T00:00:00Z"}'

    assert called(f"{cart.url}/shop.Cart/Add", requests={"body": body}, **fields).ending is Ending.OK

    [(method, name, metadata, _)] = cart.calls
    assert (method, name, metadata["authorization"]) == ("Add", "tea", "Bearer t")


@pytest.mark.parametrize(("code", "ending"), [("UNAVAILABLE", Ending.UNKNOWN), ("UNAUTHENTICATED", Ending.FAILED)])
def test_a_call_that_fails_is_an_error_and_is_sent_once(cart, code, ending):
    cart.fails_with = grpc.StatusCode[code]

    assert (called(f"{cart.url}/shop.Cart/Add")[:3], len(cart.calls)) == ((ending, code, code), 1)


@pytest.mark.parametrize(
    ("path", "body", "problem"),
    [
        ("shop.Carts/Get", "{}", "did you mean shop.Cart?"),
        ("shop.Cart/Gets", "{}", "did you mean Get?"),
        ("shop.Cart/Watch", "{}", "only unary ones"),
        ("shop.Cart/Get", '{"canary": 1}', "requests.body is not a shop.Item in JSON, which has name, at$"),
    ],
)
def test_a_call_that_cannot_be_made_says_why(cart, path, body, problem):
    with pytest.raises(ChaosError, match=problem):
        called(f"{cart.url}/{path}", requests={"body": body})


def test_with_no_reflection_only_the_health_check_works():
    with Cart(reflects=False) as cart:
        url = f"grpc://127.0.0.1:{cart.port}"
        with pytest.raises(ChaosError, match="no reflection"):
            called(f"{url}/shop.Cart/Get")
        assert grpc_urls_at(url) == [url]


@pytest.mark.parametrize(("connections", "peers"), [("reuse", 2), ("fresh", 4)])
def test_each_user_has_a_connection_of_its_own(cart, connections, peers):
    async def call(client):
        return [await client.invoke(each) for each in (0, 1, 0, 1)]

    calling(f"{cart.url}/shop.Cart/Get", call, connections=connections)

    assert len({each[3] for each in cart.calls}) == peers


def test_the_first_call_after_the_server_is_back_succeeds(cart):
    async def call(client):
        cart.server.stop(0).wait()
        causes = [(await client.invoke(0)).cause for _ in range(5)]
        with Cart(f"127.0.0.1:{cart.port}"):
            return [*causes, (await client.invoke(0)).cause]

    assert calling(cart.url, call, connections="reuse") == ["UNAVAILABLE"] * 5 + [""]


def test_tls_needs_the_servers_authority(tmp_path):
    leaf = issue_chain(tmp_path / "chain").leaf.read_bytes()
    with Cart(credentials=grpc.ssl_server_credentials([(leaf, leaf)])) as cart:
        url = f"grpcs://127.0.0.1:{cart.port}"
        authority = "".join((tmp_path / "chain" / each).read_text() for each in ("root", "intermediate"))

        assert (called(url, ca=authority).cause, called(url).cause) == ("", "UNAVAILABLE")


def test_an_audit_calls_only_what_declares_that_it_has_no_side_effects(cart):
    assert grpc_urls_at(cart.url) == [cart.url, f"{cart.url}/shop.Cart/Get"]
    assert [each[0] for each in cart.calls] == ["Get"]
    with http_server(lambda request: (200, "")) as other:
        assert (speaks_http2(cart.url), speaks_http2(other)) == (True, False)
