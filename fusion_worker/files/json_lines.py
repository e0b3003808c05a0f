"""JSON Lines: one ranking message on each line."""

import codecs
import io
from collections.abc import Generator, Iterator, Sequence

import msgspec

from fusion_worker.decode.formats import from_json
from fusion_worker.decode.report import Rejection
from fusion_worker.files.packed import Names, PackedRanking, pack
from fusion_worker.files.reader import Block, Reader
from fusion_worker.versioned import DECODE_ERRORS

MAX_LINE_BYTES = 64 << 20
_BLOCK_BYTES = 1 << 18


_decode_names = msgspec.json.Decoder(Names).decode


class JsonLines(Reader):
    def scan(self) -> Iterator[dict[str, int]]:
        for numbers, lines in self._lines():
            try:
                names: Sequence[Names] = list(map(_decode_names, lines))
            except DECODE_ERRORS:
                numbers, names = self._one_by_one(numbers, lines)
            self.matchers.update([item.matcher for item in names])
            self.matchers.update(*[item.expected for item in names if item.expected])
            yield dict(zip([item.probe for item in names], numbers, strict=True))

    def blocks(self) -> Generator[Block, None, None]:
        for numbers, lines in self._lines():
            try:
                rankings = list(map(self._ranking, lines))
            except Rejection:
                numbers, rankings = self._one_by_one(numbers, lines)
            yield numbers, rankings

    def _ranking(self, line: bytes) -> PackedRanking:
        ranking = from_json(line)
        if ranking.gallery_size is None:
            ranking.gallery_size = self.declared.gallery_size
        return pack(ranking)

    def _one_by_one(
        self, numbers: Sequence[int], lines: list[bytes]
    ) -> tuple[list[int], list[PackedRanking]]:
        """The way for lines that are blank, bad or unusual."""
        kept, rankings = [], []
        for number, raw in zip(numbers, lines, strict=True):
            # Files that were joined with `cat` may have a byte order mark on any line.
            if line := raw.removeprefix(codecs.BOM_UTF8).strip():
                try:
                    rankings.append(self._ranking(line))
                except Rejection as rejection:
                    raise self.source.error(_cause(line, rejection), number) from None
                kept.append(number)
        return kept, rankings

    def _lines(self) -> Iterator[tuple[Sequence[int], list[bytes]]]:
        """Whatever has arrived, so that a slow pipe is not kept waiting for a full block."""
        number, unfinished = 1, bytearray()
        with self.source.open() as stream:
            while (text := stream.read1(_BLOCK_BYTES)) or unfinished:
                end = text.rfind(b"\n") + 1
                if end or not text:
                    whole = b"".join((unfinished, memoryview(text)[:end]))
                    unfinished.clear()
                    lines = whole.splitlines() if b"\r" in whole else io.BytesIO(whole).readlines()
                    yield range(number, number + len(lines)), lines
                    number += len(lines)
                unfinished += text[end:]
                if len(unfinished) > MAX_LINE_BYTES:
                    raise self.source.error(f"the line is longer than {MAX_LINE_BYTES >> 20} MiB", number)


def _cause(line: bytes, rejection: Rejection) -> str:
    if line.startswith(b"[") or line == b"{" or line.endswith(b"},"):
        return "expected one whole JSON object on each line; `jq -c '.[]'` makes that of an array"
    if "truncated" in str(rejection):
        return "the JSON object is cut short; each must be whole on one line"
    try:
        line.decode()
    except UnicodeError:
        return "not UTF-8 text; save it as UTF-8"
    return str(rejection)
