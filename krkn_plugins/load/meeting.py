"""Whether a load met the faults of its tick. Anyone's traffic gives them an effect, but limits judge only the load."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from ipaddress import ip_address

from krkn_plugins.load.history import History
from krkn_plugins.model.events import Stage
from krkn_plugins.model.latency import Traffic
from krkn_plugins.model.measurements import RESEND_SECONDS, FaultMeasurement, Measurements, Needs

# If fewer suffer of the requests that should have, it may be chance.
_SUFFERING_SHARE = 0.1
# Probes and the app's own calls may come from the same address as a load from here.
_LOADS_SHARE = 1 / 3


@dataclass(frozen=True)
class Meeting:
    history: History
    measured: Measurements
    from_pods: bool
    only_connects: bool

    @property
    def faults(self) -> Sequence[FaultMeasurement]:
        return self.measured.started

    def shows_uncounted_effect(self) -> bool:
        """Whether the load suffered under faults that have nothing else to show."""
        return all(each.may_be_felt_uncounted and not each.is_felt for each in self.faults) and self._has_suffered

    def shows_no_fault(self) -> bool:
        return bool(self.faults) and not (self._has_suffered or self.history.between().traffic.errors)

    def settle_doubts(self) -> None:
        measured = self.measured
        if self._has_suffered:
            measured.doubts[:] = [each for each in measured.doubts if each not in measured.unless_load_suffers]
            measured.remarks[:] = [each for each in measured.remarks if each not in measured.unless_load_suffers]

    def why_missed(self) -> str | None:
        """None if the load met them, or if that cannot be known."""
        if self.measured.spares_load and self.faults and not self._has_suffered:
            return f"the load shows no trace of the {self.faults[0]}, and {self.measured.spares_load}"
        frozen = self.measured.frozen
        if self.only_connects and frozen and not self._has_suffered:
            said = f"the load shows no trace of the {frozen[0]}, since the kernel accepts connections for it"
            return f"{said}; give it a URL that needs an answer, such as http://"
        if not (felt := [each for each in self.faults if each.is_felt]):
            return None
        if not self._has_suffered and (why := self._why_unsure(felt)):
            return why
        spared = {each: calls for each in self.faults if (calls := self._spared_calls(each))}
        if not spared or (not self.from_pods and sum(spared.values()) < _LOADS_SHARE * self._during.requests):
            return None
        fault, calls = max(spared.items(), key=lambda each: each[1])
        should_suffer = min(calls, self._during.requests) * (fault.callers.share if fault.callers else 1)
        if self._shows(fault, should_suffer):
            return None
        said = f"the load shows no trace of the {fault}"
        if self.is_forwarded:
            return f"{said}, since a forwarded port leads to the pod's loopback, which is spared; use `from: cluster`"
        if all(each in spared for each in felt):
            return f"{said}, though it called that pod; aim the fault at the load's calls, or send more that it matches"
        return None

    def _why_unsure(self, felt: Sequence[FaultMeasurement]) -> str | None:
        """For a load that shows no trace of them."""
        if all(each.may_be_felt_uncounted for each in felt):
            said = f"the {felt[0]} was felt, but no request of the load is known to have met it"
            return f"{said}; send the load to what needs that pod, with `from: cluster`"
        said = f"the load shows no trace of the {felt[0]}"
        if self.only_connects and self.is_forwarded:
            return f"{said}, and a forwarded port accepts connections by itself; use `from: cluster`"
        if self.only_connects and all(each.needs is Needs.REQUESTS for each in felt):
            return f"{said}, since it makes no request; give it an http:// URL"
        if self.is_forwarded and self.measured.has_spared_pods and all(each.callers for each in felt):
            return f"{said}, and its port may be forwarded to another pod; use `from: cluster`"
        return None

    @cached_property
    def _has_suffered(self) -> bool:
        return any(self._shows(each, self._during.requests) for each in self.faults)

    @property
    def is_forwarded(self) -> bool:
        return not self.from_pods and any(ip_address(each).is_loopback for each in self.history.sources)

    @cached_property
    def _before(self) -> Traffic:
        return self.history.between(Stage.BEFORE).traffic

    @cached_property
    def _during(self) -> Traffic:
        return self.history.between(Stage.DURING, until=max(each.ended_at or math.inf for each in self.faults)).traffic

    def _spared_calls(self, fault: FaultMeasurement) -> int:
        addresses = {"127.0.0.1", "::1"} if self.is_forwarded else self.history.sources
        return sum(fault.callers.spared.get(each, 0) for each in addresses) if fault.callers else 0

    def _shows(self, fault: FaultMeasurement, should_suffer: float) -> bool:
        """Whether enough more requests failed, or were late by nearly its delay, than would have before it."""
        before, during = self._before, self._during
        delay = fault.callers.delay if fault.callers else RESEND_SECONDS
        late = (before.percentile(0.5) or 0) + 0.8 * delay if delay else math.inf
        scale = during.requests / max(1, before.requests)

        def usual(count: int, unseen: int) -> float:
            """With three standard errors, since the time before a fault is short."""
            return scale * count + 3 * math.sqrt(scale * (1 + scale) * (count + unseen))

        more_late = during.slower_than(late) - usual(before.slower_than(late), unseen=1)
        more_errors = during.errors - usual(before.errors, unseen=0)
        return max(more_errors, more_late) >= max(2, _SUFFERING_SHARE * should_suffer)
