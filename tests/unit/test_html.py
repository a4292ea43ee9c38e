import re
from html import unescape

import pytest

from krkn_plugins.model.status import timestamp
from krkn_plugins.report.html.graph import draw, draw_dependencies
from krkn_plugins.report.html.page import as_html
from krkn_plugins.report.html.units import duration

START = 1_800_000_000
HOSTILE = "\"'></title></svg><script>alert(1)</script>{{ 7 * 7 }}&amp;"


def at(seconds):
    return timestamp(START + seconds)


def span(start=0, end=10):
    return {"startTime": at(start), "endTime": at(end)}


def target(text="web", seconds=1):
    names = dict.fromkeys(("kind", "name", "uid", "action"), text)
    return names | {"at": at(seconds), "liftedAt": at(seconds + 1), "recoveredAfterSeconds": 2}


def check(text="home", passed=True):
    return {"name": text, "type": text, "passed": passed, "at": at(5), "message": text}


def load(text="GET", kept_rate=True):
    traffic = {"requests": 9, "errors": 1, "cutOff": 0, "p50": 0.01, "p90": 0.02, "p99": 0.03, "max": None}
    stages = dict.fromkeys(("total", "before", "during", "after"), traffic)
    return stages | {"method": text, "url": text, "keptRate": kept_rate, "outages": [span(2, 4) | {"seconds": 2}]}


def timeline(text="web", points=2):
    moments = [START + 10 * number / points for number in range(points)]
    return {
        "ready": [{"at": each, "workload": text, "ready": number % 3} for number, each in enumerate(moments)],
        "requests": [{"at": each, "seconds": 10 / points, "requests": 4, "errors": 0, "p99": 0.1} for each in moments],
    }


def scenario(text="web", **changes):
    names = dict.fromkeys(("name", "kind", "namespace", "message"), text)
    facts = {"verdict": "passed", "dryRun": False, "retried": False, "ticks": 1, "omitted": 0}
    parts = {"targets": [target(text)], "checks": [check(text)], "load": load(text), "timeline": timeline(text)}
    return names | facts | parts | span() | changes


def node(name, after=(), **changes):
    edges = {"dependencies": list(after), "members": [], "ifTrue": None, "ifFalse": None}
    return {"name": name, "type": "delay", **edges, **changes}


def workflow(graph, text="drill", **changes):
    status = {"phase": "Completed", "message": text, **span(), **changes}
    steps = [status | {"name": each["name"]} for each in graph]
    return status | {"name": text, "namespace": text, "graph": graph, "templateStatuses": steps}


def page(*scenarios, **changes):
    facts = {"runId": "abc", "seed": 1, "verdict": "passed", "message": "all done", "scenarios": list(scenarios)}
    return as_html(facts | span() | changes)


def words(html):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html.partition("<body>")[2])).split())


def page_of_text(text):
    step = scenario(text, workflow=text, step=text, image=text, targets=[target(text) | {"detail": text}])
    graph = [node(text), node(text + "2", [text])]
    return page(step, message=text, runId=text, workflow=workflow(graph, text), otherWorkflows=[workflow(graph, text)])


def test_the_verdict_and_its_reason_come_first():
    said = words(page(scenario(), verdict="failed", message="too slow"))
    assert said.startswith("Failed web The run failed. Why Too slow. What was done")


def test_a_third_party_image_is_not_said_to_have_done_nothing():
    nothing = {"targets": [], "checks": [], "load": None, "ticks": 0, "verdict": "failed"}
    step = scenario("hog", kind="Image", image="example/hog@sha256:ab", workflow="drill", step="hog", **nothing)
    said = words(page(step, verdict="failed", workflow=workflow([node("hog", type="experiment")], phase="Failed")))
    assert said.startswith("Failed drill The run failed at the step hog.")
    assert "hog failed It ran the image example/hog, and what that did is not known." in said
    assert "There is no record of the faults of hog." in said


