"""Candidate lists of NIST's FRTE 1:N evaluation."""

from typing import ClassVar

from fusion_worker.files.long import Long
from fusion_worker.files.reader import Declared
from fusion_worker.files.table import Cells, Table


class _FrteTable(Table):
    def mend(self, row: list[str], key: int, line: int) -> bool:
        # NIST's driver writes an unassigned row's empty templateId as nothing between two spaces.
        if self.delimiter is None and len(row) == len(self.header) - 1:
            columns = self.columns(Frte.COLUMNS)
            filled = [*row[: columns["candidate"]], "", *row[columns["candidate"] :]]
            if filled[columns["isAssigned"]] == "0":
                row[:] = filled
        return super().mend(row, key, line)


class Frte(Long):
    """A search that failed has a return code other than 0. Unassigned rows only pad a list."""

    COLUMNS: ClassVar[dict[str, tuple[str, ...]]] = {
        "probe": ("searchId",),
        "rank": ("candidateRank",),
        "searchRetCode": (),
        "isAssigned": (),
        "candidate": ("templateId",),
        "score": ("similarityScore",),
    }

    def __init__(self, table: Table, declared: Declared) -> None:
        super().__init__(_FrteTable(table.source, table.delimiter, table.header, table.header_line), declared)
        self.columns["status"] = self.columns["searchRetCode"]

    @classmethod
    def fits(cls, table: Table) -> bool:
        return len(table.columns(cls.COLUMNS)) == len(cls.COLUMNS)

    def column(self, cells: Cells, role: str) -> list[str]:
        column = super().column(cells, role)
        if role == "status":
            return ["ok" if code == "0" else "failed" for code in column]
        if role in ("candidate", "score") and set(flags := super().column(cells, "isAssigned")) != {"1"}:
            pairs = zip(column, flags, strict=True)
            return ["" if assigned.lower() in ("0", "false") else cell for cell, assigned in pairs]
        return column
