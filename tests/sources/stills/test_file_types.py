"""Tests that every listed extension opens, and that a file of many frames gives them all at a linear cost."""

import io
import os
import struct
import tracemalloc

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.WebPImagePlugin import WebPImageFile

import gpuconv
from gpuconv import ConversionWarning, InputError
from gpuconv.model.formats import FORMATS
from gpuconv.model.geometry import Size
from gpuconv.sources.file_names import DESCRIBED_EXTENSIONS, STILL_EXTENSIONS
from gpuconv.sources.guarded_file import GuardedFile
from gpuconv.sources.stills.libavif import AvifDecoder
from tests.sources.stills.test_damage import FRAMES, PHOTO, animation, replaced, saved
from tests.support.ffmpeg import counting_clip, ffmpeg
from tests.support.outputs import manifest

COLOUR, SIZE = (200, 120, 40), (176, 144)
BY_PILLOW = {
    "JPEG": "jpg jpeg jpe jfif mpo",
    "TIFF": "tif tiff",
    "AVIF": "avif avifs",
    "HEIF": "heic heif hif",
    **{name.upper(): name for name in ("png", "webp", "bmp", "gif", "tga")},
}
BY_FFMPEG = {
    "-f h264": "264 h264",
    "-f hevc -x265-params log-level=none": "265 h265 hevc",
    "-f h263": "263 h263",
    "-c:v libaom-av1 -cpu-used 8": "obu",
    "-s 720x576 -pix_fmt yuv420p": "dv",
    "-f rm": "rm rmvb",
    "-f mpegts": "ts m2t m2ts mts",
    "-f avi": "divx",
    "-f mov": "qt",
    "-f mjpeg": "mjpeg mjpg",
    "-c:v jpeg2000 -format j2k": "j2k",
    "-f apng": "apng",
    "": "m2v 3g2 3gp asf avi f4v flv ivf m4v mkv mov mp4 mpeg mpg mxf nut ogv vob webm wmv y4m "
    "dpx exr hdr jp2 pam pbm pfm pgm ppm qoi",
    "-c:v ppm -f image2": "pnm",
}


def frames_of(path, **options):
    return np.array([frame.data for frame in gpuconv.read(path, **options)])


@pytest.fixture(scope="module")
def every_kind(tmp_path_factory):
    """Return a folder with one flat picture of each extension."""
    folder, flat = tmp_path_factory.mktemp("kinds"), Image.new("RGB", SIZE, COLOUR)
    for kind, extensions in BY_PILLOW.items():
        for extension in extensions.split():
            (folder / f"{extension}.{extension}").write_bytes(saved(kind, image=flat))
    outputs = (
        part
        for flags, extensions in BY_FFMPEG.items()
        for extension in extensions.split()
        for part in (*flags.split(), "-frames:v", 1, folder / f"{extension}.{extension}")
    )
    ffmpeg("-f", "lavfi", "-i", f"color=0x{bytes(COLOUR).hex()}:{SIZE[0]}x{SIZE[1]}", *outputs)
    assert {path.stem for path in folder.iterdir()} == DESCRIBED_EXTENSIONS
    return folder


def assert_flat(extension, pixels):
    """Grey and two-level files cannot hold the colour. FFmpeg stores it unchanged in files that mean linear light."""
    linear = dict.fromkeys(("exr", "hdr", "pfm"), (229, 182, 110))
    expected = {"pgm": 135, "pbm": 135, **linear}.get(extension, COLOUR)
    assert np.abs(pixels[..., :3].mean(axis=(0, 1)) - expected).max() < 8, extension


@pytest.mark.filterwarnings("ignore:.*interlaced")  # DV is always interlaced.
def test_every_listed_extension_opens_alone_and_in_a_batch(every_kind, tmp_path):
    for path in every_kind.iterdir():
        assert_flat(path.stem, *frames_of(path))
    report = gpuconv.batch([every_kind], tmp_path / "{name}.npy", jobs=1)
    assert report.converted == len(DESCRIBED_EXTENSIONS)
    for extension in DESCRIBED_EXTENSIONS:
        assert_flat(extension, np.load(tmp_path / f"{extension}.npy")[0])


@pytest.mark.parametrize("data", [b"P6 1 1 255 abc", b"P3\t1 1\r\n255\r\n97 98 99\r\n", b"P6\n# text\n1 1\n255\nabc"])
def test_a_netpbm_header_may_have_any_white_space(tmp_path, data):
    (tmp_path / "a").write_bytes(data)
    assert frames_of(tmp_path / "a").tobytes() == b"abc"


