"""Builds the plan for a Spec. Most jobs need one pass. If there are more, temporary float planes connect them."""

from dataclasses import replace
from functools import lru_cache

from gpuconv.model.colour import Quantisation, quantisations, rgb_to_yuv, yuv_to_rgb, yuv_to_yuv
from gpuconv.model.filters import OVERSHOOTING_FILTERS
from gpuconv.model.formats import FORMATS
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Box, Size
from gpuconv.planning import steps
from gpuconv.planning.colour_management import colour_in
from gpuconv.planning.colour_steps import conversion_steps
from gpuconv.planning.framing import Framing
from gpuconv.planning.number_passes import number_operands
from gpuconv.planning.operands import NamedBuffer, make_operand
from gpuconv.planning.packed_passes import filling_passes, only_scale, packing_pass, plain_frame, read_directly
from gpuconv.planning.passes import FramePlan, Operand, Pass, SampleType, Sampling
from gpuconv.planning.sampling import FULL_RESOLUTION, SamplePositions, plan_copy, plan_sampling
from gpuconv.planning.spec import Layer, Spec
from gpuconv.planning.steps import StepList


def build_plan(spec: Spec) -> FramePlan:
    """Return the plan for a spec. Plans are cached, except those with a still, whose pixels would stay in memory."""
    return _build(spec) if any(layer.still for layer in spec.layers) else _cached(spec)


def _build(spec: Spec) -> FramePlan:
    builder = _PlanBuilder()
    builder.convert(spec, NamedBuffer("source", spec.source), NamedBuffer("result", spec.result))
    return FramePlan(tuple(builder.passes), builder.temporaries, builder.stills, builder.colour, spec=spec)


_cached = lru_cache(maxsize=16)(_build)


def _stays_in_range(spec: Spec) -> bool:
    """Return whether every code that the source can hold lies between black and white."""
    format = spec.source.format
    is_full_range = format.model != "yuv" and spec.colour.values.range != "limited"
    if is_full_range and not format.is_plain:
        return True
    return is_full_range and not format.is_float and format.depth == 8 * format.sample_bytes


def _yuv_fill(spec: Spec) -> list[float]:
    """Return the codes of Y, U, V and alpha for the fill colour."""
    red, green, blue, alpha = colour_in(spec.spaces.result, spec.fill)
    matrix = rgb_to_yuv(spec.result_colour, spec.result.format.depth, 255)
    return [r * red + g * green + b * blue + bias for r, g, b, bias in matrix] + [alpha * spec.result.white / 255]


def _needs_conversion(layer: Layer) -> bool:
    """Return whether a layer must be converted before a step can read it."""
    spec, in_format, out_format = layer.spec, layer.spec.source.format, layer.spec.result.format
    # Two weight maps form one operand, so layers that are not clamped must all be floats in the same units.
    values_fit = _stays_in_range(spec) if spec.clamps else in_format.is_float and spec.source.white == 1
    channels_fit = in_format.model in (out_format.model, "gray") and spec.reads_alpha == out_format.has_alpha
    return not (
        values_fit and channels_fit and in_format.is_plain and not spec.conversion and spec.framing.changes_nothing
    )


