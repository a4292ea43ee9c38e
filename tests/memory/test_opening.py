"""The sentences with which a report opens, as a Markdown parser and a browser would show them."""

import json
import re
from html import unescape
from itertools import count

import pytest
import yaml
from markdown_it import MarkdownIt

from krkn_plugins.audit.rule import all_rules
from krkn_plugins.testing.memory.sender import Answer
from tests.memory.command_line import CommandLine, audit
from tests.memory.database import DB, Database, journey
from tests.memory.documents import WEB, chain, killing, network_loss, policy, scale_down, scenario
from tests.memory.servers import Call, Server
from tests.memory.shop import Shop
from tests.memory.world import IN_PODS

DONE, USERS, DATA = "What was done", "What users would have seen", "Was data lost?"
UNCOVERED, NEXT = "What was not covered", "What to do next"
LOAD = {"url": "http://web:8080/", "rate": 10}
ISOLATE = scenario("Failover", matchers=DB, how="isolate")
NO_FAULT = "Nobody knows what a fault would do to them, since none was injected."
LATER = "The test passed only on a later attempt of the step s0."
STORE_SAFELY = "Make the app confirm a write only once it is safely stored, and run the test again."


def game_day(*steps, strategy):
    """One step at a time, each with its load, and none needs another to pass."""
    workflow = chain(*steps, strategy=strategy, execution={"maxParallelism": 1})
    for template, step in zip(workflow["spec"]["templates"], steps, strict=True):
        template["dependencies"] = []
        template["experiment"] |= {key: step[key] for key in step.keys() & {"load"}}
    return workflow


class Reports:
    def __init__(self, folder):
        self._markdown, self._html = folder / "summary.md", folder / "page.html"
        self.options = {"markdown": str(self._markdown), "html": str(self._html)}
        self.flags = ("--markdown", self._markdown, "--html", self._html)

    @property
    def lines(self):
        tokens = (each for each in MarkdownIt().parse(self._markdown.read_text()) if each.type == "inline")
        return ["".join(child.content for child in each.children) for each in tokens]

    @property
    def lead(self):
        return self._also_on_the_page(self.lines[1])

    def __getitem__(self, label):
        [line] = (each for each in self.lines if each.startswith((f"{label}: ", f"{label} ")))
        return self._also_on_the_page(line.removeprefix(label).lstrip(": "))

    def section(self, heading):
        return self.lines[self.lines.index(heading) + 1 : -1]

    def _also_on_the_page(self, text):
        assert text in unescape(self._html.read_text().partition("<body>")[2].partition("<h2>")[0])
        return text


@pytest.fixture
def said(tmp_path):
    return Reports(tmp_path)


def test_with_no_load_nobody_knows_what_users_saw(world, said):
    world.deploy()
    world.run(scale_down(), **said.options).ends("passed")

    assert said.lines[0] == "Passed: test"
    assert said.lead == "The test passed, but it did not measure what users would have seen."
    assert re.fullmatch(
        r"The scenario test hit the deployment web for 3[.0-9]*s, in the namespace shop\. Its fault, ScaleDown, "
        r"scales workloads down for a time, then back to what they had\. "
        r"The pods were Ready again \w+ after the fault ended\.",
        said[DONE],
    )
    assert (said[USERS], said[DATA]) == (
        "Nobody knows, since no test traffic was measured.",
        "Loss of data was not checked.",
    )
    assert said[NEXT] == "Add test traffic (a load) to the scenario, to learn what users would see."


def test_one_bad_round_is_not_hidden_by_the_good_ones(world, said):
    world.deploy()
    world.sender.script = lambda url: Answer(503 if len(world.cluster.effects) == 2 and world.replicas() == 1 else 200)

    run = world.run(scale_down(interval="20s") | {"load": LOAD}, ticks=4, **said.options).ends("passed")

    load = run.report["scenarios"][0]["load"]
    errors, sent = load["total"]["errors"], load["worstTick"]["requests"]
    assert 25 < errors < sent < load["total"]["requests"] / 3
    assert said.lead.startswith(f"The test passed, although {errors} of ")
    assert said[NEXT] == "Decide whether those failures are acceptable, since the test allows them."
    assert f"In the worst round, {errors} of {sent} test requests failed ({errors / sent:.1%})." in said[USERS]
    assert "The longest time with no successful answer was 3" in said[USERS]
    assert said[UNCOVERED] == (
        "The traffic of test had no limits to keep, and may have missed the fault. No other fault was tried."
    )
    assert "tick" not in " ".join(said.lines)


