"""Journeys against real sockets."""

import asyncio
import json
from base64 import b64encode
from collections import Counter
from itertools import count
from urllib.parse import parse_qs, quote, unquote, urlsplit
from xml.etree import ElementTree

import pytest

from krkn_plugins.load.client import client_for
from krkn_plugins.load.journey.answers import LARGEST_ANSWER
from krkn_plugins.model.latency import Ending
from tests.unit.http_app import app
from tests.unit.loading import KILLING, only

AWKWARD = "a\"b'c\\ &=?#/%41+<é>{{id}} $(x)"
LOGIN = """
login: [{name: login, method: POST, path: /login, body: {password: pw}, capture: {token: $.token}}]
headers: {Authorization: "Bearer {{token}}"}
"""


def journeys(url, fields, users=(0,), together=False):
    """The replies, with one journey for each of `users`."""
    block = "".join(f"  {line}\n" for line in fields.strip().splitlines())
    [load] = only(f"{KILLING}load:\n  url: {url}\n{block}").middlewares

    async def make():
        client = client_for(load)
        try:
            if together:
                return await asyncio.gather(*map(client.invoke, users))
            return [await client.invoke(each) for each in users]
        finally:
            await client.close()

    return asyncio.run(make())


def error_of(answer, fields):
    with app(answer) as (url, _):
        [reply] = journeys(url, fields)
    assert reply.ending is not Ending.OK
    return reply.steps[-1].error


def test_each_user_logs_in_once_and_each_journey_has_an_id_of_its_own():
    tokens = count()
    with app(lambda request: (200, {"token": f"t{next(tokens)}"} if request.path == "/login" else {})) as (url, seen):
        steps = 'steps: [{method: POST, path: /orders, body: {ref: "{{id}}"}}, {path: "/orders/{{id}}"}]'
        replies = journeys(url, LOGIN + steps, users=[0, 1, 0, 1, 0], together=True)

    assert {each.ending for each in replies} == {Ending.OK}
    logins, orders = ([each for each in seen if each.path == path] for path in ("/login", "/orders"))
    assert [each.headers["Authorization"] for each in logins] == [None, None]
    assert sorted(Counter(each.headers["Authorization"] for each in orders).values()) == [2, 3]
    ids = {json.loads(each.body)["ref"] for each in orders}
    assert {each.path for each in seen if each.method == "GET"} == {f"/orders/{each}" for each in ids}
    assert len(ids) == 5


def test_a_401_gives_a_new_login_and_no_error():
    tokens, valid = count(), set()

    def answer(request):
        if request.path == "/login":
            valid.add(f"Bearer {(token := f't{next(tokens)}')}")
            return 200, {"token": token}
        is_valid = request.headers["Authorization"] in valid
        valid.clear()
        return (200, "") if is_valid else (401, "")

    with app(answer) as (url, seen):
        replies = journeys(url, LOGIN + "steps: [{path: /me}]", users=[0] * 6)

    assert {each.ending for each in replies} == {Ending.OK}
    assert [each.headers["Authorization"] for each in seen if each.path == "/login"] == [None] * 6


@pytest.mark.parametrize(("login_status", "most_logins"), [(401, 1), (200, 3)])
def test_a_login_that_never_works_is_not_tried_until_the_account_is_locked(login_status, most_logins):
    with app(lambda request: (login_status, {"token": "t"}) if request.path == "/login" else (401, "")) as (url, seen):
        replies = journeys(url, LOGIN + "steps: [{path: /me}]", users=range(30))

    assert {each.cause for each in replies} == {"401"}
    assert sum(each.path == "/login" for each in seen) <= most_logins


@pytest.mark.parametrize("status", [503, 404])
def test_a_login_that_fails_as_the_app_starts_is_tried_again(status):
    statuses = iter([status, 200, 200])
    with app(lambda request: (next(statuses), {"token": "t"})) as (url, _):
        replies = journeys(url, LOGIN + "steps: [{path: /me}]", users=[0, 0])

    assert [each.cause for each in replies] == [str(status), ""]


