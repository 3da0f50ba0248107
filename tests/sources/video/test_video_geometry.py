"""A pixel aspect and colour tags that change along the way, and a container's crop."""

import struct

import numpy as np
import pytest

import gpuconv
from gpuconv.sources.video import source
from gpuconv.system.ffmpeg import Process
from tests.support.ffmpeg import count_in, counting_clip, ffmpeg

pytestmark = pytest.mark.filterwarnings("ignore:.*(joined from pieces|has no times)")

CODECS = {
    "h264": ("-c:v", "libx264", "-g", 4),
    "hevc": ("-c:v", "libx265", "-preset", "ultrafast", "-x265-params", "log-level=0:keyint=4:min-keyint=4"),
    "m2v": ("-c:v", "mpeg2video", "-g", 4, "-bf", 2),
}
ASPECTS = {"4:3": 64, "16:9": 85}  # and the width that each gives


def joined(path, *codings):
    """Ten frames of each coding, one after another."""
    pieces = [counting_clip(path, *coding, frames=10, rate=25).read_bytes() for coding in codings]
    path.write_bytes(b"".join(pieces))
    return path


def widths(clip, **options):
    return [frame.data.shape[1] for frame in gpuconv.read(clip, **options)]


def test_a_broadcast_recording(media):
    assert widths(media.parent / "faults/aspect_change.ts") == [192] * 10 + [256] * 10


@pytest.mark.parametrize(
    ("codec", "container"), [*((codec, kind) for codec in CODECS for kind in ("ts", codec)), ("m2v", "vob")]
)
def test_each_frame_has_its_own_pixel_aspect(tmp_path, codec, container):
    aspects = ["4:3", "16:9", "4:3"]
    clip = joined(tmp_path / f"a.{container}", *((*CODECS[codec], "-aspect", aspect) for aspect in aspects))
    expected = [ASPECTS[aspect] for aspect in aspects for _ in range(10)]
    assert widths(clip) == expected
    assert widths(clip, frames="9::10") == expected[9::10]
    assert widths(clip, frame=10) == [85]


def test_the_pixel_aspect_is_followed_while_deinterlacing_and_not_as_stored(tmp_path):
    fields = ("-flags", "+ilme+ildct", "-vf", "setfield=tff")
    clip = joined(tmp_path / "a.ts", *((*CODECS["m2v"], *fields, "-aspect", aspect) for aspect in ASPECTS))
    assert widths(clip, deinterlace=True) == [64] * 10 + [85] * 10
    assert widths(clip, deinterlace=True, as_stored=True) == [64] * 20


@pytest.mark.parametrize("codec", CODECS)
def test_a_stream_that_never_changes_takes_one_run_of_ffmpeg(tmp_path, monkeypatch, codec):
    clip, start, runs = counting_clip(tmp_path / "a.ts", *CODECS[codec], rate=25), Process.start, []
    monkeypatch.setattr(Process, "start", lambda *arguments: runs.append(start(*arguments)))
    assert widths(clip) == [64] * 60 and len(runs) == 1


def test_a_new_size_has_its_own_pixel_aspect(tmp_path):
    clip = joined(
        tmp_path / "a.ts", (*CODECS["h264"], "-s", "32x48", "-aspect", "4:3"), (*CODECS["h264"], "-aspect", "4:3")
    )
    with pytest.warns(gpuconv.ConversionWarning, match="changes size along the way"):
        assert [count_in(frame.data) for frame in gpuconv.read(clip)] == list(range(10)) * 2


@pytest.mark.parametrize("container", ["mp4", "mkv"])
def test_a_container_overrules_the_stream(tmp_path, container):
    clip = joined(tmp_path / "a.ts", *((*CODECS["h264"], "-aspect", aspect) for aspect in ASPECTS))
    ffmpeg("-i", clip, "-c", "copy", "-aspect", "2:1", tmp_path / f"b.{container}")
    assert widths(tmp_path / f"b.{container}") == [96] * 20


