"""The check on first use: a new kernel converts a tiny batch of noise, and must give the CPU's bytes."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from gpuconv.backends.binding import INPUT, RESULT, Buffers, Place
from gpuconv.backends.cpu import CpuBackend
from gpuconv.backends.cuda.chroma_downsampling import parted
from gpuconv.backends.cuda.driver import Gpu
from gpuconv.backends.cuda.launches import Kernels
from gpuconv.backends.cuda.program import CudaProgram
from gpuconv.errors import DeviceError
from gpuconv.model.buffers import Bytes
from gpuconv.model.geometry import ROTATIONS, UNROTATED, Box, Orientation, Size
from gpuconv.planning.passes import Axis, Grid, Layout, Pass, Plan, Role, Sampler, Sampling, Warp
from gpuconv.planning.spec import aligned
from gpuconv.planning.taps import AxisMap, build_taps


class Trial(NamedTuple):
    """One tiny job. Between them, the trials take every way in which a kernel reads and writes."""

    size: Size
    row_padding: int = 0  # in samples
    orientation: Orientation = UNROTATED
    result_offset: int = 0  # in samples
    spacing: int = 1  # 2 leaves a gap after each pixel
    growth: int = 8  # how much larger the source of a resize is
    warp: Warp = Warp((0.9, 0.2, -1.3, -0.1, 1.1, 0.6, 0.0, 0.0, 1.0), "fill")


TRIALS = (
    Trial(Size(40, 20), growth=-8),
    Trial(Size(40, 20), result_offset=1, warp=Warp((0.9, 0.2, -1.3, -0.1, 1.1, 0.6, 0.002, 0.001, 1.0), "fill")),
    Trial(Size(37, 11), row_padding=2),
    Trial(Size(40, 18), orientation=ROTATIONS["90"], growth=60),
    Trial(Size(13, 6), spacing=2),
)
TRIAL_FRAMES = 2


def try_kernels(gpu: Gpu, kernels: Kernels, one: Pass) -> None:
    for case in TRIALS:
        trial = _shrunk(one, case)
        plan = Plan(parted(trial) if one.sampling.sampler is Sampler.HALVING else (trial,))
        buffers, arrays = _noise(trial, case)
        expected = arrays[0].copy()
        CpuBackend().program(plan).run(buffers, [expected, *arrays[1:]], TRIAL_FRAMES, 1)
        for allow_shared in (True, False) if one.sampling.sampler is Sampler.SEPARABLE else (True,):
            program = CudaProgram(gpu, {trial.structure: kernels}, plan, allow_shared)
            memories, stream = [gpu.copy_of(array) for array in arrays], gpu.stream()
            workspace, result = gpu.allocate(program.workspace_bytes(TRIAL_FRAMES)), np.empty_like(expected)
            with gpu.queueing_on(stream):
                program.launch(buffers, [memory.ptr for memory in memories], TRIAL_FRAMES, workspace.ptr)
            gpu.download(memories[0].ptr, result, stream)
            stream.synchronize()
            if wrong := np.count_nonzero(result != expected):
                raise DeviceError(
                    f"A kernel failed its first-use check on {gpu.card.name}: {wrong:,} of {expected.size:,} bytes "
                    "differ from the CPU's. Please report this, with the output of `gpuconv devices`."
                )


def _shrunk(one: Pass, case: Trial) -> Pass:
    """The same structure at a tiny size, with no number that is zero, so that every operand shows."""
    size, sampler, interleave = case.size, one.sampling.sampler, min(one.sampling.interleave, 3)

    def axis(old: Axis, outputs: int, grid: int) -> Axis:
        if sampler is Sampler.HALVING:  # taps that reach as far
            _, before, after = old.upsampling
            halved = AxisMap(outputs, -(-outputs // 2), Fraction(before == after, 2), Fraction(2))
            return old._replace(samples=outputs, taps=build_taps(halved, "bilinear" if before else "area", True))
        if sampler is not Sampler.SEPARABLE:
            return old._replace(samples=-(-outputs >> (old.upsampling.shift + old.shift)), origin=0)
        samples = (outputs + case.growth) >> grid
        return Axis(
            samples, build_taps(AxisMap(samples, outputs, Fraction(0), Fraction(samples, outputs)), "bicubic", True)
        )

    grids = tuple(
        Grid(axis(grid.x, size.width, number), axis(grid.y, size.height, number), grid.filter)
        for number, grid in enumerate(one.sampling.grids)
    )
    size = Size(size.width * interleave, size.height)
    frame_format, warp = Box(size.width - 3, size.height - 2, 1, 1), one.sampling.warp and case.warp
    source, result, second, shares, overlaid = (
        operand._replace(parts=tuple((role.name, n) for n in range(len(operand.parts))), left=0)
        for role, operand in zip(Role, one.operands, strict=True)
    )
    can_turn = sampler in (Sampler.DIRECT, Sampler.SEPARABLE) and interleave == 1
    sampling = Sampling(
        sampler, grids, size, frame_format, case.orientation if can_turn else UNROTATED, warp, interleave
    )
    steps = tuple(step._replace(numbers=tuple(number or 0.3 for number in step.numbers)) for step in one.steps)
    return Pass(sampling, source, result, steps, second, shares, overlaid, Box(21, 9, 5, -2), one.opaque, one.top)


def _noise(one: Pass, case: Trial) -> tuple[Buffers, list[Bytes]]:
    """An array for each role, the result's first."""
    sampling, buffers, arrays = one.sampling, [], []
    roles = [Role.RESULT, *(role for role in Role if role is not Role.RESULT and one.operands[role].parts)]
    for number, role in zip([RESULT, *range(INPUT, INPUT + len(Role))], roles, strict=False):
        layout, grid = one.operands[role].layout, sampling.grids[0]
        columns, rows = sampling.orientation.apply(one.overlay.size if role is Role.OVERLAID else sampling.size)
        if role is Role.SOURCE:
            columns, rows = grid.x.samples * sampling.interleave, grid.y.samples
        sample_bytes = np.dtype(layout.type.name.lower()).itemsize
        start = case.result_offset * sample_bytes if role is Role.RESULT else 0
        stride = columns * case.spacing * max(slot.step for slot in layout.channels) + case.row_padding * sample_bytes
        frame = stride * rows * (1 + max(slot.plane for slot in layout.channels))
        places = (
            Place(number, start + slot.plane * stride * rows + slot.offset, slot.step * case.spacing, stride, frame)
            for slot in layout.channels
        )
        buffers.append((role.name, tuple(places)))
        arrays.append(_samples(layout, aligned(start + frame * TRIAL_FRAMES), seed=number))
    return tuple(buffers), arrays


def _samples(layout: Layout, length: int, seed: int) -> Bytes:
    """Of every magnitude, since what counts as white is not known here."""
    random, dtype = np.random.default_rng(seed), np.dtype(layout.type.name.lower())
    count = length // dtype.itemsize
    if dtype.kind == "f":
        return (random.random(count) * 2.0 ** random.integers(0, 9, count)).astype(dtype).view(np.uint8)
    words = np.frombuffer(random.bytes(length), dtype)
    return np.asarray(words >> random.integers(0, 8 * dtype.itemsize - 7, count, dtype)).view(np.uint8)
