from krkn_plugins.middleware.support.prometheus import Prometheus
from tests.memory.documents import WEB, scenario


def test_a_run_warns_of_a_metric_that_prometheus_does_not_know(world, monkeypatch, caplog):
    monkeypatch.setattr(Prometheus, "metric_names", lambda _: {"go_goroutines"})
    monkeypatch.setattr(Prometheus, "instant", lambda *_: [])
    world.deploy()
    block = {"url": "http://prometheus.invalid", "query": "go_gorutine", "condition": {"operator": ">", "threshold": 0}}
    conditions = {"abortConditions": [{"name": "busy", "type": "prometheus", "prometheus": block}]}

    world.run(scenario("PodFreeze", matchers=WEB, duration="2s") | conditions).ends("passed")

    assert "go_gorutine, which Prometheus does not know" in caplog.text
