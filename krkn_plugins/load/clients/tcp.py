"""An operation opens a connection, and closes it."""

import asyncio
from urllib.parse import urlsplit

from krkn_plugins.load.client import Client, Ending, LoadSpec, Reply, cause_of


class TcpClient(Client):
    schemes = ("tcp",)
    operation = "CONNECT"
    only_connects = True

    @classmethod
    def why_unfit(cls, url: str, spec: LoadSpec) -> str | None:
        parts = urlsplit(url)
        if not parts.port or parts.username or parts.query or parts.path.strip("/"):
            return "should be tcp://HOST:PORT"
        of_http = spec.model_fields_set & {"ca", "skip_tls_verify", "connections"}
        if of_http or spec.requests.model_fields_set - {"url", "interval", "timeout"}:
            return "a tcp:// load only connects, so it takes no method, body, headers, connections or TLS settings"
        return None

    async def invoke(self, user: int) -> Reply:
        parts = urlsplit(self.url)
        try:
            _, writer = await asyncio.open_connection(parts.hostname, parts.port)
        except OSError as error:
            return Reply(Ending.FAILED, "error", cause_of(error))
        writer.close()
        return Reply(Ending.OK, "connected")
