"""Which proxy a request goes through. The variables are read as kubectl and Docker read them."""

import os
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

_DEFAULT_PORTS = {"http": 80, "https": 443}


def proxy_for(url: str, environment: Mapping[str, str] = os.environ) -> str | None:
    def variable(name: str) -> str:
        return environment.get(name.upper()) or environment.get(name, "")

    parts = urlsplit(url)
    host, port = parts.hostname or "", parts.port or _DEFAULT_PORTS.get(parts.scheme)
    exempt = ["127.0.0.0/8", "::1", *variable("no_proxy").lower().split(",")]
    if host == "localhost" or any(_covers(each.strip(), host, port) for each in exempt):
        return None
    return with_scheme(proxy) if (proxy := variable(f"{parts.scheme}_proxy")) else None


def with_scheme(proxy: str) -> str:
    """A SOCKS proxy is left to resolve the name, which often only it can."""
    return proxy.replace("socks5://", "socks5h://", 1) if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str, port: int | None) -> bool:
    if entry == "*":
        return True
    name, colon, own_port = entry.rpartition(":")
    if colon and (":" not in name or name.endswith("]")):
        if own_port != str(port):
            return False
        entry = name
    with suppress(ValueError):
        address = ip_address(host)
        with suppress(ValueError):
            return address in ip_network(entry.strip("[]"), strict=False)
        return False
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and f".{host}".endswith(f".{entry}")
