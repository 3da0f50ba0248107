"""The variants of the faults that change the values of samples."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from gpuconv.model.colour import MATRICES
from gpuconv.model.frames import FrameFormat
from gpuconv.model.text import listed
from gpuconv.planning.describe import MATRIX_TITLES
from gpuconv.verification.diagnosis.colour_matrices import NEUTRAL_CHROMA
from gpuconv.verification.diagnosis.fault_model import FaultModel
from gpuconv.verification.diagnosis.memory import codes_per_step, with_swapped
from gpuconv.verification.diagnosis.settings import FaultSettings, Variant, variant
from gpuconv.verification.diagnosis.variants.layout import format_option

_COMMON_MATRICES = ("bt601", "bt709", "bt2020")
_MAX_LEVEL_RATIO = 1.9  # Other faults may change the mean level of the output by up to this factor.


def matrices(model: FaultModel, _: FaultSettings) -> Iterator[Variant]:
    """Yield each other standard matrix, for decoding the input and for encoding the output."""
    spec, to_grey = model.spec, model.spec.result.format.model == "gray"
    in_matrix, out_matrix = spec.colour.values.matrix, spec.result_colour.values.matrix
    if to_grey:
        in_matrix, out_matrix = None, "bt601" if spec.source.format.model == "rgb" else None
    for key, verb, correct in (("in_matrix", "decodes", in_matrix), ("out_matrix", "encodes", out_matrix)):
        for name in MATRICES:
            if correct and name != correct:
                message = f"The converter {verb} with the {MATRIX_TITLES[name]} matrix, "
                message += f"but should use {MATRIX_TITLES[correct]}."
                yield Variant(message, {key: name}, {} if to_grey else {key: name}, rare=name not in _COMMON_MATRICES)


def ranges(model: FaultModel, _: FaultSettings) -> Iterator[Variant]:
    """Yield the wrong range for the input or the output, and then a range conversion that is done twice."""
    in_range = model.spec.colour.values.range
    out_range = model.spec.result_colour.values.range if model.spec.result.format.model == "yuv" else None
    for side, verb, correct in (("in", "reads", in_range), ("out", "writes", out_range)):
        if correct:
            wrong, key = "full" if correct == "limited" else "limited", f"{side}_ranges"
            subject, fault = f"The converter {verb} the {side}put", f"as {wrong} range, but should use {correct} range."
            yield Variant(f"{subject} {fault}", {key: (wrong, wrong)}, {f"{side}_range": wrong})
            yield Variant(f"{subject}'s luma {fault} Chroma is correct.", {key: (wrong, correct)}, rare=True)
            yield Variant(f"{subject}'s chroma {fault} Luma is correct.", {key: (correct, wrong)}, rare=True)
    # In YUV, the extra conversion must repeat the correct one. The opposite one would cancel it, and give the wrong
    # range that is listed above.
    for direction, side, correct in ((1, "in", in_range), (-1, "out", out_range)):
        action = "expands 16..235 to 0..255" if direction > 0 else "compresses 0..255 to 16..235"
        for place in ("rgb", side) if correct == "limited" else ("rgb",):
            yield variant(f"The converter {action} once too often.", extra_range_change=(place, direction))


def offsets(model: FaultModel, _: FaultSettings) -> Iterator[Variant]:
    """Yield wrong values for black and for neutral chroma: none, the 8-bit value in a deeper format, or double."""
    sides = {"in": (model.spec.source, model.spec.colour), "out": (model.spec.result, model.spec.result_colour)}
    for side, (frame_format, colour) in sides.items():
        verb, sign = ("subtracts", -1) if side == "in" else ("adds", 1)
        unit, black = codes_per_step(frame_format), 16 * (colour.values.range == "limited")
        for names in ("UV", "Y", "YUV", "U", "V") if frame_format.format.model == "yuv" else ():
            right = {name: black if name == "Y" else NEUTRAL_CHROMA for name in names}
            for factor in dict.fromkeys((0, 1 / unit, 2)):
                used = {name: factor * value if value else 16 for name, value in right.items()}
                x, y, z = (sign * (used.get(name, 0) - right.get(name, 0)) for name in "YUV")
                amounts = (f"{unit * used[name]:g} instead of {unit * right[name]:g} for {name}" for name in names)
                message = f"In the {side}put's offsets, the converter {verb} {listed(amounts, 'and')}."
                if x or y or z:
                    yield variant(message, rare=len(names) == 1, offsets=(side, (x, y, z)))


def signed_reads(model: FaultModel, _: FaultSettings) -> Iterator[Variant]:
    """Yield a signed type for all the input's samples, for its chroma, and for its luma."""
    format = model.spec.source.format
    for names in () if format.is_float else {"yuv": ("YUV", "UV", "Y"), "rgb": ("RGB",), "gray": ("Y",)}[format.model]:
        message = f"The converter reads {listed(names, 'and')} as signed, so the upper half of the values is negative."
        yield variant(message, signed=names)


