"""An API in front of a database with a primary and a replica, on the in-memory cluster."""

import json
from urllib.parse import parse_qs, urlsplit

from krkn_plugins.base import clock
from krkn_plugins.injector.protocol import Measure
from krkn_plugins.testing.memory.sender import Answer
from tests.memory.servers import Call, Server
from tests.memory.shop import Shop

DB = {"deploymentName": "db"}
ORDER = {"name": "order", "method": "POST", "path": "/orders", "body": {"ref": "{{id}}"}}
LISTING = {"path": "/orders", "ids": "$.orders[*].ref", "next": "$.next"}
TAKEOVER_SECONDS, PAGE = 6, 50


def journey(read_back=LISTING, **limits):
    return {"url": "http://api:8080", "steps": [ORDER], "writes": {"step": "order", "readBack": read_back, **limits}}


class Database(Shop):
    """Until it rejoins, the API goes on using a primary that has been cut off."""

    SERVER = Server("db", 2, port=5432)

    def __init__(self, world, synchronous=False, fails_over=True, idempotent=True, rejoins_after=8):
        self._world, self.synchronous, self._fails_over = world, synchronous, fails_over
        self.copies_of_an_unanswered_write, self._rejoins_after = 1 if idempotent else 2, rejoins_after
        self.orders, self.acknowledged, self._copy = [], [], None
        """The last is what the replica had when it was cut off."""
        self.is_down = self._loses_answers = False
        super().__init__(world, Server("api", 1, (Call("db"),)), self.SERVER)
        self.primary, self.replica = world.cluster.ready_pods("shop", "db")
        self.label(self.primary, "primary")
        self.label(self.replica, "replica")
        world.sender.serve = self.answer
        world.store.on_write.append(self._notice_a_kill)

    @property
    def lost(self):
        return set(self.acknowledged) - set(self.orders)

    def label(self, pod, role):
        self._world.store.patch("pods", "shop", pod, {"metadata": {"labels": {"role": role}}})

    def answer(self, request):
        url = urlsplit(request.url)
        if self.is_down or self.get("http://api:8080/").status != 200:
            return Answer(503), ""
        if request.method == "POST":
            self.acknowledged.append(ref := json.loads(request.body)["ref"])
            self.orders += [ref] * (self.copies_of_an_unanswered_write if self._loses_answers else 1)
            return Answer(201), ""
        if ref := url.path.partition("/orders/")[2]:
            return Answer(200 if ref in self.orders else 404), "{}"
        start = int(parse_qs(url.query).get("after", [0])[0])
        following = f"/orders?after={start + PAGE}" if self.orders[start + PAGE :] else None
        page = [{"ref": each} for each in self.orders[start : start + PAGE]]
        return Answer(), json.dumps({"orders": page, "next": following})

    def _call(self, replica, call):
        fault = next((each for each in replica.faults if each.settings.get("dropAnswer")), None)
        self._loses_answers = bool(fault)
        if fault:
            fault.met += 1
            return Answer()
        return super()._call(replica, call)

    def _hold(self, address, order, await_end):
        if address[1] != self.primary or order["action"] not in ("failover", "pod-freeze", "network-partition"):
            return super()._hold(address, order, await_end)
        is_over, former = clock.new_flag(), self.primary
        self.is_down = self.synchronous or order["action"] == "pod-freeze"
        self._copy = list(self.orders)
        self._cluster.later(TAKEOVER_SECONDS, lambda: is_over.is_set() or self._take_over())
        await_end()
        is_over.set()
        self._cluster.later(self._rejoins_after * (self.primary != former), lambda: self._rejoin(former))
        return Measure(100, "packets dropped")

    def _notice_a_kill(self, write):
        pod = (write.after or {}).get("metadata", {})
        if pod.get("name") == self.primary and "deletionTimestamp" in pod and not self.is_down:
            self.is_down, self._copy = True, list(self.orders)
            self._cluster.later(TAKEOVER_SECONDS, self._take_over)

    def _take_over(self):
        if self._fails_over:
            self.primary, self.replica = self.replica, self.primary
            self.label(self.primary, "primary")
            if self.is_down:
                self.is_down, self._copy = False, None

    def _rejoin(self, former):
        self.is_down = False
        if former != self.primary:
            self.label(former, "replica")
            if self._copy is not None:
                self.orders = self._copy
                self.is_down = True
                self._cluster.later(0.5, lambda: setattr(self, "is_down", False))
