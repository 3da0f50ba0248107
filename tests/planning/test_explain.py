"""The text that --explain prints for a plan."""

from gpuconv.planning.explain import plan_text
from gpuconv.planning.plan import build_plan
from tests.support import spec_for


def test_the_plan_as_text():
    spec = spec_for(
        (1920, 1080), "nv12", resize="640x", chroma_filter="bilinear", in_range="limited", blend="#FF8000", alpha=0.2
    )
    assert plan_text(build_plan(spec)).splitlines() == [
        "source   1920x1080 nv12, BT.709 (guessed from the size), limited range (given), chroma left (guessed), "
        "sRGB (guessed)",
        "pass 1   separable sampler, reading the source",
        "  Y      1920x1080 -> 640x360, bicubic, 11 taps vertically, then 11 taps horizontally",
        "  U V    960x540 -> 640x360, bilinear, 3 taps vertically, then 3 taps horizontally",
        "  matrix R = 1.164384 Y +0.000000 U +1.792741 V -248.1010",
        "         G = 1.164384 Y -0.213249 U -0.532909 V +76.8781",
        "         B = 1.164384 Y +2.112402 U +0.000000 V -289.0176",
        "  clamp  limit the values to 0..255",
        "  scale  multiply by 0.8, then add 51,25.6,0",
        "  write  round to the nearest integer (ties to even), saturate, and store R G B in the result",
        "result   640x360 rgb, 691,200 bytes per frame",
    ]
