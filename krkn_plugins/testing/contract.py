"""What must hold for every kind."""

import json
from pathlib import Path
from typing import Any

from krkn_plugins.authoring.kind import Scenario
from krkn_plugins.cluster.resources import Permission
from krkn_plugins.documents.bundle import assemble
from krkn_plugins.documents.reader import read_bytes, read_paths
from krkn_plugins.launch.checks import needs_of
from krkn_plugins.model.objects import Json
from krkn_plugins.model.options import RunOptions
from krkn_plugins.packaging.inputs import scenario_fields
from krkn_plugins.packaging.labels import labels_of
from krkn_plugins.packaging.verify.labels import check_labels
from krkn_plugins.testing.sandbox import Sandbox


class KindContract:
    """Subclass it as `TestSomething`, and set `example`. Its `scenario` block is run for one tick."""

    example: Path

    def arrange(self, chaos: Sandbox) -> None:
        """Makes what the example is aimed at."""
        chaos.deploy("web")

    def options(self) -> dict[str, Any]:
        """The flags that it needs, such as `{"allow_node_faults": True}`."""
        return {}

    def test_it_reaches_its_image_unchanged(self) -> None:
        scenario = self._scenario()
        document = scenario.as_document() | {each.key(): None for each in scenario.middlewares}
        [again] = assemble(read_bytes(json.dumps(document, ensure_ascii=False).encode(), "its document")).scenarios
        assert again.spec == scenario.spec

    def test_its_labels_suit_the_clients_of_krkn(self) -> None:
        assert list(map(str, check_labels(labels_of(self._scenario().kind)))) == []

    def test_it_and_its_fields_are_described(self) -> None:
        kind = type(self._scenario().spec)
        assert kind.__doc__
        assert [each.name for each in scenario_fields(kind) if not (each.description or each.hidden)] == []

    def test_a_dry_run_needs_only_to_read(self, chaos: Sandbox) -> None:
        self.arrange(chaos)
        reads = {each for each in self._rights(chaos) if each.verb in ("get", "list")}
        result = chaos.run(self._scenario().kind, self._settings(), reads, **self.options(), dry_run=True)
        assert result["verdict"] == "skipped", result["message"]

    def test_its_declared_rights_are_enough_and_nothing_is_left(self, chaos: Sandbox) -> None:
        self.arrange(chaos)
        result = chaos.run(self._scenario().kind, self._settings(), self._rights(chaos), **self.options())
        # Nothing talks to the sandbox's pods, so a fault on their traffic may rightly have no effect.
        idle = all(each["effect"] and not each["effect"]["observed"] for each in result["targets"])
        assert result["verdict"] == ("inconclusive" if idle and result["targets"] else "passed"), result["message"]
        assert chaos.leftovers() == []
        was_undone = any(each["liftedAt"] for each in result["targets"])
        assert self._scenario().spec.keeps_records or not was_undone, "it should say `undo = Undo.AT_END`"

    def _scenario(self) -> Scenario:
        [scenario] = assemble(read_paths([str(self.example)])).scenarios
        return scenario

    def _settings(self) -> Json:
        return self._scenario().spec.once().as_data()

    def _rights(self, chaos: Sandbox) -> set[Permission]:
        bundle = chaos.load(self._scenario().kind, self._settings())
        return needs_of(bundle, RunOptions(**self.options())).permissions()[chaos.namespace]
