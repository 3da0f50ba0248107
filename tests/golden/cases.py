"""The outputs whose bytes are pinned. They are made only through the public interface.

`CASES` maps each name to a function that takes a device and an empty folder, and returns an array or bytes.

To test something new, add a case: a change to an existing one counts as a change of gpuconv's output. The emulator
takes most of a second to compile each combination of formats, sampler and steps, so many cases share one and differ
only in sizes, filters and coefficients. Many results are float32, which shows a drift that rounding would hide.
"""

import io
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import gpuconv
from tests.golden.inputs import camera_like, float_noise, noise, y4m, yuv_noise

WIDE = (208, 36)  # Rows hold several AVX-512 vectors and a remainder, and CUDA's patches fit exactly.
ODD = (151, 37)
SMALL = (70, 46)
PNG_SIZE = (400, 240)  # An RGB picture of this size is deflated in two bands.

IMAGENET = {"layout": "chw", "mean": "0.485,0.456,0.406", "std": "0.229,0.224,0.225"}
FILTERS = ("nearest", "bilinear", "bicubic", "bicubic-opencv", "lanczos", "area")
BORDERS = ("fill", "clamp", "repeat", "mirror")
# These are short binary fractions, so their determinants are exact. Python 3.12 changed how `sum` rounds.
AFFINE = [[0.6875, 0.21875, 6.25], [-0.15625, 0.59375, 13.5]]
PROJECTIVE = [[0.8125, 0.125, 7.5], [-0.0625, 0.71875, 9.25], [3 / 1024, -1 / 512, 1]]


def converter(in_format, size, frame, **options):
    """Return a case that converts a frame in memory."""
    return lambda device, folder: gpuconv.Converter(in_format=in_format, in_size=size, device=device, **options)(frame)


def from_nv12(size, **options):
    return converter("nv12", size, yuv_noise(size), **options)


def from_packed(in_format, size, channels, sample_type="uint8", **options):
    """Return a case that converts noise in a packed RGB or grey format."""
    return converter(in_format, size, noise(in_format, (size[1], size[0], channels), sample_type), **options)


def function(call, *arguments, **options):
    """Return a case that calls an array function."""
    return lambda device, folder: call(*arguments, device=device, **options)


def file(input_name, content, output_name, read=lambda path: path.read_bytes(), **options):
    """Return a case that converts a file. `content` is its bytes, or the array of a .npy file."""

    def convert(device, folder):
        source, output = folder / input_name, folder / output_name
        if source.suffix == ".npy":
            np.save(source, content)
        else:
            source.write_bytes(bytes(content))
        gpuconv.convert(source, output, device=device, **options)
        return read(output)

    return convert


def decoded_pixels(path):
    with Image.open(path) as image:
        return np.asarray(image)


def jpeg_planes(input_name, content, **options):
    """Return a case that gives the planes which the JPEG encoder gets. The file's bytes depend on libjpeg-turbo."""
    encoder = SimpleNamespace(encode_jpeg_yuv_planes=lambda *planes, quality: b"".join(map(bytes, planes)))

    def convert(device, folder):
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(sys.modules, "simplejpeg", encoder)
            return file(input_name, content, "out.jpg", **options)(device, folder)

    return convert


