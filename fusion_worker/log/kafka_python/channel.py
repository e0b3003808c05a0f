"""One authenticated connection to a broker. Every call has a deadline on the monotonic clock."""

import collections
import io
import math
import selectors
import socket
import ssl
import time
from collections.abc import Iterable
from typing import Any

from kafka import errors
from kafka.net.sasl import get_sasl_mechanism
from kafka.protocol.broker_version_data import BrokerVersionData
from kafka.protocol.metadata import ApiVersionsRequest
from kafka.protocol.sasl import SaslAuthenticateRequest, SaslHandshakeRequest

from fusion_worker.errors import SettingsError
from fusion_worker.log.connection import KafkaSettings
from fusion_worker.log.credentials import sasl_options, tls_context
from fusion_worker.log.interface import AccessError, LogError
from fusion_worker.log.kafka_python.faults import TransientError
from fusion_worker.log.tuning import CLIENT_ID

Address = tuple[str, int]
# An instance of one of kafka-python's request or response classes, which are generated at import.
Message = Any

_MAX_RESPONSE_BYTES = 128 << 20
_KEPT_BUFFER_BYTES = 8 << 20
_TLS_ALERT = b"\x15\x03"
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)

# When each address last let a connection down. Shared by the process, so that a frozen broker is waited
# for once, and not by the reader, the writer and the admin calls in turn.
failed_at: dict[Address, float] = {}


class DisconnectedError(TransientError):
    """The connection failed, so a request that was sent may or may not have been acted on."""


