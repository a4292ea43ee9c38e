"""What can be said about a whole run: each field is a flag of `run` and an input of the images."""

import json
from typing import Annotated, Self

from pydantic import BeforeValidator, Field

from krkn_plugins.model.image import OWNER_VARIABLE
from krkn_plugins.model.selectors import LabelKey, LabelValue
from krkn_plugins.model.spec import AsInput, Choice, NeverBlank, Spec
from krkn_plugins.model.values import Duration, Name, ObjectName, PositiveDuration, shaped

_FIRST_PART = r"[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]+)?(?=/)|[a-z0-9][-a-z0-9.]*"
Repository = Annotated[
    str,
    shaped(rf"({_FIRST_PART})(/[a-z0-9][-a-z0-9._]*)*", 255, "a repository: write HOST/PATH, with no scheme or tag"),
]
RUN_ID = "[0-9a-f]{12}"
RunId = Annotated[str, shaped(RUN_ID, 12, "a run's id")]
ListenAddress = Annotated[str, shaped(r"off|[-\w.:\[\]]*:[0-9]{1,5}", 255, "an address: write :9090, HOST:PORT or off")]


def _as_map(given: object) -> object:
    if not isinstance(given, str):
        return given
    if given.lstrip().startswith("{"):
        return json.loads(given, parse_float=str)
    if not all("=" in pair for pair in given.split(",")):
        raise ValueError("should be a=1,b=2, or a JSON object")
    return dict(pair.split("=", 1) for pair in given.split(","))


_Key = Annotated[LabelKey, shaped("(?!krkn-plugins|proxy.istio.io/config$).*", 317, "yours to set, but the run's")]
_Labels = Annotated[dict[_Key, LabelValue], BeforeValidator(_as_map)]
_Annotations = Annotated[dict[_Key, str], BeforeValidator(_as_map)]


def flag_and_variable(name: str) -> str:
    return f"--{name}, or {name.upper().replace('-', '_')}=true in an image"


class LogFormat(Choice):
    TEXT = "text"
    JSON = "json"


class RunnerName(Choice):
    LOCAL = "local"
    DOCKER = "docker"
    POD = "pod"


