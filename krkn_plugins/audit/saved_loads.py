"""A load as a user would write it, for a file that is meant for a repository. So it has no password or the like."""

import re
from contextlib import suppress
from typing import Any

from krkn_plugins.load.journey.templates import (
    Template,
    is_a_reference,
    json_value,
    parsed_json,
    with_credentials_as_variables,
)
from krkn_plugins.model.masking import names_a_credential
from krkn_plugins.model.objects import Json
from krkn_plugins.model.secret import Secret, is_marked
from krkn_plugins.model.spec import FieldPath
from krkn_plugins.runtime.secret_values import reveal


class SavedLoad:
    def __init__(self, fields: Json) -> None:
        """`fields` are a load's `as_data`."""
        self.to_set: dict[str, str] = {}
        """The variables of the environment that it needs, each with the place that it is for."""
        self._moved: dict[str, str] = {}
        self.block: Json = self._written(fields, ())
        for name in self._moved:
            self.block.setdefault("variables", {})[name] = self._from_the_environment(("variables", name))

    def _written(self, data: Any, path: FieldPath) -> Any:
        if is_marked(data):
            return self._of_a_secret(Secret.from_data(data), path)
        if isinstance(data, dict) and path[-2:-1] != ("json",):
            if "$literal" in data:
                return self._written(data["$literal"], path)
            if "$template" in data:
                return self._of_a_template(reveal(Template.from_data(data)), path)
            return {key: self._written(value, (*path, key)) for key, value in data.items()}
        if isinstance(data, list):
            return [self._written(each, (*path, position)) for position, each in enumerate(data)]
        return data

    def _of_a_secret(self, secret: Secret, path: FieldPath) -> Any:
        is_text, name = secret.source == "text", str(path[-1])
        may_be_one = name == "url" or _is_secret(name) or (name == "body" and names_a_credential(secret.content))
        # An image has put each value in a variable that only it sets.
        if secret.is_the_runs_own or (is_text and may_be_one):
            return self._from_the_environment(path)
        return secret.as_written()

    def _of_a_template(self, text: str, path: FieldPath) -> Any:
        if path[-2:-1] in (("headers",), ("form",)):
            return self._from_the_environment(path) if _is_secret(str(path[-1])) and "{{" not in text else text
        if path[-1] == "body":
            with suppress(ValueError):
                if isinstance(data := json_value(parsed_json(text)), dict | list) and not is_a_reference(data):
                    return with_credentials_as_variables(data, self._moved)[0]
        names = re.findall(r"([\w-]+)[\"']?[=:>] ?[\"']?(?!\{\{)[^\s\"']", text)
        if any(map(_is_secret, names)) or re.match(r"\w+://[^/]*@", text):
            return {"$template": self._from_the_environment(path)}
        return text

    def _from_the_environment(self, path: FieldPath) -> Json:
        parts = [str(each) for each in path if each != "variables"]
        variable = "AUDIT_" + re.sub("[^A-Z0-9]+", "_", "_".join(parts).upper())
        self.to_set[variable] = f"the load's {'.'.join(map(str, path))}"
        return {"env": variable}


def _is_secret(name: str) -> bool:
    """By the name of a variable, a header or a form's field."""
    return names_a_credential(name) or name.lower().endswith("key")
