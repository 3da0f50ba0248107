"""Each pixel format has the same memory layout as in FFmpeg, and padding does not change what is read."""

import numpy as np
import pytest

import gpuconv
from gpuconv.model.formats import COMMON_FORMATS, FORMATS, find_format
from gpuconv.model.geometry import Size
from tests.support import noise, on_cpu, spec_for
from tests.support.ffmpeg import ffmpeg

pytestmark = pytest.mark.filterwarnings("ignore::gpuconv.ConversionWarning")


@pytest.mark.parametrize(
    ("planar", "others"),
    [
        ("yuv420p", "nv12 nv21"),
        ("yuv422p", "nv16 yuyv422 uyvy422 yvyu422"),
        ("yuv444p", "nv24 nv42"),
        ("yuv420p10le", "p010le"),
        ("yuv420p12le", "p012le"),
        ("yuv420p16le", "p016le"),
        ("yuv422p10le", "p210le"),
        ("gbrp", "rgb24 bgr24 rgba"),
        ("gbrap", "rgba bgra argb abgr"),
        ("gbrp16le", "rgb48le bgr48le"),
        ("gbrap16le", "rgba64le bgra64le"),
    ],
)
def test_repacking_gives_ffmpegs_bytes(planar, others):
    frame = noise(spec_for((48, 6), planar))
    for name in others.split():
        input_arguments = "-f", "rawvideo", "-s", "48x6", "-pix_fmt", planar, "-i", "-"
        expected = ffmpeg(*input_arguments, "-pix_fmt", name, "-f", "rawvideo", "-", stdin=frame.tobytes())
        assert on_cpu(spec_for((48, 6), planar, format=name), frame).tobytes() == expected, name


@pytest.mark.parametrize(
    "name", [name for name, row in FORMATS.items() if name.startswith(("yuv", "gbr", "gray")) and row.is_plain]
)
def test_planar_formats_of_an_odd_size_match_ffmpeg(name):
    ffmpeg_name = f"{name}le" if FORMATS[name].depth > 8 else name
    source = "-f", "lavfi", "-i", "color=0xc04020:38x24,format=rgb24,crop=37:23", "-frames:v", 1
    frame = ffmpeg(*source, "-pix_fmt", ffmpeg_name, "-f", "rawvideo", "-")
    colour = 99 if name.startswith("gray") else (0xC0, 0x40, 0x20)
    assert np.abs(gpuconv.Converter(in_format=ffmpeg_name, in_size=(37, 23))(frame) - np.array(colour)).max() <= 2


@pytest.mark.parametrize(
    ("name", "planes", "frame_bytes"),
    [
        ("i420", [(0, 5, 3), (15, 3, 2), (21, 3, 2)], 27),
        ("nv12", [(0, 5, 3), (15, 6, 2)], 27),
        ("rgb", [(0, 15, 3)], 45),
        ("rgba", [(0, 20, 3)], 60),
        ("yuyv", [(0, 12, 3)], 36),
        ("nv16", [(0, 5, 3), (15, 6, 3)], 33),
        ("p010", [(0, 10, 3), (30, 12, 2)], 54),
        ("yuv410p", [(0, 5, 3), (15, 2, 1), (17, 2, 1)], 19),
    ],
)
def test_layouts_of_an_odd_size(name, planes, frame_bytes):
    layout = FORMATS[name].layout(Size(5, 3))
    assert [(plane.offset, plane.stride, plane.rows) for plane in layout.planes] == planes
    assert layout.frame_bytes == frame_bytes


def test_the_names_and_their_aliases():
    assert " ".join(row.name for row in COMMON_FORMATS) == (
        "i420 yv12 nv12 nv21 i422 nv16 i444 nv24 yuyv uyvy yvyu i010 i210 i410 p010 p016 gray gray16 "
        "rgb bgr rgba bgra argb abgr rgb48 rgba64"
    )
    aliases = {"YU12": "i420", "IYUV": "i420", "YUY2": "yuyv", "rgb24": "rgb", "yuv444p10le": "i410"}
    assert {alias: find_format(alias).name for alias in aliases} == aliases
    assert find_format("p010be") is find_format("rgble") is None


def test_yv12_has_v_first_and_a_spare_luma_sample_repeats():
    assert gpuconv.Converter(in_format="i420", in_size=(1, 1), format="yv12")(b"YUV").tobytes() == b"YVU"
    assert gpuconv.Converter(in_format="i422", in_size=(3, 1), format="yuyv")(b"abcUuVv").tobytes() == b"aUbVcucv"
    assert gpuconv.Converter(in_format="yuyv", in_size=(3, 1), format="i422")(b"aUbVcu?v").tobytes() == b"abcUuVv"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (81, 90, 240)),
        ({"out_matrix": "bt709"}, (63, 102, 240)),
        ({"out_range": "full"}, (76, 85, 255)),
        ({"out_matrix": "bt709", "format": "i410"}, (250, 409, 960)),
    ],
)
def test_red_has_its_published_codes(options, expected):
    to_yuv = gpuconv.Converter(in_format="rgb", in_size=(1, 1), **{"format": "i444"} | options)
    assert tuple(to_yuv(b"\xff\0\0")) == expected


