"""`--like`: a video's times and sound, for frames that have neither."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import pairwise

from gpuconv.errors import InputError, UsageError
from gpuconv.options import Options
from gpuconv.sources.base import Source
from gpuconv.sources.clock import Clock
from gpuconv.sources.detect import open_source
from gpuconv.sources.tracks import OtherTracks
from gpuconv.sources.video.source import VideoSource
from gpuconv.wording import counted


def borrow(
    source: Source, name: str, numbers: Sequence[int] | None
) -> tuple[Clock, OtherTracks | None, os.stat_result]:
    """As many frames as the video has match it one for one. Fewer go by their `numbers`, if those fit."""
    options = Options(keep_going=source.options.keep_going, threads=source.options.threads)
    with closing(open_source(name, options, source.warn)) as video:
        video.start()
        if not isinstance(video, VideoSource):
            if not video.timed:
                raise UsageError(f"--like takes a video, and {name} has no times. Give the rate with --in-fps.")
            return video.clock, None, video.identity
        timeline = video.timeline()

    total, held = source.total or len(timeline), counted(len(timeline), "frame")
    if total > len(timeline):
        raise InputError(f"{source.name} has {total:,} frames, and {name} only {held}. Give the rate with --in-fps.")
    fit = numbers and numbers[-1] < len(timeline) and all(a < b for a, b in pairwise(numbers))
    indices = numbers if numbers and fit and total < len(timeline) else range(total)
    if total < len(timeline) and indices is not numbers:
        source.warn(f"{source.name} has {counted(total, 'frame')}, and takes the first times of the {held} of {name}.")
    clock = timeline.clock(video.clock.rate * total / (indices[-1] - indices[0] + 1), indices)
    if soundtrack := video.other_tracks():
        outlasts = source.total is None or indices[-1] < len(timeline) - 1
        soundtrack = replace(soundtrack, origin=soundtrack.origin + timeline.time(indices[0]), outlasts=outlasts)
    return clock, soundtrack, video.identity
