"""A colour-managed viewer shows the output as it shows the input."""

import json
import warnings
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import gpuconv
from tests.support import SAMPLES
from tests.support.ffmpeg import description, ffmpeg
from tests.support.viewer import shown, to_srgb

PATCHES = np.uint8([(220, 40, 40), (40, 180, 70), (224, 160, 130), (128, 128, 128), (40, 90, 200), (60, 60, 60)])
PICTURE = PATCHES[None].repeat(32, 0).repeat(32, 1)
D65, D50 = [0.3127, 0.329, 1], [0.3457, 0.3585, 1]
P3 = [0.68, 0.32, 1, 0.265, 0.69, 1, 0.15, 0.06, 1]
BT709 = [0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1]
LEVELS = np.linspace(0, 1, 1024)
SRGB_CURVE = np.float32(np.where(LEVELS <= 0.04045, LEVELS / 12.92, ((LEVELS + 0.055) / 1.055) ** 2.4))
LIGHTNESS_CURVE = np.float32(np.where(LEVELS <= 0.08, LEVELS / 9.033, ((LEVELS + 0.16) / 1.16) ** 3))


def profile(primaries, white=D65, **curve):
    return imagecodecs.cms_profile("rgb", whitepoint=white, primaries=primaries, **curve)


PROFILES = {
    "display-p3": profile(P3, transferfunction=SRGB_CURVE),
    "adobe-rgb": profile([0.64, 0.33, 1, 0.21, 0.71, 1, 0.15, 0.06, 1], gamma=563 / 256),
    "custom-gamma-1.8": profile([0.7347, 0.2653, 1, 0.1596, 0.8404, 1, 0.0366, 0.0001, 1], D50, gamma=1.8),
    "icc": profile([0.67, 0.33, 1, 0.21, 0.71, 1, 0.14, 0.08, 1], D50, transferfunction=LIGHTNESS_CURVE),
}


@pytest.fixture(autouse=True)
def in_a_folder_without_warnings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "(?!The input's .* become)", gpuconv.ConversionWarning)
        yield


def saved(name, profile=None, picture=PICTURE):
    """Save an sRGB picture in the space of a profile."""
    if profile:
        settings = {"colorspace": "rgb", "outcolorspace": "rgb", "intent": 1, "flags": 0x100}
        picture = imagecodecs.cms_transform(picture, imagecodecs.cms_profile("srgb"), profile, **settings)
    Image.fromarray(picture).save(name, icc_profile=profile)
    return Path(name)


def with_codes(name, pixels, primaries, transfer):
    chunks = PngInfo()
    chunks.add(b"cICP", bytes([primaries, transfer, 0, 1]))
    Image.fromarray(pixels).save(name, pnginfo=chunks)
    return Path(name)


def patches(pixels):
    return pixels[16::32, 16::32].reshape(-1, pixels.shape[2]).astype(int)


def converted(source, name, **options):
    gpuconv.convert(source, name, **options)
    return Path(name)


def first_frame(source, **options):
    with gpuconv.read(source, **options) as reader:
        return next(reader)


BEST_QUALITY = {"a.png": {}, "a.npy": {}, "a.jpg": {"quality": 100}, "a.mkv": {"codec": "ffv1", "format": "yuv444p16"}}


@pytest.mark.parametrize("output", BEST_QUALITY)
@pytest.mark.parametrize("space", PROFILES)
def test_every_output_looks_like_a_picture_with_a_profile(space, output):
    source = saved("in.png", PROFILES[space])
    assert gpuconv.probe(source).colorspace == {"value": space, "from": "profile"}
    result = patches(shown(converted(source, output, **BEST_QUALITY[output])))
    if output == "a.jpg":  # JPEG's own rounding is magnified on the way to sRGB, so the input gets it too.
        Image.open(source).save("in.jpg", quality=100, subsampling=0, icc_profile=PROFILES[space])
    assert np.abs(result - patches(shown(Path("in.jpg") if output == "a.jpg" else source))).max() <= 1


