"""Chaos Mesh's kinds of fault."""

import re
from base64 import b64decode
from collections.abc import Callable

from krkn_plugins.documents.formats.chaos_mesh_io import io_steps
from krkn_plugins.documents.formats.chaos_mesh_network import network_steps
from krkn_plugins.documents.formats.chaos_mesh_targets import Chaos, names_in, refuse_emptied, targets_of
from krkn_plugins.documents.formats.fields import Fields
from krkn_plugins.documents.formats.flow import DEFAULT_DEVICE, Step, no_equivalent_of, on_the_same_pods
from krkn_plugins.model.objects import Json
from krkn_plugins.model.values import Duration, Size

_IMAGES = {"TimeChaos": "time-scenarios"}
_ON_MACHINES = ("AWSChaos", "AzureChaos", "GCPChaos")
_WEAKER = "has no equivalent here, and the fault would be weaker without it"
_RAW = "holds arguments for stress-ng, which have no equivalent here"


def fault_steps(
    holder: Fields, kind_key: str, name: str, spec: Fields, home: str, deadline: float | None = None
) -> list[Step]:
    """There are none if the kind is refused, which `refuse_unread` then tells with all else that is missing."""
    if (kind := holder.require(kind_key, str).strip()) not in _FAULTS:
        why = no_equivalent_of(kind, _IMAGES.get(kind), takes_a_node_down=kind in _ON_MACHINES)
        holder.refuse_later(kind_key, why=f"{why}. These have one: {', '.join(_FAULTS)}")
        holder.harmless(*holder.names(), why="its kind is refused")
        return []
    spec.refuse_later("remoteCluster", why="aims at another cluster; choose that with --context, and remove this")
    return _FAULTS[kind](Chaos(name, spec, home, targets_of(spec, home), deadline))


def _pod(chaos: Chaos) -> list[Step]:
    spec = chaos.spec
    action = spec.choice("action", ("pod-kill", "pod-failure", "container-kill"))
    unused = f"is not used by {action}, in Chaos Mesh either"
    if (grace := spec.get("gracePeriod", int, 0)) and action != "pod-kill":
        spec.note("gracePeriod", unused)
    if action != "container-kill":
        spec.left_out("containerNames", "containerName", why=unused)
    if action == "pod-failure":
        return [chaos.step("PodFreeze", None, stopContainers=True, duration=chaos.duration)]
    if spec.get("duration", Duration) is not None and not chaos.deadline:
        once = "repeats nothing: the kill comes once, in Chaos Mesh too"
        spec.note("duration", unused if "scheduler" in spec else once)
    watching = Duration(chaos.deadline) if chaos.deadline else None
    if action == "pod-kill":
        how = {"strategy": "delete", "gracePeriodSeconds": grace} if grace else {"strategy": "force-delete"}
        return [chaos.step("Killing", {"gracePeriodSeconds": spec.place("gracePeriod")}, **how, duration=watching)]
    if not (names := chaos.containers):
        spec.refuse("containerNames", "is required")
    origins = {"containerName": spec.place("containerNames")}
    return on_the_same_pods(
        [
            chaos.step("ContainerKill", origins, containerName=each, signal="SIGKILL", duration=watching)
            for each in names
        ]
    )


def _stress(chaos: Chaos) -> list[Step]:
    spec = chaos.spec
    stressors, steps = spec.block("stressors"), []
    spec.refuse_any("stressngStressors", why=_RAW)
    common = chaos.in_one_container() | {"duration": chaos.duration}
    for name, block in ((each, stressors.block(each)) for each in ("cpu", "memory") if each in stressors):
        if (workers := block.get("workers", int)) == 0:
            stressors.left_out(name, why="has no workers, so it does nothing, in Chaos Mesh either")
            continue
        if workers is None:
            block.note("workers", "is taken as 1, though Chaos Mesh requires it")
        block.refuse_later("options", why=_RAW)
        own: Json = {"load": block.get("load", int)} if name == "cpu" else {"size": _memory(block)}
        if own.get("load") == 0:
            block.refuse("load", "0 leaves the workers idle; write 1 to 100")
        origins = {key: block.place(key) for key in ("workers", *own)}
        steps.append(chaos.step(f"{name.capitalize()}Stress", origins, **common, workers=workers, **own))
    if not steps:
        stressors.refuse_unread()
        spec.refuse("stressors", "is required, with workers for cpu or memory")
    return on_the_same_pods(steps)


def _memory(block: Fields) -> Size:
    if block.get("oomScoreAdj", int):
        block.note("oomScoreAdj", "is left out, so the kernel may end another process when memory runs out")
    if not (size := re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) *(?:([kmgt])(i?))?b?", block.text("size").lower())):
        block.refuse("size", "should be a size such as 256MB; a share of the node's memory cannot be honoured")
    return Size(float(size[1]) * (1024 if size[3] else 1000) ** " kmgt".index(size[2] or " "))


