"""The memory layout of raw frames: building it from the `--in-` options, and finding the layouts that fit a length."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from gpuconv.errors import UsageError
from gpuconv.model.formats import FrameLayout, PixelFormat, PlaneLayout
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import MAX_PIXELS, Size
from gpuconv.model.text import counted, listed
from gpuconv.options.table import Options

# The largest frame of the widest format, and as much again for padding.
MAX_FRAME_BYTES = 2 * 16 * MAX_PIXELS

# The multiples to which hardware commonly rounds up a stride (in bytes) and a height (in rows).
_STRIDE_ALIGNMENTS = (1, 4, 8, 16, 32, 64, 128, 256, 512)
_ROW_ALIGNMENTS = (1, 2, 8, 16, 32, 64, 128)


def raw_frame_format(format: PixelFormat, size: Size, options: Options) -> FrameFormat:
    """Return the format of a raw frame, with the sample type and the padding that the `--in-` options give it."""
    options.refuse(["in_layout"], "names the axes of a .npy array, and the input is raw frames. Leave it out.")
    if options.in_dtype:
        if not format.has_channels or format.depth != 8:
            raise UsageError(f"--in-dtype needs an 8-bit RGB or grey format, such as rgb or gray, not {format.name}.")
        format = format.as_tensor(options.in_dtype)
    elif options.in_white:
        raise UsageError("--in-white applies only to float input. Add --in-dtype float32, or leave --in-white out.")
    layout = _lay_out(format, size, options.in_stride or (), options.in_rows, options.in_planes or ())
    if options.in_frame_bytes and options.in_frame_bytes == short_frame_bytes(FrameFormat(format, size, layout)):
        layout = replace(layout, frame_bytes=layout.extent)  # The reader adds the byte.
    elif options.in_frame_bytes:
        if options.in_frame_bytes < layout.extent:
            raise UsageError(
                f"The planes end at byte {layout.extent:,}, but --in-frame-bytes {options.in_frame_bytes} makes a "
                "frame shorter than that. Check it against --in-size, --in-stride and --in-planes."
            )
        _check_whole_samples("--in-frame-bytes", options.in_frame_bytes, format)
        layout = replace(layout, frame_bytes=options.in_frame_bytes)
    if layout.frame_bytes > MAX_FRAME_BYTES:
        raise UsageError(
            f"A frame would take {layout.frame_bytes:,} bytes, but the limit is {MAX_FRAME_BYTES:,}. "
            "Check the padding that --in-stride, --in-rows, --in-planes and --in-frame-bytes give."
        )
    frame_format = FrameFormat(format, size, layout, float_white=options.in_white or 1.0)
    return _with_levels(frame_format, options) if format.mosaic else frame_format


def _with_levels(bayer: FrameFormat, options: Options) -> FrameFormat:
    """Return a Bayer frame's format with its black level and its gains."""
    if min(bayer.size) < 2:
        raise UsageError(f"A Bayer frame needs 2x2 pixels to have all three colours, not {bayer.size}. Check its size.")
    if (black_level := options.black_level or 0) >= bayer.white:
        raise UsageError(
            f"--black-level {black_level} is not below white, which is {bayer.white:g} in {bayer.format.name}. "
            f"Give it as a {bayer.format.depth}-bit code."
        )
    return replace(bayer, black_level=black_level, gains=options.gains or bayer.gains)


def short_frame_bytes(frame_format: FrameFormat) -> int | None:
    """Return the length of an NV12 or NV21 frame that lacks its last chroma byte, or None for any other format.

    Android gives U and V as two buffers that overlap, and a dump of only one of them is such a frame. The byte is
    restored from the sample of the same component to its left, which is two bytes earlier.
    """
    format, layout = frame_format.format, frame_format.layout
    is_semi_planar = (len(layout.planes), format.subsampling, format.depth) == (2, (2, 2), 8)
    fits = is_semi_planar and layout.planes[1].end == layout.extent and frame_format.size.width > 2
    return layout.extent - 1 if fits else None


