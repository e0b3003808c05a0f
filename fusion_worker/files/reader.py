"""What every file format provides."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import msgspec

from fusion_worker.files.packed import PackedRanking
from fusion_worker.files.source import Source


class Rows(msgspec.Struct, gc=False, array_like=True):
    """Part of a ranking, from a file with a row for each candidate."""

    probe: str
    matcher: str
    values: list[Any]  # the rows end to end, in a layout that only their reader knows


Content: TypeAlias = PackedRanking | Rows
# Some consecutive records, and the line of each.
Block: TypeAlias = tuple[Sequence[int], Sequence[Content]]


@dataclass(frozen=True)
class Declared:
    """What the user has said about the files."""

    matchers: frozenset[str] = frozenset()
    distances: frozenset[str] = frozenset()
    gallery_size: int | None = None


class Reader:
    """Reads one file. `scan` comes first, except on a pipe that is read only once."""

    def __init__(self, source: Source, declared: Declared) -> None:
        self.source = source
        self.declared = declared
        self.matchers: set[str] = set()  # filled by `scan`

    def scan(self) -> Iterator[dict[str, int]]:
        """A cheap pass. For each stretch of the file: its probes in order, with the last line of each."""
        raise NotImplementedError

    def blocks(self) -> Generator[Block, None, None]:
        raise NotImplementedError

    def assemble(self, rows: Rows, line: int) -> PackedRanking:
        """Make a ranking of all the rows that this file has for one probe and matcher."""
        raise NotImplementedError

    def truth(self) -> dict[str, str | None] | None:
        """Each probe's identity, in a format that records it."""
        return None
