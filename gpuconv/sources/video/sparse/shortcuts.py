"""Decides for one video whether its packets are listed, whether the list can be trusted, and which runs it allows."""

from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from gpuconv.model.selection import Selection
from gpuconv.sources.video.clip import Clip
from gpuconv.sources.video.sparse import listing
from gpuconv.sources.video.sparse.listing import PacketList
from gpuconv.sources.video.sparse.mp4_samples import Mp4Samples
from gpuconv.sources.video.sparse.pictures import UnsureError
from gpuconv.sources.video.sparse.playback import request_for
from gpuconv.sources.video.sparse.routes import Planner, Run, is_expressible, is_worth_listing


class _TrackList(NamedTuple):
    """A list that was read from an MP4 file directly. It counts only if FFmpeg turns out to decode the same track."""

    selection: Selection
    packets: PacketList
    track: tuple[int | None, str, Fraction, int]  # These are its ID, codec and time base, and its first frame's time.


class Shortcuts:
    """The list of one clip's packets, and the runs that follow from it. Only `start` works before the clip is open."""

    def __init__(self, clip: Clip, *, is_mp4: bool) -> None:
        self.packets: PacketList | None = None  # This is the latest list that can be trusted.
        self.have_failed = False  # True once a run has disagreed with the list.
        self._clip, self._is_mp4 = clip, is_mp4 and not clip.file.live
        self._is_unsure = clip.file.live  # The packets of a pipe cannot be listed before they are decoded.
        self._early_list: _TrackList | None = None
        self._early_runs: tuple[list[int], list[Run] | None] = ([], None)

    @property
    def format_changes(self) -> bool:
        return bool(self.packets and self.packets.changes_format)

    def reuse(self, packets: PacketList | None) -> None:
        """Take over the result of listing the whole video."""
        self.packets, self._is_unsure = packets, not packets

    def start(self, selection: Selection) -> None:
        """Start the run that describes the first frame. For a plain MP4 file, that run already skips packets."""
        clip, runs = self._clip, None
        if selection != Selection() and (early := self._list_mp4(selection, if_promising=True)):
            self._early_list, pixels = early
            timeline = early[0].packets.timeline
            settled = selection.resolved(len(timeline), timeline.time, timeline.time_base, timeline.keyframes)
            if wanted := settled.picks(timeline.time, timeline.time_base):
                planner = Planner(early[0].packets, wanted, pixels, "mov", clip.file.length)
                runs = _software_runs(planner, early[0].track[1], is_open=False)
                self._early_runs = wanted, runs
        if runs and not runs[0].seek:
            clip.restart(request_for(runs[0], clip.request))
        elif runs or selection.needs_total or selection.times:  # Another run will deliver the frames.
            clip.restart(replace(clip.request, selection=Selection(stop=1), threads=1))
        else:
            clip.start()

    def are_promising(self, selection: Selection, total: int, rate: Fraction) -> bool:
        """Return whether to list the packets for a selection. The video has about `total` frames at this rate."""
        pixels, length = self._clip.first.size.pixels, self._clip.file.length
        return bool(self.packets or self._early_list) or is_worth_listing(selection, total, rate, pixels, length, 2)

    def list_packets(self, selection: Selection) -> PacketList | None:
        """Return a list that reaches at least to the end of the selection, or None if it cannot be trusted."""
        if not (self._is_unsure or (self.packets and self.packets.is_complete)):
            self.packets = None
            with suppress(UnsureError):
                self.packets = self._trusted_list(selection)
            self._is_unsure = not self.packets
        return self.packets

    def runs(self, wanted: list[int]) -> list[Run] | None:
        """Return the runs that deliver the frames with these indices, or None if every packet must be decoded."""
        clip, packets, request = self._clip, self.packets, self._clip.request
        assert packets
        # Alpha has keyframes of its own. And some filters take their settings from the first frame that they get.
        if request.decoder or (packets.changes_format and (request.converts_format or request.crop)):
            return None
        planner = Planner(packets, wanted, clip.first.size.pixels, clip.info.container, clip.file.length)
        if clip.may_use_gpu:
            whole = planner.whole_run()
            if clip.prefers_gpu(request_for(whole, request), last=wanted[-1], sparse=planner.is_sparse()):
                return [whole] if is_expressible(whole) else None
        if self._early_list and packets is self._early_list.packets and wanted == self._early_runs[0]:
            return self._early_runs[1]
        return _software_runs(planner, clip.info.chosen.codec, is_open=True)

    def finish(self) -> None:
        """End the last run. If the whole file was listed, warn of its flaws, as a full run does at its end."""
        self._clip.stop()
        if self.packets and self.packets.is_complete:
            self._clip.damage.warn_of_flaws(self._clip.opening_log)

    def give_up(self) -> None:
        """Forget the list, because a run has disagreed with it."""
        self.packets, self._is_unsure, self.have_failed = None, True, True

    def _trusted_list(self, selection: Selection) -> PacketList:
        clip, info, time_base = self._clip, self._clip.info, self._clip.opening_log.time_base
        if clip.first.scan != "P" or clip.request.deinterlace or not listing.can_list(info):
            raise UnsureError("packets may not be frames")
        if clip.damage.ending.may_lack_video or clip.request.length != clip.file.length:
            raise UnsureError("the file is truncated, or ends in junk")
        direct = self._early_list
        if not (direct and (direct.selection == selection or direct.packets.is_complete)):
            direct, _ = self._list_mp4(selection, if_promising=False) or (None, 0)
        if direct and direct.track == (info.chosen.id, info.chosen.codec, time_base, clip.first.pts):
            packets = direct.packets
        else:
            clip.stop()
            packets = listing.list_with_ffmpeg(clip.file, clip.request, info, time_base, selection)
        if packets.timeline.pts[0] != clip.first.pts:
            raise UnsureError("the first frame is not the first that is listed")
        if packets.is_complete and not clip.damage.container_is_whole(clip.opening_log, clip.request):
            raise UnsureError("the container has lost data")
        return packets

    def _list_mp4(self, selection: Selection, *, if_promising: bool) -> tuple[_TrackList, int] | None:
        """List the packets of a plain MP4 file. Also return the number of pixels in a frame."""
        file, request = self._clip.file, self._clip.request
        if not self._is_mp4 or request.deinterlace:
            return None
        with suppress(UnsureError), file.open() as reader:
            track = Mp4Samples(reader, file.length, request.stream)
            if if_promising and not is_worth_listing(selection, track.count, track.rate, track.pixels, file.length, 0):
                return None
            packets = listing.list_mp4(track, selection)
            identity = track.track_id, track.codec, track.time_base, packets.timeline.pts[0]
            return _TrackList(selection, packets, identity), track.pixels
        self._is_mp4 = False  # It is not plain, so there is no need to try again.
        return None


def _software_runs(planner: Planner, codec: str, *, is_open: bool) -> list[Run] | None:
    # Only the HEVC decoder keeps count of the display order in the pictures that it skips.
    if codec == "hevc" and (run := planner.keyframe_run()) and is_expressible(run):
        return [run]
    return planner.runs(is_open=is_open)
