"""Tests a video file that is replaced, removed or changed after it has been opened."""

import os
import shutil

import pytest

import gpuconv
from gpuconv import ConversionWarning, InputError
from gpuconv.sources.video.clip import Clip
from tests.support.ffmpeg import B_FRAMES, count_in, counting_clip, ffmpeg
from tests.support.skipping import always_skip


def clip_with_tone(path, hertz, *arguments):
    return counting_clip(path, "-f", "lavfi", "-i", f"sine={hertz}:d=2", *B_FRAMES, *arguments)


def audio_of(path):
    return ffmpeg("-i", path, "-map", "0:a", "-c", "copy", "-f", "md5", "-")


@pytest.fixture
def after_opening(monkeypatch):
    """Return a function that schedules an action. The action runs once, just after a video is opened."""

    def arrange(action):
        open_clip, actions = Clip.open, [action]

        def open_and_act(clip):
            open_clip(clip)
            while actions:
                actions.pop()()

        monkeypatch.setattr(Clip, "open", open_and_act)

    return arrange


@pytest.mark.parametrize("like", [False, True])
def test_a_replaced_file_gives_its_own_audio(tmp_path, after_opening, like):
    clip, other = clip_with_tone(tmp_path / "in.mp4", 440), clip_with_tone(tmp_path / "other.mp4", 880)
    (tmp_path / "a_64x48.gray").write_bytes(bytes(60 * 64 * 48))
    expected, descriptors = audio_of(clip), os.listdir("/proc/self/fd")
    after_opening(lambda: other.replace(clip))
    input, options = (tmp_path / "a_64x48.gray", {"like": clip}) if like else (clip, {})
    gpuconv.convert(input, tmp_path / "out.mp4", **options)
    assert len(os.listdir("/proc/self/fd")) <= len(descriptors)
    assert audio_of(tmp_path / "out.mp4") == expected


def test_a_removed_file_can_still_be_indexed_rotated_and_sought_in(tmp_path, after_opening, monkeypatch):
    clip = tmp_path / "in.mp4"
    ffmpeg("-display_rotation", 180, "-i", clip_with_tone(tmp_path / "a.mp4", 440), "-c", "copy", clip)
    always_skip(monkeypatch, by="seeking")
    after_opening(clip.unlink)
    assert [count_in(frame.data) for frame in gpuconv.read(clip, count=3, rotate=180)] == [10, 30, 50]


def overwrite_the_audio(clip):
    with clip.open("r+b") as file:
        file.seek(-200, os.SEEK_END)
        file.write(bytes(100))
    os.utime(clip, (1, 1))  # The clock may not have advanced since the file was written.


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda clip: os.truncate(clip, clip.stat().st_size - 10), "it shrank"),
        (overwrite_the_audio, "it was written to"),
        (
            lambda clip: shutil.copyfile(
                clip_with_tone(clip.with_stem("b"), 880, "-b:a", "384k", "-ac", 2, "-crf", 1), clip
            ),
            "it was written",
        ),
    ],
    ids=["shrinks", "in place", "copied over"],
)
def test_a_file_that_changes_is_damaged(tmp_path, after_opening, change, reason):
    clip = clip_with_tone(tmp_path / "in.ts", 440)
    after_opening(lambda: change(clip))
    with pytest.raises(InputError, match=f"damaged.*{reason}"):
        gpuconv.convert(clip, tmp_path / "out.npy", frames=5)


def test_a_growing_file_is_read_as_it_was_when_opened(tmp_path, after_opening):
    clip = counting_clip(tmp_path / "in.h264", *B_FRAMES)

    def grow():
        with clip.open("ab") as file:
            file.write(clip.read_bytes())

    after_opening(grow)
    with pytest.warns(ConversionWarning, match="still being written"):
        assert [count_in(frame.data) for frame in gpuconv.read(clip, count=2)] == [15, 45]