class Channel:
    """Responses come in the order of the requests. After an error the channel is closed."""

    def __init__(self, address: Address, settings: KafkaSettings, deadline: float) -> None:
        self._address = address
        self._name = "{}:{}".format(*address)
        self._awaited: collections.deque[Message] = collections.deque()
        self._correlation_id = 0
        self._buffer = memoryview(bytearray(4096))
        self._versions: Any = None
        self._renew_at = math.inf
        try:
            self._socket = socket.create_connection(address, _seconds_until(deadline))
        except (OSError, UnicodeError) as error:
            raise self._explain(error) from None
        try:
            self._greet(address[0], settings, deadline)
        except BaseException:
            self.close()
            raise

    def usable(self) -> bool:
        """Whether a new exchange can start. An idle socket is readable only if the broker hung up."""
        if self.fileno() < 0 or self._awaited or time.monotonic() >= self._renew_at:
            return False
        return not readable([self], 0)

    def send(self, request: Message, deadline: float) -> None:
        if request.API_VERSION is None:
            try:
                request.API_VERSION = self._versions.api_version(request)
            except errors.IncompatibleBrokerVersion:
                raise AccessError(f"{self._name} lacks a usable {request.name}: use Kafka 2.5+") from None
        self._correlation_id = (self._correlation_id + 1) % 2**31
        request.with_header(correlation_id=self._correlation_id, client_id=CLIENT_ID)
        self._awaited.append(request.header)
        try:
            self._socket.settimeout(_seconds_until(deadline))
            self._socket.sendall(request.encode(framed=True, header=True))
        except OSError as error:
            self.close()
            raise self._explain(error) from None

    def receive(self, deadline: float) -> Message:
        try:
            return self._decode(self._read_frame(deadline))
        except LogError:
            raise
        except Exception as error:  # The library's decoders raise whatever bad bytes lead to.
            self.close()
            raise self._explain(error) from None

    def give_up(self) -> LogError:
        """Stop waiting for a response, and return the error to raise."""
        self.close()
        return self._explain(TimeoutError())

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def _call(self, request: Message, deadline: float) -> Message:
        self.send(request, deadline)
        return self.receive(deadline)

    def _greet(self, host: str, settings: KafkaSettings, deadline: float) -> None:
        try:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            if context := tls_context(settings):
                self._socket = context.wrap_socket(self._socket, server_hostname=host.rstrip("."))
            offered = self._call(ApiVersionsRequest(version=2), deadline).api_keys
            versions = {api.api_key: (api.min_version, api.max_version) for api in offered}
            self._versions = BrokerVersionData(api_versions=versions)
            if settings.sasl_mechanism is not None:
                self._authenticate(settings, deadline)
        except (OSError, TypeError) as error:  # The library decodes a null even where none is allowed.
            raise self._explain(error) from None
        except SettingsError as error:  # The files were good at the start, so they may be in mid-rotation.
            raise TransientError(str(error)) from None

    def _authenticate(self, settings: KafkaSettings, deadline: float) -> None:
        name = settings.sasl_mechanism
        handshake = self._call(SaslHandshakeRequest(version=1, mechanism=name), deadline)
        if handshake.error_code:
            offered = ", ".join(handshake.mechanisms) or "no SASL on this port"
            raise AccessError(f"{self._name} does not accept {name}; it offers {offered}")
        mechanism = get_sasl_mechanism(name)(**sasl_options(settings))
        started = time.monotonic()
        while not mechanism.is_done():
            step = self._call(SaslAuthenticateRequest(auth_bytes=mechanism.auth_bytes()), deadline)
            if step.error_code:
                secret = "token" if name == "OAUTHBEARER" else "user name or password"
                raise AccessError(f"{self._name} refused the {secret} ({name})")
            try:
                mechanism.receive(step.auth_bytes)
            except (ValueError, KeyError):
                raise AccessError(f"{self._name} could not prove that it knows the password") from None
        if step.session_lifetime_ms > 0:
            self._renew_at = started + 0.8 * step.session_lifetime_ms / 1000

    def _read_frame(self, deadline: float) -> memoryview:
        prefix = self._read(4, deadline)
        size = int.from_bytes(prefix)
        if prefix[:2] == _TLS_ALERT:
            self.close()
            raise AccessError(f"{self._name} speaks TLS: set kafka.security_protocol to SSL or SASL_SSL")
        if size > _MAX_RESPONSE_BYTES:
            raise ValueError
        return self._read(size, deadline)

    def _read(self, size: int, deadline: float) -> memoryview:
        if len(self._buffer) < size <= _KEPT_BUFFER_BYTES:
            self._buffer = memoryview(bytearray(min(2 * size, _KEPT_BUFFER_BYTES)))
        frame = self._buffer[:size] if size <= len(self._buffer) else memoryview(bytearray(size))
        filled = 0
        while filled < size:
            self._socket.settimeout(_seconds_until(deadline))
            if not (count := self._socket.recv_into(frame[filled:])):
                raise ConnectionResetError
            filled += count
        return frame

    def _decode(self, frame: memoryview) -> Message:
        request_header = self._awaited.popleft()
        response_class = request_header.get_response_class()
        head = io.BytesIO(frame[:1024])
        if response_class.parse_header(head).correlation_id != request_header.correlation_id:
            raise ValueError
        return response_class.decode(frame[head.tell() :])

    def _explain(self, error: Exception) -> AccessError | DisconnectedError:
        if isinstance(error, ssl.SSLCertVerificationError):
            return AccessError(
                f"the certificate of {self._name} is not trusted ({error.verify_message}); "
                "check kafka.ssl_ca_file and the host name"
            )
        reason = error.reason if isinstance(error, ssl.SSLError) else None
        if reason and any(word in reason for word in ("CERTIFICATE", "UNKNOWN_CA", "HANDSHAKE_FAILURE")):
            return AccessError(f"{self._name} refused our TLS ({reason}); check kafka.ssl_certificate_file")
        if isinstance(error, TimeoutError):
            cause = "did not answer in time"
        elif isinstance(error, ConnectionResetError | BrokenPipeError | ssl.SSLError):
            cause = "closed the connection"
        elif isinstance(error, OSError | UnicodeError):
            cause = f"cannot be reached ({getattr(error, 'strerror', error)})"
        else:
            cause = "did not answer as a Kafka broker does"
        failed_at[self._address] = time.monotonic()
        return DisconnectedError(f"{self._name} {cause}")


def readable(channels: Iterable[Channel], timeout_seconds: float) -> list[Channel]:
    """The channels on which a response has begun to arrive, as soon as there is one."""
    with _Selector() as selector:
        for channel in channels:
            selector.register(channel.fileno(), selectors.EVENT_READ, channel)
        return [key.data for key, _ in selector.select(timeout_seconds)]


def _seconds_until(deadline: float) -> float:
    # Never zero: what has arrived already is read even if this process was paused past the deadline.
    return max(deadline - time.monotonic(), 0.01)
