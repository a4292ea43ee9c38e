import re
from collections.abc import Iterator

from krkn_plugins.audit.public import LONGEST_HOLD, Component, Fix, NotTried, Outcome, Rule, Suspicion, Trial, evict
from krkn_plugins.audit.state import command_of


class IgnoresSigterm(Rule):
    name = "ignores-sigterm"
    severity = 3
    needs_load = False

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        command = command_of(component.container)
        in_shell = re.match(r"(\S*/)?(ba|da|a)?sh\s", command) and not re.search(r"\b(exec|trap)\b", command)
        if in_shell or component.replicas > 1:
            yield Suspicion(component, "a shell is its first process, and passes no signal on" if in_shell else None)

    def trial(self, suspicion: Suspicion) -> Trial:
        component = suspicion.component
        waits = component.container.get("lifecycle", {}).get("preStop", {}).get("sleep", {}).get("seconds", 0)
        if not waits + 3 <= component.grace_seconds <= LONGEST_HOLD:
            raise NotTried(
                f"its grace period of {component.grace_seconds}s is too short to tell, or too long to wait for"
            )
        return evict(component)

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        [old], grace = outcome.victims, suspicion.component.grace_seconds
        # A busy kubelet is slow to report an exit, so the time alone proves nothing.
        if old.gone_at and old.gone_at - outcome.start >= grace - 0.5 and old.was_killed:
            return f"an evicted pod ran for its whole grace period of {grace}s, and was then killed (exit 137)"
        return None

    def fix(self, suspicion: Suspicion) -> Fix:
        return Fix("Handle SIGTERM in the first process. In a shell script, start the server with `exec`.")
