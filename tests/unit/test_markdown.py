"""What a parser makes of the Markdown report, whatever text and however much of it the run had."""

import re
from random import Random

import pytest
from markdown_it import MarkdownIt

from krkn_plugins.report.markdown import as_markdown
from tests.unit.test_html import HOSTILE, load, node, scenario, span, target, workflow

PARSER = MarkdownIt().enable(["table", "strikethrough"])
PIECES = (*"\\`*_[]()<>&|~!#@$:;.-=+ ", "\n", "``", "1.", "amp", "a", "www.", "http://", "<!--", "\u202e", "\ud800")


def finding(text, status="proved", **changes):
    names = dict.fromkeys(("rule", "title", "workload", "evidence", "reason", "advice"), text)
    return names | {"status": status, "severity": 1, "fix": f"kubectl {text}"} | changes


def report(*scenarios, **changes):
    facts = {"runId": "abc", "seed": 1, "verdict": "failed", "message": "too slow", "scenarios": list(scenarios)}
    return facts | span() | changes


def report_of(text, count=1):
    step = scenario(text, kind="Killing", workflow=text, step=text, verdict="failed")
    coverage = {"namespace": text, "summary": text, "rules": [text], "gaps": [text] * count}
    findings = [finding(text, status) for status in ("proved", "suspected", "not-tried")] * count
    parts = {"findings": findings, "coverage": [coverage], "warnings": [text] * count, "message": text}
    graph = [node(text), *(node(f"{text}{number}") for number in range(count))]
    return report(step, scenario(text, kind="Audit"), workflow=workflow(graph, text, phase="Failed"), **parts)


def spans(markdown):
    return [child for each in PARSER.parse(markdown) for child in each.children or ()]


def markup(markdown):
    inline = [each.type for each in spans(markdown) if each.type not in ("text", "code_inline")]
    return [each.type for each in PARSER.parse(markdown)], inline


def assert_stays_text(text):
    markdown = as_markdown(report_of(text))
    assert markup(markdown) == markup(as_markdown(report_of("plain"))), text
    # What GitHub would still make a mention, a reference, an emoji, a formula or a link.
    outside_code = " ".join(each.content for each in spans(markdown) if each.type == "text")
    assert not re.search(r"[@#$]|:[a-z]+:|://|www\.\w", outside_code), text
    return "".join(each.content for each in spans(markdown))


@pytest.mark.parametrize(
    "text",
    [
        HOSTILE,
        "@octocat @org/team fixes #12 :tada: $x^2$ me@example.com",
        "[a](http://example.com) ![b](c) <http://example.com> www.example.com",
        "**a** _b_ ~~c~~ `d` ``e` \\* | f | &lt;",
        "# a",
        "- [ ] a",
    ],
)
def test_text_reads_as_it_was_written(text):
    assert f"Warning: {text}" in assert_stays_text(text)


def test_no_mixture_of_marks_comes_alive():
    chance = Random(0)
    assert_stays_text("a\n\n| b | c |\n|---|---|\n```\n<script>")
    for _ in range(100):
        assert_stays_text("".join(chance.choices(PIECES, k=8)) + "z")


def test_a_large_run_has_a_short_summary_that_keeps_the_worst():
    pods = [target(f"web-{number}") | {"kind": "Pod"} for number in range(500)]
    markdown = as_markdown(report(scenario(targets=pods * 20, ticks=10_000, load=load())))
    assert len(markdown) < 1500
    assert "hit 500 pods for up to 1s over 10,000 rounds" in markdown

    findings = [*(finding(f"rule-{number}") for number in range(299)), finding("worst", severity=10)]
    markdown = as_markdown(report(scenario(kind="Audit", verdict="failed"), findings=findings))
    assert len(markdown) < 3000
    assert all(each in markdown for each in ("Start with worst", "- `worst` in", "The JSON report has 290 more."))


def test_nothing_takes_it_past_the_limit_of_a_comment():
    markdown = as_markdown(report_of("*\N{PILE OF POO}" * 2000, count=100))
    assert len(markdown.encode()) < 65_536
    assert "What to do next" in markdown
