"""Writes a document so that it reads back the same."""

from typing import Any

import yaml

from krkn_plugins.model.spec import Blank, Unquoted


class Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)


def _without_quotes(dumper: Any, given: Unquoted) -> Any:
    return dumper.represent_scalar(dumper.resolve(yaml.ScalarNode, given, (True, False)), str(given))


Dumper.add_representer(Blank, lambda dumper, given: dumper.represent_scalar("tag:yaml.org,2002:null", str(given)))
Dumper.add_representer(Unquoted, _without_quotes)
# So that it quotes text such as 1e5, which a journey's JSON would take for a number.
Dumper.add_implicit_resolver("tag:yaml.org,2002:float", Unquoted.SHAPE, None)
