"""What is written, where, and that nothing is ever lost."""

import os
import threading

import cv2
import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv import ConversionWarning, OutputError, UsageError
from gpuconv.model.formats import plain_format
from tests.support import channels, noise, on_cpu, spec_for
from tests.support.outputs import contents, manifest, names, pixels

SPEC = spec_for((10, 6))
FRAMES = noise(SPEC, 4)
EXPECTED = on_cpu(SPEC, FRAMES)
CLIP = "in_10x6.i420"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAMES.tofile(CLIP)
    return tmp_path


@pytest.mark.parametrize("format", ["rgb", "rgba"])
@pytest.mark.parametrize("size", [(1, 1), (1, 9), (3, 2), (33, 17), (700, 501), (65535, 3)])
def test_other_libraries_decode_the_png(here, format, size):
    spec = spec_for(size, format=format)
    frame = noise(spec)
    frame[0, : frame.size // 3] = 90  # some that deflates well, and some that does not
    frame.tofile("frame")
    gpuconv.convert("frame", "out.png", in_format="i420", in_size=size, format=format)
    expected = channels(spec, on_cpu(spec, frame)[0])
    assert np.array_equal(pixels("out.png"), expected)
    assert np.array_equal(cv2.imread("out.png", cv2.IMREAD_UNCHANGED)[..., 2::-1], expected[..., :3])
    with Image.open("out.png") as image:
        image.verify()  # every chunk's CRC


@pytest.mark.parametrize(
    ("output", "folder", "written"),
    [
        ("a/b/", "a/b", ["000001.png", "000003.png", "manifest.json"]),
        ("new", "new", ["000001.png", "000003.png", "manifest.json"]),
        ("v1.2/", "v1.2", ["000001.png", "000003.png", "manifest.json"]),
        ("%d/clip_%03d.PNG", "%d", ["clip_001.PNG", "clip_003.PNG", "clip_manifest.json"]),
        ("a/100%_%d_%s{x}.png", "a", ["100%_1_%s{x}.png", "100%_3_%s{x}.png", "100%_manifest.json"]),
    ],
)
def test_folders_and_patterns(here, output, folder, written):
    report = gpuconv.convert(CLIP, output, frames="1::2")
    assert names(here / folder) == written
    assert [pixels(here / folder / name).tobytes() for name in written[:2]] == [
        EXPECTED[1].tobytes(),
        EXPECTED[3].tobytes(),
    ]
    assert report.bytes == sum((here / folder / name).stat().st_size for name in written[:2])


def test_an_existing_folder_is_a_folder_whatever_its_name(here):
    (here / "x.png").mkdir()
    gpuconv.convert(CLIP, here / "x.png", frame=0)
    assert names(here / "x.png") == ["000000.png", "manifest.json"]


def test_the_manifest(here):
    report = gpuconv.convert(CLIP, "out/", frames="2:", resize="5x", in_range="full", blend="#FF8000")
    assert manifest(here / "out") == {
        "version": 1,
        "source": {
            "path": CLIP,
            "kind": "raw",
            "size": [10, 6],
            "stored_size": [10, 6],
            "format": "i420",
            "matrix": {"value": "bt601", "from": "guess"},
            "range": {"value": "full", "from": "flag"},
            "siting": {"value": "left", "from": "guess"},
            "transfer": {"value": "sdr", "from": "guess"},
            "colorspace": {"value": "srgb", "from": "guess"},
        },
        "settings": {
            "size": [5, 3],
            "format": "rgb",
            **dict.fromkeys(["matrix", "range", "siting", "mean", "std", "border", "mask", "weights"]),
            **dict.fromkeys(["overlay", "overlay_box", "opacity"]),
            "dtype": "uint8",
            "layout": "hwc",
            "white": 255,
            "crop": [10, 6, 0, 0],
            "fill": "#000000ff",
            "filter": "bicubic",
            "chroma_filter": "bicubic",
            "antialias": True,
            "blend": "#ff8000",
            "alpha": 0.5,
            "frames": "2:",
            **dict.fromkeys(["tonemap_peak", "start", "end", "fps", "count", "in_fps", "like", "field_order"]),
            "transfer": "sdr",
            "colorspace": "srgb",
            "stream": 0,
            **dict.fromkeys(["dedupe", "times", "limit"]),
            "keyframes": False,
            "deinterlace": False,
        },
        "transform": [[0.5, 0, 0], [0, 0.5, 0], [0, 0, 1]],
        "frames": [{"file": "000002.png", "index": 2, "time": 0.08}, {"file": "000003.png", "index": 3, "time": 0.12}],
    }
    assert report.transform == manifest(here / "out")["transform"]


@pytest.mark.parametrize(
    ("output", "options", "step"),
    [
        ("a/x.raw", {}, 3),
        ("x.RGBA", {}, 4),
        ("x.rgb24", {}, 3),
        ("x.raw", {"format": "rgba"}, 4),
        ("x" * 251 + ".rgb", {}, 3),
    ],
)
def test_raw_files(here, output, options, step):
    gpuconv.convert(CLIP, output, **options)
    assert np.fromfile(output, np.uint8).reshape(-1, step)[:, :3].tobytes() == EXPECTED.tobytes()


def test_a_format_that_contradicts_the_extension_is_pointed_out():
    with pytest.warns(ConversionWarning, match="will hold rgba"):
        assert gpuconv.convert(CLIP, "x.rgb", format="rgba").bytes == 4 * 10 * 6 * 4


@pytest.mark.parametrize("kind", ["camera", "pattern"])
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_large_png_is_whole_and_small(kind, channels, dtype):
    """Only a search for matches packs the pattern."""
    rng = np.random.default_rng(0)
    image = rng.integers(99, 103, (401, 710, channels), dtype)
    if kind == "pattern":
        image = np.tile(rng.integers(0, 256, (401, 10, channels), dtype), (1, 71, 1))
    np.save("in.npy", image[None])
    format = plain_format(channels, 8 * image.itemsize).name
    assert gpuconv.convert("in.npy", "x.png", format=format).bytes < 0.4 * image.nbytes
    found = np.atleast_3d(cv2.imread("x.png", cv2.IMREAD_UNCHANGED))
    assert np.array_equal(found[..., [2, 1, 0, 3][:channels]] if channels > 1 else found, image)


@pytest.mark.parametrize(
    "output", ["x.bmp", "x.gray10p", "x.avi", "v1.2", "%d.npy", "%d_%d.png", "%d", "%099d.png", ""]
)
def test_other_outputs_are_refused(here, output):
    with pytest.raises(UsageError, match=r"does not write|A pattern takes|is empty"):
        gpuconv.convert(CLIP, output)
    assert names(here) == [CLIP]


def test_one_png_cannot_hold_several_frames(here):
    with pytest.raises(UsageError, match=r"--frame N.*x_%06d\.png"):
        gpuconv.convert(CLIP, "x.png")
    assert names(here) == [CLIP]


@pytest.mark.parametrize("output", ["x.png", "x.rgb", "out/", "out/a%d.png"])
def test_existing_output_needs_overwrite(here, output):
    gpuconv.convert(CLIP, output, frame=1)
    before = contents(here)
    with pytest.raises(OutputError, match=r"exists\. Add --overwrite"):
        gpuconv.convert(CLIP, output, frame=2)
    with pytest.raises(gpuconv.InputError):
        gpuconv.convert(CLIP, output, frame=99, overwrite=True)
    gpuconv.convert(CLIP, output, frame=2, overwrite=True, explain=True)
    assert contents(here) == before
    gpuconv.convert(CLIP, output, frame=2, overwrite=True)
    assert len(contents(here)) == len(before) and contents(here) != before


def test_frames_with_no_manifest_are_existing_output(here):
    (here / "000123.png").write_text("someone's")
    with pytest.raises(OutputError, match=r"000123\.png exists"):
        gpuconv.convert(CLIP, ".")


def test_overwrite_removes_the_earlier_run_and_nothing_else(here):
    gpuconv.convert(CLIP, "out/")
    gpuconv.convert(CLIP, "out/b_%d.png", frame=0)
    for name in ("notes.txt", "000099.png", "3.png"):
        (here / "out" / name).write_text("someone's")
    with pytest.warns(ConversionWarning, match=r"1 file named like frames, such as 000099\.png"):
        gpuconv.convert(CLIP, "out/", frame=1, overwrite=True)
    assert names(here / "out") == [
        "000001.png",
        "000099.png",
        "3.png",
        "b_0.png",
        "b_manifest.json",
        "manifest.json",
        "notes.txt",
    ]


def test_an_unfinished_run_is_known_and_replaced(here):
    def stop(progress):
        if progress.frames:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gpuconv.convert(CLIP, "out", frames="2:", progress=stop)
    assert names(here / "out") == ["000002.png", "000003.png", "manifest.unfinished"]
    with pytest.raises(OutputError, match=r"manifest\.unfinished exists"):
        gpuconv.convert(CLIP, "out")
    gpuconv.convert(CLIP, "out", frame=0, overwrite=True)
    assert names(here / "out") == ["000000.png", "manifest.json"]


@pytest.mark.parametrize(
    ("name", "output"), [("x.raw", "./x.raw"), ("x.raw", "link.raw"), ("000002.png", "."), ("manifest.json", ".")]
)
def test_the_input_is_never_written_to(here, name, output):
    (here / CLIP).rename(name)
    (here / "link.raw").symlink_to(name)
    with pytest.raises(OutputError, match="is an input"):
        gpuconv.convert(name, output, in_format="i420", in_size="10x6", overwrite=True)
    assert (here / name).read_bytes() == FRAMES.tobytes()


def test_a_link_stays_and_its_file_is_replaced(here):
    (here / "real").write_text("old")
    (here / "link.rgb").symlink_to("real")
    gpuconv.convert(CLIP, "link.rgb", overwrite=True)
    assert (here / "link.rgb").is_symlink() and (here / "real").read_bytes() == EXPECTED.tobytes()


def test_a_pipe_is_written_directly(here):
    os.mkfifo("pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append((here / "pipe").read_bytes()))
    reader.start()
    gpuconv.convert(CLIP, "pipe")
    reader.join()
    assert received == [EXPECTED.tobytes()] and (here / "pipe").is_fifo()


@pytest.mark.parametrize("output", ["file", "file/", "file/x.png", "file/deep/er"])
def test_a_file_where_a_folder_is_needed(here, output):
    (here / "file").write_text("someone's")
    with pytest.raises(OutputError, match="A file stands where a folder is needed"):
        gpuconv.convert(CLIP, output, frame=0, overwrite=True)
    assert (here / "file").read_text() == "someone's"


@pytest.mark.parametrize(
    "output", ["x" * 300, "x" * 300 + ".png", "x" * 300 + "%d.png"], ids=["folder", "file", "pattern"]
)
def test_a_name_that_is_too_long(output):
    with pytest.raises(OutputError, match="too long"):
        gpuconv.convert(CLIP, output, frame=0)
