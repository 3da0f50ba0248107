"""Makes files whose layouts `probe` does not know. Each function turns RGB of 0 to 255 into bytes."""

import io
import zlib

import numpy as np
from PIL import Image

from tests.support.dumps import channels


def _nv12(rgb):
    found = channels(rgb, "nv12")
    return found["Y"], np.stack([found["U"], found["V"]], axis=-1).reshape(len(found["U"]), -1)


def _tiles(plane, width, height):
    """Return the shape (rows of tiles, columns of tiles, height, width)."""
    plane = np.pad(plane, ((0, -len(plane) % height), (0, -plane.shape[1] % width)))
    return plane.reshape(-1, height, plane.shape[1] // width, width).swapaxes(1, 2)


def _tiled(width, height):
    return lambda rgb: b"".join(_tiles(plane, width, height).tobytes() for plane in _nv12(rgb))


def _block_linear(rgb):
    """NVIDIA's layout: blocks of 16 groups, each of 64x8 bytes, which are made of sectors of 16x2 bytes."""
    groups = (_tiles(plane, 64, 128).reshape(-1, 4, 2, 2, 2, 16) for plane in _nv12(rgb))
    return b"".join(group.transpose(0, 3, 1, 4, 2, 5).tobytes() for group in groups)


def _quad_bayer(rgb):
    rows, columns = np.indices(rgb.shape[:2]) // 2 % 2
    return np.take_along_axis(rgb, (rows + columns)[..., None], axis=-1).astype("u1").tobytes()


def _interleaved(order):
    def make(rgb):
        found = channels(rgb, "i444")
        return np.stack([found.get(name, np.full_like(found["Y"], 255)) for name in order], axis=-1).tobytes()

    return make


def _words(dtype, *bits):
    shifts = np.cumsum([0, *bits[:-1]])
    return lambda rgb: ((rgb.astype(int) >> 8 - np.array(bits)) << shifts).sum(-1).astype(dtype).tobytes()


def _palette(rgb):
    return Image.fromarray(rgb.astype("u1")).quantize(method=Image.Quantize.FASTOCTREE).tobytes()


def _jpeg_scan(rgb):
    Image.fromarray(rgb.astype("u1")).save(file := io.BytesIO(), "JPEG", quality=95)
    return file.getvalue()[700:]


def _audio(rgb):
    """A note with overtones and a little noise, in 16-bit stereo. Its period looks like a stride."""
    random = np.random.default_rng(int(rgb.sum()))
    phase = np.arange(rgb.size // 8) * 2 * np.pi / random.integers(50, 400)
    note = sum(np.sin(phase * number + random.uniform(0, 6)) / number for number in range(1, 6))
    note = 8000 * note * np.linspace(1, 0.3, len(note)) + random.normal(0, 30, len(note))
    return np.stack([note, 0.8 * note], axis=-1).astype("<i2").tobytes()


def _gap_between_planes(rgb):
    return b"".join(plane.tobytes() + bytes(-plane.size % 4096 + 4096) for plane in _nv12(rgb))


FOREIGN = {
    "float32 RGB": lambda rgb: (rgb / 255).astype("<f4").tobytes(),
    "float32 planes, normalised": lambda rgb: ((np.moveaxis(rgb, -1, 0) - 115) / 58).astype("<f4").tobytes(),
    "float32 grey, whole numbers": lambda rgb: np.rint(rgb[..., 1]).astype("<f4").tobytes(),
    "float16 RGB": lambda rgb: (rgb / 255).astype("<f2").tobytes(),
    "float16 grey": lambda rgb: (rgb.mean(axis=-1) / 255).astype("<f2").tobytes(),
    "NV12, block-linear": _block_linear,
    "NV12, 64x32 tiles": _tiled(64, 32),
    "NV12, 4x4 tiles": _tiled(4, 4),
    "NV12, 128x32 tiles": _tiled(128, 32),
    "NV12 with a gap between planes": _gap_between_planes,
    "planar RGB": lambda rgb: np.moveaxis(rgb, -1, 0).astype("u1").tobytes(),
    "RGB, planar in each row": lambda rgb: rgb.swapaxes(1, 2).astype("u1").tobytes(),
    "packed YUV 4:4:4": _interleaved("YUV"),
    "VUYA": _interleaved("VUYA"),
    "RGB555": _words("<u2", 5, 5, 5),
    "big-endian RGB565": _words(">u2", 5, 6, 5),
    "big-endian 16-bit grey": lambda rgb: (rgb.mean(axis=-1) * 256).astype(">u2").tobytes(),
    "quad Bayer": _quad_bayer,
    "palette indices": _palette,
    "deflate": lambda rgb: zlib.compress(rgb.astype("u1").tobytes(), 1),
    "JPEG without its header": _jpeg_scan,
    "random bytes": lambda rgb: np.random.default_rng(int(rgb.sum())).bytes(rgb.size // 2),
    "audio": _audio,
}
