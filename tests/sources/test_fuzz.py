"""Feeds seeded mutations to everything that gpuconv parses itself. Each must give a result or a gpuconv error."""

import io
import random
import warnings
from collections import Counter

import pytest
from PIL import Image

import gpuconv
from gpuconv.filetypes.streams import ContainerInfo, StreamInfo
from gpuconv.options.table import DECLARATIONS, Options
from gpuconv.sources.stills.image_file import ImageFile
from gpuconv.sources.video.command import DecodeRequest
from gpuconv.sources.video.damage.truncation import ending_of
from gpuconv.sources.video.log.frames import DecoderLog
from tests.sources.video.damage.test_detector import encoded
from tests.sources.video.test_log import opening
from tests.support.ffmpeg import numbered_clip

PIECES = [b"", b"0", b"9" * 30, b"-", b"/", b":", b".", b"e", b"\0", b"\0\0\0\1", b"\xff" * 4, b" ", b"\n", b"\xc2\xb2"]


def mutations(data, count, within=None):
    draw = random.Random(0)
    for _ in range(count):
        changed = bytearray(data)
        for _ in range(draw.randint(1, 3)):
            at, piece = (
                draw.randrange(min(within or len(data), len(changed)) + 1),
                draw.choice([*PIECES, draw.randbytes(1)]),
            )
            changed[at : at + draw.choice([0, 1, len(piece)])] = piece
        yield bytes(changed[: draw.choice([None] * 5 + [draw.randrange(len(data))])])


def outcomes(call, inputs):
    counts = Counter()
    for value in inputs:
        try:
            with warnings.catch_warnings(action="ignore"):
                call(value)
            counts["result"] += 1
        except gpuconv.Error:
            counts["error"] += 1
    return counts


def converting(tmp_path, name, **options):
    def call(data):
        (tmp_path / "in").write_bytes(data)
        gpuconv.convert(tmp_path / "in", tmp_path / name, overwrite=True, **options)

    return call


def test_y4m(tmp_path):
    data = b"YUV4MPEG2 W2 H2 F30000:1001 It A1:1 C420mpeg2 XCOLORRANGE=FULL\nFRAME\n012345FRAME Ip\n012345"
    counts = outcomes(converting(tmp_path, "a.y4m", resize="2x2", fps=99), mutations(data, 600))
    assert counts["result"] > 50 and counts["error"] > 50


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_stills(tmp_path, kind):
    """The signature is not changed. Otherwise the files would go to FFmpeg, and not to the reader under test."""
    data = encoded(kind)
    inputs = (data[:18] + rest for rest in mutations(data[18:], 80, within=400))
    counts = outcomes(converting(tmp_path, "a.png", resize="2x2", keep_exif=True), inputs)
    assert counts["result"] + counts["error"] == 80 and counts["error"]


def test_the_headers_of_stills(tmp_path):
    def needs_ffmpeg(data, kind):
        (tmp_path / "in").write_bytes(data)
        with io.FileIO(tmp_path / "in") as file:
            return ImageFile("in", file, (tmp_path / "in").stat(), kind).needs_ffmpeg()

    animation = io.BytesIO()
    Image.new("L", (2, 2)).save(animation, "PNG", save_all=True, append_images=[Image.new("L", (2, 2), 9)])
    for kind, data in {"PNG": animation.getvalue(), "JPEG": encoded("JPEG") * 2}.items():
        assert {needs_ffmpeg(mutated, kind) for mutated in mutations(data, 500, 200)} == {False, True}


@pytest.mark.parametrize(
    ("name", "container"),
    [
        ("mp4", "mov"),
        ("avi", "avi"),
        ("mkv", "matroska"),
        ("wmv", "asf"),
        ("flv", "flv"),
        ("ivf", "ivf"),
        ("gif", "gif"),
        ("ogv", "ogg"),
        ("apng", "apng"),
    ],
)
def test_declared_lengths(tmp_path, name, container):
    def missing(data):
        return ending_of(io.BytesIO(data), len(data), container, ContainerInfo(chosen=StreamInfo(id=1))).missing_bytes

    data = numbered_clip(tmp_path / f"a.{name}", "-sn", frames=2).read_bytes()
    lengths = [missing(mutated) for mutated in mutations(data, 2000, within=120)]
    assert missing(data) == min(lengths) == 0 < max(lengths)


def test_the_log():
    described = 0
    for data in mutations("\n".join(opening("@")).encode(), 3000):
        log = DecoderLog(DecodeRequest(selection=Options.parse({"fps": 3, "end": 9}).selection))
        for line in data.decode(errors="replace").replace("@@", f"@{log.filter_name}").split("\n"):
            log.feed(line)
        described += log.decoded
    assert 0 < described < 2 * 3000


def test_option_values():
    examples = [b"1:02:03.5", b"30000/1001", b"2.5e-1", b"10:20:2", b"640x360+1+2", b"50%", b"1,0,0,0,1,0", b"h264"]
    texts = [mutated.decode(errors="replace") for example in examples for mutated in mutations(example, 60)]
    counts = outcomes(
        lambda options: Options.parse(options).selection, ({name: text} for name in DECLARATIONS for text in texts)
    )
    assert counts["result"] > 500 and counts["error"] > 500
