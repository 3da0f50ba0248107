"""The `coefficients` fault: the matrix is fitted to what was found, and set beside the standard ones."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuconv.planning.describe import MATRIX_TITLES
from gpuconv.planning.spec import Spec
from gpuconv.verification.diagnosis.colouring import ANALOGUE, Affine, cuts, folded
from gpuconv.verification.diagnosis.faults import FAULTS, Explanation, recipe_of
from gpuconv.verification.diagnosis.imitation import Imitation
from gpuconv.verification.diagnosis.recipe import CORRECT, Colouring, Recipe, Variant
from gpuconv.verification.diagnosis.scoring import is_evident

_FAMILIES = {name: MATRIX_TITLES[name] for name in ("bt601", "bt709", "bt2020")} | {ANALOGUE: "analogue YUV (PAL)"}
_LEAST_SAMPLES = 24
_WRAPPED = 48  # a value that has wrapped around is rarely further than this from an end
# Eight-bit fixed point is off by less than this many steps, and is no fault.
_LEAST_EFFECT = 1.0
_NOTICEABLE = 0.04  # steps
_PRICE = 5.0  # of a further fault: about that of one wrong number
_RIDGE = np.diag([1e-3, 1e-3, 1e-3, 1e-9])


def fitted(imitation: Imitation, recipe: Recipe) -> Recipe:
    """Least squares, reweighted so that wild samples do not count, and drawn to the standard where colours are few."""
    scene, rows = imitation.scene, folded(imitation.spec, CORRECT.colouring)
    wraps = not (scene.frame_format.format.is_float or all(recipe.colouring.clamps))
    for number, row in enumerate(rows):
        inputs, outputs = imitation.inputs(recipe.sampling, number), imitation.unmixed(recipe.storing, number)
        known = ~np.isnan(outputs + inputs.sum(axis=0))
        usable = known & (outputs != 0) & (np.abs(outputs - scene.top) > 0.01) & (np.abs(outputs) < 2 * scene.top)
        if all(recipe.colouring.clamps):
            usable &= (outputs > 0.1) & (outputs < scene.top - 0.1)
        if np.count_nonzero(usable) < _LEAST_SAMPLES:
            continue
        inputs, outputs = inputs[:, usable].astype(np.float64), outputs[usable]
        weights = np.where(wraps & (np.abs(outputs - scene.top / 2) > scene.top / 2 - _WRAPPED), 1e-3, 1)
        errors = outputs - row @ inputs
        for _ in range(3):
            weighted = inputs * weights
            change = np.linalg.solve(weighted @ inputs.T + _RIDGE * weights.sum(), weighted @ errors)
            squares = np.square(errors - change @ inputs)
            weights = 1 / np.square(1 + squares / (16 * np.median(squares[::5]) + 1))
        row += change
    if not 0.1 < np.linalg.norm(rows[:, :3]) < 20:
        return recipe  # it would stand in for a scale, or fit a constant
    return replace(recipe, colouring=replace(recipe.colouring, rows=tuple(map(tuple, rows.tolist()))))


def is_linear(imitation: Imitation, recipe: Recipe, rival: Recipe) -> bool:
    """Whether the fitted matrix tells of the converter, and not merely of a fit's power to come near anything."""
    errors, others = imitation.evidence(recipe), imitation.evidence(rival)
    effect = 0.0
    for number in imitation.scene.colours:
        found = imitation.found(recipe.storing, number)
        known = ~np.isnan(errors[number] + others[number])
        if np.count_nonzero(known) < _LEAST_SAMPLES:
            return False
        error, other, found = errors[number][known], others[number][known], found[known]
        effect = max(effect, float(np.quantile(np.abs(other - error), 0.995)))
        typical = float(np.median(np.abs(error))) - imitation.slack(recipe, number)
        if typical > 0.15 * found.std() + 1 or (typical > 0.1 and _is_curved(found - error, error)):
            return False
        if number == 0 and found.std() < 0.1 * imitation.exact(0).std():
            return False
    return effect >= _LEAST_EFFECT and is_evident(imitation, recipe, rival, least_share=0.3)


def _is_curved(values: Affine, errors: Affine) -> bool:
    """As a gamma curve would make it."""
    powers = np.vander((values - values.mean()) / (values.std() + 1e-6), 4)
    curve = powers @ np.linalg.lstsq(powers, errors)[0]
    return bool(curve @ curve > 0.4 * (errors @ errors))


class _Likeness(NamedTuple):
    price: float
    faults: Explanation
    family: str
    rows: Affine  # of the family, with those faults
    effects: Affine  # of each fitted number's distance from those, in steps


