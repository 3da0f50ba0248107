"""Subtitles, chapters and tags are copied from video to video, and each one that is lost gives a warning."""

import re
import struct

import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv import ConversionWarning, UsageError
from gpuconv.model.codecs import CONTAINERS
from tests.support.ffmpeg import beep_in, beeping_clip, counting_clip, description, ffmpeg
from tests.support.outputs import names

CUES = [(0.5, 1.5, "one"), (2.0, 2.623, "twö\nlines"), (3.0, 4.5, "<i>three</i>"), (5.0, 5.5, "four")]
CHAPTERS = [(0, 1, "Before"), (1, 3, "A = b; #1"), (3, 5, "Zwei ü"), (5, 6, "After")]
ESCAPES = {ord(mark): "\\" + mark for mark in "=;#"}
SINE = ("-f", "lavfi", "-i", "sine=d=6:r=8000")


def srt(path, cues):
    def time(seconds):
        return f"00:00:{seconds:06.3f}".replace(".", ",")

    path.write_text("".join(f"{n}\n{time(a)} --> {time(b)}\n{text}\n\n" for n, (a, b, text) in enumerate(cues, 1)))
    return path


def cues_of(path, track=0):
    text = ffmpeg("-copyts", "-i", path, "-map", f"0:s:{track}", "-f", "srt", "-").decode().replace("\r", "")
    matches = re.findall(r"00:00:([\d,]+) --> 00:00:([\d,]+)\n(.*?)\n\n", text, re.DOTALL)
    return [(float(a.replace(",", ".")), float(b.replace(",", ".")), text) for a, b, text in matches]


def chapters_of(path):
    matches = re.findall(r"Chapter #.*start ([\d.]+), end ([\d.]+)\n.*\n +title +: (.*)", description(path))
    return [(float(start), float(end), title) for start, end, title in matches]


def streams_of(path):
    """Return the kind, the language and the dispositions of each audio and subtitle track."""
    matches = re.findall(r"Stream #[^(: ]+:[^(:]+(?:\((\w+)\))?: (Audio|Subtitle): (.*)", description(path))
    return [(kind, language, re.findall(r"\((default|forced)\)", rest)) for language, kind, rest in matches]


def warnings_of(*arguments, **options):
    with pytest.warns(ConversionWarning):
        return gpuconv.convert(*arguments, **options).warnings


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    """Make a six-second clip in each container, with two subtitle tracks, chapters, and "Secret" in all its tags."""
    folder = tmp_path_factory.mktemp("films")
    chapters = "".join(
        f"[CHAPTER]\nTIMEBASE=1/1\nSTART={start}\nEND={end}\ntitle={title.translate(ESCAPES)}\nnote=Secret\n"
        for start, end, title in CHAPTERS
    )
    (folder / "tags").write_text(
        f";FFMETADATA1\ntitle=Secret title\nlocation=+10.0000+020.0000/\ncreation_time=2001-02-03T04:05:06Z\n{chapters}"
    )
    inputs = (*SINE, "-i", srt(folder / "a.srt", CUES), "-i", folder / "tags", "-map_metadata", 3)
    tracks = (
        *("-map", 0, "-map", 1, "-map", 2, "-map", 2, "-metadata:s", "handler_name=Secret handler"),
        *("-metadata:s:a", "title=Secret track", "-metadata:s:a", "language=deu", "-disposition:a", "default"),
        *("-metadata:s:s:0", "language=fre", "-metadata:s:s:1", "language=eng"),
        *("-disposition:s:0", 0, "-disposition:s:1", "default+forced"),
    )
    codecs = {"mp4": ("-c:s", "mov_text"), "mkv": ("-c:s", "srt", "-c:a", "flac"), "webm": ("-cpu-used", 8)}
    return {
        name: counting_clip(folder / f"in.{name}", *inputs, *tracks, *codec, frames=60, rate=10)
        for name, codec in codecs.items()
    }


