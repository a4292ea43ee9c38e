"""What `audit`, `search` and `compare` find on apps whose weaknesses are known, and how long they take."""

import json
import os
import shlex
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.bench import COMMAND, RELEASED_WHEELS, build_images, command_from, scratch_namespace, source_of
from tests.command import eventually
from tests.lab.shop import DEPENDENCIES, JOURNEY, ORDER_WEAKNESSES, build_shop, deploy_shop, serving
from tests.lab.space import OFFLINE, REGISTRY, Space, shell
from tests.lab.twins import CALL_TIMEOUT, PAIRS, Twin, audit, await_service, deploy_pair, proved, search_for_timeout

RELEASE = "13cda98"
_OPTIONAL = ("--optional", "recommendations")


@contextmanager
def scratch_space() -> Iterator[Space]:
    with scratch_namespace() as namespace, TemporaryDirectory() as folder:
        yield Space(namespace, Path(folder))


def finished_audit(space: Space, repository: str, *flags: str) -> Any:
    run = audit(space, repository, *flags)
    run.popen.wait()
    print(f"  {run.report['verdict']}: {run.report['message']}")
    return run


def classes(repository: str) -> None:
    def of_pair(rules: str) -> set[tuple[str, str]]:
        with scratch_space() as space:
            flags = deploy_pair(space, repository, rules)
            return set(proved(finished_audit(space, repository, "--allow-outage", *flags)))

    with ThreadPoolExecutor(3) as pool:
        counts = Counter(twin for _, twin in set().union(*pool.map(of_pair, PAIRS)))
    print(f"classes proved: {counts['weak']} on the weak apps, {counts['fixed']} on their fixed twins")


def proofs_in(report: dict[str, Any]) -> set[tuple[str, str, str]]:
    return {
        (each["rule"], each["workload"], callee)
        for each in report["findings"]
        if each["status"] == "proved"
        for callee in each.get("dependencies", [each.get("dependency", "")])
    }


def audit_by_the_release() -> tuple[float, set[tuple[str, str, str]]]:
    """Its seconds for the weak shop, and what it proves."""
    with source_of(RELEASE) as source, scratch_space() as space:
        repository, report = ("--repository", f"{REGISTRY}/release"), space.folder / "report.json"
        offline = ("--base", OFFLINE[1], "--wheelhouse", RELEASED_WHEELS)
        shell(*command_from(source), "images", "build", "audit", *repository, "--push", *offline)
        deploy_shop(space, "weak")
        flags = (
            "-n",
            space.name,
            "--prove",
            "--yes",
            "--report",
            str(report),
            *repository,
            "--allow-outage",
            *_OPTIONAL,
        )
        began = time.monotonic()
        done = subprocess.run([*command_from(source), "audit", *flags], capture_output=True, text=True, check=False)
        assert report.exists(), done.stderr
        return time.monotonic() - began, proofs_in(json.loads(report.read_text()))


def most_containers(space: Space) -> int:
    """That were added to one pod, by the API server's log, since trials replace pods."""
    added = (each for each in space.requests() if each["objectRef"].get("subresource") == "ephemeralcontainers")
    return max(Counter(each["objectRef"]["name"] for each in added if each["responseStatus"]["code"] == 200).values())


def weak_shop(repository: str) -> None:
    before, its_proofs = audit_by_the_release()
    with scratch_space() as space:
        deploy_shop(space, "weak")
        began = time.monotonic()
        run = finished_audit(space, repository, "--allow-outage", "--allow-data-loss", *_OPTIONAL)
        seconds, proofs = time.monotonic() - began, proofs_in(run.report)
        print(f"the weak shop's audit: {seconds:.0f} s, which is {seconds / before:.2f} of {RELEASE}'s {before:.0f} s")
        print(f"proved: {sorted(proofs)}; only by {RELEASE}: {sorted(its_proofs - proofs)}")
        print(f"the most ephemeral containers on a pod: {most_containers(space)}")
        seen = {(each["from"], each["to"], each["port"]) for each in run.report["dependencies"]}
        found, invented = len(seen & DEPENDENCIES), len(seen - DEPENDENCIES)
        print(f"dependencies: {found} of {len(DEPENDENCIES)} found, {invented} invented")
        print(f"seconds for each: {seconds_by_dependency(run.report['scenarios'][1:])}")

        findings = (each for each in run.report["findings"] if each["status"] == "proved")
        patched = [each for each in findings if each["fix"].startswith("kubectl")]
        for each in patched:
            shell(*shlex.split(each["fix"]))
        space.kubectl("rollout", "status", "deployments", "--timeout=3m")
        serving(space)
        rules = ",".join({each["rule"] for each in patched})
        again = finished_audit(space, repository, "--allow-outage", "--rules", rules).report["findings"]
        left = {(each["rule"], each["workload"]) for each in again if each["status"] != "not-reproduced"}
        still = {(each["rule"], each["workload"]) for each in patched} & left
        print(f"patches: {len(patched)} applied; still proved or not tried: {sorted(still)}")


