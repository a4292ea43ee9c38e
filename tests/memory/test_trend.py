"""`trend`, on the reports of real runs, moved to the days of a month."""

import copy
import json
import os
import re

import pytest
from click.testing import CliRunner

from krkn_plugins.cli.main import main
from tests.command import ROOT
from tests.memory.command_line import CommandLine, audit
from tests.memory.database import DB, Database, journey
from tests.memory.documents import chain, killing, network_loss, scenario
from tests.memory.servers import Call, Server
from tests.memory.shop import Shop
from tests.memory.world import new_world

WEAK = (Server("web", calls=(Call("api"),), budget=None), Server("api", replicas=1, budget=None))
FIXED = (Server("web", calls=(Call("api", has_fallback=True),)), Server("api"))
RULES = "no-budget,one-replica,hard-dependency,ignores-sigterm"
PROVED = {"no-budget in web", "one-replica in api", "hard-dependency in web -> api"}
LOAD = {"url": "http://web:8080/", "rate": 10, "maxErrorRate": "1%"}
RELEASED = json.loads((ROOT / "tests/release/golden/report.json").read_text())


def audited(servers, *flags, rules=RULES, optional=("--optional", "api")):
    with new_world() as world:
        Shop(world, *servers)
        return audit(world, "--allow-outage", "--rules", rules, *optional, *flags).wait().report


def read(servers, *flags):
    with new_world() as world:
        Shop(world, *servers)
        return CommandLine(world, "audit", "-n", "shop", *flags).wait().report


def failed_over(**settings):
    with new_world() as world:
        Database(world, **settings)
        return world.run(scenario("Failover", matchers=DB, how="isolate") | {"load": journey()}).wait().report


def ran(document, *servers):
    with new_world() as world:
        Shop(world, *servers)
        return world.run(document).wait().report


def kill_under_load(replicas, **fields):
    return ran(
        killing(minAvailable=0, **fields) | {"load": LOAD},
        Server("web", replicas=replicas, budget=None),
        Server("idle"),
    )


def changed(report, **fields):
    """With other fields in its first scenario."""
    report = copy.deepcopy(report)
    report["scenarios"][0] |= fields
    return report


@pytest.fixture(scope="module")
def weak():
    return audited(WEAK)


@pytest.fixture(scope="module")
def fixed():
    return audited(FIXED)


@pytest.fixture(scope="module")
def lossy():
    return failed_over()


@pytest.fixture(scope="module")
def safe():
    return failed_over(synchronous=True)


def on_day(number, report):
    return re.sub(r'"\d{4}-\d\d-\d\dT', f'"2027-03-{number:02}T', json.dumps(report))


