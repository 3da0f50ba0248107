"""Tests the colour of AVIF and HEIF files: their descriptions, their clean aperture, and their exact RGB."""

import struct

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from gpuconv.model.colour import ColourTags
from gpuconv.sources.colour_tags import Codes
from gpuconv.sources.stills.bitstreams import hevc_codes
from gpuconv.sources.stills.heif_properties import with_property
from tests.sources.described import CONTENT_LIGHT, HDR, MASTERING, RGB_PROFILE, X265_HDR, samples_of, space_of
from tests.sources.stills.test_damage import animation, saved
from tests.support.ffmpeg import ffmpeg

BLOCKS = np.random.default_rng(0).integers(0, 256, (16, 16, 4), np.uint8).repeat(4, 0).repeat(4, 1)
WEIGHTS = {1: (0.2126, 0.0722), 6: (0.299, 0.114), 9: (0.2627, 0.0593)}  # of red and blue, by the matrix's code
BLOCKS_PNG = saved("PNG", image=Image.fromarray(BLOCKS[..., :3]))


def nclx(primaries, transfer):
    return b"nclx" + struct.pack(">3HB", primaries, transfer, 6, 0x80)


def heic(path, samples=BLOCKS[..., :3], mode="RGB", **settings):
    image = pillow_heif.from_bytes(mode, samples.shape[1::-1], samples.tobytes())
    image.save(path, **settings | {"enc_params": {"preset": "ultrafast"} | settings.get("enc_params", {})})
    return path


def exact_rgb(path, depth, matrix, is_full_range, upsample):
    """Return the float64 RGB of the planes that FFmpeg decodes from a picture of 64x64."""
    stored = ffmpeg("-i", path, "-pix_fmt", "+", "-frames:v", 1, "-f", "rawvideo", "-")
    planes, white, unit = np.frombuffer(stored, "u1" if depth == 8 else "<u2") * 1.0, 2**depth - 1, 2 ** (depth - 8)
    y, chroma = planes[: 64 * 64].reshape(64, 64), planes[64 * 64 :]
    chroma = chroma.reshape(2, 64, 64) if len(chroma) == 2 * 64 * 64 else upsample(chroma.reshape(2, 32, 32))
    y = y / white if is_full_range else (y - 16 * unit) / (219 * unit)
    (cb, cr), (kr, kb) = (chroma - 128 * unit) / (white if is_full_range else 224 * unit), WEIGHTS[matrix]
    red, blue = y + 2 * (1 - kr) * cr, y + 2 * (1 - kb) * cb
    return np.clip(np.dstack([red, (y - kr * red - kb * blue) / (1 - kr - kb), blue]), 0, 1) * white


def bilinear(first_column):
    positions = np.arange(64) / 2 - np.array([[0.25], [first_column]])
    down, across = (np.array([np.interp(axis, range(32), unit) for unit in np.eye(32)]) for axis in positions)
    return lambda chroma: down.T @ chroma @ across


def nearest(chroma):
    return chroma.repeat(2, 1).repeat(2, 2)


@pytest.mark.parametrize(
    ("format", "matrix", "range_", "siting"),
    [
        ("yuv444p", 1, "tv", "center"),
        ("yuv420p", 9, "tv", "center"),
        ("yuv420p", 6, "pc", "center"),
        ("yuv420p", 1, "pc", "left"),
        ("yuv420p10le", 9, "tv", "center"),
    ],
)
def test_an_avif_is_exact(tmp_path, format, matrix, range_, siting):
    tags = f"format={format},setparams=colorspace={matrix}:range={range_}"
    position = ("-aom-params", "chroma-sample-position=vertical") if siting == "left" else ()
    ffmpeg("-i", "-", "-vf", tags, "-cpu-used", 8, *position, tmp_path / "a.avif", stdin=BLOCKS_PNG)
    upsample = bilinear(0.25 if siting == "center" else 0)
    expected = exact_rgb(tmp_path / "a.avif", 10 if "10" in format else 8, matrix, range_ == "pc", upsample)
    assert np.abs(samples_of(tmp_path / "a.avif") - expected).max() <= 0.52


