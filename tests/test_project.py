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
    assert names(checkout) == ["bars.png", "clip.npy", "cut.mp4", "frames", "marked", "samples", "small", "why.png"]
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
    page = (ROOT / "docs/recipes.md").read_text().replace("\\\n", "")
    assert [run(shlex.split(command)) for command in re.findall(r"^gpuconv (convert .*)", page, re.MULTILINE)] == [
        0
    ] * 5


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


def test_the_python_examples(checkout):
    for page in PAGES:
        for example in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
            exec(example, {})
    assert names(checkout) == ["samples", "small"]


def test_links_lead_somewhere():
    links = [page.parent / link for page in PAGES for link in re.findall(r"\]\(([^)#]+)", page.read_text())]
    assert links and [link for link in links if not link.exists()] == []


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
