"""From a scene to its causes: where to look, a search there, and a check of the result on the whole frame."""

import math
from typing import NamedTuple

import numpy as np

from gpuconv.model.geometry import Box
from gpuconv.options.table import as_flags
from gpuconv.verification.diagnosis.faults import FAULTS, Explanation, recipe_of, without
from gpuconv.verification.diagnosis.grids import bands, grids, inner_part, within
from gpuconv.verification.diagnosis.imitation import Imitation
from gpuconv.verification.diagnosis.memory import Values
from gpuconv.verification.diagnosis.recipe import CORRECT, Recipe, Variant
from gpuconv.verification.diagnosis.scene import Scene
from gpuconv.verification.diagnosis.scoring import is_evident, score
from gpuconv.verification.diagnosis.search import explain
from gpuconv.verification.diagnosis.unwritten import find_unwritten, is_blank, varied_part
from gpuconv.verification.results import Cause, ErrorSize

_ROUNDS = 3
_WRAPPED, _GROSS = 200, 25  # steps at worst, and RMS
_AS_WELL = 0.01  # of the score
# An imitation that is further off than this share of the picture's own variation is of some other picture.
_UNLIKE = 0.5


class Diagnosis(NamedTuple):
    causes: list[Cause]
    habits: list[str]  # differences that are no faults
    before: ErrorSize
    left: ErrorSize | None  # of what was written
    inside: ErrorSize | None  # what is left away from the border, where converters differ in how they treat edges
    spacing: float = 1.0  # the steps between two values of the file, if that is more than one


@np.errstate(all="ignore")
def diagnose(scene: Scene) -> Diagnosis:
    errors = first = [
        scene.found(CORRECT.storing, number, *scene.everywhere(number)) - exact
        for number, exact in enumerate(scene.exact)
    ]
    if is_blank(scene, first):
        fix = "Check that the kernel ran without an error, and that its result was copied back."
        blank = Cause("unwritten", "Nothing was written: every sample has the same value.", fix)
        return Diagnosis([blank], [], _size(first), None, None)
    written, searched = Box(*scene.frame_format.size), varied_part(scene, CORRECT.storing)
    explanation: Explanation = {}
    seen, unwritten = [first], None
    for _ in range(_ROUNDS):
        imitation = Imitation(scene, *grids(scene, inner_part(scene, searched), seen))
        explanation = explain(imitation, without(explanation, "coefficients"))
        if not _resembles(imitation, recipe_of(explanation)):
            explanation = {}
        recipe = recipe_of(explanation)
        errors = _errors(scene, recipe) if explanation or scene.blank else first
        unwritten = find_unwritten(scene, recipe.storing, errors, "flipped" in explanation)
        written = unwritten.rest if unwritten else Box(*scene.frame_format.size)
        # Look again if the grid took in unwritten samples, or missed the worst of the error.
        sampled = _size(imitation.errors(recipe)).max_error
        everywhere = _size(within(scene, errors, inner_part(scene, written))).max_error
        inside = all(
            written[2 + d] <= searched[2 + d] and searched[d] + searched[2 + d] <= written[d] + written[2 + d]
            for d in (0, 1)
        )
        if inside and everywhere <= 2 * sampled + 1:
            break
        searched = written
        seen.append(errors)

    if "no-clamp" not in explanation and _size(within(scene, errors, written)).max_error > _WRAPPED:
        explanation = _with_wraps(Imitation(scene, *grids(scene, written, [errors])), explanation)
        errors = _errors(scene, recipe_of(explanation)) if "no-clamp" in explanation else errors
    if "no-clamp" not in explanation and _strays_unseen(scene, recipe, errors):
        explanation = {**explanation, "no-clamp": next(iter(FAULTS["no-clamp"].variants(imitation, recipe)))}
    left, was = (_size(within(scene, one, inner_part(scene, written))).rms_error for one in (errors, first))
    if left > max(
        _GROSS, was / 4, scene.spacing(recipe.storing.scale)
    ):  # so far off, many a wrong fault helps a little
        explanation, errors = {}, _errors(scene, CORRECT)

    found = {**_restated(imitation, explanation), **({"unwritten": unwritten.variant} if unwritten else {})}
    margin = math.ceil(max(map(abs, recipe_of(explanation).sampling.shift)))  # whatever fills it is part of the fault
    judged = inner_part(scene, written, margin)
    return Diagnosis(
        [_cause(id, found[id]) for id, fault in FAULTS.items() if id in found and fault.kind != "habit"],
        [one.says for id, one in found.items() if FAULTS[id].kind == "habit"],
        _size(first),
        _size(within(scene, errors, judged)),
        _size(within(scene, errors, inner_part(scene, judged))),
        max(1.0, scene.spacing(recipe_of(explanation).storing.scale)),
    )