@pytest.mark.parametrize("output", BEST_QUALITY)
@pytest.mark.parametrize(
    "name",
    ["p3_profile.jpg", "p3_codes.heic", "p3.mp4", "linear.exr", "gamma_1.png", "grey_linear_profile.jpg",
     "narrow_range.png", "limited_range.avif"],
)  # fmt: skip
def test_every_output_shows_the_patches_of_a_public_file(media, name, output):
    # An array keeps integers that differ from sRGB only by their curve, so it is asked for sRGB.
    options = BEST_QUALITY[output] | ({"colorspace": "srgb"} if output == "a.npy" else {})
    options |= {"in_fps": 25} if name.endswith(".exr") else {}
    result = patches(shown(converted(media.parent / "faults" / name, output, frame=0, **options)))
    assert np.abs(result - (PATCHES[:, 1:2] if name.startswith("grey") else PATCHES)).max() <= 3


@pytest.mark.parametrize("space", PROFILES)
def test_the_reference_agrees_with_littlecms(space):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    Image.fromarray(noise).save("in.png", icc_profile=PROFILES[space])
    theirs = to_srgb(Image.fromarray(noise), PROFILES[space]).astype(int)
    assert np.abs(shown(converted("in.png", "a.npy", device="reference")) - theirs).max() <= 1


@pytest.mark.parametrize(
    ("primaries", "transfer", "their_primaries", "their_transfer"),
    [
        (12, 13, "smpte432", "iec61966-2-1"),
        (9, 14, "bt2020", "iec61966-2-1"),
        (22, 13, "22", "iec61966-2-1"),
        (9, 8, "bt2020", "linear"),
    ],
)
def test_the_reference_agrees_with_zscale(primaries, transfer, their_primaries, their_transfer):
    noise = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    ours = first_frame(with_codes("in.png", noise, primaries, transfer), device="reference", white=255).data
    zscale = f"zscale=pin={their_primaries}:tin={their_transfer}:p=bt709:t=iec61966-2-1:agamma=0,format=gbrpf32le"
    planes = np.float32(noise.transpose(2, 0, 1)[[1, 2, 0]] / 255).tobytes()
    output = ffmpeg(
        "-f", "rawvideo", "-pix_fmt", "gbrpf32le", "-s", "32x32", "-i", "-", "-vf", zscale, "-f", "rawvideo", "-",
        stdin=planes,
    )  # fmt: skip
    theirs = 255 * np.frombuffer(output, "<f4").reshape(3, 32, 32)[[2, 0, 1]].transpose(1, 2, 0).clip(0, 1)
    assert np.abs(ours - theirs).max() < 0.1


@pytest.mark.parametrize(
    ("code", "primaries", "white"),
    [(11, P3, [0.314, 0.351, 1]), (4, [0.67, 0.33, 1, 0.21, 0.71, 1, 0.14, 0.08, 1], [0.31, 0.316, 1])],
)
def test_another_white_point_is_adapted_as_littlecms_adapts_it(code, primaries, white):
    """zscale cannot check these, because it does not adapt the white point."""
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    theirs = to_srgb(Image.fromarray(noise), profile(primaries, white, transferfunction=SRGB_CURVE)).astype(int)
    assert np.abs(first_frame(with_codes("in.png", noise, code, 13), device="reference").data - theirs).max() <= 1


ORDINARY_PROFILES = [
    imagecodecs.cms_profile("srgb"),
    profile(BT709, gamma=2.2),
    profile([0.63, 0.34, 1, 0.31, 0.595, 1, 0.155, 0.07, 1], transferfunction=SRGB_CURVE),
    b"not a profile".ljust(16) + b"RGB " + bytes(200),
]


@pytest.mark.parametrize("number", range(len(ORDINARY_PROFILES)))
def test_a_profile_that_acts_like_srgb_changes_no_byte(number):
    Image.fromarray(PICTURE).save("in.png", icc_profile=ORDINARY_PROFILES[number])
    frame = first_frame("in.png")
    assert frame.colorspace["value"] == "srgb" and np.array_equal(frame.data, PICTURE)


@pytest.mark.parametrize("codes", [(1, 1), (5, 6), (6, 6), (1, 4), (7, 7), (2, 2), (1, 13)])
def test_ordinary_codes_change_no_byte_and_are_not_written(codes):
    source = with_codes("in.png", PICTURE, *codes)
    assert np.array_equal(first_frame(source).data, PICTURE)
    assert converted(source, "a.png").read_bytes() == converted(saved("plain.png"), "b.png").read_bytes()


