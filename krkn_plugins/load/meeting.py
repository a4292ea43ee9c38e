"""Whether a load met the faults of its tick. Anyone's traffic gives them an effect, but limits judge only the load."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from krkn_plugins.load.history import History
from krkn_plugins.model.events import Stage
from krkn_plugins.model.latency import Traffic
from krkn_plugins.model.measurements import RESEND_SECONDS, FaultMeasurement

# If fewer suffer of the requests that should have, it may be chance.
_SUFFERING_SHARE = 0.1


@dataclass(frozen=True)
class Meeting:
    history: History
    faults: Sequence[FaultMeasurement]

    def shows_uncounted_effect(self) -> bool:
        """Whether the load suffered under faults that have nothing else to show."""
        return all(each.may_be_felt_uncounted and not each.is_felt for each in self.faults) and self._has_suffered

    def why_missed(self) -> str | None:
        """None if the load met them, or if that cannot be known."""
        if not (felt := [each for each in self.faults if each.is_felt]):
            return None
        if all(each.may_be_felt_uncounted for each in felt) and not self._has_suffered:
            said = f"the {felt[0]} was felt, but no request of the load is known to have met it"
            return f"{said}; send the load to what needs that pod, with `from: cluster`"
        return None

    @property
    def _has_suffered(self) -> bool:
        return bool(self.faults) and self._suffering() >= max(2, _SUFFERING_SHARE * self._during.requests)

    @property
    def _during(self) -> Traffic:
        return self.history.between(Stage.DURING, until=max(each.ended_at or math.inf for each in self.faults)).traffic

    def _suffering(self) -> float:
        """How many more requests failed, or were late, than would have before the faults."""
        before, during = self.history.between(Stage.BEFORE).traffic, self._during
        late = (before.percentile(0.5) or 0) + 0.8 * RESEND_SECONDS
        scale = during.requests / max(1, before.requests)
        return max(during.errors - scale * before.errors, during.slower_than(late) - scale * before.slower_than(late))
