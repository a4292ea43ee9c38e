import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from krkn_plugins.audit import openapi

ID = {"name": "id", "in": "path", "required": True}
DOCUMENT = {
    "openapi": "3.1.0",
    "servers": [{"url": "https://shop.example.com/v1/"}],
    "components": {"schemas": {"Login": {"properties": {"email": {}, "password": {}}}}},
    "paths": {
        "/orders": {"get": {"parameters": [{"name": "page", "in": "query"}]}, "post": {}},
        "/orders/{id}": {"parameters": [ID | {"schema": {"example": "a/1"}}], "get": {}},
        "/users/{id}": {"get": {"parameters": [ID]}},
        "/search": {"get": {"parameters": [{"name": "q", "in": "query", "required": True}]}},
        "/cart": {"delete": {}},
        "/old": {"get": {"deprecated": True}},
        "/admin/clearCache": {"get": {}},
        "/db/vacuum": {"get": {}},
        "/everything": {"get": {"summary": "Delete every order"}},
        "/cache": {"get": {"description": "Clears the cache"}},
        "/logout": {"get": {}, "post": {}},
        "/users/all": {"get": {"operationId": "delete_all"}},
        "@elsewhere/": {"get": {}},
        "/auth/login": {
            "post": {
                "requestBody": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Login"}}}}
            }
        },
    },
}


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_only_gets_that_need_nothing_and_do_not_sound_like_an_action_are_taken(dump):
    document = openapi.read(dump(DOCUMENT))

    assert document.paths_to_get() == ("/v1/orders", "/v1/orders/a%2F1")
    assert document.login_at("http://web") == openapi.Login("http://web/v1/auth/login", ("email", "password"))


@pytest.mark.parametrize("text", ["<html>", "[]", '{"paths": {}}', "openapi: [", "[" * 100_000])
def test_any_other_answer_is_no_document(text):
    assert openapi.read(text) is None


_KEYS = [
    "/a",
    "/login/{id}",
    "get",
    "post",
    "parameters",
    "in",
    "path",
    "name",
    "id",
    "example",
    "schema",
    "$ref",
    "url",
]
_WORDS = st.sampled_from([*_KEYS, "#/paths", "//[", "/..", "@x"])
_JSON = st.recursive(_WORDS | st.none() | st.integers(), lambda each: st.lists(each) | st.dictionaries(_WORDS, each))


@settings(derandomize=True, max_examples=100, deadline=None)
@given(_JSON, _JSON, _JSON)
def test_no_document_leads_out_of_its_origin(paths, item, servers):
    for given_paths in (paths, {"/login/{id}": item, "/a": {"get": item, "post": item}}):
        document = openapi.read(json.dumps({"swagger": "2.0", "paths": given_paths, "servers": servers}))

        assert all(each.startswith("/") and "/.." not in each for each in document.paths_to_get())
        assert (login := document.login_at("http://web")) is None or login.url.startswith("http://web/")
