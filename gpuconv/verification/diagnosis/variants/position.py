"""Faults in where the picture is sampled, and with which filter."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import product

from gpuconv.model.colour import SITINGS
from gpuconv.model.filters import FILTERS, KERNEL_RADII, WARP_TAPS
from gpuconv.model.geometry import FLIPS, ROTATIONS, UNROTATED, Box, Orientation
from gpuconv.model.text import listed
from gpuconv.planning.spec import Spec
from gpuconv.verification.diagnosis.imitation import Imitation
from gpuconv.verification.diagnosis.recipe import Recipe, Variant, variant

_FLIPS = {(False, True): "upside down", (True, False): "mirrored", (True, True): "upside down and mirrored"}
_FILTER_TITLES = {
    "nearest": "the nearest sample",
    "bilinear": "a bilinear filter",
    "bicubic": "a bicubic filter with a = -0.5",
    "bicubic-opencv": "OpenCV's bicubic filter (a = -0.75)",
    "bicubic-ffmpeg": "FFmpeg's bicubic filter (a = -0.6)",
    "lanczos": "a Lanczos filter of 3 lobes",
    "lanczos4": "OpenCV's Lanczos filter of 4 lobes",
    "area": "an area average",
}
_HALF = Fraction(1, 2)
_STRIDES = (_HALF, Fraction(1), Fraction(2), Fraction(4))  # by which a shift is sought


def flips(imitation: Imitation, _: Recipe) -> Iterator[Variant]:
    """Chroma that is not centred, and a crop, tell at which stage it happened."""
    spec = imitation.spec
    for stage in ("flips", "out_flips", *["plane_flips"] * spec.source.format.is_subsampled):
        for axes, how in _FLIPS.items():
            options = turning_options(spec.framing.rotation.then(Orientation(False, axes))) if stage == "flips" else {}
            yield Variant(f"The picture is {how}.", {stage: axes}, options)


def turning_options(turn: Orientation) -> dict[str, object]:
    return next(
        {"rotate": rotate, "flip": flip}
        for rotate, flip in product((None, *ROTATIONS), (None, *FLIPS))
        if ROTATIONS.get(rotate or "", UNROTATED).then(FLIPS.get(flip or "", UNROTATED)) == turn
    )


def filters(imitation: Imitation, _: Recipe) -> Iterator[Variant]:
    spec, framing = imitation.spec, imitation.spec.framing
    if not framing.resamples:
        return
    shrinks = not framing.warp and any(map(int.__lt__, framing.placed.size, framing.crop.size))
    for name in WARP_TAPS if framing.warp else _FILTER_TITLES:
        for antialias in (spec.antialias, not spec.antialias)[: 1 + (shrinks and name in KERNEL_RADII)]:
            if (name, antialias) != (spec.filter, spec.antialias):
                found, right = (
                    _filter_text(name, antialias, shrinks),
                    _filter_text(spec.filter, spec.antialias, shrinks),
                )
                options = {"filter": name, "no_antialias": not antialias} if name in FILTERS else {}
                yield variant(
                    f"It resamples with {found}, not with {right}.", options, filter=name, antialias=antialias
                )


def _filter_text(name: str, antialias: bool, shrinks: bool) -> str:
    return _FILTER_TITLES[name] + (" and no antialiasing" if shrinks and not antialias and name in KERNEL_RADII else "")


def chroma_samplings(imitation: Imitation, recipe: Recipe) -> Iterator[Variant]:
    spec = imitation.spec
    given, made = spec.source.format, spec.result.format
    if made.model == "gray" or not (given.is_subsampled or made.is_subsampled):
        return
    shrinks = any(map(int.__gt__, made.subsampling, given.subsampling))
    stays = spec.plane_by_plane and given.subsampling == made.subsampling
    right = spec.chroma_filter if given.is_subsampled else spec.subsampling_filter
    names = ["nearest", "bilinear", *["area"] * made.is_subsampled, "bicubic", "bicubic-ffmpeg"]
    sitings: list[tuple[str | None, str | None]] = [(None, None)]
    sitings += [(name, None) for name in SITINGS if given.is_subsampled and name != spec.colour.values.siting]
    sitings += [(None, name) for name in SITINGS if made.is_subsampled and name != spec.result_colour.values.siting]
    sitings += [(name, name) for name in SITINGS if stays and name != spec.colour.values.siting]
    for name, (in_siting, out_siting) in product([None, *names], sitings):
        if (name, in_siting, out_siting) == (None, None, None) or (name == "nearest" and (in_siting or out_siting)):
            continue
        if name == right and not spec.framing.resamples:
            continue
        for picks in (False, True)[: 1 + (shrinks and (name or right) == "bilinear")]:
            one = _chroma_variant(spec, name, in_siting, out_siting, picks)
            yield one
            if name == "nearest" and _has_order(spec, recipe):
                yield Variant(one.says, {**one.changes, "converts_first": True})
    if shrinks and right == "bilinear":
        yield _chroma_variant(spec, None, None, None, True)


def _chroma_variant(
    spec: Spec, name: str | None, in_siting: str | None, out_siting: str | None, picks: bool
) -> Variant:
    done = []
    if picks or (name == "nearest" and not spec.source.format.is_subsampled):
        done.append("picked from the nearest pixels without filtering")
    elif name:
        done.append(
            "repeated instead of interpolated" if name == "nearest" else f"resampled with {_FILTER_TITLES[name]}"
        )
    done += [f"read with the siting {in_siting} ({spec.colour.values.siting} is right)"] * bool(in_siting)
    done += [f"made with the siting {out_siting} ({spec.result_colour.values.siting} is right)"] * bool(out_siting)
    changes = {"chroma_filter": name, "in_siting": in_siting, "out_siting": out_siting}
    options: dict[str, object] = {key: value for key, value in changes.items() if value}
    possible = name in (None, *FILTERS) and not (picks and spec.framing.resamples)
    return Variant(
        f"Chroma is {listed(done, 'and')}.",
        changes | ({"chroma_antialias": False} if picks else {}),
        options | ({"no_antialias": True} if picks else {}) if possible else {},
        rare=name not in (None, "nearest", "bilinear", "area"),
    )


def shifts(imitation: Imitation, recipe: Recipe) -> Iterator[Variant]:
    """The usual slips, and then steps away from the shift so far, in the input's pixels and the output's."""
    spec, framing = imitation.spec, imitation.spec.framing
    ratios = [Fraction(1) if framing.warp else Fraction(framing.crop[d], framing.placed[d]) for d in (0, 1)]
    if framing.warp:
        yield variant("It applies the matrix with pixel edges at whole numbers, not centres.", corners="edges")
    elif ratios != [1, 1]:
        says = "It aligns the corner pixels (align_corners), where the pictures' edges should meet."
        yield variant(says, corners="picture")
        across, down = (_HALF * (1 - ratio) for ratio in ratios)
        yield variant("It reads at output * ratio, without the half-pixel offsets.", shift=(across, down))
        yield variant(
            "It reads at floor(output * ratio), as OpenCV's nearest does.", shift=(across - _HALF, down - _HALF)
        )
        if spec.plane_by_plane:
            yield variant(says, corners="planes")
    moves = {
        (stride * x, stride * y)
        for stride in _STRIDES
        for x, y in product((-1, 0, 1), repeat=2)
        if stride <= 1 or not x * y
    }
    moves |= {(x * ratios[0], y * ratios[1]) for x, y in moves if max(abs(x), abs(y)) <= 1}
    for x, y in sorted(moves, key=lambda move: (abs(move[0]) + abs(move[1]), move)):
        shift = (recipe.sampling.shift[0] + x, recipe.sampling.shift[1] + y)
        if (x or y) and any(shift):
            yield _shifted(spec, shift)


def _shifted(spec: Spec, shift: tuple[Fraction, Fraction]) -> Variant:
    ways = [
        f"{float(abs(by)):.3g} {before if by > 0 else after}"
        for by, before, after in zip(shift, ("to the left", "up"), ("to the right", "down"), strict=True)
        if by
    ]
    framing, options = spec.framing, {}
    if not (framing.resamples or spec.result.format.model == "yuv") and framing.crop == framing.placed == Box(
        *framing.rotated
    ):
        warp = f"1,0,{float(-shift[0]):g},0,1,{float(-shift[1]):g}"
        options = {"warp": warp, "filter": "bilinear", "border": "clamp"}
    return variant(f"The picture is moved {listed(ways, 'and')}, in the input's pixels.", options, shift=shift)


def orders(imitation: Imitation, recipe: Recipe) -> Iterator[Variant]:
    if _has_order(imitation.spec, recipe):
        yield variant("It brings chroma to full size before it resamples the picture.", converts_first=True)


def _has_order(spec: Spec, recipe: Recipe) -> bool:
    moves = spec.framing.resamples or any(by.denominator > 1 for by in recipe.sampling.shift)
    return spec.source.format.is_subsampled and not spec.framing.warp and (moves or spec.plane_by_plane)


def roundings(imitation: Imitation, _: Recipe) -> Iterator[Variant]:
    if not (imitation.spec.source.format.is_float or imitation.spec.plane_by_plane):
        for ties in ("up", "even"):
            yield variant("It rounds resampled values before the matrix.", rounds_between=ties)
