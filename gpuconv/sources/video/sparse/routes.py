"""Chooses the quickest way to the selected frames: which packets to decode, which to drop, and where to seek.

A frame needs its own packet, and the reference pictures between its keyframe and itself. There are three ways to cross
the gap to the next keyframe that is needed. The decoder can go through it. It can *jump*, which means that FFmpeg reads
the packets and drops them. Or a new run of FFmpeg can *seek* to the keyframe.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from gpuconv.model.selection import Selection
from gpuconv.sources.video.command import ListedFrame, Route, Seek
from gpuconv.sources.video.expressions import MAX_PIECES, WINDOW, fits
from gpuconv.sources.video.sparse.listing import CLOSED, DISPOSABLE, KEY, SHOWN, PacketList

# Costs are measured in decoded pixels, each of which takes about 3 ns.
FRAME_COST = 50_000  # Decoding a frame costs this in addition to its pixels.
START_COST = 8_000_000  # This is the cost of starting FFmpeg.
PACKET_COST, BYTE_COST = 6_000, 0.25  # These are the costs of listing a packet, or of reading and dropping it.
# A new run also decodes about so many frames for nothing: some to describe the stream, and some to push out the last.
FRAMES_PER_START = 8
_FRAMES_PER_END = 4
# A run that has kept packets in this many windows seeks as soon as it can, so that its expression stays short enough.
_MAX_WINDOWS = MAX_PIECES * 2 // 5
# MPEG-TS has no index, and FFmpeg seeks in it by decoding times. So the target is this many frames early.
_EARLY_FRAMES = 17


class Run(NamedTuple):
    """One run of FFmpeg, and the indices of the frames that it delivers."""

    seek: Seek | None
    route: Route
    wanted: Sequence[int]


def is_expressible(run: Run) -> bool:
    """Return whether the run's packets and frames fit into FFmpeg's arguments."""
    return fits(run.route.kept) and fits(run.route.positions_of(Selection().listing(run.wanted)))


def is_worth_listing(selection: Selection, total: int, rate: Fraction, pixels: int, length: int, starts: int) -> bool:
    """Return whether listing the packets is likely to save more than it costs.

    The video has about `total` frames of so many `pixels`, in `length` bytes. Listing it `starts` FFmpeg so often.
    """
    if selection.needs_total or selection.times or selection.indices:
        return True  # The list also settles which frames these are, and whether they exist.
    first = max(selection.start, int(selection.begin * rate))
    last = min(total, selection.stop or total, int(selection.end * rate) if selection.end else total)
    if selection.limit and not (selection.keyframes or selection.indices):
        last = min(last, first + int(selection.limit / selection.share(rate)))
    unselected = last - (0 if selection.keyframes else selection.estimate(total, rate) or 0)
    saved = unselected * (pixels + FRAME_COST) / 2  # About half of those frames are needed as references.
    return saved > starts * START_COST + last * (PACKET_COST + BYTE_COST * length / total)


class Planner:
    """Plans the runs for the frames with the rising indices `wanted`, in a file of `length` bytes."""

    def __init__(self, packets: PacketList, wanted: Sequence[int], pixels: int, container: str, length: int) -> None:
        self._packets, self._wanted, self._container = packets, wanted, container
        self._length = length
        self._frame_cost = pixels + FRAME_COST
        self._seek_cost = START_COST + FRAMES_PER_START * self._frame_cost
        # The run that is being planned starts at packet `_start`. It is settled up to `_position`.
        self._start = self._position = 0
        self._kept: set[int] = set()
        self._windows: set[int] = set()

    def runs(self, *, is_open: bool) -> list[Run] | None:
        """Return the runs that decode only what is needed, or None if FFmpeg cannot be told about so many packets.

        If the video `is_open`, its first frame has been described. The first run can then seek at no extra cost.
        """
        packets, runs, first = self._packets, [], 0
        self._begin((is_open and self._entry_for(packets.packet_of[self._wanted[0]], packets.seekable)) or 0)
        if not self._start:
            self._keep_through(packets.packet_of[0])  # The first frame describes the video, and its time is the origin.
        for position, index in enumerate(self._wanted):
            target = packets.packet_of[index]
            if target > self._position:
                jump, seek = self._jump_for(target), self._entry_for(target, packets.seekable)
                if seek is not None and self._should_seek(seek, jump, target):
                    runs += [self._end(self._wanted[first:position])] if position > first else []
                    first = position
                    self._begin(seek)
                elif jump is not None:
                    self._jump_to(jump)
            self._keep_through(target)
        runs.append(self._end(self._wanted[first:]))
        return runs if all(map(is_expressible, runs)) else None

    def whole_run(self) -> Run:
        """Return one run that drops nothing, except by a seek to the first frame if that is worthwhile."""
        packets = self._packets
        entry = self._entry_for(packets.packet_of[self._wanted[0]], packets.seekable) or 0
        self._begin(entry if entry * self._frame_cost > self._seek_cost else 0)
        indices = range(self._index_of(self._start) if self._start else 0, self._wanted[-1] + 1)
        return Run(self._seek(), Route((), 0, self._frames(indices)), self._wanted)

    def keyframe_run(self) -> Run | None:
        """Return a run in which the decoder itself skips all but the keyframes, if that is the best way."""
        packets, keyframes = self._packets, self._packets.timeline.keyframes
        passed = keyframes[: bisect_right(keyframes, self._wanted[-1])]
        has_open_gops = any(not packets.traits[packets.packet_of[index]] & CLOSED for index in passed)
        is_dense = set(self._wanted) <= set(passed) and 2 * len(self._wanted) > len(passed) > 1
        if not (has_open_gops and is_dense and passed[0] == 0) or packets.changes_format:
            return None
        return Run(None, Route((), 0, self._frames(passed), only_keyframes=True), self._wanted)

    def is_sparse(self) -> bool:
        """Return whether seeks would skip most of the frames between the first and the last wanted frame."""
        packets, skipped = self._packets, 0
        for earlier, later in zip(self._wanted, self._wanted[1:], strict=False):
            entry = self._entry_for(packets.packet_of[later], packets.seekable)
            gap = self._index_of(entry) - earlier - 1 if entry else 0
            skipped += gap if gap * self._frame_cost > self._seek_cost else 0
        return 2 * skipped > self._wanted[-1] - self._wanted[0]

    def _entry_for(self, target: int, entries: Sequence[int]) -> int | None:
        """Return the last of these entries from which a packet can be decoded. It must not be shown after it."""
        pts, count = self._packets.pts, bisect_right(entries, target)
        return next((entries[at] for at in range(count - 1, -1, -1) if pts[entries[at]] <= pts[target]), None)

    def _jump_for(self, target: int) -> int | None:
        """Return the last entry on the way to a packet that the running decoder can jump to, if there is one."""
        packets, position = self._packets, self._position
        if (last := self._entry_for(target, packets.jumpable)) is None:
            return None
        passed = packets.jumpable[bisect_left(packets.jumpable, position) : bisect_right(packets.jumpable, last)]
        reachable, latest, reach = None, packets.order[position - 1], packets.reach
        for entry in passed:
            if packets.traits[entry] & CLOSED:
                reachable, reach = entry, 0  # The order counts start again, so later ones cannot be compared.
            elif abs(packets.order[entry] - latest) < reach:
                reachable = entry
        return reachable

    def _should_seek(self, entry: int, jump: int | None, target: int) -> bool:
        if len(self._windows) > _MAX_WINDOWS:
            return entry > self._start
        resumed = self._position if jump is None else jump
        staying = self._reading_cost(self._position, resumed) + self._decoding_cost(resumed, target)
        return entry > self._position and self._seek_cost + self._decoding_cost(entry, target) <= staying

    def _reading_cost(self, start: int, stop: int) -> float:
        sizes = self._packets.bytes_before
        return (stop - start) * PACKET_COST + (sizes[stop] - sizes[start]) * BYTE_COST

    def _decoding_cost(self, start: int, stop: int) -> int:
        references = self._packets.references_before
        return (references[stop] - references[start]) * self._frame_cost

    def _begin(self, packet: int) -> None:
        self._start = self._position = packet
        self._kept, self._windows = set(), set()

    def _jump_to(self, entry: int) -> None:
        """Go on at an entry. If its GOP is open, also drop the pictures that lead it, whose references are missing."""
        packets = self._packets
        self._position, pts = entry, packets.pts
        self._keep_through(entry)
        while not packets.traits[entry] & CLOSED and self._position < len(pts) and pts[self._position] < pts[entry]:
            self._position += 1

    def _keep_through(self, target: int, *, itself: bool = True) -> None:
        """Keep the references up to a packet, and that packet itself."""
        traits = self._packets.traits
        kept = [number for number in range(self._position, target + 1) if not traits[number] & DISPOSABLE]
        kept += [target] if itself else []
        self._kept.update(kept)
        self._windows.update((number - self._start) // WINDOW for number in kept)
        self._position = max(self._position, target + 1)

    def _end(self, wanted: Sequence[int]) -> Run:
        """Finish the run that is being planned.

        A decoder holds frames back until it gets more packets, or the file ends. So unless the end is near, the run
        keeps all the packets after those that it needs. It is stopped as soon as its last frame has come.
        """
        packets, start, count = self._packets, self._start, len(self._packets.pts)
        keeps_from = None
        unlisted = 0 if packets.is_complete else max(0, self._length / max(1, packets.bytes_before[-1]) - 1)
        rest = self._reading_cost(self._position, count) + unlisted * self._reading_cost(0, count)
        if rest > _FRAMES_PER_END * self._frame_cost:
            earlier = packets.packet_of[max(0, wanted[-1] - WINDOW) : wanted[-1] + 1]
            self._keep_through(max(earlier), itself=False)  # Then no unplanned frame is shown before the last one.
            keeps_from = self._position - start
        shown = (self._index_of(number) for number in self._kept if packets.traits[number] & SHOWN)
        first = self._index_of(start) if start else 0
        frames = self._frames(sorted(index for index in shown if first <= index <= wanted[-1]))
        kept = tuple(sorted(number - start for number in self._kept))
        return Run(self._seek(), Route(kept, keeps_from, frames), wanted)

    def _index_of(self, packet: int) -> int:
        return bisect_left(self._packets.timeline.pts, self._packets.pts[packet])

    def _frames(self, indices: Sequence[int]) -> tuple[ListedFrame, ...]:
        packets, pts = self._packets, self._packets.timeline.pts
        return tuple(
            ListedFrame(index, pts[index], bool(packets.traits[packets.packet_of[index]] & KEY)) for index in indices
        )

    def _seek(self) -> Seek | None:
        """Return the seek to the start of the run. The demuxer may land earlier, but never later."""
        if not self._start:
            return None
        timeline, index = self._packets.timeline, self._index_of(self._start)
        target = timeline.pts[max(0, index - _EARLY_FRAMES) if self._container == "mpegts" else index]
        seconds = target * timeline.time_base - (1 if target == timeline.pts[0] else 0)
        return Seek(index, timeline.pts[index], seconds, timeline.pts[0])