def test_text_adds_no_markup():
    def markup(html):
        return [re.sub(r'"[^"]*"', "", tag) for tag in re.findall(r"<[^>]*>", html)]

    assert markup(page_of_text(HOSTILE)) == markup(page_of_text("plain"))
    assert HOSTILE in words(page_of_text(HOSTILE))


def test_unprintable_text_is_spelt_out():
    assert rb"a\ud800\x00\u202eb" in page_of_text("a\ud800\x00\u202eb").encode()


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"load": load(kept_rate=False)}, "could not keep its rate"),
        ({"dryRun": True}, "This was a dry run"),
        ({"retried": True}, "web (retried)"),
        ({"omitted": 1200}, "leaves out 1,200 older entries"),
        ({"image": "example/hog@sha256:ab"}, "example/hog@sha256:ab"),
        ({"targets": [target() | {"detail": "netem"}]}, "netem"),
    ],
)
def test_it_says_only_what_applies(changes, said):
    assert said in words(page(scenario(**changes)))
    assert said not in words(page(scenario()))


@pytest.mark.parametrize("time", [None, "", at(0)])
def test_times_may_be_missing_or_all_the_same(time):
    times = {"startTime": time, "endTime": time}
    parts = {"targets": [target() | {"at": time, "liftedAt": time}], "checks": [check() | {"at": time}]}
    bare = scenario(**times, **parts, timeline=timeline(points=0))
    assert "None" not in page(bare, workflow=workflow([node("a")], **times), **times)
    assert "all done" in page(**times)


def test_a_huge_run_makes_a_small_page_that_keeps_the_trouble():
    chain = workflow([node(f"s{number}", [f"s{number + 1}"] * (number < 4999)) for number in range(5000)])
    chain["templateStatuses"][-1]["phase"] = "Failed"
    targets, checks = [target()] * 100_000, [*[check()] * 1000, check("the-bad-one", passed=False)]
    html = page(scenario(targets=targets, checks=checks, timeline=timeline(points=20_000)), workflow=chain)
    assert len(html) < 600_000
    for said in ("200 of 100,000 targets", "first 150 of 5,000 steps", "s4999 failed", "the-bad-one failed"):
        assert said in words(html)


def test_a_step_is_drawn_after_all_that_it_waits_for():
    graph = [node("last", ["group"]), node("group", members=["member"]), node("member"), node("if", ifTrue="group")]
    boxes = sorted(draw(workflow(graph)).boxes, key=lambda box: box.x)
    assert [box.name for box in boxes] == ["if", "group", "member", "last"]


def calls(*pairs):
    facts = {"port": 80, "seen": True, "declared": False, "need": "hard"}
    return {"dependencies": [{"from": caller, "to": called, **facts} for caller, called in pairs]}


def test_a_workload_is_drawn_after_its_callers():
    drawing = draw_dependencies(calls(("cart", "db"), ("edge", "db"), ("edge", "cart")))
    assert [box.name for box in sorted(drawing.boxes, key=lambda box: box.x)] == ["edge", "cart", "db"]


def test_workloads_that_call_each_other_each_get_a_place():
    drawing = draw_dependencies(calls(("a", "b"), ("b", "a"), ("b", "b"), ("c", "d"), ("d", "c")))
    assert len({(box.x, box.y) for box in drawing.boxes}) == 4
    assert len(drawing.arrows) == 5


def test_the_graph_of_an_audit_says_who_calls_whom_and_what_was_proved():
    found = {"rule": "one-replica", "workload": "db", "status": "proved", "evidence": "e", "advice": "a", "fix": "a"}
    html = page(scenario(), workloads=[], findings=[found | {"severity": 9}], **calls((HOSTILE, "db")))
    assert "calls db:80: hard, seen" in words(html)
    assert "db 1 proved" in words(html)
    assert "<script" not in html


@pytest.mark.parametrize(
    ("seconds", "text"), [(0, "0s"), (0.00256, "2.56ms"), (0.9999, "1s"), (12.24, "12.2s"), (90_060, "1d 1h 1m")]
)
def test_durations(seconds, text):
    assert duration(seconds) == text
