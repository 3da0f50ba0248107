"""The manual's examples run, and what is generated is up to date."""

import re
import runpy
import shlex

import cv2
import numpy as np
import pytest

import gpuconv
from gpuconv.cli.commands import run
from tests.support import ROOT, SAMPLES
from tests.support.ffmpeg import ffmpeg
from tests.support.outputs import names, pixels

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "samples").symlink_to(SAMPLES)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_readmes_commands(checkout, capsys):
    readme = PAGES[0].read_text()
    commands = re.findall(r"^\$ gpuconv (.*)", readme, re.MULTILINE)
    assert [run(shlex.split(command)) for command in commands] == [0] * 9 + [1]
    expected = ["bars.png", "cut.mp4", "frames", "marked", "motion.npy", "samples", "small", "why.png"]
    assert names(checkout) == expected
    report = re.search(r"^\.\.\.\n(.*?)```", readme, re.MULTILINE | re.DOTALL)[1]
    printed = capsys.readouterr().err
    assert [part for part in report.split("...\n") if part not in printed] == []


def test_the_recipes_commands(checkout):
    for name, length in {
        "camera.bin": 1536 * 1080,
        "camera_1164x874.bgr": 1164 * 874 * 3,
        "camera_640x480.nv21": 640 * 720,
    }.items():
        (checkout / name).write_bytes(bytes(length))
    for name in "ab":
        gpuconv.convert(SAMPLES / "bars_256x144.nv12", f"{name}.png")
        np.save(f"weights_{name}.npy", np.ones((144, 256), np.float32))
    gpuconv.convert("a.png", "photo.jpg")
    page = (ROOT / "docs/recipes.md").read_text().replace("\\\n", "")
    assert [run(shlex.split(command)) for command in re.findall(r"^gpuconv (convert .*)", page, re.MULTILINE)] == [
        0
    ] * 10


EQUIVALENTS = [
    [cell.strip(" `") for cell in line.split("|")[1:-1]]
    for line in re.findall(r"^\|.*\| `--.*", (ROOT / "docs/recipes.md").read_text(), re.MULTILINE)
]


@pytest.mark.parametrize(("flags", "filters", "opencv"), [pytest.param(*row[1:], id=row[0]) for row in EQUIVALENTS])
def test_the_recipes_equivalents(checkout, flags, filters, opencv):
    gpuconv.convert(SAMPLES / "motion.mp4", "in.y4m", resize="480x", frames=14, out_matrix="bt601")
    assert run(["convert", "in.y4m", "ours.npy", *shlex.split(flags)]) == 0
    ours, theirs = np.load("ours.npy").astype(float), []
    if filters:
        ffmpeg("-i", "in.y4m", "-fps_mode", "passthrough", "-vf", filters, "-pix_fmt", "rgb24", "-f", "rawvideo", "x")
        theirs.append(np.fromfile("x", np.uint8).reshape(ours.shape))
    if opencv:
        theirs.append([eval(opencv, {"cv2": cv2, "np": np, "a": frame.data}) for frame in gpuconv.read("in.y4m")])
    assert max(np.abs(ours - one).mean() for one in theirs) < 2


def test_the_python_examples_give_the_right_pixels(checkout, capsys):
    values = {}
    for page in PAGES:
        for example in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
            exec(example, variables := {})
            values = variables | values
    assert names(checkout) == ["samples", "small"]
    assert "47 1.9583333333333333 (3, 224, 224)" in capsys.readouterr().out

    def frames_by_ffmpeg(size, format):
        scale = f"scale={size[0]}:{size[1]}:flags=bicubic+accurate_rnd+full_chroma_int"
        data = ffmpeg("-i", "samples/motion.mp4", "-vf", scale, "-pix_fmt", format, "-f", "rawvideo", "-")
        return np.frombuffer(data, np.uint8).reshape(48, size[1], size[0], 3).astype(float)

    def nearest(frames, picture):
        errors = np.abs(frames - picture).mean((1, 2, 3))
        assert errors.min() < 1
        return errors.argmin()

    small = frames_by_ffmpeg((320, 180), "rgb24")
    assert [nearest(small, pixels(path)) for path in sorted(checkout.glob("small/*.png"))] == list(range(0, 48, 6))
    full = frames_by_ffmpeg(values["pictures"][0].shape[1::-1], "bgr24")
    assert [nearest(full, picture) for picture in values["pictures"].values()] == [0, 12, 24, 36]
    assert nearest(frames_by_ffmpeg((224, 224), "rgb24"), 255 * values["frame"].data.transpose(1, 2, 0)) == 47

    # The data loader's two clips are different parts of the video, and each moves.
    mean, std = np.reshape([(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)], (2, 3, 1, 1))
    pictures = values["batch"] * std + mean
    assert -0.01 < pictures.min() < pictures.max() < 1.01
    assert np.ptp(pictures, axis=0).max() > 0.1 and np.ptp(pictures, axis=1).max(axis=(1, 2, 3)).min() > 0.1

    # The other examples convert zeros. In BT.601, Y = U = V = 0 is a green of 135.6, or 135.5 at full range.
    assert values["rgb"].shape == (144, 256, 3) and (values["rgb"] == (0, 136, 0)).all()
    assert values["tensor"].shape == (3, 64, 64) and not values["tensor"].any()
    assert np.allclose(values["face"], [-127.5 / 128, (135.46 - 127.5) / 128, -127.5 / 128, 0], atol=1e-3)
    assert np.allclose(values["tinted"], (153, 0, 51)) and values["large"].shape == (368, 656, 57)


def test_links_lead_somewhere():
    links = [page.parent / link for page in PAGES for link in re.findall(r"\]\(([^)#]+)", page.read_text())]
    assert links and [link for link in links if not link.exists()] == []


def test_the_architecture_page_names_files_that_exist():
    paths = re.findall(r"`(\w+/[\w/.]*)`", (ROOT / "docs/architecture.md").read_text())
    missing = {path for path in paths if not any((base / path).exists() for base in (ROOT, ROOT / "gpuconv"))}
    assert len(paths) > 50 and missing == {"frames/"}  # That one is the output of an example.


def test_the_table_of_options_is_current():
    page = runpy.run_path(ROOT / "docs/make_options.py")["updated_page"]()
    assert page == (ROOT / "docs/commands.md").read_text(), "run make docs"


def test_every_public_name_exists_and_is_in_the_manual():
    manual = (ROOT / "docs/python.md").read_text()
    assert [name for name in gpuconv.__all__ if not (getattr(gpuconv, name) and f"`{name}" in manual)] == []


def test_the_samples_are_what_their_script_makes():
    for name, data in runpy.run_path(SAMPLES / "make_samples.py")["raw_samples"]().items():
        assert (SAMPLES / name).read_bytes() == data


def test_the_bars_have_their_colours(tmp_path):
    gpuconv.convert(SAMPLES / "bars_256x144.nv12", tmp_path / "bars.png")
    colours = [(1, 1, 1), (1, 1, 0), (0, 1, 1), (0, 1, 0), (1, 0, 1), (1, 0, 0), (0, 0, 1), (0, 0, 0)]
    assert np.abs(pixels(tmp_path / "bars.png")[70, 16::32] - 255 * np.array(colours)).max() <= 1
