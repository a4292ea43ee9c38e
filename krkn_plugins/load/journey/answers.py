"""Sets an answer against what its step expects, and takes what the step captures. No I/O."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from krkn_plugins.load.client import Ending, Reply
from krkn_plugins.load.http_connections import Answer
from krkn_plugins.load.journey.json_paths import find_all
from krkn_plugins.load.journey.secrets import texts_in
from krkn_plugins.load.journey.spec import Capture, Step
from krkn_plugins.load.journey.templates import Values, filled, filled_json, parsed_json
from krkn_plugins.load.statuses import statuses_in
from krkn_plugins.model.masking import safe_lines
from krkn_plugins.model.patterns import first_match
from krkn_plugins.model.words import some

LARGEST_ANSWER = 4 * 2**20
WRONG_CONTENT, WRONG_STATUS = "wrong content", "wrong status"
_MASKED_START, _SHOWN_START = 2**14, 200


def bytes_to_keep(step: Step) -> int:
    captures = any(each.json_path or each.pattern for each in step.capture.values())
    return LARGEST_ANSWER if captures or step.expect.json_values or step.expect.contains else _MASKED_START


class Unexpected(Exception):
    def __init__(self, reply: Reply, why: str = "") -> None:
        self.reply, self.why = reply, why


class Reading:
    def __init__(self, step: Step, answer: Answer, values: Values) -> None:
        self._step, self.answer, self._values = step, answer, values

    def check(self) -> None:
        """Raises Unexpected."""
        expect, answer = self._step.expect, self.answer
        if not (expect.status and answer.status):
            if answer.reply.ending is not Ending.OK:
                raise Unexpected(answer.reply)
        elif answer.status not in statuses_in(expect.status):
            reply = answer.reply if answer.reply.cause else Reply(Ending.UNKNOWN, answer.reply.status, WRONG_STATUS)
            raise Unexpected(reply, f"not {expect.status}")
        if expect.contains and filled(expect.contains, self._values) not in self._text:
            raise self._wrong("without the expected text")
        for path, value in expect.json_values.items():
            if not (found := self.find_all(path)):
                raise self._wrong(f"with no {path}")
            expected = filled_json(value, self._values)
            if not all(_are_equal(each, expected) for each in found):
                raise self._wrong(f"and {path} is not {json.dumps(value, ensure_ascii=False)}")

    def captured(self, cookies: Mapping[str, str]) -> dict[str, Any]:
        """Raises Unexpected."""
        found = {name: self.find(each, cookies) for name, each in self._step.capture.items()}
        for name, value in found.items():
            if value in (None, ""):
                raise self._wrong(f"with no {self._step.capture[name]} to capture")
        return found

    def told(self, error: Unexpected, secrets: Iterable[str], cookies: Mapping[str, str], is_a_login: bool) -> str:
        """What came back, with no secret in it."""
        answer = self.answer
        if not answer.status:
            return error.why or error.reply.cause
        known = [*secrets]
        for capture in self._step.capture.values():
            with suppress(Unexpected):
                known += texts_in(self.find(capture, cookies))
        said = answer.reply.cause if answer.status < 400 and not error.why else str(answer.status)
        # What a login gives may be a secret under any name.
        body = self._outline() if is_a_login and answer.status < 400 else self._start_of_the_body(known)
        return f"it answered {', '.join(filter(None, (said, error.why)))}" + f": {body}" * bool(body)

    def _start_of_the_body(self, secrets: Iterable[str]) -> str:
        text = self.answer.body[:_MASKED_START].decode(errors="replace")
        with suppress(ValueError):
            # Each library escapes in its own way.
            text = json.dumps(parsed_json(text), ensure_ascii=False)
        text = " ".join(" ".join(safe_lines(text, secrets)).split())
        return text[:_SHOWN_START] + "..." * (len(text) > _SHOWN_START)

    def _outline(self) -> str:
        with suppress(Unexpected):
            if isinstance(self._json, dict):
                return f"JSON with the keys {some((' '.join(safe_lines(each[:40], ())) for each in self._json), 10)}"
        return f"{len(self.answer.body):,} bytes"

    def find(self, capture: Capture, cookies: Mapping[str, str]) -> Any:
        if capture.json_path:
            return next(iter(self.find_all(capture.json_path)), None)
        if capture.pattern:
            return first_match(self._text, capture.pattern)
        return self.answer.headers.get(capture.header) if capture.header else cookies.get(str(capture.cookie))

    def find_all(self, path: str) -> list[Any]:
        try:
            return find_all(path, self._json, self._values)
        except ValueError:
            raise self._wrong(f"but {path} cannot be applied to it") from None

    @cached_property
    def _text(self) -> str:
        if len(self.answer.body) > LARGEST_ANSWER:
            raise self._wrong(f"with more than the limit of {LARGEST_ANSWER // 2**20} MiB", "too large an answer")
        return self.answer.body.decode("utf-8-sig", errors="replace")

    @cached_property
    def _json(self) -> Any:
        try:
            return parsed_json(self._text)
        except ValueError:
            raise self._wrong("but not with JSON") from None

    def _wrong(self, why: str, cause: str = WRONG_CONTENT) -> Unexpected:
        return Unexpected(Reply(Ending.UNKNOWN, "unexpected", cause), why)


def _are_equal(one: Any, other: Any) -> bool:
    """Python takes `true` for 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_are_equal(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_are_equal, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)
