"""`fuse`: files in, results out, with no broker."""

import contextlib
import enum
import sys
from pathlib import Path
from typing import Annotated

import typer

from fusion_worker.cli.inputs import Inputs
from fusion_worker.cli.options import StrategyOptions, merged_options, parse_assignments
from fusion_worker.cli.progress import progress, tracked
from fusion_worker.cli.standard_output import write
from fusion_worker.errors import SettingsError


class OutputFormat(enum.StrEnum):
    jsonl = "jsonl"
    csv = "csv"
    trec = "trec"


def fuse(
    *,
    strategy: Annotated[
        str | None, typer.Option(metavar="NAME", help="The strategy. By default, reciprocal-rank.")
    ] = None,
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="A model written by `fit`.")] = None,
    option: StrategyOptions = None,
    top_k: Annotated[
        int | None, typer.Option(metavar="K", min=1, help="Candidates in each result. By default, 10.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each matcher's scores and contributions.")
    ] = False,
    output_format: Annotated[OutputFormat, typer.Option("--format", help="How to write the results.")] = (
        OutputFormat.jsonl
    ),
    inputs: Inputs,
) -> None:
    """Fuse the rankings in files, and write one result for each probe."""
    from fusion_worker.files import output
    from fusion_worker.fusion.encoding import decode_result
    from fusion_worker.fusion.model import Model
    from fusion_worker.fusion.pipeline import Pipeline
    from fusion_worker.fusion.recipe import DEFAULT_STRATEGY, DEFAULT_TOP_K, Recipe, choose_model
    from fusion_worker.fusion.registry import find_strategy

    if explain and output_format != OutputFormat.jsonl:
        raise SettingsError("--explain needs --format jsonl")
    options = parse_assignments(option)
    if inputs.settings:
        configured = inputs.settings.fusion
        top_k, explain = top_k or configured.top_k, explain or configured.explain
        own_strategy = None if configured.model else configured.strategy or DEFAULT_STRATEGY
        # The settings' options belong to the settings' strategy, so choosing another drops them.
        if not model and strategy in (None, own_strategy):
            strategy, model = configured.strategy, configured.model
            options = merged_options(configured.options, options)
    stored = Model.load(model) if model else None
    # A misspelt name should not have to wait for the first pass.
    find_strategy(strategy or (stored.strategy if stored else DEFAULT_STRATEGY))
    archive = inputs.open(stored, once=True)
    chosen = choose_model(archive.matchers.names, archive.matchers.distances, strategy, stored, options)
    pipeline = Pipeline(
        Recipe(model=chosen, top_k=top_k or DEFAULT_TOP_K, depth=archive.depth, explain=explain)
    )

    if output_format == OutputFormat.csv:
        write(output.csv_header(archive.matchers.names))
    # A bar would garble results on a terminal, and a streamed pipe has no end to show.
    quiet = sys.stdout.isatty() or archive.streamed
    with contextlib.ExitStack() as stack:
        groups = archive.groups()
        if not quiet:
            groups = tracked(groups, stack.enter_context(progress()), "fusing", archive.probe_count)
        for group in groups:
            for probes, batch in pipeline.batches(group):
                results = list(map(decode_result, pipeline.fuse(probes, batch).values))
                write(output.WRITERS[output_format](results))
