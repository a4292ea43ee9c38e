"""What a plain install lacks is named, with a command that installs it."""

import json
import sys
import tomllib
from importlib.metadata import PathDistribution, packages_distributions

import pytest
from click.testing import CliRunner
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from krkn_plugins.base.extras import EXTRAS, require_extra
from krkn_plugins.cli.main import main
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.image import KIND_VARIABLE
from tests.command import ROOT, Process
from tests.unit.loading import only

MODULES = [module for modules in EXTRAS.values() for module in modules]


@pytest.fixture
def plain_install(monkeypatch):
    for module in MODULES:
        monkeypatch.setitem(sys.modules, module, None)


def check_load(url, origin="here"):
    spec = {"when": "once", "matchers": {"deploymentName": "web"}, "load": {"url": url, "from": origin}}
    document = {"kind": "Killing", "metadata": {"name": "it", "namespace": "shop"}, "scenario": spec}
    [load] = only(json.dumps(document)).middlewares
    load.check_access()


def test_the_extras_are_those_of_the_package():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    homes = packages_distributions()

    checked = {extra: {canonicalize_name(homes[each][0]) for each in modules} for extra, modules in EXTRAS.items()}

    checked["clients"].add("protobuf")  # It comes with the packages of gRPC.
    assert checked == {extra: {Requirement(each).name for each in lines} for extra, lines in declared.items()}


def test_only_these_modules_need_an_extra_to_load():
    script = """
import importlib, pkgutil, sys, krkn_plugins
sys.modules.update(dict.fromkeys(sys.argv[1:]))
for each in pkgutil.walk_packages(krkn_plugins.__path__, "krkn_plugins."):
    try:
        each.name.endswith("__main__") or importlib.import_module(each.name)
    except ModuleNotFoundError:
        print(each.name.removeprefix("krkn_plugins."))
"""

    assert Process(sys.executable, "-c", script, *MODULES, cwd=ROOT).ends(0).output.split() == [
        "controller.operator",
        "load.grpc_calls",
        *("plugin.adapter", "plugin.engine", "plugin.host", "plugin.image_run"),
        "report.telemetry",
    ]


@pytest.mark.parametrize(
    ("command", "extra"), [("controller --repository 127.0.0.1:1/chaos", "controller"), ("engine install krkn", "krkn")]
)
def test_a_command_names_its_extra(plain_install, command, extra):
    result = CliRunner().invoke(main, command)

    assert result.exit_code == 2
    assert f"needs the extra `{extra}`: run `pip install " in result.output


@pytest.mark.parametrize(
    "url", ["grpc://db:1", "postgresql://db/shop", "mysql://db/shop", "redis://db", "amqp://db", "nats://db"]
)
def test_a_load_needs_the_clients_only_to_be_sent_from_here(plain_install, monkeypatch, url):
    check_load(url, "cluster")
    with pytest.raises(InputError, match=r"needs the extra `clients`: .* or give it `from: cluster`"):
        check_load(url)
    monkeypatch.setenv(KIND_VARIABLE, "Killing")
    with pytest.raises(InputError, match="is not installed here; give it `from: cluster`"):
        check_load(url)


@pytest.mark.parametrize("url", ["http://web", "tcp://web:80"])
def test_other_loads_need_no_extra(plain_install, url):
    check_load(url)


@pytest.mark.parametrize(
    ("origin", "arguments"),
    [
        (None, "'.[krkn]'` in a checkout"),
        ({"url": "file:///a%20b", "dir_info": {}}, "'krkn-plugins[krkn] @ file:///a%20b'`"),
        ({"url": "file:///src", "dir_info": {"editable": True}}, "--editable 'file:///src[krkn]'`"),
        (
            {"url": "https://example.com/a", "vcs_info": {"vcs": "git", "commit_id": "abc"}, "subdirectory": "b"},
            "'krkn-plugins[krkn] @ git+https://example.com/a@abc#subdirectory=b'`",
        ),
    ],
)
def test_the_command_installs_from_where_the_package_came(plain_install, monkeypatch, tmp_path, origin, arguments):
    if origin:
        (tmp_path / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setattr("krkn_plugins.base.extras.distributions", lambda name: [PathDistribution(tmp_path)])

    with pytest.raises(InputError) as refused:
        require_extra("krkn", "it")

    assert f"run `pip install {arguments}" in str(refused.value)
