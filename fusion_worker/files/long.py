"""Files with a row for each candidate: long CSV, TREC runs, and the base of FRTE's and Bob's readers.

A ranking's rows may lie anywhere in the file, so blocks hold parts, and `assemble` finishes them.
"""

import functools
import operator
from collections.abc import Generator, Iterator, Sequence
from itertools import compress, count, pairwise
from typing import Any, ClassVar

from fusion_worker.errors import InputError
from fusion_worker.files.numbers import Numbers
from fusion_worker.files.packed import PackedRanking, pack
from fusion_worker.files.reader import Block, Declared, Reader, Rows
from fusion_worker.files.rows import Columns, ranking_of
from fusion_worker.files.table import Cells, Table, plain


class Long(Reader):
    COLUMNS: ClassVar[dict[str, tuple[str, ...]]] = {
        "probe": ("probe_id", "search_id", "query", "query_id", "qid"),
        "matcher": ("matcher_id", "matcher_name", "algorithm", "system", "engine", "vendor", "modality"),
        "candidate": ("candidate_id", "gallery_id", "reference_id", "subject_id", "person_id", "identity"),
        "score": ("similarity", "similarity_score", "match_score", "distance"),
        "rank": ("candidate_rank", "position"),
        "status": (),
        "gallery_size": (),
    }

    def __init__(self, table: Table, declared: Declared) -> None:
        super().__init__(table.source, declared)
        self.table = table
        self.columns = table.columns(self.COLUMNS)
        if self.source.given_matcher:
            self.columns.pop("matcher", None)
        if "matcher" not in self.columns:
            self.matchers.add(self.source.matcher)
        self._distances = "score" in self.columns and plain(table.header[self.columns["score"]]) == "distance"

    @classmethod
    def fits(cls, table: Table) -> bool:
        found = table.columns(cls.COLUMNS)
        return "probe" in found and "candidate" in found and ("score" in found or "rank" in found)

    def scan(self) -> Iterator[dict[str, int]]:
        for cells in self.table.blocks(self.columns["probe"]):
            self.survey(cells)
            yield dict(zip(self.column(cells, "probe"), cells.lines, strict=True))

    def survey(self, cells: Cells) -> None:
        """Learn from the first pass what the second needs."""
        if "matcher" in self.columns:
            self.matchers.update(self.column(cells, "matcher"))

    def blocks(self) -> Generator[Block, None, None]:
        numbers = {role: Numbers(self.table.delimiter) for role in ("score", "rank", "gallery_size")}
        width = len(self._carried_roles)
        for cells in self.table.blocks(self.columns["probe"]):
            lines = cells.lines
            values: list[Any] = [None] * (width * len(lines))
            for at, role in enumerate(self._carried_roles):
                column = self.column(cells, role)
                error = functools.partial(self._bad_cell, role, lines)
                values[at::width] = numbers[role].parse(column, error) if role in numbers else column
            probes = self.column(cells, "probe")
            named = "matcher" in self.columns
            matchers = self.column(cells, "matcher") if named else [self.source.matcher] * len(lines)
            ends = sorted({*_changes(probes), *_changes(matchers), len(lines)})
            parts = [
                Rows(probes[start], matchers[start], values[start * width : end * width])
                for start, end in pairwise([0, *ends])
            ]
            yield [lines[end - 1] for end in ends], parts

    def column(self, cells: Cells, role: str) -> list[str]:
        return cells.column(self.columns[role])

    def gallery_size(self, columns: Columns) -> int | None:
        sizes = {size for size in columns.gallery_size if size == size}
        if len(sizes) > 1 or not all(size.is_integer() for size in sizes):
            raise InputError("`gallery_size` must be one whole number in all its rows")
        return int(sizes.pop()) if sizes else self.declared.gallery_size

    def assemble(self, rows: Rows, line: int) -> PackedRanking:
        roles, distance = self._carried_roles, rows.matcher in self.declared.distances
        columns = Columns(**{role: rows.values[at :: len(roles)] for at, role in enumerate(roles)})
        try:
            if self._distances and not distance:
                raise InputError(f"the column holds distances; say so with --distance {rows.matcher}")
            ranking = ranking_of(rows.probe, rows.matcher, columns, distance)
            if ranking.status is None:
                ranking.gallery_size = self.gallery_size(columns)
            return pack(ranking)
        except InputError as cause:
            where = f"probe {rows.probe!r:.80}, matcher {rows.matcher!r:.80}"
            raise self.source.error(f"{where}: {cause}", line) from None

    @functools.cached_property
    def _carried_roles(self) -> list[str]:
        """The columns that make up a row of `Rows.values`."""
        return [role for role in Columns._fields if role in self.columns]

    def _bad_cell(self, role: str, lines: Sequence[int], cause: str, index: int) -> InputError:
        return self.source.error(f"column {self.table.header[self.columns[role]]!r}: {cause}", lines[index])


def _changes(column: list[str]) -> Iterator[int]:
    """The rows that differ from the one before."""
    return compress(count(1), map(operator.ne, column, column[1:]))


class Trec(Long):
    """The run's name is the matcher. As in trec_eval, the rank column is ignored."""

    HEADER: ClassVar[list[str]] = ["qid", "iter", "docno", "rank", "sim", "run_id"]
    COLUMNS: ClassVar[dict[str, tuple[str, ...]]] = {
        "probe": ("qid",),
        "candidate": ("docno",),
        "score": ("sim",),
        "matcher": ("run_id",),
    }
