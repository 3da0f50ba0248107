"""`gpuconv probe` on raw files that nothing describes."""

import json
import shlex
import shutil
import tracemalloc

import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv.cli.commands import run
from gpuconv.guessing import dump
from tests.support import SAMPLES
from tests.support.dumps import CAPTURE_FORMATS, FILLS, FORMATS, KINDS, Recipe, pack, sensor_view
from tests.support.foreign_dumps import FOREIGN
from tests.support.outputs import names, pixels


def synthetic_picture(size, seed=0):
    """Return coloured patches under a texture, so that chroma has its edges where luma has them."""
    random = np.random.default_rng(seed)

    def field(across, down, channels, resampling):
        planes = random.uniform(-1, 1, (channels, down, across)).astype(np.float32)
        return np.stack([Image.fromarray(plane).resize(size, resampling) for plane in planes], axis=-1)

    grid = (5 + seed, 7 + 6 * seed)
    patches = 50 * field(*grid, 1, Image.Resampling.NEAREST) + 25 * field(*grid, 3, Image.Resampling.NEAREST)
    texture = 20 * field(size[0] // 3, size[1] // 3, 1, Image.Resampling.BILINEAR)
    return 120 + patches + texture + 12 * field(9, 9, 3, Image.Resampling.BILINEAR)


def write(path, recipe, frames=None):
    """Write a dump, and return what `best` should return for it."""
    frames = frames or [synthetic_picture(recipe.size)]
    data, stride, rows = pack(frames, recipe, np.random.default_rng(1))
    path.write_bytes(data)
    return KINDS.get(recipe.format, recipe.format), list(recipe.size), stride, rows, len(frames)


def best(path, **options):
    """Return the format, size, stride, stored rows and frame count of the first candidate."""
    first = gpuconv.probe(path, **options).candidates[0]
    return first.format, first.size, first.stride, first.rows, first.frames


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "dump.bin"


@pytest.mark.parametrize(("number", "format"), list(enumerate(FORMATS)))
def test_every_format(path, number, format):
    size = (85 + 3 * number, 53 + number // 2)
    truth = write(path, Recipe(format, size))
    first, *others = gpuconv.probe(path).candidates
    assert (first.format, first.size, first.stride, first.rows, first.frames) == truth
    assert format in [candidate.format for candidate in (first, *others[:1])]


@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize("format", ["nv12", "i010", "bgr"])
def test_padding(path, format, fill):
    recipe = Recipe(format, (106, 70), 64, 16, fill, last_row_padded=fill != "constant")
    assert write(path, recipe, [synthetic_picture(recipe.size)] * 2) == best(path)


@pytest.mark.parametrize(
    ("format", "seeds"), [("i420", [0] * 25), ("gray", [0] * 3), ("nv12", [1, 2, 3]), ("rgba", [1, 2, 3])]
)
def test_frames_are_counted(path, format, seeds):
    assert write(path, Recipe(format, (88, 60)), [synthetic_picture((88, 60), seed) for seed in seeds]) == best(path)


@pytest.mark.parametrize("format", ["nv12", "rgb"])
def test_a_letterbox_is_picture_and_not_padding(path, format):
    boxed = np.pad(synthetic_picture((120, 50)), ((15, 15), (0, 0), (0, 0)))
    assert write(path, Recipe(format, (120, 80), 1, 32), [boxed]) == best(path)


def test_grey_rgb_is_not_wide_grey(path):
    assert write(path, Recipe("rgb", (90, 62)), [synthetic_picture((90, 62))[..., :1].repeat(3, axis=-1)]) == best(path)


def test_blank_frames_at_the_start(path):
    frames = [np.zeros((96, 128, 3))] + [synthetic_picture((128, 96))] * 2
    assert write(path, Recipe("nv12", (128, 96)), frames) == best(path)


def test_a_last_plane_without_its_padding_rows(path):
    truth = write(path, Recipe("nv12", (128, 72), 1, 16))
    path.write_bytes(path.read_bytes()[: 128 * (80 + 36)])
    assert best(path) == truth


@pytest.mark.parametrize(
    ("name", "format", "size", "frames"),
    [
        ("clip_424x232.nv12", "nv12", [424, 232], 16),
        ("photo_1280x720.p010", "p010", [1280, 720], 1),
        ("photo_318x240.yu12", "i420", [318, 240], 1),
        ("photo_320x240.rgb", "rgb", [320, 240], 1),
        ("photo_320x240.yu12", "i420", [320, 240], 1),
    ],
)
def test_real_files(path, media, name, format, size, frames):
    path.symlink_to(media / "raw" / name)
    result = gpuconv.probe(path)
    assert (result.kind, result.format, result.size, result.frames) == ("raw", format, size, frames)


@pytest.mark.parametrize("name", ["bars_256x144.nv12", "gradients_255x143.i420"])
def test_the_drawn_samples(path, name):
    shutil.copy(SAMPLES / name, path)
    described = gpuconv.probe(SAMPLES / name)
    assert best(path)[:2] == (described.format, described.size) and described.candidates == []


@pytest.mark.parametrize(("name", "frames"), [("-it's a $dump.raw", 1), ("100%d", 3)])
def test_the_command_works_when_pasted(path, capfd, name, frames):
    picture = synthetic_picture((100, 60))
    write(path.with_name(name), Recipe("nv12", (100, 60), 64, 16, "random"), [picture] * frames)
    assert run(["probe", "--json", "--", name]) == 0
    first = json.loads(capfd.readouterr().out)["candidates"][0]
    program, *arguments = shlex.split(first["command"])
    assert program == "gpuconv" and run(arguments) == 0
    written = sorted(path.parent.rglob("*.png"))
    assert len(written) == frames and np.abs(pixels(written[-1]) - picture).mean() < 3
    assert gpuconv.convert(name, "all.npy", **first["options"]).frames == frames


def test_a_note_says_that_the_channel_order_is_unknown(path, capfd):
    write(path, Recipe("nv21", (100, 60), 128))
    assert run(["probe", "dump.bin"]) == 0
    text = capfd.readouterr().out
    assert "1. 100x60 nv12, stride 128, 1 frame" in text and "2. 100x60 nv21" in text
    assert "does not show whether this is nv12 or nv21" in text and gpuconv.probe(path).notes[0] in text


@pytest.mark.parametrize(
    "data",
    [np.random.default_rng(0).bytes(115_200), bytes(115_200), b"\x51" * 76_800 + b"\x80" * 38_400, b"abc"],
    ids=["noise", "zeros", "flat", "tiny"],
)
def test_it_says_when_it_cannot_tell(path, capfd, data):
    path.write_bytes(data)
    assert run(["probe", "dump.bin", "--preview", "sheet.png"]) == 0
    assert "cannot tell" in capfd.readouterr().out and names(path.parent) == ["dump.bin"]
    result = gpuconv.probe(path)
    assert (result.kind, result.size, result.candidates) == ("raw", None, [])


def test_names_and_flags_narrow_the_search(path):
    write(path, Recipe("nv21", (100, 60), 128, 32))
    named = shutil.copy(path, "dump.nv21")
    for result in (gpuconv.probe(named), gpuconv.probe(path, in_format="nv21")):
        assert {candidate.format for candidate in result.candidates} == {"nv21"} and result.size == [100, 60]
    assert best(path, in_size="98x60") == ("nv12", [98, 60], 128, 64, 1)
    assert best(shutil.copy(path, "dump"), in_stride=128, in_rows=64) == ("nv12", [100, 60], 128, 64, 1)
    assert gpuconv.probe(path, in_rows=1000).candidates == []

    path.write_bytes(b"a header." + path.read_bytes())
    assert gpuconv.probe(path, in_offset=9).candidates[0].command.endswith("--in-stride 128 --in-rows 64 --in-offset 9")


@pytest.mark.parametrize("name", ["cam_100x60.nv12", "cam_100x60.yuv", "cam_640x480.nv12"])
def test_a_description_that_does_not_fit(path, name):
    truth = write(path.with_name(name), Recipe("nv12", (100, 60), 128, 32))
    with pytest.warns(gpuconv.ConversionWarning) as caught:
        assert best(name) == truth
    assert any("not a whole number" in str(warning.message) for warning in caught)


def test_pixels_that_start_as_a_video_does(path):
    truth = write(path, Recipe("gray", (100, 60)))
    path.write_bytes(b"\0\0\0\1" + path.read_bytes()[4:])
    assert best(path) == truth


def test_a_damaged_video_is_not_taken_for_a_dump(path):
    write(path.with_name("a.mp4"), Recipe("nv12", (100, 60)))
    path.write_bytes((SAMPLES / "motion.mp4").read_bytes()[:40])
    for name in ("a.mp4", path):
        with pytest.raises(gpuconv.InputError):
            gpuconv.probe(name)


def test_the_preview(path):
    red = np.clip(synthetic_picture((100, 60)) + np.array([70, -30, -70]), 0, 255)
    write(path, Recipe("bgr", (100, 60)), [red])
    gpuconv.probe(path, preview="sheet.png")
    sheet = pixels("sheet.png").astype(int)
    left, right = np.array_split(sheet[..., 0] - sheet[..., 2], 2, axis=1)
    assert left.mean() < -30 and right.mean() > 30
    with pytest.raises(gpuconv.OutputError, match="--overwrite"):
        gpuconv.probe(path, preview="sheet.png")
    gpuconv.probe(path, preview="sheet.png", overwrite=True)
    for options in ({"preview": "other.png"}, {"overwrite": True}):
        with pytest.raises(gpuconv.UsageError, match="Leave it out"):
            gpuconv.probe(SAMPLES / "bars_256x144.nv12", **options)


def test_only_the_start_of_a_large_file_is_read(path, monkeypatch):
    monkeypatch.setattr(dump, "MAX_LOADED_BYTES", 100_000)
    format, size, stride, rows, _ = write(path, Recipe("nv12", (128, 72)), [synthetic_picture((128, 72))] * 8)
    with path.open("ab") as file:
        file.truncate(128 * 108 * 100_003)
    tracemalloc.start()
    try:
        assert best(path) == (format, size, stride, rows, 100_003)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["my dump.bin", "a_64x48.nv12", "a_640x480.nv12"])
def test_convert_points_to_probe(path, name):
    path.with_name(name).write_bytes(bytes(5000))
    with pytest.raises(gpuconv.Error) as caught:
        gpuconv.convert(name, "out/")
    assert f"gpuconv probe {shlex.quote(name)}" in str(caught.value)


def test_colour_bars_at_the_bottom_are_not_padding(tmp_path):
    path = tmp_path / "dump.raw"
    gpuconv.convert(SAMPLES / "motion.mp4", path, format="nv12", resize="420x238", frames=2, out_matrix="bt601")
    assert tuple(gpuconv.probe(path).candidates[0].size) == (420, 238)


def test_a_plain_background_is_not_padding(tmp_path):
    shutil.copy(SAMPLES / "balloons_192x108.i420", tmp_path / "dump.bin")
    first = gpuconv.probe(tmp_path / "dump.bin", in_range="full").candidates[0]
    assert first.options == {"in_format": "i420", "in_size": "192x108", "in_range": "full"}


def test_a_picture_too_smooth_for_an_autocorrelation_peak(tmp_path):
    coarse = np.random.default_rng(1).integers(0, 256, (15, 20, 3), np.uint8)
    gpuconv.resize(coarse, (320, 240)).tofile(tmp_path / "dump.bin")
    assert gpuconv.probe(tmp_path / "dump.bin").candidates[0].options == {"in_format": "rgb", "in_size": "320x240"}


@pytest.mark.parametrize("format", [name for name in CAPTURE_FORMATS if not name.startswith("bayer")])
def test_packed_formats(path, format):
    assert write(path, Recipe(format, (120, 78), 64)) == best(path)
    assert format in [candidate.format for candidate in gpuconv.probe(path).candidates[:2]]


@pytest.mark.parametrize("depth", ["8", "10", "12", "14", "16", "10p", "12p"])
@pytest.mark.parametrize("order", ["bggr", "grbg"])
def test_a_mosaic_is_found_and_its_true_name_is_listed(path, order, depth):
    recipe = Recipe(f"bayer_{order}{depth}", (160, 96), 64)
    kind, *truth = write(path, recipe, [sensor_view(synthetic_picture(recipe.size), np.random.default_rng(0))])
    format, *found = best(path)
    assert (KINDS[format], found) == (kind, truth)
    assert recipe.format in [candidate.format for candidate in gpuconv.probe(path).candidates]


def test_planes_with_pitches_of_their_own(path):
    picture = synthetic_picture((640, 360))
    write(path, Recipe("i420", (640, 360), 256, own_pitches=True), [picture])
    first = gpuconv.probe(path).candidates[0]
    assert first.options == {"in_format": "i420", "in_size": "640x360", "in_stride": "768,512,512"} and first.confident
    with gpuconv.read(path, **first.options) as reader:
        assert np.abs(next(reader).data - picture).mean() < 2


@pytest.mark.parametrize(("format", "frames", "fill"), [("nv12", 1, "zeros"), ("i420", 3, "random")])
def test_bytes_after_the_last_plane(path, format, frames, fill):
    recipe = Recipe(format, (160, 96), fill=fill, trailing_bytes=1004)
    assert write(path, recipe, [synthetic_picture(recipe.size)] * frames) == best(path)
    options = gpuconv.probe(path).candidates[0].options
    assert options["in_frame_bytes"] == 160 * 144 + 1004 and gpuconv.convert(path, "a.npy", **options).frames == frames


def test_only_the_best_layout_is_confident_and_the_text_says_so(path, capfd):
    write(path, Recipe("nv12", (160, 96), 64))
    assert run(["probe", "dump.bin"]) == 0
    assert "1. 160x96 nv12, stride 192, 1 frame (confident)" in capfd.readouterr().out
    assert {each.format for each in gpuconv.probe(path).candidates if each.confident} == {"nv12", "nv21"}


@pytest.mark.parametrize("layout", FOREIGN)
def test_an_unknown_layout_is_not_confident(path, layout):
    path.write_bytes(FOREIGN[layout](synthetic_picture((156, 96))))
    result = gpuconv.probe(path)
    assert not any(candidate.confident for candidate in result.candidates)
    assert "cannot tell" in result.notes[0] or "No candidate is confident" in result.notes[0]
