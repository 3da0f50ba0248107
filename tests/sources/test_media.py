"""Every public file converts, or is refused for the right reason."""

import csv
import warnings

import numpy as np
import pytest

import gpuconv
from tests.support import MEDIA
from tests.support.outputs import manifest, pixels

INDEX = MEDIA / "INDEX.tsv"
ROWS = [row[:3] for row in csv.reader(INDEX.read_text().splitlines()[1:], delimiter="\t")] if INDEX.exists() else []
VIDEOS = [row for row in ROWS if row[1] not in ("", "0")]
OTHERS = {
    "raw/clip_424x232.nv12": (16, [424, 232], "nv12"),
    "raw/photo_1280x720.p010": (1, [1280, 720], "p010"),
    "raw/photo_320x240.yu12": (1, [320, 240], "i420"),
    "raw/photo_318x240.yu12": (1, [318, 240], "i420"),
    "raw/photo_320x240.rgb": (1, [320, 240], "rgb"),
    **{f"still/exif_{number}.jpg": (1, [1800, 1200], "rgb") for number in (1, 5, 6)},
    "still/cmyk.jpg": (1, [100, 100], "rgb"),
    "still/cmyk_as_rgb.jpg": (1, [100, 100], "rgb"),
    "still/rgb16.tiff": (1, [100, 40], "rgb48"),
    "still/gray16_big_endian.tif": (1, [64, 64], "gray16"),
    "still/alpha.webp": (1, [200, 150], "rgba"),
    "still/photo.heic": (1, [1080, 1920], "rgb"),
}


def test_the_tables_cover_the_index(media):
    untested = {row[0] for row in ROWS} - {row[0] for row in VIDEOS} - set(OTHERS)
    assert untested == {"video/audio_with_cover.mp3", "pngsuite/*.png"}  # the second is with the stills


@pytest.mark.parametrize(("name", "frames", "size"), VIDEOS)
def test_a_video_has_its_frames_and_its_size(media, tmp_path, name, frames, size):
    with warnings.catch_warnings(action="ignore"):
        report = gpuconv.convert(media / name, tmp_path, resize="48x")
        probe = gpuconv.probe(media / name)
    assert (report.frames, probe.frames, probe.frames_exact) == (int(frames), int(frames), True)
    width, height = map(int, size.split("x"))
    assert report.source["size"] == probe.size == [round(width * probe.pixel_aspect), height]
    assert (probe.pixel_aspect != 1) == ("anamorphic" in name)
    assert len(report.warnings) == ("interlaced" in name or "size_change" in name)
    times = [frame["time"] for frame in manifest(tmp_path)["frames"]]
    assert times[0] == 0 and times == sorted(set(times))


@pytest.mark.parametrize("name", OTHERS)
def test_stills_and_raw_files(media, tmp_path, name):
    report = gpuconv.convert(media / name, tmp_path, resize="48x")
    assert (report.frames, report.source["size"], report.source["format"]) == OTHERS[name]
    assert pixels(tmp_path / "000000.png").any()


def test_cover_art_is_no_video(media, tmp_path):
    with pytest.raises(gpuconv.InputError, match="no video stream"):
        gpuconv.convert(media / "video/audio_with_cover.mp3", tmp_path)


def first(path, **options):
    return next(iter(gpuconv.read(path, frame=0, **options))).data.astype(float)


def test_photos_that_are_stored_otherwise_look_alike(media):
    upright = first(media / "still/exif_1.jpg", resize="90x")
    for number in (5, 6):
        assert np.abs(first(media / f"still/exif_{number}.jpg", resize="90x") - upright).mean() < 1
    assert np.abs(first(media / "still/cmyk.jpg") - first(media / "still/cmyk_as_rgb.jpg")).mean() < 6


@pytest.mark.parametrize("name", ["phone_pq.mp4", "phone_hlg_rotated.mp4"])
def test_the_phone_clips_are_not_washed_out(media, name):
    mapped, flat = (first(media / "video" / name, resize="160x", tonemap=tonemap) for tonemap in ("auto", "off"))
    assert mapped.std() > flat.std() and np.ptp(mapped, axis=2).mean() > 1.5 * np.ptp(flat, axis=2).mean()
    assert gpuconv.verify(media / "video" / name, frame=0, crop="400x300+500+500").passed


def test_vp9_has_its_alpha(media):
    alpha = first(media / "video/vp9_alpha.webm", format="rgba")[..., 3]
    assert (alpha.min(), alpha.max()) == (0, 255)


def test_the_second_video_stream(media):
    assert first(media / "video/many_streams.mp4", stream=1).shape == (270, 480, 3)
    with pytest.raises(gpuconv.InputError, match=r"has 2 video streams.*no --stream 2"):
        first(media / "video/many_streams.mp4", stream=2)
