import re
from collections.abc import Iterator

from krkn_plugins.audit.public import Component, Fix, NotTried, Outcome, Rule, Suspicion, Trial, Unprovable, evict
from krkn_plugins.audit.spec_signs import pre_stop_seconds
from krkn_plugins.audit.state import command_of


class IgnoresSigterm(Rule):
    name = "ignores-sigterm"
    title = "pods that ignore the request to stop"
    severity = 3
    needs_load = False

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        command = command_of(component.container).strip()
        in_shell = re.match(r"(\S*/)?(ba|da|a)?sh\s", command) and not re.search(r"\b(exec|trap)\b", command)
        # A shell gives way to a single command, and one that is not PID 1 dies of the signal.
        stays = in_shell and re.search(r"[;&|\n]", command) and not component.pod_spec.get("shareProcessNamespace")
        if in_shell or component.replicas > 1:
            yield Suspicion(component, "a shell is its first process, and passes no signal on" if stays else None)

    def trial(self, suspicion: Suspicion) -> Trial:
        component = suspicion.component
        if component.grace_seconds < pre_stop_seconds(component.container) + 3:
            raise Unprovable(f"its grace period of {component.grace_seconds}s is too short to tell")
        return evict(component)

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        [old], grace = outcome.victims, suspicion.component.grace_seconds
        if not old.gone_at:
            raise NotTried(
                f"an evicted pod was still running, and its grace period of {grace}s is too long to wait for"
            )
        # A busy kubelet is slow to report an exit, so the time alone proves nothing.
        if old.gone_at - outcome.start >= grace - 0.5 and old.was_killed:
            return f"an evicted pod ran for its whole grace period of {grace}s, and was then killed (exit 137)"
        return None

    def fix(self, suspicion: Suspicion) -> Fix:
        return Fix("Handle SIGTERM in the first process. In a shell script, start the server with `exec`.")