@pytest.mark.parametrize("container", ["mp4", "mkv", "webm"])
@pytest.mark.parametrize("source", ["mp4", "mkv"])
def test_a_cut_keeps_subtitles_and_chapters_and_no_tags(films, tmp_path, source, container):
    out = tmp_path / f"a.{container}"
    gpuconv.convert(films[source], out, start=1.2, end=4)
    wanted = [(0, 0.3, "one"), (0.8, 1.423, "twö\nlines"), (1.8, 2.8, "<i>three</i>")]
    assert cues_of(out) == cues_of(out, 1) == wanted
    assert chapters_of(out) == [(0, 1.8, "A = b; #1"), (1.8, 2.8, "Zwei ü")]
    assert streams_of(out) == streams_of(films["mkv"])
    assert not re.search(rb"Secret|\+10\.0", out.read_bytes()) and not re.search("2001|location", description(out))
    assert names(tmp_path) == [out.name]


def test_the_whole_of_a_video_keeps_every_cue_and_chapter(films, tmp_path):
    gpuconv.convert(films["mkv"], tmp_path / "a.mp4", no_audio=True)
    assert (cues_of(tmp_path / "a.mp4"), chapters_of(tmp_path / "a.mp4")) == (CUES, CHAPTERS)
    gpuconv.convert(films["mkv"], tmp_path / "b.mp4", no_subtitles=True)
    assert streams_of(tmp_path / "b.mp4") == [("Audio", "deu", ["default"])]


def test_quicktime_keeps_languages_and_says_that_it_loses_the_forced_mark(films, tmp_path):
    (warning,) = warnings_of(films["webm"], tmp_path / "a.mov")
    assert re.match(r"Subtitle track 2 \(webvtt, eng\) .* no longer marked as forced", warning)
    marks = [("Audio", "deu", ["default"]), ("Subtitle", "fre", []), ("Subtitle", "eng", ["default"])]
    assert streams_of(tmp_path / "a.mov") == marks
    assert [text for _, _, text in cues_of(tmp_path / "a.mov")] == [text for _, _, text in CUES]


def test_what_only_touches_the_selection_is_left_out(films, tmp_path):
    gpuconv.convert(films["mkv"], tmp_path / "a.mkv", start=3, end=5)
    assert (cues_of(tmp_path / "a.mkv"), chapters_of(tmp_path / "a.mkv")) == (
        [(0, 1.5, CUES[2][2])],
        [(0, 2, "Zwei ü")],
    )
    gpuconv.convert(films["mkv"], tmp_path / "b.mkv", start=1.5, end=2)
    assert [kind for kind, _, _ in streams_of(tmp_path / "b.mkv")] == ["Audio"]


def test_cues_that_overlap_are_joined_in_mp4_and_not_turned_on(tmp_path):
    cues = srt(tmp_path / "a.srt", [(0, 50, "sign"), (1, 41, "speech")])
    clip = counting_clip(tmp_path / "in.mkv", "-i", cues, "-c:s", "srt", frames=50, rate=1)
    gpuconv.convert(clip, tmp_path / "a.mp4", start=40, end=43)
    assert cues_of(tmp_path / "a.mp4") == [(0, 1, "sign\nspeech"), (1, 3, "sign")]
    assert streams_of(tmp_path / "a.mp4") == [("Subtitle", "und", [])]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.filterwarnings("ignore:.*marked as forced")
def test_keep_metadata(films, tmp_path, container):
    gpuconv.convert(films["mkv"], tmp_path / f"a.{container}", keep_metadata=True, end=2)
    listing = description(tmp_path / f"a.{container}")
    for tag in ("Secret title", "+10.0000+020.0000/", "2001-02-03T04:05:06", "Secret handler", "Secret track"):
        assert tag in listing
    assert "00:00:06" not in listing and "flac" not in listing, "the source's duration and encoder are not the output's"


def test_keep_metadata_keeps_a_phones_keys_and_a_timecode_that_is_still_true(tmp_path):
    key = "com.apple.quicktime.location.ISO6709"
    tags = ("-metadata", f"{key}=+10+020/", "-movflags", "use_metadata_tags", "-timecode", "01:00:00:00")
    clip = counting_clip(tmp_path / "in.mov", *tags, frames=9)
    assert gpuconv.convert(clip, tmp_path / "a.mov", keep_metadata=True).warnings == []
    assert f"{key}: +10+020/" in description(tmp_path / "a.mov") and "01:00:00:00" in description(tmp_path / "a.mov")
    for options in ({"keep_metadata": True, "frames": "3:"}, {}):
        (warning,) = warnings_of(clip, tmp_path / "b.mov", overwrite=True, **options)
        assert "timecode" in warning and "01:00:00:00" not in description(tmp_path / "b.mov")
    with pytest.raises(UsageError, match="--keep-metadata applies to encoded video"):
        gpuconv.convert(clip, tmp_path / "frames", keep_metadata=True)


