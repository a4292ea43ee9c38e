"""A web app behind a Service, a real Prometheus that scrapes it, and a stand-in for Grafana's proxy."""

import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3
import yaml

from tests.command import eventually
from tests.lab.space import shell

PASSWORD = "planted-password"
PASSWORD_HASH = "$2b$04$.cMDSjECESptpboR1UABn.43HPDUo8uEsHpEKzrkmUnXO8mvGzZlu"
_PAGES = """cd /tmp; echo ok >index.html; printf 'demo_stock{item="a"} 5\\ndemo_stock{item="b"} 0\\n' >metrics"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def text_at(url, timeout=1, **settings):
    """None unless it answers with 200."""
    with suppress(urllib3.exceptions.HTTPError), urllib3.PoolManager(cert_reqs="CERT_NONE") as pool:
        response = pool.request("GET", url, timeout=timeout, retries=False, **settings)
        return response.data.decode() if response.status == 200 else None


def status_at(address, path="/", method="GET", port=9000, **request):
    """None if the connection is closed with no answer."""
    connection = HTTPConnection(address, port, timeout=10)
    try:
        connection.request(method, path, **request)
        return connection.getresponse().status
    except ConnectionError:
        return None
    finally:
        connection.close()


def serve_app(space, replicas=3, ready_after=1, drain_seconds=0):
    """Its Service's address."""
    spec = space.workload_spec("web", replicas, ready_after=ready_after)
    pod = spec["template"]["spec"]
    pod["terminationGracePeriodSeconds"] = drain_seconds + 2
    script = f"trap 'sleep {drain_seconds}; exit' TERM; {_PAGES}; httpd -f -p 8080 & wait"
    pod["containers"][0]["command"] = ["sh", "-c", script]
    space.apply("apps/v1", "Deployment", "web", spec=spec)
    space.kubectl("expose", "deployment", "web", "--port=8080")
    space.ready(replicas)
    address = f"{space.get('service', 'web')['spec']['clusterIP']}:8080"
    eventually(lambda: text_at(f"http://{address}/"))
    return address


@contextmanager
def prometheus(folder, target, guarded=False):
    """Its URL, once it has scraped. If `guarded`, it has a password, and a certificate in `folder / "ca.pem"`."""
    port, web = free_port(), {}
    if guarded:
        key, certificate = str(folder / "key.pem"), str(folder / "ca.pem")
        subject = ("-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1")
        shell("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, *subject)
        tls = {"cert_file": certificate, "key_file": key}
        web = {"tls_server_config": tls, "basic_auth_users": {"sre": PASSWORD_HASH}}
    job = {"job_name": "web", "scrape_interval": "500ms", "static_configs": [{"targets": [target]}]}
    (folder / "prometheus.yaml").write_text(yaml.safe_dump({"scrape_configs": [job]}))
    (folder / "web.yaml").write_text(yaml.safe_dump(web))
    flags = ["--config.file=prometheus.yaml", "--web.config.file=web.yaml", "--storage.tsdb.path=tsdb"]
    command = ["prometheus", *flags, f"--web.listen-address=127.0.0.1:{port}"]
    url = f"{'https' if guarded else 'http'}://127.0.0.1:{port}"
    login = urllib3.make_headers(basic_auth=f"sre:{PASSWORD}")
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: "item" in (text_at(f"{url}/api/v1/query?query=demo_stock", headers=login) or ""))
            yield url
        finally:
            process.kill()


@contextmanager
def http_server(answer, host="127.0.0.1", tls=None):
    """Its URL. `answer(request)` gives a status and a body."""

    class Request(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = answer(self)
            with suppress(OSError):
                self.send_response(status)
                self.end_headers()
                self.wfile.write(body.encode())

        do_PUT = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

    with Server((host, 0), Request) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://{host}:{server.server_port}"
        finally:
            server.shutdown()


def grafana(upstream, token, datasource):
    def answer(request):
        before, _, path = request.path.partition(f"/api/datasources/proxy/uid/{datasource}")
        if request.headers["Authorization"] != f"Bearer {token}":
            return 401, f"no such login: {request.headers['Authorization']}"
        return (404, "") if before else (200, text_at(upstream + path, timeout=10))

    return http_server(answer)


@contextmanager
def polling(url):
    """The times at which a request was sent that failed."""
    failures, done = [], threading.Event()

    def ask(at):
        if not text_at(url):
            failures.append(at)

    def poll():
        while not done.wait(0.05):
            threading.Thread(target=ask, args=(time.time(),), daemon=True).start()

    threading.Thread(target=poll, daemon=True).start()
    try:
        yield failures
    finally:
        done.set()
