"""Tests raw input: the formats and sizes in file names, the lengths that are accepted, and pipes."""

import contextlib
import os
import threading

import pytest

import gpuconv
from gpuconv import ConversionWarning, InputError, UsageError
from tests.support import noise, on_cpu, spec_for
from tests.support.outputs import manifest, names

SPEC = spec_for((6, 4))
FRAMES = noise(SPEC, 9)
EXPECTED = on_cpu(SPEC, FRAMES)


def described(tmp_path, name, data=FRAMES, **options):
    (tmp_path / name).write_bytes(bytes(data))
    source = gpuconv.convert(tmp_path / name, tmp_path / "out.rgb", **options).source
    return source["format"], *source["size"]


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("cam_6x4.NV12", {}, ("nv12", 6, 4)),
        ("dump_nv12_6x4.yuv", {}, ("nv12", 6, 4)),
        ("camNV12-6X4.bin", {}, ("nv12", 6, 4)),
        ("cam6x4nv12", {}, ("nv12", 6, 4)),
        ("a yuv420p 4x6 (copy).raw", {}, ("i420", 4, 6)),
        ("from_nv12_6x4.i420", {}, ("i420", 6, 4)),
        ("clip010_0x10_6x4.yu12", {}, ("i420", 6, 4)),
        ("6x4.nv12.bak", {}, ("nv12", 6, 4)),
        ("cam_100x100.nv21", {"in_format": "i420", "in_size": "6x4"}, ("i420", 6, 4)),
        ("cam.nv12", {"in_size": (6, 4)}, ("nv12", 6, 4)),
        ("6x4.mp4", {"in_format": "nv12"}, ("nv12", 6, 4)),
    ],
)
def test_names_and_flags(tmp_path, name, options, expected):
    assert described(tmp_path, name, **options) == expected


@pytest.mark.parametrize("name", ["foreman_6x4.yuv", "foreman_6x4_P420_8b.YUV"])
def test_a_bare_yuv_is_a_reported_guess(tmp_path, name):
    with pytest.warns(ConversionWarning, match="I420 is a guess"):
        assert described(tmp_path, name) == ("i420", 6, 4)


@pytest.mark.parametrize(
    ("word", "format"),
    [("NV21", "nv21"), ("p010le", "p010"), ("yuv420p10le", "i010"), ("YUY2", "yuyv"), ("rgb", "rgb"), ("444P", "i444")],
)
def test_a_word_names_the_format_of_a_yuv_file(tmp_path, word, format):
    assert described(tmp_path, f"dump_{word}_6x4.yuv", bytes(144)) == (format, 6, 4)


@pytest.mark.parametrize("word", ["444", "10bit", "yuv420sp", "422p10", "NV12MT", "Y444", "p010be"])
def test_a_format_that_is_not_read_never_passes_for_i420(tmp_path, word):
    with pytest.raises(InputError, match=f"named as {word.lower()}"):
        described(tmp_path, f"dump_{word}_6x4.yuv")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("dump.bin", {}, r"give --in-format \(such as .*\) and --in-size WxH"),
        ("dump.nv12", {}, "give --in-size WxH"),
        ("dump_6x4.raw", {}, "give --in-format"),
        ("dump", {"in_size": "6x4"}, "give --in-format"),
        ("12x8_to_6x4.nv12", {}, "mentions 12x8 and 6x4. Choose with --in-size"),
        ("nv12_to_i420_6x4.yuv", {}, "mentions nv12 and i420. Choose with --in-format"),
    ],
)
def test_what_is_missing_or_ambiguous_is_asked_for(tmp_path, name, options, message):
    with pytest.raises(UsageError, match=message):
        described(tmp_path, name, **options)


@pytest.mark.parametrize("words", ["I420_10LE", "nv12_10le32", "10-bit", "i420 12 bit"])
def test_a_depth_in_the_name_beats_its_format(tmp_path, words):
    with pytest.raises(InputError, match=r"named as 1[02]"):
        described(tmp_path, f"a_6x4_{words}.yuv")


def test_the_folders_name_says_nothing(tmp_path):
    (tmp_path / "nv21_2x2").mkdir()
    assert described(tmp_path / "nv21_2x2", "6x4.nv12") == ("nv12", 6, 4)


@pytest.mark.parametrize("start", [b"\0\0\0\1", b"\xff\xd8\xff", b"G" * 36])
def test_pixels_that_look_like_a_signature_are_still_pixels(tmp_path, start):
    assert described(tmp_path, "6x4.nv12", start.ljust(36, b"\0") * 30) == ("nv12", 6, 4)


def test_a_size_in_a_name_past_the_limits(tmp_path):
    with pytest.raises(InputError, match="70000x2, past the limit of 65,535"):
        described(tmp_path, "70000x2.nv12")