def _with_wraps(imitation: Imitation, explanation: Explanation) -> Explanation:
    """The search leaves out the border, where a gradient has its most extreme colours."""
    recipe = recipe_of(explanation)
    wider = ({**explanation, "no-clamp": one} for one in FAULTS["no-clamp"].variants(imitation, recipe))
    return next((one for one in wider if is_evident(imitation, recipe_of(one), recipe, least_share=0.9)), explanation)


def _strays_unseen(scene: Scene, recipe: Recipe, errors: list[Values]) -> bool:
    """Whether values are out of range where the converter read past the input's end, which cannot be imitated."""
    if not scene.frame_format.format.is_float:
        return False
    unseen = (scene.found(recipe.storing, n, *scene.everywhere(n))[np.isnan(errors[n])] for n in scene.colours)
    return any((np.abs(values - scene.top / 2) > scene.top / 2 + _GROSS).any() for values in unseen)


def _restated(imitation: Imitation, explanation: Explanation) -> Explanation:
    """Each fault in a form that has flags, if one imitates as well. Those flags allow for the other faults."""
    restated, enough = dict(explanation), score(imitation, recipe_of(explanation)).value + _AS_WELL
    for id, found in explanation.items():
        variants = [one for one in FAULTS[id].variants(imitation, recipe_of(without(restated, id))) if one.options]
        same = [one for one in variants if one.changes == found.changes]
        equal = (one for one in variants if score(imitation, recipe_of({**restated, id: one})).value <= enough)
        restated[id] = next(iter(same or (() if found.options else equal)), found)
    return restated


def _errors(scene: Scene, recipe: Recipe) -> list[Values]:
    pieces = [
        [
            error.reshape(len(grid.rows), len(grid.columns))
            for error, grid in zip(band.errors(recipe), band.grids, strict=True)
        ]
        for band in (Imitation(scene, *pair) for pair in bands(scene))
    ]
    errors = [np.vstack(planes) for planes in zip(*pieces, strict=True)]
    return [np.full_like(one, np.nan) if number in scene.blank else one for number, one in enumerate(errors)]


def _resembles(imitation: Imitation, recipe: Recipe) -> bool:
    error = variation = 0.0
    for number, errors in zip(imitation.scene.colours, imitation.evidence(recipe), strict=False):
        if (known := ~np.isnan(errors)).any():
            found = imitation.found(recipe.storing, number)[known]
            error += float(np.minimum(np.abs(errors[known]), 255).mean()) - imitation.slack(recipe, number)
            variation += float(np.abs(found - np.median(found)).mean())
    return error <= _UNLIKE * variation


def _size(errors: list[Values]) -> ErrorSize:
    known = [one[~np.isnan(one)] for one in errors]
    squares, count = sum(float(np.square(one, dtype=np.float64).sum()) for one in known), sum(map(len, known))
    return ErrorSize(max(float(np.abs(one).max(initial=0)) for one in known), math.sqrt(squares / max(count, 1)))


def _cause(id: str, variant: Variant) -> Cause:
    return Cause(id, variant.says, FAULTS[id].fix, as_flags(variant.options))
