"""Which files a batch takes as inputs, which options apply to them, and what the batch reports."""

import json
import os
from pathlib import Path

import pytest

import gpuconv
from gpuconv.cli.commands import run
from tests.support.batches import clips, counts, stills, tree
from tests.support.ffmpeg import numbered_clip
from tests.support.outputs import manifest, pixels


def test_a_folder_is_searched_by_extension():
    stills("in/a.PNG", "in/deep/er/b.c.jpg", "in/.hidden.png", "in/.git/x.png")
    Path("in/notes.txt").write_text("x")
    Path("in/cam_4x2.NV12").write_bytes(bytes(12))
    Path("in/broken.mp4").write_text("no video")
    os.mkfifo("in/pipe.mkv")
    os.symlink("..", "in/deep/loop")
    report = gpuconv.batch("in", "out/{name}.png")
    assert list(tree("out")) == ["a.png", "cam_4x2.png", "deep/er/b.c.png"]
    assert [failure.input for failure in report.failed] == ["in/broken.mp4", "in/pipe.mkv"]
    assert report.passed_over == 3 and report.failed[0].error.startswith("in/broken.mp4")


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        (["in/*/*.png"], ["x/a.png", "y/b.png"]),
        (["in/**/*.png"], ["x/a.png", "x/z/c.png", "y/b.png"]),
        (["in/x/*"], ["a.png", "z/c.png"]),
        (["in/x/a.png", "in/x/z/c.png", "./in/y/../x/a.png"], ["a.png", "z/c.png"]),
        (["in/x", "in/x/z/c.png"], ["a.png", "z/c.png"]),
        (["in/y/b.png"], ["b.png"]),
    ],
)
def test_names_start_below_what_was_given(inputs, expected):
    stills("in/x/a.png", "in/y/b.png", "in/x/z/c.png")
    Path("in/x/notes.txt").write_text("x")
    assert counts(gpuconv.batch(inputs, "out/{name}.png")) == (len(expected), 0, 0)
    assert list(tree("out")) == expected


def test_a_list_may_have_a_byte_order_mark_quotes_and_windows_line_ends():
    stills("in/a b.png", "in/sub/é.png", "in/[c].png")
    Path("list.txt").write_bytes('\ufeffin/a b.png \r\n\r\n"in/sub/é.png"\r\nin/[c].png\r\nim/gone.png'.encode())
    report = gpuconv.batch([], "out/{name}.jpg", from_list="list.txt")
    assert list(tree("out")) == ["[c].jpg", "a b.jpg", "sub/é.jpg"]
    assert [failure.input for failure in report.failed] == ["im/gone.png"]
    Path("wide.txt").write_text("in/a b.png", "utf-16")
    with pytest.raises(gpuconv.InputError, match="UTF-16"):
        gpuconv.batch([], "out/{name}.jpg", from_list="wide.txt")


@pytest.mark.parametrize("inputs", ["in", "in/**/*.png", "in/**"])
@pytest.mark.parametrize("template", ["in/out/{name}.png", "in/{name}_small.png", "in/{name}/", "in/{name}_%d.png"])
def test_the_output_is_never_an_input(inputs, template):
    stills("in/a.png", "in/b/c.png")
    gpuconv.batch(inputs, template)
    before = tree("in")
    assert counts(gpuconv.batch(inputs, template)) == (0, 2, 0) and tree("in") == before


def test_a_file_that_is_only_named_like_a_frame_is_an_input():
    clips("in/trip.y4m")
    gpuconv.batch("in", "in/{name}_%d.png")
    stills("in/trip_2024.png")
    assert counts(gpuconv.batch("in", "in/{name}_%d.png")) == (1, 1, 0)


def test_an_input_is_never_written_to():
    stills("in/a.png", "in/a_s.png")
    before = Path("in/a_s.png").read_bytes()
    report = gpuconv.batch("in", "in/{name}_s.png", overwrite=True)
    assert "is an input" in report.failed[0].error and Path("in/a_s.png").read_bytes() == before


def test_each_output_is_what_convert_gives():
    clips("in/a.y4m", "in/b.y4m")
    stills("logo.png", size=(4, 4))
    options = {"resize": "8x", "frames": "1:", "overlay": "logo.png"}
    report = gpuconv.batch("in", "out/{name}/", jobs=1, **options)
    for name in "ab":
        gpuconv.convert(f"in/{name}.y4m", f"alone/{name}/", **options)
    assert tree("out") == tree("alone") and report.frames == 4
    assert list(report.stages) == ["decode", "kernel", "encode", "write"]


