"""What a headerless file of the wrong length holds: every description that fits it, and the one that looks right."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from gpuconv.errors import InputError
from gpuconv.model.buffers import Bytes
from gpuconv.model.formats import FORMATS, PixelFormat
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size
from gpuconv.model.text import counted, listed
from gpuconv.planning.raw_layout import ROW_ALIGNMENTS, STRIDE_ALIGNMENTS, count_frames, rounded_up
from gpuconv.planning.spec import Spec
from gpuconv.verification.against.likeness import Glance, glance, likeness, right_frame
from gpuconv.verification.against.misfits import Changes, format_changes, size_changes
from gpuconv.verification.against.stored import StoredArray
from gpuconv.verification.diagnosis.memory import back_to_back, taken_as
from gpuconv.verification.results import Cause

_ORDERS = {"rgb": "rgba rgb48", "bgr": "bgra bgr48", "rgba": "rgb rgba64", "bgra": "bgr bgra64", "gray": "gray16"}
_USUAL = ("rgb", "rgba", "gray", "i420", "nv12", "yuyv", "i422", "i444", "i010", "p010", "rgb48")
_LONGEST_HEADER = 4096
# The share of a description's unlikeness to the expected picture that is forgiven, if its count of frames is right.
_RIGHT_COUNT = 0.3
_CLOSER = 0.02  # by how much it must beat a likelier one


class NoFrameError(InputError):
    """The file is shorter than a frame of anything."""

    def __init__(self, cause: Cause) -> None:
        super().__init__(cause.message)
        self.cause = cause


class Payload:
    """The bytes of a raw file, or of an array's samples in C order, with doubles narrowed."""

    def __init__(self, samples: StoredArray) -> None:
        self._samples = samples
        self._dtype = np.dtype("float32" if samples.dtype.itemsize > 4 else samples.dtype.name)
        self.length = samples.size * self._dtype.itemsize

    def cut(self, start: int, count: int) -> Bytes:
        """With zeros for what lies past the end."""
        first, skipped = divmod(start, self._dtype.itemsize)
        stop = -(-(start + count) // self._dtype.itemsize)
        with np.errstate(over="ignore"):
            data = np.array(self._samples.flat(first, stop), self._dtype).view(np.uint8)[skipped : skipped + count]
        return np.pad(data, (0, count - len(data))) if len(data) < count else data


@dataclass(frozen=True)
class Fit:
    frame_format: FrameFormat
    frames: int
    doubles: bool = False  # in place of the picture's float32
    offset: int = 0
    spare: int = 0  # bytes after the last frame; below 0, those that it lacks
    lacking: bytes = b""  # the right values of those, so that only what is there is judged
    changes: Changes = field(default_factory=dict)

    def frame(self, payload: Payload, number: int) -> Bytes:
        length = self.frame_format.layout.frame_bytes * (1 + self.doubles)
        data = payload.cut(self.offset + number * length, length)
        data[length - len(self.lacking) :] = np.frombuffer(self.lacking, np.uint8)
        with np.errstate(all="ignore"):
            return data.view(np.float64).astype(np.float32).view(np.uint8) if self.doubles else data


def best_fit(name: str, payload: Payload, spec: Spec, source: Bytes, selected: int | None) -> tuple[Fit, list[Cause]]:
    expected, length = spec.result, payload.length
    plain = Fit(expected, length // expected.layout.frame_bytes, spare=length % expected.layout.frame_bytes)
    if plain.frames == selected and not plain.spare:
        return plain, []
    fits = [plain] * bool(plain.frames) + [fit for fit in _fits(spec, length, selected) if fit != plain]
    whole = right_frame(spec, source)
    if not plain.frames and 2 * length >= len(whole):
        fits.append(Fit(expected, 1, spare=length - len(whole), lacking=whole[length:].tobytes()))
    right = glance(whole, expected)
    best, most = None, -1.0
    for fit in fits:
        merit = likeness(glance(fit.frame(payload, 0), fit.frame_format), right)
        if merit < 0.5 and fit.frames > (selected or 1) and fit is not plain:
            continue  # a small frame fits many lengths
        if merit < 0.5 and right.any() and _is_padded(fit.frame_format):
            continue  # as does some padding or other
        if not fit.spare and (fit.frames == selected or _has_more(fit, payload, right)):
            merit += 2 * _CLOSER + _RIGHT_COUNT * (1 - merit)
        if merit > most + _CLOSER:
            best, most = fit, merit
    if best is plain and not plain.spare:
        return plain, []  # only the number of frames may be wrong, which is known at the end
    frame_bytes = expected.layout.frame_bytes
    finding = f"{name} holds {counted(length, 'byte')}, and a frame of {_title(expected)} takes {frame_bytes:,}."
    if not best:
        raise NoFrameError(Cause("length", finding, "Check that the code wrote all of its buffer, and finished."))
    return _explained(best, finding, payload, spec)


def _is_padded(frame_format: FrameFormat) -> bool:
    return frame_format.layout != frame_format.format.layout(frame_format.size)


def _has_more(fit: Fit, payload: Payload, right: Glance) -> bool:
    """Whether a second frame shows much the same picture, and so is one."""
    return fit.frames > 1 and likeness(glance(fit.frame(payload, 1), fit.frame_format), right) > 0.9


def _fits(spec: Spec, length: int, selected: int | None) -> Iterator[Fit]:
    """The likeliest first."""
    expected = spec.result
    size, frame_bytes = expected.size, expected.layout.frame_bytes
    pictures = [FrameFormat.packed(format, size) for format in _formats(expected.format)]
    pictures += _padded(expected, length // (selected or 1))
    pictures += [FrameFormat.packed(expected.format, other) for other in _sizes(spec)]
    for frame_format in pictures:
        frames, whole = count_frames(frame_format.layout, length)
        if frames and whole and frame_format != expected:
            yield Fit(frame_format, frames)
        if frame_format.format.dtype == "float32" and length and not length % (2 * frame_format.layout.frame_bytes):
            yield Fit(frame_format, length // (2 * frame_format.layout.frame_bytes), doubles=True)
    frames, spare = divmod(length, frame_bytes)
    if frames and 0 < spare <= _LONGEST_HEADER:
        yield Fit(expected, frames, offset=spare)


def _formats(expected: PixelFormat) -> list[PixelFormat]:
    """Of two with one length, the nearer to the expected one comes first, and stays first unless it looks wrong."""
    rows = [FORMATS[name] for name in (expected.name, *_ORDERS.get(expected.name, "").split(), *_USUAL)]
    planes = len(expected.layout(Size(2, 2)).planes)
    rows.sort(
        key=lambda row: (
            row.model != expected.model,
            row.model == "yuv" and len(row.layout(Size(2, 2)).planes) != planes,
        )
    )
    formats = []
    for row in rows:
        if row.model == "yuv":
            formats.append(row)
            continue
        layout = expected.tensor_layout if expected.model != "yuv" else "hwc"
        dtypes = (expected.dtype, "uint8", "float32", "float16") if row.depth == 8 else (row.dtype,)
        formats += [row.as_tensor(dtype, layout) for dtype in dtypes if dtype != "uint16" or row.depth > 8]
    return list(dict.fromkeys(formats))


def _padded(expected: FrameFormat, frame_bytes: int) -> list[FrameFormat]:
    """The usual alignments, and whatever stride or number of rows makes a frame so long."""
    format, size, first = expected.format, expected.size, expected.layout.planes[0]
    pixel = first.row_bytes // size.width if format.model != "yuv" else format.components[0].step
    ratio = frame_bytes / expected.layout.frame_bytes
    strides = {rounded_up(first.row_bytes, unit * step) for unit in STRIDE_ALIGNMENTS for step in (1, pixel)}
    heights = {rounded_up(size.height, unit) for unit in ROW_ALIGNMENTS}
    pairs = list(product(sorted(strides), sorted(heights)))
    if 1 < ratio < 4:
        pairs += [(round(ratio * first.row_bytes * size.height / rows), rows) for rows in sorted(heights)]
        pairs += [(first.row_bytes, round(ratio * size.height))] * (ratio < 2)  # else it is further frames
    pictures = []
    for stride, rows in dict.fromkeys(pairs):
        if stride >= first.row_bytes and not stride % format.sample_bytes:
            padding = back_to_back(format, size, stride, rows)
            last = format.layout(Size(size.width, rows)).planes[-1].rows
            frame_format = taken_as(expected, None, padding)
            layout = replace(frame_format.layout, frame_bytes=padding.starts[-1] + last * padding.strides[-1])
            pictures.append(replace(frame_format, layout=layout))
    return pictures


def _sizes(spec: Spec) -> list[Size]:
    """Not resized at all, or with sides rounded the other way."""
    width, height = spec.result.size
    near = [Size(width + x, height + y) for x, y in product((0, -1, 1), repeat=2)] if spec.framing.resamples else []
    others = (spec.framing.upright, Size(width & ~1, height & ~1), *near)
    return [size for size in dict.fromkeys(others) if size.pixels and size != spec.result.size]


def _explained(fit: Fit, finding: str, payload: Payload, spec: Spec) -> tuple[Fit, list[Cause]]:
    expected, frame_format, frames = spec.result, fit.frame_format, counted(fit.frames, "frame")
    id, changes, flags = "length", Changes(), list[str]()
    if fit.offset:
        what, fix = f"{frames} after a header of {counted(fit.offset, 'byte')}", "Write the pixels alone."
    elif fit.spare > 0:
        what, fix = f"{frames} with {counted(fit.spare, 'byte')} left over", "Write whole frames, and no more."
    elif fit.spare:
        what, fix = f"a frame that lacks its last {counted(-fit.spare, 'byte')}", "Write all of the buffer."
        if expected.format.is_subsampled and any(side % 2 for side in expected.size):
            fix = "Round the sides of the chroma planes up: (width + 1) / 2 by (height + 1) / 2."
    elif frame_format.size != expected.size:
        changes, flags = size_changes(frame_format.size, spec)
        what, fix = f"{frames} of {frame_format.size}", f"Make it {expected.size}."
    elif frame_format.format != expected.format or fit.doubles:
        changes, flags = format_changes(frame_format.format, fit.frame(payload, 0), spec)
        what = f"{frames} of {frame_format.format.title.replace('float32', 'float64' if fit.doubles else 'float32')}"
        flags = [] if fit.doubles else flags
        fix = f"Write {expected.format.title}{', or verify with the flags' * bool(flags)}."
    else:
        id, what, fix = (
            "stride",
            f"{frames} with {_padding_text(frame_format, expected)}",
            "Write the rows without padding.",
        )
    return replace(fit, changes=changes), [Cause(id, f"{finding} It fits {what}.", fix, flags)]


def _padding_text(frame_format: FrameFormat, tight: FrameFormat) -> str:
    first, *others = frame_format.layout.planes
    rows = (others[0].offset if others else frame_format.layout.frame_bytes) // first.stride
    ways = [f"a stride of {first.stride} bytes, not {first.row_bytes}"] * (first.stride != first.row_bytes)
    return listed(ways + [f"{rows} stored rows, not {tight.size.height}"] * (rows != tight.size.height), "and")


def _title(frame_format: FrameFormat) -> str:
    return f"{frame_format.size} {frame_format.format.title}"
