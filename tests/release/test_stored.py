"""What the release left in a cluster is still found, and means the same."""

import gzip
import json
from base64 import b64decode
from types import SimpleNamespace

import pytest

from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.controller.resource import FINALIZER
from krkn_plugins.coordination.run_key import RunKey
from krkn_plugins.coordination.runs import ABORT_REQUEST, FLOOR_LEASE, announce, read_runs
from krkn_plugins.faults.journal.store import read_records
from krkn_plugins.model.image import STOP_NAME
from krkn_plugins.model.objects import OPT_OUT_ANNOTATION
from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.workflow.progress import ProgressWriter, read_progress
from krkn_plugins.workflow.requests import abort_request, resume_request
from krkn_plugins.workflow.runners.backend import Place
from tests.release.files import read_json, read_lines, without_additions

NAMESPACE = "store"
RECORDS, PROGRESS, KEYS = read_json("records.json"), read_json("progress.json"), read_json("run-keys.json")
LEASE, SECOND_RECORDS = read_json("lease.json"), read_json("13cda98/records.json")


class Cluster:
    """Stands in for the API: it holds objects of any resource, and its clock stands still."""

    def __init__(self, *objects, now=0):
        self.objects = {each["metadata"]["name"]: each for each in objects}
        self.now = lambda: now

    def list(self, resource, namespace, keep, labelSelector):  # noqa: N803
        wanted = {tuple(each.split("=")) for each in labelSelector.split(",")}
        found = (each for each in self.objects.values() if wanted <= each["metadata"]["labels"].items())
        return SimpleNamespace(items=list(map(keep, found)))

    def find(self, resource, namespace, name):
        return self.objects.get(name)

    get = find

    def delete(self, resource, namespace, name, options):
        """The object stays, for the test to look at."""

    def create(self, resource, namespace, body):
        if (name := body["metadata"]["name"]) in self.objects:
            raise ApiError("create", 409, "it exists")
        self.objects[name] = body | {"metadata": body["metadata"] | {"namespace": namespace, "resourceVersion": "1"}}
        return self.objects[name]


@pytest.mark.parametrize("released", RECORDS.values(), ids=RECORDS)
def test_an_undo_record_matches_its_stamp_and_undoes_the_same(released):
    [record] = read_records(Cluster(released["configMap"]), NAMESPACE).readable

    assert {record.stamp.key: record.stamp.value} == released["stamp"]
    assert record.stamp.container == released["container"]
    kept_for = json.loads(released["configMap"]["data"]["record.json"]).get("keptFor")
    assert (record.workflow, record.is_fault) == (kept_for, kept_for is None)
    assert record.change.backward(released["faulted"]) == released["undo"]


@pytest.mark.parametrize("released", SECOND_RECORDS.values(), ids=SECOND_RECORDS)
def test_an_undo_record_of_version_2_matches_its_stamp_and_undoes_the_same(released):
    [record] = read_records(Cluster(released["configMap"]), NAMESPACE).readable

    assert {record.stamp.key: record.stamp.value} == released["stamp"]
    assert record.stamp.container == released["container"]
    assert (record.lifetime.value, record.is_fault) == (released["lifetime"], released["isFault"])
    assert record.workflow == json.loads(released["configMap"]["data"]["record.json"]).get("workflow")
    assert record.change.backward(released["faulted"]) == released["undo"]


def unpacked(config_map):
    return json.loads(gzip.decompress(b64decode(config_map["binaryData"]["record.json.gz"])))


@pytest.mark.parametrize("released", PROGRESS.values(), ids=PROGRESS)
def test_progress_is_read_and_saved_again_with_nothing_lost(released):
    stored, content = released["configMap"], unpacked(released["configMap"])
    later = Cluster(now=content["saved_at"])

    [progress] = read_progress(Cluster(stored), NAMESPACE, content["run"])
    ProgressWriter(later, NAMESPACE, lambda: True).save(progress)

    assert (progress.ended, progress.steps_with(Verdict.SKIPPED)) == (released["ended"], released["skippedSteps"])
    assert without_additions(unpacked(later.objects[stored["metadata"]["name"]]), content) == content


@pytest.mark.parametrize("released", KEYS.values(), ids=KEYS)
def test_a_run_key_keeps_a_second_start_from_running(released):
    claim = json.loads(released["configMap"]["data"]["record.json"])
    cluster = Cluster(released["configMap"], now=claim["at"] + 60)

    result = RunKey(cluster, NAMESPACE, "0123456789ab", claim["inputs"], released["key"]).claim(cancel=None)

    assert result.verdict == released["verdict"]
    assert claim["run"] in result.message
    assert claim.get("message", "died") in result.message


def test_the_lease_of_a_run_is_found_and_written_under_the_same_names():
    metadata, cluster = LEASE["metadata"], Cluster()

    [run] = read_runs(Cluster(LEASE), NAMESPACE).values()
    announce(cluster, NAMESPACE, run.run, run.about, run.parent, lambda: None, run.run).release()

    written = cluster.objects[metadata["name"]]["metadata"]
    for part in ("labels", "annotations"):
        assert without_additions(written[part], metadata[part]) == metadata[part]


def current_names():
    step = Place("shop", "0123456789ab", "ba9876543210", "Kill one")
    return {
        f"floor lease: {FLOOR_LEASE}",
        f"stop: {STOP_NAME}",
        f"opt-out: {OPT_OUT_ANNOTATION}",
        f"finalizer: {FINALIZER}",
        f"abort a run: {ABORT_REQUEST}",
        f"abort game-day: {abort_request('game-day')}",
        f"resume game-day at approve: {resume_request('game-day', 'approve')}",
        f"step container: {step.name}",
        *(f"step label: {key}={value}" for key, value in step.labels.items()),
    }


def test_the_names_that_runs_share_are_the_same():
    assert set(read_lines("names.txt")) - current_names() == set()
