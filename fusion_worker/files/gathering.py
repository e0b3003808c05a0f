"""Brings each probe's records together, from any number of files in any order, in bounded memory.

A first pass notes the last line that each probe has in each file. The second takes the probes in turn, and
reads each file just that far, so files that list the probes in a like order are read side by side.
"""

from collections.abc import Generator, Iterator, Sequence
from operator import itemgetter

from fusion_worker.files import joining
from fusion_worker.files.joining import RECORD_OVERHEAD_BYTES, Placed
from fusion_worker.files.reader import Block, Content, Reader, Rows
from fusion_worker.files.scratch import Record, Scratch, Spool

# A place is a file's number times this, plus a line.
LINES_PER_FILE = 1 << 40
_VALUE_BYTES = 65
_SEEN_PROBE_BYTES = 400
_place = itemgetter(0)


class Census:
    """The first pass."""

    def __init__(self, readers: Sequence[Reader]) -> None:
        self._readers = readers
        self._scratch = Scratch(
            "CREATE TABLE seen (probe TEXT, place); CREATE TABLE plan (probe TEXT, places)"
        )
        self._last_lines = [0] * len(readers)
        for file, reader in enumerate(readers):
            for last_lines in _in_long_stretches(reader.scan()):
                statement = f"INSERT INTO seen VALUES (?, ? + {file * LINES_PER_FILE})"
                self._scratch.write(statement, last_lines.items())
                self._last_lines[file] = max(last_lines.values())
        self._scratch.write(
            "INSERT INTO plan SELECT probe, group_concat(place) FROM seen GROUP BY probe ORDER BY min(rowid)"
        )
        [(self.probe_count,)] = self._scratch.read("SELECT count(*) FROM plan")

    def gather(self) -> Iterator[list[Placed]]:
        """The rankings of each probe, with the probes in the order of their first appearance."""
        files = [
            _Position(reader, last) for reader, last in zip(self._readers, self._last_lines, strict=True)
        ]
        held = _Held()
        for probe, places in self._scratch.read("SELECT probe, places FROM plan ORDER BY rowid"):
            for place in places.split(","):
                file, line = divmod(int(place), LINES_PER_FILE)
                while files[file].line < line:
                    held.add(file * LINES_PER_FILE, files[file].advance())
            records = held.take(probe)
            if not records:
                raise files[file].changed()
            # The order in which files were read must not decide which of two records counts as the first.
            records.sort(key=_place)
            yield self._assembled(records) if held.has_rows else records  # type: ignore[misc]

    def _assembled(self, records: list[Record]) -> list[Placed]:
        merged: list[Record] = []
        for place, item in records:
            _put(merged, place, item)
        whole = []
        for place, item in merged:
            file, line = divmod(place, LINES_PER_FILE)
            whole.append(
                (place, self._readers[file].assemble(item, line) if isinstance(item, Rows) else item)
            )
        return whole


def _in_long_stretches(scan: Iterator[dict[str, int]]) -> Iterator[dict[str, int]]:
    """A probe whose rows are scattered would otherwise be noted once for each of them."""
    stretch: dict[str, int] = {}
    for last_lines in scan:
        stretch |= last_lines
        if len(stretch) * _SEEN_PROBE_BYTES > joining.MAX_HELD_BYTES:
            yield stretch
            stretch = {}
    if stretch:
        yield stretch


def _put(records: list[Record], place: int, item: Content) -> None:
    """Add a record to those of its probe. Rows join those that their file already has for the matcher."""
    if isinstance(item, Rows):
        for other_place, other in records:
            if other.matcher == item.matcher and other_place // LINES_PER_FILE == place // LINES_PER_FILE:
                other.values += item.values  # type: ignore[union-attr]
                return
    records.append((place, item))


class _Position:
    """How far a file has been read. It is open only from its first line to its last."""

    def __init__(self, reader: Reader, last_line: int) -> None:
        self.line = 0
        self._reader = reader
        self._last_line = last_line
        self._blocks: Generator[Block, None, None] = reader.blocks()

    def advance(self) -> Block:
        block = next(self._blocks, None)
        if block is None:
            raise self.changed()
        if block[0]:
            self.line = block[0][-1]
        if self.line >= self._last_line:
            self._blocks.close()
        return block

    def changed(self) -> Exception:
        return self._reader.source.error("the file changed while it was being read")


class _Held:
    """Records that were read before their probe's turn."""

    def __init__(self) -> None:
        self.has_rows = False
        self._records: dict[str, list[Record]] = {}
        self._spool: Spool | None = None
        self._added_bytes = 0

    def add(self, first_place: int, block: Block) -> None:
        lines, contents = block
        if not contents:
            return
        self.has_rows |= isinstance(contents[0], Rows)
        # Weighing everything held is slow, so it waits until enough has come in to matter.
        if self._added_bytes > joining.MAX_HELD_BYTES // 2:
            self._added_bytes = 0
            self._spill_if_large()
        self._added_bytes += _weight(contents)
        records = self._records
        for line, item in zip(lines, contents, strict=True):
            if item.probe not in records:
                records[item.probe] = [(first_place + line, item)]
            elif self.has_rows:
                _put(records[item.probe], first_place + line, item)
            else:
                records[item.probe].append((first_place + line, item))

    def take(self, probe: str) -> list[Record]:
        records = self._records.pop(probe, [])
        return records if self._spool is None else self._spool.records(probe) + records

    def _spill_if_large(self) -> None:
        records = [record for of_probe in self._records.values() for record in of_probe]
        if _weight([item for _, item in records]) > joining.MAX_HELD_BYTES // 2:
            self._spool = self._spool or Spool()
            self._spool.add(records)
            self._records.clear()


def _weight(contents: Sequence[Content]) -> int:
    return RECORD_OVERHEAD_BYTES * len(contents) + sum(
        [
            _VALUE_BYTES * len(item.values) if isinstance(item, Rows) else len(item.message)
            for item in contents
        ]
    )
