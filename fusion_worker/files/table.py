"""Delimited text as people save it: any common delimiter, a title above the header, blank rows."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from fusion_worker.files.source import Source

# None is any run of white space, with no quoting.
DELIMITERS = ("\t", ";", ",", "|", None)
# What SQL, R, pandas and spreadsheets write for an empty cell.
EMPTY_CELLS = frozenset(["", "NULL", "null", "\\N", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "None"])
_HEAD_LINES = 60
_HEAD_CHARACTERS = 1 << 24
_MOST_NAMED_COLUMNS = 200
_BLOCK_CHARACTERS = 1 << 16
_BOM = "\ufeff"  # inside a file that was joined with `cat`
_ROW_END = "\0"

Head: TypeAlias = list[tuple[int, str]]


def read_head(source: Source) -> Head:
    """The first lines that hold anything, with their numbers."""
    head: Head = []
    characters = 0
    with source.open_text() as text:
        for number, line in enumerate(text, 1):
            if "\0" in line:
                raise UnicodeError
            if line.strip(' \t\n,;|"'):
                head.append((number, line))
                characters += len(line)
            if len(head) == _HEAD_LINES or (len(head) > 3 and characters > _HEAD_CHARACTERS):
                break
    return head


def split(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.split()
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:  # one huge cell, so this is not the delimiter
        return [line]


def plain(name: str) -> str:
    """A column's name without letter case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name).lower()


class Cells(NamedTuple):
    """Some rows of one width, end to end, and the line that each starts on."""

    lines: Sequence[int]
    flat: list[str]
    width: int

    def column(self, index: int) -> list[str]:
        return self.flat[index :: self.width]


@dataclass(frozen=True)
class Table:
    source: Source
    delimiter: str | None
    header: list[str]
    header_line: int  # 0 in a format that has no header
    # Rows may have more cells than the header, as TREC allows.
    open_ended: bool = False

    def columns(self, names: Mapping[str, Iterable[str]]) -> dict[str, int]:
        """Where each role's column is, if it has one. A role's own name goes before its other names."""
        header = self._plain_header
        found = {}
        for role, others in names.items():
            wanted = {plain(role)} if plain(role) in header else set(map(plain, others))
            indices = [index for index, name in enumerate(header) if name in wanted]
            if len(indices) > 1:
                both = " and ".join(repr(self.header[index]) for index in indices)
                cause = f"the columns {both} could each be the {role}; name just one of them {role!r}"
                raise self.source.error(cause, self.header_line)
            if indices:
                found[role] = indices[0]
        return found

    def blocks(self, key: int) -> Iterator[Cells]:
        """The rows that hold data, each as wide as the header and with a probe in column `key`."""
        with self.source.open_text() as text:
            for _ in range(self.header_line):
                text.readline()
            first = self.header_line + 1
            while block := text.read(_BLOCK_CHARACTERS):
                block += text.readline()
                end = first + block.count("\n") + (not block.endswith("\n"))
                cells = self._split_at_once(block, end - first, key)
                if cells is not None:
                    yield Cells(range(first, end), cells, len(self.header))
                    first = end
                    continue
                numbers, cells = [], []
                # A quoted cell may run on into lines that are not yet read.
                lines = itertools.chain(io.StringIO(block), iter(text.readline, ""))
                for row, after in self._rows(lines, first):
                    if self.mend(row, key, first):
                        numbers.append(first)
                        cells += row
                    first = after
                    if first >= end:
                        break
                if numbers:
                    yield Cells(numbers, cells, len(self.header))

    @cached_property
    def _plain_header(self) -> list[str]:
        return [plain(cell) for cell in self.header]

    def _split_at_once(self, text: str, count: int, key: int) -> list[str] | None:
        """The cells of `count` lines, unless one of them needs a closer look."""
        if '"' in text or _ROW_END in text or _BOM in text or ("#" in text and "\n#" in f"\n{text}"):
            return None
        width, gap = len(self.header), self.delimiter or " "
        cells = text.replace("\n", gap + _ROW_END + gap).removesuffix(gap).split(self.delimiter)
        if len(cells) != count * (width + 1) or cells[width :: width + 1].count(_ROW_END) != count:
            return None
        del cells[width :: width + 1]
        if self.delimiter and (" " in text or not text.isascii() or (gap != "\t" and "\t" in text)):
            cells = list(map(str.strip, cells))
        probes = cells[key::width]
        return None if not all(probes) or self.header[key] in probes else cells

    def _rows(self, lines: Iterable[str], first: int) -> Iterator[tuple[list[str], int]]:
        """Each row, and the number of the line after it."""
        if self.delimiter is None:
            yield from zip(map(str.split, lines), itertools.count(first + 1))
            return
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        line = first
        try:
            for row in reader:
                line = first + reader.line_num
                yield row, line
        except csv.Error as error:
            raise self.source.error(f"a quote is misplaced or never closed ({error})", line) from None

    def mend(self, row: list[str], key: int, line: int) -> bool:
        """Fit a row to the header. False if it holds no data."""
        if row:
            row[0] = row[0].removeprefix(_BOM)
        row[:] = map(str.strip, row)
        width = len(self.header)
        if len(row) == width and row[key] not in ("", self.header[key]) and "#" not in row[0]:
            return True
        if not any(row) or (self.header_line and list(map(plain, row))[:width] == self._plain_header):
            return False
        if row[0].startswith("#") and (self.delimiter is None or len(row) == 1):
            return False
        too_long = any(row[width:]) and not self.open_ended
        if too_long or any(self.header[len(row) :]):
            expected = f"the header has {width}" if self.header_line else f"expected {' '.join(self.header)}"
            hint = "; a decimal comma needs quotes or another delimiter" * (
                too_long and self.delimiter == ","
            )
            raise self.source.error(f"the row has {len(row)} cells, and {expected}{hint}", line)
        row[:] = row[:width] + [""] * (width - len(row))
        if self.header_line and row[key] and row[key] == self.header[key]:
            raise self.source.error("this is a second header, with other columns; keep the files apart", line)
        if not row[key]:
            raise self.source.error("the probe is empty", line)
        return True


def possible_tables(source: Source, head: Head) -> Iterator[Table]:
    """Each of the first lines, taken as a header with each delimiter. Spaces come last."""
    for delimiters in (DELIMITERS[:-1], DELIMITERS[-1:]):
        for (number, line), delimiter in itertools.product(head, delimiters):
            header = split(line.removeprefix("#"), delimiter) if (delimiter or "") in line else []
            # Divided by spaces, a title that mentions the columns must not pass for the header.
            divides_rows = delimiter or len(head[-1][1].split()) >= len(header) - 1
            if 1 < len(header) <= _MOST_NAMED_COLUMNS and divides_rows:
                yield Table(source, delimiter, header, number)
