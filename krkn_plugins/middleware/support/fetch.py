"""One HTTP request of a probe or check, with a deadline and an error that holds no secret."""

from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import urllib3
from urllib3.exceptions import HTTPError, MaxRetryError

from krkn_plugins.base.tasks import within
from krkn_plugins.cluster.http_deadline import answered_within, with_deadlines
from krkn_plugins.load.redirects import Request
from krkn_plugins.load.spec import Tls
from krkn_plugins.model.errors import Unreachable
from krkn_plugins.model.secret import shown_url

LARGEST_ANSWER = 16 * 2**20


class _Redirects(urllib3.Retry):
    def sleep_for_retry(self, response: object) -> bool:
        """urllib3 would wait as long as a redirect's Retry-After says."""
        return False


_REDIRECTS_ONLY = _Redirects(total=None, connect=0, read=0, other=0, status=0, redirect=5)


class Reply(NamedTuple):
    status: int
    text: str
    location: str | None


def fetch(request: Request, tls: Tls, timeout: float, follow: bool = True) -> Reply:
    method, url, headers, body = request
    parts = urlsplit(url)
    if parts.username:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        headers = {**urllib3.make_headers(basic_auth=login, basic_auth_encoding="utf-8"), **headers}
    context = tls.tls_context() if parts.scheme == "https" else None
    # None of these headers follows a redirect to another host.
    retries, content = _REDIRECTS_ONLY.new(remove_headers_on_redirect=list(headers)), bytearray()

    def read() -> Reply:
        pool = with_deadlines(urllib3.PoolManager(ssl_context=context, cert_reqs=context and context.verify_mode))
        with pool, answered_within(timeout):
            response = pool.urlopen(
                method,
                url,
                body=body,
                headers=headers,
                timeout=timeout,
                retries=retries,
                redirect=follow,
                preload_content=False,
            )
            with response:
                while (chunk := response.read1(2**16)) and len(content) <= LARGEST_ANSWER:
                    content.extend(chunk)
        return Reply(response.status, content.decode(errors="replace"), response.headers.get("Location"))

    try:
        return within(timeout, read)
    except (HTTPError, TimeoutError, ValueError) as error:
        raise Unreachable(f"{shown_url(url)} did not answer: {cause_of(error)}") from None


def cause_of(error: BaseException) -> str:
    """The libraries' own messages can quote the URL or a header."""
    error = (error.reason or error) if isinstance(error, MaxRetryError) else error
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return "timed out" if isinstance(error, TimeoutError) else getattr(error, "strerror", None) or type(error).__name__
