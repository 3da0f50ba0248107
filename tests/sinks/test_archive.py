"""Archives of images, as WebDataset and tar read them."""

import gc
import io
import json
import os
import subprocess
import sys
import tarfile
import tracemalloc
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv.filetypes.output_types import OUTPUT_TYPES
from gpuconv.options.table import DECLARATIONS
from tests.support.batches import clips, counts, stills, tree
from tests.support.outputs import manifest


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def samples(*archives):
    """Return the samples that WebDataset's reader finds."""
    from webdataset import tariterators

    streams = [{"url": str(path), "stream": io.BytesIO(Path(path).read_bytes())} for path in archives]
    return list(tariterators.group_by_keys(tariterators.tar_file_expander(streams)))


def members(archive):
    with tarfile.open(archive) as opened:
        return {member.name: opened.extractfile(member).read() for member in opened}


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # WebDataset does not close its files.
def test_webdataset_reads_each_frame_and_nothing_else():
    import webdataset

    clips("clip.v2.y4m", frames=5)
    report = gpuconv.convert("clip.v2.y4m", "x.tar", frames="::2")
    read = list(webdataset.WebDataset("x.tar", shardshuffle=False).decode("rgb8").to_tuple("__key__", "png", "json"))
    gc.collect()
    assert [key for key, _, _ in read] == ["clip.v2/000000", "clip.v2/000002", "clip.v2/000004"]
    for (_, image, about), frame in zip(read, gpuconv.read("clip.v2.y4m", frames="::2"), strict=True):
        assert np.array_equal(image, frame.data)
        expected = {"index": frame.index, "time": frame.time, "size": [16, 12], "transform": frame.transform}
        assert about == {"source": "clip.v2.y4m", **expected}
    assert (report.frames, report.bytes) == (3, os.path.getsize("x.tar")) and "PNG in tar" in report.output_summary


@pytest.mark.parametrize("row", [row for row in OUTPUT_TYPES if row.kind == "image"], ids=lambda row: row.title)
def test_an_archive_holds_what_a_folder_would(row):
    suffix, options = row.suffixes[0], {"number": "sequence", "frames": "1:"}
    clips("a.y4m")
    gpuconv.convert("a.y4m", f"x.{suffix}.tar", **options)
    gpuconv.convert("a.y4m", f"a/%06d.{suffix}", **options)
    held, expected = members(f"x.{suffix}.tar"), manifest(Path("a"))
    for entry in expected["frames"]:
        entry["file"] = f"a/{entry['file']}"
        assert held[entry["file"]] == Path(entry["file"]).read_bytes()
    assert json.loads(held["__manifest__"]) == expected and len(held) == 5
    assert f"{suffix}.tar".removeprefix("png.") in DECLARATIONS["container"].names


def test_the_bytes_depend_only_on_the_input_and_the_options():
    clips("a.y4m")
    gpuconv.convert("a.y4m", "x.jpg.tar", threads=1)
    command = [sys.executable, "-m", "gpuconv", "convert", "a.y4m", "-", "--container", "jpg.tar", "-q"]
    piped = subprocess.run(command, capture_output=True, check=True).stdout
    assert counts(gpuconv.batch("a.y4m", "out/{name}.jpg.tar")) == (1, 0, 0)
    assert piped == Path("x.jpg.tar").read_bytes() == Path("out/a.jpg.tar").read_bytes()
    listing = subprocess.run(["tar", "--utc", "-tvf", "x.jpg.tar"], capture_output=True, check=True, text=True)
    assert listing.stdout.count(" 0/0 ") == listing.stdout.count("1970-01-01") == 7 and not listing.stderr


def test_frames_keep_their_own_sizes():
    stills("in/0.png")
    stills("in/1.png", size=(5, 7))
    gpuconv.convert("in/", "x.webp.tar")
    assert [Image.open(io.BytesIO(sample["webp"])).size for sample in samples("x.webp.tar")] == [(16, 12), (5, 7)]


def test_a_failure_leaves_the_earlier_archive():
    clips("a.y4m")
    gpuconv.convert("a.y4m", "x.tar")
    os.truncate("a.y4m", os.path.getsize("a.y4m") - 1)
    before = tree(".")
    with pytest.raises(gpuconv.InputError):
        gpuconv.convert("a.y4m", "x.tar", overwrite=True)
    with pytest.raises(gpuconv.OutputError, match="exists"):
        gpuconv.convert("a.y4m", "x.tar", frame=0)
    with pytest.raises(gpuconv.UsageError, match=r"end the output in \.jpg\.tar"):
        gpuconv.convert("a.y4m", "y.tar", frame=0, quality=50)
    assert tree(".") == before


def test_the_keys_of_a_batch_differ_whatever_the_names():
    names = ["a/x", "b/x", "x", "x.jpg", "__x__", "%5F_x__", "__y__/x", "new\nline.1", "caf\udce9", "é" * 100]
    clips(*(f"in/{name}.y4m" for name in names), frames=1)
    assert counts(gpuconv.batch("in", "out/{name}.tar")) == (len(names), 0, 0)
    read = samples(*Path("out").rglob("*.tar"))
    assert all({"png", "json"} <= sample.keys() for sample in read)
    keys = [unquote(sample["__key__"].encode(), errors="surrogateescape") for sample in read]
    assert sorted(keys) == sorted(f"{name}/000000" for name in names)


def test_no_member_leads_out_of_the_folder():
    clips("...y4m", frames=1)
    gpuconv.convert("...y4m", "x.tar")
    assert "%2E./000000.png" in members("x.tar")


def test_a_batch_writes_a_truncated_archive_again():
    clips("in/a.y4m", "in/b.y4m")
    gpuconv.batch("in", "out/{name}.tar")
    before = tree("out")
    os.truncate("out/a.tar", 2048)
    assert counts(gpuconv.batch("in", "out/{name}.tar")) == (1, 1, 0) and tree("out") == before


def test_memory_does_not_grow_with_the_length(monkeypatch):
    monkeypatch.setattr("gpuconv.sinks.archive._ENTRY_BYTES_IN_MEMORY", 1000)
    monkeypatch.setattr("gpuconv.engine.pipeline.MAX_GROUP_FRAMES", 1)
    clips("a.y4m", frames=600, size=(2, 2))
    in_use = []

    def measure(progress):
        if progress.frames == 50:
            tracemalloc.start()
        elif progress.frames == 600:
            gc.collect()
            in_use.append(tracemalloc.get_traced_memory()[0])
            tracemalloc.stop()

    gpuconv.convert("a.y4m", "x.jpg.tar", threads=1, progress=measure)
    assert in_use[0] < 20_000  # The manifest's entries for those 550 frames would alone take 29,000 bytes.
    assert len(json.loads(members("x.jpg.tar")["__manifest__"])["frames"]) == 600
