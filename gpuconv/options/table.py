"""Every option, declared once. The flags, the Python keywords and the reference page all come from here."""

import difflib
import os
from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from typing import Any, Self

from gpuconv.errors import IdleFlagError, UsageError
from gpuconv.model.codecs import CODECS, CONTAINERS
from gpuconv.model.colour import MATRICES, RANGES, SITINGS
from gpuconv.model.filters import DEFAULT_FILTER, FILTERS, WARP_TAPS
from gpuconv.model.formats import COMMON_FORMATS, FORMATS, TENSOR_LAYOUTS, PixelFormat
from gpuconv.model.geometry import (
    ANCHORS,
    BORDERS,
    FITS,
    FLIPS,
    MAX_SIDE,
    ROTATIONS,
    Box,
    Resize,
    Size,
    check_limits,
)
from gpuconv.model.hdr import TONEMAPS, TRANSFERS
from gpuconv.model.matrices import Matrix
from gpuconv.model.selection import Selection
from gpuconv.model.text import listed
from gpuconv.options import parsers
from gpuconv.options.parsers import LayerArgument

DECODERS = ("software", "nvdec")
DEFAULT_ALPHA = 0.5
DEFAULT_QUALITY = 95
DEFAULT_TOLERANCE = 1
MAX_COUNT = 10_000_000

# An option, the one that it depends on, and what it is to that one.
_DEPENDENT = (
    ("field_order", "deinterlace", "is for deinterlacing"),
    ("fit", "resize", "says how the picture fits a --resize WxH"),
    ("no_enlarge", "resize", "limits a resize"),
    ("warp_inverse", "warp", "describes a warp's matrix"),
    ("warp_size", "warp", "is the size of a warp's output"),
    ("border", "warp", "is the border of a warp"),
    ("alpha", "blend", "is the share of a blend"),
    ("mask", "blend", "gives the shares of a blend"),
    ("weights", "blend", "gives the weights of a blend"),
    ("anchor", "overlay", "places an overlay"),
    ("at", "overlay", "places an overlay"),
    ("overlay_size", "overlay", "is the size of an overlay"),
    ("opacity", "overlay", "is the opacity of an overlay"),
)
_EXCLUSIVE = (
    (("frame", "frames", "start"), "both select frames"),
    (("frame", "frames", "end"), "both select frames"),
    (("frame", "fps", "count"), "both say how many frames to take"),
    (("in_fps", "like"), "both give the frames their times"),
    (("in_rows", "in_planes"), "both say where the planes start"),
    (("warp", "crop"), "both choose what the output shows, and the matrix can crop"),
    (("warp", "resize"), "both set the scale, and a warp's size is --warp-size"),
    (("alpha", "mask", "weights"), "both give the shares of the blend"),
)


@dataclass(frozen=True)
class Declaration:
    group: str
    metavar: str | None  # None for a switch
    help: str
    parse: Callable[[object], object]
    names: tuple[str, ...] = ()  # the values that a shell offers

    @property
    def arguments(self) -> int:
        return len(self.metavar.split()) if self.metavar else 0


def _value(group: str, metavar: str, parse: Callable[[object], object], help: str, names: Iterable[str] = ()) -> Any:
    return field(default=None, metadata={"declared": Declaration(group, metavar, help, parse, tuple(names))})


def _choice(group: str, names: Collection[str], help: str) -> Any:
    return _value(group, "NAME", parsers.choice(names), f"{listed(names)}. {help}", names)


def _dtype(group: str, names: Collection[str], help: str = "") -> Any:
    return _value(group, "NAME", parsers.dtype(names), f"{listed(names)}. {help}".strip(), names)


def _format(group: str, help: str) -> Any:
    return _value(group, "FORMAT", parsers.pixel_format, help, FORMATS)


def _switch(group: str, help: str) -> Any:
    return field(default=False, metadata={"declared": Declaration(group, None, help, parsers.switch)})


