"""What an audit sends to an entry point."""

from collections.abc import Iterator

from krkn_plugins.audit.app import Entry
from krkn_plugins.load.command.runs import name_of
from krkn_plugins.load.journey.requests import title_of
from krkn_plugins.load.journey.spec import Step
from krkn_plugins.middleware.load import Load
from krkn_plugins.model.objects import Json
from krkn_plugins.model.values import Duration

REQUESTS_A_USER = 10
# Each trial has its own length, and each rule its own limits.
_THE_AUDITS_OWN = ("duration", "pods", "maxErrorRate", "maxP99", "maxOutage", "writes")


def load_on(entry: Entry, rate: float, sharing: int = 1, timeout: float | None = None) -> Json:
    """Every request opens a connection, so that each pod behind the entry gets its share.

    URLs that are loaded together share the rate. With a `timeout`, requests may hang, and so fewer are sent.
    """
    own = {"timeout": str(Duration(timeout))} if timeout else {}
    if not (load := entry.load):
        users = max(1, int(rate) // sharing // REQUESTS_A_USER // (5 if timeout else 1))
        fields: Json = {"url": entry.url, "from": "cluster", "vus": users}
        return fields | {"connections": "fresh"} | ({"requests": own} if own else {})
    fields = {key: value for key, value in load.as_data().items() if key not in _THE_AUDITS_OWN}
    if load.command:
        return fields
    requests = {key: value for key, value in fields.pop("requests", {}).items() if key != "interval"} | own
    fields["rate"] = max(rate / 5, min(rate, REQUESTS_A_USER)) if timeout else rate
    if not load.given_url.is_in_the_cluster and load.shown_url.startswith(("http", "grpc")):
        fields.setdefault("connections", "fresh")
    return fields | ({"requests": requests} if requests else {})


def title_of_load(load: Load) -> str:
    if load.command:
        return f"the command {name_of(load.command)}"
    if load.steps:
        return f"the journey at {load.shown_url}"
    is_http = load.shown_url.startswith("http") or "method" in load.requests.model_fields_set
    return f"{load.requests.method} {load.shown_url}" if is_http else load.shown_url


def what_it_sends(load: Load, rate: float) -> Iterator[str]:
    """As sentences of the plan."""
    if load.command:
        where = "on this machine" if load.runs_here else f"in a pod of the image {load.image}"
        yield f"Run {title_of_load(load)} {where}, again and again. The audit cannot know what that reads or writes."
        return
    origin = "a pod of its own" if load.starts_pods else "this machine"
    steps = f": {', '.join(map(_worded, load.steps))}" * bool(load.steps)
    yield f"Send {title_of_load(load)} up to {rate:g} times a second from {origin}{steps}."
    if load.login:
        users = f"each of {load.vus} users" if load.vus > 1 else "its one user"
        yield f"Log {users} in before each trial, and again after a 401: {', '.join(map(_worded, load.login))}."
    if len(load.steps) > 1:
        goes_on = "go on with the steps that need nothing from it, but with no write after one that failed"
        yield f"Where a step gets a server's error or no answer while a dependency is silent or fails, {goes_on}."
    if read_back := load.read_back:
        how = f"the command {name_of(read_back.exec.command)} in a pod" if read_back.exec else title_of(read_back)
        yield f"In a trial about writes, read them back several times with {how}, each time after one more journey."
        yield "After such a trial, run a store's own client in its pods, if nothing else shows their roles."
    if writing := load.writing_methods:
        yield f"Its {' and '.join(writing)} requests may change the app's data, and the audit does not undo that."


def _worded(step: Step) -> str:
    return title_of(step) + f" (repeated for up to {step.within})" * bool(step.within)
