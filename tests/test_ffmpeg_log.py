"""The log's parser, on what FFmpeg's threads can make of each other's lines."""

import random

from gpuconv.planning.selection import Selection
from gpuconv.sources.ffmpeg_log import Log

FRAME = "n:   {0} pts:  {1} pts_time:0  duration: 1 fmt:yuv420p cl:left sar:1/1 s:64x48 i:P iskey:1 type:I "
COLOUR = "color_range:tv color_space:bt709 color_primaries:bt709 color_trc:bt709"


def opening(log):
    prefix = f"[showinfo@{log.name} @ 0x55] [info] "
    return [
        "[info] Input #0, matroska,webm, from 'file:/in.mkv':",
        "[info]   Duration: 01:02:03.50, start: 0.000000, bitrate: 1 kb/s",
        "[info] Stream mapping:",
        prefix + "config in time_base: 1/1000, frame_rate: 25/1",
        prefix + FRAME.format(0, 500),
        prefix + COLOUR,
    ]


def parsed(*lines):
    log = Log(Selection())
    for line in (*opening(log), *lines):
        log.feed(line)
    return log


def test_a_description_spliced_into_other_lines():
    log = parsed(
        "[info]   Stream #0:0" + FRAME.format(1, 540),
        "color_range:pc color_space:bt470bg: Video: rawvideo (I420 / 0x30323449)",
        " color_primaries:bt2020 color_trc:unknownOutput #0",
    )
    assert (log.duration, log.frame_rate) == (3723.5, 25)
    assert [(frame.index, frame.time) for frame in log.waiting] == [(0, 0), (1, 0.04)]
    assert log.waiting[1].tags == {"range": "pc", "space": "bt470bg", "primaries": "bt2020", "trc": "unknown"}


def test_harmless_noise_is_not_damage():
    assert parsed("[h264 @ 0x1] [error] mmco: unref short failure", "[warning] Timestamps are unset").corruption is None
    assert parsed("[h264 @ 0x1] [error] error while decoding MB 3 4").corruption == (1, "error while decoding MB 3 4")


def test_a_flood_of_errors_is_not_kept():
    assert len(parsed(*["[error] bad"] * 10_000).errors) == 20


def test_mutated_lines_never_raise():
    rng = random.Random(0)
    described = 0
    for _ in range(2000):
        log = Log(Selection())
        for line in opening(log):
            at = rng.randrange(len(line))
            log.feed(line[:at] + rng.choice(["", "0", "9" * 30, "-", "/", "\0"]) + line[at + rng.randrange(3) :])
        described += log.decoded
    assert 0 < described < 2000
