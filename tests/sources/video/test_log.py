"""Tests the parser of FFmpeg's log, including lines that several threads have written into each other."""

from fractions import Fraction

import pytest

from gpuconv.sources.video.command import DecodeRequest
from gpuconv.sources.video.log.frames import DecoderLog

FRAME = (
    "n:   {0} pts:  {1} pts_time:0  duration: 40 duration_time:0.04 fmt:yuv420p cl:left sar:1/1 s:64x48 i:P iskey:1 "
)
COLOUR = "color_range:tv color_space:bt709 color_primaries:bt709 color_trc:bt709"


def opening(name):
    prefix = f"[showinfo@{name} @ 0x55] [info] "
    return [
        "[info] Input #0, matroska,webm, from 'fd:':",
        "[info]   Duration: 01:02:03.50, start: 0.000000, bitrate: 1 kb/s",
        "[info]   Stream #0:0[0x1](eng): Video: hevc (Main 10), yuv420p10le",
        "[info]       DOVI configuration record: version: 1.0, profile: 5, level: 4",
        "[info] Stream mapping:",
        "[info]   Stream #0:0 -> #0:0 (hevc (native) -> rawvideo (native))",
        prefix + "config in time_base: 1/1000, frame_rate: 25/1",
        prefix + FRAME.format(0, 500),
        prefix + "  side data - Content light level metadata: MaxCLL=600, MaxFALL=200",
        prefix + COLOUR,
    ]


def parsed(*lines):
    log = DecoderLog(DecodeRequest())
    for line in (*opening(log.filter_name), *lines):
        log.feed(line)
    return log


def test_a_description_spliced_into_other_lines():
    log = parsed(
        "[info]   Stream #0:0" + FRAME.format(1, 540),
        "color_range:pc color_space:bt470bg: Video: rawvideo (I420 / 0x30323449)",
        " color_primaries:bt2020Output #0 color_trc:arib-std-b67Output #0",
    )
    assert (log.container_info.duration, log.frame_rate, log.container_info.chosen.dolby_vision) == (3723.5, 25, 5)
    assert [(frame.index, frame.time, frame.hdr.peak) for frame in log.pending] == [
        (0, 0, 600),
        (1, Fraction(1, 25), 600),
    ]
    assert log.pending[1].tags == {"range": "pc", "space": "bt470bg", "primaries": "bt2020", "trc": "arib-std-b67"}


def test_harmless_noise_is_not_damage():
    noise = "[h264 @ 0x1] [error] mmco: unref short failure", "[warning] Timestamps are unset"
    assert parsed(*noise).errors.corruption is None
    assert parsed("[h264 @ 0x1] [error] error in MB 3 4").errors.corruption == (1, "error in MB 3 4")


@pytest.mark.parametrize(
    "line",
    [
        "[h264 @ 0x1] [info] concealing 80 DC, 80 AC, 80 MV errors in B frame",
        "color_range:tvcorrupt decoded frame",
        FRAME.format(1, 540) + "type:B Could not find ref with POC 12",
    ],
)
def test_damage_that_is_logged_with_no_level_of_its_own(line):
    assert parsed(line).errors.corruption


def test_a_flood_of_errors_is_not_kept():
    assert len(parsed(*["[error] bad"] * 10_000).errors.messages) == 20
