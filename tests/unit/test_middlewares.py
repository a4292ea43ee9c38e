import pytest
from hypothesis import given, strategies

from krkn_plugins.documents.catalog import find_kind
from krkn_plugins.installed_kinds import all_kinds
from krkn_plugins.model.events import Event, FaultInjected, ScenarioStarted, Subject
from krkn_plugins.model.latency import Traffic, bucket_of
from krkn_plugins.model.objects import Target
from krkn_plugins.model.options import RunOptions
from krkn_plugins.plugin.render import render_scenario
from krkn_plugins.report.scenario_record import KEPT_WHEN_ENDLESS
from krkn_plugins.report.summary import Summary
from tests.unit.loading import KILLING, load, only, refusal

LOAD = "load: {vus: 1, duration: 10s, requests: {method: GET, url: 'http://cart/'}}\n"
TESTING = "testing: {client: prometheus, specs: {query: up}}\n"


def test_testing_wraps_load_whatever_their_order_and_the_kind_is_unchanged():
    scenario = only(KILLING + LOAD + TESTING)

    assert [each.key() for each in scenario.middlewares] == ["testing", "load"]
    assert scenario.spec == only(KILLING).spec


def test_a_time_window_is_warned_of_as_unused():
    [warning] = load(KILLING + TESTING.replace("up", "up, timeWindow: 5m")).warnings
    assert "up: timeWindow is unused" in warning
    assert load(KILLING + TESTING).warnings == []


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (LOAD.replace("10s", "1m"), "file.yaml:7: load.duration: 1m should be less than the interval"),
        (LOAD.replace("vus: 1", "vus: 1, maxErrorRate: 5"), "load.maxErrorRate: should be less than or equal to 1"),
        (LOAD.replace("vus: 1", "maxErrorRate: 101%"), "load.maxErrorRate: should be less than or equal to 1"),
        (LOAD.replace("vus: 1", "url: 'http://other/'"), "exactly one of url and requests.url"),
        (LOAD.replace("vus: 1", "vus: 20000"), "limit of 100,000 requests a second"),
        (LOAD.replace("http:", "ftp:"), "load.requests.url: should be a URL"),
        (LOAD.replace("load", "loda"), "did you mean load?"),
        (TESTING.replace("up", "up, wait: 2m"), "wait: 2m should be at most the interval"),
        (TESTING.replace("prometheus", "grafana"), "datasourceId: is required"),
        ("abortConditions: [{name: a, type: http}]", "abortConditions[0].http: is required"),
    ],
)
def test_a_block_is_refused_by_field(block, message):
    assert message in refusal(KILLING + block)


@pytest.mark.parametrize("kind", [*all_kinds(), find_kind("Audit")])
def test_no_field_of_a_kind_is_taken_for_a_misspelt_block(kind):
    for field in kind.spellings().values():
        assert (
            "unknown key" not in refusal(f"kind: {kind.__name__}\nname: a\nscenario: {{{field}: [[]]}}").split("\n")[0]
        )


def test_a_rendered_scenario_holds_no_secret():
    blocks = LOAD.replace("cart/", "cart/?key=planted") + TESTING.replace("specs", "token: planted, specs")

    text, secrets = render_scenario(load(KILLING + blocks), RunOptions())

    assert "planted" not in text
    assert set(secrets.values()) == {"planted", "http://cart/?key=planted"}


def test_a_url_is_a_whole_load_and_a_rate_may_be_a_percentage():
    [alone] = only(KILLING + "load: http://cart/").middlewares
    [limited] = only(KILLING + "load: {url: 'http://cart/', maxErrorRate: 1%}").middlewares

    assert (alone.total_rate, alone.duration, limited.max_error_rate) == (100, None, 0.01)


@given(strategies.lists(strategies.floats(0.001, 100), min_size=1))
def test_a_percentile_is_never_flattering_and_within_two_percent(latencies):
    traffic = Traffic()
    traffic.latencies.update(map(bucket_of, latencies))

    assert 0.999999 <= traffic.percentile(1) / max(latencies) <= 1.0201


def test_an_endless_run_keeps_only_its_latest_targets():
    summary, subject = Summary("run", 1, strict=False), Subject("Killing", "churn", "shop")
    summary.on_event(Event(0, subject, ScenarioStarted("every 1s", dry_run=False, endless=True)))
    for number in range(KEPT_WHEN_ENDLESS + 5):
        summary.on_event(Event(number, subject, FaultInjected(Target("Pod", "web", str(number)), "evict")))

    [record] = summary.scenarios
    assert (len(record.hits), record.omitted, record.hits[0].at) == (KEPT_WHEN_ENDLESS, 5, 5)


def test_set_fills_a_lone_scenario_and_without_it_the_text_stays():
    text = KILLING + "load: {url: 'http://cart/', requests: {body: '${item}'}}"

    def body(settings):
        return load(text, settings=settings).scenarios[0].middlewares[0].requests.body.content

    assert (body({"item": "a: [b"}), body(None)) == ("a: [b", "${item}")
    assert "typo" in refusal(text, settings={"item": "a", "typo": "b"})