def _lay_out(
    format: PixelFormat, size: Size, strides: tuple[int, ...], rows: int | None = None, starts: tuple[int, ...] = ()
) -> FrameLayout:
    """Place the planes. `strides`, `rows` and `starts` are as in `--in-stride`, `--in-rows` and `--in-planes`."""
    tight = format.layout(size).planes
    for flag, values, other_counts in (("--in-stride", strides, (0, 1)), ("--in-planes", starts, (0,))):
        if len(values) not in (*other_counts, len(tight)):
            raise UsageError(
                f"{flag} has {counted(len(values), 'value')} ({','.join(map(str, values))}), but {format.name} has "
                f"{counted(len(tight), 'plane')}. Give one value for each plane."
            )
        for value in values:
            _check_whole_samples(flag, value, format)
    if rows and rows < size.height:
        raise UsageError(f"--in-rows {rows} is less than the height, {size.height}. Give the height plus the padding.")
    if len(strides) == 1:
        strides = tuple(plane_stride(strides[0], format, size, number) for number in range(len(tight)))

    stored_rows = [plane.rows for plane in format.layout(Size(size.width, rows or size.height)).planes]
    planes: list[PlaneLayout] = []
    end = 0
    for number, plane in enumerate(tight):
        stride = strides[number] if strides else 0
        if 0 < stride < plane.row_bytes:
            raise UsageError(
                f"--in-stride {stride} is shorter than a row of plane {number} of {size} {format.name}, which takes "
                f"{plane.row_bytes:,} bytes. Give the stride in bytes, including the padding."
            )
        planes.append(replace(plane, offset=starts[number] if starts else end, stride=stride or plane.stride))
        end = max(end, planes[-1].offset + stored_rows[number] * planes[-1].stride)
    for (i, first), (j, second) in combinations(enumerate(planes), 2):
        if _overlap(first, second):
            raise UsageError(
                f"With --in-planes {','.join(map(str, starts))}, planes {i} and {j} overlap: they take bytes "
                f"{first.offset:,} to {first.end:,} and {second.offset:,} to {second.end:,}. Check it and --in-stride."
            )
    return FrameLayout(tuple(planes), end)


