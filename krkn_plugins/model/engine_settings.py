"""Krkn's common settings, under the input names of its own images. A field's name is its key in Krkn's config."""

from typing import Annotated

from pydantic import Field

from krkn_plugins.model.spec import AsInput, Spec

NOT_PASSED_ON = (
    *("TELEMETRY_ENABLED", "KUBE_VIRT_NAMESPACE", "TRIGGER_COMMAND"),
    *("TRIGGER_HTTP_URL", "TRIGGER_K8S_KIND", "TRIGGER_PROM_QUERY"),
)
"""Each turns on something that a run would otherwise go without, unnoticed."""


class Tunings(Spec):
    wait_duration: int = Field(0, ge=0, description="Seconds to wait after each iteration.")
    iterations: int = Field(1, ge=1, description="How many times the engine runs the scenario.")
    daemon_mode: bool = Field(False, description="Run it again and again.")


class Cerberus(Spec):
    cerberus_enabled: bool = Field(False, description="Fail unless Cerberus finds the cluster healthy.")
    cerberus_url: str = Field("", title="Cerberus URL", description="Where it gives its signal.")


class Monitoring(Spec):
    uuid: str = Field("", title="UUID", description="The engine's id for the run.")
    enable_metrics: Annotated[bool, AsInput(name="capture-metrics")] = Field(
        False, description="Collect the metrics profile from PROMETHEUS_URL."
    )
    enable_alerts: bool = Field(False, description="Evaluate the alerts profile there.")
    check_critical_alerts: bool = Field(False, description="Fail if a critical alert fires there.")
    alert_profile: Annotated[str, AsInput(name="alerts-path")] = Field(
        "config/alerts.yaml", description="The alerts profile."
    )
    metrics_profile: Annotated[str, AsInput(name="metrics-path")] = Field(
        "config/metrics-aggregated.yaml", description="The metrics profile."
    )


class Elastic(Spec):
    enable_elastic: Annotated[bool, AsInput(name="enable-es")] = Field(
        False, title="Enable Elasticsearch", description="Send the results to Elasticsearch."
    )
    elastic_url: Annotated[str, AsInput(name="es-server")] = Field("", description="Its URL.")
    elastic_port: Annotated[str, AsInput(name="es-port")] = Field("443", description="Its port.")
    username: Annotated[str, AsInput(name="es-username")] = Field("elastic", description="Its user.")
    password: Annotated[str, AsInput(name="es-password")] = Field("", description="That user's password.")
    verify_certs: Annotated[bool, AsInput(name="es-verify-certs")] = Field(
        False, description="Check its certificate. If unset, it is checked only with a login."
    )
    run_tag: Annotated[str, AsInput(name="es-run-tag")] = Field("", description="A tag for the run's entries.")
    metrics_index: Annotated[str, AsInput(name="es-metrics-index")] = Field("krkn-metrics", description="For metrics.")
    alerts_index: Annotated[str, AsInput(name="es-alerts-index")] = Field("krkn-alerts", description="For alerts.")
    telemetry_index: Annotated[str, AsInput(name="es-telemetry-index")] = Field(
        "krkn-telemetry", description="For telemetry."
    )


class HealthCheck(Spec):
    url: str = Field("", title="Health check URL", description="Polled throughout the run.")
    interval: int = Field(2, ge=1, description="Seconds between polls.")
    bearer_token: str = Field("", description="Sent with each poll.")
    verify_url: Annotated[bool, AsInput(name="verify")] = Field(
        False, description="Check its certificate. If unset, it is checked only with a login."
    )
    exit_on_failure: Annotated[bool, AsInput(name="exit", variable="HEALTH_CHECK_EXIT_ON_FAILURE")] = Field(
        False, description="Fail the run if a poll fails."
    )


class EngineSettings(Spec):
    tunings: Tunings = Field(default_factory=Tunings)
    cerberus: Cerberus = Field(default_factory=Cerberus)
    performance_monitoring: Monitoring = Field(default_factory=Monitoring)
    elastic: Elastic = Field(default_factory=Elastic)
    health_check: Annotated[HealthCheck, AsInput(name="health-check")] = Field(default_factory=HealthCheck)

    @property
    def switches(self) -> list[str]:
        """The variables that are set to ask for something that only the engine does."""
        monitoring = self.performance_monitoring
        asked = {
            "ITERATIONS": self.tunings.iterations > 1,
            "DAEMON_MODE": self.tunings.daemon_mode,
            "CERBERUS_ENABLED": self.cerberus.cerberus_enabled,
            "CAPTURE_METRICS": monitoring.enable_metrics,
            "ENABLE_ALERTS": monitoring.enable_alerts,
            "CHECK_CRITICAL_ALERTS": monitoring.check_critical_alerts,
            "ENABLE_ES": self.elastic.enable_elastic,
            "HEALTH_CHECK_URL": bool(self.health_check.url),
        }
        return [variable for variable, is_on in asked.items() if is_on]
