"""Cross-validates before a model is written: to choose a strategy, and to see whether fusing pays."""

from collections.abc import Sequence

from fusion_worker.align.training import Training
from fusion_worker.align.unenrolled import list_depths
from fusion_worker.evaluation.contenders import (
    SINGLE_MATCHER,
    Contender,
    Variant,
    matcher_contenders,
    name_apart,
)
from fusion_worker.evaluation.dataset import Dataset
from fusion_worker.evaluation.results import SIGNIFICANCE, Comparison, Evaluation, Row
from fusion_worker.evaluation.tables import p_text, percent_text, rate_text
from fusion_worker.evaluation.thresholds import trials_needed
from fusion_worker.evaluation.trial import Plan, run_trial
from fusion_worker.matchers import Matchers
from fusion_worker.reports.progress import Progress

_USUAL_FPIR = 0.01
_SMALL_DATA_FPIR = 0.1


def cross_validate(
    candidates: Sequence[Contender],
    training: Training,
    matchers: Matchers,
    target_fpir: float | None,
    plan: Plan,
    progress: Progress,
) -> Evaluation:
    """Measures rank-1, and FNIR at the target or else at the nearest usual FPIR that the data can show."""
    unenrolled = int((~training.enrolled).sum())
    remove_mates = unenrolled < trials_needed(_USUAL_FPIR) and bool(list_depths(training.batch).min() > 1)
    trials = len(training.batch) if remove_mates and not training.synthetic.any() else unenrolled
    wanted = [fpir for fpir in (target_fpir, _USUAL_FPIR, _SMALL_DATA_FPIR) if fpir]
    fpirs = [fpir for fpir in wanted if trials >= trials_needed(fpir)][:1]
    plan = Plan(fpirs, (), plan.folds, plan.seed, remove_mates and bool(fpirs))
    contenders = [*matcher_contenders(matchers), *candidates]
    name_apart(contenders)
    return run_trial(
        contenders, matchers, training, Dataset(training).chunks(progress, "Checking"), plan, progress
    )


def best_of(rows: Sequence[Row]) -> Row:
    """The least rank-1 error plus FNIR. Among equals, probabilities go first and single matchers last."""

    def cost(row: Row) -> tuple[float, bool, bool, float]:
        misses = 1 - row.rank1.value + sum(point.miss_rate.value for point in row.fnir if point.miss_rate)
        return round(misses, 9), row.calibration is None, row.kind == "matcher", row.mean_rank.value

    return min(rows, key=cost)


def variant_of(row: Row) -> Variant:
    """What to fit, to get this row as a model."""
    return Variant(row.strategy, {}) if row.strategy else Variant(SINGLE_MATCHER, {"matcher": row.name})


def verdict(row: Row, evaluation: Evaluation) -> tuple[list[str], list[str]]:
    """Notes and warnings on how a strategy's row compares with the best single matcher."""
    findings: list[tuple[str, float, Comparison, int]] = []
    if row.versus_best:
        findings.append(("rank-1", row.rank1.value, row.versus_best, 1))
    for point in row.fnir:
        if point.miss_rate and point.versus_best:
            measure = f"FNIR at FPIR {rate_text(point.false_rate)}"
            findings.append((measure, point.miss_rate.value, point.versus_best, -1))
    notes, warnings = [], []
    for measure, value, comparison, direction in findings:
        gain, sure = direction * comparison.difference.value, comparison.p_value < SIGNIFICANCE
        rival = percent_text(value - comparison.difference.value, evaluation.data)
        figures = f"{percent_text(value, evaluation.data)}% against {rival}% (p {p_text(comparison.p_value)})"
        detail = f"the best single matcher, {comparison.matcher}, by {measure}: {figures}"
        if gain < -1e-12:
            warnings.append(f"The model loses to {detail}.")
        else:
            notes.append(f"The model {'beats' if sure else 'is not shown to beat'} {detail}.")
    return notes, warnings
