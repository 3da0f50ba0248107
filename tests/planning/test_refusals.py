"""Bad input is refused before any pixel is touched, with a message that names the value."""

import re

import numpy as np
import pytest

import gpuconv
from gpuconv.cli.commands import run
from tests.support import SAMPLES
from tests.support.outputs import names


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--crop 100x100+200+0", "100x100+200+0 reaches outside the picture, which is 256x144"),
        ("--crop 200x100+0+0 --rotate 90", "144x256 after the rotation"),
        ("--crop 0x5+0+0", "0x5+0+0"),
        ("--warp 1,2,0,2,4,0", "1,2,0,2,4,0"),
        ("--warp 1,0,0,0,1,0,1,0,0", "1,0,0,0,1,0,1,0,0"),
        ("--warp 1,0,nan,0,1,0", "1,0,nan,0,1,0"),
        ("--warp 1,0,0,0,1,0 --resize 9x9", "--resize"),
        ("--warp 1,0,0,0,1,0 --filter lanczos", "lanczos"),
        ("--in-stride 255", "--in-stride 255 is shorter than a row"),
        ("--in-stride 256,128", "--in-stride 128 is shorter than a row of plane 1"),
        ("--in-stride 256,256,256", "256,256,256"),
        ("--in-rows 143", "--in-rows 143"),
        ("--in-planes 0,36000", "0,36000, planes 0 and 1 overlap"),
        ("--in-planes 0,40000 --in-frame-bytes 55296", "58,432"),
        ("--mean 0.5,0.5", "--mean has 2 values (0.5,0.5), and rgb has 3 channels"),
        ("--mean 123.7,116.3,103.5", "--white 255"),
        ("--std 0.2,0,0.2", "0.2,0,0.2"),
        ("--mean 0.5 --format nv12", "nv12"),
        ("--out-matrix bt709", "--in-matrix"),
        ("--flip h --flip v", "--rotate 180"),
        ("--overlay a.png --overlay b.png", "--overlay is given more than once"),
        ("--warp 1,0,3,0,1,0 --border clamp --fill #ff0000", "--border fill"),
        ("--format gray --chroma-filter area", "grey output needs none"),
        ("--format yuvj420p", "i420, with --in-range full or --out-range full"),
        ("--in-format y444", "i444"),
        ("--fit cover", "--resize"),
        ("--mask m.png", "--blend"),
        ("--opacity 0.5", "--overlay"),
        ("--quality 80", "JPEG"),
        ("--warp 1,0,0,0,1,0 --warp-size 70000x1", "65,535"),
    ],
)
def test_bad_flags_are_refused(tmp_path, capsys, flags, named):
    assert run(["convert", str(SAMPLES / "bars_256x144.nv12"), str(tmp_path / "x.npy"), *flags.split()]) == 2
    assert named in " ".join(capsys.readouterr().err.split())
    assert names(tmp_path) == []


