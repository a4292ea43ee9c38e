"""A probe that ends the run when it fires."""

from functools import cached_property, partial

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.exec import Commands
from krkn_plugins.load.spec import Origin
from krkn_plugins.middleware.support.metric_names import misspelt, unknown_in
from krkn_plugins.middleware.support.probes import Probe, Reading, as_health
from krkn_plugins.middleware.support.prometheus import OnNoData
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.spec import Choice
from krkn_plugins.model.values import Duration, PositiveDuration

UNEXPECTEDLY_NO_DATA = Reading(True, "the query has no data, and nothing says what that means")
# The first reading from a pod may be only a little late.
_NAMES_SECONDS = 4


class Reaction(Choice):
    """ChaosPlane tells these apart. Here each lifts the fault and aborts."""

    ABORT = "abort"
    PAUSE = "pause"
    ROLLBACK = "rollback"


class AbortCondition(Probe):
    action: Reaction = Reaction.ABORT
    timeout: PositiveDuration = Duration(2)

    aborts = True

    def check_access(self) -> None:
        super().check_access()
        if self.origin is Origin.HERE:
            self.check_spelling()

    def check_spelling(self) -> None:
        """With a slip in the name of a metric, it would never fire."""
        if not (own := self.prometheus) or "on_no_data" in own.model_fields_set:
            return
        if slip := misspelt(own.query, self._known_metrics):
            said = f"the abort condition {self.name} asks for {slip[0]}, but Prometheus has only {slip[1]}"
            raise ChaosError(f"{said}; correct the name, or give `onNoData: pass` if it is right")

    def spelling_warning(self) -> str:
        """An unknown name may be that of a series yet to come. With `or vector(0)`, nothing else would show it."""
        own = self.prometheus
        if not own or own.on_no_data is OnNoData.PASS or not self._known_metrics:
            return ""
        names = ", ".join(unknown_in(own.query, self._known_metrics))
        return names and f"the abort condition {self.name} asks for {names}, which Prometheus does not know"

    @cached_property
    def _known_metrics(self) -> set[str]:
        return self.prometheus.server(_NAMES_SECONDS).metric_names() if self.prometheus else set()

    def read(self, api: Api, namespace: str, commands: Commands) -> Reading:
        """It holds unless it fires. Raises ChaosError if a probe that looks for trouble could not look."""
        if self.uses_the_api:
            return as_health(partial(super().read, api, namespace, commands))
        return self.read_over_network()

    def read_over_network(self) -> Reading:
        if self.prometheus:
            if trouble := self.prometheus.read_for_any(self.timeout):
                return Reading(not trouble.holds, trouble.message)
            # A series of errors often exists only once there is one.
            if "on_no_data" not in self.prometheus.model_fields_set:
                return UNEXPECTEDLY_NO_DATA
            return Reading(self.prometheus.on_no_data is OnNoData.PASS, "the query has no data")
        if self.http and self.http.expected_status >= 400 and not self.http.statuses:
            trouble = self.http.read(self.timeout)
            return Reading(not trouble.holds, trouble.message)
        return as_health(super().read_over_network)
