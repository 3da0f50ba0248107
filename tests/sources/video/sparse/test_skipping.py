"""What a run skips, when it decodes in full instead, and what it still says about damage."""

import random
import re
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest

import gpuconv
from gpuconv import InputError
from gpuconv.model.selection import Selection
from gpuconv.sources.video import expressions
from gpuconv.sources.video.packets import DISCARDED
from gpuconv.sources.video.sparse import listing, routes
from gpuconv.sources.video.sparse.mp4_samples import Mp4Samples
from gpuconv.sources.video.sparse.pictures import UnsureError
from gpuconv.system.ffmpeg import Process
from gpuconv.system.video_file import VideoFile
from tests.sources.video.sparse.test_same_frames import x264, x265
from tests.support.ffmpeg import ffmpeg
from tests.support.skipping import always_skip, frames_of, moving_clip, never_skip, watch_runs


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Return 60 frames in GOPs of 12. Each group of four is stored as P, a reference B, and two other B-frames."""
    return moving_clip(tmp_path_factory.mktemp("clip") / "in.mp4", *x264())


@pytest.fixture
def runs(monkeypatch):
    always_skip(monkeypatch, by="jumping")
    return watch_runs(monkeypatch)


def assert_same_as_in_full(path, monkeypatch, **options):
    sparse = frames_of(path, **options)
    with monkeypatch.context() as patch:
        never_skip(patch)
        assert sparse == frames_of(path, **options)


def test_one_process_decodes_only_the_references(clip, runs, monkeypatch):
    start, processes = Process.start, []
    monkeypatch.setattr(Process, "start", lambda *arguments: processes.append(start(*arguments)))
    assert [index for index, *_ in frames_of(clip, frames=[17, 48])] == [17, 48]
    assert [frame.frame_index for frame in runs[0].request.route.frames] == [0, 12, 14, 16, 17, 18, 20, 48]
    assert runs[0].request.route.kept == (0, 12, 13, 14, 17, 18, 19, 48) and len(processes) == 1


@pytest.mark.parametrize("coding", [x264(), x265()], ids=["closed", "open"])
def test_keyframes_need_nothing_else(tmp_path, runs, coding):
    path = moving_clip(tmp_path / "in.mkv", *coding)
    assert [index for index, *_ in frames_of(path, keyframes=True)] == [0, 12, 24, 36, 48]
    assert runs[-1].log._described == 5


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("options", [{"frame": 30}, {"times": 1}, {"fps": 1, "limit": 2}], ids=str)
def test_only_the_start_of_a_long_video_is_listed(clip, tmp_path, runs, monkeypatch, suffix, options):
    ffmpeg("-stream_loop", 50, "-i", clip, "-c", "copy", long := tmp_path / f"long.{suffix}")
    add, listed = listing._Lister._add, []
    monkeypatch.setattr(listing._Lister, "_add", lambda *arguments: listed.append(add(*arguments)))
    assert frames_of(long, **options)[-1][0] == 30
    assert 30 < len(listed) < 200


def test_nothing_is_listed_if_that_would_save_little(clip, monkeypatch):
    monkeypatch.delattr(listing, "_Lister")
    assert len(frames_of(clip)) == 60 and len(frames_of(clip, frames="2:")) == 58


def test_a_list_that_is_too_long_for_one_run_is_split(clip, runs, monkeypatch):
    monkeypatch.setattr(routes, "WINDOW", 4)
    monkeypatch.setattr(routes, "_MAX_WINDOWS", 4)
    assert_same_as_in_full(clip, monkeypatch, frames="1::3")
    assert any(run.request.seek for run in runs)


def test_a_list_that_ffmpeg_cannot_be_told_is_applied_here(clip, runs, monkeypatch):
    full = frames_of(clip)
    monkeypatch.setattr(expressions, "MAX_PIECES", 2)
    assert frames_of(clip, frames=[3, 9, 50]) == [full[3], full[9], full[50]]
    assert runs[-1].request.selection.indices is None


def test_the_longest_expression_fits_in_an_argument():
    draw = random.Random(0)
    windows = range(10**6, 10**6 + expressions.MAX_PIECES - 2)
    numbers = [
        window * expressions.WINDOW + bit for window in windows for bit in (*sorted(draw.sample(range(47), 9)), 47)
    ]
    assert expressions.fits(numbers)
    assert len(expressions.member_of(numbers, "ld(1)").replace(",", r"\,")) < 128 * 1024 - 200


def joined(folder, name, *codings):
    parts = [moving_clip(folder / f"{number}.ts", *coding, frames=24) for number, coding in enumerate(codings)]
    (folder / "parts.txt").write_text("".join(f"file '{part}'\n" for part in parts))
    ffmpeg("-f", "concat", "-safe", 0, "-i", folder / "parts.txt", "-c", "copy", folder / name)
    return folder / name


def without_reordered_times(folder):
    """The packets' times rise in the stored order, although there are B-frames."""
    ffmpeg("-i", moving_clip(folder / "a.mp4", *x264()), "-c", "copy", "-bsf:v", "setts=pts=DTS", folder / "b.mkv")
    return folder / "b.mkv"


