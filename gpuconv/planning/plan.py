"""The Plan for a Spec: a short list of passes, joined by float planes. The common jobs are one pass."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from gpuconv.model.colour import Quantisation, quantisations, rgb_to_yuv, yuv_to_rgb
from gpuconv.model.filters import OVERSHOOTING
from gpuconv.model.formats import FORMATS
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Box, Size
from gpuconv.planning import steps
from gpuconv.planning.framing import Framing
from gpuconv.planning.passes import Channel, FramePlan, Layout, Operand, Pass, SampleType, Sampling
from gpuconv.planning.sampling import PIXELS, Lattice, plan_copy, plan_sampling
from gpuconv.planning.spec import Layer, Spec
from gpuconv.planning.steps import StepList
from gpuconv.planning.tone import tone_steps


def build_plan(spec: Spec) -> FramePlan:
    """Cached, unless the cache would keep a still's pixels alive."""
    return _build(spec) if any(layer.still for layer in spec.layers) else _cached(spec)


def _build(spec: Spec) -> FramePlan:
    builder = _Builder()
    builder.convert(spec, _Buffer("source", spec.source), _Buffer("result", spec.result))
    return FramePlan(tuple(builder.passes), builder.temporaries, builder.stills, builder.colour, spec=spec)


_cached = lru_cache(maxsize=16)(_build)


class _Buffer(NamedTuple):
    name: str
    frame_format: FrameFormat

    def operand(self, numbers: Iterable[int], *, whole_words: bool = False) -> Operand:
        return _operand([(self, number) for number in numbers], whole_words)

    def channels(self, colours: int, alpha: bool) -> Operand:
        """Its components in a Recipe's order. Grey serves for each colour that is needed."""
        gray = colours == 1 or self.frame_format.format.model == "gray"
        return self.operand([*([0, 0, 0] if gray else [0, 1, 2]), 3][: 4 if alpha else colours])


def _operand(parts: Sequence[tuple[_Buffer, int]], whole_words: bool = False) -> Operand:
    """Planes and grids are numbered as they come, so that I420 and YV12, say, share a kernel."""
    format = parts[0][0].frame_format.format
    found = [
        (b.name, (*b.frame_format.format.components, *b.frame_format.format.padding)[number]) for b, number in parts
    ]
    planes = list(dict.fromkeys((name, part.plane) for name, part in found))
    slots = tuple(
        Channel(
            planes.index((name, part.plane)), part.offset, part.step, int(part.subsampled != found[0][1].subsampled)
        )
        for name, part in found
    )
    return Operand(
        Layout(SampleType[format.dtype.upper()], 0 if whole_words else format.shift, slots),
        tuple((buffer.name, number) for buffer, number in parts),
        " ".join(part.name for _, part in found),
    )


def _stays_in_range(spec: Spec) -> bool:
    """Whether every code that the source can hold is a colour from black to white."""
    format = spec.source.format
    full = format.model != "yuv" and spec.colour.values.range != "limited"
    return full and not format.is_float and format.depth == 8 * format.sample_bytes


def _is_ready(layer: Layer) -> bool:
    """Whether a step can read the layer as it is."""
    spec = layer.spec
    given, made = spec.source.format, spec.result.format
    # The two weights must be of one type.
    usable = _stays_in_range(spec) if spec.clamps else given.is_float and spec.source.white == 1
    channels = given.model in (made.model, "gray") and spec.reads_alpha == made.has_alpha
    return usable and channels and not spec.tone and spec.framing.changes_nothing


