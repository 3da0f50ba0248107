"""The format table: how samples lie in memory, and nothing of what they mean as colours."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from gpuconv.model.geometry import Size

SAMPLE_BYTES = {"uint8": 1, "int8": 1, "uint16": 2, "int16": 2, "int32": 4, "float16": 2, "float32": 4}
TENSOR_LAYOUTS = ("hwc", "chw", "nc4hw4")


@dataclass(frozen=True)
class Component:
    """Sample x of a row starts at byte `x * step + offset` of its plane."""

    name: str
    plane: int
    offset: int
    step: int
    subsampled: bool = False


@dataclass(frozen=True)
class PlaneLayout:
    offset: int
    stride: int
    rows: int
    row_bytes: int

    @property
    def end(self) -> int:
        """The last row needs no padding."""
        return self.offset + (self.rows - 1) * self.stride + self.row_bytes


@dataclass(frozen=True)
class FrameLayout:
    """Where the planes lie in the `frame_bytes` of one frame."""

    planes: tuple[PlaneLayout, ...]
    frame_bytes: int

    @property
    def extent(self) -> int:
        return max(plane.end for plane in self.planes)


@dataclass(frozen=True)
class PixelFormat:
    name: str
    model: Literal["yuv", "rgb", "gray"]
    components: tuple[Component, ...]  # Y, U, V or R, G, B or Y, then any A, whatever their order in memory
    subsampling: tuple[int, int] = (1, 1)
    depth: int = 8
    shift: int = 0  # unused bits below a sample
    dtype: str = "uint8"
    tensor_layout: str = "hwc"
    aliases: tuple[str, ...] = field(default=(), compare=False)

    @property
    def has_alpha(self) -> bool:
        return len(self.components) == 4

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
        details = [self.dtype] * self.is_float + [self.tensor_layout] * (self.tensor_layout != "hwc")
        return " ".join([self.name, *details])

    @property
    def in_memory_order(self) -> tuple[Component, ...]:
        return tuple(sorted(self.components, key=lambda component: (component.plane, component.offset)))

    @property
    def padding(self) -> tuple[Component, ...]:
        """The channels of zeros that `nc4hw4` adds."""
        spare = range(len(self.components), 4 if self.tensor_layout == "nc4hw4" else 0)
        return tuple(Component("0", 0, slot * self.sample_bytes, 4 * self.sample_bytes) for slot in spare)

    def samples(self, component: Component, size: Size) -> Size:
        across, down = self.subsampling if component.subsampled else (1, 1)
        return Size(-(-size.width // across), -(-size.height // down))

    def layout(self, size: Size) -> FrameLayout:
        """The planes back to back, with no padding."""
        planes: list[PlaneLayout] = []
        end = 0
        for plane in sorted({component.plane for component in self.components}):
            row_bytes, rows = max(
                (self.samples(part, size).width * part.step, self.samples(part, size).height)
                for part in self.components
                if part.plane == plane
            )
            planes.append(PlaneLayout(end, row_bytes, rows, row_bytes))
            end += rows * row_bytes
        return FrameLayout(tuple(planes), end)

    def shape(self, size: Size) -> tuple[int, ...]:
        """Of one frame as an array. YUV is flat."""
        if self.model == "yuv":
            return (self.layout(size).frame_bytes // self.sample_bytes,)
        (width, height), channels = size, len(self.components)
        shapes = {"hwc": (height, width, channels), "chw": (channels, height, width), "nc4hw4": (1, height, width, 4)}
        return shapes[self.tensor_layout]

    def as_tensor(self, dtype: str | None = None, layout: str | None = None) -> "PixelFormat":
        """The same RGB or grey channels, in the same order, in another type or layout."""
        dtype, layout = dtype or self.dtype, layout or self.tensor_layout
        size, slots = SAMPLE_BYTES[dtype], [self.in_memory_order.index(part) for part in self.components]
        step = size * {"hwc": len(slots), "chw": 1, "nc4hw4": 4}[layout]
        components = tuple(
            Component(part.name, slot, 0, step) if layout == "chw" else Component(part.name, 0, slot * size, step)
            for part, slot in zip(self.components, slots, strict=True)
        )
        return replace(self, components=components, dtype=dtype, tensor_layout=layout)


def _row(
    name: str, planes: str, subsampling: tuple[int, int] = (1, 1), depth: int = 8, aliases: str = ""
) -> PixelFormat:
    """`planes` spells the samples of each plane in memory order: NV12 is "Y UV", and YUY2 is "YUYV"."""
    size = 1 if depth == 8 else 2
    components = tuple(
        Component(
            letter,
            number,
            plane.index(letter) * size,
            len(plane) // plane.count(letter) * size,
            subsampled=letter in "UV" and subsampling != (1, 1),
        )
        for letter in "YUVRGBA"
        for number, plane in enumerate(planes.split())
        if letter in plane
    )
    model: Literal["yuv", "rgb", "gray"] = "yuv" if "U" in planes else "rgb" if "R" in planes else "gray"
    shift = 8 * size - depth if name.startswith("p") else 0
    layout = "chw" if model == "rgb" and " " in planes else "hwc"
    return PixelFormat(
        name, model, components, subsampling, depth, shift, f"uint{8 * size}", layout, tuple(aliases.split())
    )


_SUBSAMPLINGS = {"420": (2, 2), "422": (2, 1), "444": (1, 1), "440": (1, 2), "411": (4, 1), "410": (4, 4)}
# FFmpeg's planar formats.
_DEPTHS = {
    **dict.fromkeys(("gray", "gbrp", "yuv420p", "yuv422p", "yuv444p"), (8, 9, 10, 12, 14, 16)),
    **dict.fromkeys(("yuva422p", "yuva444p"), (8, 9, 10, 12, 16)),
    "yuva420p": (8, 9, 10, 16),
    "gbrap": (8, 10, 12, 14, 16),
    "yuv440p": (8, 10, 12),
    "yuv411p": (8,),
    "yuv410p": (8,),
}

COMMON_FORMATS = (
    _row("i420", "Y U V", (2, 2), aliases="yuv420p yu12 iyuv"),
    _row("yv12", "Y V U", (2, 2)),
    _row("nv12", "Y UV", (2, 2)),
    _row("nv21", "Y VU", (2, 2)),
    _row("i422", "Y U V", (2, 1), aliases="yuv422p yu16 y42b 422p"),
    _row("nv16", "Y UV", (2, 1)),
    _row("i444", "Y U V", aliases="yuv444p yu24 y444 444p"),
    _row("nv24", "Y UV"),
    _row("yuyv", "YUYV", (2, 1), aliases="yuyv422 yuy2"),
    _row("uyvy", "UYVY", (2, 1), aliases="uyvy422 2vuy"),
    _row("yvyu", "YVYU", (2, 1), aliases="yvyu422"),
    _row("i010", "Y U V", (2, 2), 10, "yuv420p10"),
    _row("i210", "Y U V", (2, 1), 10, "yuv422p10"),
    _row("i410", "Y U V", (1, 1), 10, "yuv444p10"),
    _row("p010", "Y UV", (2, 2), 10),
    _row("p016", "Y UV", (2, 2), 16),
    _row("gray", "Y", aliases="grey gray8 y8 y800"),
    _row("gray16", "Y", depth=16, aliases="y16"),
    _row("rgb", "RGB", aliases="rgb24 rgb3"),
    _row("bgr", "BGR", aliases="bgr24 bgr3"),
    _row("rgba", "RGBA"),
    _row("bgra", "BGRA"),
    _row("argb", "ARGB"),
    _row("abgr", "ABGR"),
    _row("rgb48", "RGB", depth=16),
    _row("rgba64", "RGBA", depth=16),
)


def _further_rows() -> Iterator[PixelFormat]:
    """Mostly what decoders deliver, under FFmpeg's names."""
    yield _row("yv16", "Y V U", (2, 1))
    yield _row("yv24", "Y V U")
    yield _row("nv61", "Y VU", (2, 1))
    yield _row("nv42", "Y VU")
    yield _row("p012", "Y UV", (2, 2), 12)
    yield _row("p210", "Y UV", (2, 1), 10)
    yield _row("p216", "Y UV", (2, 1), 16)
    yield _row("bgr48", "BGR", depth=16)
    yield _row("bgra64", "BGRA", depth=16)
    for stem, depths in _DEPTHS.items():
        planes = {"gray": "Y", "gbrp": "G B R", "gbrap": "G B R A"}.get(stem, "Y U V A" if "a" in stem else "Y U V")
        for depth in depths:
            yield _row(stem + ("" if depth == 8 else str(depth)), planes, _SUBSAMPLINGS.get(stem[-4:-1], (1, 1)), depth)


_COMMON_NAMES = {name: row for row in COMMON_FORMATS for name in (row.name, *row.aliases)}
FORMATS = {
    row.name: row for row in (*COMMON_FORMATS, *(row for row in _further_rows() if row.name not in _COMMON_NAMES))
}


def plain_format(channels: int, depth: int) -> PixelFormat:
    """Packed grey, RGB or RGBA, of 8 or 16 bits."""
    return FORMATS[{1: ("gray", "gray16"), 3: ("rgb", "rgb48"), 4: ("rgba", "rgba64")}[channels][depth > 8]]


def find_format(name: str) -> PixelFormat | None:
    """Deep samples are little-endian, so their names may end in FFmpeg's `le`."""
    name = name.lower()
    stem = name.removesuffix("le")
    found = FORMATS.get(stem) or _COMMON_NAMES.get(stem)
    return found if found and (stem == name or found.depth > 8) else None
