"""Whom every TLS client trusts."""

import ssl


def trust_context(authority: str | None = None, verify: bool = True) -> ssl.SSLContext:
    """The certificates in `authority`, or else the system's. Raises ssl.SSLError for text that is not PEM."""
    context = ssl.create_default_context(cadata=authority)
    # As in Go, a trusted certificate need not be a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    # Python 3.13 turns this on. It refuses certificates that kubectl takes, such as a CA with no key identifier.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not verify:
        from urllib3 import disable_warnings, exceptions

        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        disable_warnings(exceptions.InsecureRequestWarning)
    return context
