"""Runs the command as a user would: as a process."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
COMMAND = str(Path(sys.executable).with_name("krkn-plugins"))


def eventually(check, timeout=90):
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.1)
    return result


class FalsePass(Exception):
    """It is no AssertionError, so that its test is never run again."""


class Process:
    def __init__(self, *arguments, env=None, report=None, stdin="", cwd=None):
        self._report = report
        self._output = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.popen = subprocess.Popen(
            [str(each) for each in arguments],
            env={**os.environ, **(env or {})},
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=subprocess.STDOUT,
        )
        with self.popen.stdin:
            self.popen.stdin.write(stdin.encode())

    @property
    def output(self):
        return Path(self._output.name).read_text()

    def until_it_says(self, text):
        eventually(lambda: text in self.output or self.popen.poll() is not None, timeout=300)
        assert text in self.output, self.output
        return self

    def signal(self, number):
        self.popen.send_signal(number)
        return self

    def ends(self, status, timeout=120):
        try:
            self.popen.wait(timeout)
        finally:
            self.popen.kill()
        if status and self.popen.returncode == 0:
            raise FalsePass(f"it should have exited with {status}:\n{self.output}")
        assert self.popen.returncode == status, self.output
        assert "Traceback" not in self.output, self.output
        return self

    @property
    def run_id(self):
        return self.output.partition("] run ")[2][:12]

    @property
    def report(self):
        return json.loads(self._report.read_text())

    @property
    def scenario(self):
        [scenario] = self.report["scenarios"]
        return scenario

    @property
    def victims(self):
        return [target["name"] for each in self.report["scenarios"] for target in each["targets"]]

    @property
    def phases(self):
        return {each["name"]: each["phase"] for each in self.report["workflow"]["templateStatuses"]}


def krkn_plugins(*arguments, **settings):
    return Process(COMMAND, *arguments, **settings)