class RunOptions(Spec):
    # krknctl keeps the flag --dry-run for itself.
    dry_run: Annotated[bool, NeverBlank, AsInput(name="simulate", variable="DRY_RUN")] = Field(
        False, title="Dry run", description="Read and log as usual, but change nothing."
    )
    ticks: int | None = Field(
        None, ge=0, description="End each schedule after this many ticks, or rounds of its fault; 0 is without end."
    )
    run_for: PositiveDuration | None = Field(
        None, alias="for", title="Run for", description="Start no tick after this long, such as 10m."
    )
    seed: int | None = Field(None, ge=0, description="Repeat the choices of the run that had this seed.")
    strict: bool = Field(False, description="Fail a run in which a scenario injected nothing, or was inconclusive.")
    allow_node_faults: bool = Field(False, description="Allow faults that change nodes, and so reach every namespace.")
    allow_system_namespaces: bool = Field(False, description="Allow the namespaces kube-* and openshift-*.")
    allow_many_namespaces: bool = Field(False, description="Allow a scenario that reaches more than one namespace.")
    uncoordinated: bool = Field(
        False, description="Keep no state in the cluster, and go on without the guards that may not be read."
    )
    run_key: str | None = Field(
        None, description="A second start with this key repeats the first one's verdict and injects nothing."
    )
    runner: RunnerName | None = Field(
        None, description="Where scenarios run: in this process, in containers or in pods."
    )
    repository: Repository | None = Field(None, description="Where the scenario images are, as HOST/PATH.")
    plain_http: bool = Field(False, title="Plain HTTP", description="Read a registry that has no TLS.")
    service_account: ObjectName | None = Field(
        None, description="Step pods act as this ServiceAccount. Otherwise they get this run's own credentials."
    )
    pull_secret: ObjectName | None = Field(None, description="The Secret with the registry's login, for step pods.")
    agent_labels: _Labels | None = Field(None, description="For the pods of `from: cluster`: a=1,b=2, or JSON.")
    agent_annotations: _Annotations | None = Field(None, description="For the same pods: a=1,b=2, or JSON.")
    agent_service_account: ObjectName | None = Field(None, description="For the same pods, which get no token of it.")
    verify_key: Annotated[str | None, AsInput(type="file_base64")] = Field(
        None, description="A cosign public key. Refuse to start unless it has signed every image."
    )
    start_timeout: PositiveDuration = Field(
        Duration(120), description="Fail if a step's pod, or an injector, has not started by then."
    )
    continue_run: Name | None = Field(
        None, alias="continue", description="Go on with this run, or this workflow's last, after its process has gone."
    )
    detach_on_term: bool = Field(False, description="On SIGTERM, leave a workflow to be continued; do not abort it.")
    report: str | None = Field(None, title="Report file", description="Write the JSON report to this file.")
    junit: str | None = Field(None, title="JUnit file", description="Write a JUnit report to this file.")
    html: str | None = Field(None, title="HTML file", description="Write the HTML report to this file.")
    markdown: str | None = Field(
        None, title="Markdown file", description="Write a short summary in Markdown to this file."
    )
    log_format: LogFormat = Field(LogFormat.TEXT, description="How log lines are written.")
    metrics_addr: ListenAddress | None = Field(
        None, title="Metrics address", description="Serve metrics here, or `off`. A run with no end uses :9090."
    )
    image_tag: Annotated[str | None, AsInput(hidden=True)] = Field(None, description="Set by the image that runs it.")
    own_image: Annotated[str | None, AsInput(hidden=True)] = Field(
        None, description="Set by the runner: the scenario's image, pinned."
    )
    pinned_images: Annotated[dict[str, str] | None, BeforeValidator(_as_map), AsInput(hidden=True)] = Field(
        None, description="Set by the runner: its further images, pinned. One that the registry lacks is empty."
    )
    run_id: Annotated[RunId | None, AsInput(hidden=True, variable="KRKN_PLUGINS_RUN_ID")] = Field(
        None, description="Set by the controller: start the workflow's run under this id, or go on with it."
    )
    owner: Annotated[str | None, AsInput(hidden=True, variable=OWNER_VARIABLE)] = Field(
        None, description="Set by the controller: the ChaosWorkflow resource, as NAME/UID."
    )
    aborted_by: Annotated[str | None, AsInput(hidden=True)] = Field(
        None, description="Set by the controller: go on with the run only to end it."
    )
    step_run_id: Annotated[RunId | None, AsInput(hidden=True)] = Field(
        None,
        description="Set by the runner that started this container, which then gets events as marked lines.",
    )
    parent_run_id: Annotated[RunId | None, AsInput(hidden=True)] = Field(
        None, description="The run of which it is a step."
    )
    keep_for: Annotated[Name | None, AsInput(hidden=True)] = Field(
        None, description="The parent's workflow that may roll back, for which lasting changes are recorded."
    )

    workflow: Annotated[Name | None, AsInput(hidden=True, variable="KRKN_PLUGINS_WORKFLOW")] = Field(
        None, description="The workflow of which it is a step."
    )
    workflow_timeout: Annotated[Duration | None, AsInput(hidden=True, variable="KRKN_PLUGINS_WORKFLOW_TIMEOUT")] = (
        Field(None, description="That workflow's timeout, which bounds a fault that is held until its end.")
    )

    @property
    def is_bounded(self) -> bool:
        return bool(self.ticks or self.run_for)

    @property
    def output_files(self) -> list[str]:
        return list(filter(None, (self.report, self.junit, self.html, self.markdown)))

    @property
    def in_containers(self) -> bool:
        return self.runner in (RunnerName.DOCKER, RunnerName.POD)

    def bounded(self) -> Self:
        """For an image or an engine, where no one is at hand to end a schedule: one tick unless told otherwise."""
        return self if self.ticks is not None or self.run_for else self.model_copy(update={"ticks": 1})


class Access(Spec):
    """Which cluster to reach."""

    kubeconfig: Annotated[str | None, AsInput(name="krkn-kubeconfig", variable="KRKN_KUBE_CONFIG")] = Field(
        None, description="Path of the kubeconfig."
    )
    context: Annotated[str | None, AsInput(name="kube-context")] = Field(
        None, description="The kubeconfig's context to use, in place of its current one."
    )
    in_cluster: bool = Field(False, description="Use the pod's service account, in place of a kubeconfig.")
