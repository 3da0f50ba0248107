"""Works out what a headerless output under test holds, when its length is not the expected one.

Every interpretation that fits the length is tried: another format, padding, another size, a header or missing bytes.
The one whose first frame looks most like the expected picture is chosen, and is reported as a mismatch.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from gpuconv.model.buffers import Bytes
from gpuconv.model.formats import FORMATS, PixelFormat
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size
from gpuconv.model.text import counted, listed
from gpuconv.options.table import Options
from gpuconv.planning.raw_layout import aligned_heights, aligned_strides, find_layouts
from gpuconv.planning.spec import Spec
from gpuconv.verification.against import mismatches
from gpuconv.verification.against.mismatches import Mismatches, OptionChanges, convert_on_cpu
from gpuconv.verification.against.similarity import similarity, thumbnail
from gpuconv.verification.against.stored_array import StoredArray
from gpuconv.verification.results import Cause

# The formats that have the same channel order, but differ in alpha or in depth.
_RELATED = {"rgb": "rgba rgb48", "bgr": "bgra bgr48", "rgba": "rgb rgba64", "bgra": "bgr bgra64", "gray": "gray16"}
_COMMON = ("rgb", "rgba", "gray", "i420", "nv12", "yuyv", "i422", "i444", "i010", "p010", "rgb48")
FITS = " The length fits "  # In a message, this leads from the fact to the guess.
_MAX_HEADER_BYTES = 4096
_SIMILAR, _VERY_SIMILAR = 0.5, 0.9
_FRAME_COUNT_BONUS = 0.3  # a plausible number of frames closes this share of the gap to a perfect score
_MARGIN = 0.02  # an interpretation must score this much more than a likelier one to replace it


class NoFrameError(Exception):
    """The file holds no frame that can be compared. The argument is the `Cause` for the report."""


@dataclass(frozen=True)
class Interpretation:
    """One way to read the bytes of a headerless file as frames."""

    frame_format: FrameFormat
    frames: int
    float64: bool = False  # whether the file holds float64 where `frame_format` has float32
    offset: int = 0  # the length of a header
    leftover: int = 0  # the number of bytes after the last frame
    missing: bytes = b""  # the correct end of a truncated frame, filled in so that only the written part is judged

    def read_frame(self, array: StoredArray, index: int) -> Bytes:
        """Return one frame in `frame_format`."""
        length = self.frame_format.layout.frame_bytes * (2 if self.float64 else 1)
        data = array.read_bytes(self.offset + index * length, length)
        data[length - len(self.missing) :] = np.frombuffer(self.missing, np.uint8)
        with np.errstate(all="ignore"):
            return data.view(np.float64).astype(np.float32).view(np.uint8) if self.float64 else data


def interpret(
    name: str, array: StoredArray, spec: Spec, source: Bytes, expected_frames: int | None, options: Options
) -> tuple[Interpretation, list[Cause], OptionChanges]:
    """Return the best interpretation, its mismatch if it has one, and the changes that make the options describe it.

    `source` is the first input frame, and `spec` is its conversion.
    """
    expected, frame_bytes = spec.result, spec.result.layout.frame_bytes
    described = Interpretation(expected, array.length // frame_bytes, leftover=array.length % frame_bytes)
    matches = described.frames == expected_frames and not described.leftover
    best = described if matches else _best_interpretation(array, described, spec, source, expected_frames)
    if best is described and not described.leftover:
        return described, [], {}  # only the number of frames can be wrong, and that is known after the last frame
    frame = f"a frame of {expected.size} {expected.format.title}"
    finding = f"{name} holds {counted(array.length, 'byte')}, but {frame} takes {frame_bytes:,}."
    if not best:
        raise NoFrameError(Cause("length", finding, "Check that the program wrote its whole buffer, and finished."))
    return best, *_explain(best, finding, array, spec, options)


def _best_interpretation(
    array: StoredArray, described: Interpretation, spec: Spec, source: Bytes, expected_frames: int | None
) -> Interpretation | None:
    """Return the interpretation that looks most like the expected picture. `described` is the one the options give."""
    correct, length = convert_on_cpu(spec, source), array.length
    choices = [described] if described.frames else []
    choices += _interpretations(spec, length, expected_frames)
    if not described.frames and 2 * length >= len(correct):
        choices.append(Interpretation(spec.result, 1, missing=correct[length:].tobytes()))
    expected = thumbnail(correct, spec.result)

    def frame_similarity(choice: Interpretation, index: int) -> float:
        return similarity(thumbnail(choice.read_frame(array, index), choice.frame_format), expected)

    best, best_score = None, -1.0
    for choice in choices:
        score, frame_format = frame_similarity(choice, 0), choice.frame_format
        # Small frames fit many lengths by chance, and so does padding. These count only if the picture is similar.
        small = choice.frames > (expected_frames or 1) and choice is not described
        padded = frame_format.layout != frame_format.format.layout(frame_format.size)
        if score < _SIMILAR and (small or (padded and expected.any())):
            continue
        # The number of frames is plausible if it is the expected one, or if a second frame shows the same picture.
        repeats = choice.frames > 1 and frame_similarity(choice, 1) > _VERY_SIMILAR
        if not (choice.leftover or choice.missing) and (choice.frames == expected_frames or repeats):
            score += 2 * _MARGIN + _FRAME_COUNT_BONUS * (1 - score)
        if score > best_score + _MARGIN:
            best, best_score = choice, score
    return best


def _interpretations(spec: Spec, length: int, expected_frames: int | None) -> Iterator[Interpretation]:
    """Yield the interpretations in which `length` bytes are a whole number of frames, the likeliest first."""
    expected = spec.result
    searches = [(FrameFormat.packed(format, expected.size), 0, [expected.size.height]) for format in _formats(expected)]
    searches += [(FrameFormat.packed(expected.format, size), 0, [size.height]) for size in _sizes(spec)]
    searches += [(expected, stride, heights) for stride, heights in _paddings(expected, length, expected_frames)]
    for base, stride, heights in searches:
        for fit in find_layouts(length, base, (stride,) if stride else (), heights):
            if (frame_format := fit.frame_format()) != expected:
                yield Interpretation(frame_format, fit.frames)
            if base.format.dtype == "float32" and not fit.missing and fit.frames % 2 == 0:
                yield Interpretation(frame_format, fit.frames // 2, float64=True)
    frames, leftover = divmod(length, expected.layout.frame_bytes)
    if frames and 0 < leftover <= _MAX_HEADER_BYTES:
        yield Interpretation(expected, frames, offset=leftover)


def _formats(frame_format: FrameFormat) -> list[PixelFormat]:
    """Return the pixel formats to try. Those nearest to the expected format come first, so that they win a tie."""
    expected, size = frame_format.format, frame_format.size
    planes, layout = len(frame_format.layout.planes), expected.tensor_layout if expected.model != "yuv" else "hwc"

    def remoteness(format: PixelFormat) -> tuple[bool, bool]:
        return format.model != expected.model, format.model == "yuv" and len(format.layout(size).planes) != planes

    names = (expected.name, *_RELATED.get(expected.name, "").split(), *_COMMON)
    formats = []
    for format in sorted((FORMATS[name] for name in names), key=remoteness):
        dtypes = (expected.dtype, "uint8", "float32", "float16") if format.depth == 8 else (format.dtype,)
        usable = (dtype for dtype in dtypes if dtype != "uint16" or format.depth > 8)
        formats += [format.as_tensor(dtype, layout) for dtype in usable] if format.has_channels else [format]
    return list(dict.fromkeys(formats))


def _paddings(expected: FrameFormat, length: int, expected_frames: int | None) -> list[tuple[int, list[int]]]:
    """Return the strides to try, each with the numbers of stored rows to try.

    The common alignments come first. Then comes any stride or number of rows that gives the expected number of frames.
    """
    format, (width, height), row_bytes = expected.format, expected.size, expected.layout.planes[0].row_bytes
    pixel_bytes = row_bytes // width if format.model != "yuv" else format.components[0].step
    growth = length / (expected_frames or 1) / expected.layout.frame_bytes
    paddings = [(stride, aligned_heights(height)) for stride in aligned_strides(row_bytes, pixel_bytes)]
    # Twice the rows or more are more likely to be further frames.
    for rows in range(height, min(2 * height, int(growth * height) + 1) if growth < 4 else 0):
        paddings.append((round(growth * row_bytes * height / rows), [rows]))
    return [(stride, rows) for stride, rows in paddings if stride >= row_bytes and stride % format.sample_bytes == 0]


def _sizes(spec: Spec) -> list[Size]:
    """Return the other sizes to try: the input's, the one before a centre crop, even sides, and sides off by one."""
    width, height = spec.result.size
    near = [Size(width + x, height + y) for x, y in product((0, -1, 1), repeat=2)] if spec.framing.resamples else []
    sizes = (spec.framing.upright, spec.framing.placed.size, Size(width & ~1, height & ~1), *near)
    return [size for size in dict.fromkeys(sizes) if size.pixels and size != spec.result.size]


