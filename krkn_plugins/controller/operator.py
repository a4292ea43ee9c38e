"""Watches the ChaosWorkflows through kopf, and keeps reconciling each one that is not over.

kopf's own finalizer is not used: it would stay on finished workflows, and block their deletion while this is down.
"""

import asyncio
import logging
from contextlib import suppress
from typing import Any

import aiohttp
import kopf

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import WORKFLOWS
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.controller.reconciler import reconcile
from krkn_plugins.controller.settings import Settings
from krkn_plugins.model.collector import collect_for_a_long_run
from krkn_plugins.model.errors import ChaosError, explain
from krkn_plugins.model.words import printable

_POLL_SECONDS = 1
_RETRY_SECONDS = 5

logger = logging.getLogger(__name__)


def serve(api: Api, settings: Settings, liveness_endpoint: str | None) -> None:
    """Until a signal."""
    if not api.serves(WORKFLOWS):
        raise ChaosError("the cluster has no ChaosWorkflow resource; apply `krkn-plugins manifests --crds-only`")
    collect_for_a_long_run()
    registry, framework, loop = kopf.OperatorRegistry(), kopf.OperatorSettings(), _ReconcileLoop(api, settings)
    kopf.on.login(registry=registry)(loop.log_in)
    kopf.on.event(WORKFLOWS.group, WORKFLOWS.version, WORKFLOWS.plural, registry=registry)(loop.notice)
    framework.posting.enabled = False
    framework.scanning.disabled = True
    # Left to itself, kopf looks up the user's name, and uid 1001 has none.
    identity: Any = "krkn-plugins"
    logger.info("serves ChaosWorkflows on %s, from %s", api.connection.server, settings.options.repository)
    kopf.run(
        registry=registry,
        settings=framework,
        identity=identity,
        standalone=True,
        clusterwide=True,
        liveness_endpoint=liveness_endpoint,
    )


class _ReconcileLoop:
    def __init__(self, api: Api, settings: Settings) -> None:
        self._api = api
        self._settings = settings
        self._reconciling: dict[tuple[str, str], tuple[asyncio.Event, asyncio.Task[None]]] = {}

    async def log_in(self, **_: Any) -> kopf.AiohttpSession:
        """kopf asks again after a 401, and so gets a rotated token."""
        connection = self._api.connection
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=connection.tls_context()),
            headers=list(connection.headers().items()),
            proxy=connection.effective_proxy,
        )
        return kopf.AiohttpSession(server=connection.server, aiohttp_session=session)

    async def notice(self, *, body: kopf.Body, **_: Any) -> None:
        key = (body["metadata"]["namespace"], body["metadata"]["name"])
        if key not in self._reconciling:
            changed = asyncio.Event()
            self._reconciling[key] = changed, asyncio.create_task(self._keep_reconciling(key, changed))
        self._reconciling[key][0].set()

    async def _keep_reconciling(self, key: tuple[str, str], changed: asyncio.Event) -> None:
        while True:
            changed.clear()
            pause = await asyncio.to_thread(self._reconcile, *key)
            if pause is None and not changed.is_set():
                del self._reconciling[key]
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), pause)

    def _reconcile(self, namespace: str, name: str) -> float | None:
        """The pause before the next look, if it needs one."""
        try:
            return _POLL_SECONDS if reconcile(self._api, self._settings, namespace, name) else None
        except Exception as error:
            if isinstance(error, ApiError) and error.status in (404, 409):
                return _POLL_SECONDS
            logger.error("%s/%s: %s", namespace, name, printable(explain(error)))
            return _RETRY_SECONDS
