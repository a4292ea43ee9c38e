"""The values of a journey that no report may quote."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from krkn_plugins.load.journey.templates import as_text, parsed_json, with_credentials_as_variables
from krkn_plugins.load.spec import LoadSpec
from krkn_plugins.model.masking import names_a_credential
from krkn_plugins.runtime.secret_values import reveal


def texts_in(value: Any) -> Iterator[str]:
    """Of a captured value, which may be any JSON."""
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)
    elif value is not None and not isinstance(value, bool):
        yield as_text(value)


def written_secrets(spec: LoadSpec, url: str) -> Iterator[str]:
    """Beside the variables."""
    parts = urlsplit(url)
    yield from (unquote(parts.password or ""), parts.query)
    if spec.given_url.source != "text":
        yield from (url, parts.netloc.rpartition("@")[2], parts.hostname or "", parts.path.strip("/"))
    steps = [*spec.login, *spec.steps, *filter(None, [spec.read_back])]
    fields = [(name, each) for step in steps for name, each in (step.headers | (step.form or {})).items()]
    for name, each in (*spec.headers.items(), *fields):
        if each.is_literal or names_a_credential(name):
            yield from (text := reveal(each), text.rpartition(" ")[2])
    yield from map(reveal, spec.requests.headers.values())
    for body in (each.body for each in steps if each.body):
        with suppress(ValueError):
            yield from with_credentials_as_variables(parsed_json(reveal(body)), {})[1].values()