def _formats():
    rgb_floats = float_noise("rgb", (ODD[1], ODD[0], 3)) * np.float32(1.25)  # Some values are past white.
    return {
        "nv12-to-rgb": from_nv12(WIDE),
        "nv12-to-rgb-bt709-full-range-padded": converter(
            "nv12", ODD, noise("padded", (60 * 192,)), in_stride=192, in_rows=40, in_matrix="bt709", in_range="full"
        ),
        "nv12-to-rgb-bt2020-rotated-90-flipped": from_nv12(ODD, in_matrix="bt2020", rotate=90, flip="h"),
        "nv12-to-rgb-smpte240m-rotated-180-cropped": from_nv12(
            WIDE, in_matrix="smpte240m", rotate=180, crop=(120, 20, 14, 6)
        ),
        "nv12-to-i420": from_nv12(WIDE, format="i420"),
        "nv12-to-i010-full-range": from_nv12(ODD, format="i010", out_range="full"),
        "nv12-to-float16-nc4hw4": from_nv12(ODD, dtype="float16", layout="nc4hw4", white=255, mean=127.5, std=58),
        "i420-to-bgra-nearest-chroma": converter("i420", WIDE, yuv_noise(WIDE), format="bgra", chroma_filter="nearest"),
        "yuva420p-to-rgba64": converter("yuva420p", SMALL, noise("yuva", (70 * 46 * 5 // 2,)), format="rgba64"),
        "i422-to-uyvy-odd-width": converter("i422", ODD, yuv_noise(ODD, (2, 1)), format="uyvy"),
        "yuyv-to-bgr-fcc": converter(
            "yuyv", WIDE, noise("yuyv", (WIDE[0] * WIDE[1] * 2,)), format="bgr", in_matrix="fcc"
        ),
        "rgb-to-i420": from_packed("rgb", WIDE, 3, format="i420"),
        "rgb-to-i420-bt709-full-range-odd": from_packed(
            "rgb", ODD, 3, format="i420", out_matrix="bt709", out_range="full"
        ),
        "bgra-to-nv12-area-centred": from_packed(
            "bgra", WIDE, 4, format="nv12", chroma_filter="area", out_siting="center"
        ),
        "rgb48-to-p010-topleft": from_packed("rgb48", ODD, 3, "uint16", format="p010", out_siting="topleft"),
        "rgb-to-gray16": from_packed("rgb", ODD, 3, format="gray16"),
        "float32-to-i444": converter("rgb", ODD, rgb_floats, in_dtype="float32", format="i444"),
    }


def _resizes():
    return {
        # The picture shrinks across and grows down, so each filter is used both widened and as it is.
        **{f"resize-{name}": from_nv12(ODD, resize=(67, 53), filter=name, **IMAGENET) for name in FILTERS},
        "resize-no-antialias-rotated-270-cropped": from_nv12(
            WIDE, rotate=270, crop=(31, 190, 3, 9), resize=(19, 75), no_antialias=True, **IMAGENET
        ),
        # The sums are too long for one block of taps, and too wide for CUDA's shared memory.
        "resize-extreme-shrink": from_nv12((4000, 90), resize=(7, 3), filter="lanczos", **IMAGENET),
        # A picture that becomes much taller and much narrower is filtered horizontally first.
        "resize-extreme-horizontal-first": from_nv12((8200, 4), resize=(5, 2100), **IMAGENET),
        # Tap tables that covered this margin would be huge, so one pass resizes and another adds the margin.
        "resize-extreme-margin": from_packed(
            "gray", (1000, 1000), 1, format="gray", dtype="float32", resize=(3000, 4), fit="contain"
        ),
        "resize-i420-to-i420": converter(
            "i420", WIDE, yuv_noise(WIDE), format="i420", resize=(139, 25), filter="lanczos"
        ),
        "resize-rgba-contain": from_packed(
            "rgba", ODD, 4, format="rgba", resize=(90, 41), fit="contain", fill="#20406080"
        ),
    }


def _warps():
    cases = {}
    for border in BORDERS:
        options = {"warp_size": (83, 51), "border": border} | ({"fill": "#c08040"} if border == "fill" else {})
        cases[f"warp-affine-{border}"] = from_nv12(SMALL, warp=AFFINE, **options, **IMAGENET)
        cases[f"warp-projective-{border}"] = from_packed("rgb", SMALL, 3, warp=PROJECTIVE, filter="bilinear", **options)
    cases["warp-inverse-nearest-gray"] = from_packed(
        "gray", SMALL, 1, format="gray", warp=AFFINE, warp_inverse=True, filter="nearest"
    )
    return cases


def _tone_maps():
    p010, i010 = yuv_noise(WIDE, depth=10, shift=6), yuv_noise(ODD, depth=10)
    return {
        "tone-map-pq-p010-to-rgb48": converter("p010", WIDE, p010, in_transfer="pq", format="rgb48"),
        "tone-map-hlg-i010-to-float32": converter("i010", ODD, i010, in_transfer="hlg", dtype="float32"),
    }


def _colour_spaces():
    logo, p010 = noise("logo", (20, 50, 4)), yuv_noise(ODD, depth=10, shift=6)
    hdr = {"overlay": logo, "tonemap": "off", "dtype": "float32"}
    pq_picture = _png_with_codes(noise("PQ picture", (20, 50, 3)), primaries=9, transfer=16)

    def pq_on_hlg(device, folder):
        (folder / "pq.png").write_bytes(pq_picture)
        return converter("p010", ODD, p010, in_transfer="hlg", **hdr | {"overlay": folder / "pq.png"})(device, folder)

    return {
        "space-display-p3-to-srgb": from_nv12(ODD, in_colorspace="display-p3", dtype="float32"),
        "space-adobe-rgb-to-display-p3": from_nv12(
            ODD, in_colorspace="adobe-rgb", colorspace="display-p3", dtype="float32"
        ),
        "space-srgb-overlay-on-pq": converter("p010", ODD, p010, in_transfer="pq", **hdr),
        "space-pq-overlay-on-hlg": pq_on_hlg,
    }


def _png_with_codes(pixels, primaries, transfer):
    chunks, file = PngInfo(), io.BytesIO()
    chunks.add(b"cICP", bytes([primaries, transfer, 0, 1]))
    Image.fromarray(pixels).save(file, "PNG", pnginfo=chunks)
    return file.getvalue()


def _blends():
    rows_and_columns = WIDE[::-1]
    second = noise("second", (*rows_and_columns, 3))
    weights = float_noise("first weights", rows_and_columns), float_noise("second weights", rows_and_columns)
    logo = noise("logo", (20, 50, 4))
    return {
        "blend-picture": from_packed("rgb", WIDE, 3, blend=second, alpha=0.3),
        "blend-mask": from_packed("rgb", WIDE, 3, blend=second, mask=noise("mask", rows_and_columns)),
        "blend-weights": from_packed("rgb", WIDE, 3, blend=second, weights=weights),
        "blend-colour-and-overlay": from_nv12(
            ODD, blend=(255, 128, 0), alpha=0.2, overlay=logo, anchor="bottom-right", at="9,5", opacity=0.8
        ),
    }


def _capture_formats():
    levels = {"black_level": 64, "gains": "1.875,1.5"}
    return {
        "bayer-8-bits": from_packed("bayer_grbg8", WIDE, 1),
        "bayer-packed-with-levels": converter(
            "bayer_bggr10p", ODD, noise("mipi", (37, 190)), dtype="float32", layout="chw", **levels
        ),
        "rgb565-to-xrgb": from_packed("rgb565", WIDE, 1, "uint16", format="xrgb"),
        "bgrx-to-rgb565": from_packed("bgrx", ODD, 4, format="rgb565"),
        "v210-to-y210": converter("v210", ODD, noise("v210", (37 * 512,)), format="y210"),
        "y210-to-v210": converter("y210", WIDE, noise("y210", (36 * 416,), "uint16"), format="v210"),
    }


def _array_functions():
    shape = WIDE[::-1]
    first, second = noise("first", (*shape, 3)), noise("second", (*shape, 3))
    weights = float_noise("first weights", shape), float_noise("second weights", shape)
    return {
        "function-resize-uint8": function(gpuconv.resize, first, (131, 50)),
        "function-resize-float32": function(gpuconv.resize, float_noise("first", shape), (301, 17), "area"),
        "function-resize-int32": function(gpuconv.resize, noise("first", shape, "int32"), (77, 23), "bilinear"),
        "function-add-weighted-uint8": function(gpuconv.add_weighted, first, second, 0.65),
        "function-add-weighted-int8-colour": function(gpuconv.add_weighted, first.view(np.int8), (-90, 7, 120), 0.4),
        "function-blend-linear-uint8": function(gpuconv.blend_linear, first, second, *weights),
        "function-blend-linear-int16": function(
            gpuconv.blend_linear, noise("first", shape, "int16"), noise("second", shape, "int16"), *weights
        ),
    }


def _files():
    clip = y4m("W70 H46 F30000:1001 Ip A1:1 C420mpeg2", noise("clip", (3, 70 * 69)))
    return {
        "file-y4m-resized-to-y4m": file("in.y4m", clip, "out.y4m", resize="48x30"),
        "file-raw-to-npy": file("in_70x46.nv12", noise("clip", (3, 70 * 69)), "out.npy", frames="::2"),
        "file-npy-flattened-to-raw": file("in.npy", noise("clip", (2, 46, 70, 4)), "out.rgb", fill="#3060c0"),
        "file-png-run-length": file("in.nv12", camera_like(PNG_SIZE), "out.png", in_size=PNG_SIZE),
        # ISA-L deflates a picture this small. The bytes depend on its version, so only the pixels are pinned.
        "file-png-isal-pixels": file("in_70x46.nv12", yuv_noise(SMALL), "out.png", decoded_pixels),
        "file-jpeg-planes-from-bt709": jpeg_planes("in_208x36.i420", yuv_noise(WIDE), in_matrix="bt709"),
        "file-jpeg-planes-enlarged": jpeg_planes("in_70x46.i420", yuv_noise(SMALL), in_matrix="bt709", resize="98x60"),
    }


CASES = _formats() | _resizes() | _warps() | _tone_maps() | _colour_spaces() | _blends()
CASES |= _capture_formats() | _array_functions() | _files()
