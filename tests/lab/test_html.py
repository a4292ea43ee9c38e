"""The report of a real run, as a real browser lays it out."""

import json
import os
import shutil
import subprocess
from itertools import count

import pytest

from tests.command import eventually
from tests.lab.space import WEB, delay, experiment

HOSTILE = "</title></svg><img src=x><script>document.title=1</script>"
FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--remote-debugging-pipe",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
)


class Browser:
    """Speaks the DevTools protocol over a pipe, so the page needs no script and the browser no port."""

    def __init__(self, process):
        self.events = []
        self._process = process
        self._numbers = count(1)
        self._session = {}
        tab = self.ask("Target.createTarget", url="about:blank")
        self._session = self.ask("Target.attachToTarget", flatten=True, **tab)
        self.ask("Network.enable")
        self.ask("Log.enable")

    def ask(self, method, **params):
        number = next(self._numbers)
        request = {"id": number, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._read()).get("id") != number:
            self.events.append(message)
        return message["result"]

    def _read(self):
        text = bytearray()
        while (byte := self._process.stdout.read(1)) != b"\0":
            assert byte, "the browser has gone"
            text += byte
        return json.loads(text)

    def open(self, path):
        self.ask("Page.navigate", url=path.as_uri())
        eventually(lambda: self.value("location.protocol == 'file:' && document.readyState == 'complete'"))

    def value(self, expression):
        return self.ask("Runtime.evaluate", expression=expression, returnByValue=True)["result"]["value"]

    def each(self, selector, expression):
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].map(it => {expression})")

    def boxes(self, selector):
        return self.each(selector, "it.getBoundingClientRect().toJSON()")

    def brightness(self, colour):
        [rgb] = self.each("body", f"getComputedStyle(it).{colour}.match(/\\d+/g).map(Number)")
        return sum(rgb) / 3

    def heard(self, method):
        return [each["params"] for each in self.events if each.get("method") == method]


@pytest.fixture
def browser(tmp_path):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium on PATH")
    # Chromium wants the pipe's ends as descriptors 3 and 4.
    piped = ("sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh")
    command = [*piped, program, *FLAGS, f"--user-data-dir={tmp_path / 'profile'}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()


def test_the_report_of_a_failed_workflow_in_a_browser(space, browser):
    victims = space.deploy(replicas=2, ready_after=2)
    space.kubectl("expose", "deployment", "web", "--port", 8080)
    url = f"http://{space.get('service', 'web')['spec']['clusterIP']}:8080/"
    kill = experiment(HOSTILE, "GorillaKill", ["settle"], matchers=WEB)
    requests = {"method": "GET", "url": url, "timeout": "1s"}
    kill["experiment"]["load"] = {"vus": 2, "duration": "4s", "requests": requests, "maxOutage": "100ms"}
    file = space.folder / "report.html"
    run = space.run(space.workflow(delay("settle", "1s"), kill), flags=["--html", file]).ends(1)
    browser.open(file)

    for scheme, width in (("light", 1200), ("dark", 420)):
        browser.ask("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        browser.ask("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
        contrast = browser.brightness("backgroundColor") - browser.brightness("color")
        assert contrast > 150 if scheme == "light" else contrast < -150
        assert browser.value("document.documentElement.scrollWidth") <= width

        text = browser.value("document.body.innerText")
        assert text.split()[:2] == ["Failed", "drill"]
        assert browser.each("#lead", "it.innerText") == [
            f"The test failed at the step {HOSTILE}: an outage lasted too long."
        ]
        assert run.report["message"] in text
        assert browser.boxes("#opening")[0]["bottom"] < 800
        assert all(each in text for each in (HOSTILE, *victims))
        assert not browser.boxes("script, img")

        tops = [
            browser.boxes(each)[0]["top"]
            for each in ("#verdict", "#steps", "#timeline", ".graph", "#victims", "#checks")
        ]
        assert tops == sorted(tops)
        assert len(browser.boxes("#timeline h3")) == 6
        assert len({(each["left"], each["width"]) for each in browser.boxes(".lane > svg, .grid")}) == 1
        [step], [fault, *_] = browser.boxes(".spans rect.failed"), browser.boxes(".lane .fault")
        assert browser.boxes(".spans rect.completed")[0]["left"] < step["left"] <= fault["left"] < step["right"]
        assert all(browser.boxes(f".chart rect.{each}")[0]["height"] for each in ("ready", "failed", "latency"))
        first, second = browser.boxes(".box")
        assert first["right"] < second["left"]

    assert [each["request"]["url"] for each in browser.heard("Network.requestWillBeSent")] == [file.as_uri()]
    assert not browser.heard("Log.entryAdded")