@pytest.mark.parametrize("has_box", [True, False], ids=["colr", "bitstream"])
@pytest.mark.parametrize(
    ("depth", "chroma", "matrix", "full"), [(8, 420, 1, 0), (10, 420, 9, 0), (8, 444, 6, 0), (8, 444, 1, 1)]
)
def test_a_heic_is_exact(tmp_path, has_box, depth, chroma, matrix, full):
    samples, mode = (BLOCKS[..., :3], "RGB") if depth == 8 else (BLOCKS[..., :3] * np.uint16(257), "RGB;16")
    path = heic(tmp_path / "a.heic", samples, mode, chroma=chroma, matrix_coefficients=matrix, full_range_flag=full)
    expected = exact_rgb(path, depth, matrix, full, nearest)
    if not has_box:
        path.write_bytes(path.read_bytes().replace(b"colrnclx", b"freenclx"))
    assert np.abs(samples_of(path) - expected).max() <= 0.52


def test_a_limited_range_heic_with_tiles_alpha_and_a_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    large = BLOCKS.repeat(2, 0).repeat(3, 1)
    path = heic(tmp_path / "a.heic", large, "RGBA", tile_size=64, exif=exif.tobytes(), full_range_flag=0)
    errors = np.abs(samples_of(path) - np.asarray(pillow_heif.open_heif(path), int))
    assert errors.shape == (192, 128, 4) and errors[..., :3].max() == 1 and not errors[..., 3].any()


def test_limited_range_grey(tmp_path):
    ramp = np.arange(16, 236, dtype=np.uint8).repeat(64).reshape(-1, 64, 1)
    path = heic(tmp_path / "a.heic", ramp, "L", quality=-1, full_range_flag=0)
    assert space_of(path).range == "limited" and np.array_equal(samples_of(path), ramp)
    reading = ("-f", "rawvideo", "-pix_fmt", "gray", "-color_range", "tv", "-s", "64x220", "-i", "-")
    ffmpeg(*reading, "-cpu-used", 8, "-aom-params", "lossless=1", path := tmp_path / "a.avif", stdin=ramp.tobytes())
    assert space_of(path).range is None and np.abs(samples_of(path) - (ramp - 16) / 219 * 255).max() <= 0.5


def test_premultiplied_alpha(tmp_path):
    picture = np.tile(np.uint8([200, 100, 40, 128]), (64, 64, 1))
    Image.fromarray(picture).save(tmp_path / "a.avif", quality=100, alpha_premultiplied=True)
    heic(tmp_path / "a.heic", np.uint8(np.rint(picture * [0.502, 0.502, 0.502, 1])), "RGBa", quality=-1)
    for path in (tmp_path / "a.avif", tmp_path / "a.heic"):
        assert b"prem" in path.read_bytes() and np.abs(samples_of(path) - picture.astype(int)).max() <= 2


@pytest.mark.parametrize("kind", ["AVIF", "HEIF"])
@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        ((12, 13), ColourTags(icc_profile=RGB_PROFILE)),
        ((2, 2), ColourTags(icc_profile=RGB_PROFILE)),
        ((9, 16), ColourTags(primaries=9, transfer=16, hdr=HDR)),
    ],
    ids=["sdr", "unspecified", "pq"],
)
def test_a_profile_overrules_all_codes_but_those_of_hdr(tmp_path, kind, codes, expected):
    data = saved(kind, icc_profile=RGB_PROFILE)
    for name, content in ((b"colr", nclx(*codes)), (b"clli", CONTENT_LIGHT), (b"mdcv", MASTERING)):
        data = with_property(data, name, content)
    (tmp_path / "a").write_bytes(data)
    assert space_of(tmp_path / "a") == expected


