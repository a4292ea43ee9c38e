"""Credentials that change while a run lasts."""

import logging
import math
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

from krkn_plugins.base import clock
from krkn_plugins.base.tasks import Task
from krkn_plugins.cluster.issuers import ISSUING_SECONDS
from krkn_plugins.model.errors import ChaosError, InputError
from krkn_plugins.model.objects import Json

# A step in a container is handed the new token, and must have it before the old one ends.
_RENEW_EARLY_SECONDS = 300
_SLOW_SECONDS = 5

logger = logging.getLogger("krkn_plugins")


class TokenFile:
    def __init__(self, read: Callable[[], bytes]) -> None:
        self._read = read
        self._token = ""

    def authorization(self) -> str:
        """A file that is being replaced may be missing or empty for a moment."""
        try:
            self._token = self._read().decode().strip() or self._token
        except InputError:
            if not self._token:
                raise
        return f"Bearer {self._token}"

    def renew(self, _refused: str) -> None:
        """Whoever writes the file does that."""


class IssuedLogin:
    """Its issuer is asked once for all threads, and again when the token is old or refused."""

    def __init__(self, name: str, issue: Callable[[], Json]) -> None:
        self._name, self._issue = name, issue
        self._running = threading.Lock()
        self._renew_at = self._expires_at = 0.0
        self.issued: Json = {}
        self._run()

    def authorization(self) -> str | None:
        if clock.now() >= self._expires_at:
            with self._running:
                if clock.now() >= self._expires_at:
                    self._run()
        elif clock.now() >= self._renew_at and self._running.acquire(blocking=False):
            Task(self._renew_early)
        return f"Bearer {token}" if (token := self.issued.get("token")) else None

    def renew(self, refused: str) -> None:
        with self._running:
            if refused == f"Bearer {self.issued.get('token')}":
                self._run()

    def _renew_early(self) -> None:
        try:
            self._plan_renewal()
            with suppress(ChaosError):  # The old token still works.
                self._run()
        finally:
            self._running.release()

    def _run(self) -> None:
        name, running = self._name, Task(self._issue)
        if not running.wait(_SLOW_SECONDS):
            # A plugin's prompts are shown only on a terminal.
            logger.warning("%s has not answered yet; if it wants a login, run any kubectl command first", name)
        if not running.wait(ISSUING_SECONDS):
            raise InputError(f"{name} did not answer within {ISSUING_SECONDS}s")
        try:
            issued = running.result()
            expiry = issued.get("expirationTimestamp")
            expires_at = datetime.fromisoformat(str(expiry)).timestamp() if expiry else math.inf
        except KeyError as error:
            raise InputError(f"{name} failed: its settings or its answer lack {error}") from None
        except Exception as error:
            raise InputError(f"{name} failed: {' '.join(str(error).split())[:500]}") from None
        if not (issued.get("token") or issued.get("clientCertificateData")):
            raise InputError(f"{name} gave no credentials")
        self.issued, self._expires_at = issued, expires_at
        self._plan_renewal()

    def _plan_renewal(self) -> None:
        """A plugin with a cache of its own gives the same token again, so it is asked ever more often."""
        early = min(_RENEW_EARLY_SECONDS, (self._expires_at - clock.now()) / 2)
        self._renew_at = max(self._expires_at - early, clock.now() + 1)
