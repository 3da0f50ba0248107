"""Converters written in the usual ways, in which the usual faults can be switched on.

They use NumPy, OpenCV, Pillow and FFmpeg, and nothing of gpuconv, so that the diagnosis cannot share their arithmetic.
The argument `faults` maps the id of each cause to plant to a value that chooses its variant.
"""

import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import imageio_ffmpeg
import numpy as np
from numpy.typing import NDArray
from PIL import Image

Array = NDArray[Any]
Faults = Mapping[str, Any]

# Kr and Kb of each matrix.
LUMA_WEIGHTS = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}


@dataclass(frozen=True)
class YuvLayout:
    """The layout and the colour parameters of a 4:2:0 frame."""

    format: str  # It is i420, nv12 or p010.
    width: int
    height: int
    pitch: int  # The stride of luma, in samples.
    rows: int  # The stored rows of luma, including padding.
    matrix: str
    full_range: bool


def _with_index_faults(picture: Array, faults: Faults) -> Array:
    """Apply the faults that any kernel can have in its indices: a flip, and blocks that are never written."""
    if direction := faults.get("flipped"):
        picture = picture[::-1] if direction == "down" else picture[:, ::-1]
    if block := faults.get("unwritten"):
        picture, (height, width) = picture.copy(), picture.shape[:2]
        picture[height // block * block :] = 0
        picture[:, width // block * block :] = 0
    return picture


def _moved(picture: Array, across: float, down: float) -> Array:
    """Read the picture so many pixels further right and further down."""
    matrix = np.float32([[1, 0, across], [0, 1, down]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(picture, matrix, picture.shape[1::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _quantised(values: Array, faults: Faults, top: int = 255) -> Array:
    """Round and clamp values to integers from 0 to `top`, unless a fault leaves one of those out."""
    whole = (values if "truncation" in faults else np.floor(values + 0.5)).astype(np.int32)
    return (whole if "no-clamp" in faults else np.clip(whole, 0, top)).astype(np.uint8 if top == 255 else np.uint16)


def _mistyped(matrix: Array, faults: Faults) -> Array:
    """Apply the fault `coefficients`, which multiplies one coefficient by a factor."""
    if fault := faults.get("coefficients"):
        row, column, factor = fault
        matrix[row, column] *= factor
    return matrix


def _decoding_matrix(name: str) -> Array:
    """Return the matrix from full-range YUV to RGB."""
    kr, kb = LUMA_WEIGHTS[name]
    kg = 1 - kr - kb
    return np.array([[1, 0, 2 - 2 * kr], [1, -2 * kb * (1 - kb) / kg, -2 * kr * (1 - kr) / kg], [1, 2 - 2 * kb, 0]])


def _range_conversions(layout: YuvLayout, faults: Faults) -> int:
    """Return how many times the converter converts between limited and full range."""
    return {None: not layout.full_range, "other": layout.full_range, "twice": 2}[faults.get("range")]


def decode(frame: Array, layout: YuvLayout, faults: Faults) -> Array:
    """Convert a YUV frame to float RGB in 0..255, without clamping."""
    width, height, pitch, rows = layout.width, layout.height, layout.pitch, layout.rows
    match faults.get("stride"):
        case "ignored":
            pitch, rows = width, height
        case "rows ignored":
            rows = height
        case ("pitch", unit):
            pitch = (width // unit + 1) * unit
        case "rows imagined":
            rows = (height // 16 + 1) * 16
    memory = np.concatenate([frame, np.zeros(len(frame), frame.dtype)]).astype(np.float32)
    if which := faults.get("signed"):
        signed = memory[pitch * rows if which == "chroma" else 0 :]
        signed[signed >= 256**frame.itemsize // 2] -= 256**frame.itemsize
    if layout.format == "p010":
        memory = (memory % 1024 if faults.get("scale") == "bits" else memory / 64) / 4
    planar = (layout.format == "i420") != ("layout" in faults)
    y, x = np.ogrid[:height, :width]
    index_fault = faults.get("chroma-index")
    luma = memory[y * pitch + x]

    def chroma_at(second: bool, row: Array, column: Array) -> Array:
        row, line = np.clip(row, 0, height - 1), pitch // 2 if planar else pitch
        start = row * line // 2 if "chroma-rows" in faults else row // 2 * line
        start = y * line if index_fault == "y" else start
        column = x if index_fault == "x" else np.clip(column, 0, width // 2 - 1)
        step = 1 if index_fault in ("x", "no pixel stride") else 2
        within = column + second * line * (rows // 2) if planar else step * column + second
        return memory[pitch * rows + start + within]

    def chroma(second: bool) -> Array:
        method = faults.get("chroma-sampling")
        if method == "repeated":
            return chroma_at(second, y, x // 2)
        place = (x - 0.5) / 2 if method == "centred" else x / 2
        left, share = np.floor(place).astype(int), place - np.floor(place)
        near, far = (
            chroma_at(second, row, left) * (1 - share) + chroma_at(second, row, left + 1) * share
            for row in (y, np.where((y > 0) & (y < height - 1), y + 4 * (y % 2) - 2, y))
        )
        return 0.75 * near + 0.25 * far

    neutral = 0 if "offset" in faults else 128
    u, v = chroma("uv-swapped" in faults) - neutral, chroma("uv-swapped" not in faults) - neutral
    for _ in range(_range_conversions(layout, faults)):
        luma, u, v = (luma - 16) * 255 / 219, u * 255 / 224, v * 255 / 224
    if layout.format == "p010" and layout.full_range:
        luma, u, v = (plane * 1020 / 1023 for plane in (luma, u, v))
    matrix = _decoding_matrix(faults.get("matrix", layout.matrix))
    matrix = _mistyped(np.round(matrix, 3), faults)  # Most published code gives three decimals.
    return (np.dstack([luma, u, v]) @ matrix.T).astype(np.float32)


def to_rgb(frame: Array, layout: YuvLayout, order: str, floats: bool, faults: Faults) -> Array:
    """Convert a YUV frame to bytes, or to floats from 0 to 255. `order` is rgb, bgr, rgba or bgra."""
    picture = decode(frame, layout, faults)
    if "shifted" in faults:
        picture = _moved(picture, *faults["shifted"])
    if order.startswith("b") != ("rb-swapped" in faults):
        picture = picture[..., ::-1]
    if floats:
        picture = picture if "no-clamp" in faults else np.clip(picture, 0, 255)
        picture = picture / np.float32(255) if faults.get("scale") == "colour" else picture
    else:
        picture = _quantised(picture, faults)
    if len(order) == 4:
        picture = np.dstack(
            [picture, np.full(picture.shape[:2], 1 if faults.get("scale") == "alpha" else 255, picture.dtype)]
        )
    picture = _with_index_faults(picture, faults)
    if faults.get("stride") == "output in pixels":
        memory = np.zeros(picture.size, picture.dtype)
        for y, row in enumerate(picture):
            memory[y * layout.width :][: row.size] = row.ravel()
        return memory.reshape(picture.shape)
    return picture


def to_yuv(rgb: Array, layout: YuvLayout, faults: Faults) -> Array:
    """Convert RGB to a flat YUV frame. The frame has no padding, whatever `layout` says."""
    height, width, _ = rgb.shape
    if unit := faults.get("stride"):  # The converter wrongly assumes that the RGB rows are aligned.
        pitch = (3 * width // unit[1] + 1) * unit[1]
        rgb = (
            np.pad(rgb.ravel(), (0, height * pitch - rgb.size))
            .reshape(height, pitch)[:, : 3 * width]
            .reshape(rgb.shape)
        )
    rgb = rgb.view(np.int8) if "signed" in faults else rgb
    picture = rgb[..., ::-1] if "rb-swapped" in faults else rgb
    picture = _with_index_faults(picture.astype(np.float32), {"flipped": faults.get("flipped")})
    if "shifted" in faults:
        picture = _moved(np.ascontiguousarray(picture), *faults["shifted"])
    kr, kb = LUMA_WEIGHTS[faults.get("matrix", layout.matrix)]
    luma = np.array([kr, 1 - kr - kb, kb])
    matrix = np.array([luma, ([0, 0, 1] - luma) / (2 - 2 * kb), ([1, 0, 0] - luma) / (2 - 2 * kr)])
    y, u, v = np.moveaxis(picture @ _mistyped(np.round(matrix, 4), faults).T, 2, 0)
    for _ in range(_range_conversions(layout, faults)):
        y, u, v = 16 + y * 219 / 255, u * 224 / 255, v * 224 / 255
    deep = layout.format == "p010"
    gain = 1 if not deep else 1023 / 255 if layout.full_range != (faults.get("range") == "other") else 4

    def downsampled(plane: Array) -> Array:
        match faults.get("chroma-sampling"):
            case "repeated":
                return plane[::2, ::2]
            case "centred":
                return cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        across, down = np.array([1, 2, 1]) / 4, np.array([1, 3, 3, 1]) / 8
        return cv2.sepFilter2D(plane, -1, across, down, anchor=(1, 1), borderType=cv2.BORDER_REPLICATE)[::2, ::2]

    planes = [
        y * gain,
        *(
            downsampled(plane) * gain + (0 if "offset" in faults else 512 if deep else 128)
            for plane in ((v, u) if "uv-swapped" in faults else (u, v))
        ),
    ]
    y, u, v = (_quantised(plane, faults, 1023 if deep else 255) for plane in planes)
    if block := faults.get("unwritten"):
        y, u, v = (
            _with_index_faults(plane, {"unwritten": side})
            for plane, side in ((y, block), (u, block // 2), (v, block // 2))
        )
    planar = (layout.format == "i420") != ("layout" in faults)
    frame = np.concatenate([y.ravel(), (np.stack if planar else np.dstack)([u, v]).ravel()])
    return frame << 6 if deep and "scale" not in faults else frame


def resized(picture: Array, size: tuple[int, int], faults: Faults) -> Array:
    """Resize float RGB. Without a fault, it uses Pillow's antialiased bicubic filter."""
    height, width = picture.shape[:2]
    if isinstance(faults.get("shifted"), tuple):
        picture = _moved(picture, *faults["shifted"])
    library, name = faults.get("filter", ("pillow", "bicubic"))
    if faults.get("shifted") == "corners":  # This needs one of OpenCV's filters, because it uses cv2.remap.
        x, y = np.meshgrid(
            *(np.linspace(0, old - 1, new, dtype=np.float32) for old, new in zip((width, height), size, strict=True))
        )
        return cv2.remap(picture, x, y, name, borderMode=cv2.BORDER_REPLICATE)
    if "ratio" in faults:  # So does this. The ratio comes from an integer division, or from the other axis.
        ratios = (width // size[0], height // size[1]) if faults["ratio"] == "integer" else (width / size[0],) * 2
        x, y = np.meshgrid(*((np.arange(new) + 0.5) * ratio - 0.5 for new, ratio in zip(size, ratios, strict=True)))
        return cv2.remap(picture, np.float32(x), np.float32(y), name, borderMode=cv2.BORDER_REPLICATE)
    if library == "opencv":
        return cv2.resize(picture, size, interpolation=name)
    if library == "ffmpeg":
        return _scaled_by_ffmpeg(picture, size, name)
    filter = Image.Resampling[name.upper()]
    return np.dstack([Image.fromarray(plane).resize(size, filter) for plane in np.moveaxis(picture, 2, 0)])


def _scaled_by_ffmpeg(picture: Array, size: tuple[int, int], name: str) -> Array:
    height, width, _ = picture.shape
    raw = ("-f", "rawvideo", "-pix_fmt", "gray16le")
    output = subprocess.run(
        [
            *(imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", *raw, "-s", f"{width}x{height}", "-i", "-"),
            *("-vf", f"scale={size[0]}:{size[1]}:flags={name}", *raw, "-"),
        ],
        input=(np.moveaxis(picture, 2, 0) * 128 + 16384).astype("<u2").tobytes(),
        capture_output=True,
        check=True,
    )
    planes = np.frombuffer(output.stdout, "<u2").reshape(3, size[1], size[0])
    return (np.moveaxis(planes, 0, 2).astype(np.float32) - 16384) / 128


def to_thumbnail(rgb: Array, size: tuple[int, int], faults: Faults) -> Array:
    """Resize RGB to a picture of bytes."""
    picture = _quantised(resized(rgb.astype(np.float32), size, faults), faults)
    picture = _with_index_faults(picture[..., ::-1] if "rb-swapped" in faults else picture, faults)
    return np.moveaxis(picture, 2, 0) if "layout" in faults else picture


def to_tensor(rgb: Array, size: tuple[int, int], mean: Array, std: Array, faults: Faults) -> Array:
    """Resize RGB to a normalised float tensor in CHW order."""
    picture = resized(rgb.astype(np.float32), size, faults)
    picture = picture if "no-clamp" in faults else np.clip(picture, 0, 255)
    picture = picture[..., ::-1] if "rb-swapped" in faults else picture
    if which := faults.get("normalisation"):
        mean, std = (mean[::-1], std[::-1]) if which == "reversed" else (mean, np.ones(3))
    picture = _with_index_faults(
        ((picture / (1 if "scale" in faults else 255) - mean) / std).astype(np.float32), faults
    )
    return picture if "layout" in faults else np.moveaxis(picture, 2, 0)


def warped(rgb: Array, matrix: Array, faults: Faults) -> Array:
    """Warp RGB with a 2x3 matrix from the input to the output, a bilinear filter and a black border."""
    inverse = matrix if faults.get("warp") == "not inverted" else cv2.invertAffineTransform(matrix)
    if faults.get("warp") == "transposed":
        inverse[:, :2] = inverse[:, :2].T.copy()
    picture = cv2.warpAffine(np.float32(rgb), inverse, rgb.shape[1::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    picture = _quantised(picture, faults)
    return _with_index_faults(picture[..., ::-1] if "rb-swapped" in faults else picture, faults)


def fixed_point_to_rgb(frame: Array, layout: YuvLayout) -> Array:
    """Convert limited-range YUV to RGB without a fault, but with the matrix in 8-bit fixed point."""
    exact = _decoding_matrix(layout.matrix) * [255 / 219, 255 / 224, 255 / 224]
    codes = np.rint(decode(frame, layout, {}) @ np.linalg.inv(exact).T).astype(np.int32)
    return np.clip(codes @ np.rint(256 * exact).astype(np.int32).T + 128 >> 8, 0, 255).astype(np.uint8)
