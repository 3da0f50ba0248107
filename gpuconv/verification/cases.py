"""The cases of the self-test: every pixel format as input and as output, every colour rule and every operation."""

from collections.abc import Iterator
from itertools import cycle, pairwise, product

import numpy as np

from gpuconv.backends.reference import component_view
from gpuconv.model.buffers import Bytes
from gpuconv.model.colour import MATRICES, RANGES, SITINGS
from gpuconv.model.filters import FILTERS, WARP_TAPS
from gpuconv.model.formats import CAPTURE_FORMATS, FORMATS, SENSOR_FORMATS, TENSOR_LAYOUTS
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import BORDERS, FITS, FLIPS, ROTATIONS
from gpuconv.model.hdr import HDR_TRANSFERS

Case = dict[str, object]  # The options of one conversion.

_SIZES = ("1x1", "2x3", "37x23", "64x48", "131x35", "322x61")
# Each pair is an input format and an output format. Five pairs cycle against four sizes, so every combination occurs.
_PLAIN_PAIRS = (("i420", "rgb"), ("i420", "rgba"), ("nv12", "rgb"), ("nv12", "rgba"), ("nv21", "bgr"))
_OTHER_PAIRS = (("nv12", "rgb"), ("rgba", "bgra"), ("i420", "nv12"), ("bgr", "i420"), ("p010", "rgb48"))
# Each of these is converted to the next.
_RGB_WORDS = ("rgbx", "xbgr", "bgrx", "rgb565", "xrgb", "x2rgb10", "bgr565", "x2bgr10", "rgbx")
_AFFINE, _PERSPECTIVE = "0.9,0.31,-2.3,-0.27,1.1,4.6", "1.1,0.13,-3.2,-0.05,0.93,2.7,0.0011,-0.0007,1"


def cases() -> list[Case]:
    """Return every case. A case that does not choose its own formats or size gets the next ones from a cycle."""
    families = ((_decoding(), _PLAIN_PAIRS), (_composing(), _OTHER_PAIRS), (_formats(), _PLAIN_PAIRS))
    return [
        {"in_format": source, "in_size": size, "format": result} | operation
        for operations, pairs in families
        for operation, (source, result), size in zip(operations, cycle(pairs), cycle(_SIZES[2:]))
    ]


def noise(frame_format: FrameFormat, frames: int, random: np.random.Generator) -> Bytes:
    """Return frames of random samples, with random bytes in their padding too.

    An integer sample has any code that the format's depth allows. A float may lie a little beyond black or white.
    """
    format, buffers = frame_format.format, random.integers(0, 256, (frames, frame_format.layout.frame_bytes), np.uint8)
    for frame, component in product(buffers, () if format.packing else format.components):
        samples = component_view(frame, frame_format, component)
        if format.is_float:
            samples[:] = frame_format.white * random.uniform(-0.05, 1.05, samples.shape)
        elif not format.shift:
            samples &= 2**format.depth - 1
    return buffers


def _decoding() -> Iterator[Case]:
    """Yield cases for sizes, colour parameters, resizing, padding, tensors and HDR."""
    for size in _SIZES:
        yield {"in_size": size}
    for matrix, range_ in product(MATRICES, RANGES):
        yield {"in_matrix": matrix, "in_range": range_}
    for siting, filter in product(SITINGS, FILTERS):
        yield {"in_siting": siting, "chroma_filter": filter}
    for filter, resize, no_antialias in product(FILTERS, ("19x13", "150%"), (False, True)):
        yield {"resize": resize, "filter": filter, "no_antialias": no_antialias}
    yield {"in_size": "4001x9", "resize": "33x5"}  # This ratio is too large for a GPU's shared memory.
    yield {"in_size": "9x4001", "resize": "5x2"}  # Each output sample is a sum of thousands of taps.
    yield {"in_stride": 384, "in_rows": 64}
    for layout, dtype in product(TENSOR_LAYOUTS, ("float32", "float16")):
        yield {"layout": layout, "dtype": dtype, "mean": "0.485,0.456,0.406", "std": "0.229,0.224,0.225"}
    yield {"white": 255, "resize": "21x17", "layout": "chw"}
    for transfer, result in product(HDR_TRANSFERS, ("rgb", "i420")):
        yield {"in_format": "p010", "in_transfer": transfer, "format": result}
    yield {"in_colorspace": "display-p3"}
    yield {"in_format": "rgb48", "in_colorspace": "linear", "colorspace": "display-p3"}


def _composing() -> Iterator[Case]:
    """Yield cases for geometry, blends, overlays and YUV output."""
    random = np.random.default_rng(0)
    picture = random.integers(0, 256, (11, 17, 4), np.uint8)
    mask, weights = random.random((2, 9, 14), np.float32)
    for rotate, flip in product((None, *ROTATIONS), (None, *FLIPS)):
        yield {"rotate": rotate, "flip": flip, "crop": "13x11+3+5"}
    for fit in FITS:
        yield {"resize": "41x29", "fit": fit} | ({"fill": "#204080"} if fit == "contain" else {})
    for (border, filter), warp in zip(product(BORDERS, WARP_TAPS), cycle((_AFFINE, _PERSPECTIVE, _AFFINE))):
        yield {"warp": warp, "border": border, "filter": filter}
    yield {"blend": "#ff8000", "alpha": 0.2}
    yield {"blend": "#0040c0", "resize": "50%"}
    yield {"blend": picture, "alpha": 0.3}
    yield {"blend": picture, "mask": mask}
    yield {"blend": picture, "weights": (weights, mask), "filter": "bilinear"}
    yield {"overlay": picture, "at": "-3,4", "opacity": 0.8}
    yield {"overlay": picture, "anchor": "center", "overlay_size": "50%"}
    for transfer in HDR_TRANSFERS:
        yield {"in_format": "p010", "in_transfer": transfer, "format": "p010", "overlay": picture}
    for (matrix, range_), siting in zip(product(MATRICES, RANGES), cycle(SITINGS)):
        yield {"format": "nv12", "out_matrix": matrix, "out_range": range_, "out_siting": siting}
    yield {"in_format": "rgb", "in_dtype": "float32", "in_white": 255, "format": "i420"}


def _formats() -> Iterator[Case]:
    """Yield cases that read and write each format. Its partner is the one a third of the way further down the table."""
    names = [name for name, format in FORMATS.items() if format not in (*CAPTURE_FORMATS, *SENSOR_FORMATS)]
    for number, name in enumerate(names):
        yield {"in_format": name, "format": names[(number + len(names) // 3) % len(names)]}
    for source, result in (("i420", "nv12"), ("rgb", "bgra"), ("yuyv", "i422"), ("p010", "i010")):
        yield {"in_format": source, "format": result}
    for source, result in (*pairwise(_RGB_WORDS), ("y210", "v210"), ("v210", "y210")):
        yield {"in_format": source, "format": result}
    for format in SENSOR_FORMATS:  # The order of a mosaic is not compiled in, so these need few kernels.
        yield {"in_format": format.name, "format": "rgb" if format.mosaic else "gray16"}
    yield {"in_format": "bayer_grbg12", "format": "rgb", "black_level": 256, "gains": "1.9,1.6"}
