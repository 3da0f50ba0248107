"""The variants of the faults that sample the picture at the wrong positions, or with the wrong filter."""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import product

from gpuconv.model import matrices
from gpuconv.model.colour import SITINGS
from gpuconv.model.filters import FILTERS, KERNEL_RADII, WARP_TAPS
from gpuconv.model.geometry import FLIPS, ROTATIONS, UNROTATED, Orientation
from gpuconv.model.text import listed
from gpuconv.planning.spec import Spec
from gpuconv.verification.diagnosis.fault_model import FaultModel
from gpuconv.verification.diagnosis.settings import FaultSettings, Variant, variant

_FLIP_TITLES = {(False, True): "upside down", (True, False): "mirrored", (True, True): "upside down and mirrored"}
_FILTER_TITLES = {
    "nearest": "the nearest sample",
    "bilinear": "a bilinear filter",
    "bicubic": "a bicubic filter (a = -0.5)",
    "bicubic-opencv": "OpenCV's bicubic filter (a = -0.75)",
    "bicubic-ffmpeg": "FFmpeg's bicubic filter (a = -0.6)",
    "lanczos": "a Lanczos filter of 3 lobes",
    "lanczos4": "OpenCV's Lanczos filter of 4 lobes",
    "area": "an area average",
}
_HALF = Fraction(1, 2)
_SHIFT_DISTANCES = (_HALF, Fraction(1), Fraction(2), Fraction(4))  # The search changes a shift by so many pixels.


def flips(model: FaultModel, _: FaultSettings) -> Iterator[Variant]:
    """Yield each flip at each stage. The stage makes a difference if there is a crop, or if chroma is not centred."""
    for stage, (axes, title) in product(("flips", "out_flips"), _FLIP_TITLES.items()):
        wanted = model.spec.framing.rotation.then(Orientation(False, axes))
        turns = product([(None, UNROTATED), *ROTATIONS.items()], [(None, UNROTATED), *FLIPS.items()])
        options = next({"rotate": rotate, "flip": flip} for (rotate, a), (flip, b) in turns if a.then(b) == wanted)
        yield Variant(f"The picture is {title}.", {stage: axes}, options if stage == "flips" else {})


def filters(model: FaultModel, _: FaultSettings) -> Iterator[Variant]:
    """Yield each other filter for a resize or warp, with and without antialiasing where that makes a difference."""
    spec, framing = model.spec, model.spec.framing
    if not framing.resamples:
        return
    shrinks = not framing.warp and any(framing.placed[axis] < framing.crop[axis] for axis in (0, 1))
    can_antialias = KERNEL_RADII if shrinks else ()

    def title(name: str, antialias: bool) -> str:
        return _FILTER_TITLES[name] + (" and no antialiasing" if name in can_antialias and not antialias else "")

    correct = title(spec.filter, spec.antialias)
    for name in WARP_TAPS if framing.warp else _FILTER_TITLES:
        for antialias in (spec.antialias, not spec.antialias) if name in can_antialias else (spec.antialias,):
            if (name, antialias) != (spec.filter, spec.antialias):
                message = f"The converter resamples with {title(name, antialias)}, but should use {correct}."
                options = {"filter": name, "no_antialias": not antialias} if name in FILTERS else {}
                yield variant(message, options, filter=name, antialias=antialias)


