"""The format table: how samples lie in memory, and nothing of what they mean as colours."""

from dataclasses import dataclass
from typing import Literal

from gpuconv.planning.geometry import Size


@dataclass(frozen=True)
class Component:
    """Sample x of a row starts at byte `x * step + offset` of its plane."""

    name: str
    plane: int
    offset: int
    step: int
    subsampled: bool = False
    depth: int = 8


@dataclass(frozen=True)
class PlaneLayout:
    offset: int
    stride: int
    rows: int
    row_bytes: int


@dataclass(frozen=True)
class FrameLayout:
    """Where the planes lie in the `frame_bytes` of one frame."""

    planes: tuple[PlaneLayout, ...]
    frame_bytes: int


@dataclass(frozen=True)
class Format:
    name: str
    model: Literal["yuv", "rgb"]
    components: tuple[Component, ...]  # Y, U, V or R, G, B, A, whatever their order in memory
    subsampling: tuple[int, int] = (1, 1)
    aliases: tuple[str, ...] = ()

    @property
    def depth(self) -> int:
        return self.components[0].depth

    def samples(self, component: Component, size: Size) -> Size:
        across, down = self.subsampling if component.subsampled else (1, 1)
        return Size(-(-size.width // across), -(-size.height // down))

    def layout(self, size: Size) -> FrameLayout:
        """The planes back to back, with no padding."""
        planes: list[PlaneLayout] = []
        end = 0
        for _, component in sorted({component.plane: component for component in self.components}.items()):
            columns, rows = self.samples(component, size)
            row_bytes = columns * component.step
            planes.append(PlaneLayout(end, row_bytes, rows, row_bytes))
            end += rows * row_bytes
        return FrameLayout(tuple(planes), end)


def _yuv(u: tuple[int, int], v: tuple[int, int], step: int) -> tuple[Component, ...]:
    """A luma plane, and chroma at (plane, offset)."""
    return Component("Y", 0, 0, 1), Component("U", *u, step, subsampled=True), Component("V", *v, step, subsampled=True)


def _packed(order: str) -> tuple[Component, ...]:
    return tuple(Component(name, 0, order.index(name), len(order)) for name in "RGBA" if name in order)


FORMATS = {
    row.name: row
    for row in (
        Format("i420", "yuv", _yuv((1, 0), (2, 0), step=1), (2, 2), aliases=("yuv420p", "yu12", "iyuv")),
        Format("nv12", "yuv", _yuv((1, 0), (1, 1), step=2), (2, 2)),
        Format("rgb", "rgb", _packed("RGB"), aliases=("rgb24",)),
        Format("rgba", "rgb", _packed("RGBA")),
    )
}

READABLE = tuple(row for row in FORMATS.values() if row.model == "yuv")
WRITABLE = tuple(row for row in FORMATS.values() if row.model == "rgb")

_BY_NAME = {name: row for row in FORMATS.values() for name in (row.name, *row.aliases)}


def find_format(name: str) -> Format | None:
    return _BY_NAME.get(name.lower())