WHOLE = np.zeros((9, 12, 3), np.uint8)
A, B, WEIGHTS = WHOLE[:8], np.ones((8, 12, 3), np.uint8), np.ones((8, 12), np.float32)
RGB = {"in_format": "rgb", "in_size": (12, 8)}
NV12 = {"in_format": "nv12", "in_size": (12, 8)}
CALLS = {
    "resize": lambda out: gpuconv.resize(A, (12, 8), out=out),
    "add_weighted": lambda out: gpuconv.add_weighted(A, B, 0.5, out),
    "blend_linear": lambda out: gpuconv.blend_linear(B, A, WEIGHTS, WEIGHTS, out),
    "Converter": lambda out: gpuconv.Converter(**RGB, blend="#ffffff")(A, out),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("out", "named"),
    [
        (np.zeros((12, 8, 3), np.uint8), "(12, 8, 3)"),
        (np.zeros((8, 12, 3), np.int8), "int8"),
        (WHOLE[1:], "partly overlaps"),
        (A[::-1], "partly overlaps"),
        (np.frombuffer(bytes(288), np.uint8).reshape(A.shape), "read-only"),
        (np.lib.stride_tricks.as_strided(np.zeros(288, np.uint8), A.shape, (3, 3, 1)), "(3, 3, 1)"),
        ([0], "list"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_out_array_is_refused(call, out, named):
    with pytest.raises(gpuconv.UsageError, match=re.escape(named)):
        CALLS[call](out)
    assert not np.any(out) and not WHOLE.any()


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: gpuconv.add_weighted(A, WHOLE, 0.5), "b is (9, 12, 3)"),
        (lambda: gpuconv.add_weighted(A, B.astype(np.uint16), 0.5), "uint16"),
        (lambda: gpuconv.add_weighted(A, B, 1.5), "1.5"),
        (lambda: gpuconv.add_weighted(A, (1, 2), 0.5), "(1, 2)"),
        (lambda: gpuconv.add_weighted(A, 256, 0.5), "256"),
        (lambda: gpuconv.add_weighted(A.T, B.T, 0.5), "(3, 12, 8)"),
        (lambda: gpuconv.blend_linear(A, B, WEIGHTS, WEIGHTS[1:]), "weights_b is (7, 12)"),
        (lambda: gpuconv.blend_linear(A, B, WEIGHTS.astype(float), WEIGHTS), "float64"),
        (lambda: gpuconv.resize(A.astype(float), (4, 4)), "float64"),
        (lambda: gpuconv.resize(A.astype(">u2"), (4, 4)), "byte order"),
        (lambda: gpuconv.resize(A[:0], (4, 4)), "(0, 12, 3)"),
        (lambda: gpuconv.resize(A, (0, 4)), "(0, 4)"),
        (lambda: gpuconv.resize(A, (60000, 60000)), "60000x60000"),
        (lambda: gpuconv.resize(A, (4, 4), "cubic"), "'cubic'"),
        (lambda: gpuconv.resize(A > 0, (4, 4)), "holds bool"),
        (lambda: gpuconv.convert(A, "a.png"), "gpuconv.Converter"),
        (lambda: gpuconv.verify(A), "ndarray"),
        (lambda: gpuconv.read(["a.png"]), "not a list"),
        (lambda: gpuconv.convert("a.png", None), "output takes"),
        (lambda: gpuconv.convert("a.png", "b.png", progress=True), "progress takes"),
        (lambda: gpuconv.Converter(**RGB, overlay=A, overlay_size="60000x60000"), "overlay array is 60000x60000"),
        (lambda: gpuconv.Converter(in_format="nv12"), "in_size"),
        (lambda: gpuconv.Converter(**NV12, frames=3), "--frames"),
        (lambda: gpuconv.Converter(**NV12)(bytes(142)), "142 bytes"),
        (lambda: gpuconv.Converter(**NV12)(bytes(288)), "(288,)"),
        (lambda: gpuconv.Converter(**NV12)((A[..., 0], A[:3, :, 0])), "Plane 1 is (3, 12)"),
        (lambda: gpuconv.Converter(**NV12)((A[..., 0],)), "2 planes"),
        (lambda: gpuconv.Converter(**NV12, in_offset=4)(bytes(144)), "140 bytes"),
        (lambda: gpuconv.Converter(**RGB)(WHOLE), "(9, 12, 3)"),
        (lambda: gpuconv.Converter(**RGB)(A.astype(np.float32)), "in_dtype"),
        (lambda: gpuconv.Converter(**RGB)(None), "NoneType"),
        (lambda: gpuconv.Converter(**RGB)(A, warp=np.eye(3)), "no warp"),
        (lambda: gpuconv.Converter(**RGB, warp=np.eye(3))(A, warp=np.zeros((2, 3))), "0."),
        (lambda: gpuconv.Converter(**RGB, crop="4x4+0+0")(A, crop="4x4+9+0"), "4x4+9+0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments_are_refused(call, named):
    with pytest.raises(gpuconv.UsageError, match=re.escape(named)):
        call()
