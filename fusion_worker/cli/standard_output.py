"""Data on standard output, which the reader may close at any time."""

import os
import sys

import typer

from fusion_worker.errors import FusionError


def write_line(text: str) -> None:
    write(f"{text}\n".encode())


def write(data: bytes) -> None:
    """Write and flush. If the reader has gone, as `head` does, end the command quietly."""
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python flushes once more at exit, and would report the same failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise typer.Exit from None
        raise FusionError(f"cannot write the output: {error.strerror}") from None
