"""Tests that a selection gives exactly the right frames: by decoding, by seeking, and for frames without times."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest

import gpuconv
from gpuconv import ConversionWarning, InputError, UsageError
from gpuconv.sources.video.decoder import Decoder
from tests.support.ffmpeg import B_FRAMES, beep_in, beeping_clip, count_in, counting_clip, ffmpeg
from tests.support.outputs import manifest, names
from tests.support.skipping import always_skip, miss_every_seek

FRAMES = 60
CODINGS = {
    **dict.fromkeys(("mp4", "mkv", "ts", "h264"), B_FRAMES),
    "open.mp4": ("-c:v", "libx265", "-x265-params", "keyint=12:min-keyint=12:open-gop=1:log-level=none"),
    "late.mkv": (*B_FRAMES, "-output_ts_offset", 10),
    "y4m": ("-sn",),
}


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    return {name: counting_clip(folder / f"in.{name}", *coding) for name, coding in CODINGS.items()}


@pytest.fixture
def runs(monkeypatch):
    """Return a list that collects each run of the decoder. Seeks are made always worthwhile, as in a long clip."""
    decoders, start = [], Decoder.start
    monkeypatch.setattr(Decoder, "start", lambda self, path: (decoders.append(self), start(self, path)))
    always_skip(monkeypatch, by="seeking")
    return decoders


def selected(path, **options):
    frames = list(gpuconv.read(path, **options))
    assert [count_in(frame.data) for frame in frames] == [frame.index for frame in frames]
    return [frame.index for frame in frames]


def by_the_manual(times, frames=slice(None), start=0, end=math.inf, fps=None, count=None):
    within = [index for index in range(len(times))[frames] if start <= times[index] < end]
    if count and within:
        return sorted({within[int((i + Fraction(1, 2)) * len(within) / count)] for i in range(count)})
    if fps and within:
        origin = times[within[0]] if frames.start else start
        ticks = (origin + k / fps for k in range(int(times[-1] * fps) + 2))
        return sorted({next((index for index in within if times[index] >= tick), None) for tick in ticks} - {None})
    return within


def draw_selection(draw):
    tenth = Fraction(1, 10)
    start = draw.randrange(15) * tenth
    span = draw.choice(
        [
            {},
            {"frames": slice(draw.randrange(30), draw.choice([None, draw.randint(31, 70)]), draw.choice([1, 1, 2, 7]))},
            {"start": start},
            {"start": start, "end": start + draw.randint(1, 9) * tenth},
        ]
    )
    rate = Fraction(draw.choice(["1", "3", "7.5", "4", "0.7", "30", "45"]))
    return span | draw.choice([{}, {"fps": rate}, {"fps": rate}, {"count": draw.choice([1, 3, 7, 99])}])


STEADY = [Fraction(index, 30) for index in range(FRAMES)]


@pytest.mark.parametrize("name", ["mp4", "mkv", "ts", "h264", "y4m"])
@pytest.mark.parametrize(
    ("options", "indices"),
    [
        ({"frame": 7}, [7]),
        ({"frames": "2:9:3"}, [2, 5, 8]),
        ({"frames": "58:99"}, [58, 59]),
        ({"start": "0:01.1", "end": 1.2}, [33, 34, 35]),
        ({"start": 0.366667, "end": "0.41"}, [11, 12]),
        ({"fps": 3}, [0, 10, 20, 30, 40, 50]),
        ({"fps": 1 / 3}, [0]),
        ({"start": 0.25, "fps": 2}, [8, 23, 38, 53]),
        ({"frames": "20:", "fps": 3}, [20, 30, 40, 50]),
        ({"count": 4}, [7, 22, 37, 52]),
        ({"end": 1, "count": 2}, [7, 22]),
        ({"frames": "50,3,-1,3"}, [3, 50, 59]),
        ({"frames": "-9:-2:3"}, [51, 54, 57]),
        ({"times": "1.999,0.05,1.1,0"}, [0, 1, 33, 59]),
        ({"start": 0.5, "fps": 3, "limit": 2}, [15, 25]),
    ],
    ids=str,
)
def test_known_selections(clips, name, options, indices):
    assert selected(clips[name], **options) == indices


@pytest.mark.parametrize("name", ["mp4", "mkv", "open.mp4", "late.mkv"])
def test_seeking_gives_the_same_frames(clips, runs, name):
    draw = random.Random(name)
    for options in ({"frames": slice(58, 59)}, {"count": 3}, *(draw_selection(draw) for _ in range(4))):
        assert selected(clips[name], **options) == by_the_manual(STEADY, **options), options
    assert sum(bool(run.request.seek) for run in runs) >= 4
    assert not any(run.log.times for run in runs), "a seek missed its target"


def test_a_variable_rate_follows_the_rule(tmp_path):
    clip = counting_clip(tmp_path / "in.mp4", "-vf", "setpts=N+floor(N*N/40)", "-fps_mode", "passthrough", *B_FRAMES)
    times, draw = [Fraction(n + n * n // 40, 30) for n in range(FRAMES)], random.Random(0)
    for options in (draw_selection(draw) for _ in range(12)):
        assert selected(clip, **options) == by_the_manual(times, **options), options


def test_frames_with_no_times_follow_it_too(tmp_path):
    np.arange(FRAMES, dtype=np.uint8).tofile(tmp_path / "1x1.gray")
    draw = random.Random(1)
    for options in (draw_selection(draw) for _ in range(300)):
        frames = list(gpuconv.read(tmp_path / "1x1.gray", in_fps=30, format="gray", **options))
        assert [frame.data.item() for frame in frames] == by_the_manual(STEADY, **options), options
        assert [frame.time for frame in frames] == [frame.index / 30 for frame in frames]


def test_lists_limits_and_negative_numbers_follow_it_too(tmp_path):
    np.arange(FRAMES, dtype=np.uint8).tofile(path := tmp_path / "1x1.gray")
    draw = random.Random(2)
    for _ in range(150):
        options, limit = draw_selection(draw), draw.randint(1, 20)
        if options.get("count") == 99:  # Frames that --count repeats would count towards the limit.
            del options["count"]
        if "start" not in options:
            options["frames"] = slice(draw.randrange(-70, -30), draw.choice([None, -1, -29, 45]), draw.choice([1, 4]))
        frames = gpuconv.read(path, in_fps=30, limit=limit, **options)
        expected = by_the_manual(STEADY, **options)[:limit]
        assert [frame.index for frame in frames] == expected, (options, limit)


def test_a_hundred_thousand_indices(tmp_path):
    wanted = np.sort(np.random.default_rng(0).choice(10**6, 10**5, replace=False))
    np.zeros(10**6, np.uint8).tofile(path := tmp_path / "1x1.gray")
    assert [frame.index for frame in gpuconv.read(path, frames=wanted[::-1], limit=50)] == wanted[:50].tolist()


@pytest.mark.parametrize("name", ["mkv", "h264"])
def test_keyframes(clips, name):
    assert selected(clips[name], keyframes=True, frames="7:40", fps=3) == [12, 24, 36]
    assert selected(clips[name], keyframes=True, count=2) == [12, 42]
    with pytest.raises(InputError, match="has no keyframe"):
        selected(clips[name], keyframes=True, frames="7:11")


@pytest.mark.parametrize("name", ["mp4", "ts", "y4m"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frames": [3, 60]}, "has 60 frames, so there is no frame 60"),
        ({"frame": -61}, "there is no frame -61"),
        ({"times": [0, 2]}, "ends after 2 s, so no frame is showing at 2 s"),
        ({"frames": "50:-20"}, "leaves none of them"),
    ],
    ids=str,
)
def test_a_missing_frame_is_an_error_before_any_output(clips, tmp_path, name, options, message):
    with pytest.raises(InputError, match=message):
        gpuconv.convert(clips[name], tmp_path / "out", **options)
    assert names(tmp_path) == []


def test_a_missing_frame_of_a_bare_stream_is_an_error_at_its_end(clips, tmp_path):
    with pytest.raises(InputError, match="has 60 frames, so there is no frame 60"):
        gpuconv.convert(clips["h264"], tmp_path / "out.npy", frames=[3, 60])
    assert names(tmp_path) == []


def test_a_poster_is_chosen_with_times(clips, tmp_path):
    with pytest.raises(UsageError, match=r"Use --times 1\.5 in place of --start"):
        gpuconv.convert(clips["mp4"], tmp_path / "poster.jpg", start=1.5)
    assert gpuconv.convert(clips["mp4"], tmp_path / "poster.jpg", times=1.5).frames == 1


def test_a_limit_cuts_the_audio_too(tmp_path):
    gpuconv.convert(beeping_clip(tmp_path / "in.mp4"), tmp_path / "out.mp4", start=1.5, limit=15)
    assert beep_in(tmp_path / "out.mp4") == pytest.approx((0.2, 0.5), abs=0.03)


def test_a_seek_decodes_only_what_it_needs_and_keeps_the_time(clips, runs):
    (frame,) = gpuconv.read(clips["mp4"], frame=57)
    assert (frame.index, frame.time, runs[-1].request.seek.index, runs[-1].log.first.index) == (57, 1.9, 54, 54)


def test_a_seek_that_misses_its_target_is_noticed(clips, runs, monkeypatch):
    miss_every_seek(monkeypatch, Fraction(3, 2))
    assert selected(clips["mp4"], frames="20::15") == [20, 35, 50]


def test_an_edit_list_hides_frames_from_the_count_and_from_seeks(clips, runs, tmp_path):
    ffmpeg("-ss", 0.5, "-i", clips["mp4"], "-c", "copy", tmp_path / "in.mp4")
    frames = list(gpuconv.read(tmp_path / "in.mp4", count=3))
    assert [(frame.index, count_in(frame.data)) for frame in frames] == [(7, 22), (22, 37), (37, 52)]
    assert runs[-1].request.seek


@pytest.mark.parametrize("options", [{"end": 0.5}, {"frames": 15}, {"end": 1, "fps": 1}], ids=str)
def test_decoding_stops_after_the_last_frame_wanted(tmp_path, runs, options):
    gpuconv.convert(counting_clip(tmp_path / "in.ts", "-preset", "ultrafast", frames=3000), tmp_path / "out", **options)
    assert runs[-1].log.decoded < 1500


def test_only_an_array_repeats_frames(clips, tmp_path):
    report = gpuconv.convert(clips["mp4"], tmp_path / "a.npy", frames="3:6", count=7)
    assert report.frames == 7 and list(map(count_in, np.load(tmp_path / "a.npy"))) == [3, 3, 4, 4, 4, 5, 5]
    report = gpuconv.convert(clips["mp4"], tmp_path / "out", frames="3:6", count=7)
    assert report.frames == 3 and "fewer frames than --count 7" in report.notes[0]


def test_files_may_be_numbered_in_sequence(clips, tmp_path):
    gpuconv.convert(clips["mp4"], tmp_path / "%d.png", fps=1, number="sequence")
    assert names(tmp_path) == ["0.png", "1.png", "manifest.json"]
    assert manifest(tmp_path)["frames"][1] == {"file": "1.png", "index": 30, "time": 1}
    assert manifest(tmp_path)["settings"]["fps"] == 1


@pytest.mark.parametrize("name", ["mp4", "ts", "y4m"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frame": 60}, "has 60 frames, and the selection starts at 60"),
        ({"start": 2}, r"the last frame of .* is at 1.96667 s"),
        ({"start": 5, "count": 2}, r"the last frame of .* is at 1.96667 s"),
        ({"start": 0.51, "end": 0.52}, "between --start and --end"),
    ],
    ids=str,
)
def test_an_empty_selection(clips, tmp_path, name, options, message):
    with pytest.raises(InputError, match=message):
        gpuconv.convert(clips[name], tmp_path / "out", **options)
    assert names(tmp_path) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frames": 3, "start": 1}, "--frames and --start"),
        ({"fps": 1, "count": 2}, "--fps and --count"),
        ({"times": 1, "fps": 2}, "--times and --fps"),
        ({"frames": -3}, "-3: for the last frames"),
        ({"start": 2, "end": 2}, "--end 2 is not after"),
        ({"start": "1:75"}, "--start takes"),
        ({"start": -1}, "--start takes"),
        ({"fps": 0}, "--fps takes"),
        ({"fps": "1/0"}, "--fps takes"),
        ({"count": 0}, "--count takes"),
        ({"in_fps": 10}, "--in-fps gives times to frames that have none"),
        ({"number": "sequence"}, "--number applies to numbered images"),
    ],
    ids=str,
)
def test_wrong_usage(clips, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        gpuconv.convert(clips["mp4"], tmp_path / "out.npy", **options)


def test_a_guessed_rate_is_warned_of_where_it_matters(tmp_path):
    np.zeros(50, np.uint8).tofile(tmp_path / "1x1.gray")
    assert len(list(gpuconv.read(tmp_path / "1x1.gray", count=5))) == 5
    with pytest.warns(ConversionWarning, match="assumes 25 frames a second"):
        assert [frame.index for frame in gpuconv.read(tmp_path / "1x1.gray", fps=1)] == [0, 25]


def test_a_bare_stream_takes_a_rate_or_another_videos_times(clips):
    assert selected(clips["h264"], in_fps=10, start=5, fps=2) == [50, 55]
    assert selected(clips["h264"], like=clips["mkv"], start=1, fps=2) == [30, 45]
    assert selected(clips["h264"], like=clips["mkv"], times=[0.5, 1.01]) == [15, 30]
    assert selected(clips["h264"], like=clips["mkv"], keyframes=True, count=2) == [12, 42]
