"""Where a redirect is followed to. Another origin is never called: nobody asked for traffic to it."""

import re
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

REDIRECTS = (301, 302, 303, 307, 308)
MOST_REDIRECTS = 10
_LOGIN_PAGE = re.compile(r"/((wp-)?(log|sign)[-_]?(in|on)(\.\w+)?|sessions?/new|oauth2/start)/?(;.*)?$", re.IGNORECASE)
_LEADS_THERE = re.compile(r"(log|sign)[-_]?(out|off|up)|register|password", re.IGNORECASE)


def is_a_usual_login_page(url: str) -> bool:
    return bool(_LOGIN_PAGE.search(urlsplit(url).path))


def may_lead_to_a_login_page(path: str) -> bool:
    """Also when it succeeds."""
    return is_a_usual_login_page(path) or bool(_LEADS_THERE.search(path))


class Request(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes | None = None

    def redirected(self, status: int, location: str | None) -> "Request | None":
        """As a browser would send it. None if it leads out of the origin, or nowhere."""
        try:
            target = urljoin(self.url, location)
            if not location or _origin_of(target) not in self._origins():
                return None
        except ValueError:
            return None
        # The first URL's address and login stay.
        url = urlsplit(target)._replace(netloc=urlsplit(self.url).netloc).geturl()
        if (status == 303 and self.method != "HEAD") or (status in (301, 302) and self.method == "POST"):
            headers = {name: value for name, value in self.headers.items() if not name.lower().startswith("content-")}
            return Request("GET", url, headers)
        return self._replace(url=url)

    def following(self, link: str) -> "Request":
        """To a further page. It stays at this origin, since an app often writes its public one into links."""
        own = urlsplit(self.url)
        return self._replace(
            url=urlsplit(urljoin(self.url, link))._replace(scheme=own.scheme, netloc=own.netloc).geturl()
        )

    def _origins(self) -> list[tuple[str, str | None, int]]:
        """A server that is called by address knows itself by the Host header."""
        hosts = [value for name, value in self.headers.items() if name.lower() == "host"]
        return [_origin_of(self.url), *(_origin_of(urljoin(self.url, f"//{each}")) for each in hosts)]


def _origin_of(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