def test_styled_subtitles_and_their_fonts(tmp_path):
    (tmp_path / "a.ttf").write_bytes(b"a font's bytes")
    font = ("-attach", tmp_path / "a.ttf", "-metadata:s:t", "mimetype=font/ttf")
    cues = srt(tmp_path / "a.srt", [(0.5, 1.5, r'{\an8}<font size="90">top</font>')])
    clip = counting_clip(tmp_path / "in.mkv", "-i", cues, "-c:s", "ass", *font)
    gpuconv.convert(clip, tmp_path / "a.mkv", start=1)
    assert rb"0:00:00.00,0:00:00.50,Default,,0,0,0,,{\an8}{\fs90}top" in ffmpeg(
        "-i", tmp_path / "a.mkv", "-f", "ass", "-"
    )
    assert b"a font's bytes" in (tmp_path / "a.mkv").read_bytes() and "a.ttf" in description(tmp_path / "a.mkv")
    attachment, styles = warnings_of(clip, tmp_path / "a.mp4")
    assert "1 attachment" in attachment and "loses its fonts and positions" in styles
    assert cues_of(tmp_path / "a.mp4") == [(0.5, 1.5, "top")]


def blu_ray_subtitles(path, cues):
    """Write PGS subtitles in which each cue is a white 8x8 box, followed by an empty picture that ends it."""

    def segments(seconds, *bodies):
        return b"".join(struct.pack(">2sIIBH", b"PG", int(seconds * 90000), 0, k, len(b)) + b for k, b in bodies)

    def composition(state, objects):
        return 0x16, struct.pack(">HHBHBBBB", 64, 48, 0x10, 0, state, 0, 0, objects) + bytes(8 * objects)

    runs = b"\0\x88\1\0\0" * 8
    picture = 0x15, bytes([0, 0, 0, 0xC0]) + (len(runs) + 4).to_bytes(3) + struct.pack(">HH", 8, 8) + runs
    palette, end = (0x14, bytes([0, 0, 1, 235, 128, 128, 255])), (0x80, b"")
    path.write_bytes(
        b"".join(
            segments(start, composition(0x80, 1), palette, picture, end) + segments(stop, composition(0, 0), end)
            for start, stop in cues
        )
    )
    return path


def test_picture_subtitles(tmp_path):
    pictures = blu_ray_subtitles(tmp_path / "a.sup", [(0.2, 0.4), (0.6, 1.4), (1.8, 5.0), (5.5, 5.8)])
    clip = counting_clip(tmp_path / "in.mkv", "-copyts", "-i", pictures, "-c:s", "copy", frames=60, rate=10)
    for start, end, wanted in ((1, 2, [(0, True), (400, False), (800, True)]), (2.5, 3, [(0, True)])):
        gpuconv.convert(clip, tmp_path / "a.mkv", overwrite=True, start=start, end=end)
        listing = ffmpeg("-i", tmp_path / "a.mkv", "-map", "0:s", "-c", "copy", "-f", "framecrc", "-")
        packets = re.findall(rb"^0, +(\d+), +\d+, +\d+, +(\d+),", listing, re.MULTILINE)
        assert [(int(milliseconds), int(size) > 50) for milliseconds, size in packets] == wanted
    (warning,) = warnings_of(clip, tmp_path / "a.mp4")
    assert re.match(r"Subtitle track 1 \(hdmv_pgs_subtitle\) .* MP4 cannot hold it.*write .mkv", warning)


