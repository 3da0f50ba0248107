"""How long the last frame of a video or an animation is shown."""

from fractions import Fraction

from gpuconv.model.frames import FrameInfo
from gpuconv.sinks.base import Origin

MAX_DURATION = Fraction(1000)  # the most seconds for which the last frame is shown


def duration_as_last(info: FrameInfo, source: Origin, time_base: Fraction) -> Fraction:
    """Return how long a frame is shown if it is the last. `time_base` is that of the output.

    If frames are dropped, it also covers their time, but not past the end of the selection or of the source.
    """
    duration, end = info.duration, source.options.end
    if source.selected_rate != source.timing.rate:
        left = [(stop - info.index) / source.timing.rate for stop in (source.selection.stop, source.total) if stop]
        duration = max(duration, min([1 / source.selected_rate, *left]))
    return min(duration, max(end - info.time, time_base) if end else MAX_DURATION, MAX_DURATION)
