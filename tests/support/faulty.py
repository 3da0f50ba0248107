"""Converters as people write them, each with switches for the mistakes that people make.

They use NumPy, OpenCV, Pillow and FFmpeg, and nothing of gpuconv, so that the diagnosis cannot share their arithmetic.
`slips` maps the id of a cause to the way in which the converter has it.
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
Slips = Mapping[str, Any]

LUMA_SHARES = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}


@dataclass(frozen=True)
class Buffer:
    """A 4:2:0 frame's description."""

    format: str  # i420, nv12 or p010
    width: int
    height: int
    pitch: int  # in samples
    rows: int
    matrix: str
    full_range: bool


def _finish(picture: Array, slips: Slips) -> Array:
    """The slips that any kernel can have in its indices."""
    if how := slips.get("flipped"):
        picture = picture[::-1] if how == "down" else picture[:, ::-1]
    if block := slips.get("unwritten"):
        picture, (height, width) = picture.copy(), picture.shape[:2]
        picture[height // block * block :] = 0
        picture[:, width // block * block :] = 0
    return picture


def _moved(picture: Array, across: float, down: float) -> Array:
    matrix = np.float32([[1, 0, across], [0, 1, down]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(picture, matrix, picture.shape[1::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _to_bytes(values: Array, slips: Slips, top: int = 255) -> Array:
    whole = (values if "truncation" in slips else np.floor(values + 0.5)).astype(np.int32)
    return (whole if "no-clamp" in slips else np.clip(whole, 0, top)).astype(np.uint8 if top == 255 else np.uint16)


def _mistyped(matrix: Array, slips: Slips) -> Array:
    if slip := slips.get("coefficients"):
        row, column, factor = slip
        matrix[row, column] *= factor
    return matrix


def decode(frame: Array, buffer: Buffer, slips: Slips) -> Array:
    """To float RGB in 0..255, not clamped."""
    width, height, pitch, rows = buffer.width, buffer.height, buffer.pitch, buffer.rows
    match slips.get("stride"):
        case "ignored":
            pitch, rows = width, height
        case "rows ignored":
            rows = height
        case ("pitch", unit):
            pitch = (width // unit + 1) * unit
        case "rows imagined":
            rows = (height // 16 + 1) * 16
    memory = np.concatenate([frame, np.zeros(len(frame), frame.dtype)]).astype(np.float32)
    if buffer.format == "p010":
        memory = (memory % 1024 if slips.get("scale") == "bits" else memory / 64) / 4
    planar = (buffer.format == "i420") != ("layout" in slips)
    y, x = np.ogrid[:height, :width]
    luma = memory[y * pitch + x]

    def chroma_at(second: bool, row: Array, column: Array) -> Array:
        row, column = np.clip(row, 0, height - 1), np.clip(column, 0, width // 2 - 1)
        line = pitch // 2 if planar else pitch
        start = row * line // 2 if "chroma-rows" in slips else row // 2 * line
        within = column + second * line * (rows // 2) if planar else 2 * column + second
        return memory[pitch * rows + start + within]

    def chroma(second: bool) -> Array:
        how = slips.get("chroma-sampling")
        if how == "repeated":
            return chroma_at(second, y, x // 2)
        place = (x - 0.5) / 2 if how == "centred" else x / 2
        left, share = np.floor(place).astype(int), place - np.floor(place)
        near, far = (
            chroma_at(second, row, left) * (1 - share) + chroma_at(second, row, left + 1) * share
            for row in (y, np.where((y > 0) & (y < height - 1), y + 4 * (y % 2) - 2, y))
        )
        return 0.75 * near + 0.25 * far

    u, v = chroma("uv-swapped" in slips) - 128, chroma("uv-swapped" not in slips) - 128
    for _ in range({None: not buffer.full_range, "other": buffer.full_range, "twice": 2}[slips.get("range")]):
        luma, u, v = (luma - 16) * 255 / 219, u * 255 / 224, v * 255 / 224
    if buffer.format == "p010" and buffer.full_range:
        luma, u, v = (one * 1020 / 1023 for one in (luma, u, v))
    kr, kb = LUMA_SHARES[slips.get("matrix", buffer.matrix)]
    kg = 1 - kr - kb
    matrix = [[1, 0, 2 - 2 * kr], [1, -2 * kb * (1 - kb) / kg, -2 * kr * (1 - kr) / kg], [1, 2 - 2 * kb, 0]]
    matrix = _mistyped(np.round(matrix, 3), slips)  # three decimals, as in most listings
    return (np.dstack([luma, u, v]) @ matrix.T).astype(np.float32)


def to_rgb(frame: Array, buffer: Buffer, order: str, floats: bool, slips: Slips) -> Array:
    """`order` is rgb, bgr, rgba or bgra. Floats run to 255."""
    picture = decode(frame, buffer, slips)
    if "shifted" in slips:
        picture = _moved(picture, *slips["shifted"])
    if order.startswith("b") != ("rb-swapped" in slips):
        picture = picture[..., ::-1]
    if floats:
        picture = picture if "no-clamp" in slips else np.clip(picture, 0, 255)
        picture = picture / np.float32(255) if slips.get("scale") == "colour" else picture
    else:
        picture = _to_bytes(picture, slips)
    if len(order) == 4:
        picture = np.dstack(
            [picture, np.full(picture.shape[:2], 1 if slips.get("scale") == "alpha" else 255, picture.dtype)]
        )
    return _finish(picture, slips)


def to_yuv(rgb: Array, buffer: Buffer, slips: Slips) -> Array:
    """The buffer is flat, and as long as one without padding."""
    height, width, _ = rgb.shape
    if unit := slips.get("stride"):  # it takes the rows of the RGB to be aligned
        pitch = (3 * width // unit[1] + 1) * unit[1]
        rgb = (
            np.pad(rgb.ravel(), (0, height * pitch - rgb.size))
            .reshape(height, pitch)[:, : 3 * width]
            .reshape(rgb.shape)
        )
    picture = rgb[..., ::-1] if "rb-swapped" in slips else rgb
    picture = _finish(picture.astype(np.float32), {"flipped": slips.get("flipped")})
    if "shifted" in slips:
        picture = _moved(np.ascontiguousarray(picture), *slips["shifted"])
    kr, kb = LUMA_SHARES[slips.get("matrix", buffer.matrix)]
    luma = np.array([kr, 1 - kr - kb, kb])
    matrix = np.array([luma, ([0, 0, 1] - luma) / (2 - 2 * kb), ([1, 0, 0] - luma) / (2 - 2 * kr)])
    y, u, v = np.moveaxis(picture @ _mistyped(np.round(matrix, 4), slips).T, 2, 0)
    for _ in range({None: not buffer.full_range, "other": buffer.full_range, "twice": 2}[slips.get("range")]):
        y, u, v = 16 + y * 219 / 255, u * 224 / 255, v * 224 / 255
    deep = buffer.format == "p010"
    gain = 1 if not deep else 1023 / 255 if buffer.full_range != (slips.get("range") == "other") else 4

    def halved(plane: Array) -> Array:
        match slips.get("chroma-sampling"):
            case "repeated":
                return plane[::2, ::2]
            case "centred":
                return cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        across, down = np.array([1, 2, 1]) / 4, np.array([1, 3, 3, 1]) / 8
        return cv2.sepFilter2D(plane, -1, across, down, anchor=(1, 1), borderType=cv2.BORDER_REPLICATE)[::2, ::2]

    planes = [
        y * gain,
        *(halved(one) * gain + (512 if deep else 128) for one in ((v, u) if "uv-swapped" in slips else (u, v))),
    ]
    y, u, v = (_to_bytes(plane, slips, 1023 if deep else 255) for plane in planes)
    if block := slips.get("unwritten"):
        y, u, v = (
            _finish(plane, {"unwritten": side}) for plane, side in ((y, block), (u, block // 2), (v, block // 2))
        )
    planar = (buffer.format == "i420") != ("layout" in slips)
    frame = np.concatenate([y.ravel(), (np.stack if planar else np.dstack)([u, v]).ravel()])
    return frame << 6 if deep and "scale" not in slips else frame


def resized(picture: Array, size: tuple[int, int], slips: Slips) -> Array:
    """Float RGB. Without a slip it is antialiased bicubic, as in Pillow."""
    (height, width), (across, down) = (
        picture.shape[:2],
        slips.get("shifted") if isinstance(slips.get("shifted"), tuple) else (0, 0),
    )
    if across or down:
        picture = _moved(picture, across, down)
    library, name = slips.get("filter", ("pillow", "bicubic"))
    if slips.get("shifted") == "corners":  # only with OpenCV's filters, whose kernels remap has too
        x, y = np.meshgrid(
            *(np.linspace(0, old - 1, new, dtype=np.float32) for old, new in zip((width, height), size, strict=True))
        )
        return cv2.remap(picture, x, y, name, borderMode=cv2.BORDER_REPLICATE)
    if library == "opencv":
        return cv2.resize(picture, size, interpolation=name)
    if library == "ffmpeg":
        return _scaled_by_ffmpeg(picture, size, name)
    filter = Image.Resampling[name.upper()]
    return np.dstack([Image.fromarray(plane).resize(size, filter) for plane in np.moveaxis(picture, 2, 0)])


def _scaled_by_ffmpeg(picture: Array, size: tuple[int, int], name: str) -> Array:
    height, width, _ = picture.shape
    raw = ("-f", "rawvideo", "-pix_fmt", "gray16le")
    made = subprocess.run(
        [
            *(imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", *raw, "-s", f"{width}x{height}", "-i", "-"),
            *("-vf", f"scale={size[0]}:{size[1]}:flags={name}", *raw, "-"),
        ],
        input=(np.moveaxis(picture, 2, 0) * 128 + 16384).astype("<u2").tobytes(),
        capture_output=True,
        check=True,
    )
    planes = np.frombuffer(made.stdout, "<u2").reshape(3, size[1], size[0])
    return (np.moveaxis(planes, 0, 2).astype(np.float32) - 16384) / 128


def to_thumbnail(rgb: Array, size: tuple[int, int], slips: Slips) -> Array:
    picture = _to_bytes(resized(rgb.astype(np.float32), size, slips), slips)
    picture = _finish(picture[..., ::-1] if "rb-swapped" in slips else picture, slips)
    return np.moveaxis(picture, 2, 0) if "layout" in slips else picture


def to_tensor(rgb: Array, size: tuple[int, int], mean: Array, std: Array, slips: Slips) -> Array:
    """Normalised, in CHW."""
    picture = resized(rgb.astype(np.float32), size, slips)
    picture = picture if "no-clamp" in slips else np.clip(picture, 0, 255)
    picture = picture[..., ::-1] if "rb-swapped" in slips else picture
    picture = _finish(((picture / (1 if "scale" in slips else 255) - mean) / std).astype(np.float32), slips)
    return picture if "layout" in slips else np.moveaxis(picture, 2, 0)


def fixed_point_to_rgb(frame: Array, buffer: Buffer) -> Array:
    """Correct, for limited range, with the matrix in 8-bit fixed point."""
    kr, kb = LUMA_SHARES[buffer.matrix]
    kg = 1 - kr - kb
    unit = np.array([[1, 0, 2 - 2 * kr], [1, -2 * kb * (1 - kb) / kg, -2 * kr * (1 - kr) / kg], [1, 2 - 2 * kb, 0]])
    exact = unit * [255 / 219, 255 / 224, 255 / 224]
    codes = np.rint(decode(frame, buffer, {}) @ np.linalg.inv(exact).T).astype(np.int32)
    return np.clip(codes @ np.rint(256 * exact).astype(np.int32).T + 128 >> 8, 0, 255).astype(np.uint8)
