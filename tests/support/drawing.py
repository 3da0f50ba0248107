"""Seeded requests, drawn from everything that the options allow."""

import random
import re

import numpy as np

from gpuconv import UsageError
from gpuconv.model.colour import MATRICES, RANGES, SITINGS
from gpuconv.model.colour_space import COLOUR_SPACES, OUTPUT_SPACES
from gpuconv.model.filters import FILTERS, WARP_TAPS
from gpuconv.model.formats import CAPTURE_FORMATS, COMMON_FORMATS, FORMATS, SENSOR_FORMATS, TENSOR_LAYOUTS
from gpuconv.model.geometry import ANCHORS, BORDERS, FITS
from tests.support import spec_for


def draw_spec(seed):
    """A Spec and its options. Whichever of those drawn cannot apply are dropped, as the refusal advises."""
    options = _draw_options(random.Random(seed), np.random.default_rng(seed))
    while True:
        try:
            return spec_for(**options), options
        except UsageError as error:
            del options[re.match("--([a-z-]+)", str(error))[1].replace("-", "_")]


def _draw_options(draw, arrays):
    def maybe(share, **choices):
        return {name: draw.choice(list(among)) for name, among in choices.items() if draw.random() < share}

    def side(most=70):
        return draw.choice([1, 2, 3, 8, 16, draw.randint(4, most), draw.randint(4, most), draw.randint(4, most)])

    def format():  # test_capture_formats.py covers the rest of the table.
        others = [row for row in FORMATS.values() if row not in (*CAPTURE_FORMATS, *SENSOR_FORMATS)]
        return draw.choice(COMMON_FORMATS if draw.random() < 0.8 else others)

    def picture():
        return arrays.integers(0, 256, (side(20), side(20), draw.choice([1, 3, 4])), np.uint8)

    def shares():
        return arrays.random((side(20), side(20)), np.float32)

    given, made, size = format(), format(), (side(150), side())
    options = {"size": size, "in_format": given.name, "format": made.name, "decoded": draw.random() < 0.5}
    options |= maybe(0.3, in_matrix=MATRICES, in_range=RANGES, in_siting=SITINGS, rotate=(90, 180, 270), flip="hv")
    options |= maybe(0.2, out_matrix=MATRICES, out_range=RANGES, out_siting=SITINGS, no_antialias=[True])
    options |= maybe(0.4, fill=("#ffffff", "#20a0e0", "#ff000080", "#10203000"))
    if given.model != "yuv" and given.depth == 8 and draw.random() < 0.25:
        options |= {"in_dtype": "float32"} | maybe(0.5, in_white=[255])
    if draw.random() < 0.3:
        options |= {"in_stride": 16 * size[0] + draw.choice([0, 4, 12, 64]), "in_rows": size[1] + draw.randint(0, 3)}

    width, height = size[::-1] if options.get("rotate") in (90, 270) else size
    if draw.random() < 0.2:
        linear = np.eye(2) * draw.choice([0.5, 1, 2]) + arrays.uniform(-0.4, 0.4, (2, 2)) * draw.choice([0, 0.5])
        matrix = [*np.c_[linear, arrays.uniform(-9, 9, 2)].ravel()]
        options["warp"] = matrix + draw.choice([[], [*arrays.uniform(-0.02, 0.02, 2), 1]])
        options |= maybe(
            0.7, border=BORDERS, filter=WARP_TAPS, warp_size=[(side(), side())], warp_inverse=[True, False]
        )
        options |= maybe(0.3, chroma_filter=WARP_TAPS)
    else:
        if draw.random() < 0.3:
            left, top = draw.randrange(width), draw.randrange(height)
            options["crop"] = f"{draw.randint(1, width - left)}x{draw.randint(1, height - top)}+{left}+{top}"
        if draw.random() < 0.5:
            options |= {"resize": (side(), side())} | maybe(0.5, fit=FITS) | maybe(0.2, no_enlarge=[True])
        options |= maybe(0.5, filter=FILTERS) | maybe(0.3, chroma_filter=FILTERS)

    if draw.random() < 0.3:
        options["blend"] = draw.choice(["#ff8000", picture(), picture()])
        options |= draw.choice([{}, {"alpha": draw.random()}, {"mask": shares()}, {"weights": (shares(), shares())}])
    if draw.random() < 0.2:
        options["overlay"] = picture()
        options |= maybe(0.5, anchor=ANCHORS, at=[(-3, 2), (5, -1)], overlay_size=["50%", "9x5"], opacity=[0.6])
    if made.model != "yuv" and made.depth == 8 and draw.random() < 0.5:
        options |= maybe(0.6, layout=TENSOR_LAYOUTS, dtype=["float16", "float32"])
        options |= maybe(0.3, white=[255], mean=[0.45, -2], std=[0.225, -3])
    if draw.random() < 0.15:
        options |= maybe(1, in_transfer=["pq", "hlg"]) | maybe(0.3, tonemap=["on", "off"])
    if draw.random() < 0.15 and options.get("tonemap") != "off":
        options |= maybe(0.8, in_colorspace=list(COLOUR_SPACES), colorspace=OUTPUT_SPACES)
    return options