def test_pictures_keep_their_space_and_their_values():
    source = saved("in.png", PROFILES["display-p3"])
    with Image.open(source) as before, Image.open(converted(source, "a.png")) as after:
        assert after.info["icc_profile"] == PROFILES["display-p3"] and after.tobytes() == before.tobytes()
    assert "smpte432" in description(converted(source, "a.mp4"))
    assert converted("a.mp4", "b.png").read_bytes().partition(b"cICP")[2][:4] == bytes([12, 13, 0, 1])


def test_repacking_yuv_is_lossless_and_says_how_to_read_it_back():
    video = converted(saved("in.png", PROFILES["display-p3"]), "a.mkv", codec="ffv1")
    with pytest.warns(gpuconv.ConversionWarning, match="--in-colorspace display-p3"):
        raw = converted(video, "a.i420")
    assert raw.read_bytes() == ffmpeg("-i", video, "-f", "rawvideo", "-")
    again = first_frame(raw, in_size=(192, 32), in_colorspace="display-p3")
    assert np.array_equal(again.data, first_frame(video).data) and again.source_colorspace["from"] == "flag"


def test_integers_that_differ_only_by_their_curve_stay_as_stored():
    frame = first_frame(with_codes("in.png", PICTURE, 1, 8))
    assert np.array_equal(frame.data, PICTURE) and frame.colorspace == {"value": "linear", "from": "tag"}
    assert patches(first_frame("in.png", colorspace="srgb").data)[3].tolist() == [188] * 3


def test_linear_floats_take_the_srgb_curve_only_when_they_become_integers():
    np.save("in.npy", np.full((4, 4, 3), 0.21586, np.float32))
    for format, grey in (("rgb", 128), ("gray", 128), ("rgb48", 128 * 257)):
        assert first_frame("in.npy", in_colorspace="linear", format=format).data[0, 0, 0].item() == pytest.approx(
            grey, rel=5e-4
        )
    assert first_frame("in.npy", in_colorspace="linear", dtype="float32").data == pytest.approx(0.21586)


def test_the_options_overrule_the_defaults():
    source = saved("in.png", PROFILES["display-p3"])
    stored = np.asarray(Image.open(source))
    assert np.array_equal(first_frame(source, colorspace="keep").data, stored)
    assert np.array_equal(first_frame(source, in_colorspace="srgb").data, stored)
    assert np.abs(first_frame(saved("plain.png"), colorspace="display-p3").data - stored.astype(int)).max() <= 1
    for name, options in (("a.png", {"colorspace": "srgb"}), ("b.png", {"in_colorspace": "srgb"})):
        assert b"iCCP" not in converted(source, name, **options).read_bytes()
    assert np.abs(shown(converted("plain.png", "c.jpg", colorspace="display-p3", quality=100)) - PICTURE).max() <= 4


def test_keeping_a_space_that_the_output_cannot_describe_gives_a_warning():
    with pytest.warns(gpuconv.ConversionWarning, match="MP4 cannot describe the colour space adobe-rgb"):
        converted(saved("in.png", PROFILES["adobe-rgb"]), "a.mp4", colorspace="keep")


@pytest.mark.parametrize("output", ["a.png", "a.npy"])
@pytest.mark.parametrize("main", [None, "display-p3", "adobe-rgb", "icc"])
def test_everything_that_is_added_comes_into_the_main_pictures_space(main, output):
    """The viewer's own rounding in the main picture's space is the limit, so that is what each result must match."""
    space = PROFILES.get(main)
    expected = patches(shown(saved("expected.png", space))) if output == "a.png" else PATCHES
    background = saved("in.png", space, np.zeros_like(PICTURE))
    others = [saved(f"{name}.png", PROFILES.get(name)) for name in ("srgb", "display-p3", "icc")]
    for other in others:
        for options in ({"overlay": other}, {"blend": other, "alpha": 1}):
            result = shown(converted(background, output, overwrite=True, **options))
            assert np.abs(patches(result) - expected).max() <= 3, options
    for options in ({"blend": "#dc2828", "alpha": 1}, {"resize": "192x192", "fit": "contain", "fill": "#dc2828"}):
        assert np.abs(shown(converted(background, output, overwrite=True, **options))[0, 0] - expected[0]).max() <= 1
    assert gpuconv.verify(
        background, overlay=others[2], blend=others[1], resize="96x96", fit="contain", fill="#dc2828"
    ).passed