def with_a_clock_that_starts_again(folder):
    (folder / "b.ts").write_bytes(2 * moving_clip(folder / "a.ts", *x264(), frames=24).read_bytes())
    return folder / "b.ts"


UNSURE = {
    "wrong times": without_reordered_times,
    "joined": with_a_clock_that_starts_again,
    "interlaced": lambda folder: moving_clip(folder / "a.mp4", *x264("interlaced=1")),
    "alpha": lambda folder: moving_clip(folder / "a.webm", "-pix_fmt", "yuva420p", "-g", 12, "-cpu-used", 8),
}


@pytest.mark.parametrize("kind", UNSURE)
def test_what_is_unsure_is_decoded_in_full(tmp_path, runs, kind):
    full = frames_of(path := UNSURE[kind](tmp_path))
    assert frames_of(path, frames=[1, 37]) == [full[1], full[37]]
    assert not runs[-1].request.route


@pytest.mark.parametrize("change", [("-s", "64x48"), ("-crf", 40), ("-aspect", "2:1")], ids=["size", "PPS", "aspect"])
@pytest.mark.parametrize("way", ["jumping", "seeking"])
def test_headers_that_change_are_followed(tmp_path, monkeypatch, change, way):
    full = frames_of(path := joined(tmp_path, "in.ts", x264(), (*x264(), *change)))
    always_skip(monkeypatch, by=way)
    assert frames_of(path, frames=[5, 41]) == [full[5], full[41]]


def test_a_header_that_is_sent_only_once_is_not_skipped(tmp_path, monkeypatch):
    """The second half has another PPS, which only its first keyframe brings."""
    data = joined(tmp_path, "a.h264", x264("bframes=0"), (*x264("bframes=0"), "-crf", 40)).read_bytes()
    units, seen = [], set()
    for unit in data.split(b"\0\0\1")[1:]:
        units += [] if unit[0] & 31 in (7, 8) and unit.rstrip(b"\0") in seen else [b"\0\0\1" + unit]
        seen.add(unit.rstrip(b"\0"))
    ffmpeg("-f", "h264", "-r", 30, "-i", "-", "-c", "copy", path := tmp_path / "in.mp4", stdin=b"".join(units))
    full, runs = frames_of(path), watch_runs(monkeypatch)
    always_skip(monkeypatch, by="seeking")
    assert frames_of(path, frame=41) == [full[41]]
    assert runs[-1].request.route.frames[1].frame_index <= 25


def test_frames_that_differ_from_the_list_bring_a_full_run(clip, runs, monkeypatch):
    full, end = frames_of(clip), routes.Planner._end

    def with_a_reference_missing(self, wanted):
        self._kept.discard(37)
        return end(self, wanted)._replace(route=replace(end(self, wanted).route, frames=self._frames([0, 5, 36, 41])))

    monkeypatch.setattr(routes.Planner, "_end", with_a_reference_missing)
    assert frames_of(clip, frames=[5, 41]) == [full[5], full[41]]
    assert runs[-2].request.route and not runs[-1].request.route


