"""The index of a batch's frames."""

import csv
import io
import json
import os
import re
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv.batching.record import NAME
from gpuconv.cli.commands import run
from tests.support import ROOT
from tests.support.batches import clips, counts, stills, tree
from tests.support.ffmpeg import B_FRAMES, count_in, counting_clip
from tests.support.outputs import pixels


def rows(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def column(path, *names):
    return [tuple(row[name] for name in names) for row in rows(path)]


def picture_of(row):
    """Return the pixels that a row points to."""
    path, size = Path("out", row["file"]), (row["width"], row["height"])
    if path.suffix == ".tar":
        with tarfile.open(path) as archive:
            image = pixels(io.BytesIO(archive.extractfile(row["member"]).read()))
    elif path.suffix == ".png":
        image = pixels(path)
    else:
        raw = {"in_size": size} if path.suffix == ".rgb" else {}
        return next(gpuconv.read(path, frame=row["position"], format="rgb", **raw)).data
    return image[:, row["position"] * size[0] :][:, : size[0]]


@pytest.mark.parametrize(
    ("leaf", "options"),
    [
        ("/", {}),
        ("_%d.png", {"number": "sequence"}),
        ("/", {"tile": "2x1"}),
        (".png", {"tile": "3x1"}),
        (".tar", {}),
        (".tar", {"tile": "2x1", "number": "sequence"}),
        (".npy", {}),
        (".rgb", {}),
        (".y4m", {}),
        (".webp", {"lossless": True}),
        (".mkv", {"codec": "ffv1"}),
    ],
    ids=str,
)
def test_each_row_leads_to_its_frame(leaf, options):
    clips("in/b.y4m", frames=7)
    clips("in/a/c.y4m", frames=2, size=(8, 6))
    assert counts(gpuconv.batch("in", "out/{name}" + leaf, index="out/i.jsonl", frames="1::2", **options)) == (2, 0, 0)
    expected = [("in/a/c.y4m", 1, 0.1, 8, 6), *(("in/b.y4m", index, index / 10, 16, 12) for index in (1, 3, 5))]
    assert column("out/i.jsonl", "source", "index", "time", "width", "height") == expected
    for row in rows("out/i.jsonl"):
        assert np.array_equal(picture_of(row), next(gpuconv.read(row["source"], frame=row["index"])).data)


def test_repeated_dropped_and_padded_frames_are_listed_as_they_are_stored():
    clips("a.y4m", frames=2)
    gpuconv.batch("a.y4m", "out/{name}.npy", index="i.jsonl", count=4)
    assert column("i.jsonl", "file", "position", "index") == [("out/a.npy", place, place // 2) for place in range(4)]
    clips("b.y4m", frames=12)
    gpuconv.batch("b.y4m", "out/{name}.gif", index="i.jsonl", in_fps=200)
    with Image.open("out/b.gif") as animation:
        assert len(rows("i.jsonl")) == animation.n_frames < 12
    stills("c.png", size=(33, 21))
    with pytest.warns(gpuconv.ConversionWarning, match="even sides"):
        gpuconv.batch("c.png", "out/{name}.mp4", index="i.jsonl")
    assert column("i.jsonl", "width", "height") == [(34, 22)]


def test_frames_of_a_run_have_their_own_sizes(media):
    with pytest.warns(gpuconv.ConversionWarning, match="changes size"):
        gpuconv.batch(media / "video/size_change.h264", "out/%d.jpg", index="i.jsonl", count=6)
    sizes = column("i.jsonl", "width", "height")
    assert sizes == [pixels(row["file"]).shape[1::-1] for row in rows("i.jsonl")] and len(set(sizes)) > 1


@pytest.mark.parametrize("leaf", ["/", ".tar", ".npy"])
def test_a_resume_gives_the_same_index(leaf):
    inputs = [f"in/{name}.y4m" for name in "abcd"]
    clips(*inputs)
    gpuconv.batch(inputs, "calm/{name}" + leaf, index="calm/i.csv")

    gpuconv.batch(inputs[2:], "out/{name}" + leaf)
    Path("in/a.y4m").rename("away")
    assert counts(gpuconv.batch(inputs, "out/{name}" + leaf, index="out/i.csv")) == (1, 2, 1)
    assert "in/a.y4m" not in Path("out/i.csv").read_text() and "in/d.y4m" in Path("out/i.csv").read_text()
    Path("away").rename("in/a.y4m")
    os.remove("out/c/000001.png" if leaf == "/" else f"out/c{leaf}")
    assert counts(gpuconv.batch(inputs[::-1], "out/{name}" + leaf, index="out/i.csv", jobs=3)) == (2, 2, 0)
    assert tree("out") == tree("calm")

    record = Path("out", NAME).read_bytes()
    assert counts(gpuconv.batch("./in", "out/{name}" + leaf, index="out/i.csv")) == (0, 4, 0)
    assert tree("out") == tree("calm") and Path("out", NAME).read_bytes() == record


@pytest.mark.processes
def test_the_command():
    clips("in/a.y4m", frames=2)
    assert run(["batch", "in", "-o", "out/{name}.jpg.tar", "--index", "lists/i.CSV", "--jobs", "1"]) == 0
    assert Path("lists/i.CSV").read_text().splitlines() == [
        "file,member,position,source,index,time,width,height",
        '"../out/a.jpg.tar","a/000000.jpg",0,"in/a.y4m",0,0.000000,16,12',
        '"../out/a.jpg.tar","a/000001.jpg",0,"in/a.y4m",1,0.100000,16,12',
    ]


def test_names_stay_text_and_can_be_recovered():
    risky = ["=1+1.png", "+1.png", "-1.png", "@x.png", " =1.png", "\t1.png", "a;=1+1;.png", "a\n=1.png"]
    risky += ["007", "1.e5", "TRUE", "2024-01-02", "May 5", "1.may"]
    risky += ["'a.png", '"a,b".png', "a\rb.png", "caf\udce9.png", "a\\x41.png"]
    plain = ["0001.png", "été.png", "My%20dog.png", "a; b.png"]
    stills(*risky, *plain, size=(2, 2))
    for index in ("out/i.csv", "out/i.jsonl"):
        assert not gpuconv.batch(risky + plain, "out/{name}{ext}.png", index=index).failed
    text = Path("out/i.csv").read_bytes().decode("utf-8")
    table = list(csv.DictReader(io.StringIO(text)))
    assert len(text.splitlines()) == len(table) + 1 and ";=" not in text
    for field in (row[name] for row in table for name in ("file", "source")):
        assert re.fullmatch(r"\./.*|[^\W_].*\.png", field) and field.isprintable()
    assert set(plain) <= {row["source"] for row in table}

    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/batch.md").read_text(), re.DOTALL)[1], manual := {})
    recovered = [(manual["exact_name"](row["file"]), manual["exact_name"](row["source"])) for row in table]
    assert recovered == column("out/i.jsonl", "file", "source")
    assert [source for _, source in recovered] == sorted(risky + plain)
    assert all(Path("out", file).is_file() for file, _ in recovered)


def test_only_an_unedited_index_is_replaced():
    stills("a.png", "b.png")
    Path("i.csv").write_text("my labels")
    with pytest.raises(gpuconv.OutputError, match="no batch to this folder wrote it"):
        gpuconv.batch("a.png", "out/{name}.png", index="i.csv")
    assert Path("i.csv").read_text() == "my labels" and not os.path.exists("out")
    gpuconv.batch("a.png", "out/{name}.png", index="i.csv", overwrite=True)
    gpuconv.batch(["a.png", "b.png"], "out/{name}.png", index="i.csv")
    edited = Path("i.csv").read_text().replace('"b.png"', '"c.png"')
    Path("i.csv").write_text(edited)
    with pytest.raises(gpuconv.OutputError, match="has been edited"):
        gpuconv.batch("a.png", "out/{name}.png", index="i.csv")
    assert Path("i.csv").read_text() == edited and "c.png" in edited


def test_a_file_that_appears_during_the_batch_is_kept():
    stills("a.png")
    report = gpuconv.batch("a.png", "out/{name}.png", index="i.csv", progress=lambda _: Path("i.csv").write_text("x"))
    assert "i.csv exists" in report.stopped and report.converted == 1
    assert Path("i.csv").read_text() == "x" and sorted(os.listdir()) == ["a.png", "i.csv", "out"]


def test_an_input_or_the_record_is_never_replaced():
    stills("a.png")
    Path("list.csv").write_text("a.png\n")
    os.symlink("a.png", "link.csv")
    os.mkdir("folder.csv")
    before = tree(".")
    for index in ("list.csv", "link.csv", "folder.csv", f"out/{NAME}"):
        with pytest.raises(gpuconv.OutputError, match=r"is an input|Choose another name"):
            gpuconv.batch([], "out/{name}.png", from_list="list.csv", index=index, overwrite=True)
    with pytest.raises(gpuconv.UsageError, match=r"\.csv or \.jsonl"):
        gpuconv.batch("a.png", "out/{name}.png", index="i.txt")
    gpuconv.batch("a.png", "out/{name}.png", index="i.csv", explain=True)
    assert tree(".") == before


def test_a_failure_while_writing_leaves_the_earlier_index():
    clips("a.y4m")
    gpuconv.batch("a.y4m", "out/{name}.npy", index="out/i.csv")
    before, record = tree("out"), Path("out", NAME)
    record.write_text(record.read_text().replace('"frames": "eJ', '"frames": "AA'))
    assert "list of frames" in gpuconv.batch("a.y4m", "out/{name}.npy", index="out/i.csv").stopped
    assert tree("out") == before


def test_several_batches_may_write_one_index():
    stills(*(f"in/{number}.png" for number in range(8)))
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda _: gpuconv.batch("in", "out/{name}.png", index="i.jsonl"), range(4)))
    assert [report.stopped for report in reports] == [None] * 4
    assert column("i.jsonl", "file") == [(f"out/{number}.png",) for number in range(8)]


def test_paths_are_right_from_a_linked_folder():
    stills("a.png")
    os.makedirs("far/away")
    os.symlink("far/away", "near")
    gpuconv.batch("a.png", "out/{name}.png", index="near/i.jsonl")
    gpuconv.batch("a.png", "near/{name}.png", index="i.jsonl")
    assert column("near/i.jsonl", "file") == [("../../out/a.png",)] and column("i.jsonl", "file") == [("near/a.png",)]


def test_the_record_of_a_long_video_stays_short():
    clips("a.y4m", frames=5000, size=(2, 2))
    gpuconv.batch("a.y4m", "out/{name}.rgb", index="i.jsonl", in_fps="30000/1001")
    assert column("i.jsonl", "index", "time") == [(index, round(index * 1001 / 30000, 6)) for index in range(5000)]
    assert Path("out", NAME).stat().st_size < 3000


@pytest.mark.parametrize(
    ("options", "indices"),
    [
        ({"frames": [-1, 2]}, [2, 11]),
        ({"times": [0.05, 0.25]}, [1, 7]),
        ({"keyframes": True}, [0, 6]),
        ({"count": 4, "limit": 2}, [1, 4]),
    ],
    ids=str,
)
def test_the_index_follows_the_selection_through_a_resume(options, indices):
    counting_clip("a.mp4", *B_FRAMES, frames=12)
    gpuconv.batch("a.mp4", "out/{name}.npy", **options)
    report = gpuconv.batch("a.mp4", "out/{name}.npy", index="index.jsonl", **options)
    assert column("index.jsonl", "index") == [(index,) for index in indices]
    assert [count_in(frame) for frame in np.load("out/a.npy")] == indices and report.skipped == 1
