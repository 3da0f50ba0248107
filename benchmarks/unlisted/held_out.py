"""Faulty converters, each with one ordinary mistake. The diagnosis was not tuned on them."""

import numpy as np

from benchmarks.unlisted.converters import (
    DECODE,
    ENCODE,
    INVERSE,
    LUMA,
    MEAN,
    OUT_H,
    OUT_W,
    STD,
    WARP,
    bgr_to_i420,
    bgra,
    blend,
    bug,
    down,
    grid,
    i420,
    i420_to_bgra,
    join,
    join_nv12,
    keep,
    mix,
    normalise,
    nv12,
    nv12_to_i420,
    nv12_to_rgb,
    p010,
    p010_to_rgb,
    pixels,
    planar,
    read,
    read3,
    resize_at,
    rgb,
    rgb_rotate,
    rgb_to_gray,
    rgb_to_tensor,
    sample,
    scatter,
    taps,
    u8,
    warp_at,
    words,
    yuv,
    yuv420,
    yuyv,
    yuyv_to_rgb,
)


def _encoder(kr, kb, luma_range=219, chroma_range=224):
    """Return the RGB to YUV matrix for a pair of luma weights and a pair of ranges."""
    luma = np.array([kr, 1 - kr - kb, kb])
    u, v = ([0, 0, 1] - luma) / (2 - 2 * kb), ([1, 0, 0] - luma) / (2 - 2 * kr)
    return np.array([luma * luma_range, u * chroma_range, v * chroma_range]) / 255


