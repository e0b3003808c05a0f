"""What a join cannot hold in memory, in a private temporary database.

SQLite keeps such a database in memory while it is small, and then in a file that has no name.
"""

import contextlib
import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import msgspec

from fusion_worker.errors import FusionError
from fusion_worker.files.packed import PackedRanking
from fusion_worker.files.reader import Content, Rows

# A ranking or part of one, after a number that says where in the input it was.
Record: TypeAlias = tuple[int, Content]

_encode = msgspec.msgpack.Encoder().encode
# msgspec cannot decode a union of untagged structs, so each kind has a field of its own.
_Spooled: TypeAlias = tuple[int, PackedRanking | None, Rows | None]
_decode = msgspec.msgpack.Decoder(list[_Spooled]).decode


class Scratch:
    def __init__(self, schema: str) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.executescript(
            f"PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA cache_size = -8000; {schema}"
        )

    def write(self, statement: str, rows: Iterable[Sequence[Any]] = ((),)) -> None:
        with _explained():
            self._database.executemany(statement, rows)

    def read(self, query: str, values: Sequence[Any] = ()) -> Iterator[Any]:
        with _explained():
            cursor = self._database.execute(query, values)
            while rows := cursor.fetchmany(256):
                yield from rows


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise FusionError(f"cannot use temporary space: {error}; set TMPDIR to a folder with room") from None


class Spool:
    """Records that wait on disk for the rest of their probe."""

    def __init__(self) -> None:
        self._scratch = Scratch(
            "CREATE TABLE spool (probe TEXT, records BLOB); CREATE INDEX by_probe ON spool (probe)"
        )

    def add(self, records: Iterable[Record]) -> None:
        by_probe: dict[str, list[_Spooled]] = {}
        for place, item in records:
            spooled = (place, None, item) if isinstance(item, Rows) else (place, item, None)
            by_probe.setdefault(item.probe, []).append(spooled)
        self._scratch.write(
            "INSERT INTO spool VALUES (?, ?)", zip(by_probe, map(_encode, by_probe.values()), strict=True)
        )

    def records(self, probe: str) -> list[Record]:
        rows = self._scratch.read("SELECT records FROM spool WHERE probe = ?", [probe])
        return [(place, whole or part) for (blob,) in rows for place, whole, part in _decode(blob)]  # type: ignore[misc]

    def probes(self) -> Iterator[str]:
        """In the order in which they were first added."""
        query = "SELECT probe FROM spool GROUP BY probe ORDER BY min(rowid)"
        return (probe for (probe,) in self._scratch.read(query))
