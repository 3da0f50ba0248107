"""The first-use check: a newly compiled kernel converts a few tiny frames of noise, and must give the CPU's bytes."""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from gpuconv.backends.binding import INPUT, RESULT, Buffers, Place
from gpuconv.backends.cpu import CpuBackend
from gpuconv.backends.cuda.chroma_downsampling import split_yuv420_pass
from gpuconv.backends.cuda.gpu import Gpu
from gpuconv.backends.cuda.launches import Kernels
from gpuconv.backends.cuda.program import CudaProgram
from gpuconv.errors import DeviceError
from gpuconv.model.buffers import Bytes
from gpuconv.model.geometry import ROTATIONS, UNROTATED, Box, Orientation, Size
from gpuconv.planning.passes import Axis, Grid, Pass, Plan, Role, Sampler, Sampling, Warp
from gpuconv.planning.spec import aligned
from gpuconv.planning.taps import AxisMap, build_taps


class CheckCase(NamedTuple):
    """One tiny job. Together, the cases cover every way in which a kernel reads and writes memory."""

    size: Size
    row_padding: int = 0  # in samples
    orientation: Orientation = UNROTATED
    result_offset: int = 0  # in samples
    spacing: int = 1  # With 2, there is a gap after each pixel.
    growth: int = 8  # how many more samples than its result the source of a resize has along each axis
    warp: Warp = Warp((0.9, 0.2, -1.3, -0.1, 1.1, 0.6, 0.0, 0.0, 1.0), "fill")


CHECK_CASES = (
    CheckCase(Size(40, 20), growth=-8),
    CheckCase(Size(40, 20), result_offset=1, warp=Warp((0.9, 0.2, -1.3, -0.1, 1.1, 0.6, 0.002, 0.001, 1.0), "fill")),
    CheckCase(Size(37, 11), row_padding=2),
    CheckCase(Size(40, 18), orientation=ROTATIONS["90"], growth=60),
    CheckCase(Size(13, 6), spacing=2),
)
CHECK_FRAMES = 2


def check_kernels(gpu: Gpu, kernels: Kernels, pass_: Pass) -> None:
    """Raise a DeviceError unless the kernels for the structure of this pass give the CPU's bytes in every case."""
    for case in CHECK_CASES:
        tiny = _shrunk(pass_, case)
        plan = Plan(split_yuv420_pass(tiny) if tiny.sampling.sampler is Sampler.RGB_TO_YUV420 else (tiny,))
        buffers, arrays = _noise(tiny, case)
        expected = arrays[0].copy()
        CpuBackend().program(plan).run(buffers, [expected, *arrays[1:]], CHECK_FRAMES, 1)
        for allow_shared in (True, False) if pass_.sampling.sampler is Sampler.SEPARABLE else (True,):
            program = CudaProgram(gpu, {tiny.structure: kernels}, plan, allow_shared)
            memories, stream = [gpu.copy_of(array) for array in arrays], gpu.stream()
            workspace, result = gpu.allocate(program.workspace_bytes(CHECK_FRAMES)), np.empty_like(expected)
            with gpu.queueing_on(stream):
                program.launch(buffers, [memory.ptr for memory in memories], CHECK_FRAMES, workspace.ptr)
            gpu.download(memories[0].ptr, result, stream)
            stream.synchronize()
            if wrong := np.count_nonzero(result != expected):
                raise DeviceError(
                    f"A kernel failed its first-use check on {gpu.card.name}: {wrong:,} of {expected.size:,} bytes "
                    "differ from the CPU's. Please report this, with the output of `gpuconv devices`."
                )