class _PlanBuilder:
    """Collects the passes and the buffers of one plan. Its attributes become the fields of the `Plan`."""

    def __init__(self) -> None:
        self.passes: list[Pass] = []
        self.temporaries: dict[str, FrameFormat] = {}
        self.stills: dict[str, tuple[Layer, bool]] = {}
        self.colour: tuple[float, ...] = ()

    def convert(self, spec: Spec, source: NamedBuffer, result: NamedBuffer) -> None:
        """Add the passes that convert `source` into `result`."""
        format, (width, height) = spec.result.format, spec.result.size
        if result.frame_format.format.packing:
            return self._convert_and_pack(spec, source, result)
        if not source.frame_format.format.is_plain:
            return self._unpack_and_convert(spec, source, result)
        if format.is_numbers:
            self._convert_numbers(spec, source, result)
        elif spec.plane_by_plane and spec.changes_matrix:
            self._change_matrix(spec, source, result)
        elif spec.plane_by_plane:
            self._convert_plane_by_plane(spec, source, result)
        elif format.is_subsampled:
            self._subsample(spec, self._rgb_at_output_size(spec, source), result)
        else:
            self._convert_through_rgb(spec, source, result)
        # A packed format such as YUYV has a spare luma sample if the width is odd. It repeats the sample before it.
        if format.is_subsampled and format.is_plain and format.components[0].step > format.sample_bytes and width % 2:
            last, spare = (result.operand([0])._replace(left=left) for left in (width - 1, width))
            self.passes.append(Pass(plan_copy(Size(1, height)), last, spare))

    def _temporary(self, name: str, frame_format: FrameFormat) -> NamedBuffer:
        self.temporaries[name] = frame_format
        return NamedBuffer(name, frame_format)

    def _unpack_and_convert(self, spec: Spec, source: NamedBuffer, result: NamedBuffer) -> None:
        """Convert a packed or Bayer source. Packed Bayer comes here twice, to be unpacked and then demosaiced."""
        kind = "unpacked" if source.frame_format.format.packing else "demosaiced"
        plain = self._temporary(f"{source.name.partition(',')[0]}, {kind}", plain_frame(source.frame_format))
        first = len(self.passes)
        self.convert(spec, plain, result)
        if direct := read_directly(self.passes[first:], source, plain):
            self.passes[first:] = direct
            del self.temporaries[plain.name]
        else:
            self.passes[first:first] = filling_passes(source, plain)

    def _convert_and_pack(self, spec: Spec, source: NamedBuffer, result: NamedBuffer) -> None:
        """Convert to a format whose samples share bytes."""
        plain, first = self._temporary("result, unpacked", plain_frame(result.frame_format)), len(self.passes)
        self.convert(spec, source, plain)
        if only_scale(self.passes[first:], source, plain):
            self.passes[first:] = [packing_pass(source, result, self.passes[first:])]
            del self.temporaries[plain.name]
        else:
            self.passes.append(packing_pass(plain, result))

    def _float_planes(self, name: str, step_list: StepList, size: Size) -> NamedBuffer:
        """Add a temporary buffer of planar float RGB or RGBA, for the values that these steps produce."""
        format = FORMATS["rgba" if step_list.alpha else "rgb"].as_tensor("float32", "chw")
        return self._temporary(name, FrameFormat.packed(format, size, float_white=step_list.white))

    def _convert_numbers(self, spec: Spec, source: NamedBuffer, result: NamedBuffer) -> None:
        """Convert plain numbers. They are interpolated with tap tables, as `gpuconv.resize` interpolates them."""
        resamples, top = spec.framing.resamples, 65535 if spec.copies_numbers else spec.result.white
        grids = [(FULL_RESOLUTION, spec.filter if resamples else "nearest")]
        sampling = plan_sampling(spec.framing, grids, antialias=spec.antialias, force_tables=resamples)
        for inputs, outputs, filling in number_operands(spec, source, result):
            self.passes.append(Pass(sampling, self._add_resamplings(sampling, inputs), outputs, filling, top=top))

    def _convert_plane_by_plane(self, spec: Spec, source: NamedBuffer, result: NamedBuffer) -> None:
        """Convert YUV to YUV without going through RGB. Luma, chroma and any alpha each have a pass."""
        in_format, out_format, white = spec.source.format, spec.result.format, spec.result.white
        in_luma, in_chroma = quantisations(spec.colour, in_format.depth)
        out_luma, out_chroma = quantisations(spec.result_colour, out_format.depth)
        fill = _yuv_fill(spec)
        unsubsampled = FULL_RESOLUTION, FULL_RESOLUTION
        chroma = SamplePositions.chroma(in_format, spec.colour), SamplePositions.chroma(out_format, spec.result_colour)
        chroma_filter = spec.chroma_filter if in_format.is_subsampled or out_format.is_subsampled else spec.filter
        # Each row has the components that are read and those that are written, the sample positions of both, the
        # filter, and the quantisation before and after.
        rows = [
            ([0], [0], unsubsampled, spec.filter, in_luma, out_luma),
            ([1, 2], [1, 2], chroma, chroma_filter, in_chroma, out_chroma),
        ]
        if out_format.has_alpha:  # A source without alpha is opaque, so its luma is read and multiplied by zero.
            read, out_alpha = ([3], Quantisation(0, white)) if in_format.has_alpha else ([0], Quantisation(white, 0))
            rows.append((read, [3], unsubsampled, spec.filter, Quantisation(0, spec.source.white), out_alpha))
        for read, written, (in_positions, out_positions), filter, before, after in rows:
            gain = after.span / before.span
            plane_steps = steps.scale([gain] * len(read), [after.zero - gain * before.zero] * len(read))
            if spec.framing.pads:
                plane_steps += (steps.fill([fill[index] for index in written]),)
            sampling = plan_sampling(spec.framing, [(in_positions, filter)], out_positions, antialias=spec.antialias)
            inputs = self._add_resamplings(sampling, source.operand(read, whole_words=spec.repacks))
            outputs = result.operand(written, whole_words=spec.repacks)
            self.passes.append(Pass(sampling, inputs, outputs, plane_steps, top=65535 if spec.repacks else white))

    def _change_matrix(self, spec: Spec, source: NamedBuffer, result: NamedBuffer) -> None:
        """Convert YUV to subsampled YUV of another matrix, with no alpha. Luma and chroma each have a pass.

        The new luma needs all three components. The new chroma needs no luma, because grey is the same in any matrix.
        """
        in_format, out_format, fill = spec.source.format, spec.result.format, _yuv_fill(spec)
        luma_row, *chroma_rows = yuv_to_yuv(spec.colour, in_format.depth, spec.result_colour, out_format.depth)
        chroma = SamplePositions.chroma(in_format, spec.colour), spec.chroma_filter
        luma_grids = [(FULL_RESOLUTION, spec.filter), *([chroma] if in_format.is_subsampled else [])]
        chroma_matrix = tuple((u, v, 0.0, bias) for _, u, v, bias in chroma_rows)
        for read, written, grids, positions, matrix in (
            ([0, 1, 2], [0], luma_grids, FULL_RESOLUTION, (luma_row,)),
            ([1, 2], [1, 2], [chroma], SamplePositions.chroma(out_format, spec.result_colour), chroma_matrix),
        ):
            plane_steps = [steps.matrix(matrix)]
            if spec.framing.pads:
                plane_steps.append(steps.fill([fill[index] for index in written]))
            sampling = plan_sampling(spec.framing, grids, positions, antialias=spec.antialias)
            inputs = self._add_resamplings(sampling, source.operand(read))
            self.passes.append(
                Pass(sampling, inputs, result.operand(written), tuple(plane_steps), top=spec.result.white)
            )

    def _convert_through_rgb(self, spec: Spec, source: NamedBuffer, result: NamedBuffer) -> None:
        """Convert to a format without subsampling. The last pass applies the steps and writes all components."""
        format = spec.result.format
        pass_, step_list = self._compose(spec, source, result.name)
        gain, zeros = spec.result.white / step_list.white, [0] * len(format.padding)
        if format.model == "yuv":
            step_list.apply_matrix(rgb_to_yuv(spec.result_colour, format.depth, step_list.white))
            step_list.steps += steps.scale([1, 1, 1, gain] if format.has_alpha else [])
        elif format.is_float:
            biases = [-mean / std for mean, std in zip(spec.mean, spec.std, strict=True)]
            step_list.steps += steps.scale([gain / std for std in spec.std] + zeros, biases)
        elif format.filler and spec.reads_alpha:  # The filler must not get the alpha that has been flattened.
            step_list.steps += steps.scale([gain, gain, gain, 0], [0, 0, 0, 255])
        else:  # A filler is written as the alpha of an opaque source is.
            step_list.steps += steps.scale([gain] * len(format.components) + ([gain] if format.filler else zeros))
        outputs = result.operand(range(len(format.components) + len(format.padding)))
        top = 65535 if spec.repacks else spec.result.white
        self.passes.append(replace(pass_, result=outputs, steps=tuple(step_list.steps), top=top))

    def _rgb_at_output_size(self, spec: Spec, source: NamedBuffer) -> NamedBuffer:
        """Return a buffer with the finished picture in RGB. That is the source itself, if it needs no change."""
        is_unchanged = spec.framing.changes_nothing and not (spec.conversion or spec.blend_colour or spec.layers)
        if is_unchanged and _stays_in_range(spec) and spec.reads_alpha == spec.result.format.has_alpha:
            return source
        pass_, step_list = self._compose(spec, source, "source")
        rgb = self._float_planes("RGB", step_list, spec.result.size)
        self.passes.append(replace(pass_, result=rgb.channels(3, step_list.alpha), steps=tuple(step_list.steps)))
        return rgb

    def _subsample(self, spec: Spec, rgb: NamedBuffer, result: NamedBuffer) -> None:
        """Convert finished RGB to subsampled YUV. Luma, chroma and any alpha each have a pass."""
        format, white, size = spec.result.format, spec.result.white, spec.result.size
        matrix = rgb_to_yuv(spec.result_colour, format.depth, rgb.frame_format.white)
        grids, target = [(FULL_RESOLUTION, spec.subsampling_filter)], SamplePositions.chroma(format, spec.result_colour)
        chroma_sampling = plan_sampling(Framing.whole(size), grids, target, antialias=spec.antialias)
        for sampling, written in ((plan_copy(size), [0]), (chroma_sampling, [1, 2])):
            step_list = StepList(rgb.frame_format.white, 1 if rgb.frame_format.format.model == "gray" else 3)
            step_list.apply_matrix(tuple(matrix[index] for index in written))
            inputs = rgb.channels(step_list.colours, alpha=False)
            self.passes.append(Pass(sampling, inputs, result.operand(written), tuple(step_list.steps), top=white))
        if format.has_alpha:
            scaling = steps.scale([white / rgb.frame_format.white])
            self.passes.append(Pass(plan_copy(size), rgb.operand([3]), result.operand([3]), scaling, top=white))

    def _compose(self, spec: Spec, source: NamedBuffer, name: str) -> tuple[Pass, StepList]:
        """Plan everything from sampling the source to drawing the overlay.

        Return a pass and its steps so far. The caller adds the last steps and the result, and appends the pass.
        """
        format, framing = spec.result.format, spec.framing
        pass_, step_list = self._sample(spec, source, name)
        # A transfer function clamps its input, so linear light is the only source that needs a clamp before this.
        if conversion := spec.conversion:
            if spec.clamps and conversion.source.is_linear and (framing.resamples or not _stays_in_range(spec)):
                step_list.steps.append(step_list.clamp_step())
            step_list.set_colours(3)
            step_list.steps += conversion_steps(conversion, step_list.white)
        # Any clamp belongs here. Whether it is needed is known only once the later steps are known.
        clamp, clamp_index = step_list.clamp_step(), len(step_list.steps)
        fill = colour_in(spec.spaces.result, spec.fill)
        colours = 1 if format.model == "gray" else 3
        step_list.set_colours(colours)
        if spec.flattens:
            step_list.flatten(fill)
        step_list.alpha = format.has_alpha
        if framing.pads or framing.warp:
            step_list.fill(fill, len(pass_.source.parts))
        pass_ = self._blend(spec, pass_, step_list)
        if overlay := spec.layer("overlay"):
            assert spec.overlay_at
            buffer = self._layer_buffer(overlay)
            step_list.set_colours(3)
            step_list.overlay(buffer.frame_format.white, spec.opacity)
            step_list.set_colours(colours)
            position, window = spec.overlay_at, overlay.spec.framing.window or Box(*spec.overlay_at.size)
            shown = window._replace(left=position.left + window.left, top=position.top + window.top)
            box = pass_.sampling.orientation.undo(shown, framing.size)
            pass_ = replace(pass_, overlaid=buffer.channels(3, alpha=True), overlay=box)

        overshoots = framing.resamples and (
            spec.filter in OVERSHOOTING_FILTERS or format.is_float or spec.premultiplies
        )
        # Writing integer RGB or grey saturates. That replaces the clamp, if no step comes between the two.
        writer_clamps = len(step_list.steps) == clamp_index and format.model != "yuv" and not format.is_float
        may_leave_range = overshoots or not _stays_in_range(spec)
        if conversion:  # A transfer function clamps the colours, but not alpha.
            may_leave_range = conversion.result.is_linear or (may_leave_range and spec.reads_alpha)
        if spec.clamps and may_leave_range and not writer_clamps:
            step_list.steps.insert(clamp_index, clamp)
        return pass_, step_list

    def _sample(self, spec: Spec, source: NamedBuffer, name: str) -> tuple[Pass, StepList]:
        """Start a pass that resamples the source, with the steps that give full-range RGB or grey.

        `name` is used to name the temporary buffer that premultiplied alpha needs.
        """
        format, alpha = spec.source.format, spec.reads_alpha
        is_yuv_to_gray = format.model == "yuv" and spec.result.format.model == "gray" and not spec.conversion
        luma_only = format.model == "gray" or is_yuv_to_gray
        is_quantised = format.model == "yuv" or spec.colour.values.range == "limited"
        step_list = StepList(spec.result.white if is_quantised else spec.source.white, 1 if luma_only else 3, alpha)
        grids = [(FULL_RESOLUTION, spec.filter)]
        if is_quantised:
            luma = quantisations(spec.colour, format.depth)[0]
            gain, alpha_gain = step_list.white / luma.span, step_list.white / spec.source.white
            if luma_only:
                step_list.steps += steps.scale([gain, gain, gain, alpha_gain] if alpha else [gain], [-gain * luma.zero])
            elif format.model == "rgb":
                step_list.steps += steps.scale([gain, gain, gain, alpha_gain][: 3 + alpha], [-gain * luma.zero] * 3)
            else:
                step_list.apply_matrix(yuv_to_rgb(spec.colour, format.depth, step_list.white))
                step_list.steps += steps.scale([1, 1, 1, alpha_gain] if alpha else [])
                if format.is_subsampled:
                    grids.append((SamplePositions.chroma(format, spec.colour), spec.chroma_filter))
        inputs = source.channels(step_list.colours, alpha)

        if spec.premultiplies:  # Colours must be multiplied by alpha before they are resampled, in a separate pass.
            step_list.premultiply()
            premultiplied = self._float_planes(f"{name}, premultiplied", step_list, spec.source.size)
            sampling = plan_sampling(Framing.whole(spec.source.size), grids, antialias=spec.antialias)
            self.passes.append(Pass(sampling, inputs, premultiplied.channels(3, alpha), tuple(step_list.steps)))
            inputs, grids, step_list.steps = premultiplied.channels(step_list.colours, alpha), grids[:1], []
            step_list.unpremultiply()
        sampling = plan_sampling(spec.framing, grids, antialias=spec.antialias)
        return Pass(sampling, self._add_resamplings(sampling, inputs), Operand(), opaque=step_list.white), step_list

    def _add_resamplings(self, sampling: Sampling, inputs: Operand) -> Operand:
        """Add a pass for each channel if `sampling.resamplings` asks for that. Return what the main pass then reads."""
        if not sampling.resamplings:
            return inputs
        is_wide = inputs.layout.type in (SampleType.INT32, SampleType.UINT32)  # float32 cannot hold these.
        planes, dtype = [], inputs.layout.type.name.lower() if is_wide else "float32"
        for channel, part, name in zip(inputs.layout.channels, inputs.parts, inputs.names.split(), strict=True):
            resampling = sampling.resamplings[channel.grid]
            frame_format = FrameFormat.packed(FORMATS["gray"].as_tensor(dtype), resampling.size)
            planes.append(self._temporary(f"resized {len(self.temporaries) + 1}", frame_format))
            single = Operand(inputs.layout._replace(channels=(channel._replace(plane=0, grid=0),)), (part,), name)
            self.passes.append(Pass(resampling, single, planes[-1].operand([0])))
        return make_operand([(plane, 0) for plane in planes])._replace(names=inputs.names)

    def _blend(self, spec: Spec, pass_: Pass, step_list: StepList) -> Pass:
        """Add the steps for --blend, if it is given. Return the pass with the operands that those steps read."""
        colour = spec.blend_colour and colour_in(spec.spaces.result, spec.blend_colour)
        if colour and spec.alpha is not None:
            step_list.steps.append(steps.mix_colour(step_list.values_of(colour), spec.alpha))
            return pass_
        gain = 1.0  # It converts the second picture's values to the units of the steps.
        if blend := spec.layer("blend"):
            second = self._layer_buffer(blend)
            gain = step_list.white / second.frame_format.white
            pass_ = replace(pass_, second=second.channels(step_list.colours, step_list.alpha))
        elif colour:  # The second picture is a single pixel, which is read with strides of zero.
            self.colour = tuple(step_list.values_of(colour))
            pixel = NamedBuffer("colour", FrameFormat.packed(FORMATS["rgba"].as_tensor("float32"), Size(1, 1)))
            pass_ = replace(pass_, second=pixel.operand(range(step_list.channels)))
        maps = [self._layer_buffer(layer) for role in ("mask", "weights_a", "weights_b") if (layer := spec.layer(role))]
        if len(maps) == 2:
            step_list.steps.append(steps.weigh(step_list.channels, gain))
            if spec.clamps_blend:
                step_list.steps.append(step_list.clamp_step())
        elif maps:
            step_list.mask(gain, maps[0].frame_format.white)
        elif spec.alpha is not None:
            step_list.steps.append(steps.mix(step_list.channels, spec.alpha, gain))
        return replace(pass_, shares=make_operand([(buffer, 0) for buffer in maps])) if maps else pass_

    def _layer_buffer(self, layer: Layer) -> NamedBuffer:
        """Return the buffer from which steps read a layer. If the layer must be converted first, plan that too."""
        converts, original = _needs_conversion(layer), NamedBuffer(layer.role, layer.spec.source)
        if layer.still:
            self.stills[layer.role] = layer, converts
        if not converts:
            return original
        if layer.still:
            return NamedBuffer(layer.role, layer.spec.result)
        converted = self._temporary(f"{layer.role}, converted", layer.spec.result)
        self.convert(layer.spec, original, converted)
        return converted
