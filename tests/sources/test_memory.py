"""Bytes and file objects give the same results as a file."""

import gzip
import io
import os
import pickle
import tarfile
import zipfile

import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv import InputError, UsageError
from gpuconv.sources.memory import resolve_input
from tests.support import SAMPLES
from tests.support.ffmpeg import beep_in, beeping_clip, counting_clip
from tests.support.outputs import manifest, names

PICTURE = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Its index is at its end, so it cannot be decoded without seeking."""
    return counting_clip(tmp_path_factory.mktemp("clip") / "in.mp4", frames=6)


def frames_of(input, **options):
    return [(frame.index, frame.time, frame.data.tobytes()) for frame in gpuconv.read(input, **options)]


class OnlyRead:
    def __init__(self, data):
        self.read = io.BytesIO(data).read


def tar_member(data, mode):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        (member := tarfile.TarInfo("shard/in.mp4")).size = len(data)
        tar.addfile(member, io.BytesIO(data))
    tar = tarfile.open(fileobj=io.BytesIO(archive.getvalue()), mode=mode)  # noqa: SIM115
    return tar.extractfile(tar.next())


def zip_member(data):
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as writer:
        writer.writestr("shard/in.mp4", data)
    return zipfile.ZipFile(archive).open("shard/in.mp4")


FORMS = {
    "bytes": bytes,
    "bytearray": bytearray,
    "strided view": lambda data: memoryview(np.repeat(np.frombuffer(data, np.uint8), 2))[::2],
    "BytesIO": io.BytesIO,
    "only read": OnlyRead,
    "tar": lambda data: tar_member(data, "r"),
    "streamed tar": lambda data: tar_member(data, "r|"),
    "zip": zip_member,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_video(clip, form):
    assert frames_of(FORMS[form](clip.read_bytes()), count=3) == frames_of(clip, count=3)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.webp", "a.tiff", "a.tga", "a.gif", "a.ppm", "a.npy", "a.y4m"])
def test_every_kind_of_file(tmp_path, name):
    path = tmp_path / name
    if name in ("a.npy", "a.y4m"):
        with gpuconv.Writer(path, in_fps=5, **({"out_matrix": "bt601"} if name == "a.y4m" else {})) as writer:
            writer.write(PICTURE)
    else:
        Image.fromarray(PICTURE).save(path)
    assert frames_of(path.read_bytes()) == frames_of(path)
    assert gpuconv.probe(path.read_bytes()).to_json() == gpuconv.probe(path).to_json() | {"input": "<bytes>"}


def test_raw_frames_are_described_by_options_by_a_name_or_by_a_guess():
    path = SAMPLES / "balloons_192x108.i420"
    with path.open("rb") as file:
        assert frames_of(file) == frames_of(path.read_bytes(), in_format="i420", in_size="192x108") == frames_of(path)
    guess = gpuconv.probe(OnlyRead(path.read_bytes()))
    assert (guess.input, guess.size, guess.format) == ("<OnlyRead>", [192, 108], "i420")


def test_a_file_is_read_from_its_position_and_stays_there(clip, tmp_path):
    (tmp_path / "packed").write_bytes(b"header" + clip.read_bytes())
    (tmp_path / "in.mp4.gz").write_bytes(gzip.compress(clip.read_bytes()))
    with (tmp_path / "packed").open("rb") as packed, clip.open("rb") as plain, gzip.open(tmp_path / "in.mp4.gz") as gz:
        packed.read(6)
        assert gpuconv.probe(packed).input == f"{tmp_path}/packed from byte 6"
        assert frames_of(packed) == frames_of(plain) == frames_of(gz) == frames_of(clip)
        assert (packed.tell(), plain.tell(), gz.tell()) == (6, 0, 0)
        with pytest.raises(gpuconv.Error, match="input"):
            gpuconv.convert(plain, clip, overwrite=True)


def test_convert_and_verify_keep_the_audio_and_leave_nothing_behind(tmp_path, monkeypatch):
    data = beeping_clip(tmp_path / "in.mp4").read_bytes()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    descriptors = names_of_descriptors()
    assert gpuconv.convert(data, tmp_path / "out.mp4", start=1).input == "<bytes>"
    assert beep_in(tmp_path / "out.mp4") == pytest.approx((0.7, 2), abs=0.03)
    gpuconv.convert(zip_member(data), tmp_path / "frames", frames=2)
    assert manifest(tmp_path / "frames")["source"]["path"] == "shard/in.mp4"
    assert gpuconv.verify(io.BytesIO(data), frames=2).passed
    assert gpuconv.verify(data, frames=2, against=tmp_path / "frames").passed
    assert names(tmp_path) == ["frames", "in.mp4", "out.mp4"] and names_of_descriptors() <= descriptors


def names_of_descriptors():
    return set(os.listdir("/proc/self/fd"))


def test_a_resolved_input_can_be_opened_again_and_pickled(clip):
    resolved = resolve_input(OnlyRead(clip.read_bytes()))
    copy = pickle.loads(pickle.dumps(resolved))
    assert frames_of(resolved) == frames_of(resolved) == frames_of(copy) == frames_of(clip)


def test_bad_inputs_get_clear_errors(clip, tmp_path, monkeypatch):
    (written := io.BytesIO()).write(clip.read_bytes())
    (closed := io.BytesIO(b"x")).close()
    with clip.open() as text, (tmp_path / "new").open("wb") as write_only:
        for input, error, message in [
            (b"", InputError, "is empty"),
            (io.BytesIO(), InputError, "is empty"),
            (written, InputError, r"seek\(0\)"),
            (text, UsageError, "text mode"),
            (io.StringIO("x"), UsageError, "text mode"),
            (closed, UsageError, "not open for reading"),
            (write_only, UsageError, "not open for reading"),
            (PICTURE, UsageError, "gpuconv.Converter"),
            (clip.read_bytes()[:200], InputError, "<bytes> has no index"),
        ]:
            with pytest.raises(error, match=message):
                gpuconv.read(input)
    monkeypatch.setattr("gpuconv.sources.memory.usable_memory", lambda: 2**22)
    with open("/dev/zero", "rb") as endless, pytest.raises(InputError, match="half of the memory"):
        gpuconv.read(endless)
