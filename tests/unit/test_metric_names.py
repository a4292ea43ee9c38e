"""An abort condition with a slip in the name of a metric would never fire."""

from contextlib import suppress

import pytest

from krkn_plugins.base.cancel import Cancel
from krkn_plugins.middleware.support.abort_condition import UNEXPECTEDLY_NO_DATA, AbortCondition
from krkn_plugins.middleware.support.metric_names import misspelt
from krkn_plugins.middleware.support.readers import ProbeJob, _read_in_the_pod
from krkn_plugins.model.errors import Cancelled, ChaosError
from tests.unit.http_app import app

KNOWN = ["up", "http_requests_total", "http_4xx_total", "job:errors:rate5m", "status_codes", "label_replaces"]
TYPO = "rate(http_request_total[1m])"


@pytest.mark.parametrize(
    "name",
    ["http_request_total", "http_reqeusts_total", "http_requests_totals", "http_requests", "HTTP_requests_total"],
)
def test_a_slip_is_found(name):
    query = f'sum by (job) (rate({name}{{path="/#}}"}}[1m])) or vector(0)'
    assert misspelt(query, KNOWN) == (name, "http_requests_total")


@pytest.mark.parametrize(
    "query",
    [
        'ALERTS{alertstate="firing"}',
        "up == 0",
        'rate(http_requests_total{status_code=~"5.."}[1m]) / on (status_code) rate(http_requests_total[5m:1m])',
        "sum(http_5xx_total) by (status_code) # status_code",
        'label_replace(job:errors:rate1m, "status_code", "", "", "")',
        "http_request_errors_total",
    ],
)
def test_a_query_that_may_rightly_be_empty_is_left_alone(query):
    assert misspelt(query, KNOWN) is None


@pytest.mark.parametrize(("name", "other"), [("slo:rate1h", "slo:rate1d"), ("net_tx_errors", "net_rx_errors")])
def test_a_sibling_is_no_slip(name, other):
    assert misspelt(name, [other]) is None


def prometheus(names=(200, {"status": "success", "data": KNOWN})):
    empty = (200, {"status": "success", "data": {"resultType": "vector", "result": []}})
    return app(lambda request: names if request.path == "/api/v1/label/__name__/values" else empty)


def condition(url, **more):
    block = {"url": url, "query": TYPO, "condition": {"operator": ">", "threshold": 0}, **more}
    return AbortCondition.model_validate({"name": "errors", "type": "prometheus", "prometheus": block})


def test_a_slip_is_refused_unless_no_data_is_expected():
    with prometheus() as (url, _):
        condition(url, onNoData="pass").check_access()
        with pytest.raises(ChaosError, match="http_request_total, but Prometheus has only http_requests_total"):
            condition(url).check_access()


def test_a_server_that_lists_no_names_is_still_read():
    with prometheus(names=(403, "no")) as (url, _):
        condition(url).check_access()
        assert condition(url).read_over_network() == UNEXPECTEDLY_NO_DATA


def first_in_a_pod(**more):
    said, finish = [], Cancel()

    def say(read):
        said.append(read)
        finish.request("the first reading")

    with prometheus() as (url, _), suppress(Cancelled):
        _read_in_the_pod(ProbeJob(conditions=(condition(url, **more),)), say, finish)
    return said[0]


def test_a_pod_gives_no_reading_for_a_slip():
    said = first_in_a_pod()

    assert said.reading is None
    assert "Prometheus has only http_requests_total" in said.error


def test_any_other_unknown_name_gets_a_warning():
    query = "go_gorutine or vector(0)"
    assert "go_gorutine, which Prometheus does not know" in first_in_a_pod(query=query).warning
    assert not first_in_a_pod(query=query, onNoData="pass").warning
    assert not first_in_a_pod(query="http_requests_total").warning
