from unittest.mock import MagicMock

import pytest

from krkn_plugins.model.errors import Unreachable
from krkn_plugins.model.release import VERSION
from krkn_plugins.packaging import build
from krkn_plugins.packaging.sources import base_context, fingerprints
from tests.command import krkn_plugins


@pytest.fixture
def builder(monkeypatch):
    for name in ("ImageEngine", "RegistryClient", "check_image"):
        monkeypatch.setattr(build, name, MagicMock(return_value=MagicMock(spec_set=None)))
    builder = build.Builder("registry.invalid/chaos", False, lambda *_: None)
    engine = builder._engine
    engine.find.return_value, engine.obtain.return_value = None, "base"
    engine.label.side_effect = lambda tag, containerfile, arguments, platform: f"{tag} for {platform}"
    engine.push.side_effect = lambda reference, image_id: f"digest of {image_id}"
    return builder


def test_each_platform_is_built_and_they_are_pushed_as_one_index(builder):
    platforms = ["linux/amd64", "linux/arm64"]

    [image] = builder.build(["Killing"], None, None, True, platforms)

    [(_, digests)] = (each.args for each in builder._registry.push_index.call_args_list)
    assert digests == {each: f"digest of {image.reference} for {each}" for each in platforms}
    assert [each.args[1] for each in builder._engine.obtain.call_args_list] == platforms


def test_the_engine_pushes_the_version_tag_if_only_it_can_reach_the_registry(builder):
    builder._registry.add_tag.side_effect = Unreachable("no answer")

    [image] = builder.build(["Killing"], None, None, True)

    pushed = [each.args[0] for each in builder._engine.push.call_args_list]
    assert pushed == [image.reference, f"{image.reference}-{VERSION}"]


def test_another_platform_is_another_image(builder):
    built = (builder.build(["Killing"], None, None, False, [each]) for each in ("linux/amd64", "linux/arm64"))
    assert len({image.fingerprint for [image] in built}) == 2


@pytest.mark.parametrize(("given", "message"), [("arm64", "write linux/amd64"), ("linux/amd64,linux/arm64", "--push")])
def test_a_platform_that_cannot_be_built_is_refused(given, message):
    assert message in krkn_plugins("images", "build", "--repository", "a.invalid/b", "--platform", given).ends(2).output


def test_an_image_is_built_again_when_a_kind_that_it_runs_has_changed():
    kinds, files = ["Killing", "Rollout", "Audit"], base_context()

    before, after = fingerprints(kinds, files), fingerprints(kinds, files | {"krkn_plugins/kinds/rollout.py": b""})

    assert [each for each in kinds if before[each] != after[each]] == ["Rollout", "Audit"]
