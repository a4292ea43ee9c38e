import json

import jsonschema
import pytest
import yaml

from krkn_plugins.documents.reader import read_paths
from tests.command import COMMAND, ROOT, Process, krkn_plugins
from tests.unit.loading import KILLING, load, only, refusal

SCHEMA = json.loads((ROOT / "scenario-metadata/documents.schema.json").read_text())
_LONG_CONDITION = {"name": "a", "type": "condition", "condition": {"expression": "(" * 100_000}}


@pytest.mark.parametrize(
    "variant",
    [
        KILLING.replace("\n", "\r\n").encode("utf-8-sig"),
        KILLING.encode("utf-16"),
        KILLING.replace(": ", ":\t"),
        json.dumps(yaml.safe_load(KILLING), indent="\t"),
        f"---\n# nothing\n---\n{KILLING}---\n",
        KILLING.replace("kind: Killing", "Kind: killing").replace("matchers", "Matchers"),
        KILLING.replace("{name: churn, ", "{uid: x, creationTimestamp: null, ") + "name: ' churn '\nstatus: {}\n",
        KILLING.replace("{app: cart}", "app==cart") + "  wait:\n  min_available: '0'\n  DRY-RUN: no\n",
        KILLING.replace("{app: cart}", "{<<: [{app: cart}, {app: other}]}"),
        KILLING.replace("{app: cart}", "{matchExpressions: [{key: app, operator: in, values: [cart]}]}"),
        yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [yaml.safe_load(KILLING)], "metadata": {}}),
        f"# Équipe « panier », カート, корзина\n{KILLING}".encode("utf-16"),
        KILLING.replace("churn", "&name churn").replace("shop}", "shop, generateName: *name}") + "  dryRun: False\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(variant):
    scenario, clean = only(variant), only(KILLING)

    assert (scenario.subject, dict(scenario.spec)) == (clean.subject, dict(clean.spec))


@pytest.mark.parametrize("yes", ["True", "yes", "'true'", "ON"])
def test_each_way_to_say_yes(yes):
    assert only(f"{KILLING}  dryRun: {yes}\n").spec.dry_run is True


def test_labels_stay_as_typed():
    scenario = only(KILLING.replace("{app: cart}", "{version: 1.10, canary: no, My_Key: null, zero: 007}"))

    assert str(scenario.spec.matchers.labels) == "version=1.10,canary=no,My_Key=null,zero=007"


@pytest.mark.parametrize(
    ("addition", "expected"),
    [
        ("  dryrn: true", "file.yaml:7: scenario.dryrn: unknown key; did you mean dryRun?"),
        ("  dryRun:", "file.yaml:7: scenario.dryRun: has no value"),
        ("  dryRun: maybe", "file.yaml:7: scenario.dryRun: should be true or false"),
        ("  dryRun: true\n  dry_run: false", "file.yaml:8: scenario.dry_run: is the same key as dryRun"),
        ("  interval: 2m", "file.yaml:7: the key interval is repeated from line 4"),
        ("  wait: 60s", "file.yaml:7: scenario.wait: 1m should be less than the interval of 1m"),
        ("  wait: 30", "write 30s for seconds"),
        ("  wait: 5mm", "'5mm' is not a duration"),
        ("  wait: -1s", "'-1s' is not a duration"),
        ("  when: once", "file.yaml:4: scenario.interval: cannot stand beside `when: once`"),
        ("  cron: '* * * * *'", "scenario.cron: cannot stand beside interval"),
        ("  cron: '61 * * * *'", "bad minute"),
        ("  count: 0", "scenario.count: should be above 0"),
        ("  minAvailable: 101%", "a percentage up to 100%"),
        ("  minAvailable: -1", "a whole number"),
        ("  strategy: nuke", "'evict', 'delete' or 'force-delete'"),
        (
            "    podName: ../secrets",
            "file.yaml:7: scenario.matchers.podName: '../secrets' is not a Kubernetes name",
        ),
        ("dryRun: true", "file.yaml:7: dryRun: unknown key"),
        ("name: other", "differs from metadata.name"),
        ("apiVersion: v1", "chaos.chaosplane.io/v1alpha1"),
        ("  wait: [", "file.yaml:8: is not valid YAML"),
        ("  guard:\n\tmatchers: {}", "indent with spaces"),
        ("  wait:\u00a01s\n    count: 1", "a plain space after"),
        ("  wait: !soon", "put the value in quotes"),
        (f"---\n{KILLING}", "file.yaml:8: the name churn is already used at file.yaml:1"),
        ("---\n- a list", "file.yaml:8: a document should be a map"),
        ("---\n{kind: List, dryRun: true, items: []}", "file.yaml:8: dryRun: unknown key"),
        ("---\nkind: Kiling", "did you mean Killing?"),
    ],
)
def test_a_mistake_is_refused_with_its_place(addition, expected):
    assert expected in refusal(f"{KILLING}{addition}\n")


