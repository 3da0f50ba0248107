"""An existing output is kept until its replacement is complete, and only one run at a time writes to an output."""

import errno
import fcntl
import json
import os
import shutil
from pathlib import Path

import pytest

import gpuconv
from gpuconv import ConversionWarning, InputError, OutputError
from gpuconv.system.atomic import partial_name
from tests.support.batches import clips, counts, tree
from tests.support.dying import dying_after
from tests.support.outputs import names

OUTPUTS = ("out/", "out/a_%d.jpg", "out/x.npy", "out/x.mkv")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clips("old.y4m", frames=4)
    clips("new.y4m", frames=3)
    clips("cut.y4m", frames=6)
    os.truncate("cut.y4m", os.path.getsize("cut.y4m") - 10)


def listing(folder):
    """List a folder, including its hidden files and folders."""
    return sorted(os.listdir(folder))


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_run_that_fails_leaves_the_earlier_one_untouched(output):
    gpuconv.convert("old.y4m", output)
    before = tree("out")
    with pytest.raises(InputError, match="5 good frames"):
        gpuconv.convert("cut.y4m", output, overwrite=True)
    assert tree("out") == before and listing("out") == list(before)


def test_frames_appear_as_they_are_made_only_where_they_replace_no_run():
    seen = []

    def look(progress):
        seen.append({name: data for name, data in tree("out").items() if name[0] != "."})

    gpuconv.convert("old.y4m", "out/", progress=look)
    assert "000003.png" in seen[-1] and "manifest.json" not in seen[-1]
    before = tree("out")
    gpuconv.convert("new.y4m", "out/", progress=look, overwrite=True)
    assert seen[-1] == before != tree("out")


def test_frames_with_no_manifest_are_kept_too_and_are_not_claimed():
    os.mkdir("out")
    Path("out/000002.png").write_text("precious")
    with pytest.raises(InputError):
        gpuconv.convert("cut.y4m", "out/", overwrite=True)
    assert listing("out") == ["000000.png", "000001.png", "000002.png", "manifest.unfinished"]
    with pytest.warns(ConversionWarning, match="000002.png"):
        gpuconv.convert("new.y4m", "out/", frame=0, overwrite=True)
    assert Path("out/000002.png").read_text() == "precious"
    gpuconv.convert("new.y4m", "out/", overwrite=True)
    gpuconv.convert("new.y4m", "fresh/")
    assert tree("out") == tree("fresh")


@pytest.mark.parametrize("output", ["out/", "out/%d.jpg"])
def test_after_a_kill_at_any_point_the_next_run_finds_one_whole_run(output):
    gpuconv.convert("old.y4m", "before/")
    gpuconv.convert("new.y4m", output.replace("out", "after"))
    frames = {name: [frame.data.tobytes() for frame in gpuconv.read(name)] for name in ("before", "after")}
    survivors = []
    for allowed in range(100):
        shutil.rmtree("out", ignore_errors=True)
        shutil.copytree("before", "out")
        with dying_after(allowed) as calls:
            gpuconv.convert("new.y4m", output, overwrite=True)
        assert not os.path.exists("out/manifest.json") or any(
            tree(name).items() <= tree("out").items() for name in frames
        )
        read = [frame.data.tobytes() for frame in gpuconv.read("out")]
        with pytest.raises(OutputError, match="exists"):
            gpuconv.convert("new.y4m", output)
        survivors += [name for name in frames if tree("out") == tree(name) and read == frames[name]]
        assert len(survivors) == allowed + 1 and listing("out") == listing(survivors[-1]), calls
        if len(calls) <= allowed:
            break
    assert survivors == sorted(survivors, reverse=True) and min(map(survivors.count, frames)) > 5


@pytest.mark.parametrize("name", ["manifest.json", "000000.png", "000002.png", "000003.png"])
def test_an_earlier_file_that_cannot_be_moved_leaves_the_earlier_run_whole(monkeypatch, name):
    """This happens to a file of another user in a shared folder such as /tmp."""
    gpuconv.convert("old.y4m", "out/")
    before, replace = tree("out"), os.replace

    def refusing(source, destination):
        if Path("out", name) in (Path(source), Path(destination)):
            raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))
        replace(source, destination)

    monkeypatch.setattr(os, "replace", refusing)
    with pytest.raises(OutputError, match="not permitted"):
        gpuconv.convert("new.y4m", "out/", overwrite=True)
    assert tree("out") == before and listing("out") == list(before)


