"""The inputs of anyone's image, checked against its own labels."""

from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path

from krkn_plugins.model.errors import ChaosError, InputError
from krkn_plugins.model.input_fields import GLOBAL_LABEL, SCENARIO_LABEL, InputField, read_fields
from krkn_plugins.model.words import suggestion
from krkn_plugins.workflow.resolved import ImageStep
from krkn_plugins.workflow.runners.backend import Payload

# Linux allows a variable 128 KiB, and Kubernetes a Secret 1 MiB.
_LARGEST = {"file_base64": 95 * 1024, "file": 900 * 1024}


def payload_of(step: ImageStep, labels: Mapping[str, str]) -> Payload:
    try:
        own, shared = read_fields(labels, SCENARIO_LABEL), read_fields(labels, GLOBAL_LABEL) or []
        if own is None:
            raise ChaosError(f"it has no label {SCENARIO_LABEL}, so it is not a Krkn scenario")
        filling = _Filling([*shared, *own])
        filling.fill(step)
        filling.fill_defaults(own, as_in_a_plan=step.template.env is not None and step.template.inputs is None)
    except ChaosError as error:
        raise ChaosError(f"step {step.name}: {step.image}: {error}") from None
    if filling.problems:
        raise InputError(*(f"step {step.name}: {problem}" for problem in filling.problems))
    return Payload(filling.variables, filling.secrets, filling.files)


class _Filling:
    def __init__(self, fields: list[InputField]) -> None:
        self._by_variable = {each.variable: each for each in fields}
        self._by_name = self._by_variable | {each.name: each for each in fields}
        self._by_mount = {each.mount_path: each for each in fields if each.type == "file"}
        self._given: set[str] = set()
        self.variables: dict[str, str] = {}
        self.secrets: dict[str, str] = {}
        self.files: dict[str, bytes] = {}
        self.problems: list[str] = []

    def fill(self, step: ImageStep) -> None:
        template = step.template
        for path, mount in (template.volumes or {}).items():
            if field := self._find(mount, self._by_mount, "file with the mount path"):
                self._set_from_input(field, path)
        for variable, value in (template.env or {}).items():
            if (field := self._find(variable, self._by_variable, "variable")) and value:
                self._set(field, value)
        for name, value in (template.inputs or {}).items():
            if field := self._find(name, self._by_name, "input"):
                if field.variable in self._given:
                    self.problems.append(f"{name}: is given twice")
                elif value or field.type == "string":
                    self._set_from_input(field, value)

    def fill_defaults(self, own: list[InputField], as_in_a_plan: bool) -> None:
        """Like krknctl, it leaves the global ones to the image, and in a plan all of them."""
        for field in (each for each in own if each.variable not in self._given):
            # An image must not choose which of this machine's files it is given.
            default = None if field.type in _LARGEST else field.default
            if default and not as_in_a_plan:
                self._set(field, default)
            elif field.required and default is None:
                self.problems.append(f"{field.name}: is required")

    def _find(self, key: str, fields: Mapping[str, InputField], what: str) -> InputField | None:
        if key not in fields:
            self.problems.append(f"the image has no {what} {key}; {suggestion(key, fields)}")
        return fields.get(key)

    def _set_from_input(self, field: InputField, value: str) -> None:
        if field.type in _LARGEST:
            self._given.add(field.variable)
            try:
                with Path(value).open("rb") as file:
                    content = file.read(_LARGEST[field.type] + 1)
            except (OSError, ValueError) as error:
                self.problems.append(f"{field.name}: cannot read the file: {getattr(error, 'strerror', error)}")
                return
            if len(content) > _LARGEST[field.type]:
                self.problems.append(
                    f"{field.name}: {value} is larger than the limit of {_LARGEST[field.type] // 1024} KiB"
                )
            if field.type == "file":
                self.files[field.mount_path] = content
            value = field.mount_path if field.type == "file" else b64encode(content).decode()
        self._set(field, value)

    def _set(self, field: InputField, value: str) -> None:
        self._given.add(field.variable)
        if objection := field.objection(value):
            self.problems.append(f"{field.name}: {objection}")
        (self.secrets if field.secret else self.variables)[field.variable] = value
