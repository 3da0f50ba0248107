"""Each row of the table of output types writes what it says."""

import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv.batching.fingerprints import is_complete_image, is_truncated_image
from gpuconv.filetypes.output_types import BY_SUFFIX, OUTPUT_TYPES, OutputType
from gpuconv.model.formats import FORMATS
from gpuconv.options.table import DECLARATIONS

IMAGES = [
    (suffix, format) for row in OUTPUT_TYPES if row.kind == "image" for suffix in row.suffixes for format in row.formats
]


def written(folder, suffix, format):
    """Write a smooth picture whose four channels all differ. Return its path, the report, and the picture as RGBA."""
    ramp = np.add.outer(np.arange(16), np.arange(24)).astype(np.uint8)
    picture = np.dstack([ramp + 180, ramp + 100, ramp + 20, ramp + 140])
    if not FORMATS[format].has_alpha:
        picture[..., 3] = 255
    if format.startswith("gray"):
        picture[..., :3] = picture[..., 1:2]
    np.save(folder / "picture.npy", picture if FORMATS[format].has_alpha else picture[..., :3])
    path, lossless = folder / f"a.{suffix}", "lossless" in BY_SUFFIX[suffix].options
    return path, gpuconv.convert(folder / "picture.npy", path, format=format, lossless=lossless), picture


@pytest.mark.parametrize(("suffix", "format"), IMAGES)
def test_an_image_is_of_the_type_that_its_suffix_names(suffix, format, tmp_path):
    path, report, picture = written(tmp_path, suffix, format)
    with Image.open(path) as image:
        assert image.format == Image.registered_extensions()[path.suffix]
        narrowed = Image.fromarray((np.asarray(image) // 257).astype(np.uint8)) if image.mode == "I;16" else image
        pixels = np.asarray(narrowed.convert("RGBA"), int)
    if suffix == "gif":  # A pixel is either opaque or transparent, and all of these have more than half their alpha.
        picture[..., 3] = 255
    assert report.output_summary.endswith(BY_SUFFIX[suffix].title)
    assert np.abs(pixels - picture).max() <= (2 if BY_SUFFIX[suffix].title == "JPEG" else 0)


@pytest.mark.parametrize(("suffix", "format"), IMAGES)
def test_a_batch_can_tell_a_truncated_image(suffix, format, tmp_path):
    path = written(tmp_path, suffix, format)[0]
    whole = path.read_bytes()
    assert is_complete_image(path) and not is_truncated_image(path)
    for length in (0, 1, 2, 5, 11, 30, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        assert is_truncated_image(path) and not is_complete_image(path), length


def test_an_image_type_needs_an_encoder():
    with pytest.raises(TypeError, match="QOI needs an encoder"):
        OutputType("QOI", "image", ("qoi",), formats=("rgb",))


def test_every_encoding_option_belongs_to_an_output_type():
    encoding = {name for name, declared in DECLARATIONS.items() if declared.group == "Encoding"}
    assert {name for row in OUTPUT_TYPES for name in row.options} == encoding - {
        "number",
        "container",
        "tile",
        "out_fps",
    }


def test_no_two_types_share_a_suffix_or_a_title():
    assert len(BY_SUFFIX) == sum(len(row.suffixes) for row in OUTPUT_TYPES)
    assert len({row.title for row in OUTPUT_TYPES}) == len(OUTPUT_TYPES)