def test_each_user_keeps_its_own_cookies_through_a_form_and_a_redirect():
    sessions = count()

    def answer(request):
        if (request.method, request.path) == ("GET", "/login"):
            return 200, '<input name="csrf" value="c-1">'
        if request.path == "/login":
            return 303, "", {"Location": "/home", "Set-Cookie": f"session=s{next(sessions)}; Secure; Path=/"}
        return (200, "") if request.headers["Cookie"] else (401, "")

    fields = """
login:
  - {path: /login, capture: {csrf: {pattern: 'name="csrf" value="(.*?)"'}}}
  - {method: POST, path: /login, form: {csrf: "{{csrf}}"}, capture: {session: {cookie: session}}}
steps: [{path: "/me?s={{session}}"}]
"""
    with app(answer) as (url, seen):
        replies = journeys(url, fields, users=[0, 1, 0])

    assert {each.ending for each in replies} == {Ending.OK}
    assert [(each.path, each.headers["Cookie"]) for each in seen if "/me" in each.path] == [
        (f"/me?s={each}", f"session={each}") for each in ("s0", "s1", "s0")
    ]
    assert {each.body for each in seen if each.method == "POST"} == {"csrf=c-1"}


def test_a_redirect_to_the_login_page_is_no_success():
    def answer(request):
        return (302, "", {"Location": "/login?next=/me"}) if request.path == "/me" else (200, "please log in")

    error = error_of(answer, "login: [{method: POST, path: /login, form: {a: b}}]\nsteps: [{path: /me}]")

    assert "after a redirect to the login page" in error


def test_a_journey_that_lacks_its_login_does_not_pass_on_the_login_page():
    def answer(request):
        return (200, "please log in") if request.method == "GET" else (302, "", {"Location": "/login?next=/web"})

    assert "to the login page" in error_of(answer, "steps: [{method: POST, path: /web, expect: {status: 200}}]")


def test_a_value_that_comes_back_cut_short_is_masked():
    fields = "variables: {v: canary-with-a-long-tail}\nsteps: [{path: /}]"

    assert error_of(lambda request: (500, "bad: canary-with-a... sorry"), fields).endswith("bad: ***... sorry")


def test_a_login_that_is_sent_back_to_a_usual_login_page_has_failed():
    def answer(request):
        return (200, "please log in") if request.method == "GET" else (302, "", {"Location": "/users/sign_in"})

    fields = "login: [{method: POST, path: /session}]\nsteps: [{method: POST, path: /orders, expect: {status: 200}}]"
    with app(answer) as (url, seen):
        replies = journeys(url, fields, users=range(5))

    assert ({each.cause for each in replies}, [each.path for each in seen]) == ({"401"}, ["/session", "/users/sign_in"])


@pytest.mark.parametrize(("target", "cause"), [("/home", ""), ("/login", "401"), ("/denied", "401")])
def test_a_write_that_is_answered_with_a_redirect_is_never_sent_again(target, cause):
    def answer(request):
        return {"/orders": (303, "", {"Location": target}), "/denied": (401, "")}.get(request.path, (200, ""))

    with app(answer) as (url, seen):
        [reply] = journeys(
            url, "login: [{method: POST, path: /login}, {path: /home}]\nsteps: [{method: POST, path: /orders}]"
        )

    assert (reply.cause, sum(each.path == "/orders" for each in seen)) == (cause, 1)


@pytest.mark.parametrize(
    ("first", "status", "sent"),
    [("GET", 503, ["/a", "/read", "/write"]), ("POST", 503, ["/a", "/read"]), ("GET", 403, ["/a"])],
)
def test_keep_going_sends_only_what_does_not_need_the_step_that_failed(first, status, sent):
    later = '{path: "/needs/{{x}}"}, {path: /waits, within: 1s}, {path: /read}, {method: POST, path: /write}'
    with app(lambda request: (status if request.path == "/a" else 200, "")) as (url, seen):
        [reply] = journeys(
            url, f"keepGoing: true\nsteps: [{{method: {first}, path: /a, capture: {{x: $.x}}}}, {later}]"
        )

    assert (reply.cause, [each.path for each in seen]) == (str(status), sent)