def _explain(choice: Interpretation, finding: str, array: StoredArray, spec: Spec, options: Options) -> Mismatches:
    """Return the mismatch that an interpretation shows, and the changes that make the options describe it."""
    expected, actual, frames = spec.result, choice.frame_format, counted(choice.frames, "frame")
    id, changes, flags = "length", OptionChanges(), list[str]()
    if choice.offset:
        content, fix = f"{frames} after a header of {counted(choice.offset, 'byte')}", "Write only the pixels."
    elif choice.leftover:
        content, fix = f"{frames} with {counted(choice.leftover, 'byte')} left over", "Write only whole frames."
    elif choice.missing:
        content, fix = f"a frame that lacks its last {counted(len(choice.missing), 'byte')}", "Write the whole buffer."
        if expected.format.is_subsampled and any(side % 2 for side in expected.size):
            fix = "Round the size of the chroma planes up: (width + 1) / 2 by (height + 1) / 2."
    elif actual.size != expected.size:
        changes, flags = mismatches.size_changes(actual.size, options)
        content, fix = f"{frames} of {actual.size}", f"Write frames of {expected.size}."
    elif actual.format != expected.format or choice.float64:
        changes, flags = mismatches.format_changes(actual.format, choice.read_frame(array, 0), spec)
        content = f"{frames} of {actual.format.title}"
        if choice.float64:  # no flag makes gpuconv write it
            content, flags = content.replace("float32", "float64"), []
        fix = mismatches.format_fix(expected.format, flags)
    else:
        id, content, fix = "stride", f"{frames} with {_padding_text(actual)}", "Write the rows without padding."
    return [Cause(id, f"{finding}{FITS}{content}.", fix, flags)], changes


def _padding_text(frame_format: FrameFormat) -> str:
    """Describe how the stride and the number of stored rows differ from those of an unpadded frame."""
    (first, *others), height = frame_format.layout.planes, frame_format.size.height
    rows = (others[0].offset if others else frame_format.layout.frame_bytes) // first.stride
    parts = [f"a stride of {first.stride} bytes instead of {first.row_bytes}"] if first.stride > first.row_bytes else []
    return listed([*parts, f"{rows} stored rows instead of {height}"] if rows != height else parts, "and")
