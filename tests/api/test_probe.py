"""`gpuconv probe` on inputs that describe themselves. tests/guessing covers raw files that do not."""

import json

import pytest
from PIL import Image

import gpuconv
from gpuconv.cli.commands import run
from gpuconv.sources.video import source as video
from tests.support import SAMPLES
from tests.support.ffmpeg import numbered_clip


def test_each_colour_property_says_where_it_is_from(tmp_path, capfd):
    clip = numbered_clip(tmp_path / "[red]a.mkv", "-vf", "setparams=range=pc", rate=30)
    assert run(["probe", str(clip), "--in-siting", "center", "--json"]) == 0
    report = json.loads(capfd.readouterr().out)
    assert (
        report.items()
        >= {
            "kind": "video",
            "size": [64, 48],
            "format": "i420",
            "frames": 12,
            "duration": 0.4,
            "variable_rate": False,
            "matrix": {"value": "bt601", "from": "guess"},
            "range": {"value": "full", "from": "tag"},
            "siting": {"value": "center", "from": "flag"},
            "transfer": {"value": "sdr", "from": "guess"},
        }.items()
    )
    assert run(["probe", str(clip)]) == 0
    text = capfd.readouterr().out
    assert "[red]a.mkv" in text and "bt601 (guessed)" in text and "full (tagged)" in text and "30 frames/s" in text


def test_other_kinds(tmp_path):
    Image.new("L", (3, 2)).save(tmp_path / "a.jpg")
    probes = [gpuconv.probe(path) for path in (tmp_path / "a.jpg", tmp_path, SAMPLES / "bars_256x144.nv12")]
    assert [(probe.kind, probe.size, probe.format, probe.frames, bool(probe.matrix)) for probe in probes] == [
        ("image", [3, 2], "gray", 1, False),
        ("sequence", [3, 2], "gray", 1, False),
        ("raw", [256, 144], "nv12", 1, True),
    ]
    assert probes[0].duration is None and probes[2].frame_rate_guessed


def test_a_tag_that_cannot_be_converted_is_still_reported(tmp_path):
    clip = numbered_clip(tmp_path / "a.mkv", "-vf", "setparams=colorspace=ictcp")
    assert gpuconv.probe(clip).matrix == {"value": "ictcp", "from": "tag"}


def test_a_long_stream_that_must_be_decoded_is_estimated(tmp_path, monkeypatch):
    monkeypatch.setattr(video, "_COUNTING_COST", 0)
    probes = [gpuconv.probe(numbered_clip(tmp_path / name)) for name in ("a.ts", "a.mp4")]
    assert [(probe.frames, probe.frames_exact) for probe in probes] == [(12, False), (12, True)]


def test_damage_is_a_warning(tmp_path):
    clip = numbered_clip(tmp_path / "a.mkv", frames=50)
    clip.write_bytes(clip.read_bytes()[:-200])
    with pytest.warns(gpuconv.ConversionWarning, match="damaged after"):
        assert 0 < gpuconv.probe(clip).frames < 50


@pytest.mark.parametrize("options", [{"resize": "8x"}, {"in_matrix": "bt709"}], ids=str)
def test_a_flag_that_cannot_apply(tmp_path, options):
    Image.new("RGB", (3, 2)).save(tmp_path / "a.png")
    with pytest.raises(gpuconv.UsageError, match="Leave it out"):
        gpuconv.probe(tmp_path / "a.png", **options)