def test_the_faulty_sample_files(media, tmp_path):
    faults = media.parent / "faults"
    gpuconv.convert(faults / "subtitles_and_chapters.mp4", tmp_path / "a.mp4")
    assert cues_of(tmp_path / "a.mp4") == cues_of(faults / "subtitles_and_chapters.mp4") != []
    assert chapters_of(tmp_path / "a.mp4") == [(0, 1, "Part 1"), (1, 2, "Part 2")]
    assert not re.search("Holiday|Private|location", description(tmp_path / "a.mp4"))

    (warning,) = warnings_of(faults / "first_audio_unknown.mov", tmp_path / "b.mp4")
    assert re.match(r"Audio track 1 \(apple_apac\) of .* is left out", warning)
    second = ffmpeg("-i", faults / "first_audio_unknown.mov", "-map", "0:a:1", "-f", "f32le", "-")
    assert ffmpeg("-i", tmp_path / "b.mp4", "-map", "0:a", "-f", "f32le", "-") == second


@pytest.mark.parametrize(("share", "expected", "tracks"), [("1", "is left out", 1), ("lt(mod(n,9),1)", "has parts", 2)])
def test_an_audio_track_that_is_corrupt_costs_only_itself(tmp_path, share, expected, tracks):
    corruption = ("-bsf:a:1", f"noise=amount={share}".replace(",", r"\,"))
    clip = beeping_clip(tmp_path / "in.mkv", "-map", 0, "-map", 1, "-map", 1, "-c:a", "flac", *corruption)
    (warning,) = warnings_of(clip, tmp_path / "a.mp4")
    assert warning.startswith("Audio track 2 (flac)") and expected in warning
    assert len(gpuconv.probe(tmp_path / "a.mp4").audio) == tracks
    assert beep_in(tmp_path / "a.mp4")[0] == pytest.approx(1.7, abs=0.004)


@pytest.mark.parametrize(("source", "shift"), [("mkv", "a"), ("mkv", "v"), ("ts", "a"), ("ts", "v")])
def test_audio_that_misses_the_picture_altogether(tmp_path, source, shift):
    late = (f"-bsf:{shift}", "setts=pts=PTS+4/TB:dts=DTS+4/TB")
    clip = counting_clip(tmp_path / f"in.{source}", "-f", "lavfi", "-i", "sine=d=1", "-c:a", "aac", *late, frames=30)
    (warning,) = warnings_of(clip, tmp_path / "a.mkv")
    assert "none of it lies within" in warning and "Duration: 00:00:01.00" in description(tmp_path / "a.mkv")


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("phone_hlg_rotated.mp4", {"resize": "64x"}, ["2 data tracks"]),
        ("phone_hlg_rotated.mp4", {"resize": "64x", "tonemap": "off"}, ["2 data tracks", "Dolby Vision"]),
        ("phone_pq.mp4", {"resize": "64x", "tonemap": "off"}, ["HDR10+"]),
        ("many_streams.mp4", {}, ["2 video streams"]),
    ],
    ids=str,
)
def test_each_lost_part_gives_a_warning(media, tmp_path, name, options, expected):
    messages = warnings_of(media / "video" / name, tmp_path / "a.mp4", frames=1, **options)
    assert len(messages) == len(expected) and all(
        part in warning for part, warning in zip(expected, messages, strict=True)
    )


def test_cover_art_captions_and_stereo_marks_are_named(tmp_path):
    Image.new("RGB", (16, 16)).save(tmp_path / "a.png")
    cover = ("-attach", tmp_path / "a.png", "-metadata:s:t", "mimetype=image/png")
    clip = counting_clip(tmp_path / "in.mkv", *cover, "-metadata:s:v", "stereo_mode=left_right", frames=2)
    cover, stereo = warnings_of(clip, tmp_path / "a.mp4")
    assert "cover art" in cover and "stereoscopic" in stereo

    stream = counting_clip(tmp_path / "plain.h264", frames=2).read_bytes()
    captions = b"\0\0\1\x06\x04\x0e\xb5\x00\x31GA94\x03\x41\xff\xfc\x94\x2c\xff\x80"
    (tmp_path / "in.h264").write_bytes(stream.replace(b"\0\0\1\x65", captions + b"\0\0\1\x65", 1))
    (warning,) = warnings_of(tmp_path / "in.h264", tmp_path / "b.mp4")
    assert "closed captions" in warning


