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
    bgra,
    blend,
    bug,
    down,
    grid,
    i420,
    join,
    join_nv12,
    keep,
    mix,
    normalise,
    nv12,
    p010,
    pixels,
    planar,
    read,
    read3,
    resize_at,
    rgb,
    sample,
    scatter,
    taps,
    u8,
    warp_at,
    words,
    yuv,
    yuv420,
    yuyv,
)


def limited_matrix(kr, kb):
    """Return the limited-range RGB to YUV matrix for the given red and blue weights."""
    luma = np.array([kr, 1 - kr - kb, kb])
    return np.array([luma * 219, ([0, 0, 1] - luma) * 112 / (1 - kb), ([1, 0, 0] - luma) * 112 / (1 - kr)]) / 255


def low_byte(values):
    """Round to nearest and keep the low eight bits."""
    return (np.floor(values + 0.5).astype(int) & 255).astype(np.uint8)


def signed(values):
    """Reinterpret bytes as signed chars."""
    return (values + 128) % 256 - 128


# NV12 to RGB


@bug("nv12_to_rgb")
def chroma_column_not_made_even(f, w, h):
    """U is read at byte x of the chroma row and V at x + 1, so odd columns get V as U and the next pair's U as V."""
    x, y = grid(w, h)
    at = w * h + y // 2 * w + x
    return rgb(nv12(f, w, h)[0], read(f, at), read(f, at + 1))


@bug("nv12_to_rgb")
def chroma_row_halved_after_multiplying(f, w, h):
    """The chroma row offset is y * w / 2 instead of (y / 2) * w, so odd rows read chroma half a row further on."""
    x, y = grid(w, h)
    at = w * h + y * w // 2 + (x & ~1)
    return rgb(nv12(f, w, h)[0], read(f, at), read(f, at + 1))


@bug("nv12_to_rgb")
def chroma_base_from_aligned_height(f, w, h):
    """The chroma plane is taken to start after the height rounded up to a multiple of 64, with reads clamped."""
    x, y = grid(w, h)
    at = w * ((h + 63) & ~63) + y // 2 * w + (x & ~1)
    return rgb(nv12(f, w, h)[0], read(f, at), read(f, at + 1))


