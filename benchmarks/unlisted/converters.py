"""Correct converters, the pieces that they are made of, and the register of their faulty forms.

Every converter takes a flat uint8 frame with its width and height. Reads outside a buffer are clamped, and output
that is never written is zero. YUV is BT.601 limited range throughout.
"""

from collections import defaultdict, namedtuple

import numpy as np

Bug = namedtuple("Bug", "name job description convert")
BUGS = defaultdict(list)  # by the name of the module that defines them

OUT_W, OUT_H = 100, 60
WARP = np.array([[0.9, 0.15, 4], [-0.1, 0.95, 12]])
INVERSE = np.linalg.inv(np.vstack([WARP, [0, 0, 1]]))[:2]
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
LUMA = np.array([0.299, 0.587, 0.114])
ENCODE = np.array([LUMA * 219, ([0, 0, 1] - LUMA) * 224 / 1.772, ([1, 0, 0] - LUMA) * 224 / 1.402]) / 255
DECODE = np.linalg.inv(ENCODE)


def bug(job):
    """Register a faulty converter for a job, with its docstring as the description."""

    def register(convert):
        BUGS[convert.__module__].append(Bug(convert.__name__, job, " ".join(convert.__doc__.split()), convert))
        return convert

    return register


def u8(values):
    """Round to nearest and clamp to bytes."""
    return np.clip(np.floor(values + 0.5), 0, 255).astype(np.uint8)


def grid(w, h):
    """Return the column and the row of every pixel."""
    return np.meshgrid(np.arange(w), np.arange(h))


def read(buffer, index):
    """Read a buffer at flat indices, which are clamped to its ends."""
    return np.take(buffer, index, mode="clip").astype(int)


def read3(buffer, index):
    """Read three consecutive bytes at each flat index."""
    return read(buffer, index[..., None] + np.arange(3))


def scatter(size, index, values):
    """Store values in order into a zeroed buffer, dropping the stores that fall outside it."""
    out = np.zeros(size, values.dtype)
    index, values = index.ravel(), values.ravel()
    inside = (index >= 0) & (index < size)
    out[index[inside]] = values[inside]
    return out


def keep(image, written):
    """Zero the pixels of an interleaved image that were not written."""
    return image * written[..., None]


def pixels(f, w, h):
    """Return a frame with three bytes per pixel as an integer image."""
    return f.reshape(h, w, 3).astype(int)


def up(plane):
    """Repeat every sample twice in both directions."""
    return plane.repeat(2, 0).repeat(2, 1)


def down(plane):
    """Average every 2x2 block."""
    return (plane[::2, ::2] + plane[::2, 1::2] + plane[1::2, ::2] + plane[1::2, 1::2]) / 4


def nv12(f, w, h):
    """Return the Y, U and V of a semi-planar frame at full size."""
    rows = f.reshape(-1, w).astype(int)
    return rows[:h], up(rows[h:, ::2]), up(rows[h:, 1::2])


