"""From a scene to its causes: where to look, a search there, and a check of the result on the whole frame."""

import math
from typing import NamedTuple

import numpy as np

from gpuconv.options import flag
from gpuconv.planning.geometry import Box
from gpuconv.verification.diagnosis.faults import FAULTS, Explanation, recipe_of, without
from gpuconv.verification.diagnosis.grids import bands, grids, inner_part, within
from gpuconv.verification.diagnosis.imitation import Imitation
from gpuconv.verification.diagnosis.memory import Values
from gpuconv.verification.diagnosis.recipe import CORRECT, Recipe, Variant
from gpuconv.verification.diagnosis.scene import Scene
from gpuconv.verification.diagnosis.search import explain
from gpuconv.verification.diagnosis.unwritten import find_unwritten, varied_part
from gpuconv.verification.results import Cause, ErrorSize

_ROUNDS = 3
# An imitation that is further off than this share of the picture's own variation is of some other picture.
_UNLIKE = 0.5


class Diagnosis(NamedTuple):
    causes: list[Cause]
    habits: list[str]  # differences that are no faults
    before: ErrorSize
    left: ErrorSize
    inside: ErrorSize  # what is left away from the border, where converters differ in how they treat edges


@np.errstate(all="ignore")
def diagnose(scene: Scene) -> Diagnosis:
    errors = first = [
        scene.found(CORRECT.storing, number, *scene.everywhere(number)) - exact
        for number, exact in enumerate(scene.exact)
    ]
    written, searched = Box(*scene.picture.size), varied_part(scene, CORRECT.storing)
    explanation: Explanation = {}
    seen, unwritten = [first], None
    for _ in range(_ROUNDS):
        imitation = Imitation(scene, *grids(scene, inner_part(scene, searched), seen))
        explanation = explain(imitation, without(explanation, "coefficients"))
        if not _resembles(imitation, recipe_of(explanation)):
            explanation = {}
        recipe = recipe_of(explanation)
        errors = _errors(scene, recipe) if explanation else first
        unwritten = find_unwritten(scene, recipe.storing, errors, "flipped" in explanation)
        written = unwritten.rest if unwritten else Box(*scene.picture.size)
        if not written.size.pixels:
            explanation = {}
            break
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

    found = {**explanation, **({"unwritten": unwritten.variant} if unwritten else {})}
    margin = math.ceil(max(map(abs, recipe_of(explanation).sampling.shift)))  # whatever fills it is part of the fault
    judged = inner_part(scene, written, margin)
    return Diagnosis(
        [
            _cause(id, found[id], recipe_of(explanation), scene)
            for id, fault in FAULTS.items()
            if id in found and fault.kind != "habit"
        ],
        [one.says for id, one in found.items() if FAULTS[id].kind == "habit"],
        _size(first),
        _size(within(scene, errors, judged)),
        _size(within(scene, errors, inner_part(scene, judged))),
    )


def _errors(scene: Scene, recipe: Recipe) -> list[Values]:
    pieces = [
        [
            error.reshape(len(grid.rows), len(grid.columns))
            for error, grid in zip(band.errors(recipe), band.grids, strict=True)
        ]
        for band in (Imitation(scene, *pair) for pair in bands(scene))
    ]
    return [np.vstack(planes) for planes in zip(*pieces, strict=True)]


def _resembles(imitation: Imitation, recipe: Recipe) -> bool:
    errors = imitation.evidence(recipe)
    for number in imitation.scene.colours:
        known = ~np.isnan(errors[number])
        error, found = np.abs(errors[number][known]), imitation.found(recipe.storing, number)[known]
        if known.any() and np.minimum(error, 255).mean() <= _UNLIKE * np.abs(
            found - np.median(found)
        ).mean() + imitation.slack(recipe, number):
            return True
    return False


def _size(errors: list[Values]) -> ErrorSize:
    known = [one[~np.isnan(one)] for one in errors]
    squares, count = sum(float(np.square(one, dtype=np.float64).sum()) for one in known), sum(map(len, known))
    return ErrorSize(max(float(np.abs(one).max(initial=0)) for one in known), math.sqrt(squares / max(count, 1)))


def _cause(id: str, variant: Variant, recipe: Recipe, scene: Scene) -> Cause:
    flags = [
        word
        for name, value in variant.options.items()
        if value is not None and value is not False
        for word in [flag(name), str(value)][: 1 if value is True else 2]
    ]
    return Cause(id, variant.says, FAULTS[id].fix, flags)