def chroma_samplings(model: FaultModel, settings: FaultSettings) -> Iterator[Variant]:
    """Yield the combinations of a chroma filter and a chroma siting. For each of them, None means the correct one."""
    spec, source, result = model.spec, model.spec.source.format, model.spec.result.format
    if result.model == "gray" or not (source.is_subsampled or result.is_subsampled):
        return
    downsamples = any(result.subsampling[axis] > source.subsampling[axis] for axis in (0, 1))
    keeps_subsampling = spec.plane_by_plane and source.subsampling == result.subsampling
    correct = spec.chroma_filter if source.is_subsampled else spec.subsampling_filter
    names = [None, "nearest", "bilinear", *(["area"] if result.is_subsampled else []), "bicubic", "bicubic-ffmpeg"]
    sitings: list[tuple[str | None, str | None]] = [(None, None)]  # The input's siting, and the output's.
    sitings += [(name, None) for name in SITINGS if source.is_subsampled and name != spec.colour.values.siting]
    sitings += [(None, name) for name in SITINGS if result.is_subsampled and name != spec.result_colour.values.siting]
    sitings += [(name, name) for name in SITINGS if keeps_subsampling and name != spec.colour.values.siting]
    for name, siting in product(names, sitings):
        if name == ("nearest" if any(siting) else None) or (name == correct and not spec.framing.resamples):
            continue
        yield (plain := _chroma_variant(spec, name, *siting, unfiltered=False))
        if name == "nearest" and _can_upsample_first(spec, settings):
            yield Variant(plain.message, {**plain.changes, "upsamples_first": True})
        if downsamples and (name or correct) == "bilinear":
            yield _chroma_variant(spec, name, *siting, unfiltered=True)
    if downsamples and correct == "bilinear":
        yield _chroma_variant(spec, None, None, None, unfiltered=True)


def _chroma_variant(
    spec: Spec, filter: str | None, in_siting: str | None, out_siting: str | None, *, unfiltered: bool
) -> Variant:
    """Build one variant of `chroma-sampling`. `unfiltered` means that chroma is downsampled without antialiasing."""
    faults = []
    if unfiltered or (filter == "nearest" and not spec.source.format.is_subsampled):
        faults.append("taken from the nearest pixels without filtering")
    elif filter == "nearest":
        faults.append("repeated instead of interpolated")
    elif filter:
        faults.append(f"resampled with {_FILTER_TITLES[filter]}")
    for verb, siting, colour in (("read", in_siting, spec.colour), ("written", out_siting, spec.result_colour)):
        if siting:
            faults.append(f"{verb} with the siting '{siting}' instead of '{colour.values.siting}'")
    # An option whose value is None is left out of the flags.
    shared = {"chroma_filter": filter, "in_siting": in_siting, "out_siting": out_siting}
    has_options = filter in (None, *FILTERS) and not (unfiltered and spec.framing.resamples)
    options = {**shared, "no_antialias": unfiltered} if has_options else {}
    message, is_rare = f"Chroma is {listed(faults, 'and')}.", filter not in (None, "nearest", "bilinear", "area")
    return variant(message, options, is_rare, **shared, chroma_antialias=False if unfiltered else None)


def ratios(model: FaultModel, _: FaultSettings) -> Iterator[Variant]:
    """Yield the wrong ratios of a resize: those with too few bits, those of the other axis, and the inverse."""
    framing = model.spec.framing
    correct = x, y = tuple(Fraction(framing.crop[axis], framing.placed[axis]) for axis in (0, 1))
    # An integer division may give 0. The tiny ratio that stands for it also reads only the first pixel.
    rounded = [(math.floor(x * unit), math.floor(y * unit), unit) for unit in (1, 16, 256)]
    rounded += [(whole(x), whole(y), 1) for whole in (math.ceil, round)]
    wrong = [tuple(Fraction(count, unit) or Fraction(1, 2**20) for count in counts) for *counts, unit in rounded]
    wrong += [tuple(Fraction(1, max(1, math.floor(1 / ratio))) for ratio in correct), (y, x), (x, x), (y, y)]
    for used in dict.fromkeys([*wrong, (1 / x, 1 / y)]):
        if used != correct and framing.resamples and not framing.warp:
            found, right = (" and ".join(f"{round(float(by), 4):g}" for by in pair) for pair in (used, correct))
            message = f"For each output pixel, the converter moves {found} input pixels in x and y, instead of {right}."
            yield variant(message, ratios=used)