def test_an_option_is_used_only_for_the_inputs_that_it_applies_to():
    stills("in/still.png")
    numbered_clip("in/video.mp4", frames=2)
    Path("in/dump.bin").write_bytes(bytes(24))
    options = {"in_format": "nv12", "in_size": "4x2", "in_matrix": "bt709", "in_fps": 5, "keep_exif": True}
    assert counts(gpuconv.batch("in", "out/{name}/", **options)) == (3, 0, 0)
    manifests = {name: manifest(Path("out", name)) for name in ("still", "video", "dump")}
    assert [listing["frames"][-1]["time"] for listing in manifests.values()] == [0, 0.1, 0.2]
    assert manifests["video"]["source"]["matrix"] == {"value": "bt709", "from": "flag"}
    assert pixels("out/still/000000.png").shape == (12, 16, 3)
    with pytest.warns(gpuconv.ConversionWarning, match="--deinterlace applied to none"):
        gpuconv.batch("in/still.png", "other/{name}.png", deinterlace=True, field_order="top")


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("in -o out/{name}.png --quality 5", 2, "applies to JPEG"),
        ("in -o out/{name}.png --out-matrix bt709", 2, "--in-matrix"),
        ("in -o out/{name}.png --layout chw", 2, "makes a tensor"),
        ("in -o out/{name}.mp4 --crf 60", 2, "--crf from 0 to 51"),
        ("in -o out/{name}.mkv --codec ffv1 --crf 3", 2, "does not apply to FFV1"),
        ("in -o out/{name}.npy --mean 0,0", 2, "has 2 values"),
        ("in -o out/{name}.npy --format nv12 --layout chw", 2, "applies to RGB and grey"),
        ("in -o out/{name}.npy --format i444 --out-siting left", 2, "i444 has none"),
        ("in -o out/{name}.npy --format rgba --fill #ffffff", 2, "has none of those"),
        ("in -o out/{name}.npy --fill #ffffff00", 2, "has no alpha"),
        ("in -o out/{name}.png --warp 1,0,0,0,1,1 --no-antialias", 2, "never antialiases"),
        ("in -o out/{name}.png --resize 99999x99999", 2, "The output is"),
        ("in -o out/{nme}.png", 2, "{nme}"),
        ("in -o out/{name}.bmp", 2, "does not write"),
        ("in -o out/{name}/../x.png", 2, "lead out"),
        ("in -o -", 2, "writes files"),
        ("in -o out/{name}.png --jobs 0", 2, "--jobs takes"),
        ("-o out/{name}.png", 2, "needs inputs"),
        ("in", 2, "--output"),
        ("empty -o out/{name}.png", 1, "no inputs"),
        ("*.mov -o out/{name}.png", 1, "no file matches"),
        ("in -o out/{name}.png --overlay absent.png", 1, "absent.png does not exist"),
    ],
)
def test_refusals_come_before_any_work(arguments, code, message, capsys):
    stills("in/a.png")
    os.mkdir("empty")
    assert run(["batch", *arguments.split()]) == code
    assert message in capsys.readouterr().err and not os.path.exists("out")


def test_a_path_that_holds_the_working_folder_is_shown_whole(here):
    name = f"in{here}/a.png"
    stills(name)
    Path(name).write_text("no picture")
    (failure,) = gpuconv.batch("in", "out/{stem}.jpg").failed
    assert failure.input == name and name in failure.error and f"{here}/in" not in failure.error


def test_explain_and_the_summary(capfd):
    stills("in/a.png")
    command = ["batch", "in", "--output", "out/{name}.jpg"]
    assert run([*command, "--explain"]) == 0 and not os.path.exists("out")
    assert run(command) == 0
    stills("in/b.png")
    Path("in/c.png").write_text("no picture")
    capfd.readouterr()
    run([*command, "--explain"])
    assert capfd.readouterr().out.splitlines()[:2] == [
        "skip    in/a.png -> out/a.jpg (up to date)",
        "convert in/b.png -> out/b.jpg (new)",
    ]
    assert run([*command, "--json"]) == 1
    out, err = capfd.readouterr()
    report = json.loads(out)
    assert (report["converted"], report["skipped"], report["frames"]) == (1, 1, 1)
    assert [failure["input"] for failure in report["failed"]] == ["in/c.png"]
    assert "1 converted, 1 skipped, 1 failed" in err and "Failed: in/c.png" in err and "kernel" in err


def test_progress_counts_inputs_and_frames_and_can_stop_the_batch():
    clips("in/a.y4m", "in/b.y4m")
    seen = []
    gpuconv.batch("in", "out/{name}.npy", progress=seen.append)
    assert (seen[0], seen[-1]) == (gpuconv.BatchProgress(0, 2, 0, 0, 0), gpuconv.BatchProgress(2, 2, 0, 6, 1))
    with pytest.raises(ZeroDivisionError):
        gpuconv.batch("in", "other/{name}.npy", progress=lambda _: 1 / 0)


def test_inputs_are_spread_over_the_gpus_and_share_kernels_and_buffers(emulator, monkeypatch):
    from gpuconv.backends.choice import DevicePool
    from gpuconv.backends.cuda.backend import CudaBackend

    devices = DevicePool("cuda")
    assert {devices.take(None, 1, None).name for _ in range(2)} == {"cuda:0", "cuda:1"}
    clips(*(f"in/{number}.y4m" for number in range(5)), frames=1)
    slots, slot = [], CudaBackend.buffer_slot
    monkeypatch.setattr(CudaBackend, "buffer_slot", lambda *args: slots.append(slot(*args)) or slots[-1])
    report = gpuconv.batch("in", "gpu/{name}.png", device="cuda", jobs=1, threads=1)
    assert len(slots) == 1 and [name[:4] for name in report.devices] == ["cuda"]
    gpuconv.batch("in", "cpu/{name}.png")
    assert tree("gpu") == tree("cpu")