def test_private_frames_are_replaced_by_private_ones_of_any_name():
    gpuconv.convert("old.y4m", "out/", frame=0)
    os.chmod("out/000000.png", 0o600)
    gpuconv.convert("new.y4m", "out/%d.jpg", overwrite=True)
    assert {path.stat().st_mode & 0o777 for path in Path("out").glob("*.jpg")} == {0o600}


def test_a_link_to_a_file_that_is_not_there_yet_is_written_through():
    os.symlink("real/x.npy", "link.npy")
    gpuconv.convert("new.y4m", "link.npy")
    assert os.path.islink("link.npy") and listing("real") == ["x.npy"]


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_second_writer_is_told_and_changes_nothing(output, overwrite):
    refusals = []

    def intrude(progress):
        before = tree("out")
        with pytest.raises(OutputError, match="Another run is writing out") as refusal:
            gpuconv.convert("new.y4m", output, overwrite=overwrite)
        refusals.append(refusal)
        assert before.keys() == tree("out").keys()

    gpuconv.convert("old.y4m", output, progress=intrude)
    assert len(refusals) > 1 and not [name for name in listing("out") if name[0] == "."]
    gpuconv.convert("old.y4m", output.replace("out", "fresh"))
    assert output.endswith("mkv") or tree("out") == tree("fresh")  # Matroska files hold random identifiers.


def test_a_batch_and_convert_keep_each_other_out():
    reports = []
    gpuconv.convert(
        "old.y4m",
        "out/new/",
        progress=lambda _: reports.append(gpuconv.batch("new.y4m", "out/{name}/", overwrite=True)),
    )
    assert {counts(report) for report in reports} == {(0, 0, 1)} and "Another run" in reports[-1].failed[0].error
    assert len(listing("out/new")) == 5


def test_other_outputs_in_the_folder_are_free():
    def beside(progress):
        for output in ("out/b_%d.png", "out/x.npy"):
            gpuconv.convert("new.y4m", output, overwrite=True)

    assert gpuconv.convert("old.y4m", "out/", progress=beside).frames == 4


def test_a_file_system_without_locks_can_be_written_to(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "flock", refuse)
    gpuconv.convert("old.y4m", "out/x.npy")
    assert listing("out") == ["x.npy"]


def test_a_run_that_fails_at_once_leaves_no_new_folder():
    with pytest.raises(InputError):
        gpuconv.convert("missing.y4m", "a/b/c/")
    assert not os.path.exists("a")


@pytest.mark.parametrize("earlier", ["out/%06d.jpg", "out/%d.png", "out/%03d_left.PNG"])
def test_overwrite_removes_an_earlier_run_of_any_suffix_or_digits(earlier):
    gpuconv.convert("old.y4m", earlier)
    gpuconv.convert("new.y4m", "out/", overwrite=True)
    assert listing("out") == ["000000.png", "000001.png", "000002.png", "manifest.json"]


def test_an_earlier_run_that_is_the_input_is_not_removed():
    gpuconv.convert("old.y4m", "out/")
    with pytest.raises(OutputError, match="is an input"):
        gpuconv.convert("out", "out/%06d.jpg", overwrite=True)
    assert len(listing("out")) == 5


@pytest.mark.parametrize(
    ("output", "dead"),
    [
        ("out/", ["000077.png", "manifest.json"]),
        ("out/x.mkv", ["x.mkv"] * 2),
        (f"out/{'x' * 99}.npy", ["x" * 99 + ".npy"]),
    ],
)
def test_overwrite_removes_a_dead_runs_temporary_files_once_it_has_succeeded(output, dead):
    os.mkdir("out")
    others = [partial_name(Path("out/2024.mkv")), Path("out/000001.png.part")]
    for path in (*others, *(partial_name(Path("out", name)) for name in dead)):
        path.touch()
    with pytest.raises(InputError):
        gpuconv.convert("cut.y4m", output, overwrite=True)
    assert len([*Path("out").glob("*.part")]) == len(others) + len(dead)
    gpuconv.convert("new.y4m", output, overwrite=True)
    assert sorted(Path("out").glob("*.part")) == sorted(others)


