"""Tests that the software decoder takes over whatever NVDEC cannot do, with a note and no lost or repeated frame.

An unexpected ConversionWarning fails a test. So the tests also show that no failure of the GPU is reported as damage.
"""

import os
import re
import threading

import pytest

import gpuconv
from gpuconv import ConversionWarning, InputError
from gpuconv.sources.video.decoder import Decoder
from gpuconv.sources.video.nvdec import COMPARED_FRAMES
from tests.sources.video.nvdec.clips import AV1, DEEP, FRAMES, H264, HEVC, VP9, frames_of, make_clip, note_on
from tests.support.ffmpeg import ffmpeg
from tests.support.outputs import contents

NOT_USED, TOOK_OVER = "NVDEC was not used: ", "The software decoder took over from NVDEC: "
INTERLACED = (*H264, "-flags", "+ildct", "-vf", "setfield=tff")


@pytest.mark.parametrize(
    ("name", "coding", "size", "reason"),
    [
        ("a.mpg", ("-c:v", "mpeg2video"), "96x72", "the codec is mpeg2video"),
        ("a.gif", ("-sn",), "96x72", "the codec is gif"),
        ("a.mp4", (*H264, "-pix_fmt", "yuv422p"), "96x72", "the pixel format is yuv422p"),
        ("a.mp4", (*HEVC, "-pix_fmt", "yuv444p"), "96x72", "the pixel format is yuv444p"),
        ("a.mp4", (*HEVC, "-pix_fmt", "yuv420p12le"), "96x72", "the pixel format is yuv420p12le"),
        ("a.mp4", (*H264, "-qp", 0), "96x72", "NVDEC is not used for the High 4:4:4 Predictive profile"),
        ("a.webm", (*VP9, "-pix_fmt", "yuva420p"), "96x72", "the video has an alpha channel"),
        ("a.webm", VP9, "96x71", "the frames have an odd"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_streams_that_never_reach_the_card(card, tmp_path, name, coding, size, reason):
    assert note_on(make_clip(tmp_path / name, *coding, size=size, frames=10)).startswith(NOT_USED + reason)
    assert not card.runs


@pytest.mark.filterwarnings("ignore:.*joined from pieces")
@pytest.mark.parametrize("coding", [H264, HEVC], ids=["h264", "hevc"])
def test_a_change_of_pixel_aspect_is_followed(card, tmp_path, coding):
    path = tmp_path / "a.ts"
    path.write_bytes(b"".join(make_clip(path, *coding, "-aspect", aspect).read_bytes() for aspect in ("4:3", "16:9")))
    widths = [frame.data.shape[1] for frame in gpuconv.read(path, decoder="nvdec")]
    assert widths == [96] * FRAMES + [128] * FRAMES


def test_interlacing_is_left_to_software(card, clip, tmp_path):
    interlaced = make_clip(tmp_path / "in.mp4", *INTERLACED)
    with pytest.warns(ConversionWarning, match="is interlaced"):
        assert note_on(interlaced) == NOT_USED + "the video is interlaced."
    assert "--deinterlace" in note_on(interlaced, deinterlace=True)
    assert "--deinterlace" in note_on(clip, deinterlace=True, field_order="top")
    assert not card.runs


@pytest.mark.parametrize(
    ("options", "frames"), [({"frames": 3}, 30), ({"end": 0.1}, 30), ({}, 3), ({}, COMPARED_FRAMES)]
)
def test_a_few_frames_need_no_card(card, tmp_path, options, frames):
    assert "only a few frames" in note_on(make_clip(tmp_path / "in.mp4", frames=frames), **options)


@pytest.mark.parametrize(
    ("library", "reason"), [("libcuda.so.1", "no NVIDIA driver"), ("libnvcuvid.so.1", "the driver's libnvcuvid")]
)
def test_a_missing_library(card, clip, deep_clip, library, reason):
    card.remove(library)
    for path in (clip, deep_clip, clip):
        assert note_on(path).startswith(NOT_USED + reason)
    assert len(card.runs) == 2


@pytest.mark.parametrize(
    ("coding", "size", "reason"),
    [
        ((*H264, *DEEP), "96x72", "the GPU does not support"),
        (AV1, "96x72", "the GPU does not support"),
        (H264, "32x32", "the frame size is outside"),
    ],
    ids=["10-bit H.264", "AV1", "tiny"],
)
def test_what_the_card_refuses_is_asked_once(card, tmp_path, coding, size, reason):
    card.fail("no AV1")
    path = make_clip(tmp_path / "in.mkv", *coding, size=size, frames=12)
    for _ in range(2):
        assert note_on(path).startswith(NOT_USED + reason)
    assert len(card.runs) == 1


def test_a_lack_of_memory_may_pass(card, clip):
    card.fail("memory")
    assert note_on(clip) == NOT_USED + "the GPU is out of memory."
    card.fail("")
    assert note_on(clip) == ""


def test_an_ffmpeg_without_cuda(card, clip, tmp_path, monkeypatch):
    script = tmp_path / "ffmpeg"
    script.write_text('#!/bin/bash\nexec "$NVDEC_FFMPEG" "${@/#cuda/absent}"\n')
    script.chmod(0o755)
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(script))
    assert note_on(clip) == NOT_USED + "FFmpeg decodes no frame with it (Unrecognized hwaccel: absent)."


@pytest.mark.parametrize("at", [0, COMPARED_FRAMES - 1])
def test_wrong_pixels_are_noticed_and_remembered(card, clip, at):
    card.fail("wrong", at)
    for _ in range(2):
        assert note_on(clip, frames="3::4") == NOT_USED + "its first frames differ from the software decoder's."
    assert len(card.runs) == 1


def test_a_known_kind_has_only_its_first_frame_compared(card, clip, deep_clip):
    assert note_on(clip) == ""
    card.fail("wrong", at=1)
    assert frames_of(clip, decoder="nvdec")[1] == []
    assert "first frames differ" in note_on(deep_clip)
    card.fail("wrong", at=0)
    assert "first frames differ" in note_on(clip)


@pytest.mark.parametrize("fault", ["decode", "map", "download", "crash"])
@pytest.mark.parametrize(
    ("at", "options"), [(0, {}), (20, {}), (FRAMES - 1, {}), (21, {"frames": "2:", "fps": 7})], ids=str
)
def test_a_failure_at_any_frame(card, clip, fault, at, options):
    card.fail(fault, at)
    assert re.search("status -9|middle of a frame" if fault == "crash" else "LAUNCH_FAILED", note_on(clip, **options))
    assert len(card.runs) == 1


@pytest.fixture(scope="module")
def large_clip(tmp_path_factory):
    """Return a clip in which FFmpeg cannot run far ahead, because only a few of its frames fit in a socket."""
    path = tmp_path_factory.mktemp("large") / "in.mp4"
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=1280x720:r=30:d=3", "-preset", "ultrafast", "-g", 20, path)
    return path


@pytest.mark.parametrize(
    ("fault", "options"),
    [("decode", {}), ("download", {"frames": "3:", "fps": 17}), ("crash", {"start": 0.7})],
    ids=str,
)
def test_a_failure_after_the_card_has_given_frames(card, seeks_pay, large_clip, fault, options):
    card.fail(fault, at=65)
    assert note_on(large_clip, resize="64x", **options).startswith(TOOK_OVER)


@pytest.mark.parametrize("deep", [False, True], ids=["8 bits", "10 bits"])
def test_a_failure_in_the_middle_of_a_frame(card, clip, deep_clip, tmp_path, monkeypatch, deep):
    path, read_into, reads = deep_clip if deep else clip, Decoder.read_into, []

    def read_partly(decoder, buffer):
        if decoder.request.card is not None:
            reads.append(buffer)
            if len(reads) == COMPARED_FRAMES + 2:
                read_into(decoder, buffer[:100])
                return False
        return read_into(decoder, buffer)

    monkeypatch.setattr(Decoder, "read_into", read_partly)
    report = gpuconv.convert(path, f"{tmp_path}/ours/", decoder="nvdec")
    gpuconv.convert(path, f"{tmp_path}/theirs/")
    assert report.notes[-1] == TOOK_OVER + "FFmpeg stopped in the middle of a frame."
    assert contents(tmp_path / "ours") == contents(tmp_path / "theirs")


@pytest.mark.filterwarnings("ignore:.*(changes size|is interlaced)")
@pytest.mark.parametrize(
    ("coding", "size"),
    [
        (H264, "64x48"),
        ((*H264, *DEEP), "96x72"),
        ((*H264, "-pix_fmt", "yuv422p"), "96x72"),
        ((*H264, "-pix_fmt", "yuvj420p"), "96x72"),
        ((*H264, "-pix_fmt", "gray", "-color_range", "tv"), "96x72"),
        (INTERLACED, "96x72"),
    ],
    ids=["size", "depth", "4:2:2", "range", "grey", "interlaced"],
)
@pytest.mark.parametrize("at", [4, 20])
def test_a_stream_that_changes_and_changes_back(card, tmp_path, coding, size, at):
    plain = make_clip(tmp_path / "a.h264", frames=at).read_bytes()
    other = make_clip(tmp_path / "b.h264", *coding, size=size, frames=6).read_bytes()
    (tmp_path / "in.h264").write_bytes(plain + other + plain)
    assert "the video changes" in note_on(tmp_path / "in.h264")


def test_a_start_between_keyframes(card, clip, tmp_path):
    dropping = r"h264_mp4toannexb,noise=amount=0:drop=lt(n\,2)"
    ffmpeg("-i", clip, "-c", "copy", "-copyinkf", "-bsf:v", dropping, tmp_path / "in.ts")
    assert note_on(tmp_path / "in.ts") == ""


def damage_packet(clip, path, number, start):
    """Fill one packet's slice with ones from byte `start` on. Its first bytes are the slice's header."""
    data = bytearray(clip.read_bytes())
    at = data.index(b"mdat") + 4
    for _ in range(number + 1):  # The first NAL unit is the encoder's SEI.
        at += 4 + int.from_bytes(data[at : at + 4])
    length = int.from_bytes(data[at : at + 4])
    data[at + 4 + start : at + 4 + length] = b"\xff" * (length - start)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("number", [3, 20])
def test_a_damaged_header_is_judged_by_software(card, clip, tmp_path, number):
    path = damage_packet(clip, tmp_path / "in.mp4", number, 1)
    with pytest.raises(InputError, match="damaged after"):
        frames_of(path, decoder="nvdec")
    with pytest.warns(ConversionWarning, match="damaged after"):
        assert "only the software decoder can judge" in note_on(path, keep_going=True)


def test_damage_inside_a_picture_passes_unnoticed(card, clip, tmp_path):
    """FFmpeg parses only the headers for NVDEC, and never asks it about the rest. The manual says so."""
    path = damage_packet(clip, tmp_path / "in.mp4", 24, 30)
    with pytest.raises(InputError, match="damaged after"):
        frames_of(path)
    frames, notes = frames_of(path, decoder="nvdec")
    assert (len(frames), notes) == (FRAMES, [])


def test_a_truncated_file_is_left_to_software(card, tmp_path):
    path = make_clip(tmp_path / "in.mkv")
    os.truncate(path, path.stat().st_size * 4 // 5)
    with pytest.warns(ConversionWarning, match="ends at least"):
        assert note_on(path, keep_going=True).startswith(NOT_USED)
    assert not card.runs


@pytest.fixture
def runs(monkeypatch):
    decoders, start = [], Decoder.start
    monkeypatch.setattr(Decoder, "start", lambda self, path: (decoders.append(self), start(self, path)))
    return decoders


@pytest.mark.parametrize("frames", [0, 1, 12])
def test_closing_ends_every_run_and_counts_its_time(card, clip, runs, frames):
    with gpuconv.read(clip, decoder="nvdec") as reader:
        for _ in range(frames):
            next(reader)
    assert len(runs) == 3 and all(run.process._process.returncode is not None for run in runs)
    assert reader._job.source.decoder_seconds() == pytest.approx(sum(run.process.seconds for run in runs))


def test_the_first_frames_do_not_wait_for_the_card_and_a_wait_can_be_ended(card, clip):
    card.fail("hang")
    with gpuconv.read(clip, decoder="nvdec") as reader:
        assert [next(reader).index for _ in range(COMPARED_FRAMES)] == list(range(COMPARED_FRAMES))
        closer = threading.Timer(0.1, reader.close)
        closer.start()
        with pytest.raises(InputError, match="interrupted"):
            next(reader)
        closer.join()
