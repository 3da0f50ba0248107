"""What the self-test tries: every row of the format table in and out, each colour rule and each operation."""

from collections.abc import Iterator
from itertools import cycle, product

import numpy as np

from gpuconv.backends.reference import component_view
from gpuconv.model.buffers import Bytes
from gpuconv.model.colour import MATRICES, RANGES, SITINGS
from gpuconv.model.filters import FILTERS, WARP_TAPS
from gpuconv.model.formats import FORMATS, TENSOR_LAYOUTS
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import BORDERS, FITS, FLIPS, ROTATIONS
from gpuconv.model.hdr import HDR_TRANSFERS

Case = dict[str, object]

_SIZES = ("1x1", "2x3", "37x23", "64x48", "131x35", "322x61")
# Five pairs against four sizes, so that they meet in every combination.
_PLAIN_PAIRS = (("i420", "rgb"), ("i420", "rgba"), ("nv12", "rgb"), ("nv12", "rgba"), ("nv21", "bgr"))
_OTHER_PAIRS = (("nv12", "rgb"), ("rgba", "bgra"), ("i420", "nv12"), ("bgr", "i420"), ("p010", "rgb48"))
_AFFINE, _PERSPECTIVE = "0.9,0.31,-2.3,-0.27,1.1,4.6", "1.1,0.13,-3.2,-0.05,0.93,2.7,0.0011,-0.0007,1"


def cases() -> list[Case]:
    """Formats and sizes take turns, in cycles of different lengths."""
    groups = ((_decoding(), _PLAIN_PAIRS), (_composing(), _OTHER_PAIRS), (_formats(), _PLAIN_PAIRS))
    return [
        {"in_format": source, "in_size": size, "format": result} | operation
        for operations, pairs in groups
        for operation, (source, result), size in zip(operations, cycle(pairs), cycle(_SIZES[2:]))
    ]


def noise(frame_format: FrameFormat, frames: int, random: np.random.Generator) -> Bytes:
    """Any code that the format's depth allows, or floats a little past black and white. Padding is noise too."""
    format, buffers = frame_format.format, random.integers(0, 256, (frames, frame_format.layout.frame_bytes), np.uint8)
    for frame, part in product(buffers, format.components):
        samples = component_view(frame, frame_format, part)
        if format.is_float:
            samples[:] = frame_format.white * random.uniform(-0.05, 1.05, samples.shape)
        elif not format.shift:
            samples &= 2**format.depth - 1
    return buffers


def _decoding() -> Iterator[Case]:
    for size in _SIZES:
        yield {"in_size": size}
    for matrix, range_ in product(MATRICES, RANGES):
        yield {"in_matrix": matrix, "in_range": range_}
    for siting, filter in product(SITINGS, FILTERS):
        yield {"in_siting": siting, "chroma_filter": filter}
    for filter, resize, unfiltered in product(FILTERS, ("19x13", "150%"), (False, True)):
        yield {"resize": resize, "filter": filter, "no_antialias": unfiltered}
    yield {"in_size": "4001x9", "resize": "33x5"}  # too wide a ratio for a GPU's shared memory
    yield {"in_size": "9x4001", "resize": "5x2"}  # sums of thousands of taps
    yield {"in_stride": 384, "in_rows": 64}
    for layout, dtype in product(TENSOR_LAYOUTS, ("float32", "float16")):
        yield {"layout": layout, "dtype": dtype, "mean": "0.485,0.456,0.406", "std": "0.229,0.224,0.225"}
    yield {"white": 255, "resize": "21x17", "layout": "chw"}
    for transfer, result in product(HDR_TRANSFERS, ("rgb", "i420")):
        yield {"in_format": "p010", "in_transfer": transfer, "format": result}


def _composing() -> Iterator[Case]:
    random = np.random.default_rng(0)
    frame_format, (mask, weights) = (
        random.integers(0, 256, (11, 17, 4), np.uint8),
        random.random((2, 9, 14), np.float32),
    )
    for rotate, flip in product((None, *ROTATIONS), (None, *FLIPS)):
        yield {"rotate": rotate, "flip": flip, "crop": "13x11+3+5"}
    for fit in FITS:
        yield {"resize": "41x29", "fit": fit} | ({"fill": "#204080"} if fit == "contain" else {})
    for (border, filter), warp in zip(product(BORDERS, WARP_TAPS), cycle((_AFFINE, _PERSPECTIVE, _AFFINE))):
        yield {"warp": warp, "border": border, "filter": filter}
    yield {"blend": "#ff8000", "alpha": 0.2}
    yield {"blend": "#0040c0", "resize": "50%"}
    yield {"blend": frame_format, "alpha": 0.3}
    yield {"blend": frame_format, "mask": mask}
    yield {"blend": frame_format, "weights": (weights, mask), "filter": "bilinear"}
    yield {"overlay": frame_format, "at": "-3,4", "opacity": 0.8}
    yield {"overlay": frame_format, "anchor": "center", "overlay_size": "50%"}
    for (matrix, range_), siting in zip(product(MATRICES, RANGES), cycle(SITINGS)):
        yield {"format": "nv12", "out_matrix": matrix, "out_range": range_, "out_siting": siting}
    yield {"in_format": "rgb", "in_dtype": "float32", "in_white": 255, "format": "i420"}


def _formats() -> Iterator[Case]:
    """Each row is read once and written once, with a partner from a third of the table further on."""
    names = list(FORMATS)
    for number, name in enumerate(names):
        yield {"in_format": name, "format": names[(number + len(names) // 3) % len(names)]}
    for source, result in (("i420", "nv12"), ("rgb", "bgra"), ("yuyv", "i422"), ("p010", "i010")):
        yield {"in_format": source, "format": result}