class _Builder:
    def __init__(self) -> None:
        self.passes: list[Pass] = []
        self.temporaries: dict[str, FrameFormat] = {}
        self.stills: dict[str, tuple[Layer, bool]] = {}
        self.colour: tuple[float, ...] = ()

    def convert(self, spec: Spec, source: _Buffer, result: _Buffer) -> None:
        made, (width, height) = spec.result.format, spec.result.size
        if spec.plane_by_plane:
            self._plane_by_plane(spec, source, result)
        elif made.is_subsampled:
            self._subsample(spec, self._full_grid(spec, source), result)
        else:
            self._through_rgb(spec, source, result)
        packed = made.is_subsampled and made.components[0].step > made.sample_bytes
        if packed and width % 2:  # the spare luma sample repeats the one before it
            last, spare = (result.operand([0])._replace(left=left) for left in (width - 1, width))
            self.passes.append(Pass(plan_copy(Size(1, height)), last, spare))

    def _floats(self, name: str, recipe: StepList, size: Size) -> _Buffer:
        format = FORMATS["rgba" if recipe.alpha else "rgb"].as_tensor("float32", "chw")
        self.temporaries[name] = FrameFormat.packed(format, size, float_white=recipe.white)
        return _Buffer(name, self.temporaries[name])

    def _plane_by_plane(self, spec: Spec, source: _Buffer, result: _Buffer) -> None:
        given, made, white = spec.source.format, spec.result.format, spec.result.white
        before, after = quantisations(spec.colour, given.depth), quantisations(spec.result_colour, made.depth)
        red, green, blue, alpha = spec.fill
        fill = [
            r * red + g * green + b * blue + bias for r, g, b, bias in rgb_to_yuv(spec.result_colour, made.depth, 255)
        ]
        fill.append(alpha * white / 255)
        chroma = Lattice.of_chroma(given, spec.colour), Lattice.of_chroma(made, spec.result_colour)
        chroma_filter = spec.chroma_filter if given.is_subsampled or made.is_subsampled else spec.filter
        # Each: what is read, what is written, their lattices, the filter, and their codings.
        jobs = [
            ([0], [0], (PIXELS, PIXELS), spec.filter, before[0], after[0]),
            ([1, 2], [1, 2], chroma, chroma_filter, before[1], after[1]),
        ]
        if made.has_alpha:  # a source without any is opaque, whatever is read
            read, coding = ([3], Quantisation(0, white)) if given.has_alpha else ([0], Quantisation(white, 0))
            jobs.append((read, [3], (PIXELS, PIXELS), spec.filter, Quantisation(0, spec.source.white), coding))
        for read, written, (lattice, target), filter, old, new in jobs:
            gain = new.span / old.span
            work = steps.scale([gain] * len(read), [new.zero - gain * old.zero] * len(read))
            if spec.framing.pads:
                work += (steps.fill([fill[number] for number in written]),)
            sampling = plan_sampling(spec.framing, [(lattice, filter)], target, antialias=spec.antialias)
            self.passes.append(
                Pass(
                    sampling,
                    self._resampled(sampling, source.operand(read, whole_words=spec.repacks)),
                    result.operand(written, whole_words=spec.repacks),
                    work,
                    top=65535 if spec.repacks else white,
                )
            )

    def _through_rgb(self, spec: Spec, source: _Buffer, result: _Buffer) -> None:
        made = spec.result.format
        one, recipe = self._compose(spec, source, result.name)
        gain = spec.result.white / recipe.white
        if made.model == "yuv":
            recipe.transform(rgb_to_yuv(spec.result_colour, made.depth, recipe.white))
            recipe.steps += steps.scale([1, 1, 1, gain] if made.has_alpha else [])
        elif made.is_float:
            factors = [gain / std for std in spec.std] + [0] * len(made.padding)
            recipe.steps += steps.scale(factors, [-mean / std for mean, std in zip(spec.mean, spec.std, strict=True)])
        else:
            recipe.steps += steps.scale([gain] * len(made.components) + [0] * len(made.padding))
        written = result.operand(range(len(made.components) + len(made.padding)))
        top = 65535 if spec.repacks else spec.result.white
        self.passes.append(replace(one, result=written, steps=tuple(recipe.steps), top=top))

    def _full_grid(self, spec: Spec, source: _Buffer) -> _Buffer:
        """RGB at the output's size: the source itself, if it needs no work."""
        plain = spec.framing.changes_nothing and not (spec.tone or spec.blend_colour or spec.layers)
        if plain and _stays_in_range(spec) and spec.reads_alpha == spec.result.format.has_alpha:
            return source
        one, recipe = self._compose(spec, source, "source")
        rgb = self._floats("RGB", recipe, spec.result.size)
        self.passes.append(replace(one, result=rgb.channels(3, recipe.alpha), steps=tuple(recipe.steps)))
        return rgb

    def _subsample(self, spec: Spec, rgb: _Buffer, result: _Buffer) -> None:
        made, white, size = spec.result.format, spec.result.white, spec.result.size
        rows = rgb_to_yuv(spec.result_colour, made.depth, rgb.frame_format.white)
        lattice = Lattice.of_chroma(made, spec.result_colour)
        chroma = plan_sampling(
            Framing.whole(size), [(PIXELS, spec.subsampling_filter)], lattice, antialias=spec.antialias
        )
        for sampling, written in ((plan_copy(size), [0]), (chroma, [1, 2])):
            recipe = StepList(rgb.frame_format.white, 1 if rgb.frame_format.format.model == "gray" else 3)
            recipe.transform(tuple(rows[number] for number in written))
            read = rgb.channels(recipe.colours, alpha=False)
            self.passes.append(Pass(sampling, read, result.operand(written), tuple(recipe.steps), top=white))
        if made.has_alpha:
            work = steps.scale([white / rgb.frame_format.white])
            self.passes.append(Pass(plan_copy(size), rgb.operand([3]), result.operand([3]), work, top=white))

    def _compose(self, spec: Spec, source: _Buffer, name: str) -> tuple[Pass, StepList]:
        """All from the source to the overlay: a pass that lacks its result, and the steps so far."""
        made, framing = spec.result.format, spec.framing
        one, recipe = self._sample(spec, source, name)
        if spec.tone:
            recipe.set_colours(3)
            recipe.steps += tone_steps(spec.tone, recipe.white)
        clamp, clamp_at = recipe.clamping(), len(recipe.steps)
        colours = 1 if made.model == "gray" else 3
        recipe.set_colours(colours)
        if spec.flattens:
            recipe.flatten(spec.fill)
        recipe.alpha = made.has_alpha
        if framing.pads or framing.warp:
            recipe.fill(spec.fill, len(one.source.parts))
        one = self._blend(spec, one, recipe)
        if overlay := spec.layer("overlay"):
            assert spec.overlay_at
            buffer = self._layer(overlay)
            recipe.set_colours(3)
            recipe.overlay(buffer.frame_format.white, spec.opacity)
            recipe.set_colours(colours)
            at, window = spec.overlay_at, overlay.spec.framing.window or Box(*spec.overlay_at.size)
            shown = window._replace(left=at.left + window.left, top=at.top + window.top)
            box = one.sampling.orientation.undo(shown, framing.size)
            one = replace(one, overlaid=buffer.channels(3, alpha=True), overlay=box)

        strays = framing.resamples and (spec.filter in OVERSHOOTING or made.is_float or spec.premultiplies)
        # An integer writer saturates, which is all that a clamp would do if nothing came between.
        saturates = len(recipe.steps) == clamp_at and made.model != "yuv" and not made.is_float
        clamped = spec.tone and not spec.reads_alpha  # a tone map clamps the colours, before and after
        if spec.clamps and not (saturates or clamped) and (strays or not _stays_in_range(spec)):
            recipe.steps.insert(clamp_at, clamp)
        return one, recipe

    def _sample(self, spec: Spec, source: _Buffer, name: str) -> tuple[Pass, StepList]:
        given, alpha = spec.source.format, spec.reads_alpha
        luma_alone = given.model == "gray" or (
            given.model == "yuv" and spec.result.format.model == "gray" and not spec.tone
        )
        coded = given.model == "yuv" or spec.colour.values.range == "limited"
        recipe = StepList(spec.result.white if coded else spec.source.white, 1 if luma_alone else 3, alpha)
        grids = [(PIXELS, spec.filter)]
        if coded:
            luma = quantisations(spec.colour, given.depth)[0]
            gain, alpha_gain = recipe.white / luma.span, [recipe.white / spec.source.white] * alpha
            if luma_alone:
                recipe.steps += steps.scale([gain] * (3 if alpha else 1) + alpha_gain, [-gain * luma.zero])
            else:
                recipe.transform(yuv_to_rgb(spec.colour, given.depth, recipe.white))
                recipe.steps += steps.scale([1, 1, 1, *alpha_gain])
                grids += [(Lattice.of_chroma(given, spec.colour), spec.chroma_filter)] * given.is_subsampled
        read = source.channels(recipe.colours, alpha)

        if spec.premultiplies:
            recipe.premultiply()
            weighted = self._floats(f"{name}, times alpha", recipe, spec.source.size)
            sampling = plan_sampling(Framing.whole(spec.source.size), grids, antialias=spec.antialias)
            self.passes.append(Pass(sampling, read, weighted.channels(3, alpha), tuple(recipe.steps)))
            read, grids, recipe.steps = weighted.channels(recipe.colours, alpha), grids[:1], []
            recipe.unpremultiply()
        sampling = plan_sampling(spec.framing, grids, antialias=spec.antialias)
        return Pass(sampling, self._resampled(sampling, read), Operand(), opaque=recipe.white), recipe

    def _resampled(self, sampling: Sampling, read: Operand) -> Operand:
        """Add the passes that a sampling leaves its resampling to, if it does, and return what it then reads."""
        if not sampling.resamplings:
            return read
        planes = []
        for slot, part, name in zip(read.layout.channels, read.parts, read.names.split(), strict=True):
            resampling = sampling.resamplings[slot.grid]
            frame_format = FrameFormat.packed(FORMATS["gray"].as_tensor("float32"), resampling.size)
            planes.append(_Buffer(f"resized {len(self.temporaries) + 1}", frame_format))
            self.temporaries[planes[-1].name] = frame_format
            one = Operand(read.layout._replace(channels=(slot._replace(plane=0, grid=0),)), (part,), name)
            self.passes.append(Pass(resampling, one, planes[-1].operand([0])))
        return _operand([(plane, 0) for plane in planes])._replace(names=read.names)

    def _blend(self, spec: Spec, one: Pass, recipe: StepList) -> Pass:
        if spec.blend_colour and spec.alpha is not None:
            recipe.steps.append(steps.mix_colour(recipe.values_of(spec.blend_colour), spec.alpha))
            return one
        second_white = recipe.white
        if blend := spec.layer("blend"):
            second = self._layer(blend)
            one, second_white = (
                replace(one, second=second.channels(recipe.colours, recipe.alpha)),
                second.frame_format.white,
            )
        elif spec.blend_colour:
            one = replace(one, second=self._constant(recipe, spec.blend_colour))
        shares = [self._layer(layer) for role in ("mask", "weights_a", "weights_b") if (layer := spec.layer(role))]
        if len(shares) == 2:
            recipe.steps += steps.weigh(recipe.channels, recipe.white / second_white), recipe.clamping()
        elif shares:
            recipe.mask(second_white, shares[0].frame_format.white)
        elif spec.alpha is not None:
            recipe.steps.append(steps.mix(recipe.channels, spec.alpha, recipe.white / second_white))
        return replace(one, shares=_operand([(share, 0) for share in shares])) if shares else one

    def _constant(self, recipe: StepList, colour: Sequence[int]) -> Operand:
        """A picture of one colour: a single pixel, with no strides."""
        self.colour = tuple(recipe.values_of(colour))
        pixel = _Buffer("colour", FrameFormat.packed(FORMATS["rgba"].as_tensor("float32"), Size(1, 1)))
        return pixel.operand(range(recipe.channels))

    def _layer(self, layer: Layer) -> _Buffer:
        ready, given = _is_ready(layer), _Buffer(layer.role, layer.spec.source)
        if layer.still:
            self.stills[layer.role] = layer, not ready
            return given if ready else _Buffer(layer.role, layer.spec.result)
        if ready:
            return given
        planes = _Buffer(f"{layer.role}, converted", layer.spec.result)
        self.temporaries[planes.name] = planes.frame_format
        self.convert(layer.spec, given, planes)
        return planes