def test_overwrite_removes_the_temporary_file_of_a_dead_run_of_another_suffix():
    with dying_after(3):
        gpuconv.convert("old.y4m", "out/%d.jpg")
    assert [*Path("out").glob("1.jpg*.part")]
    gpuconv.convert("new.y4m", "out/", frame=0, overwrite=True)
    assert listing("out") == ["000000.png", "manifest.json"]


@pytest.mark.parametrize("output", [*OUTPUTS, "out/x.png"])
def test_a_replaced_file_keeps_its_permissions(output):
    gpuconv.convert("old.y4m", output, frame=0)
    modes = dict(zip(listing("out"), (0o600, 0o664), strict=False))
    for name, mode in modes.items():
        os.chmod(f"out/{name}", mode)
    gpuconv.convert("new.y4m", output, frame=0, overwrite=True)
    assert {name: os.stat(f"out/{name}").st_mode & 0o777 for name in listing("out")} == modes


@pytest.mark.parametrize(
    "text", ["", "[1]", "not JSON", '{"version": 1, "frames": [{"file": "000000.png"}]}', '{"name": "a web app"}']
)
@pytest.mark.parametrize("overwrite", [False, True])
def test_another_programs_manifest_is_never_replaced(text, overwrite):
    os.mkdir("out")
    Path("out/manifest.json").write_text(text)
    with pytest.raises(OutputError, match=r"manifest\.json is not a manifest of .*gpuconv"):
        gpuconv.convert("new.y4m", "out/", overwrite=overwrite)
    assert tree("out") == {"manifest.json": text.encode()}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_edited_manifest_is_still_ours_and_names_only_frames(encoding):
    gpuconv.convert("old.y4m", "out/")
    Path("out/keep").touch()
    edited = json.loads(Path("out/manifest.json").read_text()) | {"labels": 3}
    edited["frames"] += [
        {"file": "../old.y4m"},
        {"file": "0/../keep"},
        {"file": "keep"},
        {"file": "0\0"},
        {"file": 1},
        7,
    ]
    Path("out/manifest.json").write_text(json.dumps(edited, indent=4), encoding, newline="\r\n")
    gpuconv.convert("new.y4m", "out/", frame=0, overwrite=True)
    assert listing("out") == ["000000.png", "keep", "manifest.json"] and os.path.exists("old.y4m")


def test_a_folder_where_a_frame_would_go_fails_the_run_before_the_exchange():
    gpuconv.convert("new.y4m", "out/")
    os.mkdir("out/000003.png")
    before = tree("out")
    with pytest.raises(OutputError, match=r"000003\.png is a folder"):
        gpuconv.convert("old.y4m", "out/", overwrite=True)
    assert tree("out") == before


def test_folders_that_are_deeper_than_pythons_stack():
    deep = "d/" * 1100
    try:
        for output in ("x.npy", "frames/", "x.mkv"):
            gpuconv.convert("new.y4m", deep + output)
        assert counts(gpuconv.batch("d", "e/{name}_{ext}.npy")) == (5, 0, 0)
        assert names(Path("e", deep[2:])) == ["frames", "x_mkv.npy", "x_npy.npy"]
        assert "too deep" in gpuconv.batch("d/**/*.npy", "f/{name}.npy").failed[0].error
    finally:
        assert os.system("rm -rf d e") == 0  # shutil.rmtree would overflow the stack.


@pytest.mark.parametrize("name", ["a\0.png", "a\ud800.png"], ids=["nul", "surrogate"])
def test_a_name_that_no_file_can_have(name):
    calls = (
        lambda: gpuconv.convert(name, "out/"),
        lambda: gpuconv.convert("new.y4m", name),
        lambda: gpuconv.convert("new.y4m", "out/", overlay=name),
        lambda: gpuconv.convert("new.y4m", "out/", blend=name),
        lambda: gpuconv.convert("new.y4m", "out/", like=name),
        lambda: gpuconv.read(name),
        lambda: gpuconv.probe(name),
        lambda: gpuconv.verify("new.y4m", against=name),
        lambda: gpuconv.batch(name, "out/{name}/"),
        lambda: gpuconv.batch("new.y4m", "{name}" + name),
        lambda: gpuconv.batch([], "out/{name}/", from_list=name),
    )
    for call in calls:
        with pytest.raises(gpuconv.UsageError):
            call()
