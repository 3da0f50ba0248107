"""Makes the runs of FFmpeg that the planner has chosen, and checks their frames against the list of packets."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

from gpuconv.model.hdr import HdrMetadata
from gpuconv.model.selection import Selection
from gpuconv.sources.video.clip import Clip
from gpuconv.sources.video.command import DecodeRequest
from gpuconv.sources.video.log.frames import LoggedFrame
from gpuconv.sources.video.sparse.pictures import UnsureError
from gpuconv.sources.video.sparse.routes import Run


def request_for(run: Run, request: DecodeRequest) -> DecodeRequest:
    """Return the request that makes this run, and decodes as `request` does."""
    return replace(request, selection=Selection().listing(run.wanted), seek=run.seek, route=run.route)


class Playback:
    """Delivers the wanted frames of some runs. Making one starts the first run, unless the clip has it running."""

    def __init__(self, clip: Clip, runs: Iterable[Run]) -> None:
        self._clip, self._runs = clip, deque(runs)
        run = self._runs.popleft()
        self._wanted = deque(run.wanted)  # These are the frames that the current run has yet to deliver.
        clip.play(request_for(run, clip.request))

    def next_frame(self) -> LoggedFrame | None:
        """Return the next wanted frame, or None after the last.

        Raise UnsureError if the frames differ from the list, or if the decoder logs an error. Such an error may come
        from a dropped packet, so only a full run can tell whether it is damage.
        """
        clip = self._clip
        if not self._wanted:
            if not self._runs:
                return None
            run = self._runs.popleft()
            self._wanted.extend(run.wanted)
            clip.restart(request_for(run, clip.request))
        frame, index = clip.next_frame(), self._wanted.popleft()
        log = clip.decoder.log
        if not frame or frame.index != index or log.has_left_route:
            raise UnsureError("the decoder's frames differ from the list")
        if log.errors.start_error or (log.errors.corruption and log.errors.corruption[0] <= index):
            raise UnsureError("the decoder has logged an error")
        if frame.hdr == HdrMetadata():  # Some streams have this metadata only in their first packet.
            frame.hdr = clip.first.hdr
        return frame