def remuxed(tmp_path, coding, container, aspects=("4:3", "16:9", "4:3")):
    """The pieces have times that follow one another, as in a recording."""
    codings = ((*coding, "-aspect", aspect, "-output_ts_offset", 1 + 0.4 * n) for n, aspect in enumerate(aspects))
    clip = tmp_path / f"b.{container}"
    ffmpeg("-i", joined(tmp_path / "a.ts", *codings), "-c", "copy", "-aspect", aspects[0], clip)
    return clip


@pytest.mark.parametrize("container", ["mp4", "mkv"])
def test_a_remuxed_broadcast_recording(media, tmp_path, container):
    ffmpeg("-i", media.parent / "faults/aspect_change.ts", "-c", "copy", clip := tmp_path / f"a.{container}")
    assert widths(clip) == [192] * 10 + [256] * 10


@pytest.mark.parametrize(("codec", "container"), [("h264", "mp4"), ("h264", "mkv"), ("hevc", "mp4"), ("hevc", "mkv")])
def test_a_container_that_repeats_the_first_aspect_does_not_overrule(tmp_path, monkeypatch, codec, container):
    clip, expected = remuxed(tmp_path, CODECS[codec], container), [64] * 10 + [85] * 10 + [64] * 10
    assert widths(clip) == expected
    monkeypatch.setattr(source, "SEEK_COST", 0)
    monkeypatch.setattr(source, "LEAST_GAP", 0)
    start, runs = Process.start, []
    monkeypatch.setattr(Process, "start", lambda *arguments: (runs.append(arguments[1]), start(*arguments)))
    assert widths(clip, frames="5::10") == [64, 85, 64]
    assert widths(clip, frames="15:") == expected[15:]
    assert any("-ss" in run for run in runs)


@pytest.mark.parametrize("container", ["ts", "mkv", "mp4"])
def test_mpeg4_part_2(tmp_path, container):
    assert widths(remuxed(tmp_path, ("-c:v", "mpeg4", "-g", 4), container)) == [64] * 10 + [85] * 10 + [64] * 10


@pytest.mark.parametrize("container", ["dv", "avi", "mov"])
@pytest.mark.filterwarnings("ignore:.*is interlaced")
def test_dv(tmp_path, container):
    coding = ("-s", "720x576", "-pix_fmt", "yuv420p", "-c:v", "dvvideo", "-aspect")
    clip = joined(tmp_path / "a.dv", *((*coding, aspect) for aspect in ("4:3", "16:9", "4:3")))
    if container != "dv":
        ffmpeg("-i", clip, "-c", "copy", "-r", 25, clip := tmp_path / f"a.{container}")
    assert widths(clip, frames="9:21") == [768] + [1024] * 10 + [768]


@pytest.mark.parametrize("container", ["mp4", "mkv"])
@pytest.mark.parametrize("headers", [(), ("-x264-params", "repeat-headers=1")])
def test_a_container_with_one_aspect_takes_one_run_of_ffmpeg(tmp_path, monkeypatch, container, headers):
    clip = counting_clip(tmp_path / f"a.{container}", *CODECS["h264"], *headers, rate=25)
    start, runs = Process.start, []
    monkeypatch.setattr(Process, "start", lambda *arguments: runs.append(start(*arguments)))
    assert widths(clip) == [64] * 60 and len(runs) == 1


@pytest.mark.parametrize("codec", CODECS)
def test_colour_tags_end_where_the_stream_stops_giving_them(tmp_path, codec):
    tags = "setparams=colorspace=bt709:color_primaries=bt709:color_trc=bt709" + ":range=pc" * (codec != "m2v")
    red = "lutyuv=v=200"
    untagged = counting_clip(tmp_path / "b.ts", *CODECS[codec], "-vf", red, frames=10, rate=25)
    clip = joined(tmp_path / "a.ts", (*CODECS[codec], "-vf", f"{red},{tags}"), (*CODECS[codec], "-vf", red))
    first, last = (next(gpuconv.read(clip, frame=index)).data for index in (0, 10))
    assert np.array_equal(last, next(gpuconv.read(untagged)).data)
    assert np.abs(first.astype(int) - last).max() > 10


