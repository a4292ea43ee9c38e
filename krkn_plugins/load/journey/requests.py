"""From a step and the values of its variables to a request."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from html import escape
from typing import Any
from urllib.parse import quote, quote_plus, urlencode, urlsplit

from krkn_plugins.load.journey.spec import FORM, NOT_JSON, Step
from krkn_plugins.load.journey.templates import (
    PLACEHOLDER,
    Template,
    Values,
    as_text,
    filled,
    filled_json,
    names_in,
    parsed_json,
)
from krkn_plugins.load.redirects import Request
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.secret import shown_url
from krkn_plugins.runtime.secret_values import reveal

_JSON = "application/json"


class UnfitValue(Exception):
    """Its message does not have the value."""


class Headers:
    def __init__(self, given: Mapping[str, Template]) -> None:
        self._texts = {name: reveal(each).strip() for name, each in given.items()}
        self._needs = {name: set(names_in(self._texts[name])) for name, each in given.items() if not each.is_literal}
        for name, text in self._texts.items():
            if not (text.isascii() and text.isprintable()):
                raise InputError(f"load: the header {name} has characters that a header cannot carry")

    def over(self, others: Mapping[str, str], values: Values) -> dict[str, str]:
        """One whose variable is not captured yet is left out, as a token is from the login."""
        own = {}
        for name, text in self._texts.items():
            if not (needed := self._needs.get(name)):
                own[name] = text
            elif needed <= values.keys():
                own[name] = value = filled(text, values).strip()
                if not value.isprintable() or (name.lower() == "cookie" and value.count(";") > text.count(";")):
                    raise UnfitValue(f"a value has characters that the header {name} cannot carry")
        return _merged(others, own)

    def content_type(self) -> str | None:
        return next((text for name, text in self._texts.items() if name.lower() == "content-type"), None)


def _merged(headers: Mapping[str, str], over: dict[str, str]) -> dict[str, str]:
    replaced = {name.lower() for name in over}
    return {name: value for name, value in headers.items() if name.lower() not in replaced} | over


def title_of(step: Step) -> str:
    """Its method and path, with no login or query."""
    path = reveal(step.path)
    return f"{step.method} {shown_url(path) if is_a_url(path) else re.split('[?#]', path)[0]}"


def names_of(steps: Sequence[Step]) -> list[str]:
    """As reports have them."""
    names: list[str] = []
    for number, step in enumerate(steps, 1):
        name = step.name or title_of(step)
        names.append(f"{name} ({number})" if name in names else name)
    return names


def reveal_template(template: Template) -> str:
    return "" if template.is_literal else reveal(template)


def is_a_url(path: str) -> bool:
    return not path.startswith(("/", "{{"))


class StepRequest:
    def __init__(self, step: Step, base: Request, shared: Headers) -> None:
        """`base` has the load's URL and its literal headers."""
        self._step, self._base, self._shared, self._own = step, base, shared, Headers(step.headers)
        self._path = reveal(step.path)
        self._prefix = "" if is_a_url(self._path) else base.url.rstrip("/")
        self.origin = self._prefix or self._path
        given = step.content_type or self._own.content_type()
        self._content_type = given or (FORM if step.form is not None else shared.content_type() or _JSON)
        self._body = _body_of(step, self._content_type.lower())

    @property
    def plain_path(self) -> str:
        return urlsplit(self._prefix + self._path).path

    def with_values(self, values: Values) -> Request:
        headers = self._shared.over(self._base.headers, values)
        if self._body:
            headers = _merged(headers, {"Content-Type": self._content_type})
        headers = self._own.over(headers, values)
        body = self._body(values).encode(errors="replace") if self._body else None
        return Request(self._step.method, self._url(values, headers), headers, body)

    def _url(self, values: Values, headers: dict[str, str]) -> str:
        if PLACEHOLDER.fullmatch(self._path):
            link = filled(self._path, values)
            if not (found := self._base._replace(headers=headers).redirected(307, link)):
                raise UnfitValue(f"{self._path} does not lead to the load's own scheme, host and port")
            return found.url
        path, mark, query = self._path.partition("?")
        return self._prefix + filled(path, values, _in_a_path) + mark + filled(query, values, _in_a_query)


def _in_a_path(text: str) -> str:
    if not text.strip("."):
        raise UnfitValue("a value is empty or only dots, and so would lead to another path")
    return _in_a_query(text)


_in_a_query = partial(quote, safe="", errors="replace")


def _body_of(step: Step, content_type: str) -> Callable[[Values], str] | None:
    if step.form is not None:
        fields = [(name, reveal(each), each.is_literal) for name, each in step.form.items()]
        return lambda values: _form(
            {filled(name, values): text if is_literal else filled(text, values) for name, text, is_literal in fields}
        )
    if not step.body:
        return None
    text = reveal(step.body)
    if step.body.is_literal or not (PLACEHOLDER.search(text) or FORM in content_type):
        return lambda values: text
    with suppress(ValueError):
        data = parsed_json(text)
        if FORM in content_type and isinstance(data, dict):
            return lambda values: _form(filled_json(data, values))
        if "json" in content_type or isinstance(data, dict | list):
            return lambda values: json.dumps(filled_json(data, values))
    if "json" in content_type:
        raise InputError(f"load: the body of {step.name or title_of(step)} {NOT_JSON}")
    escaped: Callable[[str], str] = str
    if FORM in content_type:
        escaped = partial(quote_plus, errors="replace")
    elif "xml" in content_type or "html" in content_type:
        escaped = escape
    return lambda values: filled(text, values, escaped)


def _form(fields: Mapping[str, Any]) -> str:
    pairs = [(name, each) for name, value in fields.items() for each in (value if isinstance(value, list) else [value])]
    return urlencode([(name, as_text(value)) for name, value in pairs], errors="replace")