def nearest_standard(imitation: Imitation, recipe: Recipe, candidates: Iterable[Explanation]) -> Explanation:
    """The fit includes any swap, range or truncation. Gives those that leave the fewest numbers wrong, and the fit."""
    spec, rows = imitation.spec, folded(imitation.spec, recipe.colouring)
    # How far each input varies apart from the others, and so how well the picture pins its number down.
    spreads = []
    for number in range(len(rows)):
        inputs = np.nan_to_num(imitation.inputs(recipe.sampling, number)).astype(np.float64)
        spreads.append(np.diag(np.linalg.inv(inputs @ inputs.T / inputs.shape[1] + _RIDGE)) ** -0.5)
    noise = float(np.nanmedian(np.abs(np.concatenate(imitation.evidence(recipe)[:3]))))
    half = imitation.scene.spacing(recipe.storing.scale) / 2
    decodes = spec.source.format.model == "yuv"

    def likeness(faults: Explanation, family: str) -> _Likeness:
        own = recipe_of(faults).colouring
        standard = folded(spec, replace(own, in_matrix=family) if decodes else replace(own, out_matrix=family))
        standard[:, 3] -= half * cuts(standard, own)
        effects = np.abs(rows - standard) * spreads
        price = np.log1p(np.square(effects / max(_NOTICEABLE, noise / 6))).sum()
        price += sum(_PRICE * (1 + one.rare) for one in faults.values())
        return _Likeness(float(price), faults, family, standard, effects)

    matrix_faults = (
        {id: one for id, one in all_faults.items() if FAULTS[id].kind == "matrix"} for all_faults in candidates
    )
    best = min(
        (
            likeness(faults, family)
            for faults in matrix_faults
            if not recipe_of(faults).storing.swapped_last
            for family in _FAMILIES
        ),
        key=lambda one: one.price,
    )
    kept = recipe_of(best.faults).colouring
    rows[:, 3] += half * cuts(best.rows, kept)
    says = _text(spec, rows, kept, best)
    return {**best.faults, "coefficients": Variant(says, {"rows": tuple(map(tuple, rows.tolist()))})}


def _text(spec: Spec, rows: Affine, kept: Colouring, like: _Likeness) -> str:
    """A swap that is reported apart is undone here, so that the two columns can be compared."""
    inputs, outputs = ([part.name for part in one.format.components[:3]] for one in (spec.source, spec.result))
    across, down = list(range(4)), list(range(len(rows)))
    if kept.in_swapped:
        across[:3] = [0, 2, 1] if "U" in inputs else [2, 1, 0]
    if kept.out_swapped:
        down = [0, 2, 1] if "U" in outputs else [2, 1, 0]
    rows, standard, effects = (one[np.ix_(down, across)] for one in (rows, like.rows, like.effects))

    def formula(name: str, row: Affine) -> str:
        terms = " ".join(
            f"{'-' if round(value, 3) < 0 else '+'} {abs(value):.3f} {symbol}"
            for value, symbol in zip(row, inputs, strict=False)
        )
        first = terms[2:] if terms[0] == "+" else "-" + terms[2:]
        return f"{name} = {first:>{len(terms) - 1}} {'-' if round(row[3], 1) < 0 else '+'} {abs(row[3]):5.1f}"

    right = folded(spec, CORRECT.colouring)
    pairs = [
        (formula(name, found), formula(name, wanted)) for name, found, wanted in zip(outputs, rows, right, strict=True)
    ]
    width = max(len(found) for found, _ in pairs)
    table = "\n".join(f"  {found:<{width}}     {wanted}" for found, wanted in [("found", "right"), *pairs])

    row, column = np.unravel_index(effects.argmax(), effects.shape)
    channel = {"R": "red", "G": "green", "B": "blue"}.get(outputs[row], outputs[row])
    what = f"coefficient of {inputs[column]}" if column < len(inputs) else "offset"
    alone = np.sort(effects, axis=None)[-2] < max(4 * _NOTICEABLE, effects.max() / 8)
    title = _FAMILIES[like.family] if "U" in inputs + outputs or len(inputs) > len(outputs) else "a plain copy"
    found, usual = f"{rows[row, column]:.3f}", f"{standard[row, column]:.3f}"
    if effects.max() < 4 * _NOTICEABLE:
        remark = f"They are those of {title}."
    elif alone:
        remark = f"The {channel} {what} stands out: it is {found}. The others are those of {title}, "
        remark += f"which has {usual}."
    else:
        remark = f"The {channel} {what} is furthest out: it is {found}, where {title} has {usual}."
    centred = " U and V are less 128 here." * ("U" in inputs)
    return f"Its coefficients are no standard matrix's. {remark}{centred}\n{table}"
