"""What every in-pod fault has, and how it calls a tool."""

import os
import subprocess
from abc import ABC, abstractmethod

from krkn_plugins.injector.protocol import Order

TOOL_ENVIRONMENT = {"PATH": f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"}


class Failure(Exception):
    """Its message is for the user."""


class Fault(ABC):
    def __init__(self, order: Order) -> None:
        self.order = order
        self.settings = order.settings

    @abstractmethod
    def place(self) -> str:
        """Returns, once the fault is seen to be in place, what it is made with."""

    def check(self) -> None:  # noqa: B027
        """Raises Failure if the fault has ended by itself."""

    @abstractmethod
    def remove(self) -> None:
        """Also from a new process, after the first was killed. Raises Failure unless it is seen to be gone."""


def tool(*arguments: object, stdin: str = "") -> str:
    command = list(map(str, arguments))
    try:
        done = subprocess.run(
            command, input=stdin, env=TOOL_ENVIRONMENT, capture_output=True, text=True, timeout=20, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(f"the image's {command[0]} did not run: {error}") from None
    if done.returncode:
        raise Failure(f"{command[0]}: {done.stderr.strip().partition(chr(10))[0]}")
    return done.stdout