def warps(model: FaultModel, _: FaultSettings) -> Iterator[Variant]:
    """Yield the mistakes in getting the matrix from the output to the input."""
    if not ((correct := model.spec.framing.warp) and (forwards := matrices.inverse(correct))):
        return
    a, b, c, d, e, f, g, h, i = correct
    for fault, matrix in {
        "applies the warp in the wrong direction: it uses the matrix where it should use the inverse": forwards,
        "transposes the 2x2 part of the warp's matrix": (a, d, c, b, e, f, g, h, i),
        "transposes the warp's matrix": (a, d, g, b, e, h, c, f, i),
        "leaves out the warp's translation": (a, b, 0, d, e, 0, g, h, i),
        "gives the warp's translation the wrong sign": (a, b, -c, d, e, -f, g, h, i),
        "inverts the warp's translation by only changing its sign": (a, b, -forwards[2], d, e, -forwards[5], g, h, i),
        "swaps x and y in the warp": (e, d, f, b, a, c, h, g, i),
        "leaves out the division of a perspective warp": (a, b, c, d, e, f, 0, 0, i),
    }.items():
        if matrix != correct and matrices.inverse(matrix) and matrix[8]:
            matrix = matrices.normalised(matrix, model.spec.framing.size)
            options = {"warp": ",".join(f"{number + 0.0:.7g}" for number in matrix), "warp_inverse": True}
            yield variant(f"The converter {fault}.", options, warp=matrix)


def shifts(model: FaultModel, settings: FaultSettings) -> Iterator[Variant]:
    """Yield the usual mistakes in pixel coordinates, and then the shifts that are near the present shift."""
    framing = model.spec.framing
    ratios = [Fraction(1) if framing.warp else Fraction(framing.crop[axis], framing.placed[axis]) for axis in (0, 1)]
    ratios = list(settings.sampling.ratios or ratios)
    if framing.warp:
        yield variant("The converter's warp puts whole coordinates at pixel edges, not centres.", corners=True)
    elif ratios != [1, 1]:
        corners = "The converter aligns the centres of the corner pixels (align_corners) instead of the outer edges."
        yield variant(corners, corners=True)
        x, y = (_HALF * (1 - ratio) for ratio in ratios)
        yield variant("The converter reads the input at output_x * ratio, with no half-pixel offsets.", shift=(x, y))
        message = "The converter reads the input at floor(output_x * ratio), as OpenCV's INTER_NEAREST does."
        yield variant(message, shift=(x - _HALF, y - _HALF))
    # Short moves may be diagonal, and are tried in output pixels as well as in input pixels.
    directions = product(_SHIFT_DISTANCES, (-1, 0, 1), (-1, 0, 1))
    moves = {(distance * x, distance * y) for distance, x, y in directions if distance <= 1 or not (x and y)}
    moves |= {(x * ratios[0], y * ratios[1]) for x, y in moves if max(abs(x), abs(y)) <= 1}
    for x, y in sorted(moves, key=lambda move: (abs(move[0]) + abs(move[1]), move)):
        if (x or y) and any(shift := (settings.sampling.shift[0] + x, settings.sampling.shift[1] + y)):
            yield _shift_variant(shift)


def _shift_variant(shift: tuple[Fraction, Fraction]) -> Variant:
    """Build one variant of `shifted`. A converter that reads further right moves the picture to the left."""
    moves = [
        f"{backwards if by > 0 else forwards} by {float(abs(by)):.3g} input {'pixel' if abs(by) == 1 else 'pixels'}"
        for by, backwards, forwards in zip(shift, ("left", "up"), ("right", "down"), strict=True)
        if by
    ]
    return variant(f"The picture is moved {listed(moves, 'and')}.", shift=shift)


def early_upsamplings(model: FaultModel, settings: FaultSettings) -> Iterator[Variant]:
    """Yield the upsampling of chroma as a separate operation before the resize."""
    if _can_upsample_first(model.spec, settings):
        yield variant("The converter upsamples chroma to full size before it resamples.", upsamples_first=True)


def _can_upsample_first(spec: Spec, settings: FaultSettings) -> bool:
    """Return whether it would make a difference to upsample chroma first."""
    interpolates = spec.framing.resamples or any(by.denominator > 1 for by in settings.sampling.shift)
    return spec.source.format.is_subsampled and (interpolates or spec.plane_by_plane)


def roundings(model: FaultModel, _: FaultSettings) -> Iterator[Variant]:
    """Yield the two ways to round between resampling and the colour matrix."""
    if not (model.spec.source.format.is_float or model.spec.plane_by_plane):
        for ties in ("up", "even"):
            yield variant("The converter rounds the resampled values before it applies the matrix.", rounding=ties)