def test_alpha_is_kept_refused_or_named(tmp_path):
    alpha = ("-vf", "format=yuva420p,geq=lum(X\\,Y):128:128:100", "-c:a", "flac", "-c:v", "ffv1")
    clip = counting_clip(tmp_path / "in.mkv", *SINE, *alpha, frames=3)
    for name, options in (("a.webm", {}), ("a.mkv", {"codec": "vp9"}), ("a.mov", {"format": "yuva444p10"})):
        gpuconv.convert(clip, tmp_path / name, **{"format": "yuva420p"} | options)
        (frame,) = gpuconv.read(tmp_path / name, format="rgba", frame=0)
        assert np.abs(frame.data[..., 3] - 100.0).max() <= 2
    with pytest.raises(UsageError, match="VP9 in MP4 cannot hold the alpha"):
        gpuconv.convert(clip, tmp_path / "a.mp4", format="yuva420p")
    for name in ("b.mp4", "b.webm", "b.y4m"):
        (warning,) = warnings_of(clip, tmp_path / name, no_audio=name == "b.y4m")
        assert "has transparent pixels" in warning
    assert gpuconv.convert(clip, tmp_path / "c.mp4", fill="#ffffff").warnings == []


def test_chapters_with_gaps_keep_their_starts_in_mp4(tmp_path):
    chapters = (
        "[CHAPTER]\nTIMEBASE=1/10\nSTART=5\nEND=10\ntitle=a\n[CHAPTER]\nTIMEBASE=1/10\nSTART=15\nEND=90\ntitle=b\n"
    )
    (tmp_path / "tags").write_text(f";FFMETADATA1\n{chapters}")
    gpuconv.convert(counting_clip(tmp_path / "in.mkv", "-i", tmp_path / "tags"), tmp_path / "a.mp4")
    assert chapters_of(tmp_path / "a.mp4") == [(0, 0.5, ""), (0.5, 1.5, "a"), (1.5, 2, "b")]


def test_a_cue_that_outlasts_its_file_does_not_lengthen_the_output(media, tmp_path):
    gpuconv.convert(media / "video/many_streams.mp4", tmp_path / "a.mkv", stream=0, start=12, no_audio=True)
    assert cues_of(tmp_path / "a.mkv")[-1][:2] == (0.47, 1.06)


def test_audio_that_appears_late_in_a_transport_stream(tmp_path):
    silent = ("-muxrate", "2M", "-output_ts_offset")
    pieces = [
        counting_clip(tmp_path / "a.ts", *silent, 0, frames=360).read_bytes(),
        counting_clip(tmp_path / "a.ts", *SINE, "-c:a", "aac", *silent, 12, frames=180).read_bytes(),
        counting_clip(tmp_path / "a.ts", *silent, 18.5, frames=360).read_bytes(),
    ]
    (tmp_path / "in.ts").write_bytes(b"".join(pieces))
    assert any(
        "Audio track 1 of" in text and "too late" in text
        for text in warnings_of(tmp_path / "in.ts", tmp_path / "a.mp4")
    )


def test_audio_from_before_the_first_frame_is_named(tmp_path):
    clip = beeping_clip(tmp_path / "in.mkv", "-bsf:v", "setts=pts=PTS+1/TB:dts=DTS+1/TB", "-c:a", "flac")
    (warning,) = warnings_of(clip, tmp_path / "a.mp4")
    assert "starts 1.0 s before the first frame" in warning
    assert beep_in(tmp_path / "a.mp4")[0] == pytest.approx(0.7, abs=0.004)


@pytest.mark.parametrize(
    ("options", "lost"),
    [
        ({}, ["audio", "subtitles"]),
        ({"no_audio": True}, ["subtitles"]),
        ({"no_subtitles": True}, ["audio"]),
    ],
)
def test_a_y4m_file_names_the_tracks_that_it_lacks(tmp_path, films, options, lost):
    warnings = warnings_of(films["mkv"], tmp_path / "a.y4m", **options)
    assert [re.match(r"The output lacks the (\w+) of", warning)[1] for warning in warnings] == lost


def test_y4m_has_no_warning_if_the_loss_is_confirmed_or_the_output_is_a_stream(tmp_path, films):
    assert not gpuconv.convert(films["mkv"], tmp_path / "a.y4m", no_audio=True, no_subtitles=True).warnings
    assert not gpuconv.convert(films["mkv"], "/dev/null", container="y4m").warnings