def _shrunk(pass_: Pass, case: CheckCase) -> Pass:
    """Return a tiny pass with the same structure. Its steps have no zeros, so every operand affects the result."""
    size, sampler, interleave = case.size, pass_.sampling.sampler, min(pass_.sampling.interleave, 3)

    def axis(old: Axis, outputs: int, grid: int) -> Axis:
        if sampler is Sampler.RGB_TO_YUV420:  # The new taps must use the same ends of the window.
            _, before, after = old.upsampling
            downsampled = AxisMap(outputs, -(-outputs // 2), Fraction(before == after, 2), Fraction(2))
            return old._replace(samples=outputs, taps=build_taps(downsampled, "bilinear" if before else "area", True))
        if sampler is not Sampler.SEPARABLE:
            return old._replace(samples=-(-outputs >> (old.upsampling.shift + old.shift)), origin=0)
        samples = (outputs + case.growth) >> grid
        resized = AxisMap(samples, outputs, Fraction(0), Fraction(samples, outputs))
        return Axis(samples, build_taps(resized, "bicubic", True))

    grids = tuple(
        Grid(axis(grid.x, size.width, number), axis(grid.y, size.height, number), grid.filter)
        for number, grid in enumerate(pass_.sampling.grids)
    )
    size = Size(size.width * interleave, size.height)
    picture, warp = Box(size.width - 3, size.height - 2, 1, 1), pass_.sampling.warp and case.warp
    source, result, second, shares, overlaid = (
        operand._replace(parts=tuple((role.name, n) for n in range(len(operand.parts))), left=0, offsets=())
        for role, operand in zip(Role, pass_.operands, strict=True)
    )
    can_rotate = sampler in (Sampler.DIRECT, Sampler.SEPARABLE, Sampler.UNPACK, Sampler.DEMOSAIC) and interleave == 1
    sampling = Sampling(sampler, grids, size, picture, case.orientation if can_rotate else UNROTATED, warp, interleave)
    sampling = sampling._replace(blocks=pass_.sampling.blocks, mosaic=pass_.sampling.mosaic)
    steps = tuple(step._replace(numbers=tuple(number or 0.3 for number in step.numbers)) for step in pass_.steps)
    return Pass(sampling, source, result, steps, second, shares, overlaid, Box(21, 9, 5, -2), pass_.opaque, pass_.top)


def _noise(pass_: Pass, case: CheckCase) -> tuple[Buffers, list[Bytes]]:
    """Return the buffers of a pass, and an array of noise for each role that it uses. The result's array is first."""
    sampling, buffers, arrays = pass_.sampling, [], []
    roles = [Role.RESULT, *(role for role in Role if role is not Role.RESULT and pass_.operands[role].parts)]
    for number, role in zip([RESULT, *range(INPUT, INPUT + len(Role))], roles, strict=False):
        layout, grid = pass_.operands[role].layout, sampling.grids[0]
        columns, rows = sampling.orientation.apply(pass_.overlay.size if role is Role.OVERLAID else sampling.size)
        if role is Role.SOURCE:
            columns, rows = grid.x.samples * sampling.interleave, grid.y.samples
        dtype = np.dtype(layout.type.name.lower())
        start = case.result_offset * dtype.itemsize if role is Role.RESULT else 0
        pixel_bytes = case.spacing * max(channel.step for channel in layout.channels)
        stride = columns * pixel_bytes + case.row_padding * dtype.itemsize
        frame = stride * rows * (1 + max(channel.plane for channel in layout.channels))
        places = (
            Place(number, start + plane * stride * rows + offset, column * case.spacing, stride, frame)
            for plane, offset, column, _ in layout.channels
        )
        buffers.append((role.name, tuple(places)))
        arrays.append(_random_samples(dtype, aligned(start + frame * CHECK_FRAMES), seed=number))
    return tuple(buffers), arrays


def _random_samples(dtype: np.dtype[Any], length: int, seed: int) -> Bytes:
    """Return `length` bytes of samples. They have every magnitude, because the value of white is not known here."""
    random, count = np.random.default_rng(seed), length // dtype.itemsize
    if dtype.kind == "f":
        return (random.random(count) * 2.0 ** random.integers(0, 9, count)).astype(dtype).view(np.uint8)
    words = np.frombuffer(random.bytes(length), dtype)
    return np.asarray(words >> random.integers(0, 8 * dtype.itemsize - 7, count, dtype)).view(np.uint8)
