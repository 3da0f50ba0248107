"""Diagnoses one test frame: it chooses where to look, searches there, and checks the result on the whole frame."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuconv.model.geometry import Box
from gpuconv.options.table import as_flags
from gpuconv.verification.diagnosis.fault_model import FaultModel
from gpuconv.verification.diagnosis.faults import FAULTS, Explanation, of_kind, settings_of, without
from gpuconv.verification.diagnosis.frame import TestFrame
from gpuconv.verification.diagnosis.grids import band_models, cropped, inner_part, sparse_model
from gpuconv.verification.diagnosis.memory import Values
from gpuconv.verification.diagnosis.remainder import MAX_NOISE, leaves_only, rms
from gpuconv.verification.diagnosis.scoring import is_evident, score
from gpuconv.verification.diagnosis.search import explain
from gpuconv.verification.diagnosis.settings import NO_FAULTS, FaultSettings
from gpuconv.verification.diagnosis.unwritten import find_unwritten, is_blank, varied_part
from gpuconv.verification.results import Cause, ErrorSize

_MAX_SEARCHES = 3
_WRAPPED_ERROR = 200  # A sample that is off by more 8-bit steps than this may have wrapped around.
_SAME_SCORE = 0.01  # Two scores that differ by no more than this are equally good.
# Lossy compression can imitate these.
_FINE_FAULTS = ("truncation", "chroma-sampling", "filter", "coefficients", *of_kind("tolerated"))


class Diagnosis(NamedTuple):
    """Why a frame differs from the reference, and how much of the difference that explains."""

    # What remains after allowing for the causes: "rounding", "fixed point", "noise" or "compression". It is None if the
    # error has some other structure, and there are then no causes.
    remainder: str | None
    causes: list[Cause]
    tolerated: list[str]  # A sentence for each difference that is not a fault.
    error: ErrorSize  # The converter's error.
    remaining: ErrorSize | None = None  # The size of the remainder, in the samples that were written, if any were.


@np.errstate(all="ignore")
def diagnose(frame: TestFrame, *, lossy: bool = False) -> Diagnosis:
    """Find the faults that explain the converter's output. `lossy` says that compression may have changed it since."""
    error = _size(frame.errors)
    if is_blank(frame):
        fix = "Check that the kernel ran without an error, and that its result was copied back."
        cause = Cause("unwritten", "Nothing was written: every sample has the same value.", fix)
        return Diagnosis("rounding", [cause], [], error)

    model, explanation, written, unwritten, left = _search(frame)

    def decisive(faults: Explanation, min_share: float) -> Explanation:
        """Return the faults that remove this share of the error. Those inside a fitted matrix stand or fall with it."""
        exempt = of_kind("tolerated", "matrix") if "coefficients" in faults else of_kind("tolerated")
        is_needed = partial(is_evident, model, settings_of(faults), min_share=min_share)
        kept = {id: faults[id] for id in faults if id in exempt or is_needed(settings_of(without(faults, id)))}
        return faults if kept == faults else decisive(kept, min_share)

    # Exact rounding or noise proves the faults that leave it. A small error with structure does not, because it may be
    # the rest of another fault. So each fault must then remove most of the error that the others leave.
    attempts = [("rounding", explanation), *(("fixed point", decisive(explanation, share)) for share in (0.9, 0.7))]
    attempts += [("noise", explanation), ("fixed point", {})]
    attempts += [("compression", decisive(without(explanation, *_FINE_FAULTS), 0.5))] if lossy else []
    for remainder, faults in attempts:
        settings, variants = settings_of(faults), {**faults, **unwritten}
        errors = left if faults == explanation else _whole_frame_errors(frame, settings)
        ids = [id for id in of_kind("matrix", "other") if id in variants]
        # A shift uncovers a margin. Whatever the converter put there is part of that fault, and is not measured.
        measured = inner_part(frame, written, math.ceil(max(map(abs, settings.sampling.shift))))
        remaining = _size(cropped(frame, errors, measured))
        helps = not ids or round(remaining.rms_error, 2) < round(error.rms_error, 2)
        if helps and leaves_only(remainder, frame, settings.storage, errors, inner_part(frame, measured)):
            variants |= _with_options(model, faults)
            causes = [Cause(id, variants[id].message, FAULTS[id].fix, as_flags(variants[id].options)) for id in ids]
            tolerated = [variant.message for variant in without(variants, *ids).values()]
            return Diagnosis(remainder, causes, tolerated, error, remaining)
    return Diagnosis(None, [], [], error, error)


