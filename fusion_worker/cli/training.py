"""The `fit` and `evaluate` commands."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fusion_worker.cli.inputs import Inputs
from fusion_worker.cli.options import AsJson, ReportFile, StrategyOptions, merged_options, parse_assignments
from fusion_worker.cli.progress import progress
from fusion_worker.cli.standard_output import write
from fusion_worker.reports.terminal import printable

if TYPE_CHECKING:
    from fusion_worker.evaluation.contenders import Variant


def _rate(text: str) -> float:
    try:
        return float(text[:-1] + "e-2") if text.endswith("%") else float(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a rate such as 0.001 or 0.1%") from None


def _rate_option(name: str, help_text: str) -> Any:
    return typer.Option(name, metavar="RATE", parser=_rate, help=help_text)


@dataclass
class Learning:
    truth: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="CSV with probe,identity. An empty identity means not enrolled."),
    ] = None
    option: StrategyOptions = None
    target_fpir: Annotated[
        float | None, _rate_option("--target-fpir", "Set decision thresholds for this FPIR, such as 0.1%.")
    ] = None
    folds: Annotated[
        int, typer.Option(metavar="N", min=2, help="Folds of the cross-validation by person.")
    ] = 5
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Decides the folds and the sample.")] = 0
    sample: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Fit on at most N probes. By default, 4 million list entries."),
    ] = None


def fit(
    *,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="Where to write the model.")],
    strategy: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, the best by cross-validation.")
    ] = None,
    check: Annotated[bool, typer.Option(help="Cross-validate against the single matchers.")] = True,
    learning: Learning,
    inputs: Inputs,
) -> None:
    """Fit a strategy to archived rankings, and write a model."""
    from fusion_worker.evaluation import tables
    from fusion_worker.evaluation.dataset import Dataset
    from fusion_worker.evaluation.fitting import Request, fit_dataset
    from fusion_worker.evaluation.text import evaluation_text, notes_text
    from fusion_worker.evaluation.trial import Plan

    inputs.require_place_for(out, learning.truth)
    settings, options = inputs.settings, parse_assignments(learning.option)
    if settings and strategy and strategy == settings.fusion.strategy:
        options = merged_options(settings.fusion.options, options)
    request = Request(strategy, options, learning.target_fpir, check)
    plan = Plan(folds=learning.folds, seed=learning.seed)
    with progress() as show:
        show("Opening the files", 0, None)
        dataset = Dataset(inputs.open(), learning.truth)
        model, comparison = fit_dataset(dataset, request, plan, learning.sample, show)
    model.save(out)
    parts = []
    if comparison:
        shown = [tables.ranking_table(comparison), tables.open_set_table(comparison)]
        parts.append(evaluation_text(comparison, shown))
    if notes := [*model.training["notes"], *map(str, (model.parameters or {}).get("notes", ()))]:
        parts.append(notes_text(notes) + "\n")
    parts.append(
        printable(f"Wrote {out}: {model.strategy}, from {model.training['probes']:,} probes.") + "\n"
    )
    write("\n".join(parts).encode())
    for warning in model.training["warnings"]:
        print(f"warning: {printable(warning)}", file=sys.stderr)


def evaluate(
    *,
    strategy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Repeatable. NAME:OPTION=VALUE,... gives it options of its own. By default, all of them.",
        ),
    ] = None,
    model: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="A model. Repeatable.")] = None,
    fpir: Annotated[
        list[float] | None, _rate_option("--fpir", "Show FNIR here. Repeatable. By default, 1% and 0.1%.")
    ] = None,
    fmr: Annotated[
        list[float] | None, _rate_option("--fmr", "Show FNMR here. Repeatable. By default, 1e-3, 1e-4, 1e-6.")
    ] = None,
    remove_mates: Annotated[
        bool, typer.Option("--remove-mates", help="Make an unenrolled probe from each enrolled one.")
    ] = False,
    as_json: AsJson = False,
    report: ReportFile = None,
    learning: Learning,
    inputs: Inputs,
) -> None:
    """Compare strategies and models with every single matcher."""
    import msgspec

    from fusion_worker.evaluation import comparing
    from fusion_worker.evaluation.contenders import TARGET_OPTION, Variant
    from fusion_worker.evaluation.report import write_report
    from fusion_worker.evaluation.text import evaluation_text
    from fusion_worker.fusion.model import Model

    inputs.require_place_for(report, learning.truth, *(model or ()))
    settings, options = inputs.settings, parse_assignments(learning.option)
    if learning.target_fpir is not None:
        options[TARGET_OPTION] = learning.target_fpir
    variants = [_variant(text) for text in strategy or ()]
    models = {str(path): Model.load(path) for path in model or ()}
    if settings and not variants and not models:
        if settings.fusion.model:
            models[settings.fusion.model.name] = settings.recipe().model
        elif settings.fusion.strategy:
            variants.append(
                Variant(settings.fusion.strategy, merged_options(settings.fusion.options, options))
            )
    with progress() as show:
        show("Opening the files", 0, None)
        first_model = next(iter(models.values()), None)
        evaluation = comparing.evaluate(
            inputs.open(first_model),
            variants or None,
            models=models,
            truth=learning.truth,
            options=options,
            fpirs=fpir or [*comparing.DEFAULT_FPIRS, *filter(None, [learning.target_fpir])],
            fmrs=fmr or comparing.DEFAULT_FMRS,
            remove_mates=remove_mates,
            folds=learning.folds,
            seed=learning.seed,
            sample=learning.sample,
            progress=show,
        )
    if report:
        write_report(evaluation, report)
    write(msgspec.json.encode(evaluation) + b"\n" if as_json else evaluation_text(evaluation).encode())


def _variant(text: str) -> "Variant":
    from fusion_worker.evaluation.contenders import Variant
    from fusion_worker.fusion.registry import find_strategy

    name, _, assignments = text.partition(":")
    # Only a comma before the next NAME= separates, as a JSON value may hold others.
    options = parse_assignments(re.split(r",(?=[^,=]+=)", assignments) if assignments else None)
    return Variant(find_strategy(name), options, text)
