"""Faulty image converters, each with one ordinary mistake of the kind found in GPU and SIMD kernels.

Every converter takes a flat uint8 frame with its width and height. Reads outside a buffer are clamped, and output
that is never written is zero. YUV is BT.601 limited range throughout.
"""

from collections import namedtuple

import numpy as np

Bug = namedtuple("Bug", "name job description convert")
BUGS = []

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
        BUGS.append(Bug(convert.__name__, job, " ".join(convert.__doc__.split()), convert))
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


@bug("nv12_to_rgb")
def chroma_mask_lacks_complement(f, w, h):
    """The chroma column is x & 1 instead of x & ~1, so every row takes its colour from its first bytes."""
    x, y = grid(w, h)
    at = w * h + y // 2 * w + (x & 1)
    return rgb(nv12(f, w, h)[0], read(f, at), read(f, at + 1))


@bug("nv12_to_rgb")
def chroma_uses_thread_row(f, w, h):
    """The chroma row is computed from threadIdx.y instead of the global row, so the first 16 rows' colour repeats."""
    y, u, v = nv12(f, w, h)
    rows = np.arange(h) % 16
    return rgb(y, u[rows], v[rows])


@bug("nv12_to_rgb")
def ten_bit_results_packed_unshifted(f, w, h):
    """The colours are computed on a 10-bit scale and clamped to 255 before the final shift by two."""
    return u8(np.clip(mix(*nv12(f, w, h)) * 4, 0, 255) // 4)


@bug("nv12_to_rgb")
def luma_floor_uses_min(f, w, h):
    """Luma is limited with min(Y - 16, 0) instead of max(Y - 16, 0), which leaves only the chroma terms."""
    y, u, v = nv12(f, w, h)
    return rgb(np.minimum(y, 16), u, v)


@bug("nv12_to_rgb")
def chroma_vector_not_zipped(f, w, h):
    """Eight chroma samples are widened to 16 by joining the vector to itself instead of zipping it with itself."""
    y, u, v = nv12(f, w, h)
    x = np.arange(w)
    x = x // 16 * 16 + x % 8 * 2
    return rgb(y, u[:, x], v[:, x])


@bug("nv12_to_rgb")
def even_and_odd_lanes_not_interleaved(f, w, h):
    """The even and odd pixels of every 16 are computed apart and stored one group after the other."""
    return nv12_to_rgb(f, w, h).reshape(-1, 8, 2, 3).transpose(0, 2, 1, 3).reshape(h, w, 3)


@bug("nv12_to_rgb")
def row_pair_pointers_advance_one_row(f, w, h):
    """The loop handles two rows at a time but advances the luma pointers by only one row."""
    y, u, v = nv12(f, w, h)
    rows = np.arange(h)
    return rgb(y[rows // 2 + rows % 2], u, v)


@bug("nv12_to_rgb")
def luma_gain_after_chroma(f, w, h):
    """A misplaced bracket applies the luma gain of 1.164 to the chroma terms as well."""
    return u8(mix(*nv12(f, w, h), DECODE * [1, 1.164, 1.164]))


@bug("nv12_to_rgb")
def chroma_texture_uses_luma_coordinates(f, w, h):
    """The half-size chroma texture is fetched at full-size coordinates, which are clamped at its edges."""
    x, y = grid(w, h)
    luma, u, v = nv12(f, w, h)
    at = np.minimum(2 * y, h - 1), np.minimum(2 * x, w - 1)
    return rgb(luma, u[at], v[at])


@bug("nv12_to_rgb")
def blue_coefficient_overflows_int8(f, w, h):
    """The blue coefficient of 129 in six-bit fixed point is stored in a signed byte and becomes -127."""
    matrix = DECODE.copy()
    matrix[2, 1] = -127 / 64
    return u8(mix(*nv12(f, w, h), matrix))


@bug("nv12_to_rgb")
def chroma_shared_between_threads(f, w, h):
    """The chroma temporaries are shared between OpenMP threads, so scattered pixels use another band's chroma."""
    y, u, v = nv12(f, w, h)
    raced = np.random.default_rng(2).random((h, w)) < 0.03
    return rgb(y, *(np.where(raced, np.roll(p, h // 4, 0), p) for p in (u, v)))


@bug("nv12_to_rgb")
def four_byte_store_spills(f, w, h):
    """Each pixel is stored as a 32-bit word, whose spare byte zeroes the first red of the next 32-pixel warp."""
    out = nv12_to_rgb(f, w, h)
    out.reshape(-1, 3)[32::32, 0] = 0
    return out


@bug("i420_to_bgra")
def signed_bytes_packed_with_or(f, w, h):
    """The channels are signed chars when they are ORed into a word, so one above 127 sets all the higher bytes."""
    b, g, r, _ = np.moveaxis(i420_to_bgra(f, w, h).view(np.int8).astype(int), 2, 0)
    return (b | g << 8 | r << 16 | 255 << 24).astype("<u4").view(np.uint8).reshape(h, w, 4)


@bug("i420_to_bgra")
def green_mask_one_digit_short(f, w, h):
    """Green is masked with 0xf00 instead of 0xff00 when the pixel is packed."""
    out = i420_to_bgra(f, w, h)
    out[..., 1] &= 15
    return out


@bug("i420_to_bgra")
def byte_pitch_on_pixel_pointer(f, w, h):
    """The output pitch in bytes is added to a uchar4 pointer, so rows land four rows apart."""
    out = np.zeros((h, w, 4), np.uint8)
    out[::4] = i420_to_bgra(f, w, h)[: h // 4]
    return out


@bug("i420_to_bgra")
def chroma_index_is_quarter_of_luma_index(f, w, h):
    """The chroma index is the flat luma index divided by four."""
    at = w * h + np.arange(w * h).reshape(h, w) // 4
    return bgra(rgb(i420(f, w, h)[0], read(f, at), read(f, at + w * h // 4)))


@bug("i420_to_bgra")
def v_pointer_not_rewound(f, w, h):
    """After an even row the U pointer is rewound for reuse but the V pointer is not."""
    x, y = grid(w, h)
    return bgra(rgb(*i420(f, w, h)[:2], read(f, w * h * 5 // 4 + y * (w // 2) + x // 2)))


@bug("i420_to_bgra")
def narrowing_saturates_as_signed(f, w, h):
    """The colours are narrowed with a signed saturating pack, which limits them to 127 and keeps negative values."""
    return bgra(np.rint(mix(*i420(f, w, h))).clip(-128, 127).astype(np.int8).view(np.uint8))


@bug("i420_to_bgra")
def clip_table_offset_forgotten(f, w, h):
    """The clipping table has 128 guard entries at its start, but the lookup does not skip them."""
    return bgra(u8(mix(*i420(f, w, h)) - 128))


@bug("i420_to_bgra")
def srgb_surface_encodes_again(f, w, h):
    """The colours are written to an sRGB surface, which applies the transfer curve to values that already have it."""
    v = rgb(*i420(f, w, h)) / 255
    return bgra(u8(255 * np.where(v < 0.0031308, 12.92 * v, 1.055 * v ** (1 / 2.4) - 0.055)))


@bug("i420_to_bgra")
def high_half_reuses_low_chroma(f, w, h):
    """The upper eight pixels of every 16 use the chroma terms of the lower eight."""
    y, u, v = i420(f, w, h)
    x = np.arange(w) & ~8
    return bgra(rgb(y, u[:, x], v[:, x]))


@bug("yuyv_to_rgb")
def second_pixel_overlaps_first(f, w, h):
    """The second pixel of each pair is stored at offsets 2 to 4 instead of 3 to 5."""
    at = np.arange(w * h // 2)[:, None] * 6 + [0, 1, 2, 2, 3, 4]
    return scatter(w * h * 3, at, yuyv_to_rgb(f, w, h))


@bug("yuyv_to_rgb")
def second_luma_read_from_u(f, w, h):
    """The second luma of each macropixel is read from byte 1 instead of byte 2."""
    y, u, v = yuyv(f, w, h)
    y[:, 1::2] = u[:, 1::2]
    return rgb(y, u, v)


@bug("yuyv_to_rgb")
def second_luma_keeps_black_level(f, w, h):
    """The black level is subtracted from the first luma of each pair but not from the second."""
    y, u, v = yuyv(f, w, h)
    return rgb(y + np.arange(w) % 2 * 16, u, v)


@bug("yuyv_to_rgb")
def unpacked_luma_not_masked(f, w, h):
    """The second luma is taken as word >> 16 without a mask, so V remains in its upper bits and it saturates."""
    y, u, v = yuyv(f, w, h)
    y[:, 1::2] += v[:, 1::2] << 8
    return rgb(y, u, v)


@bug("yuyv_to_rgb")
def chroma_row_halved(f, w, h):
    """The chroma is read from row y / 2, as in the 4:2:0 kernel from which the code was copied."""
    y, u, v = yuyv(f, w, h)
    rows = np.arange(h) // 2
    return rgb(y, u[rows], v[rows])


@bug("yuyv_to_rgb")
def red_luma_shifted_twice(f, w, h):
    """Red is written as c + e >> 8 with c already shifted, so its luma term is shifted twice."""
    y, u, v = yuyv(f, w, h)
    out = mix(y, u, v)
    out[..., 0] = (298 * (y - 16) >> 8) + 409 * (v - 128) >> 8
    return u8(out)


@bug("yuyv_to_rgb")
def coefficients_declared_as_int(f, w, h):
    """The conversion coefficients are declared as int, which truncates them to whole numbers."""
    return u8(mix(*yuyv(f, w, h), np.trunc(DECODE)))


@bug("yuyv_to_rgb")
def vector_stored_without_interleaving(f, w, h):
    """Eight reds, greens and blues are stored with three plain stores instead of one interleaving store."""
    return yuyv_to_rgb(f, w, h).reshape(-1, 8, 3).transpose(0, 2, 1).reshape(h, w, 3)


@bug("p010_to_rgb")
def masked_instead_of_shifted(f, w, h):
    """The samples are masked with 0x3ff instead of being shifted right by six."""
    return rgb(*(p / 4 for p in nv12(words(f) & 0x3FF, w, h)))


@bug("p010_to_rgb")
def chroma_midpoint_from_luma_range(f, w, h):
    """The 10-bit chroma midpoint is typed as 502, the middle of the luma range, instead of 512."""
    y, u, v = p010(f, w, h)
    return rgb(y, u + 2.5, v + 2.5)


@bug("p010_to_rgb")
def v_read_one_byte_after_u(f, w, h):
    """The V word is read one byte after U instead of two, so it straddles both samples."""
    x, y = grid(w, h)
    at = 2 * (w * h + y // 2 * w + (x & ~1))
    return rgb(*p010(f, w, h)[:2], (read(f, at + 1) | read(f, at + 2) << 8) / 256)


@bug("p010_to_rgb")
def fixed_point_overflows_int32(f, w, h):
    """The 16-bit samples are multiplied by coefficients with 16 fractional bits, which overflows a signed int."""
    y, u, v = nv12(words(f), w, h)
    total = np.dstack([y - 4096, u - 32768, v - 32768]) @ np.rint(DECODE.T * 65536).astype(int)
    return u8(total.astype(np.int32) >> 24)


@bug("p010_to_rgb")
def column_not_scaled_to_bytes(f, w, h):
    """The luma column is added to the byte address without being doubled, and is then aligned down to a word."""
    y, u, v = p010(f, w, h)
    return rgb(y[:, np.arange(w) // 2], u, v)


@bug("p010_to_rgb")
def tone_mapping_left_on(f, w, h):
    """A Reinhard tone curve meant for HDR is applied to every 10-bit frame."""
    linear = 2 * (p010_to_rgb(f, w, h) / 255) ** 2.2
    return u8(255 * (linear / (1 + linear)) ** (1 / 2.2))


@bug("p010_to_rgb")
def upload_sized_for_two_bytes_of_luma(f, w, h):
    """The upload copies width * height * 2 bytes, so the chroma plane stays zero."""
    y, u, v = p010(f, w, h)
    return rgb(y, 0 * u, 0 * v)


@bug("p010_to_rgb")
def divided_before_multiplied(f, w, h):
    """The 10-bit result is scaled as value / 100 * 25 in integers, which leaves only eleven levels."""
    return u8(np.clip(mix(*p010(f, w, h)) * 4, 0, 1023) // 100 * 25)


@bug("rgb_to_nv12")
def chroma_written_for_every_row(f, w, h):
    """The running chroma pointer advances on every row instead of every other row, until the buffer ends."""
    y, u, v = yuv(pixels(f, w, h))
    return join_nv12(y, *((p[: h // 2, ::2] + p[: h // 2, 1::2]) / 2 for p in (u, v)))


@bug("rgb_to_nv12")
def parity_test_precedence(f, w, h):
    """The test for even pixels is written as x & 1 == 0, which is never true, so chroma is never written."""
    return join(yuv(pixels(f, w, h))[0], np.zeros(w * h // 2))


@bug("rgb_to_nv12")
def lower_row_offset_in_pixels(f, w, h):
    """The lower row of each chroma quad is read width bytes further on instead of width * 3 bytes."""
    x, y = grid(w, h)
    _, u, v = yuv420(read3(f, ((y & ~1) * w + x) * 3 + y % 2 * w))
    return join_nv12(yuv(pixels(f, w, h))[0], u, v)


@bug("rgb_to_nv12")
def quad_sum_shifted_by_one(f, w, h):
    """The RGB sum of each quad is shifted right by one instead of two, which doubles the chroma."""
    image = pixels(f, w, h)
    return join_nv12(yuv(image)[0], *yuv(down(image) * 2)[1:])


@bug("rgb_to_nv12")
def colour_differences_use_scaled_luma(f, w, h):
    """U and V are formed from B - Y and R - Y after Y has been scaled and offset to limited range."""
    image = pixels(f, w, h)
    y = yuv(image)[0]
    return join_nv12(y, down(image[..., 2] - y) * 0.4957 + 128, down(image[..., 0] - y) * 0.6266 + 128)


@bug("rgb_to_nv12")
def chroma_pair_shifted_by_a_nibble(f, w, h):
    """The pair is packed as U | V << 4 instead of U | V << 8."""
    y, u, v = yuv420(pixels(f, w, h))
    word = u8(u).astype(int) | u8(v).astype(int) << 4
    return join_nv12(y, word & 255, word >> 8)


@bug("rgb_to_nv12")
def chroma_plane_starts_on_last_luma_row(f, w, h):
    """The chroma plane is placed at width * (height - 1), over the last row of luma."""
    y, u, v = yuv420(pixels(f, w, h))
    return join(y[:-1], np.dstack([u, v]), np.zeros(w))


@bug("rgb_to_nv12")
def shuffle_pairs_wrong_lanes(f, w, h):
    """The vertical chroma sum shuffles from lane ^ 8 although the block is 16 wide, so it adds a pixel 8 along."""
    y, u, v = yuv(pixels(f, w, h))
    for plane in u, v:
        plane[1::2] = plane[::2, np.arange(w) ^ 8]
    return join_nv12(y, down(u), down(v))


@bug("rgb_to_nv12")
def multiply_instead_of_accumulate(f, w, h):
    """The green term of luma uses vmull instead of vmlal, which discards the red term."""
    return join_nv12(*yuv420(pixels(f, w, h), ENCODE * [[0, 1, 1], [1, 1, 1], [1, 1, 1]]))


@bug("bgr_to_i420")
def both_planes_share_a_counter(f, w, h):
    """U and V are stored through one counter that both increment, so each fills alternate bytes and U runs into V."""
    y, u, v = yuv420(pixels(f, w, h)[..., ::-1])
    i = 2 * np.arange(u.size)
    return join(y, scatter(2 * u.size, np.c_[i, u.size + i + 1], np.dstack([u, v])))


@bug("bgr_to_i420")
def luma_sum_shifted_as_signed(f, w, h):
    """The unsigned 16-bit luma sum is narrowed with a signed saturating shift, so bright pixels become black."""
    image = pixels(f, w, h)[..., ::-1]
    total = (image @ [66, 129, 25] + 128).astype(np.int16)
    return join(np.maximum(total >> 8, 0) + 16, *yuv420(image)[1:])


@bug("bgr_to_i420")
def matrix_read_by_columns(f, w, h):
    """The row-major conversion matrix is passed to a column-major mat3, which transposes it."""
    return join(*yuv420(pixels(f, w, h)[..., ::-1], ENCODE.T))


@bug("bgr_to_i420")
def chroma_grid_halved_twice(f, w, h):
    """The chroma kernel is given the halved size and halves it again in its bounds check."""
    y, u, v = yuv420(pixels(f, w, h)[..., ::-1])
    column, row = grid(w // 2, h // 2)
    written = (column < w // 4) & (row < h // 4)
    return join(y, u * written, v * written)


@bug("bgr_to_i420")
def return_before_luma_store(f, w, h):
    """Threads on odd rows return early to skip the chroma, before they have stored their luma."""
    y, u, v = yuv420(pixels(f, w, h)[..., ::-1])
    y[1::2] = 0
    return join(y, u, v)


@bug("bgr_to_i420")
def chroma_summed_without_atomics(f, w, h):
    """The four threads of a quad add their signed quarter of the chroma without atomics, so only one counts."""
    y, u, v = yuv(pixels(f, w, h)[..., ::-1])
    return join(y, *((p[1::2, 1::2] - 128) / 4 + 128 for p in (u, v)))


@bug("bgr_to_i420")
def chroma_offset_added_before_shift(f, w, h):
    """The chroma offset of 128 is added only before the shift by eight, so the stored byte is signed."""
    y, u, v = yuv420(pixels(f, w, h)[..., ::-1])
    return join(y, u8(u) ^ 128, u8(v) ^ 128)


@bug("nv12_to_i420")
def second_loop_keeps_source_pointer(f, w, h):
    """The source pointer is not rewound between the U loop and the V loop, so V is read past the end."""
    return join(f[: w * h], f[w * h :: 2], read(f, f.size + 1 + 2 * np.arange(w * h // 4)))


@bug("nv12_to_i420")
def unzip_written_as_transpose(f, w, h):
    """The two chroma vectors are split with vtrn instead of vuzp, which interleaves samples that are eight apart."""
    u, v = f[w * h :].reshape(-1, 2, 8, 2).transpose(3, 0, 2, 1)
    return join(f[: w * h], u, v)


@bug("nv12_to_i420")
def u_packed_without_mask(f, w, h):
    """U is narrowed from the 16-bit pairs with a saturating pack, without V being masked off first."""
    return join(f[: w * h], words(f[w * h :]).astype(np.int16), f[w * h + 1 :: 2])


@bug("nv12_to_i420")
def chroma_planes_side_by_side(f, w, h):
    """U and V are written to the left and right halves of full-width rows instead of to separate planes."""
    return join(f[: w * h], f[w * h :].reshape(h // 2, w // 2, 2).transpose(0, 2, 1))


@bug("nv12_to_i420")
def worker_bands_lose_a_row(f, w, h):
    """Each of four workers is given an inclusive last chroma row but treats it as exclusive, and so skips it."""
    out = nv12_to_i420(f, w, h)
    out[w * h :].reshape(2, 4, h // 8, w // 2)[:, :, -1] = 0
    return out


@bug("nv12_to_i420")
def unrolled_copy_repeats_an_offset(f, w, h):
    """In the chroma loop, unrolled by four, the last V is read from offset 6 instead of 7."""
    v = f[w * h + 1 :: 2].copy()
    v[3::4] = f[w * h + 6 :: 8]
    return join(f[: w * h], f[w * h :: 2], v)


@bug("rgb_to_gray")
def gray_written_over_source(f, w, h):
    """Gray is written over the source while the bottom band runs first, corrupting input that the top still needs."""
    data = f.copy()
    data[w * h * 3 // 4 : w * h] = rgb_to_gray(f, w, h)[h * 3 // 4 :].ravel()
    return rgb_to_gray(data, w, h)


@bug("rgb_to_gray")
def gray_stored_three_times(f, w, h):
    """The gray value is stored in three consecutive bytes although the output has one channel."""
    return rgb_to_gray(f, w, h).repeat(3)[: w * h].reshape(h, w)


@bug("rgb_to_gray")
def blue_weight_typo(f, w, h):
    """The blue weight is typed as 0.144 instead of 0.114."""
    return u8(pixels(f, w, h) @ [0.299, 0.587, 0.144])


@bug("rgb_to_gray")
def products_not_widened(f, w, h):
    """The weights 2, 5 and 1 are applied in 8-bit lanes, so the sum wraps before the shift by three."""
    return u8(pixels(f, w, h) @ [2, 5, 1] % 256 >> 3)


@bug("rgb_to_gray")
def offset_held_in_a_short(f, w, h):
    """The source byte offset is held in a signed short, which wraps and reads before the buffer."""
    at = (np.arange(w * h) * 3).astype(np.int16).reshape(h, w)
    return u8(read3(f, at) @ LUMA)


@bug("rgb_to_gray")
def linear_light_not_encoded(f, w, h):
    """The channels are converted to linear light for weighting, and the result is never encoded again."""
    return u8(255 * (pixels(f, w, h) / 255) ** 2.2 @ LUMA)


@bug("rgb_to_gray")
def global_index_is_a_product(f, w, h):
    """The pixel index is blockIdx.x * threadIdx.x, so only pixels whose index is such a product are written."""
    at = np.outer(np.arange(w * h // 256), np.arange(256))
    return scatter(w * h, at, rgb_to_gray(f, w, h).ravel()[at])


@bug("rgb_to_gray")
def pipelined_load_is_one_vector_late(f, w, h):
    """The software-pipelined loop reloads the current vector instead of the next, so output lags by 16 pixels."""
    gray = rgb_to_gray(f, w, h).ravel()
    return np.append(gray[:16], gray[:-16]).reshape(h, w)


@bug("rgb_resize")
def horizontal_weights_reversed(f, w, h):
    """The left neighbours are weighted by the fraction and the right ones by its complement."""
    a, b, c, d, fx, fy = taps(pixels(f, w, h), *resize_at(w, h))
    return u8(blend(a, b, c, d, 1 - fx, fy))


@bug("rgb_resize")
def fraction_measured_from_output_pixel(f, w, h):
    """The horizontal fraction is the source position minus the output column instead of minus its own floor."""
    sx, sy = resize_at(w, h)
    a, b, c, d, _, fy = taps(pixels(f, w, h), sx, sy)
    return u8(blend(a, b, c, d, (sx - np.arange(OUT_W))[..., None], fy))


@bug("rgb_resize")
def floor_and_ceil_distances(f, w, h):
    """Rows are weighted by ceil(y) - y and y - floor(y) at y * scale, so rows at whole positions come out black."""
    sx, _ = resize_at(w, h)
    sy = grid(OUT_W, OUT_H)[1] * h / OUT_H
    return keep(sample(pixels(f, w, h), sx, sy), sy % 1 > 0)


@bug("rgb_resize")
def difference_is_unsigned(f, w, h):
    """The horizontal difference b - a is held in an unsigned byte, which wraps on falling edges."""
    a, b, c, d, fx, fy = taps(pixels(f, w, h), *resize_at(w, h))
    return u8((a + (b - a) % 256 * fx) * (1 - fy) + (c + (d - c) % 256 * fx) * fy)


@bug("rgb_resize")
def accumulator_shared_by_channels(f, w, h):
    """The accumulator is cleared once per pixel instead of once per channel."""
    return u8(blend(*taps(pixels(f, w, h), *resize_at(w, h))).cumsum(2))


@bug("rgb_resize")
def shared_tile_has_no_halo(f, w, h):
    """The shared tile has no halo, so the last row and column of each 16x16 block read their far neighbours as zero."""
    x, y = grid(OUT_W, OUT_H)
    a, b, c, d, fx, fy = taps(pixels(f, w, h), *resize_at(w, h))
    right, below = x % 16 < 15, y % 16 < 15
    return u8(blend(a, keep(b, right), keep(c, below), keep(d, right & below), fx, fy))


@bug("rgb_resize")
def row_cache_always_slides(f, w, h):
    """The row cache always reuses the previous lower row as the upper one, even when the source skips rows."""
    a, b, c, d, fx, fy = taps(pixels(f, w, h), *resize_at(w, h))
    a[1:], b[1:] = c[:-1], d[:-1]
    return u8(blend(a, b, c, d, fx, fy))


@bug("rgb_resize")
def byte_offset_from_float_position(f, w, h):
    """The byte offset is int(x * 3) instead of int(x) * 3, so it often starts in the middle of a pixel."""
    sx, sy = resize_at(w, h)
    at = sy.astype(int) * w * 3 + (sx * 3).astype(int)
    found = [read3(f, at + 3 * step) for step in (0, 1, w, w + 1)]
    return u8(blend(*found, sx[..., None] % 1, sy[..., None] % 1))


@bug("rgb_resize")
def position_not_reset_each_row(f, w, h):
    """The running horizontal position is not reset for each row, so each output row reads one more row down."""
    sx, sy = resize_at(w, h)
    return sample(pixels(f, w, h), sx, sy + grid(OUT_W, OUT_H)[1])


@bug("rgb_resize")
def lower_row_multiplied_by_height(f, w, h):
    """The lower neighbours are addressed with row * height instead of row * width."""
    sx, sy = resize_at(w, h)
    a, b, _, _, fx, fy = taps(pixels(f, w, h), sx, sy)
    at = 3 * ((sy.astype(int) + 1) * h + sx.astype(int))
    return u8(blend(a, b, read3(f, at), read3(f, at + 3), fx, fy))


@bug("rgb_resize")
def packed_pixels_interpolated_whole(f, w, h):
    """Pixels are packed into one integer and interpolated as a whole, so fractions spill into lower channels."""
    packed = pixels(f, w, h) @ [[65536], [256], [1]]
    return (blend(*taps(packed, *resize_at(w, h))).astype(int) >> [16, 8, 0]).astype(np.uint8)


@bug("rgb_warp")
def source_pixels_scattered_forward(f, w, h):
    """Source pixels are pushed to their truncated forward positions instead of being gathered and interpolated."""
    x, y = (np.floor(p).astype(int) for p in warp_at(w, h, WARP))
    inside = (x >= 0) & (x < w) & (y >= 0) & (y < h)
    out = np.zeros((h, w, 3), np.uint8)
    out[y[inside], x[inside]] = f.reshape(h, w, 3)[inside]
    return out


@bug("rgb_warp")
def determinant_has_wrong_sign(f, w, h):
    """The determinant for the inverse is computed as a * d + b * c."""
    (a, b, _), (c, d, _) = WARP
    return sample(pixels(f, w, h), *warp_at(w, h, INVERSE * (a * d - b * c) / (a * d + b * c)), black=True)


@bug("rgb_warp")
def adjugate_diagonal_not_exchanged(f, w, h):
    """The diagonal entries are not exchanged when the 2x2 matrix is inverted."""
    linear = WARP[:, :2] * [[1, -1], [-1, 1]] / np.linalg.det(WARP[:, :2])
    return sample(pixels(f, w, h), *warp_at(w, h, np.c_[linear, -linear @ WARP[:, 2]]), black=True)


@bug("rgb_warp")
def matrix_copy_too_short(f, w, h):
    """Only five of the six matrix entries are copied to constant memory, so the vertical offset is zero."""
    return sample(pixels(f, w, h), *warp_at(w, h, INVERSE * [[1, 1, 1], [1, 1, 0]]), black=True)


@bug("rgb_warp")
def positions_in_half_precision(f, w, h):
    """The source position is accumulated along each row in half precision, so rounding errors build up."""
    positions = []
    for start, step in zip(warp_at(w, h), INVERSE[:, 0], strict=False):
        steps = np.c_[start[:, :1], np.full((h, w - 1), step)].astype(np.float16)
        positions.append(steps.cumsum(1, dtype=np.float16).astype(float))
    return sample(pixels(f, w, h), *positions, black=True)


@bug("rgb_warp")
def outside_keeps_previous_pixel(f, w, h):
    """The pixel variable is not cleared for positions outside the source, so the last valid colour is repeated."""
    sx, sy = warp_at(w, h)
    inside = (sx >= 0) & (sx <= w - 1) & (sy >= 0) & (sy <= h - 1)
    last = np.maximum.accumulate(np.arange(w * h) * inside.ravel())
    return rgb_warp(f, w, h).reshape(-1, 3)[last].reshape(h, w, 3)


@bug("rgb_warp")
def column_checked_against_height(f, w, h):
    """The source column is checked against the height instead of the width."""
    return sample(pixels(f, w, h)[:, :h], *warp_at(w, h), black=True)


@bug("rgb_warp")
def vector_shares_one_source_row(f, w, h):
    """The source row is computed once for every eight pixels and used for all of them."""
    sx, sy = warp_at(w, h)
    return sample(pixels(f, w, h), sx, sy[:, np.arange(w) & ~7], black=True)


@bug("rgb_warp")
def warped_in_place(f, w, h):
    """The source and the output are the same buffer, so each band of 16 rows reads rows that are already warped."""
    image = pixels(f, w, h)
    sx, sy = warp_at(w, h)
    for top in range(0, h, 16):
        image[top : top + 16] = sample(image, sx[top : top + 16], sy[top : top + 16], black=True)
    return u8(image)


@bug("rgb_to_tensor")
def result_passes_through_int(f, w, h):
    """The normalised value passes through an int temporary, which truncates it towards zero."""
    return np.trunc(rgb_to_tensor(f, w, h))


@bug("rgb_to_tensor")
def fused_bias_not_divided(f, w, h):
    """In the fused multiply-add the bias is -mean instead of -mean / std."""
    return planar(pixels(f, w, h) / (255 * STD) - MEAN)


@bug("rgb_to_tensor")
def mean_subtracted_in_bytes(f, w, h):
    """The mean is subtracted while the image is still unsigned bytes, so darker values saturate at zero."""
    return planar(u8(pixels(f, w, h) - 255 * MEAN) / (255 * STD))


@bug("rgb_to_tensor")
def plane_size_is_height_squared(f, w, h):
    """The plane size is computed as height * height, so the planes overlap."""
    return scatter(f.size, np.arange(3)[:, None] * h * h + np.arange(w * h), rgb_to_tensor(f, w, h))


@bug("rgb_to_tensor")
def channel_inside_row(f, w, h):
    """The output index is (y * 3 + c) * width + x, which interleaves the planes row by row."""
    return rgb_to_tensor(f, w, h).transpose(1, 0, 2).reshape(3, h, w)


@bug("rgb_to_tensor")
def overlapping_blocks_normalise_twice(f, w, h):
    """The in-place normalisation loop includes its end column, so every 32nd column is normalised twice."""
    out = (pixels(f, w, h) / 255 - MEAN) / STD
    out[:, 32::32] = (out[:, 32::32] - MEAN) / STD
    return planar(out)


@bug("rgb_to_tensor")
def low_half_widened_twice(f, w, h):
    """Both halves of each eight-pixel vector are widened with vget_low, so four pixels are stored twice."""
    return normalise(pixels(f, w, h)[:, np.arange(w) & ~4])


@bug("rgb_rotate")
def mirrored_with_width(f, w, h):
    """The output column is width - 1 - y instead of height - 1 - y."""
    x, y = grid(w, h)
    return scatter(f.size, (x * h + w - 1 - y)[..., None] * 3 + np.arange(3), f)


@bug("rgb_rotate")
def rows_reversed_as_bytes(f, w, h):
    """After the transpose each row is reversed byte by byte, which also reverses the channels."""
    return f.reshape(h, w, 3).transpose(1, 0, 2).reshape(w, -1)[:, ::-1].reshape(w, h, 3)


@bug("rgb_rotate")
def mirror_copies_without_swapping(f, w, h):
    """The in-place mirror after the transpose assigns without a temporary, so the picture becomes symmetric."""
    out = rgb_rotate(f, w, h)
    out[:, h // 2 :] = out[:, : h // 2][:, ::-1]
    return out


@bug("rgb_rotate")
def block_order_not_reversed(f, w, h):
    """Every 8x8 block is turned correctly, but the blocks are placed as for a plain transpose."""
    return rgb_rotate(f, w, h).reshape(w, -1, 8, 3)[:, ::-1].reshape(w, h, 3)


@bug("rgb_rotate")
def tile_reused_without_barrier(f, w, h):
    """The barrier before the shared tile is reloaded is missing, so some warps' rows come from the next tile."""
    image = f.reshape(h, w, 3)
    early = (np.random.default_rng(3).random((h // 2, w // 16)) < 0.1).repeat(2, 0).repeat(16, 1)
    return rgb_rotate(np.where(early[..., None], np.roll(image, -16, 1), image), w, h)


@bug("rgb_rotate")
def padded_tile_read_unpadded(f, w, h):
    """The shared tile is written with a padded stride of 17 pixels but read with a stride of 16."""
    tiles = f.reshape(h // 16, 16, w // 16, 16, 3).transpose(0, 2, 1, 3, 4)
    padded = np.pad(tiles, [(0, 0), (0, 0), (0, 0), (0, 1), (0, 0)]).reshape(h // 16, w // 16, -1)
    return rgb_rotate(padded[..., :768].reshape(tiles.shape).transpose(0, 2, 1, 3, 4), w, h)
