"""Another tool's file hits no more, and no more weakly, than it asks."""

import pytest
import yaml

from krkn_plugins.cli.converting import converted
from krkn_plugins.documents.reader import read_bytes, read_paths
from krkn_plugins.model.errors import InputError
from tests.memory.argo import checker, cron, experiment, install, kill, shell, steps, workflow
from tests.memory.other_tools import WEB, delay, engine, fault, kill_pods, mesh, node, pod_kill
from tests.unit.loading import load, refusal
from tests.unit.test_litmus_files import convert, only, text_of

A, B = kill("a"), kill("b")
ANY_NAME = {"label_selector": "", "name_pattern": ".*"}


def together(*documents):
    return yaml.safe_load(converted(read_bytes(yaml.safe_dump_all(documents).encode(), "file.yaml"), None))


def placed(document, **metadata):
    return document | {"metadata": {"name": document["metadata"]["name"], **metadata}}


def homeless(*templates):
    """Neither it nor its engines name their own namespace."""
    document = placed(workflow(steps(*([each["name"]] for each in templates)), *templates))
    for artifact in (artifact for each in templates for artifact in each["inputs"]["artifacts"]):
        inner = yaml.safe_load(artifact["raw"]["data"])
        inner["metadata"].pop("namespace", None)
        artifact["raw"]["data"] = yaml.safe_dump(inner)
    return document


def mesh_kill(name, **selector):
    return node(name, "PodChaos", deadline="1s", podChaos=pod_kill(selector=WEB | selector)["spec"])


NO_APPNS = engine("pod-delete", spec={"appinfo": {"applabel": "app=db", "appkind": "deployment"}})
SERIAL = [node("all", "Serial", children=["a", "b"]), mesh_kill("a", namespaces=["shop"]), mesh_kill("b")]


@pytest.mark.parametrize(
    "document",
    [
        homeless(kill("a"), checker("b", NO_APPNS)),
        [*kill_pods(), {"id": "pod_network_outage", "config": {"label_selector": "app=db"}}],
        placed(mesh("Workflow", entry="all", templates=SERIAL)),
    ],
)
def test_a_fault_does_not_take_the_namespace_of_another_step(document):
    assert "names no namespace, as other steps do" in refusal(text_of(document))
    assert [each.namespace for each in load(text_of(document), "shop").scenarios] == ["shop", "shop"]


def folder(path, **files):
    for name, document in files.items():
        (path / f"{name}.yaml").write_text(text_of(document))
    return converted(read_paths([str(path)]), None)


def config(*names):
    return {"kraken": {"chaos_scenarios": [{"pod_disruption_scenarios": list(names)}]}}


def test_a_file_does_not_take_the_namespace_of_another(tmp_path):
    with pytest.raises(InputError, match=r"b\.yaml.*names no namespace"):
        folder(tmp_path, a=kill_pods(), b={"pvc_scenario": {"pvc_name": "data"}})


def test_files_that_the_config_does_not_name_are_left_out(tmp_path):
    others = {"b": kill_pods(label_selector="app=db"), "c": {"hog-type": "cpu"}}
    output = folder(tmp_path, a=kill_pods(), config=config("a.yaml"), **others)
    assert yaml.safe_load(output)["scenario"]["matchers"]["labels"] == "app=web"
    assert output.count("no config names ") == 2


def test_a_label_beside_any_name_is_only_for_older_krkn(tmp_path):
    assert "today's then kills nothing" in convert(kill_pods(name_pattern=".*"))
    with pytest.raises(InputError, match="kills nothing"):
        folder(tmp_path, a=kill_pods(name_pattern=".*"), config=config("a.yaml"))


@pytest.mark.parametrize("key", ["labels", "selector", "pod_label", "pod", "deployment", "target_pods", "namespaces"])
def test_a_key_that_seems_to_narrow_a_krkn_fault_is_refused(key):
    assert f"{key}: " in refusal(text_of(kill_pods(**ANY_NAME, **{key: "web"})))
    assert f"{key}: " in refusal(text_of([kill_pods(**ANY_NAME)[0] | {key: "web"}]))


GENTLE = experiment("pod-delete", FORCE="false")


@pytest.mark.parametrize("own", [{}, {"namespace": "litmus"}])
@pytest.mark.parametrize("engines", [{}, {"namespace": "litmus"}])
def test_an_experiment_beside_its_engine_is_read(own, engines):
    assert together(placed(GENTLE, **own), placed(engine("pod-delete"), **engines))["scenario"]["strategy"] == "delete"


def test_an_experiment_is_read_from_the_folder_of_a_workflow(tmp_path):
    assert "strategy: delete" in folder(tmp_path, drill=workflow(steps(["a"]), A), fault=GENTLE)


def test_an_experiment_is_read_by_a_step_of_our_own_workflow():
    template = {"name": "a", "type": "experiment", "experimentRef": {"name": "test"}}
    own = {"kind": "ChaosWorkflow", "metadata": {"name": "w", "namespace": "shop"}, "spec": {"templates": [template]}}
    [step] = together(own, engine("pod-delete"), GENTLE)["spec"]["templates"]
    assert step["experiment"]["scenario"]["strategy"] == "delete"


def test_an_installed_experiment_is_read_by_an_engine_with_no_namespace():
    assert only(homeless(install(GENTLE), kill("a")))["scenario"]["strategy"] == "delete"


