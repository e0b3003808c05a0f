"""The arguments that every command on files takes."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fusion_worker.cli.options import Config, split_names
from fusion_worker.errors import SettingsError

if TYPE_CHECKING:
    from fusion_worker.files.archive import Archive
    from fusion_worker.fusion.model import Model
    from fusion_worker.settings import Settings

Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...",
        readable=False,
        help="JSON Lines, score matrices, long CSV, FRTE, Bob or TREC files, gzipped or not. "
        "- is standard input. NAME=FILE names a file's matcher.",
    ),
]
MatcherNames = Annotated[
    list[str] | None,
    typer.Option("--matchers", metavar="A,B,...", help="The matchers. By default, all that the files name."),
]
Distances = Annotated[
    list[str] | None,
    typer.Option(
        "--distance", metavar="MATCHER", help="A matcher whose lower scores are better. Repeatable."
    ),
]
GallerySize = Annotated[
    int | None,
    typer.Option("--gallery-size", metavar="N", min=1, help="The gallery size of rankings that state none."),
]
Depth = Annotated[
    int | None,
    typer.Option("--depth", metavar="K", min=1, help="Keep each list's first K, and any tied with the last."),
]


@dataclass
class Inputs:
    files: Files
    config: Config = None
    matchers: MatcherNames = None
    distances: Distances = None
    gallery_size: GallerySize = None
    depth: Depth = None

    @cached_property
    def settings(self) -> "Settings | None":
        """Those of `--config`, if it was given. Reading them takes an import that most runs can spare."""
        if self.config is None:
            return None
        from fusion_worker.settings import load_settings

        return load_settings(self.config)

    def open(self, model: "Model | None" = None, once: bool = False) -> "Archive":
        """The command line goes before the settings, and they go before the model."""
        from fusion_worker.files.archive import Archive

        names, distances, depth = split_names(self.matchers), split_names(self.distances), self.depth
        for source in [one for one in (self.settings, model) if one is not None]:
            names = names or source.matchers
            if distances is None and source.distances is not None:
                distances = [name for name in source.distances if name in names]
        if self.settings:
            depth = depth or self.settings.fusion.depth
        return Archive(
            self.files,
            matchers=names,
            distances=distances or (),
            gallery_size=self.gallery_size,
            depth=depth,
            once=once,
        )

    def require_place_for(self, output: Path | None, *other_inputs: Path | None) -> None:
        """Call it before the work, which can take minutes."""
        from fusion_worker.files.source import Source

        if output is None:
            return
        if output.is_dir():
            raise SettingsError(f"{output}: it is a folder")
        if not output.parent.is_dir():
            raise SettingsError(f"{output}: its folder does not exist")
        inputs = [*(Path(Source(file).path) for file in self.files), self.config, *other_inputs]
        if output.is_file() and any(path and path.is_file() and path.samefile(output) for path in inputs):
            raise SettingsError(f"{output}: it is an input too, and would be overwritten")
