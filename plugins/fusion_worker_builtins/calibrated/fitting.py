"""Labelled probes in, parameters out."""

import math

import msgspec
import numpy as np

from fusion_worker.plugin import BoolArray, FloatArray, InputError, IntArray, Training, with_unenrolled
from fusion_worker_builtins.calibrated.contest import MOST_FOR_WEIGHTS
from fusion_worker_builtins.calibrated.curves import fit_curves
from fusion_worker_builtins.calibrated.dependence import fit_dependence
from fusion_worker_builtins.calibrated.hubs import fit_hubs
from fusion_worker_builtins.calibrated.parameters import (
    BY_RANK,
    BY_SCORE,
    FOLDS,
    KNOTS,
    STEPS_PER_UNIT,
    Packed,
    Parameters,
)
from fusion_worker_builtins.calibrated.positions import IGNORED
from fusion_worker_builtins.calibrated.profiles import FEWEST_ENROLLED, fit_profiles
from fusion_worker_builtins.calibrated.reading import Reader, similar_gallery
from fusion_worker_builtins.calibrated.rules import Rules
from fusion_worker_builtins.calibrated.sample import take_sample
from fusion_worker_builtins.calibrated.thresholds import CONFIDENCE, probes_needed

_FEWEST_UNENROLLED = 100
# Enough unenrolled probes are kept to expect this many false matches, which sets the FPIR to within a fifth.
_FALSE_MATCHES_KEPT = 100


def fit(given: Training, target_fpir: float | None, learn_hubs: bool) -> Parameters:
    if not given.labelled:
        raise InputError("calibrated learns from labelled probes; give the truth with --truth")
    people = len(np.unique(given.people[given.enrolled]))
    if people < FEWEST_ENROLLED:
        raise InputError(
            f"calibrated needs probes of at least {FEWEST_ENROLLED} enrolled people, not {people}"
        )
    real = ~given.enrolled & ~given.synthetic
    enough = max(_FEWEST_UNENROLLED, probes_needed(target_fpir) if target_fpir else 0)
    # Every matcher that searched at all, so that a few failures do not leave the full subset short.
    complete = given.batch.ok[:, given.batch.ok.any(axis=0)].all(axis=1)
    training = given if (real & complete).sum() >= enough else _with_synthetic(given, bool(real.any()))

    profiles = fit_profiles(training)
    reader, batch = Reader(profiles), training.batch
    growths = reader.growths(batch)
    positions, readings = reader.positions(batch, growths)
    rank_positions = reader.positions(batch, growths, by_rank=True)[0]
    places = np.random.default_rng(0).permutation(training.people.max() + 1)[training.people]
    folds = places % FOLDS
    curves = _curves(training, folds, readings, {BY_RANK: rank_positions, BY_SCORE: positions})
    chosen = _choose(training, places, target_fpir) & similar_gallery(growths)
    hubs, hubness = None, np.zeros_like(positions)
    if learn_hubs:
        hubs, hubness = fit_hubs(training, profiles, positions != IGNORED, folds)
    parameters = Parameters(
        enrolled_share=float(given.enrolled[~given.synthetic].mean()) if real.any() else 0.5,
        synthetic_unenrolled=bool(training.synthetic[chosen].any()),
        profiles=profiles,
        dependence=fit_dependence(training, profiles, positions != IGNORED).round(4).tolist(),
        curves=Packed.of(np.round(curves * STEPS_PER_UNIT)),
        sample=take_sample(training, chosen, folds, readings, positions, rank_positions, hubness).packed(),
        hubs=hubs,
    )
    return msgspec.structs.replace(parameters, notes=_notes(parameters, batch.matchers, target_fpir))


def _with_synthetic(given: Training, has_real: bool) -> Training:
    try:
        return with_unenrolled(given)
    except InputError:
        if not has_real:
            raise
        return given


def _curves(
    training: Training, folds: IntArray, readings: IntArray, positions: dict[int, IntArray]
) -> FloatArray:
    batch = training.batch
    curves = np.zeros((FOLDS + 1, 2, len(batch.matchers), KNOTS))
    is_mate = batch.entry_candidates == training.mates[batch.entry_probes]
    for matcher in range(len(batch.matchers)):
        own = np.flatnonzero((batch.entry_matchers == matcher) & (positions[BY_RANK] != IGNORED))
        for reading, places in positions.items():
            lists = readings[:, matcher] >= reading
            entries = own[lists[batch.entry_probes[own]]]
            if lists.any():
                entry_folds = folds[batch.entry_probes[entries]]
                curves[:, reading - 1, matcher] = fit_curves(
                    places[entries], is_mate[entries], entry_folds, folds[lists], training.enrolled[lists]
                )
    return curves


def _choose(training: Training, places: IntArray, target_fpir: float | None) -> BoolArray:
    """The probes that the model keeps: a random few thousand, and real unenrolled ones before synthetic."""
    order = np.lexsort((places, training.synthetic))
    enrolled, unenrolled = order[training.enrolled[order]], order[~training.enrolled[order]]
    # One person's probes meet the same look-alikes, so they count once towards an FPIR.
    unenrolled = unenrolled[np.sort(np.unique(training.people[unenrolled], return_index=True)[1])]
    most = max(MOST_FOR_WEIGHTS, math.ceil(_FALSE_MATCHES_KEPT / (target_fpir or 1)))
    chosen = np.zeros(len(order), np.bool_)
    chosen[np.random.default_rng(0).permutation(enrolled)[:MOST_FOR_WEIGHTS]] = True
    chosen[unenrolled[:most]] = True
    return chosen


def _notes(parameters: Parameters, matchers: tuple[str, ...], target_fpir: float | None) -> list[str]:
    notes = []
    for name, profile in zip(matchers, parameters.profiles, strict=True):
        if profile.depth == 0:
            why = (
                "too few probes show it finding the mate"
                if profile.matters
                else "it does no better than chance"
            )
            notes.append(f"{name} is given no say: {why}.")
        elif not profile.gallery_size_sent:
            notes.append(f"{name} sent no gallery size, so a change in the gallery's size will go unnoticed.")
    if target_fpir is not None:
        rules = Rules(parameters, target_fpir)
        if reason := rules.refusal():
            raise InputError(reason)
        rule = rules.rule(rules.usual)
        notes.append(
            f"The FPIR is at most {target_fpir:g} with {CONFIDENCE:.0%} confidence, on "
            f"{rule.unenrolled_probes:,} held-out unenrolled probes. At that threshold "
            f"{rule.fnir:.1%} of held-out enrolled probes were missed."
        )
    if parameters.hubs:
        notes.append("The model knows gallery entries by a hash of their ids, so keep it as personal data.")
    if parameters.synthetic_unenrolled:
        what = "The FPIR rests" if target_fpir else "The probabilities rest"
        notes.append(
            f"{what} on synthetic unenrolled probes, made by removing the mate. Real unenrolled travellers "
            "may differ."
        )
    notes.append(
        f"Probabilities assume that {parameters.enrolled_share:.0%} of travellers are enrolled, unless the "
        "option enrolled_share is set."
    )
    return notes