@dataclass(frozen=True)
class Options:
    """Parsed options. None means not given: the default is settled where the source is known."""

    in_format: PixelFormat | None = _format("Raw input", "Any --format. Reads any file as raw. Default: from the name.")
    in_size: Size | None = _value("Raw input", "WxH", parsers.size, "Frame size. Default: from the name.")
    in_stride: tuple[int, ...] | None = _value(
        "Raw input",
        "BYTES[,...]",
        parsers.byte_counts("the bytes from one row to the next, such as 2048 or 2048,1024,1024", 1),
        "From one row to the next, for each plane. One value scales to the chroma planes.",
    )
    in_rows: int | None = _value(
        "Raw input",
        "N",
        parsers.whole("a number of rows, such as 1088", 1, 2 * MAX_SIDE),
        "The luma rows that are stored, padding included.",
    )
    in_planes: tuple[int, ...] | None = _value(
        "Raw input",
        "OFFSET,...",
        parsers.byte_counts("the byte at which each plane starts, such as 0,2228224", 0),
        "The byte of a frame at which each plane starts.",
    )
    in_frame_bytes: int | None = _value(
        "Raw input", "N", parsers.whole("a number of bytes above zero", 1), "From one frame to the next."
    )
    in_offset: int | None = _value(
        "Raw input", "BYTES", parsers.whole("a number of bytes", 0), "Skipped once, before the first frame."
    )
    in_dtype: str | None = _dtype("Raw input", ["float32"], "For RGB or grey floats.")
    in_white: float | None = _value("Raw input", "W", parsers.white, "The value of white in float input. Default: 1.")

    in_matrix: str | None = _choice("Input colour", MATRICES, "Default: the tag, else guessed from the size.")
    in_range: str | None = _choice("Input colour", RANGES, "Default: the tag, else limited.")
    in_siting: str | None = _choice("Input colour", SITINGS, "Where chroma sits. Default: the tag, else left.")
    in_transfer: str | None = _choice("Input colour", TRANSFERS, "Default: the tag, else sdr.")

    in_fps: Fraction | None = _value(
        "Input time", "R", parsers.rate, "The rate of frames that have no times, such as 30000/1001. Default: 25."
    )
    like: str | None = _value(
        "Input time",
        "VIDEO",
        parsers.path,
        "Give such frames this video's times, audio and subtitles. --start says where they begin.",
    )

    stream: int | None = _value(
        "Decoding", "N", parsers.whole("a stream number, counted from 0", 0, 9999), "Among video streams. Default: 0."
    )
    decoder: str | None = _choice(
        "Decoding", DECODERS, "nvdec decodes on an NVIDIA GPU where that is exact. Default: software."
    )
    deinterlace: bool = _switch("Decoding", "Deinterlace the frames that are marked as interlaced. The rate stays.")
    field_order: str | None = _choice("Decoding", ("top", "bottom"), "Deinterlace every frame, with this field first.")
    as_stored: bool = _switch("Decoding", "Take the stored pixels: no turning upright, no aspect correction.")
    keep_going: bool = _switch("Decoding", "Accept a damaged input, with a warning.")

    frame: int | None = _value(
        "Selection", "N", parsers.whole("a frame number, counted from 0", 0), "That one frame, counted from 0."
    )
    frames: Selection | None = _value(
        "Selection", "START:STOP[:STEP]", parsers.frames, "As a Python slice. A bare N is the first N."
    )
    start: Fraction | None = _value("Selection", "T", parsers.seconds, "From this time: seconds or [H:]M:S.")
    end: Fraction | None = _value("Selection", "T", parsers.seconds, "Up to this time, and not at it.")
    fps: Fraction | None = _value("Selection", "R", parsers.rate, "Of those, the first at or after each tick.")
    count: int | None = _value(
        "Selection",
        "N",
        parsers.whole(f"a number of frames from 1 to {MAX_COUNT}", 1, MAX_COUNT),
        "Of those, so many, evenly spread. An array repeats frames to hold exactly N.",
    )

    rotate: str | None = _choice("Geometry", ROTATIONS, "Clockwise, in degrees.")
    flip: str | None = _choice("Geometry", FLIPS, "Mirror left to right, or top to bottom, after any rotation.")
    crop: Box | None = _value("Geometry", "WxH+X+Y", parsers.box, "Keep this part of the turned picture.")
    resize: Resize | None = _value("Geometry", "SIZE", parsers.resize, "WxH, or Wx, xH or P% to keep the shape.")
    fit: str | None = _choice("Geometry", FITS, "For WxH: distort, pad, crop, or be no larger or no smaller.")
    no_enlarge: bool = _switch("Geometry", "Never make the picture larger than it is.")
    fill: tuple[int, ...] | None = _value(
        "Geometry", "'#RRGGBB[AA]'", parsers.fill, "For margins, borders and behind transparency. Default: black."
    )

    filter: str | None = _choice("Filters", FILTERS, f"Default: {DEFAULT_FILTER}.")
    chroma_filter: str | None = _choice("Filters", FILTERS, "Default: bilinear, or --filter when resizing or warping.")
    no_antialias: bool = _switch("Filters", "Do not widen the filter when shrinking, as in OpenCV.")

    warp: Matrix | None = _value(
        "Warp", "A,B,C,D,E,F[,G,H,I]", parsers.warp, "A matrix from source to output, as OpenCV takes it."
    )
    warp_inverse: bool = _switch("Warp", "The matrix goes from output to source, as MNN takes it.")
    warp_size: Size | None = _value("Warp", "WxH", parsers.size, "The output's size. Default: the source's.")
    border: str | None = _choice("Warp", BORDERS, "What lies outside the picture. Default: fill.")

    blend: tuple[int, int, int] | LayerArgument | None = _value(
        "Blend", "PATH|'#RRGGBB'", parsers.colour_or_picture, "Mix with a picture, a second video or a colour."
    )
    alpha: float | None = _value("Blend", "A", parsers.share, f"Its share, 0 to 1. Default: {DEFAULT_ALPHA}.")
    mask: LayerArgument | None = _value(
        "Blend", "PATH", parsers.picture, "Its share of each pixel: grey, or a float .npy."
    )
    weights: tuple[LayerArgument, LayerArgument] | None = _value(
        "Blend", "PATH PATH", parsers.two_pictures, "The input's weight and its weight, for each pixel."
    )

    overlay: LayerArgument | None = _value("Overlay", "PATH", parsers.picture, "Lay a picture or a video on top.")
    anchor: str | None = _choice("Overlay", ANCHORS, "Default: top-left.")
    at: tuple[int, int] | None = _value(
        "Overlay", "X,Y", parsers.point, "Pixels inwards from the anchor. Default: 0,0."
    )
    overlay_size: Resize | None = _value("Overlay", "SIZE", parsers.resize, "As --resize. P% is of the output's width.")
    opacity: float | None = _value("Overlay", "A", parsers.share, "0 to 1. Default: 1.")

    format: PixelFormat | None = _format(
        "Output pixels",
        f"{listed(row.name for row in COMMON_FORMATS)}, FFmpeg's names and FourCCs. Default: to suit the output.",
    )
    out_matrix: str | None = _choice("Output pixels", MATRICES, "Default: the source's, else guessed from the size.")
    out_range: str | None = _choice("Output pixels", RANGES, "Default: the source's, else limited.")
    out_siting: str | None = _choice("Output pixels", SITINGS, "Default: the source's, else left.")
    tonemap: str | None = _choice("Output pixels", TONEMAPS, "From HDR to SDR. Default: auto, which spares deep YUV.")
    layout: str | None = _choice("Output pixels", TENSOR_LAYOUTS, "Default: hwc.")
    dtype: str | None = _dtype("Output pixels", ["float16", "float32"])
    white: float | None = _value("Output pixels", "W", parsers.white, "The value of white. Implies floats. Default: 1.")
    mean: tuple[float, ...] | None = _value(
        "Output pixels", "M[,...]", parsers.means, "Subtracted from each channel, in output order. Implies floats."
    )
    std: tuple[float, ...] | None = _value(
        "Output pixels", "S[,...]", parsers.deviations, "Then divides each channel. Implies floats."
    )

    png: str | None = _choice("Encoding", ("fast", "small"), "Default: fast.")
    quality: int | None = _value(
        "Encoding",
        "N",
        parsers.whole("a whole number from 1 to 100", 1, 100),
        f"For JPEG, 1 to 100, with full chroma from 90 up. Default: {DEFAULT_QUALITY}.",
    )
    keep_exif: bool = _switch("Encoding", "Copy a still's EXIF, with its orientation reset once it is upright.")
    number: str | None = _choice("Encoding", ("source", "sequence"), "What a file's number counts. Default: source.")
    container: str | None = _choice("Encoding", CONTAINERS, "For video to - or a pipe. Default: from the name.")
    codec: str | None = _value(
        "Encoding", "NAME", parsers.codec, f"{listed(CODECS)}. Default: h264; hevc above 8 bits; vp9 in WebM.", CODECS
    )
    crf: int | None = _value(
        "Encoding",
        "N",
        parsers.whole("a whole number from 0 to 63", 0, 63),
        "Lower is better, and 0 is lossless. Default: "
        f"{', '.join(f'{row.crf} for {name}' for name, row in CODECS.items() if row.crf)}.",
    )
    no_audio: bool = _switch("Encoding", "Leave the audio out of a video.")
    no_subtitles: bool = _switch("Encoding", "Leave the subtitles out of a video.")
    keep_metadata: bool = _switch(
        "Encoding", "Copy a video's tags, such as its title, date and place, to the output video."
    )

    device: str | None = _value(
        "Running",
        "DEVICE",
        parsers.device,
        "auto, cuda, cuda:N, cpu or reference. Default: GPUCONV_DEVICE, else auto.",
        ("auto", "cuda", "cpu", "reference"),
    )
    threads: int | None = _value(
        "Running",
        "N",
        parsers.whole(f"a whole number from 1 to {parsers.MAX_THREADS}", 1, parsers.MAX_THREADS),
        "Threads for each stage. Default: one a core, and at most 8 to decode.",
    )
    overwrite: bool = _switch("Running", "Replace existing output, and remove an earlier run's frames.")
    explain: bool = _switch("Running", "Print the plan, and write nothing.")

    @classmethod
    def parse(cls, given: Mapping[str, object]) -> Self:
        parsed: dict[str, Any] = {}
        for name, value in given.items():
            if name not in DECLARATIONS:
                close = difflib.get_close_matches(name, DECLARATIONS, 1)
                raise UsageError(f"There is no option {name!r}." + (f" Did you mean {close[0]!r}?" if close else ""))
            if value is not None:
                parsed[name] = parse_value(name, value)
        if "device" not in parsed and (device := os.environ.get("GPUCONV_DEVICE")):
            parsed["device"] = parse_value("device", device, "GPUCONV_DEVICE")
        return cls(**parsed)

    def __post_init__(self) -> None:
        for names, reason in _EXCLUSIVE:
            if len(both := [flag(name) for name in names if self.given(name)]) > 1:
                raise UsageError(f"{both[0]} and {both[1]} {reason}. Give one of them.")
        for name, needed, what in _DEPENDENT:
            if self.given(name) and not self.given(needed):
                raise UsageError(f"{flag(name)} {what}, and there is none. Add {flag(needed)}, or leave it out.")
        if self.fit and self.resize and not (self.resize.width and self.resize.height):
            raise UsageError("--fit needs both sides, as in --resize 224x224. With one, the shape is kept anyway.")
        for name in ("filter", "chroma_filter"):
            if self.warp and getattr(self, name) not in (None, *WARP_TAPS):
                raise UsageError(f"A warp takes {flag(name)} {listed(WARP_TAPS)}, not {getattr(self, name)}.")
        if self.mean and max(self.mean) > (self.white or 1):
            raise UsageError(
                f"--mean {max(self.mean):g} is above white, which is {self.white or 1:g}. "
                "If it is on a scale of 0 to 255, add --white 255."
            )
        if self.end is not None and self.end <= (self.start or 0):
            raise UsageError(
                f"--end {float(self.end):g} is not after the start, so no frame is selected. Make it later."
            )
        if self.in_size:
            check_limits(self.in_size, "--in-size", UsageError)

    def given(self, name: str) -> bool:
        value = getattr(self, name)
        return value is not None and value is not False

    def given_in(self, *groups: str) -> list[str]:
        """The names of those in these groups that were given."""
        return [name for name, declared in DECLARATIONS.items() if declared.group in groups and self.given(name)]

    def refuse(self, names: Iterable[str], reason: str) -> None:
        for name in filter(self.given, names):
            raise IdleFlagError(f"{flag(name)} {reason}", name)

    def without(self, *names: str) -> Self:
        """Nor those that depend on them."""
        dropped = [*names, *(name for name, needed, _ in _DEPENDENT if needed in names)]
        defaults: dict[str, Any] = {name: None if DECLARATIONS[name].arguments else False for name in dropped}
        return replace(self, **defaults) if names else self

    @property
    def blend_colour(self) -> tuple[int, int, int] | None:
        return self.blend if isinstance(self.blend, tuple) else None

    @property
    def pictures(self) -> dict[str, LayerArgument]:
        """The layers, by role."""
        roles = {"blend": self.blend, "mask": self.mask, "overlay": self.overlay}
        roles |= dict(zip(("weights_a", "weights_b"), self.weights or (), strict=False))
        return {role: given for role, given in roles.items() if isinstance(given, LayerArgument)}

    @property
    def result_dtype(self) -> str | None:
        return self.dtype or ("float32" if self.white or self.mean or self.std else None)

    @property
    def tensor_flags(self) -> list[str]:
        return [flag(name) for name in ("layout", "dtype", "white", "mean", "std") if self.given(name)]

    @property
    def selection(self) -> Selection:
        sliced = Selection(self.frame, self.frame + 1) if self.frame is not None else self.frames or Selection()
        return replace(sliced, begin=self.start or Fraction(0), end=self.end, fps=self.fps, count=self.count)