@bug("nv12_to_rgb")
def decoder_pitch_on_packed_frame(f, w, h):
    """Both planes are addressed with a pitch rounded up to 64 bytes, chroma from pitch * h, with reads clamped."""
    x, y = grid(w, h)
    pitch = (w + 63) & ~63
    at = pitch * (h + y // 2) + (x & ~1)
    return rgb(read(f, y * pitch + x), read(f, at), read(f, at + 1))


@bug("nv12_to_rgb")
def green_v_term_added(f, w, h):
    """The V term of green is added instead of subtracted."""
    matrix = DECODE.copy()
    matrix[1, 2] *= -1
    return u8(mix(*nv12(f, w, h), matrix))


@bug("nv12_to_rgb")
def shader_matrix_column_major(f, w, h):
    """The YUV to RGB matrix is transposed, as when a GLSL mat3 is filled row by row."""
    return u8(mix(*nv12(f, w, h), DECODE.T))


@bug("nv12_to_rgb")
def offsets_subtracted_in_unsigned_bytes(f, w, h):
    """Y - 16 is stored in an unsigned byte, and U - 128 and V - 128 too, so negative differences wrap upwards."""
    y, u, v = nv12(f, w, h)
    return rgb((y - 16) % 256 + 16, (u - 128) % 256 + 128, (v - 128) % 256 + 128)


@bug("nv12_to_rgb")
def simd_products_overflow_int16(f, w, h):
    """Each channel is summed with 7 fractional bits in a wrapping int16, so values of 256 or more come out as 0."""
    fixed = np.floor(mix(*nv12(f, w, h)) * 128 + 64).astype(int)
    return u8(((fixed + 32768) % 65536 - 32768) >> 7)


@bug("nv12_to_rgb")
def quad_reuses_top_luma_row(f, w, h):
    """Every odd row uses the luma of the even row above it instead of its own."""
    y, u, v = nv12(f, w, h)
    return rgb(y[::2].repeat(2, 0), u, v)


@bug("nv12_to_rgb")
def upload_omits_chroma(f, w, h):
    """Only w * h bytes are uploaded, so all U and V samples are zero."""
    frame = f.copy()
    frame[w * h :] = 0
    return rgb(*nv12(frame, w, h))


@bug("nv12_to_rgb")
def grid_rounded_down_for_wide_blocks(f, w, h):
    """The count of 64-pixel-wide blocks is rounded down, so the columns after the last whole block stay black."""
    x, _ = grid(w, h)
    return keep(rgb(*nv12(f, w, h)), x < w // 64 * 64)


@bug("nv12_to_rgb")
def luminance_alpha_texture_read_as_rg(f, w, h):
    """V takes the value of U, as when a luminance-alpha chroma texture is sampled with .rg instead of .ra."""
    y, u, _ = nv12(f, w, h)
    return rgb(y, u, u)


@bug("nv12_to_rgb")
def srgb_framebuffer_encodes_again(f, w, h):
    """The clamped RGB result is passed through the sRGB encoding curve as if it were linear light."""
    c = np.clip(mix(*nv12(f, w, h)) / 255, 0, 1)
    return u8(255 * np.where(c <= 0.0031308, 12.92 * c, 1.055 * c ** (1 / 2.4) - 0.055))


@bug("nv12_to_rgb")
def luma_gain_integer_division(f, w, h):
    """The luma gain 255 / 219 is an integer division that gives 1, while the offset and chroma gains are right."""
    matrix = DECODE.copy()
    matrix[:, 0] = 1
    return u8(mix(*nv12(f, w, h), matrix))


@bug("nv12_to_rgb")
def output_column_not_times_three(f, w, h):
    """Pixels are stored in order at byte y * 3w + x instead of y * 3w + 3x, so they overlap and the rest stays 0."""
    x, y = grid(w, h)
    return scatter(w * h * 3, (y * w * 3 + x)[..., None] + np.arange(3), rgb(*nv12(f, w, h)))


@bug("nv12_to_rgb")
def chroma_pointer_advanced_on_even_rows(f, w, h):
    """The chroma row is (y + 1) / 2, clamped to the last, so odd rows use the chroma of the next row pair."""
    y, u, v = nv12(f, w, h)
    rows = np.minimum(np.arange(h) + 1, h - 1)
    return rgb(y, u[rows], v[rows])


@bug("nv12_to_rgb")
def blue_coefficient_digits_swapped(f, w, h):
    """The weight of U in blue is typed as 2.107 instead of 2.017."""
    matrix = DECODE.copy()
    matrix[2, 1] = 2.107
    return u8(mix(*nv12(f, w, h), matrix))


# I420 to BGRA


@bug("i420_to_bgra")
def planes_in_yv12_order(f, w, h):
    """The U and V planes are exchanged, as in YV12."""
    y, u, v = i420(f, w, h)
    return bgra(rgb(y, v, u))


@bug("i420_to_bgra")
def chroma_stride_is_luma_stride(f, w, h):
    """Both chroma planes are read with a row stride of w instead of w / 2, with reads clamped to the frame."""
    x, y = grid(w, h)
    at = w * h + y // 2 * w + x // 2
    return bgra(rgb(i420(f, w, h)[0], read(f, at), read(f, at + w * h // 4)))


@bug("i420_to_bgra")
def chroma_index_is_luma_index_over_four(f, w, h):
    """The index into each chroma plane is (y * w + x) / 4 instead of (y / 2) * (w / 2) + x / 2."""
    x, y = grid(w, h)
    at = w * h + (y * w + x) // 4
    return bgra(rgb(i420(f, w, h)[0], read(f, at), read(f, at + w * h // 4)))


@bug("i420_to_bgra")
def alpha_is_one(f, w, h):
    """Alpha is written as 1 instead of 255."""
    out = bgra(rgb(*i420(f, w, h)))
    out[..., 3] = 1
    return out


@bug("i420_to_bgra")
def word_packed_in_name_order(f, w, h):
    """The pixel is packed as B << 24 | G << 16 | R << 8 | A in a little-endian word, giving the bytes A, R, G, B."""
    return bgra(rgb(*i420(f, w, h)))[..., ::-1].copy()


@bug("i420_to_bgra")
def packed_without_clamping(f, w, h):
    """Unclamped signed channels are shifted and ORed into one word, so out-of-range bits spill into higher bytes."""
    r, g, b = np.moveaxis(np.floor(mix(*i420(f, w, h)) + 0.5).astype(int), -1, 0)
    word = 255 << 24 | r << 16 | g << 8 | b
    return np.dstack([word >> shift & 255 for shift in (0, 8, 16, 24)]).astype(np.uint8)


@bug("i420_to_bgra")
def jpeg_full_range_formula(f, w, h):
    """The full-range JPEG formula is used, with no luma offset and no range expansion of luma or chroma."""
    y, u, v = i420(f, w, h)
    return bgra(u8(mix(y + 16, u, v, DECODE * [219, 224, 224] / 255)))


@bug("i420_to_bgra")
def download_sized_for_three_channels(f, w, h):
    """Only w * h * 3 bytes are copied back, so the bottom quarter of the picture is zero in all four channels."""
    out = bgra(rgb(*i420(f, w, h))).ravel()
    out[w * h * 3 :] = 0
    return out


@bug("i420_to_bgra")
def chroma_read_as_signed_char(f, w, h):
    """U and V are read as signed chars before 128 is subtracted, so samples of 128 or more are 256 too low."""
    y, u, v = i420(f, w, h)
    return bgra(rgb(y, signed(u), signed(v)))


@bug("i420_to_bgra")
def avx2_lanes_not_permuted(f, w, h):
    """In every run of 8 pixels the order is 0, 1, 4, 5, 2, 3, 6, 7, as after an AVX2 pack without the lane permute."""
    return bgra(rgb(*i420(f, w, h))).reshape(-1, 8, 4)[:, [0, 1, 4, 5, 2, 3, 6, 7]].reshape(h, w, 4)


@bug("i420_to_bgra")
def only_luma_texture_flipped(f, w, h):
    """The luma plane is read upside down while the chroma planes are read the right way up."""
    y, u, v = i420(f, w, h)
    return bgra(rgb(y[::-1], u, v))


# YUYV to RGB


@bug("yuyv_to_rgb")
def read_as_uyvy(f, w, h):
    """Each group of four bytes is read as U, Y0, V, Y1 instead of Y0, U, Y1, V."""
    return rgb(*yuyv(f.reshape(-1, 2)[:, ::-1].ravel(), w, h))


@bug("yuyv_to_rgb")
def second_pixel_reuses_first_luma(f, w, h):
    """Both pixels of each pair are computed from Y0, and Y1 is ignored."""
    y, u, v = yuyv(f, w, h)
    return rgb(y[:, ::2].repeat(2, 1), u, v)


@bug("yuyv_to_rgb")
def input_pitch_in_pixels(f, w, h):
    """Input rows are taken to be w bytes apart instead of 2 * w."""
    x, y = grid(w, h)
    pair = y * w + x // 2 * 4
    return rgb(read(f, y * w + 2 * x), read(f, pair + 1), read(f, pair + 3))


@bug("yuyv_to_rgb")
def width_halved_twice(f, w, h):
    """The bounds check halves a width that already counts pixel pairs, so the right half stays black."""
    x, _ = grid(w, h)
    return keep(rgb(*yuyv(f, w, h)), x < w // 2)


@bug("yuyv_to_rgb")
def green_coefficients_exchanged(f, w, h):
    """The weights of U and V in green are exchanged."""
    matrix = DECODE.copy()
    matrix[1, 1:] = DECODE[1, 2], DECODE[1, 1]
    return u8(mix(*yuyv(f, w, h), matrix))


@bug("yuyv_to_rgb")
def cast_without_saturation(f, w, h):
    """The rounded channels are cast to bytes without clamping, so values outside 0 to 255 wrap around."""
    return low_byte(mix(*yuyv(f, w, h)))


@bug("yuyv_to_rgb")
def second_pixel_stored_as_bgr(f, w, h):
    """Red and blue are exchanged in the second pixel of each pair only."""
    out = rgb(*yuyv(f, w, h))
    out[:, 1::2] = out[:, 1::2, ::-1].copy()
    return out


@bug("yuyv_to_rgb")
def v_carried_from_previous_pair(f, w, h):
    """The first pixel of each pair is converted before its V is read, using the previous pair's V (128 at first)."""
    y, u, v = yuyv(f, w, h)
    return rgb(y, u, np.append(128, v.ravel()[:-1]).reshape(h, w))


@bug("yuyv_to_rgb")
def analog_yuv_chroma_weights(f, w, h):
    """The chroma weights are the analog YUV ones, 1.140, -0.395, -0.581 and 2.032, while luma is handled correctly."""
    matrix = DECODE.copy()
    matrix[:, 1:] = [[0, 1.140], [-0.395, -0.581], [2.032, 0]]
    return u8(mix(*yuyv(f, w, h), matrix))


@bug("yuyv_to_rgb")
def luma_offset_after_gain(f, w, h):
    """The luma term is 1.164 * Y - 16 instead of 1.164 * (Y - 16), so every channel is about 2.6 too high."""
    return u8(mix(*yuyv(f, w, h)) + 16 * (255 / 219 - 1))


# P010 to RGB


@bug("p010_to_rgb")
def low_ten_bits_masked(f, w, h):
    """Each sample is taken as word & 1023 instead of word >> 6."""
    return rgb(*(plane / 4 for plane in nv12(words(f) & 1023, w, h)))


@bug("p010_to_rgb")
def words_read_big_endian(f, w, h):
    """The two bytes of every 16-bit word are exchanged before the sample is extracted."""
    return rgb(*p010(f.reshape(-1, 2)[:, ::-1].ravel(), w, h))


@bug("p010_to_rgb")
def bt2020_assumed_for_ten_bits(f, w, h):
    """The limited-range BT.2020 matrix is used instead of BT.601."""
    return u8(mix(*p010(f, w, h), np.linalg.inv(limited_matrix(0.2627, 0.0593))))


@bug("p010_to_rgb")
def eight_bit_black_level(f, w, h):
    """The black level subtracted from the 10-bit luma is 16 instead of 64."""
    y, u, v = p010(f, w, h)
    return rgb(y + 12, u, v)


@bug("p010_to_rgb")
def chroma_base_counted_in_bytes(f, w, h):
    """The chroma plane is taken to start at byte w * h instead of 2 * w * h, so the lower luma is read as chroma."""
    samples = words(f) >> 6
    frame = np.concatenate([samples[: w * h], samples[w * h // 2 : w * h]])
    return rgb(*(plane / 4 for plane in nv12(frame, w, h)))


@bug("p010_to_rgb")
def byte_pitch_added_to_word_pointer(f, w, h):
    """Rows of both planes are stepped by 2 * w words instead of w from the right bases, with reads clamped."""
    x, y = grid(w, h)
    samples = words(f) >> 6
    at = w * h + y // 2 * 2 * w + (x & ~1)
    return rgb(read(samples, y * 2 * w + x) / 4, read(samples, at) / 4, read(samples, at + 1) / 4)


@bug("p010_to_rgb")
def ten_bit_result_not_scaled_down(f, w, h):
    """RGB is left on the 10-bit scale, four times too large, when it is clamped to bytes."""
    return u8(mix(*p010(f, w, h)) * 4)


@bug("p010_to_rgb")
def luma_loaded_as_signed_short(f, w, h):
    """Luma words are loaded as signed shorts, so 10-bit luma of 512 or more becomes 1024 too low."""
    y, u, v = p010(f, w, h)
    return rgb(signed(y), u, v)


@bug("p010_to_rgb")
def v_read_one_byte_after_u(f, w, h):
    """The V word is read one byte after U instead of two, so it is made of U's high byte and V's low byte."""
    x, y = grid(w, h)
    at = 2 * (w * h + y // 2 * w + (x & ~1)) + 1
    luma, u, _ = p010(f, w, h)
    return rgb(luma, u, ((read(f, at) | read(f, at + 1) << 8) >> 6) / 4)


# RGB to NV12


@bug("rgb_to_nv12")
def chroma_from_last_writer(f, w, h):
    """All four pixels of a block store their own chroma, so the bottom right one wins instead of the average."""
    y, u, v = yuv(pixels(f, w, h))
    return join_nv12(y, u[1::2, 1::2], v[1::2, 1::2])


@bug("rgb_to_nv12")
def block_sum_overflows_byte(f, w, h):
    """The R, G and B sums of each 2x2 block wrap in a byte before being divided by 4 and converted to chroma."""
    image = pixels(f, w, h)
    _, u, v = yuv(down(image) * 4 % 256 / 4)
    return join_nv12(yuv(image)[0], u, v)


@bug("rgb_to_nv12")
def block_sum_divided_by_two(f, w, h):
    """The RGB sum of each 2x2 block is divided by 2 instead of 4, which doubles the distance of chroma from 128."""
    image = pixels(f, w, h)
    _, u, v = yuv(down(image) * 2)
    return join_nv12(yuv(image)[0], u, v)


@bug("rgb_to_nv12")
def chroma_bias_missing(f, w, h):
    """The 128 is not added to U and V, so their negative values are clamped to zero."""
    y, u, v = yuv420(pixels(f, w, h))
    return join_nv12(y, u - 128, v - 128)


@bug("rgb_to_nv12")
def chroma_written_planar(f, w, h):
    """U and V are stored as two separate planes, as in I420, instead of interleaved."""
    return join(*yuv420(pixels(f, w, h)))


@bug("rgb_to_nv12")
def chroma_store_row_not_halved(f, w, h):
    """Chroma is stored in row y instead of y / 2, so odd chroma rows stay zero and the lower half is dropped."""
    luma, u, v = yuv420(pixels(f, w, h))
    x, y = grid(w, h // 2)
    return join(luma, scatter(w * h // 2, 2 * y * w + x, np.dstack([u, v])))


@bug("rgb_to_nv12")
def encoded_with_bt709(f, w, h):
    """The limited-range BT.709 matrix is used instead of BT.601."""
    return join_nv12(*yuv420(pixels(f, w, h), limited_matrix(0.2126, 0.0722)))


@bug("rgb_to_nv12")
def input_stepped_as_rgba(f, w, h):
    """Pixels are read at byte 4 * (y * w + x) instead of 3 * (y * w + x), with reads clamped to the frame."""
    x, y = grid(w, h)
    return join_nv12(*yuv420(read3(f, 4 * (y * w + x))))


@bug("rgb_to_nv12")
def offset_added_before_shift(f, w, h):
    """The luma offset of 16 is added before the 8-bit fixed-point shift, so it contributes only 1/16 to Y."""
    y, u, v = yuv420(pixels(f, w, h))
    return join_nv12(y - 16 + 1 / 16, u, v)


@bug("rgb_to_nv12")
def fourth_tap_repeats_third(f, w, h):
    """The chroma average counts the bottom left pixel of each block twice and leaves out the bottom right one."""
    image = pixels(f, w, h)
    y = yuv(image)[0]
    image[1::2, 1::2] = image[1::2, ::2]
    return join_nv12(y, *yuv420(image)[1:])


@bug("rgb_to_nv12")
def v_blue_weight_sign_lost(f, w, h):
    """The weight of blue in V is +0.071 instead of -0.071."""
    matrix = ENCODE.copy()
    matrix[2, 2] *= -1
    return join_nv12(*yuv420(pixels(f, w, h), matrix))


@bug("rgb_to_nv12")
def chroma_kernel_reads_undoubled_position(f, w, h):
    """Chroma sample (x, y) averages the 2x2 block at (x, y) instead of (2x, 2y), covering only the top left quarter."""
    y, u, v = yuv(pixels(f, w, h))
    col, row = grid(w // 2, h // 2)
    u, v = ((p[row, col] + p[row, col + 1] + p[row + 1, col] + p[row + 1, col + 1]) / 4 for p in (u, v))
    return join_nv12(y, u, v)


# BGR to I420


@bug("bgr_to_i420")
def chroma_path_assumes_rgb(f, w, h):
    """U and V are computed with red and blue exchanged, while luma uses the right order."""
    image = pixels(f, w, h)
    return join(yuv(image[..., ::-1])[0], *yuv420(image)[1:])


@bug("bgr_to_i420")
def v_plane_offset_by_half_frame(f, w, h):
    """The V plane is written w * h / 2 bytes after U instead of w * h / 4, outside the buffer, so V stays zero."""
    y, u, v = yuv420(pixels(f, w, h)[..., ::-1])
    return join(y, u, np.zeros_like(v))


@bug("bgr_to_i420")
def chroma_rows_side_by_side(f, w, h):
    """Each U row is followed directly by its V row in a stride of w, instead of U and V being separate planes."""
    y, u, v = yuv420(pixels(f, w, h)[..., ::-1])
    return join(y, np.hstack([u, v]))


@bug("bgr_to_i420")
def accumulators_not_reset(f, w, h):
    """The U and V accumulators are cleared once per row, so each block adds the previous average to its sum of four."""
    y, u, v = yuv420(pixels(f, w, h)[..., ::-1])
    chroma = np.dstack([u, v]) - 128
    for x in range(1, w // 2):
        chroma[:, x] += chroma[:, x - 1] / 4
    return join(y, chroma[..., 0] + 128, chroma[..., 1] + 128)


@bug("bgr_to_i420")
def bottom_up_bitmap_assumed(f, w, h):
    """The input rows are read from the bottom up, so all three planes are upside down."""
    return join(*yuv420(pixels(f, w, h)[::-1, :, ::-1]))


@bug("bgr_to_i420")
def results_truncated(f, w, h):
    """Y, U and V are truncated instead of rounded to nearest."""
    return join(*(np.floor(plane + 1e-9) for plane in yuv420(pixels(f, w, h)[..., ::-1])))


@bug("bgr_to_i420")
def colour_differences_from_studio_luma(f, w, h):
    """U and V are scaled from B - Y and R - Y using the limited-range Y, offset included, instead of full-range Y."""
    image = pixels(f, w, h)[..., ::-1]
    y = yuv(image)[0]
    u = (image[..., 2] - y) * 224 / 255 / 1.772 + 128
    v = (image[..., 0] - y) * 224 / 255 / 1.402 + 128
    return join(y, down(u), down(v))


@bug("bgr_to_i420")
def last_row_pair_skipped(f, w, h):
    """The loop runs while y + 2 < h, so the last two luma rows and the last row of U and of V stay zero."""
    y, u, v = yuv420(pixels(f, w, h)[..., ::-1])
    y[-2:] = u[-1] = v[-1] = 0
    return join(y, u, v)


@bug("bgr_to_i420")
def quad_luma_stores_transposed(f, w, h):
    """The top right and bottom left luma samples of every 2x2 block are exchanged."""
    y, u, v = yuv420(pixels(f, w, h)[..., ::-1])
    return join(y.reshape(h // 2, 2, w // 2, 2).transpose(0, 3, 2, 1), u, v)


# NV12 to I420


@bug("nv12_to_i420")
def deinterleaved_in_place(f, w, h):
    """One loop splits the chroma in place, so its V stores overwrite pairs in the second half before they are read."""
    chroma = f[w * h :].tolist()
    count = w * h // 4
    for i in range(count):
        chroma[i], chroma[count + i] = chroma[2 * i], chroma[2 * i + 1]
    return join(f[: w * h], np.array(chroma))


@bug("nv12_to_i420")
def pair_index_not_doubled(f, w, h):
    """Sample i of U and V is read from chroma bytes i and i + 1 instead of 2i and 2i + 1."""
    at = w * h + np.arange(w * h // 4)
    return join(f[: w * h], f[at], f[at + 1])


@bug("nv12_to_i420")
def source_chroma_pitch_halved(f, w, h):
    """The interleaved chroma rows are taken to be w / 2 bytes apart instead of w."""
    x, y = grid(w // 2, h // 2)
    at = w * h + y * (w // 2) + 2 * x
    return join(f[: w * h], f[at], f[at + 1])


@bug("nv12_to_i420")
def simd_tail_not_handled(f, w, h):
    """Chroma is split 32 pairs at a time with no tail loop, so the remaining columns of U and V stay zero."""
    chroma = f[w * h :].reshape(h // 2, w // 2, 2).copy()
    chroma[:, w // 2 // 32 * 32 :] = 0
    return join(f[: w * h], chroma[..., 0], chroma[..., 1])


@bug("nv12_to_i420")
def v_extracted_with_arithmetic_shift(f, w, h):
    """V is extracted with a signed 16-bit shift and packed with unsigned saturation, so V of 128 or more becomes 0."""
    return join(f[: w * h], f[w * h :: 2], signed(f[w * h + 1 :: 2].astype(int)))


# RGB to gray


@bug("rgb_to_gray")
def weights_in_bgr_order(f, w, h):
    """The weights of red and blue are exchanged."""
    return u8(pixels(f, w, h) @ LUMA[::-1])


@bug("rgb_to_gray")
def each_term_truncated(f, w, h):
    """Each of the three weighted channels is truncated to an integer before they are added."""
    return u8(np.floor(pixels(f, w, h) * LUMA).sum(-1))


@bug("rgb_to_gray")
def blue_weight_typo(f, w, h):
    """The weight of blue is typed as 0.144 instead of 0.114, and the result is clamped."""
    return u8(pixels(f, w, h) @ [0.299, 0.587, 0.144])


@bug("rgb_to_gray")
def pixel_index_not_times_three(f, w, h):
    """The three channels of pixel i are read from bytes i, i + 1 and i + 2 instead of from 3i onwards."""
    return u8(read3(f, np.arange(w * h)) @ LUMA)


@bug("rgb_to_gray")
def grid_dimensions_exchanged(f, w, h):
    """The launch grid covers h columns and w rows, so columns from h onwards stay zero."""
    x, y = grid(w, h)
    return u8(pixels(f, w, h) @ LUMA) * ((x < h) & (y < w))


# Resize


@bug("rgb_resize")
def half_pixel_not_subtracted(f, w, h):
    """The source position is (x + 0.5) * scale without the final - 0.5, in both directions."""
    sx, sy = resize_at(w, h)
    return sample(pixels(f, w, h), sx + 0.5, sy + 0.5)


@bug("rgb_resize")
def scale_integer_division(f, w, h):
    """Both scale factors are integer divisions that give 1, so the output is a top left crop."""
    x, y = grid(OUT_W, OUT_H)
    return sample(pixels(f, w, h), (x + 0.5) * (w // OUT_W) - 0.5, (y + 0.5) * (h // OUT_H) - 0.5)


@bug("rgb_resize")
def fractions_exchanged(f, w, h):
    """The horizontal fraction weights the rows and the vertical fraction weights the columns."""
    a, b, c, d, fx, fy = taps(pixels(f, w, h), *resize_at(w, h))
    return u8(blend(a, b, c, d, fy, fx))


@bug("rgb_resize")
def right_neighbour_one_byte_on(f, w, h):
    """The two right neighbours are read one byte after the left ones instead of three, which mixes the channels."""
    sx, sy = resize_at(w, h)
    a, _, c, _, fx, fy = taps(pixels(f, w, h), sx, sy)
    at = 3 * (np.floor(sy).astype(int) * w + np.floor(sx).astype(int))
    return u8(blend(a, read3(f, at + 1), c, read3(f, at + 3 * w + 1), fx, fy))


@bug("rgb_resize")
def source_clamped_to_output_size(f, w, h):
    """Source positions are clamped to the output size instead of the input size, smearing the right and bottom."""
    sx, sy = resize_at(w, h)
    return sample(pixels(f, w, h), sx.clip(0, OUT_W - 1), sy.clip(0, OUT_H - 1))


@bug("rgb_resize")
def output_rows_padded_to_texture_pitch(f, w, h):
    """Output rows are stored at a pitch rounded up to 32 bytes but copied back as if they were packed."""
    x, y = grid(OUT_W * 3, OUT_H)
    pitch = (OUT_W * 3 + 31) & ~31
    return scatter(OUT_W * OUT_H * 3, y * pitch + x, sample(pixels(f, w, h), *resize_at(w, h)))


@bug("rgb_resize")
def fixed_point_step_too_coarse(f, w, h):
    """Both scale factors are truncated to 8 fractional bits, so the source position lags more and more."""
    x, y = grid(OUT_W, OUT_H)
    step_x, step_y = (w << 8) // OUT_W / 256, (h << 8) // OUT_H / 256
    return sample(pixels(f, w, h), (x + 0.5) * step_x - 0.5, (y + 0.5) * step_y - 0.5)


# Warp


@bug("rgb_warp")
def matrix_not_inverted(f, w, h):
    """The forward matrix is used to find source positions instead of its inverse."""
    return sample(pixels(f, w, h), *warp_at(w, h, WARP), black=True)


@bug("rgb_warp")
def inverse_translation_only_negated(f, w, h):
    """The inverse's translation is just the negated forward one, not multiplied by the inverted 2x2 part."""
    return sample(pixels(f, w, h), *warp_at(w, h, np.hstack([INVERSE[:, :2], -WARP[:, 2:]])), black=True)


@bug("rgb_warp")
def x_overwritten_before_y(f, w, h):
    """The source row is computed from the already transformed x instead of the output column."""
    _, y = grid(w, h)
    sx, _ = warp_at(w, h)
    return sample(pixels(f, w, h), sx, INVERSE[1, 0] * sx + INVERSE[1, 1] * y + INVERSE[1, 2], black=True)


@bug("rgb_warp")
def texture_clamps_instead_of_border(f, w, h):
    """Neighbours outside the source repeat the nearest edge pixel instead of being black."""
    return sample(pixels(f, w, h), *warp_at(w, h))


@bug("rgb_warp")
def whole_pixel_rejected_at_border(f, w, h):
    """A pixel is black if any of its four neighbours is outside the source, instead of being blended with black."""
    sx, sy = warp_at(w, h)
    return keep(sample(pixels(f, w, h), sx, sy), (sx >= 0) & (sx < w - 1) & (sy >= 0) & (sy < h - 1))


@bug("rgb_warp")
def texture_filter_left_at_point(f, w, h):
    """The nearest source pixel is taken instead of a bilinear blend."""
    sx, sy = warp_at(w, h)
    return sample(pixels(f, w, h), np.floor(sx + 0.5), np.floor(sy + 0.5), black=True)


# Tensor


@bug("rgb_to_tensor")
def only_mean_divided_by_std(f, w, h):
    """Missing brackets give x / 255 - mean / std instead of (x / 255 - mean) / std."""
    return planar(pixels(f, w, h) / 255 - MEAN / STD)


@bug("rgb_to_tensor")
def channels_swapped_after_normalising(f, w, h):
    """The correctly normalised planes are stored in the order B, G, R."""
    return normalise(pixels(f, w, h))[::-1].copy()


@bug("rgb_to_tensor")
def divided_by_256(f, w, h):
    """Bytes are divided by 256 instead of 255 before the mean is subtracted."""
    return planar((pixels(f, w, h) / 256 - MEAN) / STD)


@bug("rgb_to_tensor")
def reshaped_instead_of_transposed(f, w, h):
    """The interleaved bytes are treated as three planes without reordering, each normalised with its own constants."""
    return normalise(f.reshape(3, h, w).transpose(1, 2, 0))


@bug("rgb_to_tensor")
def copy_size_lacks_sizeof_float(f, w, h):
    """The copy back counts elements instead of bytes, so only the first quarter of the tensor is filled."""
    out = normalise(pixels(f, w, h)).ravel()
    out[out.size // 4 :] = 0
    return out


# Rotate


@bug("rgb_rotate")
def transposed_without_mirroring(f, w, h):
    """The picture is only transposed, so the result is the left-right mirror image of the correct one."""
    return f.reshape(h, w, 3).transpose(1, 0, 2).copy()


@bug("rgb_rotate")
def mirror_index_lacks_minus_one(f, w, h):
    """Pixels go to column h - y instead of h - 1 - y, so the flat output is one pixel late and starts with black."""
    x, y = grid(w, h)
    return scatter(w * h * 3, 3 * (x * h + h - y)[..., None] + np.arange(3), f)


@bug("rgb_rotate")
def output_keeps_input_stride(f, w, h):
    """Output rows are stored w pixels apart instead of h, leaving black gaps and dropping what falls past the end."""
    x, y = grid(w, h)
    return scatter(w * h * 3, 3 * (x * w + h - 1 - y)[..., None] + np.arange(3), f)


@bug("rgb_rotate")
def tiles_moved_but_not_turned(f, w, h):
    """Each 16x16 tile goes to its rotated place, but the pixels inside it are copied without being rotated."""
    tiles = f.reshape(h // 16, 16, w // 16, 16, 3)
    return np.rot90(tiles, -1, axes=(0, 2)).reshape(w, h, 3)