def with_clean_aperture(path, left, right, top, bottom):
    """Puts a `clap` box in place of boxes that are as long, at the end of the sample description."""
    data = path.read_bytes()
    start = data.index(b"pasp") - 4
    assert data[start + 20 : start + 24] == b"btrt"
    values = (64 - left - right, 1, 48 - top - bottom, 1, left - right, 2, top - bottom, 2)
    clap = struct.pack(">I4s8i", 40, b"clap", *values)
    grown = bytearray(data[:start] + clap + data[start + 36 :])
    for kind in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        at = data.index(kind, data.index(b"moov")) - 4
        struct.pack_into(">I", grown, at, int.from_bytes(data[at : at + 4]) + 4)
    (cropped := path.with_stem("cropped")).write_bytes(grown)
    return cropped


def with_pixel_crop(path, left, right, top, bottom):
    """Puts Matroska's crop in place of a title, whose length is that of the four elements."""
    data = path.read_bytes()
    title = b"\x53\x6e\x8d" + b"x" * 13
    at = data.index(b"\xb0\x81\x40\xba\x81\x30")  # the width and the height, which start the Video element
    size = bytearray(data[at - 1 : at])
    size[0] += 16
    crop = b"".join(
        bytes([0x54, id, 0x81, n]) for id, n in zip(b"\xcc\xdd\xbb\xaa", (left, right, top, bottom), strict=True)
    )
    (cropped := path.with_stem("cropped")).write_bytes((data[: at - 1] + size + crop + data[at:]).replace(title, b""))
    return cropped


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    folder = tmp_path_factory.mktemp("noise")
    source = ("-f", "rawvideo", "-s", "64x48", "-i", "-")
    coding = ("-qp", 0, "-vf", "setsar=1")
    matroska = ("-write_crc32", 0, "-metadata:s", "title=" + "x" * 13, folder / "a.mkv")
    planes = np.random.default_rng(0).integers(90, 160, 2 * 64 * 72, np.uint8).tobytes()
    ffmpeg(*source, *coding, folder / "a.mp4", *coding, *matroska, stdin=planes)
    return folder


@pytest.mark.parametrize(("name", "cropping"), [("a.mp4", with_clean_aperture), ("a.mkv", with_pixel_crop)])
@pytest.mark.parametrize("crop", [(3, 5, 1, 7), (3, 4, 2, 2), (2, 3, 5, 0), (2, 1, 4, 3)], ids=str)
def test_a_crop_is_exact(noise, name, cropping, crop):
    left, right, top, bottom = crop
    cropped = cropping(noise / name, *crop)
    expected = next(gpuconv.read(noise / name)).data[top : 48 - bottom, left : 64 - right]
    found = next(gpuconv.read(cropped)).data
    # At the very edge, the whole picture takes some chroma from outside the crop.
    assert found.shape == expected.shape and np.array_equal(found[1:-1, 1:-1], expected[1:-1, 1:-1])
    assert gpuconv.probe(cropped).stored_size == [64 - left - right, 48 - top - bottom]


@pytest.mark.parametrize(
    "options",
    [{"resize": "40x"}, {"rotate": 90, "format": "i420"}, {"format": "i420"}, {"warp": "1,0,2,0,1,1"}],
    ids=str,
)
def test_an_odd_crop_is_planned_as_the_same_crop_option_is(noise, options):
    cropped = with_clean_aperture(noise / "a.mp4", 3, 5, 1, 7)
    assert gpuconv.verify(cropped, **options).passed
    if options == {"format": "i420"}:
        found, expected = (
            next(gpuconv.read(clip, **options, **more)).data.ravel()
            for clip, more in ((cropped, {}), (noise / "a.mp4", {"crop": "56x40+3+1"}))
        )
        assert np.array_equal(found[: 56 * 40], expected[: 56 * 40])
        assert np.array_equal(*(frame[56 * 40 :].reshape(2, 20, 28)[:, 1:-1, 1:-1] for frame in (found, expected)))