def invoke(*arguments):
    return CliRunner().invoke(main, ["trend", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def trend(tmp_path):
    def start(*reports, flags=()):
        for number, report in enumerate(reports, 1):
            # Neither the names of the files nor their times are in the order of the runs.
            (tmp_path / f"{99 - number}.json").write_text(on_day(number, report))
            os.utime(tmp_path / f"{99 - number}.json", (0, 99 - number))
        result = invoke(tmp_path, *flags)
        assert result.exit_code == 0, result.output
        return " ".join(result.output.split())

    return start


def with_status(status, output):
    return set(re.findall(rf"(\S+ in \w+(?: -> \w+)?) \([^)]+\): {status}\.", output))


def test_findings_come_go_and_come_back(trend, weak, fixed):
    output = trend(fixed, weak, weak, fixed)
    assert with_status("cleared", output) == PROVED
    assert output.count("PP. came 2027-03-02, went 2027-03-04") == len(PROVED)
    assert "3 weaknesses were cleared" in output

    output = trend(fixed, weak, weak, fixed, weak)
    assert with_status("proved", output) == PROVED
    assert "went 2027-03-04; came 2027-03-05" in output
    assert "Better" not in output


@pytest.mark.parametrize(
    ("later", "why"),
    [
        (lambda: read(WEAK), "only suspected it"),
        (lambda: read(FIXED), "only read the specs"),
        (lambda: audited(WEAK, rules="blocking-budget"), "did not look for no-budget"),
        (lambda: audited((*WEAK, Server("ads")), "--workloads", "ads"), "that it looked at web"),
        (lambda: audited(WEAK, "--min-available", "2", rules="one-replica"), "did not try it"),
        (lambda: audited(WEAK, rules="hard-dependency,ignores-sigterm", optional=()), "dependency is optional"),
    ],
)
def test_an_audit_that_did_not_look_clears_nothing(trend, weak, later, why):
    output = trend(weak, later())

    assert with_status("proved", output) == PROVED
    assert why in output
    assert "Better" not in output


def test_an_audit_that_was_stopped_clears_nothing_even_if_it_proved_something(trend, weak, world):
    Shop(world, *FIXED, Server("ads", budget=None))
    run = audit(world, "--rules", RULES)
    world.until(lambda: any(each.action == "remove" for each in world.cluster.effects))
    run.signal().ends("failed", "ended early")

    output = trend(weak, run.report)

    assert with_status("proved", output) > PROVED
    assert "did not finish" in output


def test_an_audit_that_could_not_read_the_budgets_does_not_clear_one(trend, world):
    Shop(world, Server("web", budget=2, pre_stop_seconds=0))
    first = CommandLine(world, "audit", "-n", "shop").wait().report
    world.fail("list", "poddisruptionbudgets", error=403, times=9)

    output = trend(first, CommandLine(world, "audit", "-n", "shop").wait().report)

    assert "blocking-budget in web" in with_status("suspected", output)


def test_a_finding_stays_if_the_requests_no_longer_reach_its_workload(trend, weak, fixed):
    idle = fixed | {"workloads": [each | {"exercised": False} for each in fixed["workloads"]]}
    assert with_status("proved", trend(weak, idle)) == {"one-replica in api"}


def test_reading_clears_what_reading_suspected(trend):
    output = trend(read([Server("web", budget=None)]), read([Server("web")]))
    assert with_status("cleared", output) == {"no-budget in web"}


def test_an_older_audit_clears_only_what_it_shows_that_it_tried(trend, weak, fixed):
    older = {key: value for key, value in copy.deepcopy(fixed).items() if key != "coverage"}
    for each in older["findings"]:
        for key in ("dependencies", "otherDependencies"):
            each.pop(key, None)

    output = trend(weak, older)

    assert with_status("cleared", output) == {"hard-dependency in web -> api"}
    assert "does not record what it looked for" in output
    assert "did not look for" not in output


def test_an_ignored_proof_is_accepted_until_it_is_no_longer_ignored(trend, weak):
    accepting = audited(WEAK, "--ignore", RULES)

    output = trend(weak, accepting)
    assert with_status("ignored", output) == PROVED
    assert "3 weaknesses were accepted, not fixed" in output
    assert not re.search("[Ss]till open|Better|did not settle", output)

    assert with_status("proved", trend(weak, accepting, weak)) == PROVED


def test_scaling_down_to_one_replica_clears_nothing(trend):
    output = trend(*(read([Server("web", replicas=each, budget=None)]) for each in (2, 1)))

    assert "no-budget in web (shop): suspected. The latest audit found web scaled down to one replica" in output


def test_a_finding_is_new_only_if_an_earlier_audit_looked_for_it(trend):
    later = read([Server("web", budget=None)])

    assert "came up" not in trend(read([Server("web", budget=None)], "--rules", "one-replica"), later)
    for earlier in (Server("web"), Server("ads")):
        output = trend(read([earlier]), later)
        assert "1 weakness came up" in output
        assert "not cleared since: a lack of protection during maintenance in web" in output


def test_a_cleared_proof_does_not_hide_an_audit_that_failed(trend, weak, fixed):
    assert "is failing" not in trend(weak)
    assert "1 scenario is failing" in trend(weak, fixed, ran(scenario("Audit", name="audit")))


def test_an_audit_with_no_fault_does_not_reassure(trend):
    output = trend(audited([Server("web")], rules="no-budget", optional=()))
    assert "Not covered: The latest audit of shop injected no fault" in output


def test_another_namespace_clears_nothing(trend, weak, fixed, lossy, safe):
    elsewhere = [json.loads(json.dumps(each).replace('"shop"', '"other"')) for each in (fixed, safe)]
    both = fixed | {"scenarios": [*fixed["scenarios"], elsewhere[0]["scenarios"][0]], "findings": []}

    output = trend(weak, lossy, *elsewhere, both)

    assert with_status("proved", output) == PROVED
    assert "Failover test in shop failed when last judged" in output
    assert "Better" not in output


def test_another_cluster_clears_nothing_unless_they_are_one(trend, weak, fixed):
    assert weak["cluster"] == "https://memory.invalid"
    reports = weak, fixed | {"cluster": "https://staging.invalid"}

    assert with_status("proved", trend(*reports)) == PROVED
    assert with_status("cleared", trend(*reports, flags=["--one-cluster"])) == PROVED

    unnamed = {key: value for key, value in weak.items() if key != "cluster"}
    assert "No audit of a named cluster can clear it" in trend(unnamed, fixed, reports[1])


def test_it_tells_of_lost_writes_and_of_their_fix(trend, lossy, safe):
    lost = lossy["scenarios"][0]["writes"]["lost"]

    output = trend(safe, lossy)
    assert f"it used to pass, but has failed since 2027-03-02, and the lost writes rose from 0 to {lost}" in output
    assert re.search(r"failover \S\S (always|first) 6\S+s", output)

    output = trend(lossy, lossy, safe)
    assert "Better: Failover test in shop: it used to fail, but has passed since 2027-03-03" in output
    assert f"{2 * lost} acknowledged test writes were lost, in 2 of 3 checks. The last loss was on 2027-03-02" in output


def test_a_loss_within_the_limits_is_in_the_lead(trend, lossy, safe):
    lost, allowed = lossy["scenarios"][0]["writes"]["lost"], changed(lossy, verdict="passed")
    twice = changed(safe, writes=safe["scenarios"][0]["writes"] | {"duplicated": 1})

    output = trend(allowed)
    assert f"The latest checks of data found {lost} lost writes. Period" in output
    assert f"Next: Decide whether the app can afford the {lost} lost writes of Failover test" in output
    assert "found 1 duplicated write. Period" in trend(allowed, twice)
    assert "checks of data found" not in trend(allowed, safe)


def test_a_pass_without_the_check_that_failed_is_no_fix(trend):
    failed = kill_under_load(1)
    assert "used to fail" in trend(failed, kill_under_load(2))

    output = trend(failed, ran(killing(minAvailable=0), Server("web", replicas=1, budget=None)))
    assert "passed without what had failed before, for Killing test in shop (maxErrorRate)" in output
    assert not re.search("Better|Everything", output)


def test_a_looser_limit_or_another_workload_is_no_fix(trend):
    failed = kill_under_load(1)
    lax = killing(minAvailable=0) | {"load": LOAD | {"maxErrorRate": "100%"}}
    for later, why in (
        (ran(lax, Server("web", replicas=1, budget=None)), "with no clearly better result"),
        (kill_under_load(1, matchers={"deploymentName": "idle"}), "on other workloads"),
    ):
        output = trend(failed, later)
        assert f"passed, but {why}" in output
        assert not re.search("Better|Everything|needs a fix", output)


def test_a_fired_abort_condition_is_trouble(trend):
    pods = {"resource": "pods", "labelSelector": "app=web", "condition": {"minReady": 1}}
    conditions = {"load": LOAD, "abortConditions": [{"name": "up", "type": "k8s", "k8s": pods}]}
    fired = ran(killing(minAvailable=0) | conditions, Server("web", replicas=1, budget=None))
    assert fired["verdict"] == "aborted"

    assert re.search("1 scenario is failing.*Next: Find out why Killing test", trend(fired))
    assert "is failing" not in trend(changed(fired, checks=[]))


def test_runs_with_no_name_do_not_split(trend):
    good, typo = kill_under_load(2, name="killing"), ran(killing(name="killing"), Server("idle"))
    assert "is failing" not in trend(typo, good)
    assert "1 scenario is failing" in trend(good, typo)

    [pod] = good["scenarios"][0]["targets"]
    drains = [changed(good, targets=[pod | {"kind": "Node", "name": "n1"}, pod | {"name": each}]) for each in "ab"]
    assert re.search(r"of Node n1 in shop: passed \S+ \S+ verdict \.\. 2 passed", trend(*drains))


def test_runs_with_no_name_go_by_what_they_hit(trend):
    failed, other = (
        kill_under_load(1, name="killing"),
        kill_under_load(1, name="killing", matchers={"deploymentName": "idle"}),
    )

    output = trend(failed, other)
    assert "Killing of Deployment web in shop failed when last judged" in output
    assert "Killing of Deployment idle in shop left no trace in its test traffic" in output
    assert "Better" not in output

    assert "used to fail" in trend(failed, kill_under_load(2, name="killing"))
    assert "NetworkLoss of Deployment web in" in trend(ran(network_loss(name="network-loss"), Server("web")))


def test_the_share_of_failed_requests_is_that_of_the_runs_own_page(trend, safe):
    load = safe["scenarios"][0]["load"]
    stages = {"during": {"requests": 10, "errors": 0}, "after": {"requests": 30, "errors": 10}}

    output = trend(changed(safe, load=load | {name: load[name] | each for name, each in stages.items()}))

    assert "share of failed requests █ 25.0%" in output


def test_the_attempts_of_a_step_are_one_result(trend, world):
    Shop(world, Server("web"))
    world.fail("create", "pods/eviction", error=403, times=1)
    report = world.run(chain(killing(), strategy="retry")).ends("passed").report
    assert [each["retried"] for each in report["scenarios"]] == [True, False]

    output = trend(report)

    assert "Killing drill/s0 in shop: passed on 2027-03-01, after a retry verdict . 1 passed" in output
    assert "1 scenario passed only on a retry" in output
    assert "Better" not in output


def test_a_workflow_and_its_failed_step_count_once(trend, world):
    Shop(world, Server("web"))
    world.fail("create", "pods/eviction", error=403, times=1)

    assert "1 scenario is failing" in trend(world.run(chain(killing())).ends("failed").report)


def test_what_was_not_measured_is_not_zero(trend, lossy, safe):
    writes = safe["scenarios"][0]["writes"]
    for unknown in ({"lost": None}, {"doubt": "no write met the fault"}):
        output = trend(lossy, changed(safe, verdict="aborted", writes=writes | unknown))

        assert re.search(r"lost writes █ first \d+, worst \d+, latest not measured", output)
        assert "could not show lost writes" in output
        assert "failed when last judged" in output
        assert "Better" not in output


def test_a_retry_or_a_resumed_run_neither_hides_nor_doubles_a_loss(tmp_path, lossy, safe):
    [first], [second] = (
        changed(lossy, retried=True)["scenarios"],
        changed(safe, startTime=lossy["endTime"])["scenarios"],
    )
    (tmp_path / "first.json").write_text(json.dumps(lossy))
    (tmp_path / "resumed.json").write_text(json.dumps(lossy | {"scenarios": [first, second]}))

    assert (
        f"Data: {first['writes']['lost']} acknowledged test writes were lost, in 1 of 1 check"
        in invoke(tmp_path).output
    )


def test_a_figure_changes_only_beyond_noise(trend, safe):
    def taking(seconds):
        return changed(safe, failover=safe["scenarios"][0]["failover"] | {"seconds": seconds})

    assert "Nothing that was measured got worse" in trend(*map(taking, (6, 7, 5, 8)))
    assert "the failover rose from 6.5s to 12s" in trend(*map(taking, (6, 7, 9, 10, 12)))


def test_a_search_shows_its_breaking_point(trend, safe):
    def breaking(at):
        trial = {"outcome": "holds", "message": "", "scenario": "", "p99": None, "errorRate": None}
        trials = [trial | {"value": each, "shown": f"{each}s"} for each in (at - 1, at)]
        return safe | {"search": {"field": "delay", "holds": at - 1, "breaks": at, "trials": trials}}

    assert "the limits held up to delay 9s, and now break from delay 5s" in trend(breaking(10), breaking(5))
    assert "the limits now hold up to 9s" in trend(breaking(5), breaking(10))


def test_only_a_passing_latest_run_reads_as_all_clear(trend, safe):
    assert "Everything that was tried passed" in trend(safe)
    assert "not everything is settled" in trend(safe, changed(safe, verdict="inconclusive"))
    assert "1 scenario is failing" in trend(safe, changed(safe, kind="Audit", verdict="failed"))


def test_a_dry_run_is_no_result(trend, lossy, world):
    world.deploy()
    output = trend(lossy, world.run(killing(dryRun=True)).ends("skipped").report)

    assert "1 dry run" in output
    assert "Killing" not in output


def test_a_workflow_can_fail_though_its_scenarios_passed(trend):
    output = trend(RELEASED, RELEASED | {"workflow": RELEASED["workflow"] | {"phase": "Failed"}})

    assert "Killing drill/kill in store: passed" in output
    assert "Workflow drill in store failed when last judged" in output


def test_it_names_each_file_that_it_cannot_read_and_goes_on(tmp_path):
    (deep := tmp_path / "a/b").mkdir(parents=True)
    (deep / "loop").symlink_to(tmp_path)
    (deep / "gone.json").symlink_to("nowhere")
    os.mkfifo(deep / "pipe.json")
    for number, encoding in enumerate(("utf-8", "utf-8-sig", "utf-16"), 1):
        (deep / f"{encoding}.JSON").write_text(on_day(number, RELEASED), encoding)
    bad = {
        "half.json": json.dumps(RELEASED)[:500],
        "package.json": "{}",
        "time.json": json.dumps(RELEASED | {"startTime": "soon"}),
        "nan.json": json.dumps(RELEASED).replace("1.339", "NaN"),
    }
    for name, text in (bad | {"copy.json": on_day(1, RELEASED), "notes.txt": ""}).items():
        (tmp_path / name).write_text(text)

    result = invoke(tmp_path, tmp_path / "missing")

    assert sorted(re.findall(r"warning: \S+/(\S+): \w", result.stderr)) == sorted(
        [*bad, "gone.json", "pipe.json", "missing"]
    )
    assert (result.exit_code, "covers 3 runs" in result.stdout) == (0, True)
    assert invoke(tmp_path / "half.json").exit_code == 2


def test_the_page_never_takes_the_place_of_a_report(tmp_path):
    (file := tmp_path / "report.json").write_text(json.dumps(RELEASED))

    assert invoke(tmp_path, "--html", file).exit_code == 2
    assert json.loads(file.read_text()) == RELEASED


def test_users_text_stays_text(trend, tmp_path, weak, lossy):
    hostile = '"><script>\x1b[2J\ud800'
    findings = [each | dict.fromkeys(("workload", "evidence", "advice"), hostile) for each in weak["findings"]]
    reports = changed(lossy, name=hostile, message=hostile), weak | {"findings": findings}

    output = trend(*reports, flags=["--html", tmp_path / "page.html"])

    page = (tmp_path / "page.html").read_text()
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script|\x1b|\b(src|href)=|url\(", page)
    assert "\x1b" not in output


def test_many_runs_share_a_mark_and_the_worst_shows(tmp_path):
    for number in range(100):
        report = changed(RELEASED, verdict="failed" if number == 50 else "passed") | {"runId": str(number)}
        (tmp_path / f"{number}.json").write_text(json.dumps(report).replace('"2026-', f'"{2026 + number}-'))

    [marks] = re.findall(r"verdict +(\S+) +99 passed, 1 failed", invoke(tmp_path).output)

    assert (len(marks), marks.strip(".")) == (45, "F")