DECLARATIONS: dict[str, Declaration] = {option.name: option.metadata["declared"] for option in fields(Options)}
PROBE_OPTIONS = (
    *(name for name, one in DECLARATIONS.items() if one.group in ("Raw input", "Input colour", "Input time")),
    *("stream", "threads", "overwrite"),
)
# What only one command takes. In Python they are that function's own keywords.
COMMAND_OPTIONS = {
    "batch": {
        "from_list": Declaration(
            "Batch", "FILE", "More inputs, one path a line; - for standard input.", parsers.path_or_pipe
        ),
        "jobs": Declaration(
            "Batch",
            "N",
            "Inputs at once. Default: one a core, if memory allows; with --device cuda, at most four a card.",
            parsers.whole(f"a whole number from 1 to {parsers.MAX_THREADS}", 1, parsers.MAX_THREADS),
        ),
        "cluster": Declaration(
            "Batch", "ADDRESS", "A Dask scheduler, or local to start one on this machine.", parsers.address
        ),
    },
    "verify": {
        "against": Declaration(
            "Comparing", "FILE", "Check what other code made, and say why it differs.", parsers.path_or_pipe
        ),
        "tolerance": Declaration(
            "Comparing", "STEPS", f"What passes, in 8-bit steps. Default: {DEFAULT_TOLERANCE}.", parsers.steps
        ),
        "diff": Declaration("Comparing", "PATH", "Draw what was expected, found, and their difference.", parsers.path),
    },
    "probe": {
        "preview": Declaration("Guessing", "PATH", "Draw a raw file's likeliest layouts side by side.", parsers.path),
    },
}
_EVERY_DECLARATION = ChainMap(DECLARATIONS, *COMMAND_OPTIONS.values())


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_flags(options: Mapping[str, object]) -> list[str]:
    """The words of a command line. The value True is a switch."""
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    return [word for name, value in given.items() for word in [flag(name), str(value)][: 1 if value is True else 2]]


def parse_value(name: str, value: object, label: str | None = None) -> Any:
    try:
        return _EVERY_DECLARATION[name].parse(value)
    except ValueError as expected:
        raise UsageError(f"{label or flag(name)} takes {expected}, not {value!r}.") from None