def normalisations(model: FaultModel, _: FaultSettings) -> Iterator[Variant]:
    """Yield each combination of a mistake in the mean and a mistake in the standard deviation."""
    spec, format = model.spec, model.spec.result.format
    if not (any(spec.mean) or set(spec.std) - {1}):
        return
    mean, std = np.array(spec.mean[:3]), np.array(spec.std[:3])
    reordered, first = "is in the reverse channel order", "is the first channel's in every channel"
    means = {"": mean, reordered: mean[::-1], "is not subtracted": 0 * mean, "is added": -mean, first: mean[:1]}
    means |= {"is 255 times too small": mean / 255, "is 255 times too large": mean * 255, "is the deviation": std}
    means |= {"is divided by the deviation first": mean / std, "is subtracted after the division": mean * std}
    stds = {"": std, reordered: std[::-1], "is not applied": std**0, "is a multiplier": 1 / std, first: std[:1]}
    stds |= {"is squared": std**2, "is 255 times too large": std * 255, "is the mean": np.where(mean, mean, std)}
    for (mean_fault, means_used), (std_fault, stds_used) in product(means.items(), stds.items()):
        faults = [f"the {name} {fault}" for name, fault in (("mean", mean_fault), ("deviation", std_fault)) if fault]
        used = (*np.resize(means_used, len(mean)), *spec.mean[3:]), (*np.resize(stds_used, len(std)), *spec.std[3:])
        order = [format.components.index(part) for part in format.in_memory_order]
        options = {name: ",".join(f"{used[i][j]:.6g}" for j in order) for i, name in enumerate(("mean", "std"))}
        if used != (spec.mean, spec.std):
            yield variant(f"In the normalisation, {listed(faults, 'and')}.", options, normalisation=used)


def uv_swaps(model: FaultModel, settings: FaultSettings) -> Iterator[Variant]:
    """Yield a swap of U and V in the output, and in the input."""
    if model.spec.result.format.model == "yuv":
        yield _output_swap(model, settings, "U and V are swapped in the output.")
    if model.spec.source.format.model == "yuv" and model.spec.result.format.model != "gray":
        yield _input_swap(model, settings, "The converter reads U as V, and V as U.")


def rb_swaps(model: FaultModel, settings: FaultSettings) -> Iterator[Variant]:
    """Yield a swap of red and blue: in an RGB output, or else in an RGB input, or else between two YUV formats."""
    spec, source, result = model.spec, model.spec.source.format, model.spec.result.format
    if result.model == "rgb":
        yield _output_swap(model, settings, "Red and blue are swapped.")
        if result.is_float and (spec.mean[0], spec.std[0]) != (spec.mean[2], spec.std[2]):
            yield variant("Red and blue are swapped after --mean and --std are applied to them.", swapped_last=True)
    elif source.model == "rgb":
        yield _input_swap(model, settings, "The converter reads red as blue, and blue as red.")
    elif source.model == result.model == "yuv":
        yield variant("Red and blue are swapped.", rare=True, rgb_swapped=True)


def _output_swap(model: FaultModel, settings: FaultSettings, message: str) -> Variant:
    format = with_swapped(settings.storage.out_format or model.spec.result.format)
    return variant(message, format_option("format", format), out_swapped=True)


def _input_swap(model: FaultModel, settings: FaultSettings, message: str) -> Variant:
    format = with_swapped(settings.sampling.in_format or model.spec.source.format)
    return variant(message, format_option("in_format", format) if model.frame.raw_input else {}, in_swapped=True)


def truncations(model: FaultModel, settings: FaultSettings) -> Iterator[Variant]:
    """Yield truncation of each result, and of each term of a matrix, if the output is coarse enough to show it."""
    if model.frame.quantum(settings.storage.scale) >= model.frame.finest_error:
        message = "The converter truncates values instead of rounding them, so they are half a step too low on average."
        yield variant(message, truncates="sums")
        if model.spec.result.format.model == "yuv":
            yield variant(message.replace("values", "U and V"), truncates="chroma")
        if (model.spec.source.format.model == "yuv") != (model.spec.result.format.model == "yuv"):
            message = "The converter truncates each term of the matrix, as FFmpeg's fast path does."
            yield variant(f"{message} That makes values too low by a step or more.", rare=True, truncates="terms")