@pytest.mark.parametrize(
    ("removed", "expected"),
    [
        (", namespace: shop", "file.yaml:2: metadata.namespace: is required"),
        ("name: churn, ", "metadata.name: is required"),
        ("  interval: 1m\n", "a schedule is required"),
        (" {app: cart}", "file.yaml:5: scenario.matchers: give at least one of"),
    ],
)
def test_what_is_missing_is_named(removed, expected):
    assert expected in refusal(KILLING.replace(removed, ""))


@pytest.mark.parametrize("empty", ["''", "' '", "{matchLabels: }", "{matchExpressions: []}", "'a=b,'"])
def test_only_braces_select_everything(empty):
    assert "scenario.matchers.labels" in refusal(KILLING.replace("{app: cart}", empty))
    assert only(KILLING.replace("{app: cart}", "{}")).spec.matchers.labels.matches({"any": "pod"})


def test_a_given_namespace_fills_a_gap_and_overrides_nothing():
    assert load(KILLING.replace(", namespace: shop", ""), "test").runnables[0].namespace == "test"
    assert "is shop, but this run was told to stay in test" in refusal(KILLING, "test")


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("[" * 100_000, "nests deeper"),
        ("a: &a [*a]", "nest deeper"),
        ("a: &a {<<: *a}", "nest deeper"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "500,000 values",
        ),
        ("#" * 5_000_000, "4 MiB"),
        (yaml.safe_dump({"kind": "ChaosWorkflow", "spec": {"templates": [_LONG_CONDITION]}}), "4096 characters"),
    ],
    ids=["depth", "recursion", "recursive merge", "aliases", "size", "expression"],
)
def test_input_past_a_limit_is_refused_within_a_cap_on_memory_and_time(text, limit, tmp_path):
    (tmp_path / "file.yaml").write_text(text)
    capped = f"ulimit -t 20; [[ $OSTYPE != linux* ]] || ulimit -d {400 * 1024}; exec {COMMAND} validate file.yaml"

    assert limit in Process("bash", "-c", capped, cwd=tmp_path).ends(2).output


def test_a_folder_is_read_one_level_deep_in_name_order(tmp_path):
    (tmp_path / "deeper").mkdir()
    for name in ("b.YML", "a.yaml", "notes.txt", "._a.yaml", "deeper/c.yaml"):
        (tmp_path / name).write_text(f"name: {name}")

    assert [each.data["name"] for each in read_paths([str(tmp_path)])] == ["a.yaml", "b.YML"]


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda path: path.name)
def test_examples_are_valid_and_fit_the_schema(example):
    schema = jsonschema.Draft202012Validator(SCHEMA)

    assert not load(example.read_bytes()).warnings
    for document in yaml.safe_load_all(example.read_text()):
        schema.validate(document)
        assert not schema.is_valid(document | {"unknown": 1})


def test_the_schema_is_one():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)


def test_the_command_exits_2_on_bad_input_and_needs_no_cluster():
    nowhere = {"KUBECONFIG": "/missing"}

    assert "valid: Killing shop/churn" in krkn_plugins("validate", "-", stdin=KILLING, env=nowhere).ends(0).output
    assert "<stdin>:7" in krkn_plugins("run", "-", stdin=KILLING + "  dryrn: 1", env=nowhere).ends(2).output
    assert "/missing does not exist" in krkn_plugins("run", "-", stdin=KILLING, env=nowhere).ends(2).output


def test_a_report_never_overwrites_an_input(tmp_path):
    (file := tmp_path / "a.yaml").write_text(KILLING)

    assert "would be overwritten" in krkn_plugins("run", tmp_path, "--report", file).ends(2).output
    assert file.read_text() == KILLING
