"""Opens kafka-python's clients, and turns their exceptions into ours."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient

from stream_nb.errors import StreamNBError
from stream_nb.transport.kafka.settings import Settings, is_tls_refusal

_PASSING = (
    errors.RetriableError,
    errors.BrokerNotAvailableError,
    errors.UnknownBrokerIdError,
    errors.UnknownError,
    errors.OutOfOrderSequenceNumberError,
    errors.UnknownProducerIdError,
    errors.InvalidProducerEpochError,
    errors.InvalidReceiveError,
)
_LOGIN_REFUSED = (
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
)


def explain(error: Exception, action: str, settings: Settings) -> StreamNBError:
    if isinstance(error, _PASSING):
        return settings.unavailable(error)
    if isinstance(error, errors.AuthorizationError):
        return settings.refused(action, f"not authorised ({error.message})")
    if isinstance(error, errors.MessageSizeTooLargeError):
        return settings.refused(action, "a record is too large")
    return settings.refused(action, error)


@contextmanager
def explained(action: str, settings: Settings) -> Iterator[None]:
    try:
        yield
    except errors.KafkaError as error:
        raise explain(error, action, settings) from None


def connect(kind: Any, options: dict[str, Any], settings: Settings) -> Any:
    """Open a consumer, producer or admin client, with those of the options that it knows."""
    known = {name: value for name, value in options.items() if name in kind.DEFAULT_CONFIG}
    bootstrap = _Bootstrap(settings)
    try:
        client = kind(**known, kafka_client=bootstrap.network)
    except (errors.KafkaError, ValueError) as error:
        raise bootstrap.abandon(error) from None
    bootstrap.finished = True
    return client


class _Bootstrap:
    """Watches a client's first connections.

    Left alone, kafka-python retries a wrong password or certificate until it times out, reports
    only the time-out, and leaves its thread running.
    """

    def __init__(self, settings: Settings) -> None:
        self.finished = False
        self._settings = settings
        self._network: Any = None
        self._cause: Exception | None = None
        self._refusal: StreamNBError | None = None

    def network(self, **options: Any) -> Any:
        self._network = KafkaNetClient(**options)
        manager = self._network._manager
        get_connection = manager.get_connection

        def get_watched_connection(*args: Any, **kwargs: Any) -> Any:
            if self.finished:
                return get_connection(*args, **kwargs)
            if self._refusal:
                raise errors.KafkaError
            connection = get_connection(*args, **kwargs)
            connection.init_future.add_errback(self._note)
            return connection

        manager.get_connection = get_watched_connection
        return self._network

    def abandon(self, error: Exception) -> StreamNBError:
        cause = self._cause
        if self._network is not None:
            self._network.close()
        if self._refusal:
            return self._refusal
        if isinstance(error, errors.RetriableError):
            return self._settings.unreachable(cause or "it did not answer")
        return self._settings.invalid(error)

    def _note(self, error: Exception) -> None:
        self._cause = error
        if isinstance(error, _LOGIN_REFUSED):
            self._refusal = self._settings.refused("log in", error)
        elif is_tls_refusal(error):
            self._refusal = self._settings.refused("set up TLS", error)
