"""Tests that frames lost in the middle of a container are damage, even if FFmpeg does not report them."""

import pytest

import gpuconv
from gpuconv import ConversionWarning, InputError
from tests.support.ffmpeg import count_in, counting_clip

FRAMES = 30
NOISY = ("-vf", "noise=c0s=20:c0f=t", "-q:v", 2, "-g", 1)


def counts(path, **options):
    return [count_in(frame.data) for frame in gpuconv.read(path, **options)]


def tenth(data, mark):
    return len(mark.join(data.split(mark)[:10]))


def ivf_frame(data, index):
    start = 32
    for _ in range(index):
        start += 12 + int.from_bytes(data[start : start + 4], "little")
    return start


def asf_packet(data, index):
    return int.from_bytes(data[16:24], "little") + 50 + 3200 * index


# For each container, this has the encoder arguments, and a function that gives the start and length of the hole.
HOLES = {
    "ivf": (("-deadline", "realtime"), lambda data: (ivf_frame(data, 5), 12 * FRAMES)),
    "mp4": (("-movflags", "frag_keyframe+empty_moov"), lambda data: (tenth(data, b"moof") - 4, 200)),
    "avi": ((), lambda data: (tenth(data, b"00dc"), 200)),
    "wmv": ((), lambda data: (asf_packet(data, 5), 6400)),
    "ogv": (("-page_duration", 1), lambda data: (tenth(data, b"OggS") + 40, 20)),
    "flv": ((), lambda data: (len(data) // 3, 4096)),
    "gif": (("-pix_fmt", "gray"), lambda data: (tenth(data, b"!\xf9\x04") - 300, 600)),
    "mxf": ((), lambda data: (tenth(data, bytes.fromhex("060e2b34010201010d01030115")), 200)),
}


@pytest.mark.parametrize("container", HOLES)
def test_a_hole_is_damage(tmp_path, container):
    coding, place = HOLES[container]
    clip = counting_clip(tmp_path / f"in.{container}", *NOISY, *coding, frames=FRAMES, rate=25)
    assert counts(clip) == list(range(FRAMES))
    data = clip.read_bytes()
    start, length = place(data)
    clip.write_bytes(data[:start] + bytes(length) + data[start + length :])
    with pytest.raises(InputError, match="damaged after"):
        counts(clip)
    with pytest.warns(ConversionWarning, match="damaged after"):
        assert 0 < len(counts(clip, keep_going=True)) < FRAMES


def test_an_avi_file_may_have_dropped_frames_and_a_zeroed_index(tmp_path):
    dropping = ("-vf", r"select=mod(n\,3)-1", "-fps_mode", "passthrough")
    clip = counting_clip(tmp_path / "in.avi", *dropping, frames=FRAMES)
    data, kept = clip.read_bytes(), [index for index in range(FRAMES) if index % 3 != 1]
    assert b"00dc\0\0\0\0" in data[: data.rindex(b"idx1")]
    assert counts(clip) == kept
    clip.write_bytes(data[: data.rindex(b"idx1")].ljust(len(data), b"\0"))
    assert counts(clip) == kept


def test_a_chained_ogg_file_gives_the_frames_of_every_link(tmp_path):
    links = [counting_clip(tmp_path / f"{frames}.ogv", "-q:v", 8, frames=frames).read_bytes() for frames in (3, 20, 5)]
    (tmp_path / "in.ogv").write_bytes(b"".join(links))
    assert counts(tmp_path / "in.ogv") == [*range(3), *range(20), *range(5)]
