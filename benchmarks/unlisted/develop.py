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
def chroma_row_precedence(f, w, h):
    """The chroma row offset is y * width / 2 instead of (y / 2) * width, so odd rows start half a row late."""
    x, y = grid(w, h)
    at = w * h + y * w // 2 + (x & ~1)
    return rgb(nv12(f, w, h)[0], read(f, at), read(f, at + 1))


@bug("nv12_to_rgb")
def chroma_column_not_even(f, w, h):
    """The chroma pair is read at x instead of x & ~1, so odd columns take V and the next U."""
    x, y = grid(w, h)
    at = w * h + y // 2 * w + x
    return rgb(nv12(f, w, h)[0], read(f, at), read(f, at + 1))


@bug("nv12_to_rgb")
def luma_product_wraps_in_int16(f, w, h):
    """The product 298 * (Y - 16) is held in a signed 16-bit lane and wraps for bright pixels."""
    y, u, v = nv12(f, w, h)
    return u8((298 * (y - 16)).astype(np.int16)[..., None] / 256 + mix(0 * y + 16, u, v))


@bug("nv12_to_rgb")
def green_reuses_red(f, w, h):
    """Red is accumulated into the luma variable, from which green is then computed."""
    y, u, v = nv12(f, w, h)
    out = mix(y, u, v)
    out[..., 1] += DECODE[0, 2] * (v - 128)
    return u8(out)


@bug("nv12_to_rgb")
def quad_reuses_top_luma(f, w, h):
    """The bottom right pixel of every 2x2 quad is computed from the luma of the top right pixel."""
    y, u, v = nv12(f, w, h)
    y[1::2, 1::2] = y[::2, 1::2]
    return rgb(y, u, v)