@pytest.mark.parametrize(
    "fields",
    [
        'steps: [{path: /, capture: {x: $.x}}, {path: /bad, capture: {x: $.x}}, {method: DELETE, path: "/{{x}}"}]',
        'steps: [{path: /bad, capture: {x: $.x}}, {method: POST, path: "/backup/{{x}}"}, {method: DELETE, path: /}]',
        'headers: {X-Tenant: "{{x}}"}\nsteps: [{path: /bad, capture: {x: $.x}}, {method: DELETE, path: /}]',
    ],
)
def test_keep_going_sends_no_write_that_the_journey_would_not_send(fields):
    with app(lambda request: (503 if request.path == "/bad" else 200, {"x": "a"})) as (url, seen):
        journeys(url, f"keepGoing: true\n{fields}")

    assert {each.method for each in seen} == {"GET"}


def test_within_does_not_repeat_a_write_that_was_redirected():
    with app(lambda request: (503, "") if request.method == "GET" else (303, "", {"Location": "/done"})) as (url, seen):
        journeys(url, "steps: [{method: POST, path: /orders, within: 1m}]")

    assert [each.method for each in seen] == ["POST", "GET"]


@pytest.mark.parametrize(("path", "cause"), [("/orders", "401"), ("/logout", ""), ("/register", "")])
@pytest.mark.parametrize("status", [200, 302])
def test_only_a_step_such_as_a_logout_may_lead_to_the_login_page(path, cause, status):
    with app(lambda request: (200, "") if request.method == "GET" else (302, "", {"Location": "/login;s=1"})) as (
        url,
        _,
    ):
        [reply] = journeys(url, f"steps: [{{method: POST, path: {path}, expect: {{status: {status}}}}}]")

    assert reply.cause == cause


@pytest.mark.parametrize("value", ["canary#pw!", "canary/b+c=d", "canary@ss w", "canary&copy2024"])
@pytest.mark.parametrize("path", ["/a/{{v}}", "/a?x={{v}}"])
def test_a_value_that_comes_back_in_a_url_is_masked(value, path):
    fields = f"variables: {{v: '{value}'}}\nsteps: [{{path: '{path}'}}]"

    assert "canary" not in error_of(lambda request: (404, f"Cannot GET {request.path} with {value}"), fields)


def test_an_earlier_token_and_the_parts_of_a_captured_object_are_masked():
    tokens = count()

    def answer(request):
        if request.path == "/login":
            return 200, {"token": f"canary{next(tokens)}"}
        return (200, {"a": {"b": ["canaryx"]}}) if request.path == "/a" else (401, "not canary0, nor canaryx")

    assert "canary" not in error_of(answer, LOGIN + "steps: [{path: /a, capture: {a: $.a}}, {path: /b}]")


