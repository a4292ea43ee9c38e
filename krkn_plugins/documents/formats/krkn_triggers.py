"""The `triggers` of Krkn's config, which hold back all of its scenarios."""

import re

from krkn_plugins.documents.formats.fields import Fields
from krkn_plugins.documents.formats.flow import Step
from krkn_plugins.documents.formats.krkn_keys import pass_over_unknown, seconds
from krkn_plugins.model.objects import Json
from krkn_plugins.model.values import Duration

_MODES = {"all_of": "all", "any_of": "any"}
_ON_TIMEOUT = {"skip": "skip", "fail": "fail", "run_anyway": "run"}
_REQUEST_TIMEOUT = Duration(30)
_NO_COMMAND = (
    "a document cannot run a command on the machine that reads it; run the command before krkn-plugins, "
    "or after `convert` give `waitFor` an `exec` probe, which runs in a pod"
)
_IS_VERIFIED = (
    "unlike in Krkn, its certificate is checked, since a login is sent; "
    "if it is not trusted here, give the probe `ca` or `skipTlsVerify` after `convert`"
)


def trigger_steps(triggers: Fields) -> list[Step]:
    """The wait, a step that reads how it ended, and an empty one that it chooses, for the scenarios to follow."""
    if not triggers:
        return []
    if not (conditions := triggers.blocks("conditions")):
        triggers.refuse("conditions", "is required")
    block = {
        "probes": [_probe(each, number) for number, each in enumerate(conditions, 1)],
        "mode": _MODES[triggers.choice("mode", _MODES, "all_of")],
        "timeout": seconds(triggers, "timeout", 300),
        "interval": seconds(triggers, "interval", 5),
        "onTimeout": _ON_TIMEOUT[triggers.choice("on_timeout", _ON_TIMEOUT, "skip")],
    }
    pass_over_unknown(triggers, "mode", "timeout", "on_timeout")
    wait = Step("triggers", "DevDemo", {}, triggers, blocks={"waitFor": block})
    start = Step("start", "", {"duration": Duration(0)}, triggers)
    choice = Step("triggered", "", {}, triggers, after=[wait], chooses=start)
    start.after = [choice]
    return [wait, choice, start]


def _probe(condition: Fields, number: int) -> Json:
    sort = condition.choice("type", ("http", "k8s", "prometheus", "command"))
    if sort == "command":
        condition.refuse("type", _NO_COMMAND)
    own = {"http": _http, "k8s": _object, "prometheus": _prometheus}[sort](condition)
    pass_over_unknown(condition, "expected_status", "body_contains", "namespace")
    return {"name": f"{sort}-{number}", **own}


def _http(condition: Fields) -> Json:
    headers = condition.get("headers", dict[str, str], {})
    if token := condition.text("bearer_token"):
        headers = {name: value for name, value in headers.items() if name.lower() != "authorization"}
        headers["Authorization"] = f"Bearer {token}"
    http = {
        "url": condition.require("url", str),
        "method": condition.text("method").upper() or None,
        "headers": headers or None,
        "expectedStatus": condition.get("expected_status", int),
        "expectedBody": re.escape(condition.get("body_contains", str, "")) or None,
    }
    return {"type": "http", "http": http, "timeout": _REQUEST_TIMEOUT}


def _prometheus(condition: Fields) -> Json:
    """Krkn waits for any series at all, whatever its value, and checks no certificate."""
    url, query = condition.require("prometheus_url", str), condition.require("query", str).strip()
    end_of_comment = "\n" if "#" in query else ""
    token, is_tls = condition.text("prometheus_bearer_token"), url.lower().startswith("https:")
    has_login = bool(token) or "@" in url or "?" in url
    if is_tls and has_login:
        condition.note("prometheus_url", _IS_VERIFIED)
    prometheus = {
        "url": url,
        "query": f"count({query}{end_of_comment})",
        "condition": {"operator": ">", "threshold": 0},
        "token": token or None,
        "skipTlsVerify": (is_tls and not has_login) or None,
    }
    return {"type": "prometheus", "prometheus": prometheus, "timeout": _REQUEST_TIMEOUT}


def _object(condition: Fields) -> Json:
    parts = [each.strip() for each in re.split("(==|!=|>=|<=|>|<)", condition.require("condition", str), maxsplit=1)]
    if len(parts) != 3 or not all(parts):
        condition.refuse("condition", "should be a field, an operator and a value, as in status.readyReplicas >= 1")
    field, operator, value = parts
    found = {
        "apiVersion": condition.require("apiVersion", str),
        "resource": _plural(condition.require("kind", str).strip().lower()),
        "name": condition.require("name", str),
        "namespace": condition.text("namespace") or None,
        "field": field,
        "operator": operator,
        "value": "null" if value.lower() in ("none", "null") else value,
    }
    return {"type": "object", "object": found}


def _plural(kind: str) -> str:
    """A Role names the plural, and is printed with no cluster to ask."""
    if kind == "endpoints":
        return kind
    if re.search("[^aeiou]y$", kind):
        return f"{kind[:-1]}ies"
    return f"{kind}es" if kind.endswith(("s", "x", "ch", "sh")) else f"{kind}s"
