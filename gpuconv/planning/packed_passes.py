"""Plans the passes that read or write packed and Bayer formats.

The planner first converts from or to a temporary picture in a plain format. These functions then add the passes between
that picture and the real buffer. Where a pass would only copy the temporary picture, the two passes become one.
"""

from collections.abc import Sequence
from dataclasses import replace

from gpuconv.model.formats import FORMATS, PixelFormat
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import UNROTATED, Size
from gpuconv.planning import steps
from gpuconv.planning.operands import NamedBuffer, make_operand
from gpuconv.planning.passes import Blocks, Channel, Layout, Mosaic, Operand, Pass, Sampler, StepKind
from gpuconv.planning.sampling import plan_copy


def plain_frame(frame_format: FrameFormat) -> FrameFormat:
    """Return the temporary picture that stands for a frame of this format.

    It has the unpacked codes, or else the demosaiced colours. Those are floats, so that they are not rounded twice.
    """
    format = frame_format.format
    plain = format.unpacked if format.packing else FORMATS["rgb"].as_tensor("float32", "chw")
    return replace(frame_format, format=plain, layout=plain.layout(frame_format.size), float_white=frame_format.white)


def read_directly(passes: Sequence[Pass], source: NamedBuffer, plain: NamedBuffer) -> list[Pass] | None:
    """Return the passes, changed so that they read `source` in place of `plain`. Return None if some pass cannot."""
    readers = [pass_ for pass_ in passes if pass_.source.parts[0][0] == plain.name]
    if not all(map(_reads_whole_planes, readers)):
        return None
    return [_reading(pass_, source) if pass_ in readers else pass_ for pass_ in passes]


def filling_passes(source: NamedBuffer, plain: NamedBuffer) -> list[Pass]:
    """Return the passes that unpack or demosaic `source` into `plain`. There is one for each resolution."""
    format, size, white = plain.frame_format.format, plain.frame_format.size, plain.frame_format.white
    groups = [[0]] if format.mosaic else [[0], [1, 2]] if format.is_subsampled else [range(len(format.components))]
    passes = []
    for indices in groups:
        sampling, operand = plan_copy(format.samples(format.components[indices[0]], size)), plain.operand(indices)
        passes.append(_reading(Pass(sampling, operand, operand, opaque=white, top=white), source))
    return passes


def _reads_whole_planes(pass_: Pass) -> bool:
    """Return whether each output of a pass comes from the source's pixel at the same place."""
    sampling, copy = pass_.sampling, plan_copy(pass_.sampling.size)
    return (
        (sampling.sampler, sampling.picture) == (Sampler.DIRECT, copy.picture)
        and sampling.grids[0][:2] == copy.grids[0][:2]
        and not any(channel.grid for channel in pass_.source.layout.channels)
    )


def _reading(pass_: Pass, source: NamedBuffer) -> Pass:
    """Return a pass that gets the same components from a packed or Bayer buffer."""
    format, indices = source.frame_format.format, [index for _, index in pass_.source.parts]
    sampling = plan_copy(pass_.sampling.size)._replace(orientation=pass_.sampling.orientation)
    if format.packing:
        sampling = sampling._replace(sampler=Sampler.UNPACK, blocks=_blocks(format.without_mosaic, indices))
        return replace(pass_, sampling=sampling, source=_block_operand(source, indices))
    sampling = sampling._replace(sampler=Sampler.DEMOSAIC, mosaic=_mosaic(source.frame_format))
    return replace(pass_, sampling=sampling, source=source.operand(indices))


def _mosaic(frame_format: FrameFormat) -> Mosaic:
    white, black, (red, blue) = frame_format.white, frame_format.black_level, frame_format.gains
    red_y, red_x = divmod(frame_format.format.mosaic.index("R"), 2)
    stretch = white / (white - black)
    return Mosaic(red_x, red_y, black, white, (red * stretch, stretch, blue * stretch))


def _blocks(format: PixelFormat, indices: Sequence[int]) -> Blocks:
    assert format.packing
    fields = tuple(format.packing.fields_of(format.components[index].name) for index in indices)
    return Blocks(format.packing.bytes, format.packing.ones, fields)


def _block_operand(buffer: NamedBuffer, indices: Sequence[int]) -> Operand:
    """Return the operand for some components of a packed buffer. Each of its channels is the row of blocks."""
    components = buffer.frame_format.format.components
    return Operand(
        Layout(channels=(Channel(0, 0, components[0].step, 0),) * len(indices)),
        tuple((buffer.name, index) for index in indices),
        " ".join(components[index].name for index in indices),
    )


def packing_pass(source: NamedBuffer, result: NamedBuffer, copies: Sequence[Pass] = ()) -> Pass:
    """Return the pass that packs `source` into `result`. It also does the scaling of any `copies` that it replaces."""
    format, size, white = result.frame_format.format, result.frame_format.size, result.frame_format.white
    assert format.packing
    factors, biases = [(2 ** format.depth_of(part) - 1) / white for part in format.components], [0.0] * 3
    for copy in copies:
        for step in copy.steps:
            for channel, (_, index) in enumerate(copy.result.parts[: step.channels]):
                biases[index] = factors[index] * step.numbers[4 + channel]
                factors[index] *= step.numbers[channel]
    grids = tuple(plan_copy(format.samples(part, size)).grids[0] for part in format.components[:2])
    row_blocks = result.frame_format.layout.planes[0].stride // format.packing.bytes
    sampling = plan_copy(Size(row_blocks, size.height))
    sampling = sampling._replace(sampler=Sampler.PACK, grids=grids, blocks=_blocks(format, range(3)))
    outputs = _block_operand(result, [0])._replace(names=" ".join(part.name for part in format.components))
    return Pass(sampling, make_operand([(source, index) for index in range(3)]), outputs, steps.scale(factors, biases))


def only_scale(passes: Sequence[Pass], source: NamedBuffer, plain: NamedBuffer) -> bool:
    """Return whether all that the passes do is to copy `source` into `plain`, with at most a change of scale."""
    return source.frame_format.format.subsampling == plain.frame_format.format.subsampling and all(
        _reads_whole_planes(pass_)
        and pass_.sampling.orientation == UNROTATED
        and [step.kind for step in pass_.steps] in ([], [StepKind.SCALE])
        and pass_.source.parts == tuple((source.name, index) for _, index in pass_.result.parts)
        for pass_ in passes
    )