@pytest.mark.parametrize(
    ("answer", "step", "said"),
    [
        ({"ok": False}, "expect: {json: {$.ok: true}}", 'answered 200, and $.ok is not true: {"ok": false}'),
        ({"ok": 1}, "expect: {json: {$.ok: true}}", "$.ok is not true"),
        ({"ok": "true"}, "expect: {json: {$.ok: true}}", "$.ok is not true"),
        ({"ok": True}, "expect: {json: {$.ok: 'true'}}", '$.ok is not "true"'),
        ({}, "expect: {json: {$.ok: null}}", "with no $.ok"),
        ([], "expect: {json: {'$[*].ok': true}}", "with no $[*].ok"),
        ([{"ok": True}, {"ok": False}], "expect: {json: {'$[*].ok': true}}", "is not true"),
        ('"{\\"ok\\": true}"', "expect: {json: {$.ok: true}}", "with no $.ok"),
        ("<h1>Oops</h1>", "expect: {json: {$.ok: true}}", "but not with JSON: <h1>Oops</h1>"),
        ("[" * 200_000, "expect: {json: {$.ok: true}}", "but not with JSON"),
        ("sold out", "expect: {contains: thank you}", "without the expected text: sold out"),
        ("fine", "expect: {status: 201}", "answered 200, not 201: fine"),
        ({"error": "sold out"}, "capture: {order: $.id}", 'with no $.id to capture: {"error": "sold out"}'),
        ({"a": []}, "capture: {a: '$.a[0:{{id}}]'}", "cannot be applied to it"),
        ({"id": None}, "capture: {order: $.id}", "with no $.id to capture"),
        ({}, "capture: {next: {header: Location}}", "with no header Location to capture"),
        ("x" * LARGEST_ANSWER + "y", "expect: {contains: x}", "more than the limit of 4 MiB"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_an_answer_of_200_with_the_wrong_content_is_an_error(answer, step, said):
    assert said in error_of(lambda request: (200, answer), f"steps: [{{path: /, {step}}}]")


def test_an_expected_status_is_no_error_and_an_expected_redirect_is_not_followed():
    answers = {"/gone": (404, ""), "/away": (302, "", {"Location": "/order/7"}), "/order/7": (200, "x" * 9**7)}
    steps = """
steps:
  - {path: /gone, expect: {status: [404, 410]}}
  - {path: /away, expect: {status: 302}, capture: {next: {header: location}}}
  - {path: "{{next}}"}
"""
    with app(lambda request: answers[request.path]) as (url, seen):
        [reply] = journeys(url, steps)

    assert (reply.ending, [each.path for each in seen]) == (Ending.OK, list(answers))


def test_a_value_is_data_wherever_it_goes(monkeypatch):
    monkeypatch.setenv("VALUE", AWKWARD)
    fields = """
variables: {v: {env: VALUE}}
steps:
  - {method: POST, path: "/a/{{v}}/b?q={{ v }}&r=1", body: {one: "{{v}}", in: ["x{{v}}"], "{{v}}": 1}}
  - {method: POST, path: /, form: {one: "{{v}}", two: {env: VALUE}}}
  - {method: POST, path: /, body: '{"one": "{{v}}"}', contentType: text/plain, headers: {X-One: "{{v}}"}}
  - {method: POST, path: /, body: "<one a='{{v}}'>{{v}}</one>", contentType: text/xml}
  - {method: POST, path: /, body: {one: "{{v}}"}, contentType: application/x-www-form-urlencoded}
  - {path: /, expect: {contains: "found", json: {"$[?@.v == '{{v}}'].n": found, "$[?@.v == {{v}}].v": "{{v}}"}}}
"""
    with app(lambda request: (200, [{"v": "other", "n": 1}, {"v": AWKWARD, "n": "found"}])) as (url, seen):
        [reply] = journeys(url, fields)

    assert reply.ending is Ending.OK, reply
    address = urlsplit(seen[0].path)
    assert list(map(unquote, address.path.split("/"))) == ["", "a", AWKWARD, "b"]
    assert parse_qs(address.query) == {"q": [AWKWARD], "r": ["1"]}
    assert json.loads(seen[0].body) == {"one": AWKWARD, "in": [f"x{AWKWARD}"], AWKWARD: 1}
    assert parse_qs(seen[1].body) == {"one": [AWKWARD], "two": [AWKWARD]}
    assert (json.loads(seen[2].body), seen[2].headers["X-One"].encode("latin-1").decode()) == (
        {"one": AWKWARD},
        AWKWARD,
    )
    assert (ElementTree.fromstring(seen[3].body).text, ElementTree.fromstring(seen[3].body).get("a")) == (AWKWARD,) * 2
    assert parse_qs(seen[4].body) == {"one": [AWKWARD]}


@pytest.mark.parametrize(
    ("value", "step"),
    [
        ("..", 'method: DELETE, path: "/orders/{{v}}/x"'),
        ("a\r\nX-Admin: 1", 'path: /x, headers: {X-One: "{{v}}"}'),
        ("a; admin=1", 'path: /x, headers: {Cookie: "a={{v}}"}'),
        ("http://127.0.0.1:1/", 'path: "{{v}}"'),
        ("//127.0.0.1:1/", 'path: "{{v}}"'),
    ],
)
def test_a_captured_value_cannot_change_where_a_request_goes(value, step):
    with app(lambda request: (200, {"v": value})) as (url, seen):
        [reply] = journeys(url, f"steps: [{{path: /, capture: {{v: $.v}}}}, {{{step}}}]")

    assert (reply.cause, len(seen)) == ("unfit value", 1)


def test_json_keeps_the_types_that_were_written_or_captured():
    body = (
        '{n: 2, f: -1.5, e: 1e-05, t: true, z: null, s: "2", zip: 01234, no: no, order: "{{order}}", in: "#{{order}}"}'
    )
    with app(lambda request: (200, {"id": 7})) as (url, seen):
        journeys(url, f"steps: [{{path: /, capture: {{order: $.id}}}}, {{method: POST, path: /, body: {body}}}]")

    typed = {"n": 2, "f": -1.5, "e": 1e-5, "t": True, "z": None, "order": 7}
    assert json.loads(seen[1].body) == typed | {"s": "2", "zip": "01234", "no": "no", "in": "#7"}
    assert seen[1].headers["Content-Type"] == "application/json"


def test_a_body_from_a_file_is_sent_as_it_stands(tmp_path):
    (tmp_path / "order.json").write_text('{"a": "{{id}}"}')
    with app(lambda request: (200, "")) as (url, seen):
        journeys(url, f"steps: [{{method: POST, path: /, body: {{file: {tmp_path / 'order.json'}}}}}]")

    assert seen[0].body == '{"a": "{{id}}"}'


def test_the_body_of_a_single_request_stays_literal_behind_a_login():
    with app(lambda request: (200, {"token": "t"})) as (url, seen):
        journeys(
            f"{url}/orders?a=1", LOGIN.replace("/login", f"'{url}/login'") + "requests: {method: POST, body: '{{id}}'}"
        )

    assert (seen[1].path, seen[1].body, seen[1].headers["Authorization"]) == ("/orders?a=1", "{{id}}", "Bearer t")


def test_within_repeats_a_step_until_it_holds_and_no_longer():
    answers = iter([(503, ""), (200, {"done": False}), (200, {"done": True})])
    step = "steps: [{name: done, path: /, expect: {json: {$.done: true}}, within: %s}]"
    with app(lambda request: next(answers)) as (url, seen):
        [reply] = journeys(url, step % "1m")

    assert (reply.ending, len(seen), [each.name for each in reply.steps]) == (Ending.OK, 3, ["done"])
    assert "after 200ms, it answered 200" in error_of(lambda request: (200, {"done": False}), step % "200ms")


def test_a_journey_ends_at_its_first_error_and_may_have_taken_effect_after_a_write():
    steps = "steps: [{method: %s, path: /a}, {path: /missing}, {path: /c}]"
    with app(lambda request: (404 if request.path == "/missing" else 200, "")) as (url, seen):
        endings = [journeys(url, steps % method)[0].ending for method in ("GET", "POST")]

    assert (endings, [each.path for each in seen]) == ([Ending.FAILED, Ending.UNKNOWN], ["/a", "/missing"] * 2)


def test_what_came_back_has_no_secret_in_any_encoding(monkeypatch):
    monkeypatch.setenv("VALUE", password := 'can"ary/ é&1')

    def answer(request):
        if request.path == "/login":
            return 200, {"token": "canary2"}, {"Set-Cookie": "s=canary3"}
        echoes = [password, quote(password, safe=""), b64encode(password.encode()).decode(), "canary2", "canary3"]
        return 500, {"why": "broken", "echo": echoes, "order": "canary4", "api_key": "canary5", "x": "bad canary6"}

    fields = LOGIN.replace("pw", "canary6") + "variables: {v: {env: VALUE}}\nsteps: [{path: /, capture: {o: $.order}}]"
    error = error_of(answer, fields)

    assert '"why": "broken"' in error
    assert error.count("***") == 8, error
    assert "ary" not in error


def test_a_login_with_the_wrong_capture_shows_only_the_keys_of_its_answer():
    error = error_of(lambda request: (200, {"access": "canary"}), LOGIN + "steps: [{path: /}]")

    assert error == "it answered 200, with no $.token to capture: JSON with the keys access"