@bug("nv12_to_rgb")
def shared_chroma_without_barrier(f, w, h):
    """A barrier is missing, so in some 16x16 blocks the last four rows read zeros for the shared chroma."""
    x, y = grid(w, h)
    early = (np.random.default_rng(1).random((h // 16, w // 16)) < 0.2)[y // 16, x // 16] & (y % 16 >= 12)
    luma, u, v = nv12(f, w, h)
    return rgb(luma, u * ~early, v * ~early)


@bug("i420_to_bgra")
def alpha_shifted_onto_red(f, w, h):
    """Alpha is packed with a shift of 16 instead of 24, which saturates red and leaves alpha zero."""
    out = i420_to_bgra(f, w, h)
    out[..., 2:] = 255, 0
    return out


@bug("i420_to_bgra")
def chroma_advances_after_even_rows(f, w, h):
    """The chroma pointers advance after even rows instead of odd rows."""
    x, y = grid(w, h)
    at = w * h + (y + 1) // 2 * (w // 2) + x // 2
    return bgra(rgb(i420(f, w, h)[0], read(f, at), read(f, at + w * h // 4)))


@bug("i420_to_bgra")
def v_plane_offset_from_chroma_size(f, w, h):
    """The V plane is placed a quarter of the chroma size after U, because the size is divided by four twice."""
    x, y = grid(w, h)
    luma, u, _ = i420(f, w, h)
    return bgra(rgb(luma, u, read(f, w * h + w * h // 16 + y // 2 * (w // 2) + x // 2)))


@bug("i420_to_bgra")
def chroma_difference_saturates(f, w, h):
    """The 128 is taken from chroma with an unsigned saturating subtraction, so negative chroma is lost."""
    y, u, v = i420(f, w, h)
    return bgra(rgb(y, np.maximum(u, 128), np.maximum(v, 128)))


@bug("i420_to_bgra")
def avx_lanes_not_permuted(f, w, h):
    """The lane permute after an AVX2 unpack is missing, so the middle quarters of every 16 pixels are exchanged."""
    return i420_to_bgra(f, w, h).reshape(-1, 4, 16)[:, [0, 2, 1, 3]].reshape(h, w, 4)


@bug("yuyv_to_rgb")
def lumas_of_pair_exchanged(f, w, h):
    """The two luma samples of every macropixel are used in the wrong order."""
    y, u, v = yuyv(f, w, h)
    return rgb(y[:, np.arange(w) ^ 1], u, v)


@bug("yuyv_to_rgb")
def loop_counts_pixels_as_bytes(f, w, h):
    """The loop over input bytes stops at width * height, so only the top half is converted."""
    return keep(yuyv_to_rgb(f, w, h), grid(w, h)[1] < h // 2)


@bug("yuyv_to_rgb")
def v_used_before_it_is_read(f, w, h):
    """The first pixel of each pair is emitted before its V is read, so it uses the V of the previous pair."""
    y, u, v = yuyv(f, w, h)
    return rgb(y, u, np.append(128, v.ravel()[:-1]).reshape(h, w))


@bug("yuyv_to_rgb")
def green_terms_bracketed(f, w, h):
    """Green is written as Y - (a * U - b * V), which gives the V term the wrong sign."""
    return u8(mix(*yuyv(f, w, h), DECODE * [[1, 1, 1], [1, 1, -1], [1, 1, 1]]))


@bug("p010_to_rgb")
def ten_bits_cast_to_byte(f, w, h):
    """Samples are shifted right by six and then cast to a byte, which drops their two highest bits."""
    return nv12_to_rgb((words(f) >> 6).astype(np.uint8), w, h)


@bug("p010_to_rgb")
def black_level_not_scaled(f, w, h):
    """The black level taken from 10-bit luma is 16 instead of 64."""
    y, u, v = p010(f, w, h)
    return rgb(y + 12, u, v)


@bug("p010_to_rgb")
def chroma_offset_in_samples(f, w, h):
    """The chroma plane offset of width * height samples is added to a byte pointer, and lands inside luma."""
    data = words(f)
    return rgb(*(p / 256 for p in nv12(np.append(data[: w * h], data[w * h // 2 : w * h]), w, h)))


@bug("p010_to_rgb")
def words_read_as_signed(f, w, h):
    """The samples are read as signed shorts, so the upper half of the range becomes negative."""
    return rgb(*(p / 256 for p in nv12(words(f).astype(np.int16), w, h)))


@bug("rgb_to_nv12")
def chroma_sum_misses_one_pixel(f, w, h):
    """Only three pixels of each quad are added to the chroma sum, which is still divided by four."""
    y, u, v = yuv(pixels(f, w, h))
    u[1::2, 1::2] = v[1::2, 1::2] = 0
    return join_nv12(y, down(u), down(v))


@bug("rgb_to_nv12")
def chroma_store_not_doubled(f, w, h):
    """Chroma pairs are stored at x / 2 within the row, so they overlap and fill only its left half."""
    luma, u, v = yuv420(pixels(f, w, h))
    x, y = grid(w // 2, h // 2)
    return join(luma, scatter(w * h // 2, np.dstack([y * w + x, y * w + x + 1]), np.dstack([u, v])))


@bug("rgb_to_nv12")
def luma_offset_joins_shift(f, w, h):
    """Luma is written as sum >> 8 + 16, which shifts by 24 and gives zero."""
    image = pixels(f, w, h)
    return join_nv12(image @ [66, 129, 25] + 128 >> 8 + 16, *yuv420(image)[1:])


@bug("rgb_to_nv12")
def negative_chroma_cast_unsigned(f, w, h):
    """Chroma is converted to unsigned with saturation before 128 is added."""
    y, u, v = yuv420(pixels(f, w, h))
    return join_nv12(y, np.maximum(u, 128), np.maximum(v, 128))


@bug("bgr_to_i420")
def quad_sum_in_a_byte(f, w, h):
    """The four pixels of each quad are summed in a byte, which wraps before the division for chroma."""
    image = pixels(f, w, h)[..., ::-1]
    return join(yuv(image)[0], *yuv(down(image) * 4 % 256 // 4)[1:])


@bug("bgr_to_i420")
def chroma_accumulator_not_reset(f, w, h):
    """The signed chroma accumulators keep the previous quad's average instead of restarting at zero."""
    y, u, v = yuv420(pixels(f, w, h)[..., ::-1])
    for plane in u, v:
        for x in range(1, w // 2):
            plane[:, x] += (plane[:, x - 1] - 128) / 4
    return join(y, u, v)


@bug("bgr_to_i420")
def chroma_source_not_doubled(f, w, h):
    """The chroma pass reads the source at its own half-size coordinates, and so sees only the top left quarter."""
    y, u, v = yuv(pixels(f, w, h)[..., ::-1])
    return join(y, u[: h // 2, : w // 2], v[: h // 2, : w // 2])


@bug("bgr_to_i420")
def v_coefficient_typo(f, w, h):
    """The blue weight of V is typed as -0.71 instead of -0.071."""
    matrix = ENCODE.copy()
    matrix[2, 2] = -0.71
    return join(*yuv420(pixels(f, w, h)[..., ::-1], matrix))


@bug("nv12_to_i420")
def deinterleave_in_place(f, w, h):
    """Chroma is split in place, U first, so the first half of V is read from bytes that U has overwritten."""
    chroma = f[w * h :].copy()
    chroma[: w * h // 4] = f[w * h :: 2]
    return join(f[: w * h], f[w * h :: 2], chroma[1::2])


@bug("nv12_to_i420")
def source_advances_half_a_vector(f, w, h):
    """The loop loads 32 interleaved chroma bytes at a time but advances the source by only 16."""
    i = np.arange(w * h // 4)
    at = w * h + i // 16 * 16 + i % 16 * 2
    return join(f[: w * h], f[at], f[at + 1])


@bug("nv12_to_i420")
def last_vector_of_row_skipped(f, w, h):
    """The chroma loop tests x + 8 < width instead of x + 8 <= width, and skips the last vector of each row."""
    out = nv12_to_i420(f, w, h)
    out[w * h :].reshape(h, w // 2)[:, -8:] = 0
    return out


@bug("rgb_to_gray")
def pixel_index_not_tripled(f, w, h):
    """The source index is y * width * 3 + x, without the factor of three on x."""
    x, y = grid(w, h)
    return u8(read3(f, y * w * 3 + x) @ LUMA)


@bug("rgb_to_gray")
def weighted_sum_divided_by_three(f, w, h):
    """The weighted sum is still divided by three, as it was when it was a plain average."""
    return u8(pixels(f, w, h) @ LUMA / 3)


@bug("rgb_to_gray")
def channels_read_as_signed_char(f, w, h):
    """The channels are read as signed char, so values above 127 count as negative."""
    return np.rint(pixels(f.view(np.int8), w, h) @ LUMA).astype(int).astype(np.uint8)


@bug("rgb_to_gray")
def row_uses_wrong_block_dimension(f, w, h):
    """With 16x8 blocks the row is blockIdx.y * blockDim.x + threadIdx.y, which skips every other band of rows."""
    return rgb_to_gray(f, w, h) * (grid(w, h)[1] % 16 < 8)


@bug("rgb_resize")
def fractions_exchanged(f, w, h):
    """The horizontal and vertical interpolation fractions are exchanged."""
    a, b, c, d, fx, fy = taps(pixels(f, w, h), *resize_at(w, h))
    return u8(blend(a, b, c, d, fy, fx))


@bug("rgb_resize")
def last_weight_copied(f, w, h):
    """The bottom right neighbour gets the weight of the bottom left one, so the weights do not add up to one."""
    a, b, c, d, fx, fy = taps(pixels(f, w, h), *resize_at(w, h))
    return u8((a * (1 - fx) + b * fx) * (1 - fy) + (c + d) * (1 - fx) * fy)


@bug("rgb_resize")
def step_has_four_fraction_bits(f, w, h):
    """The source step is truncated to four fractional bits, so the position drifts across the picture."""
    x, y = grid(OUT_W, OUT_H)
    sx, sy = (x + 0.5) * (w * 16 // OUT_W) / 16, (y + 0.5) * (h * 16 // OUT_H) / 16
    return sample(pixels(f, w, h), sx - 0.5, sy - 0.5)


@bug("rgb_resize")
def right_neighbour_is_next_byte(f, w, h):
    """The right neighbours are read one byte further on instead of one pixel, which mixes the channels."""
    a, b, c, d, fx, fy = taps(pixels(f, w, h), *resize_at(w, h))
    return u8(blend(a, np.dstack([a[..., 1:], b[..., 0]]), c, np.dstack([c[..., 1:], d[..., 0]]), fx, fy))


@bug("rgb_resize")
def row_clamped_to_output_height(f, w, h):
    """The source row is clamped to the height of the output instead of that of the source."""
    return sample(pixels(f, w, h)[:OUT_H], *resize_at(w, h))


@bug("rgb_warp")
def inverse_only_negates_translation(f, w, h):
    """The inverse translation is just negated instead of also being passed through the inverse matrix."""
    return sample(pixels(f, w, h), *warp_at(w, h, np.c_[INVERSE[:, :2], -WARP[:, 2]]), black=True)


@bug("rgb_warp")
def x_overwritten_before_y(f, w, h):
    """The x coordinate is transformed in place and its new value is used to transform y."""
    sx = warp_at(w, h)[0]
    sy = INVERSE[1, 0] * sx + INVERSE[1, 1] * grid(w, h)[1] + INVERSE[1, 2]
    return sample(pixels(f, w, h), sx, sy, black=True)


@bug("rgb_warp")
def bounds_checked_on_flat_index(f, w, h):
    """Only the flat source index is checked, so positions beyond the sides wrap into the neighbouring row."""
    sx, sy = warp_at(w, h)
    x0, y0 = np.floor(sx).astype(int), np.floor(sy).astype(int)
    at = [y0 * w + x0 + step for step in (0, 1, w, w + 1)]
    found = [keep(read3(f, 3 * i), (i >= 0) & (i < w * h)) for i in at]
    return u8(blend(*found, (sx - x0)[..., None], (sy - y0)[..., None]))


@bug("rgb_warp")
def rounded_base_with_floor_fraction(f, w, h):
    """The base pixel is rounded to nearest while the fractions are still measured from the floor."""
    sx, sy = warp_at(w, h)
    return sample(pixels(f, w, h), np.rint(sx) + sx % 1, np.rint(sy) + sy % 1, black=True)


@bug("rgb_to_tensor")
def only_mean_divided_by_std(f, w, h):
    """Brackets are missing, so the result is v / 255 - mean / std."""
    return planar(pixels(f, w, h) / 255 - MEAN / STD)


@bug("rgb_to_tensor")
def statistics_indexed_by_output_offset(f, w, h):
    """The mean and deviation are chosen by the planar output index modulo three instead of by the channel."""
    c = np.arange(f.size).reshape(3, h, w) % 3
    return ((planar(pixels(f, w, h)) / 255 - MEAN[c]) / STD[c]).astype(np.float32)


@bug("rgb_to_tensor")
def copy_size_lacks_sizeof(f, w, h):
    """The copy back to the host omits sizeof(float), so only the first quarter of the tensor arrives."""
    out = rgb_to_tensor(f, w, h)
    out.reshape(-1)[f.size // 4 :] = 0
    return out


@bug("rgb_to_tensor")
def table_index_is_signed(f, w, h):
    """The normalisation table is indexed with a signed char, so values above 127 read before its start."""
    table = ((np.arange(256)[:, None] / 255 - MEAN) / STD).T
    return planar(np.take(table, pixels(f.view(np.int8), w, h) + np.array([0, 256, 512]), mode="clip"))


@bug("rgb_rotate")
def tiles_moved_but_not_turned(f, w, h):
    """Each 16x16 tile is moved to its rotated place, but its contents are copied without being turned."""
    tiles = f.reshape(h // 16, 16, w // 16, 16, 3)
    return tiles[::-1].transpose(2, 1, 0, 3, 4).reshape(w, h, 3)


@bug("rgb_rotate")
def mirrored_column_lacks_minus_one(f, w, h):
    """The output column is height - y instead of height - 1 - y."""
    x, y = grid(w, h)
    return scatter(f.size, (x * h + h - y)[..., None] * 3 + np.arange(3), f)


@bug("rgb_rotate")
def grid_sized_for_source(f, w, h):
    """The grid covers the source's width and height while the threads index the output."""
    x, y = grid(h, w)
    return keep(rgb_rotate(f, w, h), (x < w) & (y < h))