def seconds_by_dependency(trials: list[dict[str, Any]]) -> dict[str, int]:
    """With the waits for health that follow its trials."""
    seconds, current = Counter[str](), ""
    for trial, following in pairwise(trials):
        name = trial["name"].partition("-")[2]
        if not name.startswith(("control", "replace")):
            current = name.partition("-from-")[2].removesuffix("-with-no-load")
        start, end = (datetime.fromisoformat(each["startTime"]) for each in (trial, following))
        seconds[current] += round((end - start).total_seconds())
    return {name: number for name, number in seconds.items() if name}


def fixed_shop(repository: str) -> None:
    def one_run(_: int) -> int:
        with scratch_space() as space:
            deploy_shop(space, "fixed")
            found = proved(finished_audit(space, repository, "--rate", "50", *_OPTIONAL))
            print(*found, end="\n" * bool(found))
            return len(found)

    with ThreadPoolExecutor(3) as pool:
        print(f"proved on the fixed shop, in each run: {list(pool.map(one_run, range(5)))}")


def journey(repository: str) -> None:
    def one_run(variant: str) -> set[tuple[str, str]]:
        with scratch_space() as space:
            deploy_shop(space, variant, with_orders=True)
            began = time.monotonic()
            run = finished_audit(space, repository, "--load", str(JOURNEY), "--allow-outage", *_OPTIONAL)
            for each in (each for each in run.report["findings"] if each["status"] == "not-tried"):
                print(f"    not tried: {each['rule']} in {each['workload']}: {each['reason']}")
            print(f"  the {variant} shop took {time.monotonic() - began:.0f} s", flush=True)
            return set(proved(run))

    with ThreadPoolExecutor(2) as pool:
        weak, *fixed = pool.map(one_run, ["weak", *["fixed"] * 5])
    print(f"with the journey, proved on the weak shop: {sorted(weak)}; missed: {sorted(ORDER_WEAKNESSES - weak)}")
    print(f"proved on the fixed shop, in each run: {list(map(sorted, fixed))}")


def many_workloads(repository: str) -> None:
    for count in (100, 200, 300):
        with scratch_space() as space:
            names = [f"app{number}" for number in range(count)]
            urls = {f"{name.upper()}_URL": f"http://{name}" for name in names}
            objects = [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "urls"}, "data": urls}]
            objects += (each for name in names for each in unscheduled_app(name))
            listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
            shell("kubectl", "-n", space.name, "create", "-f", "-", stdin=listing)
            await_pods(space, count)
            began, report = time.monotonic(), space.folder / "report.json"
            shell(COMMAND, "audit", "-n", space.name, "--report", report)
            seconds, found = time.monotonic() - began, len(json.loads(report.read_text())["dependencies"])
            print(f"reading {count} workloads with {found} dependencies: {seconds:.1f} s")


def await_pods(space: Space, count: int) -> None:
    eventually(lambda: len(space.get("pods")["items"]) == count, 300)


def unscheduled_app(name: str) -> list[dict[str, Any]]:
    """The lab could not run so many pods. Its Service is headless, since the lab has few addresses too."""
    labels = {"app": name}
    container = {"name": "app", "image": "app", "envFrom": [{"configMapRef": {"name": "urls"}}]}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [container], "schedulerName": "none"}}
    deployment = {"selector": {"matchLabels": labels}, "template": pod}
    service = {"selector": labels, "clusterIP": "None", "ports": [{"port": 80}]}
    return [
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": deployment},
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": service},
    ]


def search(repository: str) -> None:
    with scratch_space() as space:
        found = search_for_timeout(space, repository, "10ms..5s").ends(0, timeout=900).report["search"]
    bracket = f"holds {found['holds']}, breaks {found['breaks']}"
    print(f"a timeout of {CALL_TIMEOUT} s: {bracket}, in {len(found['trials'])} trials")


def compare(repository: str) -> None:
    def outage(space: Space, seconds: int, number: int) -> Path:
        document = space.document("ScaleDown", matchers={"deploymentName": "app"}, replicas=0, duration=f"{seconds}s")
        load = {"url": "http://app/", "from": "cluster", "vus": 5}
        report, file = space.folder / f"{number}.json", space.file(document | {"load": load})
        await_service(space, "app")
        space.command("run", file, "--repository", repository, "--report", report).popen.wait()
        return report

    def is_flagged(old: Path, new: Path) -> bool:
        done = subprocess.run([COMMAND, "compare", old, new], capture_output=True, text=True, check=False)
        print(f"  {done.stdout.strip()}{done.stderr}")
        return done.returncode == 1

    with scratch_space() as space:
        Twin(container={"lifecycle": None}, spec={"replicas": 1}).deploy(space, f"{repository}:audit", "app")
        equal = list(map(partial(outage, space, 6), range(11)))
        flagged = sum(is_flagged(*pair) for pair in pairwise(equal))
        # A request outlasts the last 3 s of a fault by trying to connect again, so the outage goes from 3 s to 6 s.
        doubled = is_flagged(equal[0], outage(space, 9, 11))
    print(f"flagged: {flagged} of 10 pairs of equal runs; a doubled outage: {doubled}")


def main() -> None:
    parts: list[Callable[[str], None]] = [classes, weak_shop, fixed_shop, journey, many_workloads, search, compare]
    build_shop()
    repository = build_images("audit", "network-delay", "scale-down")
    for part in parts:
        if part.__name__ in os.environ.get("AUDIT_PARTS", part.__name__):
            part(repository)