def _dns(chaos: Chaos) -> list[Step]:
    spec = chaos.spec
    if spec.choice("action", ("error", "random")) == "random":
        spec.refuse_later("action", why="random answers have no equivalent here; `error` has")
    spec.refuse_later("containerNames", why="cannot be honoured: the lookups of the whole pod would fail")
    refuse_emptied(spec, "patterns")
    patterns = names_in(spec, "patterns")
    for each in patterns:
        if "*" in each[:-1]:
            spec.refuse("patterns", f"Chaos Mesh takes a * only at the end, and not as in {each}")
        # Here a name also covers its forms with the search domains.
        if "*" not in each and (each.partition(".")[2] in ("", *chaos.targets.namespaces) or each.endswith(".svc")):
            why = f"Chaos Mesh matches whole names, so {each} spares that Service; write it up to .svc.cluster.local"
            spec.refuse_later("patterns", why=why)
    fields = {"domains": [] if "*" in patterns else patterns, "error": "servfail", "duration": chaos.duration}
    return [chaos.step("DnsFailure", {"domains": spec.place("patterns")}, **fields)]


def _http(chaos: Chaos) -> list[Step]:
    spec = chaos.spec
    spec.refuse_later(
        "request_headers", "response_headers", why="cannot be honoured here, and to drop it would widen the fault"
    )
    spec.refuse_later("tls", why="has no equivalent here: only plain HTTP can be changed")
    spec.refuse_later(
        "code", why="picks the answers to change, which cannot be honoured; the status to send is replace.code"
    )
    refuse_emptied(spec, "path", "method")
    path, method = spec.text("path"), spec.text("method")
    if method != method.upper():
        spec.refuse("method", f"matches no call in Chaos Mesh; write {method.upper()}")
    is_prefix = re.fullmatch(r"/[^*?]*\*", path)
    fields: Json = {"port": spec.require("port", int), "method": method or None}
    fields |= {"path": path[:-1]} if is_prefix else {"pathPattern": path if path not in ("", "*") else None}
    origins = {key: spec.place(key) for key in ("port", "method", "path", "delay")}
    origins |= {"pathPattern": spec.place("path"), "status": spec.block("replace").place("code")}
    origins |= {key: spec.block("replace").place(key) for key in ("body", "headers")}
    fields |= _http_effects(spec)
    return [chaos.step("HttpFault", origins, **fields, device=DEFAULT_DEVICE, duration=chaos.duration)]


def _http_effects(spec: Fields) -> Json:
    on_answers = spec.choice("target", ("Request", "Response")) == "Response"
    if spec.get("abort", bool):
        spec.left_out("delay", "replace", "patch", why="is not used beside abort, in Chaos Mesh either")
        return {"dropAnswer" if on_answers else "abort": True}
    if on_answers:
        spec.note("target", "the fault comes before the call, so the server does no work for one that fails")
    replacing, patching = spec.block("replace"), spec.block("patch")
    patching.refuse_later("body", "headers", why=_WEAKER)
    for block, of_requests in ((replacing, ("path", "method", "queries")), (patching, ("queries",))):
        if on_answers:
            block.left_out(*of_requests, why="is not used on a Response, in Chaos Mesh either")
        else:
            block.refuse_later(*of_requests, why=_WEAKER)
    if not on_answers:
        replacing.refuse_later("code", why="does nothing to a Request in Chaos Mesh; write `target: Response`")
        replacing.refuse_later("body", "headers", why="would change the call; here only its answer can be replaced")
    return (_answer(spec, replacing) if on_answers else {}) | {"delay": spec.get("delay", Duration)}


def _answer(spec: Fields, replacing: Fields) -> Json:
    """Chaos Mesh changes parts of the server's answer. Here all of it is made up, and the server is not called."""
    status, body = replacing.get("code", int), _body(replacing)
    if status is None and body is None:
        replacing.refuse_later("headers", why="cannot be added to the server's own answer; give a code or a body too")
        return {}
    if status is None:
        replacing.note("body", "is sent with the status 200, and with none of the server's headers")
    elif body is None and "headers" in replacing:
        replacing.note("headers", "are sent without the server's own headers and body")
    answer = {"status": status or 200, "body": body, "headers": replacing.get("headers", dict[str, str])}
    if (status or 200) < 300 and spec.text("method") not in ("GET", "HEAD", "OPTIONS"):
        lost = "a write would be answered as done and never reach the server"
        if "method" in spec:
            spec.refuse("method", f"{lost}; give a replace.code of 300 or above")
        spec.note("method", f"is taken as GET, since {lost}")
        answer["method"] = "GET"
    return answer


def _body(replacing: Fields) -> str | None:
    if (given := replacing.get("body", str)) is None:
        return None
    try:
        content = b64decode(given.replace("\n", ""), validate=True)
    except ValueError:
        replacing.note("body", "is sent as it is written, though Chaos Mesh requires base64")
        return given
    try:
        return content.decode()
    except UnicodeDecodeError:
        replacing.refuse("body", "is read as base64, as in Chaos Mesh, and what that gives is not text")


_FAULTS: dict[str, Callable[[Chaos], list[Step]]] = {
    "PodChaos": _pod,
    "NetworkChaos": network_steps,
    "StressChaos": _stress,
    "DNSChaos": _dns,
    "HTTPChaos": _http,
    "IOChaos": io_steps,
}
