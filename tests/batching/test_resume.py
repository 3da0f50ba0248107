"""What a second run does, after every way in which the first can have ended."""

import errno
import os
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gpuconv
from gpuconv.batching.record import NAME, BatchRecord
from gpuconv.system.atomic import OutputFile, partial_name, writing
from tests.support.batches import COMMAND, clips, counts, stills, tree
from tests.support.dying import dying_after
from tests.support.ffmpeg import counting_clip

FOLDERS, SHARED, FILES = TEMPLATES = ("out/{name}/", "out/{name}_%02d.jpg", "out/{name}.npy")
LAST_FILES = {FOLDERS: "out/a/000002.png", SHARED: "out/a_02.jpg", FILES: "out/a.npy"}


@pytest.fixture(autouse=True)
def inputs(here):
    clips("in/a.y4m", "in/b.y4m")


def batch(template, **options):
    return counts(gpuconv.batch("in", template, **options))


@pytest.mark.parametrize("template", TEMPLATES)
def test_what_is_lost_or_truncated_is_made_again(template):
    assert batch(template) == (2, 0, 0)
    whole, last = tree("out"), LAST_FILES[template]
    assert batch(template, threads=3, device="reference", jobs=1, keep_going=True, overwrite=True) == (0, 2, 0)
    for damage in (os.remove, lambda name: os.truncate(name, 0), lambda name: os.truncate(name, 100)):
        damage(last)
        assert batch(template) == (1, 1, 0) and tree("out") == whole
    for manifest in Path("out").rglob("*manifest.json"):
        manifest.unlink()
    batch(template)
    assert tree("out") == whole


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_changed_source_is_refused_and_overwrite_redoes_only_that(template):
    batch(template)
    before = tree("out")
    clips("in/a.y4m", frames=2, seed=1)
    report = gpuconv.batch("in", template)
    assert counts(report) == (0, 1, 1) and tree("out") == before
    assert report.failed[0].error.startswith("in/a.y4m has changed") and "--overwrite" in report.failed[0].error
    os.truncate(LAST_FILES[template], 20)
    assert batch(template) == (0, 1, 1)
    assert batch(template, overwrite=True) == (1, 1, 0)
    batch(template.replace("out", "fresh"))
    assert tree("out") == tree("fresh")


def test_a_changed_overlay_is_a_changed_source():
    stills("logo.png")
    batch(FILES, overlay="logo.png")
    assert batch(FILES, overlay="./logo.png") == (0, 2, 0)
    stills("logo.png", size=(3, 3))
    assert batch(FILES, overlay="logo.png") == (0, 0, 2)
    assert batch(FILES, overlay="logo.png", overwrite=True) == (2, 0, 0)


@pytest.mark.parametrize("overwrite", [False, True])
def test_only_lost_frames_are_written_and_retouched_ones_stay(overwrite):
    clips("in/a.y4m", frames=5)
    batch(FOLDERS)
    whole = tree("out/a")
    stills("out/a/000000.png", size=(2, 2))
    Path("out/a/000001.png").write_bytes(Path("out/a/000000.png").read_bytes() + b"an editor's trailer")
    retouched, inodes = tree("out/a"), {name: os.stat(f"out/a/{name}").st_ino for name in whole}
    os.remove("out/a/000002.png")
    os.truncate("out/a/000003.png", 40)
    report = gpuconv.batch("in", FOLDERS, overwrite=overwrite)
    assert counts(report) == (1, 1, 0) and tree("out/a") == retouched
    assert report.bytes == len(whole["000002.png"] + whole["000003.png"])
    assert all(os.stat(f"out/a/{name}").st_ino == inodes[name] for name in ("000004.png", "manifest.json"))
    assert batch(FOLDERS) == (0, 2, 0)


def test_a_smaller_picture_with_the_same_start_is_not_taken_for_a_truncated_one():
    stills("in/c.png", size=(99, 99))
    gpuconv.batch("in/c.png", "out/{name}.jpg")
    edited = Path("out/c.jpg").read_bytes()[:5000] + b"\xff\xd9"
    Path("out/c.jpg").write_bytes(edited)
    assert counts(gpuconv.batch("in/c.png", "out/{name}.jpg")) == (0, 0, 1) and tree("out") == {"c.jpg": edited}


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_failure_under_overwrite_keeps_the_earlier_output(template):
    batch(template)
    before, source, stamp = tree("out"), Path("in/a.y4m").read_bytes(), os.stat("in/a.y4m").st_mtime_ns
    clips("in/a.y4m", frames=6, seed=1)
    os.truncate("in/a.y4m", os.path.getsize("in/a.y4m") - 10)
    assert batch(template, overwrite=True) == (0, 1, 1) and tree("out") == before
    Path("in/a.y4m").write_bytes(source)
    os.utime("in/a.y4m", ns=(stamp, stamp))
    assert batch(template) == (0, 2, 0)


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_failure_under_overwrite_keeps_what_others_made(template):
    foreign = Path(LAST_FILES[template])
    foreign.parent.mkdir(parents=True)
    foreign.write_text("precious")
    clips("in/a.y4m", frames=6)
    os.truncate("in/a.y4m", os.path.getsize("in/a.y4m") - 10)
    assert counts(gpuconv.batch("in/a.y4m", template, overwrite=True)) == (0, 0, 1)
    assert list(tree("out").values()) == [b"precious"]


