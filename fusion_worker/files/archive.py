"""Files of any supported format, as joined probes."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain

from fusion_worker.align.aligner import Aligner, small_groups
from fusion_worker.align.batch import Batch
from fusion_worker.decode.report import Report
from fusion_worker.errors import InputError, SettingsError
from fusion_worker.files.detection import reader_for
from fusion_worker.files.gathering import LINES_PER_FILE, Census
from fusion_worker.files.joining import Joiner, Placed
from fusion_worker.files.reader import Declared
from fusion_worker.files.source import PathLike, Source
from fusion_worker.join.probe import Probe
from fusion_worker.matchers import Matchers

_MAX_GALLERY_SIZE = 2**48


class Archive:
    """Opening it makes a first pass over the files, which finds the matchers unless they are given.

    `gallery_size` is for rankings that state none. With `once`, the caller promises to read only once,
    so a pipe of JSON Lines whose matchers are given is streamed, and not copied first.
    """

    def __init__(
        self,
        paths: PathLike | Iterable[PathLike],
        *,
        matchers: Iterable[str] | None = None,
        distances: Iterable[str] = (),
        gallery_size: int | None = None,
        depth: int | None = None,
        once: bool = False,
    ) -> None:
        self._sources = [
            Source(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)
        ]
        if not self._sources:
            raise InputError("no files were given")
        if gallery_size is not None and not 0 < gallery_size <= _MAX_GALLERY_SIZE:
            raise SettingsError(f"the gallery size must be from 1 to 2^48, not {gallery_size}")
        distances = distances if isinstance(distances, str) else list(distances)
        given = None if matchers is None else Matchers(matchers, distances)
        declared = Declared(frozenset(given.names if given else ()), frozenset(distances), gallery_size)
        self._readers = [reader_for(source, declared) for source in self._sources]
        self.streamed = once and given is not None and len(self._sources) == 1 and self._sources[0].is_pipe
        self._census = None if self.streamed else self._take_census()
        self.probe_count: int | None = self._census.probe_count if self._census else None
        self.matchers = given or Matchers(self._found_matchers(), distances)
        self.depth = depth
        self._aligner = Aligner(self.matchers, depth)
        self._joiner = Joiner(self.matchers, self._describe)

    def groups(self) -> Iterator[list[Probe]]:
        """The probes in the order of their first appearance, in groups, each as soon as it is known."""
        if self._census is None:
            return self._joiner.join_stream(self._piped_blocks())
        return self._joiner.join_gathered(self._census.gather())

    def probes(self) -> Iterator[Probe]:
        return chain.from_iterable(self.groups())

    def batches(self) -> Iterator[Batch]:
        """The probes aligned, and cut to `depth`."""
        return map(self._aligner.align, small_groups(self.probes()))

    def reports(self) -> Iterator[list[Report]]:
        """Checked rankings, probe by probe. A streamed pipe gives them as they come, without joining them."""
        if self._census is None:
            return map(self._joiner.check, self._piped_blocks())
        return ([report for probe in group for report in probe.reports if report] for group in self.groups())

    @cached_property
    def truth(self) -> dict[str, str | None] | None:
        """Each probe's identity, or None if not enrolled, where the files say it."""
        merged: dict[str, str | None] = {}
        for reader in self._readers:
            for probe, identity in (reader.truth() or {}).items():
                # Someone who is in any matcher's gallery is enrolled.
                known = merged[probe] = merged.get(probe) or identity
                if identity not in (None, known):
                    raise reader.source.error(
                        f"probe {probe!r} is {identity!r}, but {known!r} in another file"
                    )
        return merged or None

    def _take_census(self) -> Census:
        for source in self._sources:
            source.keep()
        return Census(self._readers)

    def _found_matchers(self) -> set[str]:
        # The check of the ranking itself refuses an empty name, and can say where it is.
        found = {name for reader in self._readers for name in reader.matchers if name}
        if not found:
            labels = ", ".join(source.label for source in self._sources)
            raise InputError(f"{labels}: there are no rankings that name a matcher")
        spellings: dict[str, str] = {}
        for name in sorted(found):
            other = spellings.setdefault(unicodedata.normalize("NFKC", name).strip().casefold(), name)
            if other != name:
                raise InputError(
                    f"matchers {other!a:.80} and {name!a:.80} look like one name; "
                    "spell it one way or, if they are two, list all the matchers with --matchers"
                )
        return found

    def _piped_blocks(self) -> Iterator[list[Placed]]:
        for lines, rankings in self._readers[0].blocks():
            yield list(zip(lines, rankings, strict=True))  # type: ignore[arg-type]

    def _describe(self, place: int) -> str:
        file, line = divmod(place, LINES_PER_FILE)
        return self._sources[file].at(line)
