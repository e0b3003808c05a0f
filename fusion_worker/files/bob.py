"""Score files of Idiap's Bob, which also say who each probe is."""

from collections.abc import Iterator
from typing import ClassVar

from fusion_worker.files.long import Long
from fusion_worker.files.reader import Declared
from fusion_worker.files.rows import Columns
from fusion_worker.files.table import Cells, Table

BOB_HEADERS = {
    4: ["claimed_id", "real_id", "test_label", "score"],
    5: ["claimed_id", "model_label", "real_id", "test_label", "score"],
}


class Bob(Long):
    COLUMNS: ClassVar[dict[str, tuple[str, ...]]] = {
        "probe_key": ("test_label", "probe_template_id", "probe_reference_id", "key"),
        "candidate": ("claimed_id", "bio_ref_subject_id"),
        "real_id": ("probe_subject_id",),
        "score": (),
    }

    def __init__(self, table: Table, declared: Declared) -> None:
        super().__init__(table, declared)
        if "probe_key" not in self.columns:
            cause = (
                "a Bob score file needs the column probe_key or probe_template_id to tell its probes apart"
            )
            raise self.source.error(cause, table.header_line)
        self.columns["probe"] = self.columns["probe_key"]
        self._gallery: set[str] = set()
        self._people: set[str] = set()

    @classmethod
    def fits(cls, table: Table) -> bool:
        return {"candidate", "real_id", "score"} <= table.columns(cls.COLUMNS).keys()

    def scan(self) -> Iterator[dict[str, int]]:
        yield from super().scan()
        # Any four columns without a header look like Bob's, so there has to be some sign that they are.
        if not self.table.header_line and self._gallery.isdisjoint(self._people):
            raise self.source.error(
                f"read as Bob scores ({' '.join(self.table.header)}), it has no real_id that is also a "
                "claimed_id; give the file a header that names its columns"
            )

    def survey(self, cells: Cells) -> None:
        self._people.update(self.column(cells, "real_id"))
        self._gallery.update(self.column(cells, "candidate"))

    def gallery_size(self, columns: Columns) -> int | None:
        """Only a probe that was compared with everyone shows how large the gallery is."""
        count = len(columns.candidate)
        whole = count >= len(self._gallery) and self._gallery.issubset(columns.candidate)
        return self.declared.gallery_size or (count if whole else None)

    def truth(self) -> dict[str, str | None]:
        identities: dict[str, str] = {}
        for cells in self.table.blocks(self.columns["probe"]):
            probes, people = self.column(cells, "probe"), self.column(cells, "real_id")
            for line, probe, real in zip(cells.lines, probes, people, strict=True):
                if identities.setdefault(probe, real) != real:
                    cause = f"probe {probe!r} is {real!r} here, but {identities[probe]!r} on an earlier line"
                    raise self.source.error(cause, line)
        return {probe: real if real in self._gallery else None for probe, real in identities.items()}
