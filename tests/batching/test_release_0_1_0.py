"""Outputs and records of release 0.1.0 still work. It wrote tests/data/release-0.1.0, with the options below."""

import os
import shutil
from pathlib import Path

import pytest

import gpuconv
from gpuconv.batching.record import NAME
from tests.support import ROOT
from tests.support.batches import counts, tree
from tests.support.outputs import names

BATCHES = {
    "frames/{name}/": (["in"], {"resize": "8x"}),
    "shared/{name}_%02d.jpg": (["in"], {"quality": 80, "overlay": "logo.png", "fps": 12}),
    "arrays/{name}.npy": (["in"], {"resize": "4x4", "layout": "chw", "dtype": "float16"}),
    "videos/{name}.mkv": (["in/clip.mp4", "in/stream.y4m"], {"crf": 40}),
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/data/release-0.1.0", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for source in (*Path("in").iterdir(), "logo.png"):
        os.utime(source, (1_700_000_000, 1_700_000_000))  # Git does not store modification times.


@pytest.mark.filterwarnings("ignore:.*has no times")
@pytest.mark.parametrize("template", BATCHES)
def test_a_finished_batch_is_skipped(template):
    (inputs, options), folder = BATCHES[template], template.partition("/")[0]
    before, record, total = tree(folder), Path(folder, NAME).read_bytes(), 5 if inputs == ["in"] else 2
    assert counts(gpuconv.batch(inputs, template, **options)) == (0, total, 0)
    assert Path(folder, NAME).read_bytes() == record
    # Other options for the same settings make the batch open each input, and compare the resolved settings.
    assert counts(gpuconv.batch(inputs, template, **options, filter="bicubic")) == (0, total, 0)
    assert tree(folder) == before and Path(folder, NAME).read_bytes() != record


@pytest.mark.parametrize("options", [{}, {"quality": 95}, {"subsampling": "444"}, {"index": "i.csv"}])
def test_jpegs_with_the_earlier_default_subsampling_are_skipped(options):
    before = tree("posters")
    assert counts(gpuconv.batch("in/stream.y4m", "posters/{name}.jpg", frame=0, **options)) == (0, 1, 0)
    assert tree("posters") == before


def test_those_jpegs_do_not_pass_for_subsampled_ones():
    (failure,) = gpuconv.batch("in/stream.y4m", "posters/{name}.jpg", frame=0, subsampling="420").failed
    assert "that run had no --subsampling" in failure.error


def test_a_lost_frame_of_a_batch_is_written_again():
    before = tree("frames")
    os.remove("frames/clip/000002.png")
    assert counts(gpuconv.batch("in", "frames/{name}/", resize="8x")) == (1, 4, 0) and tree("frames") == before


def test_a_manifest_gives_its_frames_their_times():
    assert [round(24 * frame.time) for frame in gpuconv.read("converted", like="in/clip.mp4")] == [0, 3]


@pytest.mark.parametrize("folder", ["converted", "unfinished"])
def test_a_run_of_images_is_known_and_replaced(folder):
    gpuconv.convert("in/photo.jpg", f"{folder}/%d.jpg", overwrite=True)
    assert names(Path(folder)) == ["0.jpg", "manifest.json"]


@pytest.mark.filterwarnings("ignore:.*has no times")
@pytest.mark.parametrize("template", BATCHES)
def test_a_finished_batch_gets_the_index_that_a_new_one_would(template, monkeypatch):
    (inputs, options), folder = BATCHES[template], template.partition("/")[0]
    before = tree(folder)
    report = gpuconv.batch(inputs, template, **options, index=f"{folder}/i.csv")
    gpuconv.batch(inputs, f"new_{template}", **options, index=f"new_{folder}/i.csv")
    index = Path(f"new_{folder}/i.csv").read_bytes()
    assert report.skipped == report.inputs and tree(folder) == before | {"i.csv": index} and b"clip.mp4" in index

    monkeypatch.setattr("gpuconv.batching.worker.InputReader", None)  # The inputs are not read a second time.
    assert gpuconv.batch(inputs, template, **options, index=f"{folder}/i.csv").skipped == report.inputs


def test_an_output_that_would_now_differ_is_not_described_by_guessing():
    record = Path("videos", NAME)
    record.write_text(record.read_text().replace("d0135a3678a85e8f", "0" * 16))  # This is the digest of clip.mkv.
    (failure,) = gpuconv.batch(["in/clip.mp4", "in/stream.y4m"], "videos/{name}.mkv", crf=40, index="i.csv").failed
    assert "earlier release" in failure.error and "clip" not in Path("i.csv").read_text()