def plane_stride(stride: int, format: PixelFormat, size: Size, plane: int) -> int:
    """Return a plane's stride, given the first plane's. If that has no padding, none has, even at an odd width."""
    tight = format.layout(size).planes
    if plane == 0 or stride == tight[0].row_bytes:
        return tight[plane].row_bytes if plane else stride
    return format.layout(Size(stride // format.sample_bytes, 1)).planes[plane].row_bytes


def _overlap(first: PlaneLayout, second: PlaneLayout) -> bool:
    """Return whether two planes share a byte. They may lie side by side, each in the other's padding, as in IMC2."""
    if first.end <= second.offset or second.end <= first.offset:
        return False
    gap = (second.offset - first.offset) % first.stride
    return first.stride != second.stride or not first.row_bytes <= gap <= first.stride - second.row_bytes


def _check_whole_samples(flag: str, value: int, format: PixelFormat) -> None:
    if value % (size := format.sample_bytes):
        raise UsageError(f"{flag} {value} splits a sample of {format.title}. Give a multiple of {size} bytes.")


def count_frames(layout: FrameLayout, length: int) -> tuple[int, bool]:
    """Return the number of whole frames in `length` bytes, and whether they account for all of the bytes.

    The last frame counts as whole even if it lacks the padding after its last sample.
    """
    frames, rest = divmod(length, layout.frame_bytes)
    return (frames + 1, True) if rest >= layout.extent else (frames, rest == 0)


class LayoutFit(NamedTuple):
    """A padding with which a file's length is a whole number of frames."""

    base: FrameFormat  # the frame format that the padding applies to
    strides: tuple[int, ...]  # as in --in-stride
    rows: int  # the stored rows of the first plane, padding included
    frame_bytes: int
    missing: int  # the bytes that the last frame lacks
    frames: int

    def frame_format(self) -> FrameFormat:
        """Return the frame format with this padding. It is built on demand, because that is slower than the search."""
        return replace(self.base, layout=_lay_out(self.base.format, self.base.size, self.strides, self.rows))


def find_layouts(
    length: int, base: FrameFormat, strides: tuple[int, ...], heights: list[int] | range, max_missing: int | None = None
) -> Iterator[LayoutFit]:
    """Yield a fit for each number of stored rows in `heights` with which `length` bytes are whole frames.

    The frames have the pixel format and size of `base`, with the planes back to back. `strides` is as in `--in-stride`,
    and is empty for unpadded rows. The last frame may lack up to `max_missing` bytes. By default it may lack the
    padding after its last sample, as in `count_frames`.

    This is the one search by length. The error for a wrong length, `probe` and `verify --against` all use it, each with
    its own strides and heights.
    """
    import numpy as np  # probe tries thousands of heights at once; a raw file of the right length needs no NumPy

    rows = np.arange(heights.start, heights.stop, heights.step) if isinstance(heights, range) else np.array(heights)
    format, planes = base.format, _lay_out(base.format, base.size, strides).planes
    down = {part.plane: format.subsampling[1] if part.subsampled else 1 for part in reversed(format.components)}
    plane_bytes = [plane.stride * -(-rows // down[number]) for number, plane in enumerate(planes)]
    frame_bytes = np.sum(plane_bytes, axis=0)
    missing, final_padding = -length % frame_bytes, plane_bytes[-1] - (planes[-1].end - planes[-1].offset)
    fitting = (missing <= (final_padding if max_missing is None else max_missing)) & (length > 0)
    for values in np.stack([rows, frame_bytes, missing, (length + missing) // frame_bytes], axis=1)[fitting].tolist():
        yield LayoutFit(base, strides, *values)


def aligned_strides(row_bytes: int, pixel_bytes: int = 1) -> list[int]:
    """Return the common strides for a row, in rising order. They align its bytes, or its pixels of `pixel_bytes`."""
    return sorted({rounded_up(row_bytes, unit * scale) for unit in _STRIDE_ALIGNMENTS for scale in (1, pixel_bytes)})


def aligned_heights(height: int) -> list[int]:
    """Return the numbers of rows in which hardware commonly stores a picture of this height, in rising order."""
    return sorted({rounded_up(height, unit) for unit in _ROW_ALIGNMENTS})


def length_mismatch_text(name: str, length: int, frame_format: FrameFormat) -> str:
    """Return the message for a length that is not a whole number of frames, with any common padding that would fit."""
    size, first = frame_format.size, frame_format.layout.planes[0]
    message = (
        f"{name} holds {length:,} bytes, which is not a whole number of {size} "
        f"{frame_format.format.title.upper()} frames ({frame_format.layout.frame_bytes:,} bytes each)."
    )
    strides, heights = sorted({first.stride, *aligned_strides(first.row_bytes)}), aligned_heights(size.height)
    fits = [fit for stride in strides for fit in find_layouts(length, frame_format, (stride,), heights, max_missing=0)]
    if not fits:
        return f"{message} Check --in-size and --in-format. For padding give --in-stride, and for a header --in-offset."
    fits.sort(key=lambda fit: fit.strides != (first.stride,) and fit.rows != size.height)  # single changes come first
    return f"{message}\nIt fits {'; or '.join(map(_suggestion, fits[:3]))}."


def _suggestion(fit: LayoutFit) -> str:
    """Describe a padding in words, followed by the flags that select it."""
    flags = {}
    if (stride := fit.strides[0]) != fit.base.layout.planes[0].row_bytes:
        flags[f"a stride of {stride} bytes"] = f"--in-stride {stride}"
    if fit.rows != fit.base.size.height:
        flags[f"{fit.rows} rows"] = f"--in-rows {fit.rows}"
    flags = flags or {"no padding": "without the padding flags"}
    frames = "one frame" if fit.frames == 1 else counted(fit.frames, "frame")
    return f"{frames} stored with {listed(flags, 'and')}: try {' '.join(flags.values())}"


def rounded_up(length: int, unit: int) -> int:
    """Return the smallest multiple of `unit` that is at least `length`."""
    return -(-length // unit) * unit