@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.parametrize("text", ["precious", '{"name": "an app", "frames": []}'])
def test_another_programs_manifest_is_never_replaced(finished, text):
    if finished:
        batch(FOLDERS)
    os.makedirs("out/a", exist_ok=True)
    Path("out/a/manifest.json").write_text(text)
    before = tree("out/a")
    assert batch(FOLDERS)[2] == batch(FOLDERS, overwrite=True)[2] == 1 and tree("out/a") == before


@pytest.mark.parametrize("template", TEMPLATES)
def test_other_settings_are_refused(template):
    batch(template, resize="8x")
    before = tree("out")
    report = gpuconv.batch("in", template, resize="4x", frames=2)
    assert counts(report) == (0, 0, 2) and tree("out") == before
    assert "other settings (that run had --resize 8x and no --frames). Add --overwrite" in report.failed[0].error
    assert batch(template, resize="4x", frames=2, overwrite=True) == (2, 0, 0)
    batch(template.replace("out", "fresh"), resize="4x", frames=2)
    assert tree("out") == tree("fresh")


def test_another_file_type_is_another_setting():
    batch("out/{name}/%06d.png")
    assert batch("out/{name}/%06d.jpg") == (0, 0, 2)
    assert batch("out/{name}/%06d.jpg", overwrite=True) == (2, 0, 0)
    assert not list(Path("out").rglob("*.png"))


def test_other_options_for_the_same_settings_are_no_change():
    Path("in/c.bin").write_bytes(bytes(12))
    assert batch(SHARED, resize="8x") == (2, 0, 1)
    assert batch(SHARED, resize=(8, None), filter="bicubic", quality=95, in_format="nv12", in_size="4x2") == (1, 2, 0)


@pytest.mark.parametrize("template", TEMPLATES)
def test_what_others_made_is_refused_and_kept(template):
    foreign = Path(LAST_FILES[template])
    foreign.parent.mkdir(parents=True)
    foreign.write_text("precious")
    for skipped in (0, 1):
        assert batch(template) == (1 - skipped, skipped, 1) and foreign.read_text() == "precious"
    assert batch(template, overwrite=True) == (1, 1, 0)
    assert batch(template) == (0, 2, 0)


def test_an_output_that_was_edited_is_kept():
    batch(FILES)
    Path("out/a.npy").write_text("precious")
    assert "has been changed" in gpuconv.batch("in", FILES).failed[0].error
    batch(FOLDERS)
    stills("out/b/000001.png", size=(2, 2))
    assert batch(FOLDERS) == (0, 2, 0)


def test_another_input_of_the_same_name_is_refused():
    batch(FILES)
    shutil.copytree("in", "copy")
    assert counts(gpuconv.batch("copy", FILES)) == (0, 2, 0)
    clips("copy/a.y4m", frames=5)
    clips("copy/b.y4m")
    shutil.copystat("in/b.y4m", "copy/b.y4m")
    assert ["another input" in failure.error for failure in gpuconv.batch("copy", FILES).failed] == [True, True]


@pytest.mark.parametrize("template", [FOLDERS, FILES])
@pytest.mark.parametrize("state", ["done", "started"])
def test_what_took_an_outputs_place_is_kept(template, state):
    batch(template)
    record = Path("out", NAME)
    record.write_text(record.read_text().replace('"done"', f'"{state}"'))
    gpuconv.convert("in/b.y4m", template.format(name="a"), overwrite=True)
    foreign = {name: data for name, data in tree("out").items() if name[0] == "a"}
    assert batch(template)[2] >= 1 and foreign.items() <= tree("out").items()


def test_frames_whose_manifest_is_lost():
    batch(FOLDERS)
    for name in ("a/manifest.json", "a/000000.png", "b/manifest.json"):
        os.remove(f"out/{name}")
    Path("out/b/000001.png").write_text("precious")
    os.utime("out/b/000001.png", (2**32, 2**32))
    clips("in/a.y4m", frames=1)
    assert batch(FOLDERS) == (0, 0, 2)
    assert counts(gpuconv.batch("in/a.y4m", FOLDERS, overwrite=True)) == (1, 0, 0)
    assert list(tree("out/a")) == ["000000.png", "manifest.json"] and tree("out/b")["000001.png"] == b"precious"


def test_a_killed_runs_temporary_file_is_removed_even_without_its_input():
    batch(FILES)
    BatchRecord("out").append({"output": "c.npy", "state": "started"})
    partial_name(Path("out/c.npy")).touch()
    assert batch(FILES) == (0, 2, 0) and list(tree("out")) == ["a.npy", "b.npy"]


