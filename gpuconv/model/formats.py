"""The table of pixel formats. A format says how samples lie in memory. `colour.py` says which colours they mean."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Literal

from gpuconv.model.format_names import BAYER_ORDERS, V4L2_NAMES
from gpuconv.model.geometry import Size
from gpuconv.model.packing import V210, Packing, mipi, one_word

SAMPLE_BYTES = {f"{kind}{8 * size}": size for kind in ("uint", "int") for size in (1, 2, 4, 8)}
SAMPLE_BYTES |= {"float16": 2, "float32": 4, "float64": 8}
FLOAT16_MAX = 65_504
MAX_CHANNELS = 4096  # of plain numbers
TENSOR_LAYOUTS = ("hwc", "chw", "nc4hw4")


@dataclass(frozen=True)
class Component:
    """One component of a pixel format, such as Y. Its sample x starts at byte `x * step + offset` of a plane's row.

    In a format with a `packing`, `step` is the length of a block, and the packing says where the component's bits are.
    """

    name: str
    plane: int
    offset: int
    step: int
    subsampled: bool = False


@dataclass(frozen=True)
class PlaneLayout:
    """Where one plane lies in a frame's buffer. All fields but `rows` are in bytes."""

    offset: int
    stride: int
    rows: int
    row_bytes: int  # The length of a row without its padding.

    @property
    def end(self) -> int:
        """The offset just after the last sample. The last row does not need padding."""
        return self.offset + (self.rows - 1) * self.stride + self.row_bytes


@dataclass(frozen=True)
class FrameLayout:
    """Where the planes lie in the buffer of one frame, which is `frame_bytes` long."""

    planes: tuple[PlaneLayout, ...]
    frame_bytes: int

    @property
    def extent(self) -> int:
        """The offset just after the last sample of any plane."""
        return max(plane.end for plane in self.planes)


