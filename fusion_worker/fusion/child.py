"""A process that runs a plugin for us, so that one which hangs or crashes harms nothing else."""

import contextlib
import faulthandler
import logging
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, Generic, TypeVar

import msgspec

from fusion_worker.errors import FusionError, PluginError, SettingsError

# A first start may have to compile every kernel.
START_SECONDS = 120

_Answer = TypeVar("_Answer")
_encode, _decode = msgspec.msgpack.encode, msgspec.msgpack.decode


class PluginLost(PluginError):
    """The plugin hung or took its process down."""


class Child(Generic[_Answer]):
    """Runs `module`, which calls `serve`. It starts at the first question, and again after it is lost."""

    def __init__(
        self, module: str, what: str, setup: object, answer_type: type[_Answer], hang_seconds: float
    ) -> None:
        self._module, self._what, self._answer_type = module, what, answer_type
        self._setup, self._hang_seconds = _encode((setup, hang_seconds)), hang_seconds
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> _Answer:
        """Returns the answer to the child's own trial question."""
        ours, theirs = socket.socketpair()
        with theirs:
            # -P keeps the working folder off the module path.
            command = [sys.executable, "-P", "-m", self._module, str(theirs.fileno())]
            self._process = subprocess.Popen(command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL)
        self._connection = Connection(ours.detach())
        return self._exchange(self._setup, START_SECONDS)

    def ask(self, question: object) -> _Answer:
        if self._process is None:
            self.start()
        return self._exchange(_encode(question), self._hang_seconds)

    def kill(self) -> None:
        """End the process from any thread. A call under way then raises `PluginLost`."""
        if process := self._process:
            process.kill()

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            process.wait()
            self._connection.close()

    def _exchange(self, message: bytes, seconds: float) -> _Answer:
        try:
            self._connection.send_bytes(message)
            if not self._connection.poll(seconds):
                self.close()
                raise PluginLost(f"{self._what} gave no answer in {seconds:g} s")
            refusal, answer = _decode(self._connection.recv_bytes(), type=tuple[str, msgspec.Raw])
        except (OSError, EOFError):
            self.close()
            raise PluginLost(f"{self._what}'s process ended") from None
        if refusal:
            self.close()
            raise SettingsError(refusal)
        return _decode(answer, type=self._answer_type)


def serve(
    setup_type: Any, question_type: Any, prepare: Callable[[Any], tuple[Callable[[Any], object], object]]
) -> None:
    """The child's main function. `prepare` takes the setup, and returns what answers and a trial question."""
    # The parent decides when this process ends, and has already named any broken plugin.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    logging.disable(logging.WARNING)
    connection = Connection(int(sys.argv[1]))
    with contextlib.suppress(EOFError, ConnectionError), open(os.devnull, "w") as nowhere:
        setup, hang_seconds = _decode(connection.recv_bytes(), type=tuple[setup_type, float])
        # Should the parent be killed, a hung plugin must not spin on for ever.
        faulthandler.dump_traceback_later(START_SECONDS + 5, exit=True, file=nowhere)
        try:
            answer_to, question = prepare(setup)
        except FusionError as error:
            connection.send_bytes(_encode((str(error), None)))
            return
        while True:
            answer = answer_to(question)
            faulthandler.cancel_dump_traceback_later()
            connection.send_bytes(_encode(("", answer)))
            question = _decode(connection.recv_bytes(), type=question_type)
            faulthandler.dump_traceback_later(hang_seconds + 5, exit=True, file=nowhere)
