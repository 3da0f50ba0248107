"""Faults in the values of samples."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpuconv.model.colour import MATRICES
from gpuconv.model.formats import FORMATS, PixelFormat
from gpuconv.model.text import listed
from gpuconv.planning.describe import MATRIX_TITLES
from gpuconv.verification.diagnosis.imitation import Imitation
from gpuconv.verification.diagnosis.memory import with_swapped
from gpuconv.verification.diagnosis.recipe import Recipe, Variant, variant

_COMMON_MATRICES = ("bt601", "bt709", "bt2020")
_OTHER_RANGE = {"limited": "full", "full": "limited"}
_NEAR_SCALE = 1.9  # how far another fault may move the mean level


def matrices(imitation: Imitation, _: Recipe) -> Iterator[Variant]:
    spec = imitation.spec
    given, made = spec.colour.values.matrix, spec.result_colour.values.matrix
    if spec.result.format.model == "gray":
        given, made = None, "bt601" if spec.source.format.model == "rgb" else None
    for side, verb, right in (("in", "decodes", given), ("out", "encodes", made)):
        for name in (name for name in MATRICES if right and name != right):
            yield Variant(
                f"It {verb} with the {MATRIX_TITLES[name]} matrix, where {MATRIX_TITLES[right or '']} is right.",
                {f"{side}_matrix": name},
                {} if spec.result.format.model == "gray" else {f"{side}_matrix": name},
                rare=name not in _COMMON_MATRICES,
            )


def ranges(imitation: Imitation, _: Recipe) -> Iterator[Variant]:
    spec = imitation.spec
    given = spec.colour.values.range
    made = spec.result_colour.values.range if spec.result.format.model == "yuv" else None
    for side, right in (("in", given), ("out", made)):
        if right:
            other, key = _OTHER_RANGE[right], f"{side}_ranges"
            does = f"takes {right}-range {{}} for {other}" if side == "in" else f"writes {other}-range {{}} for {right}"
            yield Variant(f"It {does.format(side + 'put')}.", {key: (other, other)}, {f"{side}_range": other})
            yield Variant(f"It {does.format('luma')}, though chroma is right.", {key: (other, right)}, rare=True)
            yield Variant(f"It {does.format('chroma')}, though luma is right.", {key: (right, other)}, rare=True)
    for times, does in ((1, "expands 16..235 to 0..255"), (-1, "compresses 0..255 to 16..235")):
        # Elsewhere it would undo the right conversion, and so be the other range.
        in_yuv = ["in"] * (given == "limited" and times > 0) + ["out"] * (made == "limited" and times < 0)
        for place in ("rgb", *in_yuv):
            yield variant(f"It {does} once too often.", again=(place, times))


def uv_swaps(imitation: Imitation, recipe: Recipe) -> Iterator[Variant]:
    given, made = imitation.spec.source.format, imitation.spec.result.format
    if made.model == "yuv":
        options = format_option("format", with_swapped(recipe.storing.out_format or made))
        yield variant("U and V are swapped in the output.", options, out_swapped=True)
    if given.model == "yuv" and made.model != "gray":
        options = format_option("in_format", with_swapped(recipe.sampling.in_format or given))
        yield variant("It reads U as V, and V as U.", options if imitation.scene.raw_input else {}, in_swapped=True)


def rb_swaps(imitation: Imitation, recipe: Recipe) -> Iterator[Variant]:
    spec, says = imitation.spec, "Red and blue are swapped."
    given, made = spec.source.format, spec.result.format
    if made.model == "rgb":
        options = format_option("format", with_swapped(recipe.storing.out_format or made))
        yield variant(says, options, out_swapped=True)
        if made.is_float and (spec.mean[0], spec.std[0]) != (spec.mean[2], spec.std[2]):
            yield variant("Red and blue are swapped, each with its own mean and deviation.", swapped_last=True)
    elif given.model == "rgb":
        options = format_option("in_format", with_swapped(recipe.sampling.in_format or given))
        yield variant(
            "It reads red as blue, and blue as red.", options if imitation.scene.raw_input else {}, in_swapped=True
        )
    elif given.model == made.model == "yuv":
        yield variant(says, rare=True, rgb_swapped=True)


def format_option(name: str, format: PixelFormat) -> dict[str, object]:
    """The option that names a format with these samples in this order, if there is one."""

    def order(one: PixelFormat) -> tuple[object, ...]:
        places = [(part.name, part.plane * (one.model == "yuv")) for part in one.in_memory_order]
        return places, one.subsampling, one.depth, one.shift

    return next(({name: row.name} for row in FORMATS.values() if order(row) == order(format)), {})


def truncations(imitation: Imitation, recipe: Recipe) -> Iterator[Variant]:
    if imitation.scene.spacing(recipe.storing.scale) >= imitation.scene.grain:
        yield variant("It cuts values off where it should round them, so they are half a step low.", truncates="sums")
        if (imitation.spec.source.format.model == "yuv") != (imitation.spec.result.format.model == "yuv"):
            says = "It cuts off each term of the matrix, as FFmpeg's fast path does, so values are a step or more low."
            yield variant(says, rare=True, truncates="terms")


def luma_floors(imitation: Imitation, _: Recipe) -> Iterator[Variant]:
    if imitation.spec.source.format.model == "yuv" and imitation.spec.result.format.model == "rgb":
        yield variant("It raises luma below 16 to 16 before the matrix, as OpenCV does.", raises_luma=True)


def missing_clamps(imitation: Imitation, _: Recipe) -> Iterator[Variant]:
    outcome = "are left out of range" if imitation.spec.result.format.is_float else "wrap around"
    for clamps, which in (
        ((False, False), "past black or white"),
        ((True, False), "past white"),
        ((False, True), "below black"),
    ):
        yield variant(f"Values {which} are not clamped, and {outcome}.", clamps=clamps)


def scales(imitation: Imitation, recipe: Recipe) -> Iterator[Variant]:
    """The output's scale shows in its mean level, whatever else is wrong."""
    scene, given = imitation.scene, imitation.spec.source.format
    colours = _scales_of(imitation, recipe, scene.colours)
    alphas = _scales_of(imitation, recipe, range(3, len(scene.parts)))
    for scale, alpha_scale in ((a, b) for a in (*colours, 1.0) for b in (*alphas, 1.0) if (a, b) != (1, 1)):
        wrong = [
            f"{what} {_scale_text(imitation, one)}"
            for what, one in (("colour", scale), ("alpha", alpha_scale))
            if one != 1
        ]
        shares_plan_with = scene.frame_format.format.is_float and (scale == alpha_scale or len(scene.parts) < 4)
        options = {"white": f"{scene.frame_format.white * scale:g}"} if shares_plan_with else {}
        yield variant(f"Its {listed(wrong, 'and its')}.", options, scale=scale, alpha_scale=alpha_scale)
    spare = 16 - given.depth
    if 0 < spare < 8:
        end, other = ("high", "low") if given.shift else ("low", "high")
        says = f"It takes the input's {given.depth} bits from the {other} end of 16, and they are at the {end} end."
        for in_bits in (
            ((0, 0xFFFF), (0, 0xFFFF >> spare)) if given.shift else ((spare, 0xFFFF), (spare, 0xFFFF >> spare & ~3))
        ):
            yield variant(says, in_bits=in_bits)


