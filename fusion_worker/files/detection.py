"""Tells a file's format from its content."""

import codecs
import re

from fusion_worker.files.bob import BOB_HEADERS, Bob
from fusion_worker.files.frte import Frte
from fusion_worker.files.json_lines import JsonLines
from fusion_worker.files.long import Long, Trec
from fusion_worker.files.matrix import CORNERS, Matrix, find_matrix
from fusion_worker.files.numbers import is_number
from fusion_worker.files.reader import Declared, Reader
from fusion_worker.files.source import Source
from fusion_worker.files.table import Head, Table, plain, possible_tables, read_head
from fusion_worker.files.truth import TRUTH_COLUMNS

_JSON_START = re.compile(rb"\s*(\{|\[\s*[{\]]|\[\s*$)")
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_FORMATS = "JSON Lines, a score matrix, long CSV, an FRTE candidate list, Bob scores or a TREC run"


def reader_for(source: Source, declared: Declared) -> Reader:
    start = source.peek().removeprefix(codecs.BOM_UTF8)
    if not _JSON_START.match(start):
        source.keep()
        head = read_head(source)
        named_json = source.name.suffix.lower() in _JSON_SUFFIXES
        if head and not named_json and not head[0][1].lstrip().startswith("{"):
            return _table_reader(source, declared, head)
        if not head and not named_json and source.path != "-":
            raise source.error("the file is empty")
    if source.given_matcher:
        raise source.error("JSON Lines name their own matchers, so NAME=PATH does not apply")
    return JsonLines(source, declared)


def _table_reader(source: Source, declared: Declared, head: Head) -> Reader:
    for table in possible_tables(source, head):
        for kind in (Frte, Bob, Long):
            if kind.fits(table):
                return kind(table, declared)
    if reader := _headerless_reader(source, declared, head):
        return reader
    matrix = find_matrix(source, head)
    if matrix is None:
        raise source.error(f"the format is none of {_FORMATS}", head[0][0])
    _refuse_named_columns(matrix)
    return Matrix(matrix, declared)


def _headerless_reader(source: Source, declared: Declared, head: Head) -> Reader | None:
    rows = [line.split() for _, line in head if not line.lstrip().startswith("#")]
    if not rows or any(cell.endswith((",", ";", "|")) for cell in rows[0]):
        return None
    first = rows[0]
    # The header of a matrix may look like either, if its gallery ids are numbers and tabs divide them.
    if plain(first[0]) in CORNERS or head[0][1].startswith("\t") or any(map(_only_scores, rows)):
        return None
    if len(first) >= len(Trec.HEADER) and is_number(first[4]) and _is_iteration(first[1], rows):
        if first[5] not in declared.matchers and source.name.stem in declared.matchers:
            source.given_matcher = source.matcher
        return Trec(Table(source, None, Trec.HEADER, 0, open_ended=True), declared)
    alike = 2 * sum(len(row) == len(first) for row in rows) >= len(rows)  # or the first is a title
    if len(first) in BOB_HEADERS and is_number(first[-1]) and alike:
        return Bob(Table(source, None, BOB_HEADERS[len(first)], 0), declared)
    return None


def _only_scores(row: list[str]) -> bool:
    return all(map(is_number, row[1:])) and len(row) > 2 and not (row[1].isdigit() and row[2].isdigit())


def _is_iteration(cell: str, rows: list[list[str]]) -> bool:
    """TREC's second column is Q0 by custom, and in any case the same in every row."""
    return cell.upper() == "Q0" or all(row[1:2] == [cell] for row in rows)


def _refuse_named_columns(table: Table) -> None:
    """A long file that lacks a column would otherwise pass for a matrix, with `score` as a person."""
    if len(table.columns(TRUTH_COLUMNS)) == 2 and "score" not in table.columns(Long.COLUMNS):
        raise table.source.error("this is a truth file, and holds no rankings", table.header_line)
    found = table.columns(Long.COLUMNS)
    if any(index > 0 for role, index in found.items() if role != "probe"):
        missing = [role for role in ("probe", "candidate") if role not in found]
        missing += [] if "score" in found or "rank" in found else ["score or rank"]
        cause = f"the header {', '.join(table.header):.200} has no column {' and no column '.join(missing)}"
        raise table.source.error(cause, table.header_line)