def test_of_several_scenarios_it_names_the_worst_and_those_that_measured_nothing(world, said):
    for name in ("web", "cart", "mail"):
        world.deploy(name)
    world.sender.script = lambda url: Answer(503 if "cart" in url and world.replicas("cart") == 1 else 200)
    loads = [{"load": LOAD | {"url": f"http://{name}:8080/", "maxErrorRate": "1%"}} for name in ("web", "cart")]
    web, cart, mail = (scale_down(name=name, matchers={"deploymentName": name}) for name in ("web", "cart", "mail"))

    world.run(web | loads[0], cart | loads[1], mail, **said.options).ends("failed")

    assert said.lead == "The test failed: too many requests failed."
    assert said[DONE].startswith("In all, 3 scenarios injected 3 faults in the namespace shop.")
    assert re.match(r"The worst result came from cart: 3\d of \d+ test requests failed", said[USERS])
    assert said[UNCOVERED] == (
        "No test traffic was sent by mail. The fault did not show in the test traffic. "
        "Either the app hid it, or that traffic does not need web. No other fault was tried."
    )
    assert sorted(each.partition(".")[0] for each in said.section("Scenarios")) == [
        "cart failed",
        "mail passed",
        "web passed",
    ]


def test_a_failover_that_loses_writes(world, said):
    database = Database(world)
    former, successor = database.primary, database.replica

    run = world.run(ISOLATE | {"load": journey()}, **said.options).ends("failed")

    confirmed, lost = run.report["scenarios"][0]["writes"]["acknowledged"], len(database.lost)
    assert said.lead == "The test failed: data was lost."
    assert f"The pod {successor} took over from {former} after 6" in said[DONE]
    assert said[DATA] == (
        f"Yes. Of {confirmed} writes that the app had confirmed, {lost} were lost. "
        f"That is {lost / 10:g}s of the app's work."
    )
    assert said[UNCOVERED] == "The check of the data does not cover power loss. No other fault was tried."
    assert said[NEXT] == STORE_SAFELY


def test_a_pass_says_whether_it_tolerated_a_loss(world, said):
    database = Database(world, synchronous=True)
    world.run(ISOLATE | {"load": journey()}, **said.options).ends("passed")
    assert re.fullmatch(r"None of the \d+ writes that the app had confirmed was lost\.", said[DATA])
    assert said[UNCOVERED].startswith("No limit was set on how much of the traffic of test may fail.")

    database.synchronous = False
    world.run(ISOLATE | {"load": journey(maxSecondsLost="1m")}, **said.options).ends("passed")
    assert said.lead == "The test passed, but data was lost."


def test_an_aborted_run_does_not_clear_writes_that_it_never_read(world, said):
    Database(world)
    run = world.run(ISOLATE | {"load": journey()}, **said.options)
    world.until_effects()
    world.sleep(2)
    run.signal().ends("aborted")

    assert said.lead == "This run was stopped early, so it is not a complete test."
    assert said["Why"] == "Ended early by SIGTERM."
    assert said[DATA] == "Nobody knows whether any was lost: the round ended before the writes were read back."


def test_a_game_day_leads_with_its_loss_of_data_though_an_audit_proves_something(world, said):
    Database(world)
    proving = scenario("Audit", prove=True, rules=["one-replica"], allowOutage=True, rate=10)

    world.run(game_day(ISOLATE | {"load": journey()}, proving, strategy="continue"), **said.options).ends("failed")

    assert said.lead == "The test failed at the step s0: data was lost. The audit also proved 1 weakness."
    assert f"{STORE_SAFELY} Start with api." in said[NEXT]
    assert "maxLost is breached" in said["In detail"]
    assert not any(each.startswith("Why") for each in said.lines)


def test_a_pass_on_a_retry_tells_of_the_attempt_that_failed(world, said):
    world.deploy()
    world.sender.script = lambda url: Answer(503 if len(world.cluster.effects) == 1 and world.replicas() == 1 else 200)
    step = scale_down() | {"load": LOAD | {"maxErrorRate": "1%"}}

    world.run(game_day(step, strategy="retry"), **said.options).ends("passed")

    assert said.lead == f"{LATER} In an earlier one, too many requests failed."
    assert said[DONE].startswith("The workflow drill ran its only step. In all, 1 scenario injected 2 faults")
    assert said[USERS].startswith("The worst result came from an earlier attempt of s0: ")
    assert said[NEXT].endswith("the earlier attempt did not pass, since a real fault gives no second attempt.")
    assert "It took 2 attempts. The first did not pass: too many requests failed." in said.section("Steps")[0]


def test_a_retry_does_not_excuse_a_loss_of_data(world, said):
    database = Database(world)
    run = world.run(game_day(ISOLATE | {"load": journey()}, strategy="retry"), **said.options)
    world.until_effects()
    world.sleep(2)
    database.synchronous = True
    run.ends("passed")

    assert said.lead == f"{LATER} In an earlier one, data was lost."
    assert said[NEXT].endswith(STORE_SAFELY)


