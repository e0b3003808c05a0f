"""One comparison from start to end: fit the folds, score every probe, work out the figures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fusion_worker.align.training import Training
from fusion_worker.errors import SettingsError
from fusion_worker.evaluation import measures
from fusion_worker.evaluation.caveats import caveats
from fusion_worker.evaluation.contenders import Contender, prepare
from fusion_worker.evaluation.folds import Folds
from fusion_worker.evaluation.intervals import share
from fusion_worker.evaluation.outcomes import Travellers, rank1_credits
from fusion_worker.evaluation.paired import compare_fnir, compare_rank1
from fusion_worker.evaluation.results import DataSummary, Evaluation, OperatingPoint, Row
from fusion_worker.evaluation.scoring import Ledger, score_all
from fusion_worker.evaluation.thresholds import require_rate
from fusion_worker.matchers import Matchers
from fusion_worker.reports.progress import Progress

DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class Plan:
    fpirs: Sequence[float] = ()
    fmrs: Sequence[float] = ()
    folds: int = DEFAULT_FOLDS
    seed: int = 0
    remove_mates: bool = False

    def __post_init__(self) -> None:
        for name, rates in (("an FPIR", self.fpirs), ("an FMR", self.fmrs)):
            for rate in rates:
                require_rate(name, rate)
        if self.folds < 2:
            raise SettingsError(f"cross-validation takes at least 2 folds, not {self.folds}")
        if self.seed < 0:
            raise SettingsError(f"the seed must not be negative, and is {self.seed}")


def run_trial(
    contenders: Sequence[Contender],
    matchers: Matchers,
    sample: Training | None,
    chunks: Iterable[Training],
    plan: Plan,
    progress: Progress,
) -> Evaluation:
    """The single matchers come first in `contenders`. `sample` is what the trainable ones learn from."""
    folds = None if sample is None else Folds(sample, plan.folds, plan.seed)
    prepare(contenders, folds, matchers, progress)
    if not any(one.basis == "cross-validated" and not one.failure for one in contenders):
        folds = None
    plain, open_set = score_all(chunks, contenders, folds, plan.seed, plan.remove_mates)
    travellers = plain.travellers()
    searchers = travellers if open_set is plain else open_set.travellers()

    scored, rows = [one for one in contenders if not one.failure], []
    for done, one in enumerate(scored):
        progress("Measuring", done, len(scored))
        rows.append(_row(one, plain, travellers, open_set, searchers, plan))
    singles = range(len(matchers))
    fused_rows, fused = rows[len(matchers) :], scored[len(matchers) :]

    best = scored[min(singles, key=lambda at: (-rows[at].rank1.value, rows[at].mean_rank.value))]
    comparisons = compare_rank1([*map(plain.outcomes, fused)], plain.outcomes(best), best.name, travellers)
    for row, comparison in zip(fused_rows, comparisons, strict=True):
        row.versus_best = comparison
    for point, fpir in enumerate(plan.fpirs):
        if fused and (fnirs := [rate.value for at in singles if (rate := rows[at].fnir[point].miss_rate)]):
            progress("Comparing", point, len(plan.fpirs))
            rival = scored[int(np.argmin(fnirs))]
            comparisons = compare_fnir(
                [*map(open_set.outcomes, fused)],
                open_set.outcomes(rival),
                rival.name,
                searchers,
                fpir,
                plan.seed,
            )
            for row, comparison in zip(fused_rows, comparisons, strict=True):
                row.fnir[point].versus_best = comparison

    enrolled = int(travellers.enrolled.sum())
    data = DataSummary(
        matchers=list(matchers.names),
        probes=len(travellers.enrolled) - plain.made_unenrolled,
        enrolled=enrolled,
        unenrolled=len(travellers.enrolled) - plain.made_unenrolled - enrolled,
        people=len(np.unique(travellers.enrolled_people)),
        made_unenrolled=open_set.made_unenrolled,
        depth=plain.depth,
        impostor_comparisons=travellers.comparisons,
    )
    return Evaluation(
        data=data,
        folds=folds.count if folds else None,
        seed=plan.seed,
        best_matcher=best.name,
        rows=rows,
        notes=list(caveats(data, rows, contenders, plain)),
    )


def _row(
    contender: Contender,
    plain: Ledger,
    travellers: Travellers,
    open_set: Ledger,
    searchers: Travellers,
    plan: Plan,
) -> Row:
    mated, searches = plain.outcomes(contender)[travellers.enrolled], open_set.outcomes(contender)
    claims = measures.verification(mated, plain.impostors.pop(contender), travellers)
    alarms = None if searchers.enrolled.all() else measures.identification(searches, searchers)
    mean_rank, mean_listed_rank = measures.mean_ranks(mated, travellers)
    scorers = contender.scorers
    return Row(
        name=contender.name,
        kind=contender.kind,
        strategy=contender.strategy_class.name if contender.strategy_class else None,
        options=contender.options,
        basis=contender.basis,
        rank1=share(rank1_credits(mated), travellers.enrolled_people),
        listed=float((mated["first"] > 0).mean()),
        mean_rank=mean_rank,
        mean_listed_rank=mean_listed_rank,
        cmc=measures.cmc(mated, plain.depth),
        roc_area=claims.area(),
        roc=claims.curve(),
        fnmr=[claims.at(fmr) for fmr in plan.fmrs],
        det=alarms.curve() if alarms else None,
        fnir=[alarms.at(fpir) if alarms else OperatingPoint(fpir, None) for fpir in plan.fpirs],
        calibration=(
            measures.calibration(searches, searchers)
            if scorers and all(scorer.probabilities for scorer in scorers)
            else None
        ),
        decisions=(
            measures.decisions(searches, searchers)
            if scorers and all(scorer.decides for scorer in scorers)
            else None
        ),
    )