def luma_floors(model: FaultModel, _: FaultSettings) -> Iterator[Variant]:
    """Yield OpenCV's treatment of luma below black, in a conversion from YUV to RGB."""
    if model.spec.source.format.model == "yuv" and model.spec.result.format.model == "rgb":
        yield variant("The converter raises luma below 16 to 16 before the matrix, as OpenCV does.", raises_luma=True)


def missing_clamps(model: FaultModel, _: FaultSettings) -> Iterator[Variant]:
    """Yield a missing clamp at both ends of the range, and at each end alone."""
    outcome = "stay out of range" if model.spec.result.format.is_float else "wrap around"
    yield variant(f"Values below black or above white are not clamped, so they {outcome}.", clamps=(False, False))
    yield variant(f"Values above white are not clamped, so they {outcome}.", clamps=(True, False))
    yield variant(f"Values below black are not clamped, so they {outcome}.", clamps=(False, True))


def scales(model: FaultModel, settings: FaultSettings) -> Iterator[Variant]:
    """Yield wrong scales of the output's colour and alpha, and then input bits from the wrong end of their words."""
    frame, source = model.frame, model.spec.source.format
    colour_scales = _likely_scales(model, settings, frame.colours)
    alpha_scales = _likely_scales(model, settings, range(3, 4)) if frame.format.has_alpha else []
    for scale, alpha_scale in product([*colour_scales, 1.0], [*alpha_scales, 1.0]):
        factors = {"colour": scale, "alpha": alpha_scale}
        if sentences := [_scale_text(frame.frame_format, name, by) for name, by in factors.items() if by != 1]:
            has_option = frame.format.is_float and (scale == alpha_scale or not frame.format.has_alpha)
            options = {"white": f"{frame.frame_format.white * scale:g}"} if has_option else {}
            yield variant(" ".join(sentences), options, scale=scale, alpha_scale=alpha_scale)
    if 0 < (spare := 16 - source.depth) < 8:
        message = f"The converter reads the input's {source.depth} bits {_wrong_end(high=not source.shift)}."
        shift, mask = (0, 0xFFFF >> spare) if source.shift else (spare, 0xFFFF >> spare & ~3)
        yield variant(message, in_bits=(shift, 0xFFFF))
        yield variant(message, in_bits=(shift, mask))


def _likely_scales(model: FaultModel, settings: FaultSettings, indices: range) -> list[float]:
    """Return the usual wrong scales that fit these components. A scale shows in the mean, whatever else is wrong."""
    frame, format, unscaled = model.frame, model.frame.format, replace(settings.storage, scale=1.0, alpha_scale=1.0)
    actual = np.abs(np.concatenate([model.actual(index, unscaled) for index in indices]))
    exact = np.abs(np.concatenate([model.exact(index) for index in indices]))
    actual = actual[~np.isnan(actual)]
    if not (actual.any() and exact.any()):
        return []
    usual = [1 / 255, 255.0] if format.is_float else [1 / frame.frame_format.white]
    if format.sample_bytes == 2 and not format.is_float:
        spare = 2.0 ** ((16 - format.depth) or 6)
        usual += [1 / spare, spare, 1 / 256, 1 / 257, 1 / 4]
    ratio = actual.mean() / exact.mean()
    likely = [scale for scale in usual if 1 / _MAX_LEVEL_RATIO < ratio / scale < _MAX_LEVEL_RATIO]
    if not format.is_float and actual.max() <= 1.01 * frame.quantum():  # Rounding to 0 and 1 hides the mean.
        likely.append(1 / frame.frame_format.white)
    return list(dict.fromkeys(likely))


def _scale_text(frame_format: FrameFormat, name: str, scale: float) -> str:
    depth, white = frame_format.format.depth, frame_format.white
    if scale == 2.0 ** (depth - 16 if frame_format.format.shift else 16 - depth):
        return f"The output's {name} has its {depth} bits {_wrong_end(high=scale > 1)}."
    return f"The output's {name} runs from 0 to {white * scale:.5g}, but should run from 0 to {white:g}."


def _wrong_end(*, high: bool) -> str:
    used, correct = ("high", "low") if high else ("low", "high")
    return f"at the {used} end of each 16-bit word, but they belong at the {correct} end"
