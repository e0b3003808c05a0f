"""A score matrix: a row for each probe and a column for each gallery entry. The file names the matcher."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import msgspec

from fusion_worker.errors import InputError
from fusion_worker.files.numbers import Numbers, is_number
from fusion_worker.files.packed import PackedRanking, pack
from fusion_worker.files.reader import Block, Declared, Reader
from fusion_worker.files.source import Source
from fusion_worker.files.table import DELIMITERS, Head, Table, plain, split
from fusion_worker.messages import Ranking

CORNERS = ("probe", "probeid", "file", "id")
_SUMMARIES = ("total", "totals", "grandtotal", "sum", "average", "mean")


def _filled_width(row: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)


def find_matrix(source: Source, head: Head) -> Table | None:
    """The first delimiter that splits most lines alike, and the first line that is too full for a title."""
    for delimiter in DELIMITERS:
        rows = [(number, split(line, delimiter)) for number, line in head]
        widths = Counter(len(row) for _, row in reversed(rows) if len(row) > 1)
        if 2 * widths.total() <= len(rows) and (len(rows) < 2 or min(len(row) for _, row in rows[-2:]) < 2):
            continue
        usual = widths.most_common(1)[0][0]
        width = max(_filled_width(row) for _, row in rows if len(row) == usual)
        named = [(number, row) for number, row in rows if plain(row[0]).removesuffix("id") == "probe"]
        for number, row in named[:1] + rows:
            comment = row[0].startswith("# ") and plain(row[0]) not in CORNERS
            if not comment and (
                _filled_width(row) >= max(width, 2) or sum(map(bool, row)) > max(2, width / 2)
            ):
                return Table(source, delimiter, row[: _filled_width(row)], number)
    return None


class Matrix(Reader):
    def __init__(self, table: Table, declared: Declared) -> None:
        super().__init__(table.source, declared)
        self._table = table
        self._matcher = table.source.matcher
        self.matchers.add(self._matcher)
        # Left of the probes there may be empty columns, or the row numbers that pandas and R write.
        first = next(index for index, cell in enumerate(table.header) if cell)
        named = [index for index, cell in enumerate(table.header) if plain(cell) in CORNERS]
        self._key = named[0] if named else max(first - 1, 0)
        self._scored = [index >= first and index != self._key for index in range(len(table.header))]
        self._gallery = list(itertools.compress(table.header, self._scored))
        self._check_gallery()
        self._whole_gallery = msgspec.Raw(msgspec.msgpack.encode(self._gallery))  # once, for every full row
        self._gallery_size = declared.gallery_size or len(self._gallery)

    def scan(self) -> Iterator[dict[str, int]]:
        probe, line = "", 0
        for cells in self._table.blocks(self._key):
            probes = cells.column(self._key)
            yield dict(zip(probes, cells.lines, strict=True))
            probe, line = probes[-1], cells.lines[-1]
        self._refuse_summary("row", probe, line)

    def blocks(self) -> Generator[Block, None, None]:
        numbers, width = Numbers(self._table.delimiter), len(self._gallery)
        for cells in self._table.blocks(self._key):
            texts = list(itertools.compress(cells.flat, itertools.cycle(self._scored)))
            scores = numbers.parse(texts, functools.partial(self._bad_cell, cells.lines))
            starts = zip(cells.column(self._key), itertools.count(0, width))
            yield cells.lines, [self._ranking(probe, scores[at : at + width]) for probe, at in starts]

    def _bad_cell(self, lines: Sequence[int], cause: str, index: int) -> InputError:
        row, column = divmod(index, len(self._gallery))
        return self.source.error(
            f"read as a score matrix, column {self._gallery[column]!r:.80}: {cause}", lines[row]
        )

    def _refuse_summary(self, what: str, name: str, line: int) -> None:
        if plain(name) in _SUMMARIES:
            raise self.source.error(f"the last {what}, {name!r}, looks like a summary; remove it", line)

    def _ranking(self, probe: str, scores: list[float]) -> PackedRanking:
        candidates: Any = self._whole_gallery
        if math.isnan(sum(scores)):
            scored = [score == score for score in scores]
            candidates = list(itertools.compress(self._gallery, scored))
            scores = list(itertools.compress(scores, scored))
        # One score throughout is how matchers mark a failure. A few equal hits in a sparse row are not.
        uniform = len(scores) > max(1, len(self._gallery) / 2) and scores.count(scores[0]) == len(scores)
        if uniform or not scores:
            return pack(Ranking(probe, self._matcher, status="failed"))
        return pack(Ranking(probe, self._matcher, candidates, scores, gallery_size=self._gallery_size))

    def _check_gallery(self) -> None:
        corner, line = self._table.header[self._key], self._table.header_line
        if not self._gallery or "" in self._gallery:
            raise self.source.error("read as a score matrix, a column has no gallery id", line)
        self._refuse_summary("column", self._gallery[-1], line)
        if not all(map(is_number, self._gallery)):
            return
        # Gallery ids may be numbers, so the rest of the row has to show that it is a header.
        like_a_probe = plain(corner) not in ("", *CORNERS) and (
            corner[-1].isdigit() or line > 1 or len(set(self._gallery)) < len(self._gallery)
        )
        if like_a_probe or not all(cell.isdigit() for cell in self._gallery):
            raise self.source.error(
                "a score matrix needs a header, `probe` and then the gallery ids, and this row has scores",
                line,
            )
