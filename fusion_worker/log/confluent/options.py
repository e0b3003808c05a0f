"""Our settings under librdkafka's names, and its errors as ours."""

import contextlib
import logging
import ssl
import time
from collections.abc import Iterator
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from fusion_worker.log.connection import KafkaSettings
from fusion_worker.log.interface import LogError
from fusion_worker.log.kafka_python.faults import fault
from fusion_worker.log.tuning import CLIENT_ID

# librdkafka asks for a token again when most of its stated life is over. This makes it read the file often.
_TOKEN_SECONDS = 2
# It would write every retry to standard error. What matters reaches the caller as a `LogError`.
_SILENCE = logging.Logger("librdkafka", logging.CRITICAL + 1)


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def common_options(settings: KafkaSettings) -> dict[str, Any]:
    options: dict[str, Any] = {
        "bootstrap.servers": settings.bootstrap_servers,
        "client.id": CLIENT_ID,
        "security.protocol": settings.security_protocol,
        "socket.timeout.ms": milliseconds(settings.request_timeout_seconds),
        "socket.connection.setup.timeout.ms": max(milliseconds(settings.request_timeout_seconds), 1000),
        "socket.keepalive.enable": True,
        "socket.nagle.disable": True,
        "reconnect.backoff.max.ms": 1000,
        # A new bootstrap can strand a transaction on a retired connection. We replace failed clients instead.
        "metadata.recovery.strategy": "none",
        "allow.auto.create.topics": False,
        "enable.metrics.push": False,
        "log_level": 0,
        "logger": _SILENCE,
    }
    if settings.uses_tls:
        # Without a file of ours, trust what Python trusts, so that both clients agree.
        defaults = ssl.get_default_verify_paths()
        options |= {
            "enable.ssl.certificate.verification": True,
            "ssl.endpoint.identification.algorithm": "https",
            "ssl.ca.location": settings.ssl_ca_file or defaults.cafile or defaults.capath,
            "ssl.certificate.location": settings.ssl_certificate_file,
            "ssl.key.location": settings.ssl_key_file or settings.ssl_certificate_file,
            "ssl.key.password": settings.secret("ssl_key_password"),
        }
    options |= {
        "sasl.mechanism": settings.sasl_mechanism,
        "sasl.username": settings.sasl_username,
        "sasl.password": settings.secret("sasl_password"),
    }
    if settings.sasl_mechanism == "OAUTHBEARER":
        options["oauth_cb"] = lambda _: (settings.secret("sasl_token"), time.time() + _TOKEN_SECONDS)
    return {name: value for name, value in options.items() if value is not None}


def translate(error: KafkaError, action: str) -> LogError:
    """librdkafka's own codes are negative; the others are the broker's."""
    if error.code() > 0:
        return fault(error.code(), action)
    return LogError(f"cannot {action}: {error.str()}")


@contextlib.contextmanager
def translated(action: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise translate(error.args[0], action) from None
    except SystemError as error:  # The binding runs our callbacks with a fatal error already raised.
        cause = error.__cause__
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if not isinstance(cause, KafkaException):
            raise
        raise translate(cause.args[0], action) from None


class Alarm:
    """An `error_cb` that keeps the errors which librdkafka would retry for ever with the same secrets."""

    def __init__(self) -> None:
        self._error: KafkaError | None = None

    def __call__(self, error: KafkaError) -> None:
        if error.fatal() or error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL):
            self._error = error

    def check(self, action: str) -> None:
        if self._error is not None:
            raise translate(self._error, action)