def test_the_record_moves_with_the_output_and_is_the_only_extra_file():
    batch(FILES)
    assert sorted(os.listdir("out")) == [NAME, "a.npy", "b.npy"]
    shutil.copytree("out", "elsewhere/copy", copy_function=shutil.copy)
    assert batch("elsewhere/copy/{name}.npy") == (0, 2, 0)


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_damaged_input_leaves_nothing_and_what_keep_going_took_is_not_up_to_date(template):
    os.truncate("in/a.y4m", os.path.getsize("in/a.y4m") - 10)
    assert batch(template) == (1, 0, 1)
    assert all(name[0] in "b." for name in os.listdir("out"))
    with pytest.warns(gpuconv.ConversionWarning, match="in/a.y4m"):
        assert batch(template, keep_going=True) == (1, 1, 0)
    salvaged = tree("out")
    assert batch(template, keep_going=True) == (0, 2, 0)
    assert "in/a.y4m is damaged" in gpuconv.batch("in", template).failed[0].error
    assert batch(template, overwrite=True) == (0, 1, 1) and tree("out") == salvaged
    assert batch(template, keep_going=True) == (0, 2, 0)


def test_a_full_disk_stops_the_batch(monkeypatch):
    clips(*(f"in/c{number}.y4m" for number in range(9)))
    write = OutputFile.write

    def until_full(file, pieces):
        if "/a/" not in str(file.place):
            with writing(file.place):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(file, pieces)

    with monkeypatch.context() as patch:
        patch.setattr(OutputFile, "write", until_full)
        report = gpuconv.batch("in", FOLDERS, jobs=1)
    assert counts(report) == (1, 0, 1) and report.unfinished == 9 and "disk is full" in report.stopped
    assert batch(FOLDERS) == (10, 1, 0)


@pytest.mark.parametrize("template", TEMPLATES)
@pytest.mark.parametrize("replacing", [False, True])
def test_a_kill_before_each_change_to_the_disk(template, replacing):
    os.remove("in/b.y4m")
    if replacing:
        batch(template)
        shutil.copytree("out", "before")
        clips("in/a.y4m", frames=2, seed=1)
    batch(template.replace("out", "fresh"))
    for allowed in range(100):
        shutil.rmtree("out", ignore_errors=True)
        if replacing:
            shutil.copytree("before", "out")
        with dying_after(allowed) as calls:
            batch(template, overwrite=replacing)
        if replacing:  # A run without --overwrite finds either the complete old output or the complete new one.
            plan = gpuconv.batch("in", template, explain=True).plan
            assert batch(template)[1] == (plan[0].action == "skip"), calls
            assert tree("out") in (tree("before"), tree("fresh")), calls
        assert batch(template, overwrite=replacing)[2] == 0 and tree("out") == tree("fresh"), calls
        if len(calls) <= allowed:
            break
    assert 4 < allowed < 99


def test_kill_9_again_and_again():
    clips(*(f"in/c{number}.y4m" for number in range(12)), frames=40, size=(96, 64))
    batch("fresh/{name}/")
    for wanted in (2, 5, 8):
        with subprocess.Popen([*COMMAND, "in", "-o", FOLDERS, "-q"]) as process:
            while process.poll() is None and len(list(Path("out").glob("*/000003.png"))) < wanted:
                time.sleep(0.001)
            process.send_signal(signal.SIGKILL)
    with open(Path("out", NAME), "ab") as record:
        record.write(b'{"version": 1, "output": "c11/man')
    assert batch(FOLDERS)[2] == 0 and tree("out") == tree("fresh")
    assert batch(FOLDERS) == (0, 14, 0)


def test_two_batches_share_the_work():
    clips(*(f"in/c{number}.y4m" for number in range(20)))
    batch("fresh/{name}/")
    together = threading.Barrier(2)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: (together.wait(), batch(FOLDERS))[1], range(2))
    assert (first[0] + second[0], first[1] + second[1], first[2] + second[2]) == (22, 22, 0)
    assert tree("out") == tree("fresh")


def test_a_batch_waits_for_an_output_that_another_holds():
    os.mkdir("out")
    other = BatchRecord("out", os.O_RDWR | os.O_CREAT)
    assert other.claim("a.npy")
    held = [other]

    def let_go(progress):
        if progress.inputs and held:
            assert list(tree("out")) == ["b.npy"]
            held.pop().close()

    assert batch(FILES, progress=let_go) == (2, 0, 0)


def test_video_has_the_same_bytes_whatever_the_threads():
    counting_clip("in/a.mp4", frames=30)
    for threads in (1, 3):
        gpuconv.batch("in/a.mp4", f"out{threads}/{{name}}.mp4", threads=threads, resize="320x")
    assert tree("out1") == tree("out3")


def test_a_line_without_an_entry_is_ignored():
    batch(FILES)
    with open(Path("out", NAME), "a") as record:
        record.write('{"version": 1}\n')
    assert batch(FILES) == (0, 2, 0)


def test_a_later_format_is_refused():
    batch(FILES)
    with open(Path("out", NAME), "a") as record:
        record.write('{"version": 2}\n')
    with pytest.raises(gpuconv.OutputError, match="Upgrade"):
        batch(FILES)
