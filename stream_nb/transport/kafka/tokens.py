"""Tokens for SASL's OAUTHBEARER: from an OpenID Connect provider, or signed for Amazon MSK."""

import base64
import os
import re
import ssl
import time
import urllib.request
from collections.abc import Callable
from http import HTTPStatus
from http.client import HTTPException
from importlib.util import find_spec
from threading import Lock
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import urlencode

import msgspec

from stream_nb.errors import StreamNBError, Unavailable
from stream_nb.transport.kafka.adapter import REQUEST_SECONDS
from stream_nb.transport.kafka.settings import Settings, is_tls_refusal

RENEWAL = 0.5  # the share of a token's life after which a new one is fetched
ANSWER_BYTES = 1_000_000

_MSK_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")


class Token(NamedTuple):
    text: str
    expires: float  # in seconds since 1970


class Tokens:
    """Keeps one token for all the connections to a cluster. Threads may share it."""

    def __init__(self, fetch: Callable[[], Token]) -> None:
        self._fetch = fetch
        self._lock = Lock()
        self._renew_at = 0.0
        self.last = Token("", 0.0)

    def current(self) -> Token:
        """Give a token that is valid. While there is one, its issuer may be away."""
        with self._lock:
            if (now := time.time()) >= self._renew_at:
                try:
                    self.last = self._fetch()
                except Unavailable:
                    if time.time() >= self.last.expires:
                        raise
                self._renew_at = now + RENEWAL * (self.last.expires - now)
            return self.last


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 60.0


def oidc_token(settings: Settings) -> Token:
    """Ask for a token with the client credentials grant, as librdkafka does."""
    get = settings.values.get
    form = {"grant_type": "client_credentials", "scope": get("sasl.oauthbearer.scope")}
    body = urlencode({name: value for name, value in form.items() if value}).encode()
    login = f"{get('sasl.oauthbearer.client.id')}:{get('sasl.oauthbearer.client.secret')}"
    url, asked = get("sasl.oauthbearer.token.endpoint.url", ""), time.time()
    if not url.lower().startswith(("https://", "http://")):
        raise settings.invalid("sasl.oauthbearer.token.endpoint.url must start with https://")
    try:
        request = urllib.request.Request(url, body)
        credentials = base64.b64encode(login.encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {credentials}")
        context = _trusting(settings)
        with urllib.request.urlopen(request, timeout=REQUEST_SECONDS, context=context) as answer:
            grant = msgspec.json.decode(answer.read(ANSWER_BYTES), type=_Grant, strict=False)
    except (OSError, HTTPException, ValueError) as error:
        raise _explain(error, settings) from None
    return Token(grant.access_token, asked + grant.expires_in)


def msk_token(settings: Settings) -> Token:
    """Sign a token with whichever credentials the AWS SDK finds."""
    if find_spec("aws_msk_iam_sasl_signer") is None:
        raise StreamNBError("sasl.mechanism=AWS_MSK_IAM needs the `msk` extra")
    from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
    from botocore import exceptions

    host = _MSK_HOST.search(settings.servers)
    region = host[1] if host else os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION")
    if not region:
        raise settings.invalid("the brokers' names hold no AWS region, so set AWS_REGION")
    try:
        text, milliseconds = MSKAuthTokenProvider.generate_auth_token(region)
    except (exceptions.ConnectionError, exceptions.CredentialRetrievalError) as error:
        raise settings.unavailable(f"AWS gave no credentials: {error}") from None
    except (exceptions.BotoCoreError, exceptions.ClientError) as error:
        raise settings.refused("log in", f"AWS gave no credentials: {error}") from None
    except AttributeError:  # The signer does not expect to find none.
        raise settings.refused("log in", "AWS gave no credentials") from None
    return Token(text, milliseconds / 1000)


def _explain(error: Exception, settings: Settings) -> StreamNBError:
    """Tell a token endpoint that refuses from one that is away."""
    message = f"no token came from sasl.oauthbearer.token.endpoint.url: {error}"
    if isinstance(error, HTTPError):
        lasting = error.code < HTTPStatus.INTERNAL_SERVER_ERROR
        lasting &= error.code != HTTPStatus.TOO_MANY_REQUESTS
    else:
        lasting = isinstance(error, ValueError) or is_tls_refusal(error)
    return settings.refused("log in", message) if lasting else settings.unavailable(message)


def _trusting(settings: Settings) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if authority := settings.values.get("https.ca.location"):
            context.load_verify_locations(authority)
        else:
            context.load_default_certs()
    except OSError as error:
        raise settings.invalid(f"https.ca.location: {error}") from None
    return context
