"""A connection to a broker on loopback whose greeting, login and answers are mutated."""

import contextlib
import queue
import socket
import struct
import threading
import time

from kafka.protocol.consumer import FetchRequest, FetchResponse
from kafka.protocol.metadata import ApiVersionsResponse, MetadataRequest, MetadataResponse
from kafka.protocol.producer import InitProducerIdRequest, InitProducerIdResponse
from kafka.protocol.sasl import SaslAuthenticateResponse, SaslHandshakeResponse

from fusion_worker.log.connection import KafkaSettings
from fusion_worker.log.interface import LogError
from fusion_worker.log.kafka_python.channel import Channel, failed_at
from tests.fuzzing.mutation import mutated

LENGTHS = [struct.pack(">i", size) for size in (-1, -2, -20, 0, 1, 2**31 - 1, -(2**31))]
TOKENS = [
    *LENGTHS,
    b"\xff\xff",
    b"\xff\xf0",
    b"\x7f\xff",
    b"\x15\x03",
    b"\x00",
    b"\x80" * 6,
    b"\xff" * 10 + b"\x01",
]
PLAIN = KafkaSettings(security_protocol="PLAINTEXT")
LOGINS = [
    KafkaSettings(
        security_protocol="SASL_PLAINTEXT", sasl_mechanism=name, sasl_username="u", sasl_password="p"
    )
    for name in ("PLAIN", "SCRAM-SHA-256")
]


def exchanges(choice):
    records = choice.randbytes(choice.choice([0, 50, 50, 9000]))
    partition = (0, 0, 9, 9, 0, [(1, 2)], -1, records)
    topic = MetadataResponse.MetadataResponseTopic(name="t", partitions=[(0, 0, 1, 1, [1], [1], [])])
    return [
        (
            FetchRequest(topics=[], forgotten_topics_data=[], version=11),
            FetchResponse(responses=[("topic", [partition] * 2)], version=11),
        ),
        (
            MetadataRequest(topics=[], version=8),
            MetadataResponse(
                brokers=[(1, "host", 1, None)],
                topics=[topic],
                version=8,
            ),
        ),
        (
            InitProducerIdRequest(transactional_id="t", transaction_timeout_ms=1, version=4),
            InitProducerIdResponse(producer_id=7, version=4),
        ),
    ]


def _serve(listener, scripts):
    while (pieces := scripts.get()) is not None:
        with listener.accept()[0] as connection, contextlib.suppress(OSError):
            # A reset at the end leaves no port waiting, or a long run would use them all up.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for piece in pieces:
                connection.sendall(piece)
            connection.shutdown(socket.SHUT_WR)
            while connection.recv(65536):
                pass


def one_case(choice, address, scripts):
    settings, asked = choice.choice([PLAIN, PLAIN, *LOGINS]), choice.choices(exchanges(choice), k=2)
    answers = [ApiVersionsResponse(api_keys=[(key, 0, 12) for key in (1, 3, 17, 22, 36)], version=2)]
    if settings is not PLAIN:
        proof = b"" if settings is LOGINS[0] else b"r=x,s=c2FsdA==,i=4096"
        answers += [SaslHandshakeResponse(mechanisms=["PLAIN"], version=1)]
        answers += [SaslAuthenticateResponse(auth_bytes=proof, session_lifetime_ms=5, version=2)]
    answers += [answer for _, answer in asked]
    bodies = []
    for number, answer in enumerate(answers, 1):
        answer.with_header(correlation_id=number)
        bodies.append(bytes(answer.encode(header=True)))
    sent, damaged = list(bodies), choice.randrange(len(bodies))
    sent[damaged] = mutated(choice, sent[damaged], TOKENS)
    whole = b"".join(struct.pack(">i", len(body)) + body for body in sent)
    stream = mutated(choice, whole, TOKENS, (0, 0, 0, 1))
    cut = choice.randrange(len(stream) + 1)
    scripts.put([stream[:cut], stream[cut:]])

    deadline, channel = time.monotonic() + 30, None
    try:
        channel = Channel(address, settings, deadline)
        for place, (request, _) in enumerate(asked, len(bodies) - len(asked)):
            request.API_VERSION = answers[place].API_VERSION
            channel.send(request, deadline)
            received = channel.receive(deadline)
            if stream == whole and place != damaged:
                # Nothing of a damaged neighbour, or of what the buffer held before, may show in it.
                alone = type(received).decode(bodies[place], request.API_VERSION, header=True)
                assert received == alone, stream
    except LogError:
        assert sent != bodies or stream != whole or settings is LOGINS[1], stream
        assert channel is None or channel.fileno() < 0, stream
        return False
    finally:
        assert time.monotonic() < deadline, stream
        if channel:
            channel.close()
    return True


@contextlib.contextmanager
def scripted_broker():
    """Its address, and a queue that takes the pieces to send on each new connection."""
    scripts = queue.SimpleQueue()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=_serve, args=(listener, scripts), daemon=True).start()
        try:
            yield listener.getsockname(), scripts
        finally:
            scripts.put(None)
            failed_at.pop(listener.getsockname(), None)


def cases(choice):
    with scripted_broker() as (address, scripts):
        while True:
            yield one_case(choice, address, scripts)