@pytest.mark.filterwarnings("ignore:.*I420 is a guess")
def test_every_extension_of_raw_frames_opens_in_a_batch(tmp_path):
    (inputs := tmp_path / "in").mkdir()
    formats = {name: format for format in FORMATS.values() for name in (format.name, *format.aliases)}
    for extension, format in (formats | dict.fromkeys(("yuv", "raw", "bin"), FORMATS["i420"])).items():
        (inputs / f"{extension}_{format.name}_8x4.{extension}").write_bytes(
            bytes(format.layout(Size(8, 4)).frame_bytes)
        )
    np.save(inputs / "a.npy", np.zeros((4, 8, 3), np.uint8))
    assert gpuconv.batch([inputs], tmp_path / "out" / "{name}.png", jobs=1).converted == len(formats) + 4


def test_every_still_extension_opens_in_a_sequence(every_kind):
    with pytest.warns(gpuconv.ConversionWarning, match=r"leaves out 12 pictures .* such as dpx\.dpx"):
        frames = frames_of(every_kind)
    for extension, frame in zip(sorted(STILL_EXTENSIONS), frames, strict=True):
        assert_flat(extension, frame)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
@pytest.mark.parametrize("settings", [{}, {"rle": True, "orientation": 1, "id_section": b"text"}], ids=str)
def test_tga_as_pillow_writes_it(tmp_path, mode, settings):
    image = PHOTO.convert("RGBA").rotate(20).convert("RGB" if mode == "P" else mode).convert(mode)
    image.save(tmp_path / "no extension", "TGA", **settings)
    assert np.array_equal(*frames_of(tmp_path / "no extension", format="rgba"), image.convert("RGBA"))


@pytest.mark.parametrize("format", ["bgra", "bgr24", "rgb555le", "gray", "pal8"])
def test_tga_as_ffmpeg_writes_it(tmp_path, format):
    PHOTO.save(tmp_path / "a.png")
    ffmpeg("-i", tmp_path / "a.png", "-pix_fmt", format, tmp_path / "a.tga")
    expected = np.frombuffer(ffmpeg("-i", tmp_path / "a.tga", "-pix_fmt", "rgb24", "-f", "rawvideo", "-"), np.uint8)
    assert np.abs(frames_of(tmp_path / "a.tga").ravel() - expected.astype(int)).max() <= (format == "rgb555le")


def test_an_old_tga(tmp_path, media):
    """Its one run covers both rows, and its fourth bytes are padding."""
    (tmp_path / "A.TGA").write_bytes(struct.pack("<BBB9xHHBB", 0, 0, 10, 3, 2, 32, 0) + b"\x85\1\2\3\0")
    assert frames_of(tmp_path / "A.TGA").reshape(-1, 3).tolist() == [[3, 2, 1]] * 6
    with Image.open(media.parent / "faults" / "picture.tga") as image:
        assert np.array_equal(*frames_of(image.filename), image.convert("RGB"))


def deep_frames(count, channels, depth, side=33):
    y, x = np.mgrid[:side, : side + 14] / (side + 14)
    planes = [[(x + 0.03 * n) % 1, y, (x + y) / 2, 1 - x / 2][:channels] for n in range(count)]
    return np.ascontiguousarray(np.moveaxis(np.uint16(np.array(planes) * (2**depth - 1)), 1, -1))


@pytest.mark.parametrize(
    ("channels", "depth", "settings"),
    [
        (3, 10, {"level": 100}),
        (3, 10, {"pixelformat": "420"}),
        (4, 12, {"pixelformat": "420", "matrix": 1}),
        (4, 10, {"pixelformat": "444"}),
        (1, 10, {}),
    ],
)
def test_a_deep_avif_animation_has_libavifs_frames(tmp_path, channels, depth, settings):
    frames = deep_frames(4, channels, depth)
    data = imagecodecs.avif_encode(frames, bitspersample=depth, speed=10, **{"level": 70} | settings)
    (tmp_path / "a.avif").write_bytes(data)
    expected, format = (
        imagecodecs.avif_decode(data).reshape(frames.shape),
        {1: "gray16", 3: "rgb48", 4: "rgba64"}[channels],
    )
    actual = frames_of(tmp_path / "a.avif", format=format) / 65535 * (2**depth - 1)
    assert np.abs(actual - expected).max() <= 1.1
    assert np.array_equal(frames_of(tmp_path / "a.avif", frames="1::2"), frames_of(tmp_path / "a.avif")[1::2])
    assert np.array_equal(frames_of(tmp_path), frames_of(tmp_path / "a.avif"))


