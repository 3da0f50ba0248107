"""Each row of the table of output types writes what it says."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv.filetypes.output_types import BY_SUFFIX, OUTPUT_TYPES, OutputType
from gpuconv.options.table import DECLARATIONS

IMAGES = [
    (suffix, format) for row in OUTPUT_TYPES if row.kind == "image" for suffix in row.suffixes for format in row.formats
]


@pytest.mark.parametrize(("suffix", "format"), IMAGES)
def test_an_image_is_of_the_type_that_its_suffix_names(suffix, format, tmp_path):
    row, path = BY_SUFFIX[suffix], tmp_path / f"a.{suffix}"
    ramp = np.broadcast_to(np.arange(100, 135, dtype=np.uint8).reshape(5, 7, 1), (5, 7, 3))
    np.save(tmp_path / "ramp.npy", ramp)
    report = gpuconv.convert(tmp_path / "ramp.npy", path, format=format)
    with Image.open(path) as image:
        assert image.format == Image.registered_extensions()[path.suffix] and report.output_summary.endswith(row.title)
        pixels = np.asarray(image) / 257 if image.mode == "I;16" else np.asarray(image.convert("L"), float)
    assert np.abs(pixels - ramp[..., 0]).max() <= 2
    if row.first_and_last_bytes:
        first, last = row.first_and_last_bytes
        assert Path(path).read_bytes()[:2] == first and Path(path).read_bytes()[-8:].endswith(last)


def test_an_image_type_needs_an_encoder():
    with pytest.raises(TypeError, match="WebP needs an encoder"):
        OutputType("WebP", "image", ("webp",), formats=("rgb",))


def test_every_encoding_option_belongs_to_an_output_type():
    encoding = {name for name, declared in DECLARATIONS.items() if declared.group == "Encoding"}
    assert {name for row in OUTPUT_TYPES for name in row.options} == encoding - {"number", "container"}


def test_no_two_types_share_a_suffix_or_a_title():
    assert len(BY_SUFFIX) == sum(len(row.suffixes) for row in OUTPUT_TYPES)
    assert len({row.title for row in OUTPUT_TYPES}) == len(OUTPUT_TYPES)