def test_the_smallest_frame(tmp_path):
    described(tmp_path, "1x1.i420", [81, 90, 240])
    assert list((tmp_path / "out.rgb").read_bytes()) == [254, 0, 0]


@pytest.fixture(params=["file", "pipe"])
def supply(request, tmp_path):
    """Return a function that supplies bytes under a path: in a file, or a few at a time through a named pipe."""
    path, writers = tmp_path / "in_6x4.i420", []

    def trickle(data):
        with contextlib.suppress(BrokenPipeError), path.open("wb", buffering=0) as pipe:
            for start in range(0, len(data), 7):
                pipe.write(data[start : start + 7])

    def offer(data):
        if request.param == "file":
            path.write_bytes(data)
        else:
            os.mkfifo(path)
            writers.append(threading.Thread(target=trickle, args=(data,)))
            writers[0].start()
        return path

    yield offer
    for writer in writers:
        writer.join()


@pytest.mark.parametrize(
    ("options", "indices"),
    [
        ({}, range(9)),
        ({"frame": 8}, [8]),
        ({"frames": 2}, [0, 1]),
        ({"frames": "2:7:2"}, [2, 4, 6]),
        ({"frames": "1::5"}, [1, 6]),
        ({"frames": "7:100"}, [7, 8]),
        ({"frames": "8,0,3"}, [0, 3, 8]),
        ({"times": "0.35,0.1", "in_fps": 25}, [2, 8]),
        ({"frames": "1::2", "limit": 2}, [1, 3]),
    ],
    ids=str,
)
def test_selection(supply, tmp_path, options, indices):
    report = gpuconv.convert(supply(FRAMES.tobytes()), tmp_path / "out.rgb", **options)
    assert (tmp_path / "out.rgb").read_bytes() == EXPECTED[list(indices)].tobytes()
    assert (report.frames, report.bytes) == (len(indices), 72 * len(indices))


def test_frames_keep_their_numbers_and_times(supply, tmp_path):
    gpuconv.convert(supply(FRAMES.tobytes()), tmp_path / "out", frames="3::5")
    assert manifest(tmp_path / "out")["frames"] == [
        {"file": "000003.png", "index": 3, "time": 0.12},
        {"file": "000008.png", "index": 8, "time": 0.32},
    ]


@pytest.mark.parametrize("options", [{"frames": [2, 9]}, {"times": [0, 0.36], "in_fps": 25}], ids=str)
def test_a_frame_that_does_not_exist(supply, tmp_path, options):
    with pytest.raises(InputError, match=r"there is no frame 9|no frame is showing at 0\.36 s"):
        gpuconv.convert(supply(FRAMES.tobytes()), tmp_path / "out.rgb", **options)


def test_only_a_file_can_be_counted_from_its_end(supply):
    path = supply(FRAMES.tobytes())
    if path.is_fifo():
        with pytest.raises(UsageError, match="is a pipe, whose end is not known"):
            gpuconv.read(path, frame=-1)
    else:
        assert [frame.index for frame in gpuconv.read(path, frames="-2:")] == [7, 8]


def test_an_empty_selection(supply, tmp_path):
    with pytest.raises(InputError, match="has 9 frames, and the selection starts at 9"):
        gpuconv.convert(supply(FRAMES.tobytes()), tmp_path / "out", frame=9)
    assert names(tmp_path) == ["in_6x4.i420"]


def test_nothing_at_all(supply, tmp_path):
    with pytest.raises(InputError, match=r"is empty|holds no frames"):
        gpuconv.convert(supply(b""), tmp_path / "out")


@pytest.mark.parametrize("length", [1, 35, 37, 100])
@pytest.mark.parametrize("frames", [None, "::7"])
def test_a_length_that_is_no_whole_number_of_frames(supply, tmp_path, length, frames):
    with pytest.raises(InputError, match=rf"holds {length} bytes.*6x4 I420 frames \(36 bytes each\)"):
        gpuconv.convert(source := supply(FRAMES.tobytes()[:length]), tmp_path / "out.rgb", frames=frames)
    assert names(tmp_path) == ["in_6x4.i420", *["out.rgb"] * (length > 36 and source.is_fifo())]


def test_keep_going_takes_the_whole_frames(supply, tmp_path):
    with pytest.warns(ConversionWarning, match="holds 100 bytes"):
        gpuconv.convert(supply(FRAMES.tobytes()[:100]), tmp_path / "out.rgb", keep_going=True)
    assert (tmp_path / "out.rgb").read_bytes() == EXPECTED[:2].tobytes()


def test_a_camera_dump(media):
    for name, frames in (("clip_424x232.nv12", 16), ("photo_318x240.yu12", 1), ("photo_1280x720.p010", 1)):
        verification = gpuconv.verify(media / "raw" / name)
        assert (verification.passed, verification.frames) == (True, frames)
