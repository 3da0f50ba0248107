"""What the encoder is told: the frame rate, and the quality."""

from itertools import pairwise

import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv.model.codecs import CODECS
from tests.support.ffmpeg import counting_clip, description, ffmpeg, timestamps


@pytest.fixture
def recording(media):
    """About 30 frames a second, with jitter, in a WebM that gives no rate."""
    return media.parent / "faults/browser_recording.webm"


def declared_rate(path):
    """The inverse of Matroska's DefaultDuration."""
    data = path.read_bytes()
    start = data.index(b"\x23\xe3\x83") + 4
    return 1e9 / int.from_bytes(data[start : start + (data[start - 1] & 0x7F)])


@pytest.mark.parametrize("codec", ["h264", "hevc", "av1", "vp9"])
def test_a_browser_recording_declares_its_real_rate(recording, tmp_path, codec):
    gpuconv.convert(recording, tmp_path / "a.mkv", codec=codec)
    assert declared_rate(tmp_path / "a.mkv") == pytest.approx(30, abs=0.1)
    assert timestamps(tmp_path / "a.mkv") == timestamps(recording)


@pytest.mark.parametrize(("codec", "box", "place", "level"), [("h264", b"avcC", 7, 11), ("hevc", b"hvcC", 16, 30)])
def test_the_level_follows_the_real_rate(recording, tmp_path, codec, box, place, level):
    gpuconv.convert(recording, tmp_path / "a.mp4", codec=codec)
    data = (tmp_path / "a.mp4").read_bytes()
    assert data[data.index(box) + place] == level


@pytest.mark.parametrize(("options", "rate"), [({"fps": 10}, 10), ({"frames": "::2"}, 15), ({"count": 9}, 6)], ids=str)
def test_the_rate_follows_the_selection(recording, tmp_path, options, rate):
    gpuconv.convert(recording, tmp_path / "a.mkv", **options)
    assert declared_rate(tmp_path / "a.mkv") == pytest.approx(rate, rel=0.01)


def test_y4m_and_estimates_take_the_real_rate(recording, tmp_path):
    totals = set()
    gpuconv.convert(recording, tmp_path / "a.y4m", progress=lambda progress: totals.add(progress.total))
    assert b" F30000:1001 " in (tmp_path / "a.y4m").read_bytes()[:60] and totals == {45}
    assert gpuconv.probe(recording).frame_rate == pytest.approx(30, abs=0.5)


@pytest.mark.parametrize(
    ("delays", "rate"), [([100, 100], 10), ([70, 90] * 8 + [70], 12.5), ([50] * 9 + [3000] * 2, 20)]
)
def test_an_animated_png_declares_its_real_rate(tmp_path, delays, rate):
    first, *rest = (Image.new("RGB", (32, 32), (9 * number, 0, 0)) for number in range(len(delays)))
    first.save(tmp_path / "a.png", save_all=True, append_images=rest, duration=delays)
    gpuconv.convert(tmp_path / "a.png", tmp_path / "a.mkv")
    assert declared_rate(tmp_path / "a.mkv") == pytest.approx(rate, rel=0.001)
    assert f"Duration: 00:00:{sum(delays) / 1000:05.2f}," in description(tmp_path / "a.mkv")


@pytest.mark.parametrize("codec", ["h264", "av1"])
def test_a_rate_that_is_really_high_stays(tmp_path, codec):
    clip = counting_clip(tmp_path / "in.mp4", rate=500, frames=10)
    gpuconv.convert(clip, tmp_path / "a.mp4", codec=codec)
    assert gpuconv.probe(clip).frame_rate == 500 and timestamps(tmp_path / "a.mp4") == timestamps(clip)


@pytest.mark.parametrize(("format", "dtype"), [("yuv420p", np.uint8), ("yuv420p10le", np.uint16)])
@pytest.mark.parametrize("codec", [name for name, codec in CODECS.items() if codec.default_crf])
def test_quality_falls_steadily_from_crf_0(media, tmp_path, codec, format, dtype):
    def samples(path):
        return np.frombuffer(ffmpeg("-i", path, "-f", "rawvideo", "-"), dtype).astype(int)

    source, errors = tmp_path / "in.y4m", []
    street = ("-i", media / "video/street_1080p.264", "-s", "98x66", "-frames", 4)
    ffmpeg(*street, "-pix_fmt", format, "-strict", -1, source)
    for crf in (0, 1, 10, 25, CODECS[codec].max_crf):
        gpuconv.convert(source, tmp_path / f"{crf}.mkv", codec=codec, crf=crf, format=format)
        errors.append(np.mean((samples(tmp_path / f"{crf}.mkv") - samples(source)) ** 2))
    assert errors[0] == 0 and all(better < worse for better, worse in pairwise(errors))
