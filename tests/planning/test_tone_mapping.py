"""When HDR is tone-mapped, which peak luminance is used, and how the output is tagged."""

import numpy as np
import pytest

import gpuconv
from gpuconv.backends.reference.colour_spaces import hlg_nits
from tests.support import SAMPLES, spec_for
from tests.support.ffmpeg import numbered_clip

DISPLAY = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L({},50)"


def hdr_clip(path, *settings, transfer="smpte2084"):
    settings = ":".join(("log-level=none", f"transfer={transfer}", *settings))
    return numbered_clip(path, "-pix_fmt", "yuv420p10le", "-x265-params", settings, frames=2, first=12)


def test_hlg_reference_white_is_203_nits():
    assert hlg_nits(np.full(3, 0.75)) == pytest.approx(203.15, abs=0.005)


@pytest.mark.parametrize(
    ("format", "auto"), [("rgb", True), ("rgb48", True), ("gray16", True), ("nv12", True), ("p010", False)]
)
def test_auto_tone_maps_all_outputs_but_yuv_of_more_than_8_bits(format, auto):
    specs = [spec_for((4, 4), "i010", in_transfer="pq", format=format, tonemap=mode) for mode in ("auto", "on", "off")]
    assert [bool(spec.tone_map_peak) for spec in specs] == [auto, True, False]
    assert specs[0].colour.matrix.value == "bt2020"
    if format in ("nv12", "p010"):
        assert [spec.result_colour.matrix.value for spec in specs[1:]] == ["bt709", "bt2020"]


def test_tone_mapping_sdr_is_refused(tmp_path):
    with pytest.raises(gpuconv.UsageError, match="--in-transfer"):
        gpuconv.convert(SAMPLES / "motion.mp4", tmp_path, tonemap="on")


@pytest.mark.parametrize(
    ("settings", "transfer", "peak"),
    [
        ((), "smpte2084", 1000),
        (("max-cll=600,100", DISPLAY.format(40_000_000)), "smpte2084", 600),
        (("max-cll=20,10", DISPLAY.format(40_000_000)), "smpte2084", 4000),
        (("max-cll=60000,10", DISPLAY.format(1000)), "smpte2084", 1000),
        (("max-cll=600,100",), "arib-std-b67", 1000),
    ],
)
def test_the_peak_is_the_first_plausible_value(tmp_path, settings, transfer, peak):
    clip = hdr_clip(tmp_path / "in.hevc", *settings, transfer=transfer)
    assert gpuconv.convert(clip, tmp_path / "out").settings["tonemap_peak"] == gpuconv.probe(clip).peak == peak


def test_a_flag_overrides_the_tag(tmp_path):
    report = gpuconv.convert(hdr_clip(tmp_path / "in.hevc"), tmp_path / "a.png", frame=0, in_transfer="sdr")
    assert report.source["transfer"] == {"value": "sdr", "from": "flag"} and not report.settings["tonemap_peak"]
    assert b"cICP" not in (tmp_path / "a.png").read_bytes()


@pytest.mark.parametrize(("transfer", "code"), [("smpte2084", 16), ("arib-std-b67", 18)])
def test_a_png_keeps_hdr_and_is_mapped_when_read(tmp_path, transfer, code):
    clip = hdr_clip(tmp_path / "in.hevc", "max-cll=400,100", transfer=transfer)
    gpuconv.convert(clip, tmp_path / "hdr.png", frame=0, tonemap="off", format="rgb48")
    gpuconv.convert(clip, tmp_path / "sdr.png", frame=0)
    data = (tmp_path / "hdr.png").read_bytes()
    assert data[24] == 16 and data.partition(b"cICP")[2][:4] == bytes([9, code, 0, 1])
    assert b"cICP" not in (tmp_path / "sdr.png").read_bytes()
    assert np.array_equal(*(next(gpuconv.read(tmp_path / name)).data for name in ("hdr.png", "sdr.png")))


def test_raw_hdr_says_how_to_read_it_back(tmp_path):
    with pytest.warns(gpuconv.ConversionWarning, match="--in-matrix bt2020 --in-transfer pq"):
        gpuconv.convert(hdr_clip(tmp_path / "in.hevc"), tmp_path / "a.p010")


def test_layers_are_mapped_with_the_result(tmp_path):
    clip = hdr_clip(tmp_path / "in.hevc")
    mixed = next(gpuconv.read(SAMPLES / "motion.mp4", resize="64x48", blend=clip, alpha=1)).data
    assert np.array_equal(mixed, next(gpuconv.read(clip)).data)


@pytest.mark.parametrize(("transfer", "signal"), [("pq", 0.5807), ("hlg", 0.7499)])
def test_sdr_white_is_the_reference_white_of_hdr(transfer, signal):
    """ITU-R BT.2408 puts graphics white at 203 nits, which is 58% of PQ and 75% of HLG."""
    options = {"in_format": "rgb48", "in_size": (4, 2), "in_transfer": transfer, "tonemap": "off", "dtype": "float32"}
    black, white = np.zeros((2, 4, 3), np.uint16), np.full((2, 4, 3), 255, np.uint8)
    for addition in ({"overlay": white}, {"blend": white, "alpha": 1}, {"blend": "#ffffff", "alpha": 1}):
        assert gpuconv.Converter(**options, **addition)(black) == pytest.approx(signal, abs=2e-4)