def _scales_of(imitation: Imitation, recipe: Recipe, numbers: range) -> list[float]:
    if not numbers:
        return []
    format, storing = imitation.scene.frame_format.format, replace(recipe.storing, scale=1.0, alpha_scale=1.0)
    found, exact = (
        np.abs(np.concatenate(planes))
        for planes in ([imitation.found(storing, n) for n in numbers], [imitation.exact(n) for n in numbers])
    )
    found = found[~np.isnan(found)]
    if not (found.any() and exact.any()):
        return []
    possible = [1 / 255, 255.0] if format.is_float else [1 / imitation.scene.frame_format.white]
    if format.sample_bytes == 2 and not format.is_float:
        spare = 2.0 ** ((16 - format.depth) or 6)
        possible += [1 / spare, spare, 1 / 256, 1 / 257, 1 / 4]
    ratio = found.mean() / exact.mean()
    near = [scale for scale in possible if 1 / _NEAR_SCALE < ratio / scale < _NEAR_SCALE]
    if not format.is_float:  # here the type hides the level
        only_ones = found.max() <= 1.01 * imitation.scene.spacing(1.0)
        least = min(np.mean(imitation.found(storing, n) >= imitation.scene.top) for n in numbers)
        saturated = least > 0.5 > np.mean(exact >= imitation.scene.top - 64)
        near += [1 / imitation.scene.frame_format.white] * bool(only_ones) + [255.0] * bool(saturated)
    return list(dict.fromkeys(near))


def _scale_text(imitation: Imitation, scale: float) -> str:
    frame_format = imitation.scene.frame_format
    if scale == 2.0 ** ((16 - frame_format.format.depth) * (-1 if frame_format.format.shift else 1)):
        ends = ("low", "high") if scale < 1 else ("high", "low")
        return f"has its {frame_format.format.depth} bits at the {ends[0]} end of 16, not the {ends[1]}"
    return f"runs from 0 to {frame_format.white * scale:.5g}, not to {frame_format.white:g}"
