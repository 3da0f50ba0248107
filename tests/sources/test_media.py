"""Every public test file converts correctly, or is refused for the right reason."""

import csv
import warnings

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

import gpuconv
from tests.support import MEDIA, PROMISED
from tests.support.ffmpeg import ffmpeg
from tests.support.outputs import manifest, pixels

INDEX = MEDIA / "INDEX.tsv"
ROWS = [row[:3] for row in csv.reader(INDEX.read_text().splitlines()[1:], delimiter="\t")] if INDEX.exists() else []
VIDEOS = [row for row in ROWS if row[1] not in ("", "0")]
# For each file that is not a video: its number of frames, its upright size, and its pixel format.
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
    assert {row[0] for row in COMPARISONS} == set(OTHERS)
    untested = {row[0] for row in ROWS} - {row[0] for row in VIDEOS} - set(OTHERS)
    assert untested == {"video/audio_with_cover.mp3", "pngsuite/*.png"}  # The tests of stills cover the second.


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


def by_pillow(path, format):
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert(format.upper()))[None]


def by_opencv(path, format):
    """Unlike Pillow, OpenCV keeps all 16 bits of an RGB TIFF."""
    return np.atleast_3d(cv2.imread(path, cv2.IMREAD_UNCHANGED))[None, ..., ::-1]


def as_stored(path, format):
    return np.fromfile(path, np.uint8).reshape(1, 240, 320, 3)


def by_ffmpeg(size, zscale, *input_options):
    """Return a decoder that converts to RGB with zimg, on a scale of 0 to 255 but without rounding."""

    def decode(path, format):
        # zimg refuses some files unless their primaries and transfer are set. It converts neither.
        conversion = f"setparams=color_primaries=bt709:color_trc=bt709,zscale={zscale}:r=full,format=gbrpf32le"
        planes = np.frombuffer(ffmpeg(*input_options, "-i", path, "-vf", conversion, "-f", "rawvideo", "-"), "<f4")
        width, height = size
        return 255 * planes.reshape(-1, 3, height, width)[:, [2, 0, 1]].transpose(0, 2, 3, 1).clip(0, 1)

    return decode


def raw_by_ffmpeg(size, pixel_format, matrix):
    """Raw frames have no tags, so FFmpeg is told what the manual says that gpuconv guesses."""
    reading = ("-f", "rawvideo", "-pix_fmt", pixel_format, "-s", f"{size[0]}x{size[1]}")
    return by_ffmpeg(size, f"min={matrix}:rin=limited:cin=left:f=bilinear", *reading)


# Two JPEG decoders may differ by 1 in Y, Cb and Cr, because the standard does not fix the rounding of the inverse DCT.
# libjpeg also rounds the upsampled chroma, and then the RGB. The largest factor in the matrix is 1.772.
JPEG_TOLERANCE = 1 + 1.772 * (1 + 0.5) + 0.5
# HEVC decodes exactly. libheif repeats each chroma sample, and its conversion to RGB is in fixed point.
HEIC_TOLERANCE = 1
# Each row has a file, the format to compare in, another decoder, and the largest difference allowed in any sample.
# gpuconv converts raw YUV itself, so it must be within its promise of zimg's unrounded result. Pillow decodes JPEG
# and WebP with the same libraries as gpuconv, and TIFF is lossless, so those pixels must be equal.
COMPARISONS = [
    ("raw/clip_424x232.nv12", "rgb", raw_by_ffmpeg((424, 232), "nv12", "470bg"), PROMISED),
    ("raw/photo_1280x720.p010", "rgb", raw_by_ffmpeg((1280, 720), "p010le", "709"), PROMISED),
    ("raw/photo_320x240.yu12", "rgb", raw_by_ffmpeg((320, 240), "yuv420p", "470bg"), PROMISED),
    ("raw/photo_318x240.yu12", "rgb", raw_by_ffmpeg((318, 240), "yuv420p", "470bg"), PROMISED),
    ("raw/photo_320x240.rgb", "rgb", as_stored, 0),
    *((f"still/exif_{number}.jpg", "rgb", by_pillow, 0) for number in (1, 5, 6)),
    ("still/exif_6.jpg", "rgb", by_ffmpeg((1800, 1200), "cin=center:f=bilinear"), JPEG_TOLERANCE),
    ("still/cmyk.jpg", "rgb", by_pillow, 0),
    ("still/cmyk_as_rgb.jpg", "rgb", by_pillow, 0),
    ("still/rgb16.tiff", "rgb48", by_opencv, 0),
    ("still/gray16_big_endian.tif", "gray16", by_opencv, 0),
    ("still/alpha.webp", "rgba", by_pillow, 0),
    ("still/photo.heic", "rgb", by_ffmpeg((1080, 1920), "min=170m:cin=center:f=point"), HEIC_TOLERANCE),
]


@pytest.mark.parametrize(("name", "format", "decode", "tolerance"), COMPARISONS, ids=[row[0] for row in COMPARISONS])
def test_every_pixel_matches_another_decoder(media, name, format, decode, tolerance):
    frames = np.array([frame.data for frame in gpuconv.read(media / name, format=format)], np.float32)
    expected = decode(media / name, format)
    assert frames.shape == expected.shape
    assert np.abs(frames - expected).max() <= tolerance


def test_cover_art_is_no_video(media, tmp_path):
    with pytest.raises(gpuconv.InputError, match="no video stream"):
        gpuconv.convert(media / "video/audio_with_cover.mp3", tmp_path)


def first_frame(path, **options):
    return next(iter(gpuconv.read(path, frame=0, **options))).data.astype(float)


def test_photos_that_are_stored_otherwise_look_alike(media):
    upright = first_frame(media / "still/exif_1.jpg", resize="90x")
    for number in (5, 6):
        assert np.abs(first_frame(media / f"still/exif_{number}.jpg", resize="90x") - upright).mean() < 1
    assert np.abs(first_frame(media / "still/cmyk.jpg") - first_frame(media / "still/cmyk_as_rgb.jpg")).mean() < 6


@pytest.mark.parametrize("name", ["phone_pq.mp4", "phone_hlg_rotated.mp4"])
def test_the_phone_clips_are_not_washed_out(media, name):
    mapped, flat = (first_frame(media / "video" / name, resize="160x", tonemap=tonemap) for tonemap in ("auto", "off"))
    assert mapped.std() > flat.std() and np.ptp(mapped, axis=2).mean() > 1.5 * np.ptp(flat, axis=2).mean()
    assert gpuconv.verify(media / "video" / name, frame=0, crop="400x300+500+500").passed


def test_vp9_has_its_alpha(media):
    alpha = first_frame(media / "video/vp9_alpha.webm", format="rgba")[..., 3]
    assert (alpha.min(), alpha.max()) == (0, 255)


def test_the_second_video_stream(media):
    assert first_frame(media / "video/many_streams.mp4", stream=1).shape == (270, 480, 3)
    with pytest.raises(gpuconv.InputError, match=r"has 2 video streams.*no --stream 2"):
        first_frame(media / "video/many_streams.mp4", stream=2)