def test_it_is_an_error_if_frames_were_delivered_under_wrong_indices(clip, monkeypatch):
    """The list hides two frames. The first is skipped, so only the second shows that the list is wrong."""
    always_skip(monkeypatch, by="seeking")
    add = listing._Lister._add

    def hiding(self, packet):
        add(self, packet._replace(flags=packet.flags | DISCARDED) if len(self._pts) in (15, 49) else packet)

    monkeypatch.setattr(listing._Lister, "_add", hiding)
    with pytest.raises(InputError, match="other frames than the container lists"):
        frames_of(clip, frames=[30, 55])


@pytest.mark.parametrize(("format", "seeks"), [("yuv420p", True), ("yuv444p", False)])
def test_the_first_packet_is_decoded_if_it_names_an_encoder_with_bugs(tmp_path, format, seeks):
    path = moving_clip(tmp_path / "in.mp4", *x264(), "-pix_fmt", format)
    path.write_bytes(re.sub(rb"x264 - core \d{3}", b"x264 - core 148", path.read_bytes()))
    with closing(VideoFile.from_bytes(path.read_bytes())) as file, file.open() as reader:
        packets = listing.list_mp4(Mp4Samples(reader, file.length, 0), Selection())
    assert (48 in packets.seekable, 48 in packets.jumpable) == (seeks, True)


def test_an_ffmpeg_that_cannot_drop_packets_decodes_them_all(clip, runs, monkeypatch):
    full = frames_of(clip)
    monkeypatch.setattr("gpuconv.sources.video.command._dropping_arguments", lambda *_: ["-no_such_option", "1"])
    assert frames_of(clip, count=2) == [full[15], full[45]]


def test_damage_counts_only_in_the_packets_that_are_decoded(clip, tmp_path, runs):
    data, full = bytearray(clip.read_bytes()), frames_of(clip)
    keyframe = ffmpeg("-i", clip, "-c", "copy", "-bsf:v", r"noise=drop=not(eq(n\,24))", "-f", "rawvideo", "-")
    start = data.index(keyframe) + len(keyframe) // 2
    data[start : start + 200] = bytes(200)
    (path := tmp_path / "in.mp4").write_bytes(data)
    assert frames_of(path, frames=[5, 50]) == [full[5], full[50]]
    with pytest.raises(InputError, match="damaged after"):
        frames_of(path, frames=[5, 30])


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_truncated_file_is_damaged_although_its_end_is_not_selected(clip, tmp_path, runs, suffix):
    ffmpeg("-i", clip, "-c", "copy", "-movflags", "faststart", path := tmp_path / f"in.{suffix}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10 | 1])
    with pytest.raises(InputError, match="damaged after"):
        list(gpuconv.read(path, fps=1))


@pytest.mark.parametrize("suffix", ["mp4", "ts"])
def test_data_that_the_container_has_lost_is_damage(clip, tmp_path, runs, suffix):
    ffmpeg("-i", clip, "-c", "copy", "-movflags", "frag_keyframe+empty_moov", path := tmp_path / f"in.{suffix}")
    data = path.read_bytes()
    if suffix == "mp4":
        start = data.index(b"moof", len(data) // 2) - 4
        path.write_bytes(data[:start] + bytes(16) + data[start + 16 :])
    else:
        start = len(data) // 376 * 188
        path.write_bytes(data[:start] + data[start + 5 * 188 :])
    with pytest.raises(InputError, match="damaged after"):
        list(gpuconv.read(path, fps=1))


@pytest.mark.parametrize("coding", [x264("repeat-headers=1"), x265("repeat-headers=1")], ids=["h264", "hevc"])
def test_any_bytes_give_a_list_or_doubt(tmp_path, coding):
    data = moving_clip(tmp_path / "in.mp4", "-s", "32x32", "-crf", 51, *coding, frames=6).read_bytes()
    draw, outcomes = random.Random(0), Counter()
    for _ in range(500):
        changed = bytearray(data)
        for _ in range(4):
            changed[draw.randrange(len(data))] = draw.choice([0, 1, 255, draw.randrange(256)])
        with closing(VideoFile.from_bytes(changed)) as file, file.open() as reader:
            try:
                outcomes[len(listing.list_mp4(Mp4Samples(reader, len(data), 0), Selection()).timeline)] += 1
            except UnsureError:
                outcomes["doubt"] += 1
    assert outcomes[6] > 50 and outcomes["doubt"] > 50