def i420(f, w, h):
    """Return the Y, U and V of a planar frame at full size."""
    u, v = f[w * h :].reshape(2, h // 2, w // 2).astype(int)
    return f[: w * h].reshape(h, w).astype(int), up(u), up(v)


def yuyv(f, w, h):
    """Return the Y, U and V of a packed 4:2:2 frame at full size."""
    rows = f.reshape(h, 2 * w).astype(int)
    return rows[:, ::2], rows[:, 1::4].repeat(2, 1), rows[:, 3::4].repeat(2, 1)


def words(f):
    """Return the little-endian 16-bit words of a frame."""
    return f[::2].astype(int) | f[1::2].astype(int) << 8


def p010(f, w, h):
    """Return the Y, U and V of a P010 frame at full size, on the 8-bit scale."""
    return tuple(plane / 4 for plane in nv12(words(f) >> 6, w, h))


def mix(y, u, v, matrix=DECODE):
    """Convert YUV to RGB without rounding or clamping."""
    return np.dstack([y - 16, u - 128, v - 128]) @ matrix.T


def rgb(y, u, v):
    """Convert YUV to RGB bytes."""
    return u8(mix(y, u, v))


def bgra(image):
    """Reorder RGB bytes to opaque BGRA."""
    return np.dstack([image[..., ::-1], np.full(image.shape[:2], 255, np.uint8)])


def yuv(image, matrix=ENCODE):
    """Convert RGB to full-size Y, U and V without rounding."""
    return tuple(np.moveaxis(image @ matrix.T + [16, 128, 128], -1, 0))


def yuv420(image, matrix=ENCODE):
    """Convert RGB to Y and to half-size U and V without rounding."""
    y, u, v = yuv(image, matrix)
    return y, down(u), down(v)


def join(*planes):
    """Round planes to bytes and store them one after another."""
    return u8(np.concatenate([plane.ravel() for plane in planes]).astype(float))


def join_nv12(y, u, v):
    """Store luma followed by interleaved chroma."""
    return join(y, np.dstack([u, v]))


def taps(image, sx, sy, black=False):
    """Return the top left, top right, bottom left and bottom right neighbours, and the two fractions."""
    h, w = image.shape[:2]
    x0, y0 = np.floor(sx).astype(int), np.floor(sy).astype(int)
    found = []
    for x, y in (x0, y0), (x0 + 1, y0), (x0, y0 + 1), (x0 + 1, y0 + 1):
        value = image[y.clip(0, h - 1), x.clip(0, w - 1)]
        found.append(keep(value, (x >= 0) & (x < w) & (y >= 0) & (y < h)) if black else value)
    return *found, (sx - x0)[..., None], (sy - y0)[..., None]


def blend(a, b, c, d, fx, fy):
    """Interpolate between four neighbours."""
    return (a * (1 - fx) + b * fx) * (1 - fy) + (c * (1 - fx) + d * fx) * fy


def sample(image, sx, sy, black=False):
    """Sample an image bilinearly and return bytes."""
    return u8(blend(*taps(image, sx, sy, black)))


def resize_at(w, h):
    """Return the source position of every pixel of the resized image."""
    x, y = grid(OUT_W, OUT_H)
    return (x + 0.5) * w / OUT_W - 0.5, (y + 0.5) * h / OUT_H - 0.5


def warp_at(w, h, m=INVERSE):
    """Return the source position of every pixel of the warped image."""
    x, y = grid(w, h)
    return m[0, 0] * x + m[0, 1] * y + m[0, 2], m[1, 0] * x + m[1, 1] * y + m[1, 2]


def planar(image):
    """Return an interleaved image as float32 with its channels first."""
    return np.ascontiguousarray(image.transpose(2, 0, 1), np.float32)


def normalise(image):
    """Turn an RGB image into a normalised tensor."""
    return planar((image / 255 - MEAN) / STD)


def nv12_to_rgb(f, w, h):
    """Convert NV12 to RGB correctly."""
    return rgb(*nv12(f, w, h))


def i420_to_bgra(f, w, h):
    """Convert I420 to BGRA correctly."""
    return bgra(rgb(*i420(f, w, h)))


def yuyv_to_rgb(f, w, h):
    """Convert YUYV to RGB correctly."""
    return rgb(*yuyv(f, w, h))


def p010_to_rgb(f, w, h):
    """Convert P010 to 8-bit RGB correctly."""
    return rgb(*p010(f, w, h))


def rgb_to_nv12(f, w, h):
    """Convert RGB to NV12 correctly."""
    return join_nv12(*yuv420(pixels(f, w, h)))


def bgr_to_i420(f, w, h):
    """Convert BGR to I420 correctly."""
    return join(*yuv420(pixels(f, w, h)[..., ::-1]))


def nv12_to_i420(f, w, h):
    """Repack NV12 as I420 correctly."""
    return join(f[: w * h], f[w * h :: 2], f[w * h + 1 :: 2])


def rgb_to_gray(f, w, h):
    """Convert RGB to full-range gray correctly."""
    return u8(pixels(f, w, h) @ LUMA)


def rgb_resize(f, w, h):
    """Resize RGB correctly."""
    return sample(pixels(f, w, h), *resize_at(w, h))


def rgb_warp(f, w, h):
    """Warp RGB correctly."""
    return sample(pixels(f, w, h), *warp_at(w, h), black=True)


def rgb_to_tensor(f, w, h):
    """Normalise RGB correctly."""
    return normalise(pixels(f, w, h))


def rgb_rotate(f, w, h):
    """Rotate RGB a quarter turn clockwise correctly."""
    return np.rot90(f.reshape(h, w, 3), -1).copy()


JOBS = {
    "nv12_to_rgb": ({"in_format": "nv12", "format": "rgb"}, nv12_to_rgb),
    "i420_to_bgra": ({"in_format": "i420", "format": "bgra"}, i420_to_bgra),
    "yuyv_to_rgb": ({"in_format": "yuyv", "format": "rgb"}, yuyv_to_rgb),
    "p010_to_rgb": ({"in_format": "p010", "format": "rgb"}, p010_to_rgb),
    "rgb_to_nv12": ({"in_format": "rgb", "format": "nv12"}, rgb_to_nv12),
    "bgr_to_i420": ({"in_format": "bgr", "format": "i420"}, bgr_to_i420),
    "nv12_to_i420": ({"in_format": "nv12", "format": "i420"}, nv12_to_i420),
    "rgb_to_gray": ({"in_format": "rgb", "format": "gray"}, rgb_to_gray),
    "rgb_resize": ({"in_format": "rgb", "format": "rgb", "resize": (OUT_W, OUT_H)}, rgb_resize),
    "rgb_warp": ({"in_format": "rgb", "format": "rgb", "warp": WARP.tolist()}, rgb_warp),
    "rgb_to_tensor": (
        {"in_format": "rgb", "format": "rgb", "mean": MEAN.tolist(), "std": STD.tolist(), "layout": "chw"},
        rgb_to_tensor,
    ),
    "rgb_rotate": ({"in_format": "rgb", "format": "rgb", "rotate": 90}, rgb_rotate),
}