def test_a_video_over_a_picture_with_an_unusual_profile_gives_srgb():
    clip, background = SAMPLES / "motion.mp4", saved("in.png", PROFILES["icc"])
    result = shown(converted(background, "a.png", blend=clip, alpha=1))
    assert np.abs(result - first_frame(clip, resize="192x32").data).max() <= 1


def test_a_mask_is_not_a_picture():
    mask = with_codes("mask.png", np.full((32, 192), 51, np.uint8), 1, 8)
    black = saved("in.png", picture=np.zeros_like(PICTURE))
    assert (first_frame(black, blend="#ffffff", mask=mask).data == 51).all()


@pytest.mark.parametrize("first", ["srgb", "display-p3"])
def test_a_sequence_of_differing_files_gets_one_space_where_the_output_has_one(first):
    names = [first, "adobe-rgb", "srgb", "icc", "display-p3"]
    Path("in").mkdir()
    for number, name in enumerate(names):
        saved(f"in/{number}.png", PROFILES.get(name))
    video = converted("in/%d.png", "a.mkv", in_fps=1, **BEST_QUALITY["a.mkv"])
    for frames in (np.load(converted("in/%d.png", "a.npy")), [frame.data for frame in gpuconv.read(video)]):
        assert len(frames) == 5 and max(np.abs(patches(frame) - PATCHES).max() for frame in frames) <= 2
    manifest = json.loads((converted("in/%d.png", "out/") / "manifest.json").read_text())
    assert [(manifest | entry)["settings"]["colorspace"] for entry in manifest["frames"]] == names


def test_a_sequence_of_depth_maps_stays_as_stored_whatever_their_curves():
    depths = PICTURE[..., 0]
    with_codes("0.png", depths, 1, 8)
    Image.fromarray(depths).save("1.png")
    assert (np.load(converted("%d.png", "a.npy", format="gray"))[..., 0] == depths).all()


@pytest.mark.parametrize("output", ["a.png", "a.mp4", "a.npy"])
def test_a_log_curve_is_refused_by_name(output):
    source = with_codes("in.png", PICTURE, 1, 9)
    with pytest.raises(gpuconv.InputError, match=r"logarithmic \(100:1\) curve"):
        converted(source, output)
    assert not Path(output).exists() and gpuconv.probe(source).colorspace == {"value": "log", "from": "tag"}


def test_the_values_of_a_log_curve_can_be_taken_but_never_get_another_tag():
    source = with_codes("in.png", PICTURE, 1, 9)
    frame = first_frame(source, colorspace="keep")
    assert np.array_equal(frame.data, PICTURE) and frame.colorspace["value"] == "log"
    assert "log100" in description(converted(source, "a.mkv", colorspace="keep"))
    with pytest.raises(gpuconv.InputError, match="logarithmic"):
        converted(source, "a.jpg", colorspace="keep")
    assert np.array_equal(shown(converted(source, "a.png", in_colorspace="srgb")), PICTURE)


def test_the_report_and_the_frame_name_the_space_and_its_origin():
    source = saved("in.png", PROFILES["display-p3"])
    report, frame = gpuconv.convert(source, "a.npy"), first_frame(source)
    assert report.source["colorspace"] == frame.source_colorspace == {"value": "display-p3", "from": "profile"}
    assert report.settings["colorspace"] == "srgb" and frame.colorspace == {"value": "srgb", "from": "converted"}
    assert "Display P3 (from the ICC profile)" in report.source_summary and "sRGB" in report.output_summary
    assert any("converted from Display P3 to sRGB" in note for note in report.notes)
    assert first_frame(saved("plain.png")).colorspace == {"value": "srgb", "from": "guess"}