def test_a_timeout_is_not_given_as_the_slowest_answer(world, said):
    world.deploy()
    world.sender.script = lambda url: Answer(200, 60) if world.cluster.effects and next(turns) < 50 else Answer()
    turns = count()

    run = world.run(scale_down() | {"load": LOAD | {"requests": {"timeout": "1s"}}}, **said.options).ends("passed")

    assert run.report["scenarios"][0]["load"]["total"]["timedOut"] == 50
    assert re.search(r"The slowest took at least 1[.0-9]*s, since some got no answer before the test", said[USERS])
    assert "still failing" not in said[USERS]
    assert said[DONE].endswith("after the fault ended. Even then, some of the test traffic failed.")


def test_an_outage_that_outlasts_the_load_is_not_given_as_over(world, said):
    world.deploy()
    turns = count()
    world.sender.script = lambda url: Answer(503 if world.cluster.effects or next(turns) == 5 else 200)
    run = world.run(scale_down("1m") | {"load": LOAD}, **said.options)
    world.until_effects()
    world.sleep(2)
    run.signal().ends("aborted")

    assert re.search(
        r"%\)\. Even before a fault, 1 test request had failed\. The slowest took [.0-9]+ms\.", said[USERS]
    )
    assert re.search(r"was at least [.0-9]+s, and the app was still failing when the test traffic stop", said[USERS])


def test_an_inconclusive_run(world, said):
    world.cluster.kubelet.idle_pods = set(world.deploy(replicas=1))
    [pod] = world.cluster.kubelet.idle_pods
    world.run(network_loss() | {"load": LOAD}, **said.options).ends("inconclusive")

    assert said.lead == "This run is inconclusive, so it does not show that the app copes."
    assert "had no effect" in said["Why"]
    assert said[USERS].endswith("Since the test was inconclusive, a real fault may do more harm than that.")
    assert said[UNCOVERED].startswith(f"The fault had no measured effect on {pod}.")


def test_a_dry_run(world, said):
    world.deploy()
    world.run(scale_down() | {"load": LOAD}, dry_run=True, **said.options).ends("skipped")

    assert said.lead == "This was a dry run. It changed nothing, and did not test the app."
    assert said[DONE].startswith("The scenario test would have hit the deployment web, in the namespace shop.")
    assert (said[USERS], said[NEXT]) == (NO_FAULT, "If that is what you intend, run it again without the dry run.")


@pytest.mark.parametrize(
    ("documents", "verdict", "lead", "why"),
    [
        (
            [policy(actionLimits={"allowedActions": ["rollout"]}), killing()],
            "failed",
            "This run was refused or failed before any fault, so it did not test the app.",
            "is not among allowedActions",
        ),
        (
            [killing(minAvailable=3)],
            "skipped",
            "This run injected no fault, so it did not test the app.",
            "minAvailable",
        ),
    ],
)
def test_a_run_that_did_nothing_says_so_first(world, said, documents, verdict, lead, why):
    world.deploy()
    world.run(*documents, **said.options).ends(verdict)

    assert (said.lead, why in said["Why"], said[USERS]) == (lead, True, NO_FAULT)
    assert said[DONE] == "The scenario test injected no fault in the namespace shop."


@pytest.mark.parametrize("document", [scale_down(), chain(scale_down())])
def test_a_dirty_run_says_what_is_left_and_how_to_lift_it(world, said, document):
    world.deploy()
    run = world.run(document, **said.options)
    world.until_effects()
    world.fail("patch", "deployments", error=403, times=10_000)
    run.ends("dirty")

    assert said.lead == "This run could not undo all that it did, so a fault may still be in place."
    assert "of Deployment web is not undone" in said["What is left"]
    assert said[NEXT].startswith("Lift what is left now")
    assert "krkn-plugins recover -n shop" in said.lines


@pytest.mark.parametrize("runner", [{}, IN_PODS])
def test_a_workflow_names_each_step_and_its_rollback(world, said, runner):
    world.deploy()
    missing = killing(matchers={"deploymentName": "none"})
    steps = (scenario("Rollout", matchers=WEB), "2s", killing(minAvailable=3), missing, "1s")

    world.run(chain(*steps, strategy="rollback"), **runner, **said.options).ends("failed")

    assert said.lead == "The run failed at the step s3."
    assert said[DONE].startswith("The workflow drill ran 3 of its 5 steps.")
    assert said[DONE].endswith("At the end it rolled back the restart of Deployment web.")
    assert said[UNCOVERED] == (
        "The step s4 did not run. No fault was injected by s2, so what that would do was not tested. "
        "No other fault was tried."
    )
    assert [each.partition(" Reason: ")[0] for each in said.section("Steps")[:5]] == [
        "s0 passed. Its fault, Rollout, hit the deployment web.",
        "s1 completed. It waited 2s.",
        "s2 skipped. It injected no fault.",
        "s3 failed. It injected no fault.",
        "s4 not started.",
    ]