def _align(value, step):
    """Round up to a multiple of a step."""
    return -(-value // step) * step


def _signed(values, bits=8):
    """Wrap integers as a signed type of that many bits would."""
    half = 1 << (bits - 1)
    return (values + half) % (2 * half) - half


def _nv12_at(f, luma, chroma):
    """Convert to RGB from the flat indices of Y and of U, with V following U."""
    return rgb(read(f, luma), read(f, chroma), read(f, chroma + 1))


def _yuyv_at(f, x, pair):
    """Convert to RGB from the column of each pixel and the flat index of its four-byte group."""
    return rgb(read(f, pair + x % 2 * 2), read(f, pair + 1), read(f, pair + 3))


# nv12_to_rgb


@bug("nv12_to_rgb")
def chroma_column_not_made_even(f, w, h):
    """The chroma pair is read at column x instead of x & ~1, so odd pixels get V as U and the next U as V."""
    x, y = grid(w, h)
    return _nv12_at(f, y * w + x, w * h + y // 2 * w + x)


@bug("nv12_to_rgb")
def chroma_offset_from_coded_height(f, w, h):
    """The chroma plane is taken to start after a height rounded up to 64 rows, although the frame is not padded."""
    x, y = grid(w, h)
    return _nv12_at(f, y * w + x, w * _align(h, 64) + y // 2 * w + (x & ~1))


@bug("nv12_to_rgb")
def chroma_row_halved_after_multiplying(f, w, h):
    """The chroma row offset is y * w / 2 instead of (y / 2) * w, so odd rows read half a row further on."""
    x, y = grid(w, h)
    return _nv12_at(f, y * w + x, w * h + y * w // 2 + (x & ~1))


@bug("nv12_to_rgb")
def decoded_with_bt2020(f, w, h):
    """The BT.2020 matrix is used on a BT.601 frame."""
    return u8(mix(*nv12(f, w, h), np.linalg.inv(_encoder(0.2627, 0.0593))))


@bug("nv12_to_rgb")
def green_v_term_added(f, w, h):
    """The V term of green is added instead of subtracted."""
    matrix = DECODE.copy()
    matrix[1, 2] *= -1
    return u8(mix(*nv12(f, w, h), matrix))


@bug("nv12_to_rgb")
def shader_matrix_column_major(f, w, h):
    """The colour matrix is written row by row into a column-major mat3, so its transpose is applied."""
    return u8(mix(*nv12(f, w, h), DECODE.T))


@bug("nv12_to_rgb")
def chroma_centred_with_saturating_subtract(f, w, h):
    """128 is taken from the chroma with an unsigned saturating subtraction, so negative chroma becomes zero."""
    y, u, v = nv12(f, w, h)
    return rgb(y, np.maximum(u, 128), np.maximum(v, 128))


@bug("nv12_to_rgb")
def fixed_point_sum_in_16_bits(f, w, h):
    """The 298, 409, 100, 208, 516 fixed-point sums are held in signed 16-bit lanes, where they overflow."""
    matrix = np.array([[298, 0, 409], [298, -100, -208], [298, 516, 0]])
    return u8(_signed(mix(*nv12(f, w, h), matrix) + 128, 16) >> 8)


@bug("nv12_to_rgb")
def luma_gain_left_out(f, w, h):
    """16 is subtracted from luma but the result is not multiplied by 1.164."""
    matrix = DECODE.copy()
    matrix[:, 0] = 1
    return u8(mix(*nv12(f, w, h), matrix))


@bug("nv12_to_rgb")
def quad_reuses_top_right_luma(f, w, h):
    """In a kernel that handles a 2x2 block, a pasted line gives the bottom right pixel the top right luma."""
    y, u, v = nv12(f, w, h)
    y[1::2, 1::2] = y[::2, 1::2]
    return rgb(y, u, v)


@bug("nv12_to_rgb")
def upload_omits_chroma(f, w, h):
    """Only width * height bytes are copied to the device, so the chroma plane is all zeros."""
    return nv12_to_rgb(np.where(np.arange(f.size) < w * h, f, 0), w, h)


@bug("nv12_to_rgb")
def grid_width_rounded_down(f, w, h):
    """The number of 64-wide blocks is found by plain integer division, so the last columns are never written."""
    x, _ = grid(w, h)
    return keep(nv12_to_rgb(f, w, h), x < w // 64 * 64)


@bug("nv12_to_rgb")
def chroma_texture_coordinate_halved(f, w, h):
    """The normalised coordinate is halved for the chroma texture, so its top left quarter covers the whole frame."""
    x, y = grid(w, h)
    return _nv12_at(f, y * w + x, w * h + y // 4 * w + x // 4 * 2)


@bug("nv12_to_rgb")
def avx2_pack_without_permute(f, w, h):
    """The AVX2 pack works within 128-bit lanes and is not permuted, so the middle 8-pixel runs of each 32 swap."""
    image = nv12_to_rgb(f, w, h)
    end = w // 32 * 32
    image[:, :end] = image[:, :end].reshape(h, -1, 4, 8, 3)[:, :, [0, 2, 1, 3]].reshape(h, end, 3)
    return image


@bug("nv12_to_rgb")
def output_rows_padded_to_64_bytes(f, w, h):
    """Output rows are written at a pitch rounded up to 64 bytes, but the host reads them as tightly packed."""
    x, y = grid(3 * w, h)
    return scatter(3 * w * h, y * _align(3 * w, 64) + x, nv12_to_rgb(f, w, h))


@bug("nv12_to_rgb")
def clamp_lacks_lower_bound(f, w, h):
    """The results are limited to 255 but not to 0, so negative values wrap round to bright ones."""
    return (np.minimum(np.floor(mix(*nv12(f, w, h)) + 0.5), 255).astype(int) & 255).astype(np.uint8)


# i420_to_bgra


@bug("i420_to_bgra")
def planes_in_yv12_order(f, w, h):
    """The frame is read as YV12, with the V plane before the U plane."""
    y, u, v = i420(f, w, h)
    return bgra(rgb(y, v, u))


@bug("i420_to_bgra")
def chroma_planes_use_luma_stride(f, w, h):
    """The U and V planes are indexed with the luma stride instead of half of it."""
    x, y = grid(w, h)
    at = w * h + y // 2 * w + x // 2
    return bgra(rgb(read(f, y * w + x), read(f, at), read(f, at + w * h // 4)))


@bug("i420_to_bgra")
def v_pointer_same_as_u(f, w, h):
    """The V pointer is given the same offset as the U pointer, so U is used for both."""
    y, u, _ = i420(f, w, h)
    return bgra(rgb(y, u, u))


@bug("i420_to_bgra")
def alpha_set_to_one(f, w, h):
    """Alpha is stored as 1, as in a float shader, instead of 255."""
    image = i420_to_bgra(f, w, h)
    image[..., 3] = 1
    return image


@bug("i420_to_bgra")
def word_packed_for_big_endian(f, w, h):
    """The pixel is packed as B << 24 | G << 16 | R << 8 | A, which a little-endian store lays out as ARGB."""
    return i420_to_bgra(f, w, h)[..., ::-1].copy()


@bug("i420_to_bgra")
def packed_without_clamping(f, w, h):
    """Unclamped integers are shifted and ORed into one word, so values out of range spill into the other channels."""
    r, g, b = np.moveaxis(np.floor(mix(*i420(f, w, h)) + 0.5).astype(np.int64), -1, 0)
    word = 255 << 24 | r << 16 | g << 8 | b
    return np.dstack([word >> shift & 255 for shift in (0, 8, 16, 24)]).astype(np.uint8)


@bug("i420_to_bgra")
def download_sized_for_three_channels(f, w, h):
    """Only width * height * 3 bytes are copied back, so the last quarter of the image is missing."""
    out = i420_to_bgra(f, w, h).ravel()
    out[3 * w * h :] = 0
    return out


@bug("i420_to_bgra")
def analogue_yuv_coefficients(f, w, h):
    """The chroma coefficients are the analogue YUV ones, 1.140, 0.395, 0.581 and 2.032, instead of those of YCbCr."""
    matrix = DECODE.copy()
    matrix[:, 1:] = [[0, 1.140], [-0.395, -0.581], [2.032, 0]]
    return bgra(u8(mix(*i420(f, w, h), matrix)))


@bug("i420_to_bgra")
def chroma_rows_advance_too_early(f, w, h):
    """The chroma pointers move on after even rows instead of odd rows, so odd rows use the next chroma row."""
    x, y = grid(w, h)
    at = w * h + (y + 1) // 2 * (w // 2) + x // 2
    return bgra(rgb(read(f, y * w + x), read(f, at), read(f, at + w * h // 4)))


@bug("i420_to_bgra")
def samples_read_as_signed_char(f, w, h):
    """The frame is read through a signed char pointer, so samples of 128 and above turn negative."""
    return bgra(rgb(*(_signed(plane) for plane in i420(f, w, h))))


@bug("i420_to_bgra")
def drawn_into_srgb_target(f, w, h):
    """The shader writes to an sRGB render target, so colours that are already gamma encoded are encoded again."""
    c = np.clip(mix(*i420(f, w, h)) / 255, 0, 1)
    return bgra(u8(255 * np.where(c <= 0.0031308, 12.92 * c, 1.055 * c ** (1 / 2.4) - 0.055)))


# yuyv_to_rgb


@bug("yuyv_to_rgb")
def read_as_uyvy(f, w, h):
    """The bytes of each group are taken as U, Y, V, Y instead of Y, U, Y, V."""
    return yuyv_to_rgb(f.reshape(-1, 2)[:, ::-1].ravel(), w, h)


@bug("yuyv_to_rgb")
def luma_pair_exchanged(f, w, h):
    """The two luma samples of each group are given to the wrong pixels of the pair."""
    x, y = grid(w, h)
    return _yuyv_at(f, x ^ 1, y * 2 * w + x // 2 * 4)


@bug("yuyv_to_rgb")
def input_stride_in_pixels(f, w, h):
    """The input row stride is the width in pixels instead of twice as many bytes."""
    x, y = grid(w, h)
    return _yuyv_at(f, x, y * w + x // 2 * 4)


@bug("yuyv_to_rgb")
def v_left_over_from_previous_pair(f, w, h):
    """The loop updates U or V as it meets them, so the first pixel of a pair uses the V of the pair before."""
    y, u, v = yuyv(f, w, h)
    return rgb(y, u, np.append(128, v.ravel()[:-1]).reshape(h, w))


@bug("yuyv_to_rgb")
def pair_count_halved_twice(f, w, h):
    """The host passes the width in pairs and the kernel halves it again in its guard, leaving the right half black."""
    x, _ = grid(w, h)
    return keep(yuyv_to_rgb(f, w, h), x // 2 < w // 4)


@bug("yuyv_to_rgb")
def second_pixel_stored_as_bgr(f, w, h):
    """The second pixel of each pair is stored as B, G, R while the first is stored as R, G, B."""
    image = yuyv_to_rgb(f, w, h)
    image[:, 1::2] = image[:, 1::2, ::-1].copy()
    return image


@bug("yuyv_to_rgb")
def decoded_with_jpeg_formula(f, w, h):
    """The full-range JPEG formula is used on limited-range samples."""
    y, u, v = yuyv(f, w, h)
    return u8(mix(y + 16, u, v, np.linalg.inv(_encoder(0.299, 0.114, 255, 255))))


@bug("yuyv_to_rgb")
def green_coefficients_exchanged(f, w, h):
    """The U and V coefficients of green are exchanged."""
    matrix = DECODE.copy()
    matrix[1, 1:] = DECODE[1, 2], DECODE[1, 1]
    return u8(mix(*yuyv(f, w, h), matrix))


@bug("yuyv_to_rgb")
def opencl_uchar3_takes_four_bytes(f, w, h):
    """Pixels are stored through an OpenCL uchar3 pointer, whose elements take four bytes instead of three."""
    return np.pad(yuyv_to_rgb(f, w, h), ((0, 0), (0, 0), (0, 1))).ravel()[: 3 * w * h]


@bug("yuyv_to_rgb")
def coefficients_declared_as_int(f, w, h):
    """The coefficients are declared as int, so they are cut to 1, 1, 0, 0 and 2."""
    return u8(mix(*yuyv(f, w, h), np.trunc(DECODE)))


# p010_to_rgb


@bug("p010_to_rgb")
def low_ten_bits_masked(f, w, h):
    """The sample is taken from the low ten bits of each word instead of the high ten."""
    return rgb(*(plane / 4 for plane in nv12(words(f) & 1023, w, h)))


@bug("p010_to_rgb")
def words_read_big_endian(f, w, h):
    """The two bytes of each word are put together in big-endian order."""
    return p010_to_rgb(f.reshape(-1, 2)[:, ::-1].ravel(), w, h)


@bug("p010_to_rgb")
def byte_pitch_on_word_pointer(f, w, h):
    """The pitch in bytes is used to index the 16-bit pointer of each plane, so every row steps over two."""
    x, y = grid(w, h)
    return _nv12_at(words(f) >> 8, y * 2 * w + x, w * h + y // 2 * 2 * w + (x & ~1))


@bug("p010_to_rgb")
def chroma_offset_counts_one_byte_per_sample(f, w, h):
    """The chroma plane is taken to start width * height bytes in, which is half way through the luma plane."""
    x, y = grid(w, h)
    data = words(f) >> 6
    at = w * h // 2 + y // 2 * w + (x & ~1)
    return rgb(read(data, y * w + x) / 4, read(data, at) / 4, read(data, at + 1) / 4)


@bug("p010_to_rgb")
def black_level_not_scaled_to_ten_bits(f, w, h):
    """16 is subtracted from the 10-bit luma instead of 64."""
    y, u, v = p010(f, w, h)
    return rgb(y + 12, u, v)


@bug("p010_to_rgb")
def ten_bit_result_saturated_to_byte(f, w, h):
    """The 10-bit RGB result is clamped to a byte without first being divided by four."""
    return u8(4 * mix(*p010(f, w, h)))


@bug("p010_to_rgb")
def words_shifted_as_signed(f, w, h):
    """The words are shifted down with an arithmetic shift, so samples of 512 and above turn negative."""
    return rgb(*(plane / 4 for plane in nv12(_signed(words(f), 16) >> 6, w, h)))


@bug("p010_to_rgb")
def low_byte_dropped(f, w, h):
    """Only the high byte of each word is used, so the two lowest bits are cut off before the conversion."""
    return nv12_to_rgb(f[1::2], w, h)


@bug("p010_to_rgb")
def chroma_read_as_separate_planes(f, w, h):
    """The interleaved chroma is read as a U plane followed by a V plane."""
    return rgb(*(plane / 4 for plane in i420(words(f) >> 6, w, h)))


# rgb_to_nv12


@bug("rgb_to_nv12")
def last_thread_of_block_sets_chroma(f, w, h):
    """All four pixels of a block store their own chroma to the same place, and the bottom right one wins."""
    y, u, v = yuv(pixels(f, w, h))
    return join_nv12(y, u[1::2, 1::2], v[1::2, 1::2])


@bug("rgb_to_nv12")
def block_sum_kept_in_a_byte(f, w, h):
    """The four chroma values of a block are summed in an unsigned char, which wraps before the division."""
    y, u, v = yuv(pixels(f, w, h))
    return join_nv12(y, *(4 * down(u8(plane).astype(int)) % 256 // 4 for plane in (u, v)))


@bug("rgb_to_nv12")
def block_sum_halved(f, w, h):
    """The RGB sum of a 2x2 block is shifted right by one instead of two, which doubles the chroma."""
    image = pixels(f, w, h)
    _, u, v = yuv(2 * down(image))
    return join_nv12(yuv(image)[0], u, v)


@bug("rgb_to_nv12")
def chroma_bias_left_out(f, w, h):
    """128 is not added to U and V, which are stored as signed bytes."""
    y, u, v = yuv420(pixels(f, w, h))
    return join_nv12(y, u8(u) ^ 128, u8(v) ^ 128)


@bug("rgb_to_nv12")
def chroma_written_at_half_stride(f, w, h):
    """The interleaved chroma rows are written w / 2 bytes apart, so they overlap and fill only half the plane."""
    luma, u, v = yuv420(pixels(f, w, h))
    x, y = grid(w, h // 2)
    return join(luma, scatter(w * h // 2, y * (w // 2) + x, np.dstack([u, v])))


@bug("rgb_to_nv12")
def chroma_word_has_u_in_high_byte(f, w, h):
    """The chroma pair is stored as the little-endian word U << 8 | V, which gives NV21."""
    y, u, v = yuv420(pixels(f, w, h))
    return join_nv12(y, v, u)


@bug("rgb_to_nv12")
def encoded_with_bt709(f, w, h):
    """The BT.709 matrix is used instead of BT.601."""
    return join_nv12(*yuv420(pixels(f, w, h), _encoder(0.2126, 0.0722)))


@bug("rgb_to_nv12")
def input_stepped_as_rgba(f, w, h):
    """The input is indexed with four bytes per pixel instead of three."""
    x, y = grid(w, h)
    return join_nv12(*yuv420(read3(f, (y * w + x) * 4)))


@bug("rgb_to_nv12")
def chroma_source_position_not_doubled(f, w, h):
    """The chroma kernel reads its block at (x, y) instead of (2x, 2y), so all colour comes from the top left."""
    y, u, v = yuv(pixels(f, w, h))
    cx, cy = grid(w // 2, h // 2)
    return join_nv12(y, *((p[cy, cx] + p[cy, cx + 1] + p[cy + 1, cx] + p[cy + 1, cx + 1]) / 4 for p in (u, v)))


@bug("rgb_to_nv12")
def luma_offset_added_before_shift(f, w, h):
    """The 16 of the fixed-point luma is added before the shift by eight instead of after it, so it is lost."""
    image = pixels(f, w, h)
    _, u, v = yuv420(image)
    return join_nv12((image @ [66, 129, 25] + 128 + 16) >> 8, u, v)


@bug("rgb_to_nv12")
def accumulators_not_reset(f, w, h):
    """The chroma accumulators are divided in place and cleared only per row, so each average leaks into the next."""
    y, u, v = yuv420(pixels(f, w, h))
    chroma = np.dstack([u, v]) - 128
    for x in range(1, w // 2):
        chroma[:, x] += chroma[:, x - 1] / 4
    return join(y, chroma + 128)


# bgr_to_i420


@bug("bgr_to_i420")
def chroma_weights_in_rgb_order(f, w, h):
    """The luma code was adapted to BGR but the chroma code still takes the first byte as red."""
    image = pixels(f, w, h)
    _, u, v = yuv420(image)
    return join(yuv(image[..., ::-1])[0], u, v)


@bug("bgr_to_i420")
def v_plane_placed_as_for_422(f, w, h):
    """The V plane is placed w * h / 2 bytes after the U plane, so it falls outside the buffer and V stays zero."""
    out = bgr_to_i420(f, w, h)
    out[w * h * 5 // 4 :] = 0
    return out


@bug("bgr_to_i420")
def input_taken_as_bottom_up(f, w, h):
    """The input is read from its last row upwards like a Windows bitmap, although it is stored top down."""
    return bgr_to_i420(f.reshape(h, -1)[::-1].ravel(), w, h)


@bug("bgr_to_i420")
def second_row_pointer_lacks_factor_three(f, w, h):
    """The lower row of the chroma average is read w bytes after the upper row instead of 3 * w."""
    x, y = grid(w, h)
    _, u, v = yuv420(read3(f, ((y & ~1) * w + x) * 3 + y % 2 * w)[..., ::-1])
    return join(yuv(pixels(f, w, h)[..., ::-1])[0], u, v)


@bug("bgr_to_i420")
def v_blue_coefficient_lacks_minus(f, w, h):
    """The blue coefficient of V is 0.071 instead of -0.071."""
    matrix = ENCODE.copy()
    matrix[2, 2] *= -1
    return join(*yuv420(pixels(f, w, h)[..., ::-1], matrix))


@bug("bgr_to_i420")
def full_range_weights_with_offset(f, w, h):
    """Luma uses the full-range weights 0.299, 0.587 and 0.114 but still has 16 added."""
    return join(*yuv420(pixels(f, w, h)[..., ::-1], np.vstack([LUMA, ENCODE[1:]])))


@bug("bgr_to_i420")
def chroma_strides_aligned_to_32(f, w, h):
    """The U and V rows are written at a stride rounded up to 32 bytes, although the planes are tightly packed."""
    luma, u, v = yuv420(pixels(f, w, h)[..., ::-1])
    x, y = grid(w // 2, h // 2)
    at = y * _align(w // 2, 32) + x
    return join(luma, scatter(w * h // 2, np.stack([at, at + w * h // 4]), np.stack([u, v])))


@bug("bgr_to_i420")
def floats_truncated_on_store(f, w, h):
    """Y, U and V are cast to bytes without adding 0.5, so they are rounded down."""
    return join(*(np.floor(plane) for plane in yuv420(pixels(f, w, h)[..., ::-1])))


@bug("bgr_to_i420")
def row_pair_loop_stops_early(f, w, h):
    """The loop over pairs of rows runs while y < h - 2, so the last two luma rows and last chroma row are skipped."""
    y, u, v = yuv420(pixels(f, w, h)[..., ::-1])
    y[-2:], u[-1], v[-1] = 0, 0, 0
    return join(y, u, v)


# nv12_to_i420


@bug("nv12_to_i420")
def chroma_copied_without_splitting(f, w, h):
    """The two halves of the chroma plane are copied to U and V with memcpy, so they stay interleaved."""
    return f.copy()


@bug("nv12_to_i420")
def split_in_place(f, w, h):
    """The chroma is split within the same buffer, so the V stores overwrite pairs that have not been read yet."""
    chroma, n = f[w * h :].tolist(), w * h // 4
    for i in range(n):
        chroma[i], chroma[n + i] = chroma[2 * i], chroma[2 * i + 1]
    return join(f[: w * h], np.array(chroma))


@bug("nv12_to_i420")
def pair_index_not_doubled(f, w, h):
    """U and V are read at i and i + 1 instead of 2 * i and 2 * i + 1."""
    at = w * h + np.arange(w * h // 4)
    return join(f[: w * h], f[at], f[at + 1])


@bug("nv12_to_i420")
def chroma_packed_with_signed_saturation(f, w, h):
    """The split chroma is narrowed with the signed pack instead of the unsigned one, so it is capped at 127."""
    out = nv12_to_i420(f, w, h)
    out[w * h :] = np.minimum(out[w * h :], 127)
    return out


@bug("nv12_to_i420")
def vector_loop_has_no_tail(f, w, h):
    """Each chroma row is split 32 pairs at a time and the pairs that are left over are never handled."""
    out = nv12_to_i420(f, w, h)
    out[w * h :].reshape(h, w // 2)[:, w // 2 // 32 * 32 :] = 0
    return out


# rgb_to_gray


@bug("rgb_to_gray")
def blue_weight_mistyped(f, w, h):
    """The blue weight is typed as 0.144 instead of 0.114."""
    return u8(pixels(f, w, h) @ [0.299, 0.587, 0.144])


@bug("rgb_to_gray")
def each_term_shifted_separately(f, w, h):
    """Each fixed-point product is shifted down before the sum, so three fractions are lost."""
    return u8((pixels(f, w, h) * [77, 150, 29] >> 8).sum(-1))


@bug("rgb_to_gray")
def pixel_index_not_tripled(f, w, h):
    """The colour is read at the index of the gray pixel instead of three times that index."""
    x, y = grid(w, h)
    return u8(read3(f, y * w + x) @ LUMA)


@bug("rgb_to_gray")
def grid_dimensions_exchanged(f, w, h):
    """The launch grid is sized as rows by columns, so only a square at the left of the image is converted."""
    x, y = grid(w, h)
    return rgb_to_gray(f, w, h) * ((x < _align(h, 16)) & (y < _align(w, 16)))


@bug("rgb_to_gray")
def interleaved_input_read_as_planes(f, w, h):
    """The interleaved input is read as three whole planes of red, green and blue."""
    return u8(LUMA @ f.reshape(3, w * h))


# rgb_resize


@bug("rgb_resize")
def half_pixel_not_taken_off(f, w, h):
    """The source position is (x + 0.5) * scale, without the 0.5 that should then be subtracted."""
    sx, sy = resize_at(w, h)
    return sample(pixels(f, w, h), sx + 0.5, sy + 0.5)


@bug("rgb_resize")
def scale_from_integer_division(f, w, h):
    """The scale factors are found by dividing the integer sizes, so their fractions are lost."""
    x, y = grid(OUT_W, OUT_H)
    return sample(pixels(f, w, h), (x + 0.5) * (w // OUT_W) - 0.5, (y + 0.5) * (h // OUT_H) - 0.5)


@bug("rgb_resize")
def off_diagonal_neighbours_exchanged(f, w, h):
    """The top right and bottom left neighbours are given each other's weights."""
    a, b, c, d, fx, fy = taps(pixels(f, w, h), *resize_at(w, h))
    return u8(blend(a, c, b, d, fx, fy))


@bug("rgb_resize")
def right_neighbour_one_byte_on(f, w, h):
    """The right-hand neighbours are read one byte further on instead of one pixel, which mixes the channels."""
    sx, sy = resize_at(w, h)
    at = (np.floor(sy).astype(int) * w + np.floor(sx).astype(int)) * 3
    found = (read3(f, at + step) for step in (0, 1, 3 * w, 3 * w + 1))
    return u8(blend(*found, (sx % 1)[..., None], (sy % 1)[..., None]))


@bug("rgb_resize")
def clamped_to_output_size(f, w, h):
    """The source position is clamped to the size of the output instead of the size of the input."""
    sx, sy = resize_at(w, h)
    return sample(pixels(f, w, h), sx.clip(0, OUT_W - 1), sy.clip(0, OUT_H - 1))


@bug("rgb_resize")
def step_kept_with_four_fraction_bits(f, w, h):
    """The source step is held in fixed point with only four fraction bits, so the position drifts across the image."""
    x, y = grid(OUT_W, OUT_H)
    return sample(pixels(f, w, h), (x + 0.5) * (16 * w // OUT_W) / 16 - 0.5, (y + 0.5) * (16 * h // OUT_H) / 16 - 0.5)


@bug("rgb_resize")
def output_indexed_with_input_width(f, w, h):
    """The output rows are addressed with the width of the input."""
    x, y = grid(3 * OUT_W, OUT_H)
    return scatter(3 * OUT_W * OUT_H, y * 3 * w + x, sample(pixels(f, w, h), *resize_at(w, h)))


# rgb_warp


@bug("rgb_warp")
def inverse_translation_only_negated(f, w, h):
    """The translation of the inverse is the negated translation, not multiplied by the inverted 2x2 part."""
    return sample(pixels(f, w, h), *warp_at(w, h, np.column_stack([INVERSE[:, :2], -WARP[:, 2]])), black=True)


@bug("rgb_warp")
def inverse_not_divided_by_determinant(f, w, h):
    """The matrix is inverted without dividing by its determinant."""
    return sample(pixels(f, w, h), *warp_at(w, h, INVERSE * np.linalg.det(WARP[:, :2])), black=True)


@bug("rgb_warp")
def new_x_used_to_compute_y(f, w, h):
    """The variable x is overwritten with the source column before it is used to compute the source row."""
    _, y = grid(w, h)
    sx, _ = warp_at(w, h)
    return sample(pixels(f, w, h), sx, INVERSE[1, 0] * sx + INVERSE[1, 1] * y + INVERSE[1, 2], black=True)


@bug("rgb_warp")
def pixels_pushed_forwards(f, w, h):
    """Each source pixel is stored at its nearest warped position, instead of each output pixel being sampled."""
    x, y = (np.floor(at + 0.5).astype(int) for at in warp_at(w, h, WARP))
    inside = (x >= 0) & (x < w) & (y >= 0) & (y < h)
    return scatter(f.size, ((y * w + x) * 3)[inside][:, None] + np.arange(3), f.reshape(h, w, 3)[inside])


@bug("rgb_warp")
def cast_used_instead_of_floor(f, w, h):
    """The source position is cast to int instead of floored, so positions between -1 and 0 get negative weights."""
    sx, sy = warp_at(w, h)
    x0, y0 = np.trunc(sx), np.trunc(sy)
    found = taps(pixels(f, w, h), x0, y0, black=True)[:4]
    return u8(blend(*found, (sx - x0)[..., None], (sy - y0)[..., None]))


@bug("rgb_warp")
def only_flat_index_bounds_checked(f, w, h):
    """Only the flat source index is checked against the buffer, so columns outside the image wrap to other rows."""
    sx, sy = warp_at(w, h)
    at = np.floor(sy).astype(int) * w + np.floor(sx).astype(int)
    found = (keep(read3(f, 3 * i), (i >= 0) & (i < w * h)) for i in (at, at + 1, at + w, at + w + 1))
    return u8(blend(*found, (sx % 1)[..., None], (sy % 1)[..., None]))


# rgb_to_tensor


@bug("rgb_to_tensor")
def only_mean_divided_by_std(f, w, h):
    """Missing brackets make the formula x - mean / std."""
    return planar(pixels(f, w, h) / 255 - MEAN / STD)


@bug("rgb_to_tensor")
def divided_by_256(f, w, h):
    """The bytes are divided by 256 instead of 255."""
    return planar((pixels(f, w, h) / 256 - MEAN) / STD)


@bug("rgb_to_tensor")
def statistics_in_bgr_order(f, w, h):
    """The means and standard deviations are listed in BGR order although the image is RGB."""
    return planar((pixels(f, w, h) / 255 - MEAN[::-1]) / STD[::-1])


@bug("rgb_to_tensor")
def reciprocal_std_divided_by(f, w, h):
    """The host passes the reciprocal of the standard deviation and the kernel still divides by it."""
    return planar((pixels(f, w, h) / 255 - MEAN) * STD)


@bug("rgb_to_tensor")
def copy_size_lacks_sizeof_float(f, w, h):
    """The size of the copy back is the number of elements instead of bytes, so only a quarter arrives."""
    out = rgb_to_tensor(f, w, h).ravel()
    out[out.size // 4 :] = 0
    return out


@bug("rgb_to_tensor")
def planes_written_column_major(f, w, h):
    """Each plane is indexed as x * h + y instead of y * w + x."""
    return normalise(pixels(f, w, h).transpose(1, 0, 2))


@bug("rgb_to_tensor")
def mean_subtracted_in_bytes(f, w, h):
    """The mean is subtracted while the image is still unsigned bytes, so results below zero saturate."""
    return planar(u8(pixels(f, w, h) - 255 * MEAN) / 255 / STD)


# rgb_rotate


@bug("rgb_rotate")
def transposed_without_mirroring(f, w, h):
    """Rows and columns are exchanged but the mirroring that completes the turn is left out."""
    return f.reshape(h, w, 3).transpose(1, 0, 2).copy()


@bug("rgb_rotate")
def mirrored_row_lacks_minus_one(f, w, h):
    """The source row is h - x instead of h - 1 - x."""
    x, y = grid(h, w)
    return u8(read3(f, ((h - x) * w + y) * 3))


@bug("rgb_rotate")
def tiles_moved_but_not_turned(f, w, h):
    """Each 16x16 tile goes to the right place, but shared memory is read back as it was written, so it is unturned."""
    tiles = f.reshape(h // 16, 16, w // 16, 16, 3)
    return np.rot90(tiles, -1, (0, 2)).reshape(w, h, 3).copy()


@bug("rgb_rotate")
def guard_uses_input_size(f, w, h):
    """The output position is checked against the width and height of the input, so the lower rows are skipped."""
    x, y = grid(h, w)
    return keep(rgb_rotate(f, w, h), (x < w) & (y < h))
