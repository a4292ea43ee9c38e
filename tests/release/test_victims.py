"""A seed from a released report still repeats that run's choices."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.command import krkn_plugins
from tests.release.files import GOLDEN, read_json

VICTIMS = read_json("victims.json")
READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


def listing(prefix, count, labels):
    names = (f"{prefix}-{number:02}" for number in range(count))
    items = [{"metadata": {"name": name, "uid": name, "labels": labels}, "spec": {}, "status": READY} for name in names]
    return {"metadata": {"resourceVersion": "1"}, "items": items}


ANSWERS = {
    "/api/v1/namespaces/shop": {"metadata": {"name": "shop"}},
    "/api/v1/namespaces/shop/pods": listing("web", 12, {"app": "web"}),
    "/api/v1/nodes": listing("node", 8, {"pool": "spot"}),
}


class Handler(BaseHTTPRequestHandler):
    """As much of an API server as a dry run reads."""

    def do_GET(self):
        answer = ANSWERS.get(self.path.partition("?")[0])
        self.send_response(200 if answer else 404)
        self.end_headers()
        self.wfile.write(json.dumps(answer or {"message": "not found"}).encode())

    def log_message(self, *_):
        pass


def drawn(name, seed):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, TemporaryDirectory() as folder:
        kubeconfig, report = Path(folder, "kubeconfig"), Path(folder, "report.json")
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
            "users": [{"name": "test", "user": {}}],
        }
        kubeconfig.write_text(json.dumps(config))
        flags = ("--dry-run", "--allow-node-faults", "--repository", "registry.example.com/chaos", "--seed", seed)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            run = krkn_plugins(
                "run", GOLDEN / name, *flags, "--kubeconfig", kubeconfig, "--report", report, report=report
            ).ends(0)
        finally:
            server.shutdown()
        return {
            each.get("step", each["name"]): sorted(target["name"] for target in each["targets"])
            for each in run.report["scenarios"]
        }


@pytest.mark.parametrize("released", VICTIMS, ids=lambda each: each["file"])
def test_a_seed_draws_the_same_victims(released):
    assert drawn(released["file"], released["seed"]) == released["victims"]