def test_an_audit_that_only_read_has_proved_nothing(world, said):
    Shop(world, Server("web", 1, budget=None))
    world.run(scenario("Audit", rules=["one-replica"]), **said.options).ends("skipped")

    assert said[UNCOVERED].endswith("The audit looked for 1 sort of weakness (one-replica), and no others.")
    assert said.lead == "This audit only read the app's configuration, so it has proved nothing."
    assert said["What was found"] == "It suspects, but has not proved, reliance on a single pod (in web)."
    assert said[NEXT] == "Run the audit with --prove, which tries each suspicion with a real fault."


def test_an_audit_says_what_it_proved_and_what_it_did_not_try(world, said):
    Shop(world, Server("web", 1, budget=None))

    audit(world, "--rules", "one-replica", *said.flags).ends("inconclusive")
    assert said.lead == "This run is inconclusive, so it does not show that the app copes."
    assert said["Why"].startswith("A suspicion about web was not tried: ")
    assert "The audit sent GET http://web:8080/" in said[DONE]
    assert said[UNCOVERED].startswith("The audit could not try reliance on a single pod (in web).")

    audit(world, "--rules", "one-replica", "--allow-outage", *said.flags).ends("failed")
    assert said.lead == "The audit proved 1 weakness."
    assert said["What was found"] == "It proved reliance on a single pod (in web)."
    assert re.search(r"^In a trial on web, \d+ of \d+ test requests failed", said[USERS])
    assert said[NEXT].startswith("Start with web. Run at least two replicas")
    assert said.section("Proved")[1].endswith("""patch deployment web -p '{"spec":{"replicas":2}}'""")


def test_an_audit_that_passes_says_how_far_that_goes(world, said, tmp_path):
    # First, since from then on only the database's own pods become Ready.
    world.deploy("mail")
    Database(world, synchronous=True)
    (load := tmp_path / "journey.yaml").write_text(yaml.safe_dump(journey()))
    flags = ("--load", load, "--rules", "lost-writes", "--workloads", "api,db", "--allow-outage", "--allow-data-loss")

    audit(world, *flags, *said.flags).ends("passed")

    assert said.lead == "The audit proved no weakness."
    assert said["What was found"] == "2 possible weaknesses did not show when tried."
    assert said[UNCOVERED] == (
        "The audit was limited to api and db. "
        "The audit looked for 1 sort of weakness (lost-writes), and no others. "
        "The check of the data does not cover power loss."
    )


def test_an_audit_that_injects_no_fault_does_not_clear_the_app(world, said):
    Shop(world, Server("web"))

    audit(world, "--rules", "one-replica", *said.flags).ends("passed")
    assert said.lead == "The audit passed, but it injected no fault, so it does not show that the app copes."

    audit(world, "--url", "http://web:9/", *said.flags).ends("inconclusive")
    assert said["Why"] == "The test traffic did not get good answers even without a fault, so none was injected."
    assert "That was meant for web, but http://web:9/ gave no answer." in said[DONE]


def test_each_rule_has_a_title():
    assert [each.name for each in all_rules() if not each.title] == []


@pytest.mark.parametrize(
    ("vary", "lead"),
    [
        ("400ms..600ms", "stayed within its limits with delay at 490ms, and broke them at 600ms."),
        ("10ms..100ms", "stayed within its limits even with delay at 100ms, the harshest value that gave an answer."),
        ("1s..2s", "broke its limits even with delay at 1s, the mildest value that gave an answer."),
    ],
)
def test_a_search_says_where_the_limit_lies(world, said, tmp_path, vary, lead):
    Shop(world, Server("web", calls=(Call("api", timeout=0.55),)), Server("api"))
    slow = scenario("HttpFault", matchers=WEB, services=["api"], delay="1ms", duration="3s")
    (path := tmp_path / "slow.yaml").write_text(json.dumps(slow | {"load": LOAD | {"maxErrorRate": "1%"}}))

    CommandLine(world, "search", path, "--vary", f"delay={vary}", *said.flags).ends("passed")

    assert said.lead == f"The app {lead}"


def test_a_job_summary_is_added_to_and_any_other_file_is_replaced(world, tmp_path, monkeypatch):
    world.deploy()
    shared, own = tmp_path / "step-summary", tmp_path / "summary.md"
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(shared))
    for path in (shared, own):
        path.write_text("Earlier words")
        world.run(killing(), markdown=str(path)).ends("passed")

    assert shared.read_text().startswith("Earlier words\n## Passed: test\n")
    assert own.read_text().startswith("## Passed: test\n")