def test_only_the_primary_picture_of_a_heic_counts(tmp_path):
    pictures = pillow_heif.from_bytes("RGB", (64, 64), BLOCKS[..., :3].tobytes())
    pictures.add_frombytes("RGB", (64, 64), BLOCKS[..., 1:].tobytes())
    pictures[0].info["icc_profile"] = RGB_PROFILE
    for primary, profile in ((0, RGB_PROFILE), (1, None)):
        pictures.save(tmp_path / "a.heic", primary_index=primary)
        assert space_of(tmp_path / "a.heic", warn=print).icc_profile == profile


def test_a_description_that_is_only_in_the_bitstream(tmp_path):
    x265 = {f"x265:{name}": value for name, value in (part.split("=") for part in X265_HDR.split(":"))}
    heic(tmp_path / "a.heic", color_primaries=9, transfer_characteristics=16, enc_params=x265)
    display = "G(0.265,0.69)B(0.15,0.06)R(0.68,0.32)WP(0.3127,0.329)L(4000,0.005)"
    tags = ("-vf", "format=yuv420p,setparams=color_primaries=9:color_trc=16", "-c:v", "libsvtav1", "-svtav1-params")
    ffmpeg(
        "-i", "-", *tags, f"content-light=600,200:mastering-display={display}", tmp_path / "a.avif", stdin=BLOCKS_PNG
    )
    for path in (tmp_path / "a.heic", tmp_path / "a.avif"):
        path.write_bytes(data := path.read_bytes().replace(b"colrnclx", b"freenclx"))
        tags = space_of(path)
        assert (tags.primaries, tags.transfer, tags.hdr[:2]) == (9, 16, (600, 200)) and b"clli" not in data
        assert tags.hdr.mastering == pytest.approx(HDR.mastering, abs=1e-4)


@pytest.mark.parametrize("settings", ["", "scaling-list=default:temporal-layers=3:sar=7:overscan=show"])
def test_the_codes_of_an_hevc_header(settings):
    tags = ("-vf", "setsar=7/5,format=yuv444p,setparams=color_primaries=12:color_trc=8:colorspace=1:range=pc")
    coding = ("-c:v", "libx265", "-x265-params", f"log-level=none:{settings}", "-movflags", "frag_keyframe")
    movie = ffmpeg("-f", "lavfi", "-i", "color=s=70x66:d=0.04", *tags, *coding, "-f", "mp4", "-")
    configuration = movie.partition(b"hvcC")[2]
    assert hevc_codes(configuration) == Codes(12, 8, 1, True)
    assert all(hevc_codes(configuration[:length]) is None for length in range(60))


@pytest.mark.parametrize(
    ("clap", "region"),
    [
        ((40, 1, 30, 1, 0, 1, 0, 1), np.s_[17:47, 12:52]),
        ((41, 1, 60, 2, -21, 2, 5, 1), np.s_[22:52, 1:42]),
        ((65, 1, 30, 1, 0, 1, 0, 1), np.s_[:, :]),
        ((40, 0, 30, 1, 0, 1, 0, 1), np.s_[:, :]),
    ],
    ids=["centred", "offset", "too wide", "no denominator"],
)
def test_the_clean_aperture(tmp_path, clap, region):
    files = [imagecodecs.avif_encode(BLOCKS, 80, speed=10)]
    if region != np.s_[:, :]:  # libheif crops by itself, so it is a second opinion on the region.
        files.append(heic(tmp_path / "a.heic", chroma=444).read_bytes())
    for data in files:
        (tmp_path / "whole").write_bytes(data)
        (tmp_path / "cropped").write_bytes(
            with_property(bytes(data), b"clap", struct.pack(">8i", *clap), is_essential=True)
        )
        assert np.array_equal(samples_of(tmp_path / "cropped"), samples_of(tmp_path / "whole")[region])


def test_the_track_describes_an_animation(tmp_path):
    data = animation("AVIF")
    start = data.index(b"colrnclx", data.index(b"stsd")) + 4
    (tmp_path / "a.avif").write_bytes(data[:start] + nclx(12, 8) + data[start + 11 :])
    assert space_of(tmp_path / "a.avif") == ColourTags(primaries=12, transfer=8)
