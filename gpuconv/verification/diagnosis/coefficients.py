"""Measures the fault `coefficients`: it fits a matrix to the converter's output, and compares it with the standards."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuconv.planning.describe import MATRIX_TITLES
from gpuconv.planning.spec import Spec
from gpuconv.verification.diagnosis.colour_matrices import SWAPPED_ORDER, Affine, combined_matrix, truncation_counts
from gpuconv.verification.diagnosis.fault_model import FaultModel
from gpuconv.verification.diagnosis.faults import Explanation, of_kind, settings_of, without
from gpuconv.verification.diagnosis.scoring import is_evident
from gpuconv.verification.diagnosis.settings import NO_FAULTS, FaultSettings, variant

_STANDARDS = {name: MATRIX_TITLES[name] for name in ("bt601", "bt709", "bt2020")} | {"analogue": "analogue YUV (PAL)"}
_MIN_SAMPLES = 24
_WRAP_DISTANCE = 48  # A value that has wrapped around is rarely more 8-bit steps than this from an end of the range.
# Wrong coefficients must move samples by this many 8-bit steps. An 8-bit fixed-point matrix does not, and is no fault.
_MIN_EFFECT = 1.0
_NOTICEABLE_EFFECT = 0.04  # In 8-bit steps.
_FAULT_PENALTY = 5.0  # One more fault costs about as much as one wrong coefficient.
_RIDGE = np.diag([1e-3, 1e-3, 1e-3, 1e-9])


def fit_matrix(model: FaultModel, settings: FaultSettings) -> FaultSettings:
    """Return the settings with the colour matrix that best fits the converter's output.

    The fit is by least squares, reweighted so that outliers do not count. A ridge term pulls it towards the correct
    matrix where the picture has too few colours to decide.
    """
    peak, matrix = model.frame.peak, combined_matrix(model.spec, NO_FAULTS.colour)
    clamps = all(settings.colour.clamps)
    wraps = not (model.frame.format.is_float or clamps)
    for index, row in enumerate(matrix):
        inputs, outputs = model.inputs(settings.sampling, index), model.unmixed(settings.storage, index)
        known = ~np.isnan(outputs + inputs.sum(axis=0))
        unclamped = (outputs != 0) & (np.abs(outputs - peak) > 0.01) & (np.abs(outputs) < 2 * peak)
        usable = known & ((outputs > 0.1) & (outputs < peak - 0.1) if clamps else unclamped)
        if np.count_nonzero(usable) < _MIN_SAMPLES:
            continue
        inputs, outputs = inputs[:, usable].astype(np.float64), outputs[usable]
        weights = np.where(wraps & (np.abs(outputs - peak / 2) > peak / 2 - _WRAP_DISTANCE), 1e-3, 1)
        errors = outputs - row @ inputs
        for _ in range(3):
            weighted = inputs * weights
            change = np.linalg.solve(weighted @ inputs.T + _RIDGE * weights.sum(), weighted @ errors)
            squares = np.square(errors - change @ inputs)
            weights = 1 / np.square(1 + squares / (16 * np.median(squares[::5]) + 1))
        row += change
    if not 0.1 < np.linalg.norm(matrix[:, :3]) < 20:
        return settings  # Such a matrix would only copy the fault `scale`, or fit a constant output.
    return settings._replace(colour=replace(settings.colour, fitted_matrix=tuple(map(tuple, matrix.tolist()))))


def is_credible(model: FaultModel, fitted: FaultSettings, rival: FaultSettings) -> bool:
    """Return whether the converter really seems to use the fitted matrix, and not the `rival` settings.

    A low error does not prove that, because a fit can come near almost any output.
    """
    pairs = zip(model.evidence(fitted), model.evidence(rival), model.frame.colours, strict=False)
    effect = max(np.quantile(np.nan_to_num(np.abs(first - second)), 0.995) for first, second, _ in pairs)
    return bool(effect >= _MIN_EFFECT) and is_evident(model, fitted, rival, min_share=0.3)


class _StandardMatch(NamedTuple):
    """How near the fitted matrix is to one standard matrix with some faults applied to it."""

    cost: float
    faults: Explanation
    standard: str
    matrix: Affine  # The standard matrix with those faults.
    effects: Affine  # For each fitted number, how many 8-bit steps its difference from `matrix` moves the samples.


def explain_fit(model: FaultModel, fitted: FaultSettings, candidates: Iterable[Explanation]) -> Explanation:
    """Split a fitted matrix into ordinary faults and the fault `coefficients`.

    The fit includes any swap, wrong range or truncation. Of the `candidates`, this chooses the faults that leave the
    fewest coefficients wrong. The result is empty if the fit is no plausible colour matrix.
    """
    spec, matrix = model.spec, combined_matrix(model.spec, fitted.colour)
    # How much each input varies independently of the others, which is how well the picture determines its coefficient.
    inputs = (np.nan_to_num(model.inputs(fitted.sampling, index)).astype(np.float64) for index in range(len(matrix)))
    spreads = [np.diag(np.linalg.inv(each @ each.T / each.shape[1] + _RIDGE)) ** -0.5 for each in inputs]
    noise = float(np.nanmedian(np.abs(np.concatenate(model.evidence(fitted)[:3]))))
    half_code, decodes = model.frame.quantum(fitted.storage.scale) / 2, spec.source.format.model == "yuv"

    def match(faults: Explanation, name: str) -> _StandardMatch:
        colour = settings_of(faults).colour
        colour = replace(colour, in_matrix=name) if decodes else replace(colour, out_matrix=name)
        standard = combined_matrix(spec, colour)
        standard[:, 3] -= half_code * truncation_counts(standard, colour)
        effects = np.abs(matrix - standard) * spreads
        cost = np.log1p(np.square(effects / max(_NOTICEABLE_EFFECT, noise / 6))).sum()
        cost += sum(_FAULT_PENALTY * (2 if fault.rare else 1) for fault in faults.values())
        return _StandardMatch(float(cost), faults, name, standard, effects)

    matrix_faults = [without(candidate, *of_kind("other", "tolerated")) for candidate in candidates]
    matrix_faults = [faults for faults in matrix_faults if not settings_of(faults).storage.swapped_last]
    best = min((match(faults, name) for faults in matrix_faults for name in _STANDARDS), key=lambda match: match.cost)
    # A matrix that is far from every standard, or that has an empty row or column, only imitates some other fault.
    sizes, usual = np.abs(matrix[:, :3]), np.abs(best.matrix[:, :3])
    far_off = np.count_nonzero(np.abs(matrix - best.matrix)[:, :3] > 0.3 * usual.max(axis=1, keepdims=True))
    if far_off > 2 or any((sizes.max(axis) < 0.2 * usual.max(axis)).any() for axis in (0, 1)):
        return {}
    matrix[:, 3] += half_code * truncation_counts(best.matrix, settings_of(best.faults).colour)
    fit = variant(_message(spec, matrix, best), fitted_matrix=tuple(map(tuple, matrix.tolist())))
    return {**best.faults, "coefficients": fit}


def _message(spec: Spec, fitted: Affine, nearest: _StandardMatch) -> str:
    """Say which coefficient is most wrong, and show the fitted formulas beside the correct ones."""
    source, result, faults = spec.source.format, spec.result.format, settings_of(nearest.faults).colour
    inputs, outputs = ([component.name for component in format.components[:3]] for format in (source, result))
    # A swap is reported as a cause of its own. It is undone here, so that the two columns can be compared.
    columns = SWAPPED_ORDER[source.model] if faults.in_swapped else range(4)
    rows = SWAPPED_ORDER[result.model][:3] if faults.out_swapped else range(len(fitted))
    fitted, standard, effects = (matrix[np.ix_(rows, columns)] for matrix in (fitted, nearest.matrix, nearest.effects))

    row, column = np.unravel_index(effects.argmax(), effects.shape)
    output = {"R": "red", "G": "green", "B": "blue"}.get(outputs[row], outputs[row])
    term = f"coefficient of {inputs[column]}" if column < len(inputs) else "offset"
    worst, usual = f"In the formula for {output}, the {term} is {fitted[row, column]:.3f}", standard[row, column]
    title = _STANDARDS[nearest.standard]
    if effects.max() < 4 * _NOTICEABLE_EFFECT:
        detail = f"They are the coefficients of {title}."
    elif np.sort(effects, axis=None)[-2] < max(4 * _NOTICEABLE_EFFECT, effects.max() / 8):
        detail = f"{worst}. All the others match {title}, which has {usual:.3f} there."
    else:
        detail = f"{worst}, but {title} has {usual:.3f} there. That is the largest difference."
    if "U" in inputs:
        detail += " Below, U and V stand for U-128 and V-128."

    actual = ["found", *_formulas(fitted, inputs, outputs)]
    correct = ["correct", *_formulas(combined_matrix(spec, NO_FAULTS.colour), inputs, outputs)]
    table = (f"  {left:<{max(map(len, actual))}}     {right}" for left, right in zip(actual, correct, strict=True))
    return "\n".join([f"The converter's coefficients match no standard matrix. {detail}", *table])


def _formulas(matrix: Affine, inputs: list[str], outputs: list[str]) -> Iterable[str]:
    """Yield each row of a matrix as text, such as "R =  1.164 Y + 0.000 U + 1.596 V -  18.6"."""
    for output, row in zip(outputs, matrix, strict=True):
        signs = ["-" if round(value, 3) < 0 else "+" for value in row]
        terms = " ".join(f"{signs[i]} {abs(row[i]):.3f} {name}" for i, name in enumerate(inputs))
        first_sign = "-" if signs[0] == "-" else " "
        yield f"{output} = {first_sign}{terms[2:]} {'-' if round(row[3], 1) < 0 else '+'} {abs(row[3]):5.1f}"