@dataclass(frozen=True)
class PixelFormat:
    """One row of the format table. Code decides what to do with a format from its fields, and never from its name."""

    name: str
    model: Literal["yuv", "rgb", "gray", "numbers"]  # Plain numbers have any number of channels, and no colour.
    # The order is always Y, U, V or R, G, B or Y alone, followed by any A. The order in memory may be different.
    components: tuple[Component, ...]
    subsampling: tuple[int, int] = (1, 1)  # The pixels for each chroma sample, horizontally and vertically.
    depth: int = 8  # The number of bits that a sample uses.
    shift: int = 0  # The number of unused bits below a sample, such as 6 in P010.
    dtype: str = "uint8"
    tensor_layout: str = "hwc"
    aliases: tuple[str, ...] = field(default=(), compare=False)
    # If samples share bytes, this gives their bits. `depth` is then that of the unpacked samples: 8 for RGB565.
    packing: Packing | None = None
    # For Bayer, the colours of the top left 2x2 pixels, such as "RGGB". Each pixel has one sample, so R, G and B all
    # describe the same bytes.
    mosaic: str = ""
    filler: Component | None = None  # The X of BGRX. It is ignored on input, and is 255 on output.

    @property
    def is_plain(self) -> bool:
        """Whether every component has samples of its own, in whole bytes. Otherwise it has a packing or a mosaic."""
        return not (self.packing or self.mosaic)

    @property
    def is_input_only(self) -> bool:
        """Whether it is a sensor's format, which is Bayer or has MIPI's split samples."""
        return bool(self.mosaic or (self.packing and self.packing.fields[0].low_bits))

    @property
    def has_channels(self) -> bool:
        """Whether a frame is an array with one channel for each component, so that `as_tensor` can rearrange it."""
        return self.model != "yuv" and self.is_plain and not self.filler

    @property
    def without_mosaic(self) -> "PixelFormat":
        """For Bayer, the grey format that has the same samples. Any other format is returned as it is."""
        if not self.mosaic:
            return self
        greys = (row for row in FORMATS.values() if row.model == "gray")
        return next(row for row in greys if (row.depth, row.packing) == (self.depth, self.packing))

    @property
    def unpacked(self) -> "PixelFormat":
        """The format that has the same samples without a packing. Bayer stays Bayer."""
        if not self.packing:
            return self
        if self.model == "rgb" and not self.mosaic:
            return FORMATS["rgb" if self.depth == 8 else f"gbrp{self.depth}"]
        same = attrgetter("model", "subsampling", "depth", "mosaic")
        return next(row for row in FORMATS.values() if same(row) == same(self))

    def depth_of(self, component: Component) -> int:
        """Return the number of bits that a component has in memory."""
        return self.packing.depth_of(component.name) if self.packing and not self.mosaic else self.depth

    def __hash__(self) -> int:
        return hash((self.name, self.dtype, self.tensor_layout))  # Hashing every component would be slow.

    @property
    def has_alpha(self) -> bool:
        return len(self.components) == 4 and not self.is_numbers

    @property
    def is_numbers(self) -> bool:
        return self.model == "numbers"

    @property
    def is_subsampled(self) -> bool:
        return self.subsampling != (1, 1)

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("float")

    @property
    def sample_bytes(self) -> int:
        return SAMPLE_BYTES[self.dtype]

    @property
    def title(self) -> str:
        """The name for messages. It includes a float type and any layout but hwc, as in "rgb float32 chw"."""
        title = f"{self.name} {self.dtype}" if self.is_float else self.name
        if self.is_numbers and self.name != INDEX.name:
            title = f"{len(self.components)}-channel {self.dtype}"
        return title if self.tensor_layout == "hwc" else f"{title} {self.tensor_layout}"

    @property
    def in_memory_order(self) -> tuple[Component, ...]:
        """The components, sorted by their position in memory."""
        return tuple(sorted(self.components, key=lambda component: (component.plane, component.offset)))

    @property
    def padding(self) -> tuple[Component, ...]:
        """The channels that hold no colour: a filler, or the zeros with which `nc4hw4` makes four channels."""
        if self.filler:
            return (self.filler,)
        unused_slots = range(len(self.components), 4 if self.tensor_layout == "nc4hw4" else 0)
        return tuple(Component("0", 0, slot * self.sample_bytes, 4 * self.sample_bytes) for slot in unused_slots)

    def samples(self, component: Component, size: Size) -> Size:
        """Return how many columns and rows of samples a component has in a frame of this size."""
        x_factor, y_factor = self.subsampling if component.subsampled else (1, 1)
        return Size(-(-size.width // x_factor), -(-size.height // y_factor))

    def layout(self, size: Size) -> FrameLayout:
        """Return the layout in which the planes follow each other without padding."""
        if packing := self.packing:
            row_bytes = -(-size.width // packing.pixels) * packing.bytes
            stride = row_bytes + -row_bytes % packing.row_alignment
            return FrameLayout((PlaneLayout(0, stride, size.height, row_bytes),), stride * size.height)
        planes: list[PlaneLayout] = []
        end = 0
        for _, components in groupby(self.in_memory_order, key=lambda component: component.plane):
            row_bytes, rows = max(
                (self.samples(component, size).width * component.step, self.samples(component, size).height)
                for component in components
            )
            planes.append(PlaneLayout(end, row_bytes, rows, row_bytes))
            end += rows * row_bytes
        return FrameLayout(tuple(planes), end)

    def shape(self, size: Size) -> tuple[int, ...]:
        """Return the shape of one frame as an array. The array of a YUV frame has one dimension."""
        if self.model == "yuv":
            return (self.layout(size).frame_bytes // self.sample_bytes,)
        if not self.is_plain:
            words = self.layout(size).planes[0].row_bytes // self.sample_bytes
            return (size.height, words) if self.packing and self.packing.pixels > 1 else (size.height, words, 1)
        (width, height), channels = size, len(self.components) + bool(self.filler)
        shapes = {"hwc": (height, width, channels), "chw": (channels, height, width), "nc4hw4": (1, height, width, 4)}
        return shapes[self.tensor_layout]

    def as_tensor(self, dtype: str | None = None, layout: str | None = None) -> "PixelFormat":
        """Return a format with the same RGB or grey channels in the same order, but with another type or layout."""
        dtype, layout = dtype or self.dtype, layout or self.tensor_layout
        order = {component: slot for slot, component in enumerate(self.in_memory_order)}
        size, slots = SAMPLE_BYTES[dtype], map(order.__getitem__, self.components)
        step = size * {"hwc": len(self.components), "chw": 1, "nc4hw4": 4}[layout]
        components = tuple(
            Component(old.name, slot, 0, step) if layout == "chw" else Component(old.name, 0, slot * size, step)
            for old, slot in zip(self.components, slots, strict=True)
        )
        return replace(self, components=components, dtype=dtype, tensor_layout=layout)


def _format(
    name: str, planes: str, subsampling: tuple[int, int] = (1, 1), depth: int = 8, aliases: str = "", shift: int = 0
) -> PixelFormat:
    """Build one row of the table.

    `planes` has a word for each plane, which spells its samples in memory order: NV12 is "Y UV", and YUY2 is "YUYV".
    """
    size = 1 if depth == 8 else 2
    components = tuple(
        Component(
            letter,
            plane=number,
            offset=plane.index(letter) * size,
            step=len(plane) // plane.count(letter) * size,
            subsampled=letter in "UV" and subsampling != (1, 1),
        )
        for letter in "YUVRGBA"
        for number, plane in enumerate(planes.split())
        if letter in plane
    )
    model: Literal["yuv", "rgb", "gray"] = "yuv" if "U" in planes else "rgb" if "R" in planes else "gray"
    dtype, layout = f"uint{8 * size}", "chw" if model == "rgb" and " " in planes else "hwc"
    filler = Component("X", 0, planes.index("X"), len(planes)) if "X" in planes else None
    names = tuple(aliases.split())
    return PixelFormat(name, model, components, subsampling, depth, shift, dtype, layout, names, filler=filler)


def _packed(name: str, packing: Packing, subsampling: tuple[int, int] = (1, 1)) -> PixelFormat:
    """Build the row of a format whose samples share bytes."""
    letters = {field.component for field in packing.fields}
    plain = _format(name, "".join(letters), subsampling, depth=max(8, *map(packing.depth_of, letters)))
    components = tuple(replace(part, offset=0, step=packing.bytes) for part in plain.components)
    return replace(plain, components=components, dtype=packing.word, packing=packing)


def _bayer(order: str, samples: PixelFormat) -> PixelFormat:
    """Build the row of a Bayer format, whose samples lie as those of the grey format `samples` do."""
    components = tuple(replace(samples.components[0], name=letter) for letter in "RGB")
    name = f"bayer_{order}{samples.depth}{'p' if samples.packing else ''}"
    return replace(samples, name=name, model="rgb", components=components, mosaic=order.upper())


COMMON_FORMATS = (
    _format("i420", "Y U V", (2, 2), aliases="yuv420p yu12 iyuv"),
    _format("yv12", "Y V U", (2, 2)),
    _format("nv12", "Y UV", (2, 2)),
    _format("nv21", "Y VU", (2, 2)),
    _format("i422", "Y U V", (2, 1), aliases="yuv422p yu16 y42b 422p"),
    _format("nv16", "Y UV", (2, 1)),
    _format("i444", "Y U V", aliases="yuv444p yu24 444p"),
    _format("nv24", "Y UV"),
    _format("yuyv", "YUYV", (2, 1), aliases="yuyv422 yuy2"),
    _format("uyvy", "UYVY", (2, 1), aliases="uyvy422 2vuy"),
    _format("yvyu", "YVYU", (2, 1), aliases="yvyu422"),
    _format("i010", "Y U V", (2, 2), depth=10, aliases="yuv420p10"),
    _format("i210", "Y U V", (2, 1), depth=10, aliases="yuv422p10"),
    _format("i410", "Y U V", depth=10, aliases="yuv444p10"),
    _format("p010", "Y UV", (2, 2), depth=10, shift=6),
    _format("p016", "Y UV", (2, 2), depth=16),
    _format("gray", "Y", aliases="grey gray8 y8 y800"),
    _format("gray16", "Y", depth=16, aliases="y16"),
    _format("rgb", "RGB", aliases="rgb24 rgb3"),
    _format("bgr", "BGR", aliases="bgr24 bgr3"),
    _format("rgba", "RGBA"),
    _format("bgra", "BGRA"),
    _format("argb", "ARGB"),
    _format("abgr", "ABGR"),
    _format("rgb48", "RGB", depth=16),
    _format("rgba64", "RGBA", depth=16),
)

# The families of FFmpeg's planar formats: the name at 8 bits, the planes, the subsampling, and the depths that exist.
_PLANAR_FAMILIES = (
    ("gray", "Y", (1, 1), (8, 9, 10, 12, 14, 16)),
    ("gbrp", "G B R", (1, 1), (8, 9, 10, 12, 14, 16)),
    ("yuv420p", "Y U V", (2, 2), (8, 9, 10, 12, 14, 16)),
    ("yuv422p", "Y U V", (2, 1), (8, 9, 10, 12, 14, 16)),
    ("yuv444p", "Y U V", (1, 1), (8, 9, 10, 12, 14, 16)),
    ("yuva422p", "Y U V A", (2, 1), (8, 9, 10, 12, 16)),
    ("yuva444p", "Y U V A", (1, 1), (8, 9, 10, 12, 16)),
    ("yuva420p", "Y U V A", (2, 2), (8, 9, 10, 16)),
    ("gbrap", "G B R A", (1, 1), (8, 10, 12, 14, 16)),
    ("yuv440p", "Y U V", (1, 2), (8, 10, 12)),
    ("yuv411p", "Y U V", (4, 1), (8,)),
    ("yuv410p", "Y U V", (4, 4), (8,)),
)
# Most of these formats come from decoders, and they have FFmpeg's names.
_OTHER_FORMATS = [
    _format("yv16", "Y V U", (2, 1)),
    _format("yv24", "Y V U"),
    _format("nv61", "Y VU", (2, 1)),
    _format("nv42", "Y VU"),
    _format("p012", "Y UV", (2, 2), depth=12, shift=4),
    _format("p210", "Y UV", (2, 1), depth=10, shift=6),
    _format("p216", "Y UV", (2, 1), depth=16),
    _format("bgr48", "BGR", depth=16),
    _format("bgra64", "BGRA", depth=16),
] + [
    _format(name if depth == 8 else f"{name}{depth}", planes, subsampling, depth)
    for name, planes, subsampling, depths in _PLANAR_FAMILIES
    for depth in depths
]

# These come from cameras, capture cards and displays.
CAPTURE_FORMATS = (
    _format("rgbx", "RGBX", aliases="rgb0"),
    _format("bgrx", "BGRX", aliases="bgr0"),
    _format("xrgb", "XRGB", aliases="0rgb"),
    _format("xbgr", "XBGR", aliases="0bgr"),
    _packed("rgb565", one_word(B=5, G=6, R=5)),
    _packed("bgr565", one_word(R=5, G=6, B=5)),
    _packed("x2rgb10", one_word(B=10, G=10, R=10)),
    _packed("x2bgr10", one_word(R=10, G=10, B=10)),
    _format("y210", "YUYV", (2, 1), depth=10, shift=6),
    _packed("v210", V210, (2, 1)),
)
_MIPI_FORMATS = (_packed("gray10p", mipi(10)), _packed("gray12p", mipi(12)))
_SENSOR_SAMPLES = (*(_format("", "Y", depth=depth) for depth in (8, 10, 12, 14, 16)), *_MIPI_FORMATS)
SENSOR_FORMATS = (*_MIPI_FORMATS, *(_bayer(order, samples) for samples in _SENSOR_SAMPLES for order in BAYER_ORDERS))

_COMMON_NAMES = {name: row for row in (*COMMON_FORMATS, *CAPTURE_FORMATS) for name in (row.name, *row.aliases)}
FORMATS = {format.name: format for format in COMMON_FORMATS}
FORMATS |= {format.name: format for format in _OTHER_FORMATS if format.name not in _COMMON_NAMES}
FORMATS |= {format.name: format for format in (*CAPTURE_FORMATS, *SENSOR_FORMATS)}
_BY_ANY_NAME = FORMATS | _COMMON_NAMES | {alias: FORMATS[name] for alias, name in V4L2_NAMES.items()}


def plain_format(channels: int, depth: int) -> PixelFormat:
    """Return packed grey, RGB or RGBA for 1, 3 or 4 channels. It has 16 bits if `depth` is more than 8."""
    shallow, deep = {1: ("gray", "gray16"), 3: ("rgb", "rgb48"), 4: ("rgba", "rgba64")}[channels]
    return FORMATS[deep if depth > 8 else shallow]


@lru_cache(maxsize=64)
def number_format(dtype: str, channels: int, layout: str = "hwc", depth: int | None = None) -> PixelFormat:
    """Return the format of plain numbers. `depth` is the number of bits that they use, if that is not all of them."""
    size = SAMPLE_BYTES[dtype]
    components = tuple(Component(f"C{index}", 0, index * size, channels * size) for index in range(channels))
    return PixelFormat("numbers", "numbers", components, depth=depth or 8 * size, dtype=dtype).as_tensor(layout=layout)


# These two are values of --format. They stand for formats that depend on the input.
INDEX, SOURCE = (replace(number_format("uint8", 1), name=name) for name in ("index", "source"))


def find_format(name: str) -> PixelFormat | None:
    """Return the format with this name or alias, or None if there is none.

    Words of more than 8 bits are little-endian, so the name of such a format may end in FFmpeg's `le`.
    """
    stem = name.lower().removesuffix("le")
    format = _BY_ANY_NAME.get(name) or _BY_ANY_NAME.get(stem) or _BY_ANY_NAME.get(stem.removeprefix("v4l2_pix_fmt_"))
    return format if format and (stem == name.lower() or format.sample_bytes > 1) else None
