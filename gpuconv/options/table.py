"""The table of options. The flags, the Python keywords, the manual's list and the batch digests all come from it."""

import difflib
import os
from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Self, TypeAlias

from gpuconv.errors import InapplicableOptionError, UsageError
from gpuconv.model.codecs import CODECS, CONTAINERS
from gpuconv.model.colour import MATRICES, RANGES, SITINGS
from gpuconv.model.colour_space import COLOUR_SPACES, OUTPUT_SPACES
from gpuconv.model.filters import DEFAULT_FILTER, FILTERS, WARP_TAPS
from gpuconv.model.formats import CAPTURE_FORMATS, COMMON_FORMATS, FORMATS, INDEX, SOURCE, TENSOR_LAYOUTS, PixelFormat
from gpuconv.model.geometry import (
    ANCHORS,
    BORDERS,
    FITS,
    FLIPS,
    MAX_SIDE,
    ROTATIONS,
    ROUNDINGS,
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
DEFAULT_DEDUPE_THRESHOLD = 8
DEFAULT_QUALITY = 95
DEFAULT_TOLERANCE = 1
INTEGER_TYPES = ("uint8", "uint16")  # As values of --dtype, these only confirm the type of the format.
MAX_COUNT = 10_000_000
_MAX_QUOTED = 300  # An error message shows at most this many characters of a wrong value.

# Options that were given and do not apply. Each name is mapped to a message that says why.
Inapplicable: TypeAlias = dict[str, str]

# Each row has an option, the option that it needs, and words that say what the first one does.
_DEPENDENT = (
    ("field_order", "deinterlace", "sets the field order for deinterlacing"),
    ("dedupe_threshold", "dedupe", "sets the threshold for dropping duplicates"),
    ("fit", "resize", "says how the picture fits a --resize WxH"),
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
# Each row has options of which at most one may be given, and the reason.
_EXCLUSIVE = (
    (("frame", "frames", "times", "start"), "both select frames"),
    (("frame", "frames", "times", "end"), "both select frames"),
    (("frame", "times", "keyframes"), "both select frames"),
    (("frame", "times", "fps", "count"), "both say how many frames to take"),
    (("in_fps", "like"), "both give the frames their times"),
    (("in_rows", "in_planes"), "both say where the planes start"),
    (("warp", "crop"), "both choose what the output shows, and the warp's matrix can crop"),
    (("warp", "resize"), "both set the scale, and the size of a warp's output is set by --warp-size"),
    (("resize", "shorter_side", "warp"), "both set the scale"),
    (("warp", "center_crop"), "both choose what the output shows, and the warp's matrix can crop"),
    (("alpha", "mask", "weights"), "both give the shares of the blend"),
    (("quality", "lossless"), "both say how much an image may lose"),
    (("fill", "fill_value"), "both say what the margins hold"),
)

# A batch stores digests of its settings, to know which outputs are still valid (see batching/settings.py). The value
# of every option enters them, with these two kinds of exemption. A new option needs no entry here.
# These cannot change an output. Both decoders give the same frames, and --keep-going only allows more inputs.
NO_EFFECT_ON_OUTPUT = ("decoder", "keep_going", "device", "threads", "overwrite", "explain")
# These enter the digest of one input through the value that they resolve to, so a spelled-out default is no change.
DIGESTED_AS_RESOLVED = (
    *("in_format", "in_size", "in_stride", "in_rows", "in_planes", "in_frame_bytes", "in_dtype", "in_white", "in_fps"),
    *("in_matrix", "in_range", "in_siting", "in_transfer", "stream", "deinterlace", "field_order", "as_stored"),
    *("frame", "frames", "start", "end", "fps", "count", "rotate", "flip", "crop", "resize", "fit", "no_enlarge"),
    *("fill", "filter", "chroma_filter", "no_antialias", "warp", "warp_inverse", "warp_size", "border", "alpha"),
    *("anchor", "at", "overlay_size", "opacity", "format", "out_matrix", "out_range", "out_siting", "tonemap"),
    *("layout", "dtype", "white", "mean", "std", "png", "quality", "number", "container", "codec", "crf"),
    *("lossless", "shorter_side", "center_crop", "rounding", "subsampling"),
    *("in_colorspace", "colorspace", "dedupe", "dedupe_threshold"),
    *("times", "keyframes", "limit"),
)
FILE_OPTIONS = ("blend", "mask", "weights", "overlay", "like")  # the options that name other files to read


@dataclass(frozen=True)
class Declaration:
    """How one option is typed, parsed and explained."""

    group: str  # its heading in --help
    metavar: str | None  # the name of its value in --help; None for a switch
    help: str
    parse: Callable[[object], object]
    names: tuple[str, ...] = ()  # the values that a shell offers as completions

    @property
    def arguments(self) -> int:
        return len(self.metavar.split()) if self.metavar else 0


def _value(group: str, metavar: str, parse: Callable[[object], object], help: str, names: Iterable[str] = ()) -> Any:
    return field(default=None, metadata={"declared": Declaration(group, metavar, help, parse, tuple(names))})


def _choice(group: str, names: Collection[str], help: str, metavar: str = "NAME") -> Any:
    """Declare an option that takes one of `names`. In `help`, {} stands for the list of them."""
    return _value(group, metavar, parsers.choice(names), help.format(listed(names)), names)


def _dtype(group: str, names: Collection[str], help: str) -> Any:
    return _value(group, "NAME", parsers.dtype(names), help.format(listed(names)), names)


def _format(group: str, help: str) -> Any:
    return _value(group, "FORMAT", parsers.pixel_format, help, FORMATS)


def _switch(group: str, help: str) -> Any:
    return field(default=False, metadata={"declared": Declaration(group, None, help, parsers.switch)})


@dataclass(frozen=True)
class Options:
    """A request, as the user gave it. None means that an option was not given.

    Defaults are not filled in here, because they depend on the input and the output. The Spec has them.
    """

    in_format: PixelFormat | None = _format(
        "Raw input",
        "Read the input as raw frames of this pixel format: any of --format, gray10p, gray12p, or Bayer such as "
        "bayer_rggb8, bayer_bggr12 or bayer_grbg10p. Default: from the file's name.",
    )
    in_size: Size | None = _value(
        "Raw input", "WxH", parsers.size, "The width and height of a raw frame. Default: from the file's name."
    )
    in_stride: tuple[int, ...] | None = _value(
        "Raw input",
        "BYTES[,...]",
        parsers.byte_counts("the bytes from one row to the next, such as 2048 or 2048,1024,1024", 1),
        "The bytes from the start of one row to the start of the next. Give one value for each plane, or only the "
        "first plane's, and the others are then calculated. Default: rows have no padding.",
    )
    in_rows: int | None = _value(
        "Raw input",
        "N",
        parsers.whole("a number of rows, such as 1088", 1, 2 * MAX_SIDE),
        "How many luma rows are stored, including padding rows, such as 1088 for a height of 1080.",
    )
    in_planes: tuple[int, ...] | None = _value(
        "Raw input",
        "OFFSET,...",
        parsers.byte_counts("the byte at which each plane starts, such as 0,2228224", 0),
        "Where each plane starts, in bytes from the start of the frame.",
    )
    in_frame_bytes: int | None = _value(
        "Raw input",
        "N",
        parsers.whole("a number of bytes above zero", 1),
        "The bytes from the start of one frame to the start of the next, if frames have padding between them.",
    )
    in_offset: int | None = _value(
        "Raw input", "BYTES", parsers.whole("a number of bytes", 0), "Skip this many bytes at the start of the file."
    )
    in_dtype: str | None = _dtype("Raw input", ["float32"], "Use {} if the raw RGB or grey samples are floats.")
    in_white: float | None = _value("Raw input", "W", parsers.white, "The value of white in float input. Default: 1.")
    in_layout: str | None = _choice(
        "Raw input",
        ("hwc", "chw"),
        "The order of the last three axes of a .npy array: {}. The letters mean height, width and channels. Default: "
        "a guess from its shape.",
    )
    black_level: int | None = _value(
        "Raw input",
        "N",
        parsers.whole("the code of black, such as 64", 0, 65_534),
        "For Bayer input: the code of a pixel that got no light, such as 64 at 10 bits. It becomes black. Default: 0.",
    )
    gains: tuple[float, float] | None = _value(
        "Raw input",
        "R,B",
        parsers.gains,
        "For Bayer input: multiply red and blue by these factors, to set the white balance. Default: 1,1.",
    )

    in_matrix: str | None = _choice(
        "Input colour",
        MATRICES,
        "The YUV matrix of the input: {}. Default: as the file says, or else a guess from its size.",
    )
    in_range: str | None = _choice(
        "Input colour",
        RANGES,
        "The range of YUV or grey input: {}. Default: as the file says, or else limited for YUV.",
    )
    in_siting: str | None = _choice(
        "Input colour",
        SITINGS,
        "The position of the input's chroma samples: {}. Default: as the file says, or else left.",
    )
    in_transfer: str | None = _choice(
        "Input colour",
        TRANSFERS,
        "The transfer characteristics of the input: {}. Default: as the file says, or else sdr.",
    )
    in_colorspace: str | None = _choice(
        "Input colour",
        COLOUR_SPACES,
        "The colour space of the input: {}. Default: as the file says, or else srgb.",
    )

    in_fps: Fraction | None = _value(
        "Input time",
        "R",
        parsers.rate,
        "The frame rate of an input that has no timestamps, such as raw frames or images. It may be a fraction, such "
        "as 30000/1001. Default: 25.",
    )
    like: str | None = _value(
        "Input time",
        "VIDEO",
        parsers.path,
        "Copy the timestamps, audio and subtitles from VIDEO, the video that the input frames came from. If the frames "
        "are only a part of VIDEO and have no manifest.json, give the time of the first one with --start.",
    )

    stream: int | None = _value(
        "Decoding",
        "N",
        parsers.whole("a stream number, counted from 0", 0, 9999),
        "Read this video stream. Only video streams are counted, from 0. Default: 0.",
    )
    decoder: str | None = _choice(
        "Decoding",
        DECODERS,
        "The video decoder: {}. nvdec uses an NVIDIA GPU, but falls back to software for video that it would decode "
        "differently. Default: software.",
    )
    deinterlace: bool = _switch(
        "Decoding", "Deinterlace the frames that are marked as interlaced. The frame rate does not change."
    )
    field_order: str | None = _choice(
        "Decoding",
        ("top", "bottom"),
        "With --deinterlace: treat every frame as interlaced, with the {} field first. Default: as marked.",
    )
    as_stored: bool = _switch(
        "Decoding", "Ignore the file's tags for rotation and pixel aspect, and use the pixels as they are stored."
    )
    keep_going: bool = _switch("Decoding", "If the input is damaged, warn and convert what can be read.")

    frame: int | None = _value(
        "Selection", "N", parsers.frame, "Keep only frame N. The first frame is 0, and the last is -1."
    )
    frames: Selection | None = _value(
        "Selection",
        "START:STOP[:STEP]|N,...",
        parsers.frames,
        "Keep a range of frames, as a Python slice does: 10:20 keeps frames 10 to 19, and ::5 keeps every fifth frame. "
        "Or keep a list of frames, such as 3,50,200. Negative numbers count from the end. A single number N keeps the "
        "first N frames.",
    )
    times: tuple[Fraction, ...] | None = _value(
        "Selection", "T[,...]", parsers.times, "Keep the frame that is showing at each of these times."
    )
    start: Fraction | None = _value(
        "Selection", "T", parsers.seconds, "Keep the frames from time T on. T is in seconds, or is [H:]M:S."
    )
    end: Fraction | None = _value("Selection", "T", parsers.seconds, "Keep the frames before time T.")
    keyframes: bool = _switch("Selection", "Keep only the keyframes of a compressed video.")
    fps: Fraction | None = _value(
        "Selection",
        "R",
        parsers.rate,
        "Keep at most R frames per second. Frames are dropped, never repeated, and those that stay keep their "
        "timestamps.",
    )
    count: int | None = _value(
        "Selection",
        "N",
        parsers.whole(f"a number of frames from 1 to {MAX_COUNT}", 1, MAX_COUNT),
        "Split the selected frames into N equal parts, and keep the middle frame of each. If there are fewer than N "
        "frames, all are kept, and a .npy output repeats some to reach N.",
    )
    dedupe: bool = _switch(
        "Selection",
        "Of the selected frames, drop each one that differs little from the last frame that was kept. Those that stay "
        "keep their timestamps.",
    )
    dedupe_threshold: float | None = _value(
        "Selection",
        "STEPS",
        parsers.steps,
        "With --dedupe: keep a frame if the mean of any 16x16 block has changed by more than this many 8-bit steps. "
        f"0 drops only exact copies. Default: {DEFAULT_DEDUPE_THRESHOLD}.",
    )
    limit: int | None = _value(
        "Selection",
        "N",
        parsers.whole("a number of frames above zero", 1),
        "Keep only the first N of the frames that the other options select.",
    )

    rotate: str | None = _choice("Geometry", ROTATIONS, "Rotate clockwise by {} degrees.", "DEGREES")
    flip: str | None = _choice("Geometry", FLIPS, "After any rotation, mirror left to right (h) or top to bottom (v).")
    crop: Box | None = _value(
        "Geometry",
        "WxH+X+Y",
        parsers.box,
        "Keep the W by H rectangle whose top left corner is at X,Y. This comes after --rotate and --flip, and before "
        "--resize.",
    )
    resize: Resize | None = _value(
        "Geometry",
        "SIZE",
        parsers.resize,
        "Resize to WxH. To keep the aspect ratio, give only a width (640x), a height (x360) or a percentage (50%).",
    )
    fit: str | None = _choice(
        "Geometry",
        FITS,
        "What --resize WxH does if the aspect ratios differ. 'stretch' (the default) distorts the picture, 'contain' "
        "adds margins, and 'cover' crops. 'inside' gives the largest size within WxH that has the picture's aspect "
        "ratio, and 'outside' the smallest such size that covers WxH.",
    )
    shorter_side: int | None = _value(
        "Geometry",
        "N",
        parsers.whole(f"a number of pixels from 1 to {MAX_SIDE:,}, such as 256", 1, MAX_SIDE),
        "Resize so that the shorter side is N. The longer side is rounded down, as in torchvision's Resize(N). For "
        "torchvision's filter too, add --filter bilinear.",
    )
    no_enlarge: bool = _switch("Geometry", "With --resize or --shorter-side: never make the picture larger than it is.")
    center_crop: Size | None = _value(
        "Geometry",
        "WxH",
        parsers.size,
        "After any resize, keep the W by H pixels in the middle, as torchvision's CenterCrop does. A smaller picture "
        "gets margins.",
    )
    rounding: str | None = _choice(
        "Geometry",
        ROUNDINGS,
        "Round as this library does. torchvision (the default) and transformers place a --center-crop differently. "
        "ultralytics gives --fit contain and --fit inside the sizes of YOLO's LetterBox.",
        "LIBRARY",
    )
    fill: tuple[int, ...] | None = _value(
        "Geometry",
        "'#RRGGBB[AA]'",
        parsers.fill,
        "The colour of margins, of a warp's border, and of the background of transparent pixels. Default: black.",
    )
    fill_value: float | None = _value(
        "Geometry",
        "N",
        parsers.sample_value,
        "The number in margins and in a warp's border, if the output holds indices or plain numbers. Default: 0.",
    )

    filter: str | None = _choice(
        "Filters", FILTERS, f"The filter for a resize or a warp: {{}}. Default: {DEFAULT_FILTER}."
    )
    chroma_filter: str | None = _choice(
        "Filters",
        FILTERS,
        "The filter for subsampled chroma. It takes the same names as --filter. Default: the same as --filter in a "
        "resize or a warp, and otherwise bilinear.",
    )
    no_antialias: bool = _switch("Filters", "Shrink without antialiasing, as OpenCV does.")

    warp: Matrix | None = _value(
        "Warp",
        "A,B,C,D,E,F[,G,H,I]",
        parsers.warp,
        "Apply an affine (six numbers) or perspective (nine numbers) matrix, given row by row. It maps the input to "
        "the output, as in OpenCV.",
    )
    warp_inverse: bool = _switch("Warp", "The matrix of --warp maps the output to the input, and not the reverse.")
    warp_size: Size | None = _value("Warp", "WxH", parsers.size, "The size of a warp's output. Default: the input's.")
    border: str | None = _choice(
        "Warp",
        BORDERS,
        "What a warp shows outside the picture: the --fill colour (fill, the default), the edge pixels (clamp), the "
        "picture again (repeat) or its reflection (mirror).",
    )

    blend: tuple[int, int, int] | LayerArgument | None = _value(
        "Blend",
        "PATH|'#RRGGBB'",
        parsers.colour_or_picture,
        "Mix the input with a picture, a second video or a colour. A picture is stretched to the output's size.",
    )
    alpha: float | None = _value(
        "Blend",
        "A",
        parsers.share,
        f"How much of the --blend picture is used, from 0 (none) to 1 (all). Default: {DEFAULT_ALPHA}.",
    )
    mask: LayerArgument | None = _value(
        "Blend",
        "PATH",
        parsers.picture,
        "A grey picture or a float .npy array that gives --alpha for each pixel. White shows only the --blend picture.",
    )
    weights: tuple[LayerArgument, LayerArgument] | None = _value(
        "Blend",
        "PATH PATH",
        parsers.two_pictures,
        "Two grey pictures or float .npy arrays, with a weight for each pixel: the first for the input, and the second "
        "for the --blend picture. The result is the weighted average of the two.",
    )

    overlay: LayerArgument | None = _value(
        "Overlay", "PATH", parsers.picture, "Draw a picture or a video, such as a logo, on top of the output."
    )
    anchor: str | None = _choice("Overlay", ANCHORS, "Where the overlay is placed: {}. Default: top-left.")
    at: tuple[int, int] | None = _value(
        "Overlay", "X,Y", parsers.point, "Move the overlay this many pixels inwards from its --anchor. Default: 0,0."
    )
    overlay_size: Resize | None = _value(
        "Overlay",
        "SIZE",
        parsers.resize,
        "Resize the overlay. SIZE is written as for --resize, but a percentage is of the output's width.",
    )
    opacity: float | None = _value(
        "Overlay", "A", parsers.share, "The opacity of the overlay, from 0 (invisible) to 1. Default: 1."
    )

    format: PixelFormat | None = _value(
        "Output pixels",
        "FORMAT",
        parsers.output_format,
        f"The pixel format of the output: {listed(row.name for row in (*COMMON_FORMATS, *CAPTURE_FORMATS))}. FFmpeg's "
        "and V4L2's names work too. For data, 'source' keeps the input's own channels and numbers in an array, and "
        "'index' gives the indices of a palette picture. Default: one that suits the output's file type.",
        (*(name for name, row in FORMATS.items() if not row.is_input_only), INDEX.name, SOURCE.name),
    )
    out_matrix: str | None = _choice(
        "Output pixels", MATRICES, "The matrix of YUV output: {}. Default: the input's, or else chosen by the size."
    )
    out_range: str | None = _choice(
        "Output pixels", RANGES, "The range of YUV output: {}. Default: the input's, or else limited."
    )
    out_siting: str | None = _choice(
        "Output pixels",
        SITINGS,
        "The position of the output's chroma samples: {}. Default: as in the input, or else left.",
    )
    colorspace: str | None = _choice(
        "Output pixels",
        OUTPUT_SPACES,
        "The colour space of the output: {}. Default: auto, which keeps the input's space if the output can describe "
        "it, and otherwise converts the colours to sRGB. keep never converts them.",
    )
    tonemap: str | None = _choice(
        "Output pixels",
        TONEMAPS,
        "Whether high dynamic range (HDR) is converted to standard (SDR): {}. Default: auto, which keeps HDR only if "
        "the output is YUV of more than 8 bits.",
    )
    layout: str | None = _choice(
        "Output pixels",
        TENSOR_LAYOUTS,
        "The order of a tensor's axes: {}. The letters mean height, width and channels; nc4hw4 pads the channels to "
        "four. Default: hwc.",
    )
    dtype: str | None = _dtype(
        "Output pixels",
        ["float16", "float32", *INTEGER_TYPES],
        "The type of the samples: {}. A float type takes the place of integers. An integer type must be the one that "
        "the format has.",
    )
    white: float | None = _value(
        "Output pixels", "W", parsers.white, "Write floats, with black as 0 and white as W. Default for floats: 1."
    )
    mean: tuple[float, ...] | None = _value(
        "Output pixels",
        "M[,...]",
        parsers.means,
        "Write floats, and subtract M from them. Give one value, or one for each channel in the output's order.",
    )
    std: tuple[float, ...] | None = _value(
        "Output pixels",
        "S[,...]",
        parsers.deviations,
        "Write floats, and divide them by S after --mean. Give one value, or one for each channel.",
    )

    png: str | None = _choice(
        "Encoding", ("fast", "small"), "Compress PNG quickly (fast, the default), or slowly to smaller files (small)."
    )
    quality: int | None = _value(
        "Encoding",
        "N",
        parsers.whole("a whole number from 1 to 100", 1, 100),
        "The quality of JPEG, WebP and AVIF, from 1 to 100. Below 90, JPEG and AVIF subsample chroma by default. "
        f"Default: {DEFAULT_QUALITY}.",
    )
    subsampling: str | None = _choice(
        "Encoding",
        ("420", "422", "444"),
        "The chroma subsampling of JPEG: {}. Default: that of a YUV input, unless it is shrunk, and otherwise 444. "
        "Below --quality 90, the default is always 420.",
    )
    lossless: bool = _switch("Encoding", "Compress WebP and AVIF without loss, as PNG and TIFF always are.")
    keep_exif: bool = _switch(
        "Encoding", "Copy an image's EXIF data, including its GPS position, to the output image. Default: drop it."
    )
    number: str | None = _choice(
        "Encoding",
        ("source", "sequence"),
        "How image files are numbered: by the frame's number in the input (source, the default), or 0, 1, 2 and so "
        "on (sequence).",
    )
    tile: Size | None = _value(
        "Encoding",
        "CxR",
        parsers.grid,
        "Make a contact sheet: one image with C columns and R rows of frames. --resize gives the size of each frame. "
        "The frames are evenly spread, unless you select them with more than --start and --end.",
    )
    container: str | None = _choice(
        "Encoding",
        (*CONTAINERS, "y4m", "tar", "jpg.tar", "webp.tar", "avif.tar", "tif.tar", "gif.tar"),
        "The type of video or archive to write if OUTPUT is standard output (-) or a pipe: {}. Default: raw frames.",
    )
    codec: str | None = _value(
        "Encoding",
        "NAME",
        parsers.codec,
        f"The video codec: {listed(CODECS)}. Default: h264, or hevc for more than 8 bits, or vp9 in WebM.",
        CODECS,
    )
    crf: int | None = _value(
        "Encoding",
        "N",
        parsers.whole("a whole number from 0 to 63", 0, 63),
        "The video quality, as a constant rate factor. Lower is better, and 0 is lossless. Default: "
        f"{', '.join(f'{row.default_crf} for {name}' for name, row in CODECS.items() if row.default_crf)}.",
    )
    out_fps: Fraction | None = _value(
        "Encoding",
        "R",
        parsers.rate,
        "Show the frames evenly, at R frames per second. None is dropped or repeated, so the speed may change, as in a "
        "time-lapse. The audio is kept only if the length stays the same. Default: frames keep their timestamps.",
    )
    no_audio: bool = _switch("Encoding", "Leave the audio out of the output video.")
    no_subtitles: bool = _switch("Encoding", "Leave the subtitles out of the output video.")
    keep_metadata: bool = _switch(
        "Encoding", "Copy a video's tags, such as its title, date and place, to the output video."
    )

    device: str | None = _value(
        "Running",
        "DEVICE",
        parsers.device,
        "Where frames are converted: cpu, cuda, cuda:N for GPU number N, reference for the slow float64 code, or auto "
        "to choose between CPU and GPU. Default: the environment variable GPUCONV_DEVICE, or else auto.",
        ("auto", "cuda", "cpu", "reference"),
    )
    threads: int | None = _value(
        "Running",
        "N",
        parsers.whole(f"a whole number from 1 to {parsers.MAX_THREADS}", 1, parsers.MAX_THREADS),
        "The number of threads for each stage. Default: one for each core, and at most 8 for decoding.",
    )
    overwrite: bool = _switch(
        "Running", "Replace existing output, and delete the images that an earlier run wrote there."
    )
    explain: bool = _switch("Running", "Print what would be done, and write nothing.")

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        """Parse flags' text or Python values, by the options' names. Raise UsageError for any that is wrong."""
        parsed: dict[str, Any] = {}
        for name, value in values.items():
            if name not in DECLARATIONS:
                close = difflib.get_close_matches(name, DECLARATIONS, 1)
                raise UsageError(f"There is no option {name!r}." + (f" Did you mean {close[0]!r}?" if close else ""))
            if value is not None:
                parsed[name] = parse_value(name, value)
        if "device" not in parsed and (device := os.environ.get("GPUCONV_DEVICE")):
            parsed["device"] = parse_value("device", device, "GPUCONV_DEVICE")
        options = cls(**parsed)
        if options.tile and set(options.given_in("Selection")) <= {"start", "end"}:
            return replace(options, count=options.cells)
        return options

    def __post_init__(self) -> None:
        for names, reason in _EXCLUSIVE:
            if len(both := [flag(name) for name in names if self.given(name)]) > 1:
                raise UsageError(f"{both[0]} and {both[1]} {reason}. Give one of them.")
        for name, needed, what in _DEPENDENT:
            if self.given(name) and not self.given(needed):
                raise UsageError(f"{flag(name)} {what}, and there is none. Add {flag(needed)}, or leave it out.")
        if self.fit and self.resize and not (self.resize.width and self.resize.height):
            raise UsageError("--fit needs both sides, as in --resize 224x224. With one side, the aspect ratio stays.")
        self._check_framing()
        for name in ("filter", "chroma_filter"):
            if self.warp and getattr(self, name) not in (None, *WARP_TAPS):
                raise UsageError(f"A warp takes {flag(name)} {listed(WARP_TAPS)}, not {getattr(self, name)}.")
        if self.mean and max(self.mean) > (self.white or 1):
            raise UsageError(
                f"--mean {max(self.mean):g} is above white, which is {self.white or 1:g}. "
                "If it is on a scale of 0 to 255, add --white 255."
            )
        if self.dtype in INTEGER_TYPES and (scaling := [name for name in ("white", "mean", "std") if self.given(name)]):
            raise UsageError(f"{flag(scaling[0])} writes floats, and --dtype asks for {self.dtype}. Give one of them.")
        if self.end is not None and self.end <= (self.start or 0):
            raise UsageError(
                f"--end {float(self.end):g} is not after the start, so no frame is selected. Make it later."
            )
        if self.in_size:
            check_limits(self.in_size, "--in-size", UsageError)

    def _check_framing(self) -> None:
        if self.no_enlarge and not (self.resize or self.shorter_side):
            raise UsageError("--no-enlarge limits a resize, and there is none. Add --resize, or leave it out.")
        if self.center_crop and self.fit in ("contain", "cover"):
            other = "inside" if self.fit == "contain" else "outside"
            raise UsageError(f"--fit {self.fit} and --center-crop both centre the picture. Use --fit {other}.")
        if self.rounding == "ultralytics" and self.fit not in ("contain", "inside"):
            raise UsageError("--rounding ultralytics applies to --fit contain and --fit inside. Add one of them.")
        if self.rounding in ("torchvision", "transformers") and not self.center_crop:
            raise UsageError(f"--rounding {self.rounding} places a --center-crop, and there is none. Leave it out.")

    def __hash__(self) -> int:
        return hash(tuple(self._given.values()))

    @cached_property
    def _given(self) -> dict[str, Any]:
        """The options that were given. A batch asks about them for every input, and they are few."""
        values = ((name, getattr(self, name)) for name in DECLARATIONS)
        return {name: value for name, value in values if value is not None and value is not False}

    def given(self, name: str) -> bool:
        return name in self._given

    def given_in(self, *groups: str) -> list[str]:
        """Return the names of the options in these groups that were given."""
        return [name for name in self._given if DECLARATIONS[name].group in groups]

    def inapplicable(self, names: Iterable[str], reason: str) -> Inapplicable:
        """Return those of `names` that were given. The message of each is its flag, followed by `reason`."""
        return {name: f"{flag(name)} {reason}" for name in names if self.given(name)}

    def refuse(self, names: Iterable[str], reason: str) -> None:
        """Raise an error if any of `names` was given."""
        refuse(self.inapplicable(names, reason))

    def without(self, *names: str) -> Self:
        """Return a copy without these options, or the options that depend on them."""
        dropped = [*names, *(name for name, needed, _ in _DEPENDENT if needed in names)]
        defaults: dict[str, Any] = {name: None if DECLARATIONS[name].arguments else False for name in dropped}
        return replace(self, **defaults) if names else self

    @property
    def blend_colour(self) -> tuple[int, int, int] | None:
        return self.blend if isinstance(self.blend, tuple) else None

    @property
    def pictures(self) -> dict[str, LayerArgument]:
        """The other pictures that are given, by their roles."""
        roles = {"blend": self.blend, "mask": self.mask, "overlay": self.overlay}
        roles |= dict(zip(("weights_a", "weights_b"), self.weights or (), strict=False))
        return {role: value for role, value in roles.items() if isinstance(value, LayerArgument)}

    @property
    def cells(self) -> int:
        """The number of frames that one image holds."""
        return self.tile.width * self.tile.height if self.tile else 1

    @property
    def dedupe_steps(self) -> float | None:
        """The threshold of --dedupe, or None if duplicates are kept."""
        if self.dedupe_threshold is not None:
            return self.dedupe_threshold
        return float(DEFAULT_DEDUPE_THRESHOLD) if self.dedupe else None

    @property
    def keeps_hdr(self) -> bool:
        """Whether the options ask for HDR input to stay HDR."""
        return self.tonemap == "off" or (self.colorspace == "keep" and self.tonemap != "on")

    @property
    def result_dtype(self) -> str | None:
        """The type of floats that the options ask for, if they do."""
        if self.dtype in INTEGER_TYPES:
            return None
        return self.dtype or ("float32" if self.white or self.mean or self.std else None)

    @property
    def tensor_flags(self) -> list[str]:
        names = ("layout", "dtype", "white", "mean", "std") if self.result_dtype else ("layout",)
        return [flag(name) for name in names if self.given(name)]

    @cached_property
    def selection(self) -> Selection:
        """The frames that the source delivers. --dedupe then drops some of them, and applies --limit itself."""
        indexed = self.frames or Selection()
        if self.frame is not None:
            indexed = Selection(self.frame, self.frame + 1) if self.frame >= 0 else indexed.listing([self.frame])
        return replace(
            indexed,
            begin=self.start or Fraction(0),
            end=self.end,
            times=self.times,
            keyframes=self.keyframes,
            fps=self.fps,
            count=self.count,
            limit=None if self.dedupe else self.limit,
        )


DECLARATIONS: dict[str, Declaration] = {option.name: option.metadata["declared"] for option in fields(Options)}
PROBE_OPTIONS = (
    *(name for name, row in DECLARATIONS.items() if row.group in ("Raw input", "Input colour", "Input time")),
    *("stream", "threads", "overwrite"),
)
# The options that only one command takes. In Python, they are keywords of that command's function.
COMMAND_OPTIONS = {
    "batch": {
        "from_list": Declaration(
            "Batch",
            "FILE",
            "Read more inputs from FILE, one path on each line. Use - for a pipe.",
            parsers.path_or_pipe,
        ),
        "index": Declaration(
            "Batch",
            "FILE",
            "Write a table with one row for each frame of the whole batch. FILE must end in .csv or .jsonl.",
            parsers.table_path,
        ),
        "jobs": Declaration(
            "Batch",
            "N",
            "Convert N inputs at once. Default: one for each core, if memory allows. With --device cuda, the default "
            "is at most four for each GPU.",
            parsers.whole(f"a whole number from 1 to {parsers.MAX_THREADS}", 1, parsers.MAX_THREADS),
        ),
        "cluster": Declaration(
            "Batch",
            "ADDRESS",
            "Run on the Dask cluster whose scheduler is at ADDRESS. Give local to start one on this machine.",
            parsers.address,
        ),
    },
    "verify": {
        "against": Declaration(
            "Comparing",
            "FILE",
            "Check FILE, which another program made from INPUT, and explain why it differs from the right result.",
            parsers.path_or_pipe,
        ),
        "tolerance": Declaration(
            "Comparing",
            "STEPS",
            f"With --against: the largest error that passes, in 8-bit steps (1/255 of full scale). "
            f"Default: {DEFAULT_TOLERANCE}.",
            parsers.steps,
        ),
        "min_psnr": Declaration(
            "Comparing",
            "DB",
            "With --against: pass if every frame has at least this PSNR, in place of --tolerance. FILE may then be "
            "encoded video.",
            parsers.decibels,
        ),
        "diff": Declaration(
            "Comparing",
            "PATH",
            "With --against: write a picture that shows the right result, the checked frame, and their difference.",
            parsers.path,
        ),
    },
    "probe": {
        "preview": Declaration(
            "Guessing", "PATH", "Write a picture that shows a raw file in its most likely layouts.", parsers.path
        ),
    },
}
_EVERY_DECLARATION = ChainMap(DECLARATIONS, *COMMAND_OPTIONS.values())


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def refuse(inapplicable: Inapplicable) -> None:
    """Raise an error for the first of these options, if there is one."""
    for name, message in inapplicable.items():
        raise InapplicableOptionError(message, name)


def as_flags(options: Mapping[str, object]) -> list[str]:
    """Return options as the words of a command line. The value True stands for a switch."""
    words = []
    for name, value in options.items():
        if value is not None and value is not False:
            words += [flag(name)] if value is True else [flag(name), str(value)]
    return words


def parse_value(name: str, value: object, label: str | None = None) -> Any:
    """Parse one option's value. An error names the option by `label`, or else by its flag."""
    try:
        return _EVERY_DECLARATION[name].parse(value)
    except ValueError as expected:
        shown = text if len(text := repr(value)) <= _MAX_QUOTED else f"{text[:_MAX_QUOTED]}..."
        raise UsageError(f"{label or flag(name)} takes {expected}, not {shown}.") from None
