"""What the TLS clients share."""

import re
import ssl

_REFUSAL = re.compile(r"certificate|alert|wrong.version", re.IGNORECASE)


def trusting(authority: str | None) -> ssl.SSLContext:
    """Trust one file's authorities, or else the system's. This raises `OSError`.

    The default context of Python 3.13 would refuse some certificates that librdkafka takes.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if authority:
        context.load_verify_locations(authority)
    else:
        context.load_default_certs()
    return context


def is_tls_refusal(cause: object) -> bool:
    """Tell a handshake that one side rejected from one cut short, as by a restart."""
    return "SSL" in str(cause) and _REFUSAL.search(str(cause)) is not None