def test_the_public_deep_animation(media):
    path = media.parent / "faults" / "deep_animation.avif"
    expected = imagecodecs.avif_decode(path.read_bytes())
    assert np.abs(frames_of(path, format="rgb48") / 65535 * 1023 - expected).max() <= 1.1
    assert [frame.time for frame in gpuconv.read(path)] == [0, 0.04, 0.08]
    assert gpuconv.probe(path).format == "gbrp10"


def test_a_long_deep_animation_is_never_in_memory_at_once(tmp_path):
    frames = deep_frames(40, 4, 10, side=100)
    frames[..., 3] = np.random.default_rng(0).integers(0, 1024, frames.shape[:3])
    data = imagecodecs.avif_encode(frames, level=20, bitspersample=10, speed=10)
    (tmp_path / "a.avif").write_bytes(data)
    alphas = imagecodecs.avif_decode(data)[..., 3]
    frames_of(tmp_path / "a.avif", frame=0)  # This imports every module before memory is measured.
    tracemalloc.start()
    try:
        for frame, alpha in zip(gpuconv.read(tmp_path / "a.avif", format="rgba64"), alphas, strict=True):
            assert np.array_equal(frame.data[..., 3] >> 6, alpha)
        assert tracemalloc.get_traced_memory()[1] < 4 * len(data) + frames.nbytes / 2
    finally:
        tracemalloc.stop()


def test_the_first_frame_of_a_webp_animation_costs_one_frame(tmp_path, monkeypatch):
    (tmp_path / "a").write_bytes(animation("WEBP"))
    loaded, load = set(), WebPImageFile.load
    monkeypatch.setattr(WebPImageFile, "load", lambda image: (loaded.add(image.tell()), load(image))[1])
    assert len(frames_of(tmp_path / "a", frame=0)) == 1 and loaded == {0}


def test_the_first_frame_of_an_avif_animation_costs_one_frame(tmp_path, monkeypatch):
    (tmp_path / "a").write_bytes(animation("AVIF"))
    decoded, decode = [], AvifDecoder.decode
    monkeypatch.setattr(AvifDecoder, "decode", lambda decoder, index: (decoded.append(index), decode(decoder, index)))
    assert len(frames_of(tmp_path / "a", frame=0)) == 1 and decoded == [0]


@pytest.mark.parametrize(("mode", "compression"), [("1", "group4"), ("1", "raw"), ("P", "tiff_lzw"), ("CMYK", "raw")])
def test_the_reads_of_a_tiff_grow_with_its_pages(tmp_path, monkeypatch, mode, compression):
    reads, read = [], GuardedFile.read
    monkeypatch.setattr(GuardedFile, "read", lambda *args: (reads.append(len(data := read(*args))), data)[1])
    work = []
    for pages in (20, 80):
        page = PHOTO.resize((16, 16)).convert(mode)
        page.save(tmp_path / "a.tif", save_all=True, append_images=[page] * (pages - 1), compression=compression)
        reads.clear()
        assert len(frames_of(tmp_path / "a.tif")) == pages
        work.append(np.array([len(reads), sum(reads)]))
    assert (work[0] < work[1]).all() and (work[1] < 4.2 * work[0]).all()


def test_an_imagej_stack_with_one_directory(tmp_path):
    stack = np.arange(5 * 6 * 7, dtype=np.uint8).reshape(5, 6, 7)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, truncate=True)
    for path in (tmp_path / "a.tif", tmp_path):
        assert np.array_equal(frames_of(path, format="gray")[..., 0], stack)


@pytest.mark.parametrize(
    ("samples", "tags", "expected"),
    [
        (np.uint8([[0, 1, 3]]), {"bitspersample": 2}, [[0] * 3, [85] * 3, [255] * 3]),
        (np.uint8([[0, 14]]), {"bitspersample": 4, "photometric": "miniswhite"}, [[255] * 3, [17] * 3]),
        (np.uint8([[0, 7]]), {"colormap": np.uint16([range(256), [9] * 256, [0] * 256])}, [[0, 9, 0], [7, 9, 0]]),
        (np.uint16([[[65535, 0, 0, 0]]]), {"photometric": "separated"}, [[0, 255, 255]]),
    ],
)
def test_shallow_samples_palettes_and_cmyk(tmp_path, samples, tags, expected):
    tifffile.imwrite(tmp_path / "a.tif", samples, **tags)
    assert frames_of(tmp_path / "a.tif")[0, 0].tolist() == expected