@pytest.mark.parametrize(
    ("documents", "said"),
    [
        ([GENTLE], "cannot be run"),
        ([GENTLE, experiment("pod-delete"), engine("pod-delete")], "another ChaosExperiment"),
        ([placed(GENTLE, namespace="far"), engine("pod-delete")], "only for namespace far"),
        ([workflow(steps(["install"], ["a"]), install(placed(GENTLE, namespace="far")), A)], "only for namespace far"),
    ],
)
def test_an_experiment_that_is_not_plainly_the_engines_is_refused(documents, said):
    assert said in refusal(yaml.safe_dump_all(documents))


@pytest.mark.parametrize(
    ("rows", "delays"),
    [
        ([["install"], ["install"], ["a"], ["b"]], []),
        ([["a"], ["install"], ["b"]], ["30s"]),
        ([["later", "a"]], ["30s"]),
        ([["a"], ["hour"], ["b"]], ["1h"]),
    ],
)
def test_only_a_sleep_for_the_first_install_is_left_out(rows, delays):
    others = [install(GENTLE), shell("hour", "sleep 1h"), steps(["install"], ["b"], name="later")]
    found = only(workflow(steps(*rows), A, B, *others))["spec"]["templates"]
    assert [each["delay"]["duration"] for each in found if "delay" in each] == delays


@pytest.mark.parametrize("key", ["labels", "annotations"])
def test_a_workflows_marks_are_filled_in(key):
    inner, marks = workflow(steps(["a"]), kill("a", f"{{{{workflow.{key}.app}}}}")), {key: {"app": "cart"}}
    for document in (placed(inner, **marks), cron(inner, workflowMetadata=marks)):
        assert only(document)["scenario"]["matchers"]["labels"] == "app=cart"


def test_a_cron_workflow_is_read_as_argo_reads_it():
    inner = workflow(steps(["a"]), A)
    assert "five fields" in refusal(text_of(cron(inner, schedule="0 3 * * * *")))
    assert "Argo knows no L" in refusal(text_of(cron(inner, schedule="0 3 L * *")))
    assert "is read in UTC, as Argo usually does" in convert(cron(inner))
    assert only(cron(inner, schedule="0 0 */2 * 1"))["scenario"]["cron"] == "CRON_TZ=UTC 0 0 1-31/2 * 1"


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (engine("pod-cpu-hog", TOTAL_CHAOS_DURATION=18000), "write 18 for 18s, or 18001 for about 5h"),
        (engine("pod-io-stress", FILESYSTEM_UTILIZATION_PERCENTAGE=10), "a share of the disk"),
        (engine("pod-dns-error", TARGET_HOSTNAMES='["a.com"]', MATCH_SCHEME="substring"), "part of a name"),
        (engine("pod-network-rate-limit", PEAK_RATE="2mbit"), "MIN_BURST: is required"),
        (engine("pod-delete", spec={"appinfo": {"appns": "shop"}, "selectors": None}), "selectors: is empty"),
    ],
)
def test_what_would_be_weaker_or_wider_is_refused(document, said):
    assert said in refusal(text_of(document))


@pytest.mark.parametrize(
    ("document", "key", "value"),
    [
        (engine("pod-cpu-hog", TOTAL_CHAOS_DURATION=18001), "duration", "5h1s"),
        (engine("pod-http-status-code", STATUS_CODE="200,503,500"), "status", 503),
        (engine("pod-network-rate-limit", PEAK_RATE="2mbit", MIN_BURST=2048), "burst", "2K"),
    ],
)
def test_a_fault_is_as_strong_as_it_asks(document, key, value):
    assert only(document)["scenario"][key] == value


def test_only_the_stock_share_of_the_disk_is_left_out():
    own = engine("pod-io-stress", FILESYSTEM_UTILIZATION_BYTES=2)
    assert together(experiment("pod-io-stress", FILESYSTEM_UTILIZATION_PERCENTAGE=10), own)["scenario"]["size"] == "2G"
    with pytest.raises(InputError, match="a share of the disk"):
        together(experiment("pod-io-stress", FILESYSTEM_UTILIZATION_PERCENTAGE=95), own)


def plan_node(image):
    return {"n": {"name": "n", "image": f"{image}:pod-scenarios", "env": {"NAMESPACE": "shop", "POD_LABEL": "a=b"}}}


def test_what_is_not_used_is_noted():
    jitter = delay(action="netem", delay={"latency": "0ms", "jitter": "100ms"}, loss={"loss": "1"})
    assert "is not used with a latency of 0" in convert(jitter)
    assert "a copy of krkn-hub's" in convert(plan_node("example.com/mine"))
    assert "a copy of krkn-hub's" not in convert(plan_node("quay.io/krkn-chaos/krkn-hub"))


def test_a_kill_that_repeats_is_not_said_to_come_once():
    assert "comes once" not in convert(pod_kill(duration="30s", scheduler={"cron": "@every 1m"}))


@pytest.mark.parametrize(
    ("other", "sides"), [("web-1", [("web-0", "web-1"), ("web-1", "web-0")]), ("web-0", [("web-0", "web-0")])]
)
def test_named_pods_are_delayed_once_each_way(other, sides):
    own, target = {"pods": {"shop": ["web-0"]}}, {"mode": "all", "selector": {"pods": {"shop": [other]}}}
    document = fault(
        "NetworkChaos", action="delay", delay={"latency": "1s"}, direction="both", selector=own, target=target
    )
    found = [each.spec for each in load(text_of(document)).scenarios]
    assert [(*each.matchers.where.names, *each.peer_names) for each in found] == sides
