"""The variables, commands and files that configure a pod, with their references to variables filled in."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence

from krkn_plugins.model.objects import Json, lasting_containers

Setting = tuple[str, str]
"""A text, after its key if it has one."""

_IN_KUBERNETES = re.compile(r"\$\$|\$\(([^()\s]+)\)")
# Also as Spring and the OpenTelemetry Collector write them.
_IN_A_SHELL = re.compile(r"\$(?:(?P<plain>\w+)|\{(?:env:)?(?P<name>[\w.]+)(?::[-=]?(?P<default>[^{}\s]*))?\})")
_LONGEST_REFERENCE = 4096
"""A longer value is not filled in, since values that repeat each other double with each step."""


class Configuration:
    def __init__(self, namespace: str, services: Sequence[Json], config_map: Callable[[str], Json]) -> None:
        self._namespace, self._config_map = namespace, config_map
        self._links: dict[str, str] = {}
        """The variables that the kubelet sets for each Service."""
        for service in services:
            name = service["metadata"]["name"]
            prefix = name.upper().replace("-", "_")
            self._links[f"{prefix}_SERVICE_HOST"] = name
            for port in service["spec"].get("ports", ())[:1]:
                self._links[f"{prefix}_SERVICE_PORT"] = str(port["port"])

    def of(self, pod_spec: Json) -> Iterator[list[Setting]]:
        """In groups, within which a host and its port may be two settings."""
        of_all = ChainMap(self._links)
        for container in lasting_containers({"spec": pod_spec}):
            variables = self._variables_of(container)
            yield list(variables.items())
            known, of_all = ChainMap(variables, self._links), of_all.new_child(variables)
            words = [*container.get("command", ()), *container.get("args", ())]
            yield [("", _as_a_shell(" ".join(_as_kubernetes(each, known) for each in words), known))]
        for name, text in self._files_of(pod_spec):
            # A file with one value, such as `db-host`, is named like a variable.
            is_one_value = len(text.split(maxsplit=1)) == 1
            yield [(name if is_one_value else "", _as_a_shell(text, of_all))]

    def _variables_of(self, container: Json) -> dict[str, str]:
        variables: dict[str, str] = {}
        for source in container.get("envFrom", ()):
            if reference := source.get("configMapRef"):
                prefix = source.get("prefix", "")
                variables |= {prefix + key: value for key, value in self._config_map(reference["name"]).items()}
        known = ChainMap(variables, self._links)
        for variable in container.get("env", ()):
            name, source = variable["name"], variable.get("valueFrom")
            if not source:
                variables[name] = _as_kubernetes(variable.get("value", ""), known)
            elif reference := source.get("configMapKeyRef"):
                if reference["key"] in (data := self._config_map(reference["name"])):
                    variables[name] = data[reference["key"]]
            elif source.get("fieldRef", {}).get("fieldPath") == "metadata.namespace":
                variables[name] = self._namespace
            else:
                variables.pop(name, None)
        return variables

    def _files_of(self, pod_spec: Json) -> Iterator[Setting]:
        for volume in pod_spec.get("volumes", ()):
            for source in (volume, *volume.get("projected", {}).get("sources", ())):
                if reference := source.get("configMap"):
                    wanted = {each["key"] for each in reference.get("items", ())}
                    files = self._config_map(reference["name"]).items()
                    yield from ((name, text) for name, text in files if not wanted or name in wanted)


def _as_kubernetes(text: str, variables: Mapping[str, str]) -> str:
    def fill(found: re.Match[str]) -> str:
        return _value_of(found[1], variables, found[0]) if found[1] else "$"

    return _IN_KUBERNETES.sub(fill, text)


def _as_a_shell(text: str, variables: Mapping[str, str]) -> str:
    def fill(found: re.Match[str]) -> str:
        return _value_of(found["plain"] or found["name"], variables, found["default"] or found[0])

    return _IN_A_SHELL.sub(fill, text)


def _value_of(name: str, variables: Mapping[str, str], otherwise: str) -> str:
    value = variables.get(name, otherwise)
    return value if len(value) <= _LONGEST_REFERENCE else otherwise
