"""Diagnoses one test frame: it chooses where to look, searches there, and checks the result on the whole frame."""

import math
from typing import NamedTuple

import numpy as np

from gpuconv.model.geometry import Box
from gpuconv.options.table import as_flags
from gpuconv.verification.diagnosis.fault_model import FaultModel
from gpuconv.verification.diagnosis.faults import FAULTS, Explanation, of_kind, settings_of, without
from gpuconv.verification.diagnosis.frame import TestFrame
from gpuconv.verification.diagnosis.grids import band_models, cropped, inner_part, sparse_model
from gpuconv.verification.diagnosis.memory import Values
from gpuconv.verification.diagnosis.scoring import is_evident, score
from gpuconv.verification.diagnosis.search import explain
from gpuconv.verification.diagnosis.settings import NO_FAULTS, FaultSettings
from gpuconv.verification.diagnosis.unwritten import find_unwritten, is_blank, varied_part
from gpuconv.verification.results import Cause, ErrorSize

_MAX_SEARCHES = 3
_WRAPPED_ERROR = 200  # A sample that is off by more 8-bit steps than this may have wrapped around.
_GROSS_ERROR = 25  # In 8-bit steps.
_SAME_SCORE = 0.01  # Two scores that differ by no more than this are equally good.
# If the model's error is larger than this share of the picture's own variation, it shows a different picture.
_MAX_RELATIVE_ERROR = 0.5


class Diagnosis(NamedTuple):
    """Why a frame differs from the reference, and how much of the difference that explains."""

    causes: list[Cause]
    tolerated: list[str]  # A sentence for each difference that is not a fault.
    error: ErrorSize  # The converter's error.
    # What remains of it after allowing for the causes, in the samples that were written. None if there are none.
    remaining: ErrorSize | None = None
    # The same without the border, because converters extend the edges of a picture in different ways.
    remaining_inside: ErrorSize | None = None
    quantum: float = 1.0  # The gap between two neighbouring values in the file, in 8-bit steps, but at least 1.


@np.errstate(all="ignore")
def diagnose(frame: TestFrame) -> Diagnosis:
    """Find the faults that explain the converter's output."""
    original_errors = [frame.actual(index) - exact for index, exact in enumerate(frame.exact)]
    if is_blank(frame, original_errors):
        fix = "Check that the kernel ran without an error, and that its result was copied back."
        cause = Cause("unwritten", "Nothing was written: every sample has the same value.", fix)
        return Diagnosis([cause], [], _size(original_errors))

    searched, error_sets = varied_part(frame), [original_errors]
    explanation: Explanation = {}
    for _ in range(_MAX_SEARCHES):
        model = sparse_model(frame, inner_part(frame, searched), error_sets)
        explanation = explain(model, without(explanation, "coefficients"))
        if not _shows_same_picture(model, settings_of(explanation)):
            explanation = {}
        settings = settings_of(explanation)
        errors = _whole_frame_errors(frame, settings) if explanation or frame.blank_components else original_errors
        written, unwritten = find_unwritten(frame, settings.storage, errors, "flipped" in explanation)
        # Search again if the grid included unwritten samples, or if it missed the worst errors.
        worst = _size(cropped(frame, errors, inner_part(frame, written))).max_error
        if _contains(written, searched) and worst <= 2 * _size(model.errors(settings)).max_error + 1:
            break
        searched = written
        error_sets.append(errors)

    # Two signs of a missing clamp lie outside the samples that the search uses.
    if "no-clamp" not in explanation and _size(cropped(frame, errors, written)).max_error > _WRAPPED_ERROR:
        explanation = _with_wrapping(sparse_model(frame, written, [errors]), explanation)
        errors = _whole_frame_errors(frame, settings_of(explanation)) if "no-clamp" in explanation else errors
    if "no-clamp" not in explanation and _has_unmodelled_outliers(frame, settings, errors):
        explanation = {**explanation, "no-clamp": next(iter(FAULTS["no-clamp"].variants(model, settings)))}

    # While the error is gross, many wrong faults reduce it a little. In that case, name none.
    inner = inner_part(frame, written)
    rms_after, rms_before = (_size(cropped(frame, planes, inner)).rms_error for planes in (errors, original_errors))
    if rms_after > max(_GROSS_ERROR, rms_before / 4, frame.quantum(settings.storage.scale)):
        explanation, errors = {}, _whole_frame_errors(frame, NO_FAULTS)

    settings, variants = settings_of(explanation), {**_with_options(model, explanation), **unwritten}
    # A shift uncovers a margin. Whatever the converter put there is part of that fault, and is not measured.
    measured = inner_part(frame, written, math.ceil(max(map(abs, settings.sampling.shift))))
    ids = [id for id in of_kind("matrix", "other") if id in variants]
    return Diagnosis(
        [Cause(id, variants[id].message, FAULTS[id].fix, as_flags(variants[id].options)) for id in ids],
        [variant.message for variant in without(variants, *ids).values()],
        _size(original_errors),
        _size(cropped(frame, errors, measured)),
        _size(cropped(frame, errors, inner_part(frame, measured))),
        max(1.0, frame.quantum(settings.storage.scale)),
    )


def _contains(outer: Box, inner: Box) -> bool:
    return all(0 <= inner[2 + axis] - outer[2 + axis] <= outer[axis] - inner[axis] for axis in (0, 1))


def _with_wrapping(model: FaultModel, explanation: Explanation) -> Explanation:
    """Add the fault `no-clamp` if it is evident in a model that includes the border.

    The search leaves out the border, and that is where a gradient has its most extreme colours.
    """
    settings = settings_of(explanation)
    candidates = ({**explanation, "no-clamp": variant} for variant in FAULTS["no-clamp"].variants(model, settings))
    return next((wider for wider in candidates if is_evident(model, settings_of(wider), settings, 0.9)), explanation)


def _has_unmodelled_outliers(frame: TestFrame, settings: FaultSettings, errors: list[Values]) -> bool:
    """Return whether floats are far out of range where the converter read past the end of its input.

    The model cannot know what the converter read there, so the search does not see these samples.
    """
    unmodelled = (frame.actual(index, settings.storage)[np.isnan(errors[index])] for index in frame.colours)
    middle = frame.peak / 2
    return frame.format.is_float and any((np.abs(plane - middle) > middle + _GROSS_ERROR).any() for plane in unmodelled)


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
    bands = [model.errors(settings) for model in band_models(frame)]
    planes = [np.hstack(pieces).reshape(exact.shape) for exact, *pieces in zip(frame.exact, *bands, strict=True)]
    for index in frame.blank_components:
        planes[index][:] = np.nan
    return planes


def _shows_same_picture(model: FaultModel, settings: FaultSettings) -> bool:
    """Return whether the model's output resembles the converter's output at all."""
    error = variation = 0.0
    for index, errors in zip(model.frame.colours, model.evidence(settings), strict=False):
        if (known := ~np.isnan(errors)).any():
            actual = model.actual(index, settings.storage)[known]
            error += float(np.minimum(np.abs(errors[known]), 255).mean()) - model.rounding_error(settings, index)
            variation += float(np.abs(actual - np.median(actual)).mean())
    return error <= _MAX_RELATIVE_ERROR * variation


def _size(errors: list[Values]) -> ErrorSize:
    """Return the largest and the RMS error over all known samples."""
    known = [plane[~np.isnan(plane)] for plane in errors]
    squares, count = sum(float(np.square(plane, dtype=np.float64).sum()) for plane in known), sum(map(len, known))
    return ErrorSize(max(float(np.abs(plane).max(initial=0)) for plane in known), math.sqrt(squares / max(count, 1)))
