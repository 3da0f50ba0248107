"""Raw frames as hardware leaves them: from the `--in-` options to a layout, and from a wrong length to a remedy."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from gpuconv.errors import UsageError
from gpuconv.model.formats import FrameLayout, PixelFormat, PlaneLayout
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import MAX_PIXELS, Size
from gpuconv.model.text import counted, listed
from gpuconv.options.table import Options

# The largest frame of the widest format, and as much again for padding.
MAX_FRAME_BYTES = 2 * 16 * MAX_PIXELS

STRIDE_ALIGNMENTS = (1, 4, 8, 16, 32, 64, 128, 256, 512)
ROW_ALIGNMENTS = (1, 2, 8, 16, 32, 64, 128)


def raw_frame_format(format: PixelFormat, size: Size, options: Options) -> FrameFormat:
    if options.in_dtype:
        if format.model == "yuv" or format.depth != 8:
            raise UsageError(f"--in-dtype applies to rgb, rgba, gray and their like, and the input is {format.name}.")
        format = format.as_tensor(options.in_dtype)
    elif options.in_white:
        raise UsageError("--in-white is the white of float input. Add --in-dtype float32, or leave it out.")
    layout = _lay_out(format, size, options.in_stride or (), options.in_rows, options.in_planes or ())
    if options.in_frame_bytes:
        if options.in_frame_bytes < layout.extent:
            raise UsageError(
                f"The planes end at byte {layout.extent:,}, past the end of a frame of --in-frame-bytes "
                f"{options.in_frame_bytes}. Check it against --in-size, --in-stride and --in-planes."
            )
        _check_whole_samples("--in-frame-bytes", options.in_frame_bytes, format)
        layout = replace(layout, frame_bytes=options.in_frame_bytes)
    if layout.frame_bytes > MAX_FRAME_BYTES:
        raise UsageError(f"A frame would take {layout.frame_bytes:,} bytes, past the limit of {MAX_FRAME_BYTES:,}.")
    return FrameFormat(format, size, layout, float_white=options.in_white or 1.0)


def _lay_out(
    format: PixelFormat, size: Size, strides: tuple[int, ...], rows: int | None, starts: tuple[int, ...]
) -> FrameLayout:
    tight = format.layout(size).planes
    for flag, given, allowed in (
        ("--in-stride", strides, (0, 1, len(tight))),
        ("--in-planes", starts, (0, len(tight))),
    ):
        if len(given) not in allowed:
            raise UsageError(
                f"{flag} has {counted(len(given), 'value')} ({','.join(map(str, given))}), and {format.name} has "
                f"{counted(len(tight), 'plane')}. Give one for each."
            )
        for value in given:
            _check_whole_samples(flag, value, format)
    if rows and rows < size.height:
        raise UsageError(f"--in-rows {rows} is less than the picture's {size.height} rows. It counts the padding too.")

    stored_rows = [plane.rows for plane in format.layout(Size(size.width, rows or size.height)).planes]
    planes: list[PlaneLayout] = []
    end = 0
    for number, plane in enumerate(tight):
        stride = (
            strides[number] if len(strides) > 1 else plane_stride(strides[0], format, size, number) if strides else 0
        )
        if 0 < stride < plane.row_bytes:
            raise UsageError(
                f"--in-stride {stride} is shorter than a row of plane {number} of {size} {format.name}, which takes "
                f"{plane.row_bytes:,} bytes. A stride counts bytes, padding included."
            )
        planes.append(replace(plane, offset=starts[number] if starts else end, stride=stride or plane.stride))
        end = max(end, planes[-1].offset + stored_rows[number] * planes[-1].stride)
    for (one, first), (other, second) in combinations(enumerate(planes), 2):
        if _overlap(first, second):
            raise UsageError(
                f"With --in-planes {','.join(map(str, starts))}, planes {one} and {other} overlap: they take bytes "
                f"{first.offset:,} to {first.end:,} and {second.offset:,} to {second.end:,}. Check it and --in-stride."
            )
    return FrameLayout(tuple(planes), end)


def plane_stride(stride: int, format: PixelFormat, size: Size, plane: int) -> int:
    """A plane's stride, from that of the first. One with no padding stays so, even at an odd width."""
    tight = format.layout(size).planes
    if plane == 0 or stride == tight[0].row_bytes:
        return tight[plane].row_bytes if plane else stride
    return format.layout(Size(stride // format.sample_bytes, 1)).planes[plane].row_bytes


def _overlap(first: PlaneLayout, second: PlaneLayout) -> bool:
    """Planes may lie side by side, each in the other's padding, as in IMC2."""
    if first.end <= second.offset or second.end <= first.offset:
        return False
    gap = (second.offset - first.offset) % first.stride
    return first.stride != second.stride or not first.row_bytes <= gap <= first.stride - second.row_bytes


def _check_whole_samples(flag: str, value: int, format: PixelFormat) -> None:
    if value % format.sample_bytes:
        raise UsageError(
            f"{flag} {value} splits a sample of {format.title}. Give a multiple of {format.sample_bytes} bytes."
        )


def count_frames(layout: FrameLayout, length: int) -> tuple[int, bool]:
    """The whole frames in so many bytes, and whether that is all. The last may lack its final padding."""
    frames, rest = divmod(length, layout.frame_bytes)
    return (frames + 1, True) if rest >= layout.extent else (frames, rest == 0)


def length_mismatch_text(name: str, length: int, frame_format: FrameFormat) -> str:
    """Why so many bytes are no whole number of frames, and what padding would make them one."""
    message = (
        f"{name} holds {length:,} bytes, which is not a whole number of {frame_format.size} "
        f"{frame_format.format.title.upper()} frames ({frame_format.layout.frame_bytes:,} bytes each)."
    )
    remedies = [
        f"{'one frame' if frames == 1 else counted(frames, 'frame')} stored with {how}: try {flags}"
        for frames, how, flags in _paddings(frame_format, length)
    ]
    if not remedies:
        return f"{message} Check --in-size and --in-format, and any padding or header: --in-stride, --in-offset."
    return f"{message}\nIt fits {'; or '.join(remedies[:3])}."


def _paddings(frame_format: FrameFormat, length: int) -> Iterator[tuple[int, str, str]]:
    """The usual alignments that fit, those that change one thing first."""
    format, size, first = frame_format.format, frame_format.size, frame_format.layout.planes[0]
    strides = {first.stride, *(rounded_up(first.row_bytes, unit) for unit in STRIDE_ALIGNMENTS)}
    heights = {rounded_up(size.height, unit) for unit in ROW_ALIGNMENTS}
    choices = [(stride, rows) for stride in sorted(strides) for rows in sorted(heights)]
    for stride, rows in sorted(choices, key=lambda choice: choice[0] != first.stride and choice[1] != size.height):
        frames, rest = divmod(length, _lay_out(format, size, (stride,), rows, ()).frame_bytes)
        changes = [(f"a stride of {stride} bytes", f"--in-stride {stride}")] * (stride != first.row_bytes)
        changes += [(f"{rows} rows", f"--in-rows {rows}")] * (rows != size.height)
        if frames and not rest:
            how, flags = zip(*changes or [("no padding", "without the padding flags")], strict=True)
            yield frames, listed(how, "and"), " ".join(flags)


def rounded_up(length: int, unit: int) -> int:
    return -(-length // unit) * unit
