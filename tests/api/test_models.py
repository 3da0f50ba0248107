"""The recipes for models in docs/recipes.md, against the preprocessing of each model's library."""

import re
import shlex
from functools import cache
from itertools import product

import cv2
import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv.cli.commands import run
from tests.support import ROOT, spec_for
from tests.support.ffmpeg import ffmpeg
from tests.support.outputs import manifest, pixels

_PAGE = (ROOT / "docs/recipes.md").read_text().replace("\\\n", "")
RECIPES = {name: shlex.split(flags) for name, flags in re.findall(r"convert photo.jpg (\w+).npy (.*)", _PAGE)}
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
# Once resized, these leave margins of 0, 1, 2 and 3 modulo 4. In the last two, YOLO's scaled side ends in a half.
SHAPES = [(500, 375), (375, 500), (640, 427), (333, 500), (503, 500), (150, 97), (1280, 721), (585, 1280)]


def resized(image, shorter, filter):
    """torchvision's `Resize(shorter)` of a Pillow image."""
    longer = int(shorter * max(image.size) / min(image.size))
    return image.resize((shorter, longer) if image.width <= image.height else (longer, shorter), filter)


def centre_cropped(array, width, height):
    """torchvision's `CenterCrop`, which first pads a picture that is too small."""
    rows, columns = max(0, height - array.shape[0]), max(0, width - array.shape[1])
    array = np.pad(array, [(rows // 2, (rows + 1) // 2), (columns // 2, (columns + 1) // 2), (0, 0)])
    top, left = round((array.shape[0] - height) / 2.0), round((array.shape[1] - width) / 2.0)
    return array[top : top + height, left : left + width]


def by_torchvision(image, shorter, filter, mean, std):
    cropped = centre_cropped(np.asarray(resized(image, shorter, filter)), 224, 224)
    return ((cropped / 255 - mean) / std).transpose(2, 0, 1)


def by_ultralytics(image, width=640, height=640):
    scale = min(640 / image.height, 640 / image.width)
    size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    halves = (height - size[1]) / 2, (width - size[0]) / 2
    margins = [round(half + nudge) for half in halves for nudge in (-0.1, 0.1)]
    small = cv2.resize(np.asarray(image), size, interpolation=cv2.INTER_LINEAR)
    return cv2.copyMakeBorder(small, *margins, cv2.BORDER_CONSTANT, value=(114,) * 3).transpose(2, 0, 1) / 255


def by_transformers(name, image, **settings):
    import transformers  # This takes a second or two, so it is not done while the tests are collected.

    return getattr(transformers, name)(**settings)(image, return_tensors="np")["pixel_values"][0]


# For each recipe: the library's preprocessing, and the values by which it divides.
LIBRARIES = {
    "torchvision": (lambda image: by_torchvision(image, 256, Image.BILINEAR, *IMAGENET), IMAGENET[1]),
    "clip": (lambda image: by_transformers("CLIPImageProcessorPil", image), CLIP[1]),
    "openai_clip": (lambda image: by_torchvision(image, 224, Image.BICUBIC, *CLIP), CLIP[1]),
    "vit": (lambda image: by_transformers("ViTImageProcessorPil", image), (0.5,) * 3),
    "yolo": (by_ultralytics, (1,) * 3),
}


@pytest.fixture(scope="module")
def photos(media, tmp_path_factory):
    """JPEG files of each of the shapes, cut from a street scene."""
    folder = tmp_path_factory.mktemp("photos")
    ffmpeg("-i", media / "video/street_1080p.264", "-frames:v", "1", folder / "street.bmp")
    with Image.open(folder / "street.bmp") as street:
        for width, height in SHAPES:
            picture = street if height <= street.height else street.transpose(Image.ROTATE_90)
            picture.crop((300, 200, 300 + width, 200 + height)).save(folder / f"{width}x{height}.jpg", quality=90)
    return folder


def mean_error(recipe, flags, photo, output):
    """Return the mean difference between the flags' result and the library's, in 8-bit steps."""
    assert run(["convert", str(photo), str(output), "--overwrite", "--quiet", *flags]) == 0
    preprocess, std = LIBRARIES[recipe]
    with Image.open(photo) as image:
        expected = preprocess(image)
    (actual,) = np.load(output)
    assert actual.shape == expected.shape
    return 255 * (np.abs(actual - expected).mean((1, 2)) * std).mean()


def test_the_recipes_match_their_libraries(photos, tmp_path):
    """This is one test, so that only one process of a parallel run imports transformers."""
    assert RECIPES.keys() == LIBRARIES.keys()
    errors = {
        (recipe, photo.stem): mean_error(recipe, flags, photo, tmp_path / "x.npy")
        for (recipe, flags), photo in product(RECIPES.items(), sorted(photos.glob("*.jpg")))
    }
    assert len(errors) == 5 * len(SHAPES) and {key: error for key, error in errors.items() if error >= 0.5} == {}

    # The shapes do tell the roundings apart.
    assert mean_error("clip", RECIPES["openai_clip"], photos / "640x427.jpg", tmp_path / "x.npy") > 1
    plain = [word for word in RECIPES["yolo"] if word not in ("--rounding", "ultralytics")]
    assert mean_error("yolo", plain, photos / "1280x721.jpg", tmp_path / "x.npy") > 0.5

    picture = np.random.default_rng(0).integers(1, 256, (9, 10, 3), np.uint8)
    only_crop = {"do_resize": False, "do_rescale": False, "do_normalize": False}
    for width, height in product(range(6, 15), (6, 8, 10, 12)):
        size = {"width": width, "height": height}
        expected = by_transformers("CLIPImageProcessorPil", Image.fromarray(picture), crop_size=size, **only_crop)
        crop = gpuconv.Converter(in_format="rgb", in_size=(10, 9), center_crop=(width, height), rounding="transformers")
        assert np.array_equal(crop(picture), expected.transpose(1, 2, 0)), size


def test_yolos_smallest_rectangle(photos):
    options = {"resize": "640x640", "fit": "inside", "center_crop": "640x384", "rounding": "ultralytics"}
    (frame,) = gpuconv.read(photos / "1280x721.jpg", **options, fill="#727272", filter="bilinear", no_antialias=True)
    with Image.open(photos / "1280x721.jpg") as image:
        assert np.abs(frame.data - 255 * by_ultralytics(image, 640, 384).transpose(1, 2, 0)).mean() < 0.5


def test_the_sizes_are_torchvisions_and_ultralytics():
    for width, height, side in np.random.default_rng(0).integers(1, (900, 900, 300), (300, 3)).tolist():
        longer = int(side * max(width, height) / min(width, height))
        expected = (side, longer) if width <= height else (longer, side)
        assert max(expected) > 65_535 or spec_for((width, height), shorter_side=side).result.size == expected
    for width, height in product((768, 1280, 1792, 3840), range(601, 641)):
        placed = spec_for((width, height), resize="640x640", fit="contain", rounding="ultralytics").framing.placed
        assert placed.size == (640, round(height * (640 / width)))


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_a_centre_crop_cuts_and_pads_as_torchvision_does(device):
    picture = np.random.default_rng(0).integers(1, 256, (9, 10, 3), np.uint8)
    for size in product(range(5, 15), range(5, 14)):
        crop = gpuconv.Converter(in_format="rgb", in_size=(10, 9), center_crop=size, device=device)
        assert np.array_equal(crop(picture), centre_cropped(picture, *size)), size


@cache
def whole_frame(path, shorter):
    return next(gpuconv.read(path, frame=0, shorter_side=shorter))


@pytest.mark.parametrize("name", ["rotated_90.mov", "late_start_anamorphic.mp4"])
@pytest.mark.parametrize("size", [(30, 31), (51, 36)], ids=str)
def test_rotated_and_anamorphic_video_is_cropped_as_it_is_shown(media, name, size, tmp_path):
    whole = whole_frame(media / "video" / name, 45)
    report = gpuconv.convert(media / "video" / name, f"{tmp_path}/", frame=0, shorter_side=45, center_crop=size)
    width, height = report.source["size"]
    assert whole.data.shape[:2] == (45 * height // min(width, height), 45 * width // min(width, height))
    assert np.abs(pixels(tmp_path / "000000.png") - centre_cropped(whole.data, *size).astype(int)).max() <= 1
    assert gpuconv.verify(media / "video" / name, frame=0, shorter_side=45, center_crop=size, format="i420").passed

    # The transform moves each pixel of the resized picture to where the crop put it.
    positions = centre_cropped(np.dstack(np.indices(whole.data.shape[:2])[::-1]), *size)
    shift = np.array(manifest(tmp_path)["transform"]) @ np.linalg.inv(whole.transform)
    assert np.allclose(shift @ [*positions[15, 20], 1], [20, 15, 1])