def _search(frame: TestFrame) -> tuple[FaultModel, Explanation, Box, Explanation, list[Values]]:
    """Return the last model, its explanation, the part that was written, any fault `unwritten`, and the errors left."""
    searched, error_sets = varied_part(frame), [frame.errors]
    explanation: Explanation = {}
    for _ in range(_MAX_SEARCHES):
        model = sparse_model(frame, inner_part(frame, searched), error_sets)
        explanation = explain(model, without(explanation, "coefficients"))
        # Faults that cancel each other may do no more than hide the wrong samples.
        explanation = explanation if is_evident(model, settings_of(explanation), NO_FAULTS) else {}
        settings = settings_of(explanation)
        errors = _whole_frame_errors(frame, settings)
        written, unwritten = find_unwritten(frame, settings.storage, errors, "flipped" in explanation)
        # Search again if the grid included unwritten samples, or if it missed the worst errors.
        worst = _size(cropped(frame, errors, inner_part(frame, written))).max_error
        seen = _size(model.errors(settings))
        is_written = all(0 <= searched[2 + i] - written[2 + i] <= written[i] - searched[i] for i in (0, 1))
        if is_written and (worst <= 2 * seen.max_error + 1 or seen.rms_error > MAX_NOISE):
            break
        searched = written
        error_sets.append(errors)

    # A missing clamp may show only in the border, which the search leaves out. A gradient is most extreme there.
    if "no-clamp" not in explanation and _size(cropped(frame, errors, written)).max_error > _WRAPPED_ERROR:
        with_border = sparse_model(frame, written, [errors])
        for variant in FAULTS["no-clamp"].variants(model, settings):
            if is_evident(with_border, settings_of(wider := {**explanation, "no-clamp": variant}), settings, 0.9):
                return with_border, wider, written, unwritten, _whole_frame_errors(frame, settings_of(wider))
    return model, explanation, written, unwritten, errors


def _with_options(model: FaultModel, explanation: Explanation) -> Explanation:
    """Replace each variant with one that gpuconv's options can reproduce, if there is one that scores as well.

    The variants are listed again, because the right options for one fault depend on the other faults.
    """
    result, limit = dict(explanation), score(model, settings_of(explanation)).value + _SAME_SCORE
    for id, chosen in explanation.items():
        rivals = [rival for rival in FAULTS[id].variants(model, settings_of(without(result, id))) if rival.options]
        identical = [rival for rival in rivals if rival.changes == chosen.changes]
        as_good = (rival for rival in rivals if score(model, settings_of({**result, id: rival})).value <= limit)
        result[id] = next(iter(identical if identical or chosen.options else as_good), chosen)
    return result


def _whole_frame_errors(frame: TestFrame, settings: FaultSettings) -> list[Values]:
    """Return the converter's values minus the model's, at every sample. A blank component is all unknown."""
    if settings == NO_FAULTS and not frame.blank_components:
        return frame.errors
    bands = [model.errors(settings) for model in band_models(frame)]
    planes = [np.hstack(pieces).reshape(exact.shape) for exact, *pieces in zip(frame.exact, *bands, strict=True)]
    for index in frame.blank_components:
        planes[index][:] = np.nan
    return planes


def _size(errors: list[Values]) -> ErrorSize:
    """Return the largest and the RMS error over all known samples."""
    samples = np.concatenate([plane.ravel() for plane in errors])
    return ErrorSize(float(np.nanmax(np.abs(samples), initial=0)), rms(samples))
