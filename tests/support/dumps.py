"""Packs pictures as a camera dumps them, with none of gpuconv's own code."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# The channels of each plane, the chroma subsampling, and the bits.
FORMATS = {
    "i420": ("Y U V", (2, 2), 8),
    "yv12": ("Y V U", (2, 2), 8),
    "nv12": ("Y UV", (2, 2), 8),
    "nv21": ("Y VU", (2, 2), 8),
    "i422": ("Y U V", (2, 1), 8),
    "nv16": ("Y UV", (2, 1), 8),
    "i444": ("Y U V", (1, 1), 8),
    "nv24": ("Y UV", (1, 1), 8),
    "yuyv": ("YUYV", (2, 1), 8),
    "uyvy": ("UYVY", (2, 1), 8),
    "yvyu": ("YVYU", (2, 1), 8),
    "i010": ("Y U V", (2, 2), 10),
    "i210": ("Y U V", (2, 1), 10),
    "i410": ("Y U V", (1, 1), 10),
    "p010": ("Y UV", (2, 2), 10),
    "p016": ("Y UV", (2, 2), 16),
    "gray": ("L", (1, 1), 8),
    "gray16": ("L", (1, 1), 16),
    **{name: (name.upper(), (1, 1), 8) for name in ("rgb", "bgr", "rgba", "bgra", "argb", "abgr")},
    "rgb48": ("RGB", (1, 1), 16),
    "rgba64": ("RGBA", (1, 1), 16),
}
_BAYER_DEPTHS = ("8", "10", "12", "14", "16", "10p", "12p")
# The same for the formats of sensors, capture cards and displays. M is a mosaic, and X is a byte of zero.
CAPTURE_FORMATS = {
    **{name: (name.upper(), (1, 1), 8) for name in ("rgbx", "bgrx", "xrgb", "xbgr")},
    "rgb565": ("BGR", (1, 1), 8),
    "bgr565": ("RGB", (1, 1), 8),
    "x2rgb10": ("BGR", (1, 1), 10),
    "x2bgr10": ("RGB", (1, 1), 10),
    "y210": ("YUYV", (2, 1), 10),
    "v210": ("UYVY", (2, 1), 10),
    "gray10p": ("L", (1, 1), 10),
    "gray12p": ("L", (1, 1), 12),
    **{
        f"bayer_{order}{depth}": ("M", (1, 1), int(depth.rstrip("p")))
        for order in ("rggb", "bggr", "grbg", "gbrg")
        for depth in _BAYER_DEPTHS
    },
}
_ALL_FORMATS = FORMATS | CAPTURE_FORMATS
# Formats that differ only in the order of their colours are one kind of layout.
KINDS = {"yv12": "i420", "nv21": "nv12", "yvyu": "yuyv", "bgr": "rgb", "bgra": "rgba", "abgr": "argb"}
KINDS |= {"bgrx": "rgbx", "xbgr": "xrgb", "bgr565": "rgb565", "x2bgr10": "x2rgb10"}
# So are Bayer formats that have green in the same places, and that differ only in how many bits of a word they use.
KINDS |= {
    f"bayer_{order}{depth}": f"bayer_{first}{'10' if depth in ('12', '14', '16') else depth}"
    for order, first in (("rggb", "rggb"), ("bggr", "rggb"), ("grbg", "grbg"), ("gbrg", "grbg"))
    for depth in _BAYER_DEPTHS
}
FILLS = ("zeros", "constant", "edge", "random")


@dataclass(frozen=True)
class Recipe:
    format: str
    size: tuple[int, int]
    stride_unit: int = 1
    row_unit: int = 1
    fill: str = "zeros"
    last_row_padded: bool = True
    own_pitches: bool = False  # whether each plane's stride is aligned separately, as on a Jetson
    trailing_bytes: int = 0  # after each frame


def channels(rgb: NDArray[np.floating], format: str) -> dict[str, NDArray[np.integer]]:
    """From RGB of 0 to 255. YUV is BT.601 in limited range."""
    planes, (across, down), bits = _ALL_FORMATS[format]
    red, green, blue = np.moveaxis(rgb, -1, 0)
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    if "Y" not in planes:
        found = {"R": red, "G": green, "B": blue, "A": np.full_like(luma, 255), "L": luma, "X": 0 * luma}
        if planes == "M":
            found["M"] = np.empty_like(luma)
            for place, colour in enumerate(format.removeprefix("bayer_")[:4].upper()):
                found["M"][place // 2 :: 2, place % 2 :: 2] = found[colour][place // 2 :: 2, place % 2 :: 2]
        found = {name: found[name] * ((2**bits - 1) / 255) for name in planes}
    else:
        found = {"Y": 16 + luma * (219 / 255)}
        for name, full in (("U", (blue - luma) / 1.772), ("V", (red - luma) / 1.402)):
            full = np.pad(full, ((0, -len(full) % down), (0, -full.shape[1] % across)), "edge")
            mean = sum(full[y::down, x::across] for y in range(down) for x in range(across)) / (across * down)
            found[name] = 128 + mean * (224 / 255)
        found = {name: plane * 2 ** (bits - 8) for name, plane in found.items()}
    dtype, shift = "u1" if bits == 8 else "<u2", 6 * (format in ("p010", "y210"))
    return {name: np.rint(plane).astype(dtype) << shift for name, plane in found.items()}


def pack(frames: list[NDArray[np.floating]], recipe: Recipe, random: np.random.Generator) -> tuple[bytes, int, int]:
    """The dump, its stride and its stored rows."""
    planes, (across, down), _ = _ALL_FORMATS[recipe.format]
    rows = -(-recipe.size[1] // recipe.row_unit) * recipe.row_unit
    constant = random.choice([0x10, 0x80, 0xCD, 0xFF]) if recipe.fill == "constant" else 0
    pieces = []
    for frame in frames:
        found = channels(frame, recipe.format)
        for number, plane in enumerate(planes.split()):
            pixels = _interleaved(found, plane)
            pixels = _share_bytes(pixels, recipe.format)
            row_bytes = pixels[0].nbytes
            if number == 0:
                unit = max(recipe.stride_unit, 128 if recipe.format == "v210" else 1)
                stride = own_stride = -(-row_bytes // unit) * unit
            elif recipe.own_pitches:
                own_stride = -(-row_bytes // unit) * unit
            else:
                own_stride = -(-stride // pixels.itemsize // across) * pixels[0, 0].nbytes
            own_rows = -(-rows // down) if number else rows
            columns = -(-own_stride // pixels[0, 0].nbytes)
            stored = np.pad(pixels, ((0, own_rows - len(pixels)), (0, columns - pixels.shape[1]), (0, 0)), "edge")
            if plane.count("Y") == 2 and recipe.format != "v210":  # the edge is the second luma of the last pair
                stored[:, pixels.shape[1] :, plane.index("Y")] = stored[:, pixels.shape[1] :, plane.rindex("Y")]
            stored = stored.reshape(own_rows, -1).view(np.uint8)[:, :own_stride]
            if recipe.fill != "edge":
                for margin in (stored[len(pixels) :], stored[:, row_bytes:]):
                    margin[:] = random.integers(0, 256, margin.shape) if recipe.fill == "random" else constant
            pieces.append(stored.tobytes())
        if count := recipe.trailing_bytes:
            pieces.append(random.bytes(count) if recipe.fill == "random" else bytes([constant]) * count)
    data = b"".join(pieces)
    return data if recipe.last_row_padded else data[: len(data) - own_stride + row_bytes], stride, rows


def _interleaved(found: dict[str, NDArray[np.integer]], plane: str) -> NDArray[np.integer]:
    if plane.count("Y") < 2:
        return np.stack([found[name] for name in plane], axis=-1)
    luma = np.pad(found["Y"], ((0, 0), (0, found["Y"].shape[1] % 2)), "edge")
    lumas = iter((luma[:, 0::2], luma[:, 1::2]))
    return np.stack([next(lumas) if name == "Y" else found[name] for name in plane], axis=-1)


def _share_bytes(pixels: NDArray[np.integer], format: str) -> NDArray[np.integer]:
    """Pack the samples into blocks, if the format's samples share bytes. The shape is rows, blocks and words."""

    def groups(count: int) -> NDArray[np.integer]:
        samples = pixels.reshape(len(pixels), -1).astype("<u4")
        return np.pad(samples, ((0, 0), (0, -samples.shape[1] % count))).reshape(len(pixels), -1, count)

    if format.endswith("565"):
        return ((groups(3) >> np.array([3, 2, 3])) << np.array([0, 5, 11])).sum(-1, keepdims=True).astype("<u2")
    if format.startswith("x2"):
        return ((groups(3) << np.array([0, 10, 20])).sum(-1, keepdims=True) | 3 << 30).astype("<u4")
    if format == "v210":
        return (groups(12).reshape(len(pixels), -1, 4, 3) << np.array([0, 10, 20])).sum(-1).astype("<u4")
    if format.endswith(("10p", "12p")):
        low_bits = int(format[-3:-1]) - 8
        blocks = groups(8 // low_bits)
        low = (blocks % 2**low_bits << np.arange(0, 8, low_bits)).sum(-1, keepdims=True)
        return np.concatenate([blocks >> low_bits, low], axis=-1).astype("u1")
    return pixels


def sensor_view(rgb: NDArray[np.floating], random: np.random.Generator) -> NDArray[np.floating]:
    """Return what a sensor measures: linear light with no white balance, on a black level, with noise."""
    light = (np.clip(rgb, 0, 255) / 255) ** 2.2 * np.array([0.55, 1, 0.65], np.float32) * 235
    return np.clip(16 + light + random.standard_normal(rgb.shape, np.float32) * np.sqrt(0.05 + 0.01 * light), 0, 255)