MANY = {
    "gif": animation("GIF", duration=50),
    "87a.gif": animation("GIF"),
    "png": animation("PNG"),
    "webp": animation("WEBP"),
    "avif": animation("AVIF"),
    "tif": animation("TIFF"),
    "jpg": b"".join(saved(image=frame) for frame in FRAMES),
}


def sequence(tmp_path, extension, data=None):
    """Return a folder with the file between two stills, and the frames that the three files give when read alone."""
    (folder := tmp_path / "in").mkdir()
    PHOTO.point(lambda value: 255 - value).save(folder / "0.png")
    (folder / f"1.{extension}").write_bytes(data or MANY[extension])
    PHOTO.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(folder / "2.bmp")
    return folder, np.concatenate([frames_of(path) for path in sorted(folder.iterdir())])


@pytest.mark.parametrize("extension", MANY)
def test_a_sequence_has_every_frame_of_every_file(tmp_path, extension):
    folder, expected = sequence(tmp_path, extension)
    assert len(expected) == gpuconv.probe(folder).frames == 6
    for options, indices in (({}, range(6)), ({"frames": "2::3"}, [2, 5]), ({"count": 2}, [1, 4]), ({"frame": 5}, [5])):
        frames = list(gpuconv.read(folder, in_fps=10, **options))
        assert [(frame.index, frame.time) for frame in frames] == [(index, index / 10) for index in indices]
        assert np.array_equal([frame.data for frame in frames], expected[list(indices)])


def test_such_a_sequence_as_a_layer_and_with_like(tmp_path):
    folder, expected = sequence(tmp_path, "gif")
    np.save(tmp_path / "black.npy", np.zeros_like(expected))
    assert np.array_equal(frames_of(tmp_path / "black.npy", blend=folder, alpha=1), expected)
    clip = counting_clip(tmp_path / "clip.mp4", frames=6)
    gpuconv.convert(folder, tmp_path / "out", like=clip)
    assert [frame["time"] for frame in manifest(tmp_path / "out")["frames"]] == [
        pytest.approx(frame.time, abs=1e-6) for frame in gpuconv.read(clip)
    ]


def test_large_jpegs_back_to_back_and_a_lossless_one(tmp_path):
    large = saved(image=PHOTO.resize((900, 700)), quality=98)
    assert len(large) > 2**17
    (tmp_path / "0.jpg").write_bytes(large * 3)
    (tmp_path / "1.jpg").write_bytes(imagecodecs.jpeg8_encode(np.asarray(PHOTO.convert("L")), lossless=True))
    frames = [frame.data for frame in gpuconv.read(tmp_path, format="gray")]
    assert len(frames) == 4 and np.array_equal(frames[3][..., 0], PHOTO.convert("L"))


@pytest.mark.parametrize("extension", MANY)
def test_a_cut_file_in_a_sequence_costs_only_its_own_frames(tmp_path, extension):
    folder, expected = sequence(tmp_path, extension)
    os.truncate(
        folder / f"1.{extension}", len(MANY[extension]) * 5 // 8 if extension != "avif" else len(MANY["avif"]) - 10
    )
    with pytest.raises(InputError, match=f"1.{extension} is (a )?damaged"):
        frames_of(folder)
    with pytest.warns(ConversionWarning, match="damaged"):
        frames = frames_of(folder, keep_going=True)
    assert np.array_equal(frames[[0, 1, 2, -1]], expected[[0, 1, 2, -1]])


def test_a_damaged_jpeg_in_a_sequence(tmp_path):
    folder, _ = sequence(tmp_path, "jpg", saved())
    (folder / "1.jpg").write_bytes(replaced(saved(), 1500, bytes(100)))
    with pytest.raises(InputError, match=r"1.jpg is a damaged JPEG.*follows 1 good frame"):
        frames_of(folder)


def test_a_file_of_a_sequence_that_is_replaced_on_the_way(tmp_path):
    folder, _ = sequence(tmp_path, "tif")
    reader = gpuconv.read(folder)
    (tmp_path / "new").write_bytes(saved("BMP"))
    os.replace(tmp_path / "new", folder / "2.bmp")
    with pytest.raises(InputError, match=r"2.bmp was replaced"):
        list(reader)


def test_a_gif_of_one_frame_is_the_same_alone_and_in_a_sequence(tmp_path):
    folder, expected = sequence(tmp_path, "gif", saved("GIF")[:-1])
    assert np.array_equal(frames_of(folder), expected)
    assert np.array_equal(expected[1], Image.open(io.BytesIO(saved("GIF"))).convert("RGB"))
