"""`fit`: a model, checked against the single matchers, with a record of what it was fitted on."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import msgspec

from fusion_worker.align.training import Training
from fusion_worker.align.unenrolled import list_depths
from fusion_worker.errors import InputError, SettingsError
from fusion_worker.evaluation.caveats import coverage_notes
from fusion_worker.evaluation.choosing import best_of, cross_validate, variant_of, verdict
from fusion_worker.evaluation.contenders import (
    TARGET_OPTION,
    Contender,
    Variant,
    every_strategy,
    has_option,
    learn,
    strategy_contender,
    target_of,
)
from fusion_worker.evaluation.dataset import Data, Dataset, Truth
from fusion_worker.evaluation.record import check_record, data_record
from fusion_worker.evaluation.results import Evaluation, Row
from fusion_worker.evaluation.sample import draw
from fusion_worker.evaluation.thresholds import require_rate
from fusion_worker.evaluation.trial import DEFAULT_FOLDS, Plan
from fusion_worker.fusion.model import Model
from fusion_worker.fusion.registry import find_strategy
from fusion_worker.fusion.strategy import Strategy
from fusion_worker.monitor.baseline import baseline_from
from fusion_worker.reports.progress import Progress, unwatched

logger = logging.getLogger(__name__)
_UNCHECKED = "The model could not be checked against the single matchers"


class Fitted(NamedTuple):
    model: Model
    comparison: Evaluation | None  # None if nothing was cross-validated


def fit(
    data: Data,
    strategy: str | type[Strategy] | None = None,
    *,
    truth: Truth | None = None,
    options: Mapping[str, Any] | None = None,
    target_fpir: float | None = None,
    check: bool = True,
    folds: int = DEFAULT_FOLDS,
    seed: int = 0,
    sample: int | None = None,
    distances: Iterable[str] = (),
    progress: Progress = unwatched,
) -> Model:
    """Fit a strategy, or without one the best by cross-validation.

    `model.training` holds `notes` and `warnings`, such as that the model loses to a single matcher. The
    warnings are logged too. `check=False` skips the cross-validation of a named strategy.
    """
    request = Request(strategy, options, target_fpir, check)
    fitted = fit_dataset(
        Dataset(data, truth, distances), request, Plan(folds=folds, seed=seed), sample, progress
    )
    for warning in fitted.model.training["warnings"]:
        logger.warning("%s", warning)
    return fitted.model


class Request:
    """What is to be fitted. A mistake in it is refused before any file is read."""

    def __init__(
        self,
        strategy: str | type[Strategy] | None,
        options: Mapping[str, Any] | None,
        target_fpir: float | None,
        check: bool,
    ) -> None:
        self.strategy = None if strategy is None else find_strategy(strategy)
        self.options, self.check = dict(options or {}), check
        if self.strategy is None and (self.options or not check):
            raise SettingsError(f"{'--option' if self.options else '--no-check'} needs a --strategy")
        if target_fpir is not None:
            require_rate("the target FPIR", target_fpir)
            self.options[TARGET_OPTION] = target_fpir
        if self.strategy is None:
            self.candidates = [one for one in every_strategy() if target_fpir is None or _takes_target(one)]
            self.target_fpir = target_fpir
            return
        # Thresholds change no order, and a fold may be too small to set them.
        ordering = {name: value for name, value in self.options.items() if name != TARGET_OPTION}
        self.candidates = [strategy_contender(Variant(self.strategy, ordering), optional=True)]
        if target_fpir is not None and not _takes_target(self.candidates[0]):
            able = " or ".join(one.name for one in every_strategy() if _takes_target(one))
            raise SettingsError(
                f"strategy {self.strategy.name!r} sets no thresholds; for a target FPIR use {able}"
            )
        self.target_fpir = target_of(self.strategy, self.options)


def _takes_target(contender: Contender) -> bool:
    return contender.strategy_class is not None and has_option(contender.strategy_class, TARGET_OPTION)


def fit_dataset(
    dataset: Dataset, request: Request, plan: Plan, size: int | None, progress: Progress
) -> Fitted:
    if request.strategy is None and not dataset.labelled:
        raise InputError("choosing a strategy takes the truth: give --truth FILE, or name a --strategy")
    sample = draw(dataset, size, request.target_fpir, plan.seed, progress)
    notes, warnings = sample.notes(), coverage_notes(dataset.coverage)

    def compare() -> Evaluation:
        return cross_validate(
            request.candidates, sample.representative(), dataset.matchers, request.target_fpir, plan, progress
        )

    strategy, options, comparison, row = request.strategy, request.options, None, None
    if strategy is None:
        comparison = compare()
        row = _winner(comparison, request)
        chosen = variant_of(row)
        strategy, options = find_strategy(chosen.strategy), {**chosen.options, **options}
        notes.append(_choice_note(row, request))
    progress(f"Fitting {strategy.name}", 0, None)
    try:
        model, built = learn(strategy, sample.corrected(strategy, options), sample.training, dataset.matchers)
    except InputError as error:
        raise InputError(". ".join([str(error), *sample.notes()])) from None
    if not dataset.labelled:
        warnings.append(f"{_UNCHECKED}, for lack of truth. It may be worse than the best of them.")
    elif not request.check:
        notes.append("The check against the single matchers was skipped.")
    elif comparison is None:
        comparison = compare()
        if failure := request.candidates[0].failure:
            comparison = None
            warnings.append(f"{_UNCHECKED}: {failure}")
        else:
            row = comparison.rows[-1]
    if comparison and row:
        praise, losses = verdict(row, comparison)
        notes, warnings = notes + praise, warnings + losses
    if model.parameters is None and (row is None or row.kind != "matcher"):
        notes.append(f"With these options {strategy.name} has nothing to learn.")
    if built.personal:
        warnings.append("The model names people. Keep it as personal data.")

    progress("Learning the monitor's baseline", 0, None)
    baseline = baseline_from(
        chunk.batch for chunk in Dataset(Training(sample.representative().batch)).chunks()
    )
    if baseline is None and len(dataset.matchers) > 1:
        notes.append("There are too few probes for the monitor's baseline, so the model holds none.")
    summary = {
        **data_record(sample, plan.seed),
        "personal": built.personal,
        "check": check_record(row, comparison) if row and comparison else None,
        "notes": notes,
        "warnings": warnings,
    }
    depth = int(list_depths(sample.training.batch).max())
    return Fitted(
        msgspec.structs.replace(model, depth=depth, training=summary, baseline=baseline), comparison
    )


def _winner(comparison: Evaluation, request: Request) -> Row:
    eligible = [row for row in comparison.rows if request.target_fpir is None or row.kind == "strategy"]
    if not eligible:
        raise InputError(
            "; ".join(one.failure or "" for one in request.candidates) or "no strategy sets thresholds"
        )
    return best_of(eligible)


def _choice_note(row: Row, request: Request) -> str:
    measure = "rank-1 error plus FNIR" if row.fnir else "rank-1 error"
    if row.kind == "matcher":
        return f"No fusion did better than {row.name} by {measure}, so the model is that single matcher."
    if request.target_fpir is not None:
        return f"Chose {row.name}, the best by {measure} of the strategies that set thresholds."
    return f"Chose {row.name}, the best by {measure}. The best of many reads a little better than it is."
