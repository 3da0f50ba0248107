"""Tests the layers that come from files: second pictures, masks, weights and overlays."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv.cli.commands import run
from tests.support import PROMISED, elements
from tests.support.ffmpeg import number_of, numbered_clip
from tests.support.outputs import manifest, pixels

A, B = elements(np.random.default_rng(0), (2, 12, 20, 3), "uint8")
LOGO = elements(np.random.default_rng(1), (4, 6, 4), "uint8")
SHARES = np.random.default_rng(2).random((2, 12, 20), np.float32)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, picture in {"a": A, "b": B, "logo": LOGO, "mask": B[..., 0]}.items():
        Image.fromarray(picture).save(f"{name}.png")
    np.save("wa.npy", SHARES[0])
    np.save("wb.npy", 40 * SHARES[1])


def converted(flags):
    assert run(["convert", "a.png", "out.png", "--overwrite", *flags.split()]) == 0
    return pixels("out.png")


@pytest.mark.parametrize(
    ("flags", "share"),
    [("", 0.5), ("--alpha 0.3", 0.3), ("--mask mask.png", B[..., :1] / 255), ("--mask wa.npy", SHARES[0, ..., None])],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_share_of_a_second_picture(flags, share):
    assert np.abs(converted(f"--blend b.png {flags}") - ((1 - share) * A + share * B)).max() <= PROMISED


def test_a_value_may_start_with_a_minus():
    assert np.array_equal(converted("--warp -1,0,19,0,1,0"), A[:, ::-1])


def test_weights():
    wa, wb = SHARES[0, ..., None], 40 * SHARES[1, ..., None]
    expected = (wa * A + wb * B) / (wa + wb + 1e-5)
    assert np.abs(converted("--blend b.png --weights wa.npy wb.npy") - expected).max() <= PROMISED


def test_the_second_picture_is_stretched_to_the_output():
    assert np.array_equal(converted("--blend b.png --alpha 1 --resize 9x31"), gpuconv.resize(B, (9, 31)))


@pytest.mark.parametrize(
    ("flags", "left", "top"),
    [
        ("", 0, 0),
        ("--at 3,2", 3, 2),
        ("--anchor top-right --at 1,2", 13, 2),
        ("--anchor bottom-left --at -2,-1", -2, 9),
        ("--anchor bottom-right", 14, 8),
        ("--anchor center --at 1,0", 8, 4),
    ],
)
def test_an_overlay_lies_at_its_anchor_and_is_clipped(flags, left, top):
    canvas = np.zeros((32, 40, 4))
    canvas[10 + top : 14 + top, 10 + left : 16 + left] = LOGO
    colour, alpha = canvas[10:22, 10:30, :3], canvas[10:22, 10:30, 3:] / 255 * 0.8
    expected = (1 - alpha) * A + alpha * colour
    assert np.abs(converted(f"--overlay logo.png --opacity 0.8 {flags}") - expected).max() <= PROMISED


def test_an_overlay_is_sized_by_the_output_and_does_not_turn_with_the_picture():
    expected = np.rot90(A, -1).copy()
    expected[:4, :6] = gpuconv.resize(B, (6, 4))
    assert np.array_equal(converted("--rotate 90 --overlay b.png --overlay-size 50%"), expected)


def test_an_overlay_on_a_transparent_picture_is_pillows_composite():
    under = np.dstack([A, B[..., 0] | 1])[:4, :6]
    ours = gpuconv.Converter(in_format="rgba", in_size=(6, 4), format="rgba", overlay="logo.png")(under)
    assert np.abs(ours - np.asarray(Image.alpha_composite(*map(Image.fromarray, (under, LOGO))), int)).max() <= 1


@pytest.mark.parametrize(
    ("rate", "frames", "shown"),
    [(4, 3, [0, 0, 0, 1, 1, 2, 2, 2, 2, 2]), (25, 20, [0, 2, 5, 7, 10, 12, 15, 17, 19, 19]), (10, 12, range(10))],
)
@pytest.mark.parametrize("role", [{"alpha": 1}, {}], ids=["blend", "overlay"])
def test_a_second_video_is_matched_by_time_and_its_last_frame_held(tmp_path, rate, frames, shown, role):
    first = numbered_clip(tmp_path / "first.mp4", frames=10, first=15)
    options = {"blend" if role else "overlay": numbered_clip(tmp_path / "second.mkv", frames=frames, rate=rate), **role}
    gpuconv.convert(first, "out.npy", **options)
    assert [number_of(frame) for frame in np.load("out.npy")] == list(shown)
    assert [number_of(frame.data) for frame in gpuconv.read(first, frames="3::3", **options)] == list(shown[3::3])


def test_a_second_video_on_the_emulator_passes_verify(tmp_path, emulator):
    clips = [numbered_clip(tmp_path / f"{n}.mp4", frames=4, first=5 * n, size=(32 + 2 * n, 16)) for n in range(3)]
    result = gpuconv.verify(clips[0], blend=clips[1], mask=clips[2], overlay="logo.png", format="nv12", device="cuda")
    assert result.passed and result.frames == 4


def test_the_manifest_names_the_layers():
    gpuconv.convert("a.png", "frames/", blend="b.png", mask="mask.png", overlay="logo.png", at=(2, 1))
    settings = manifest(Path("frames"))["settings"]
    assert (settings["blend"], settings["mask"], settings["overlay"]) == ("b.png", "mask.png", "logo.png")


def test_a_layer_is_never_written_to():
    with pytest.raises(gpuconv.Error, match="input"):
        gpuconv.convert("a.png", "b.png", blend="b.png", overwrite=True)
    assert np.array_equal(pixels("b.png"), B)


def test_a_layer_that_cannot_serve_is_named(tmp_path):
    with pytest.raises(gpuconv.InputError, match=r"missing\.png does not exist"):
        gpuconv.convert("a.png", "out.png", overlay="missing.png")
    with pytest.raises(gpuconv.UsageError, match=r"clip\.mp4 has more than one frame"):
        gpuconv.Converter(in_format="rgb", in_size=(4, 4), blend=numbered_clip(tmp_path / "clip.mp4"))
    with pytest.warns(gpuconv.ConversionWarning, match=r"wb\.npy reach 39"):
        gpuconv.convert("a.png", "out.png", blend="b.png", mask="wb.npy")