# Each row describes a 20x6 I420 dump: the offset and the stride of each plane, the length of a frame, the length of the
# file's header, and the options that read it.
PADDINGS = [
    ([(0, 32), (192, 16), (240, 16)], 288, 0, {"in_stride": 32}),
    ([(0, 20), (160, 10), (200, 10)], 240, 0, {"in_rows": 8}),
    ([(0, 24), (192, 16), (256, 12)], 304, 0, {"in_stride": "24,16,12", "in_rows": 8}),
    ([(64, 20), (300, 10), (200, 10)], 512, 0, {"in_planes": (64, 300, 200), "in_frame_bytes": 512}),
    ([(0, 32), (192, 32), (208, 32)], 304, 0, {"in_stride": "32,32,32", "in_planes": "0,192,208"}),
    ([(0, 20), (120, 10), (150, 10)], 188, 13, {"in_frame_bytes": 188, "in_offset": 13}),
]


@pytest.mark.parametrize(("planes", "frame_bytes", "header", "flags"), PADDINGS, ids=[str(row[3]) for row in PADDINGS])
@pytest.mark.parametrize("ends_padded", [True, False])
def test_a_padded_dump_reads_as_a_tight_one(tmp_path, planes, frame_bytes, header, flags, ends_padded):
    tight = noise(spec_for((20, 6)), 3)
    dump, end = np.full((3, frame_bytes), 0xEE, np.uint8), 0
    for (start, stride), samples, width in zip(planes, np.split(tight, [120, 150], axis=1), (20, 10, 10), strict=True):
        for y, row in enumerate(np.split(samples, samples.shape[1] // width, axis=1)):
            dump[:, start + y * stride :][:, :width] = row
            end = max(end, start + y * stride + width)
    (tmp_path / "dump").write_bytes(b"h" * header + dump.tobytes()[: None if ends_padded else 2 * frame_bytes + end])
    gpuconv.convert(tmp_path / "dump", tmp_path / "tight.i420", in_format="i420", in_size="20x6", **flags)
    assert (tmp_path / "tight.i420").read_bytes() == tight.tobytes()


@pytest.mark.parametrize(
    ("size", "length", "remedy"),
    [
        ("1920x1080", 1920 * 1632, "It fits one frame stored with 1088 rows: try --in-rows 1088."),
        ("1920x1080", 2048 * 1620 * 2, "2 frames stored with a stride of 2048 bytes: try --in-stride 2048"),
        ("1928x1208", 2048 * 1824, "try --in-stride 2048 --in-rows 1216"),
        ("1920x1080", 3_110_401, "Check --in-size and --in-format"),
    ],
)
def test_a_wrong_length_suggests_the_padding_that_fits(tmp_path, size, length, remedy):
    (tmp_path / "dump.nv12").write_bytes(bytes(length))
    with pytest.raises(gpuconv.InputError, match=f"holds {length:,} bytes") as error:
        gpuconv.convert(tmp_path / "dump.nv12", tmp_path / "x.rgb", in_size=size)
    assert remedy in str(error.value)


def test_float_input_has_its_own_white(tmp_path):
    np.array([0, 127.5, 255, 51, -4, 300], np.float32).tofile(tmp_path / "a_2x1.bgr")
    (frame,) = gpuconv.read(tmp_path / "a_2x1.bgr", in_dtype="float32", in_white=255)
    assert frame.data.tolist() == [[[255, 128, 0], [255, 0, 51]]]
    with pytest.warns(gpuconv.ConversionWarning, match="--in-white 255"):
        list(gpuconv.read(tmp_path / "a_2x1.bgr", in_dtype="float32"))


def test_untagged_yuv_that_would_be_misread_comes_with_its_flags(tmp_path):
    (tmp_path / "a_2x2.rgb").write_bytes(b"\xff\0\0" * 4)
    assert not gpuconv.convert(tmp_path / "a_2x2.rgb", tmp_path / "plain.yuv").warnings
    with pytest.warns(gpuconv.ConversionWarning, match="Read it back with --in-matrix bt709 --in-range full"):
        gpuconv.convert(tmp_path / "a_2x2.rgb", tmp_path / "b.nv12", out_matrix="bt709", out_range="full")
