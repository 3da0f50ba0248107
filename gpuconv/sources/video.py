"""Video files: each stored frame once, as native planes with their colour tags."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gpuconv.errors import InputError
from gpuconv.options import Options
from gpuconv.planning.colour import Tags
from gpuconv.planning.formats import find_format
from gpuconv.planning.geometry import LIMITS
from gpuconv.planning.picture import Picture
from gpuconv.sources.base import DEFAULT_FPS, Header, Source
from gpuconv.sources.cuts import missing_from_mp4, missing_from_y4m
from gpuconv.sources.ffmpeg import Decoder, decode_arguments
from gpuconv.sources.ffmpeg_log import Described, Log
from gpuconv.wording import counted

_UNTAGGED = ("unknown", "unspecified", "reserved")
_MATRICES = {"bt470bg": "bt601", "smpte170m": "bt601", "bt2020nc": "bt2020"}
_RANGES = {"tv": "limited", "pc": "full"}
_HDR_TRANSFERS = {"smpte2084": "PQ", "arib-std-b67": "HLG"}
# H.273 codes. BT.2020's two curves are BT.709's, as is BT.601's.
_WIDE_PRIMARIES = {"bt2020": 9, "smpte431": 11, "smpte432": 12}
_TRANSFERS = {"bt470m": 4, "bt470bg": 5, "smpte240m": 7, "linear": 8, "iec61966-2-1": 13, "smpte428": 17}
_BT709_TRANSFER = 1

_IF_RAW = "If it is raw frames, give --in-format and --in-size."
# What FFmpeg says when it gives no frame, and what that means.
_FAILURES = (
    ("matches no streams", "has no video stream (cover art does not count). Give a file with video in it."),
    ("Picture size [1-9]", f"declares frames past the limit of {LIMITS}."),
    ("not on whitelist", f"is a playlist, a still or a rare container, which gpuconv does not read. {_IF_RAW}"),
)
# A typical stream's bits a pixel, for a length that no header gives.
_BITS_A_PIXEL = 0.05


class VideoSource(Source):
    kind = "video"
    timed = True

    def __init__(
        self, name: str, identity: os.stat_result, options: Options, warn: Callable[[str], None], signature: str | None
    ) -> None:
        super().__init__(name, identity, options, warn)
        self._path = Path(name).resolve()  # /dev/stdin and its like would mean something else to FFmpeg
        self._signature = signature
        self._log = Log(self.selection)
        self._last: Header | None = None
        self._ended = False
        self._decoder = Decoder(self._log.feed)

    def start(self) -> None:
        self._decoder.start(partial(decode_arguments, self._path, self.selection, self.options.threads, self._log.name))

    def next_header(self) -> Header | None:
        if self._ended or (self._last and self.selection.ends_at(self._last.index)):
            return None
        log = self._log
        length = self._decoder.next_length()
        if length is None:
            self._finish(mid_frame=False)
            return None
        if not log.waiting:
            raise InputError(f"FFmpeg gave a frame of {self.name} without describing it. Reinstall imageio-ffmpeg.")
        described = log.waiting.popleft()
        picture = self._picture(described)
        if length != picture.layout.frame_bytes:
            raise InputError(
                f"{self.name} changes its pixel format at frame {described.index}, which is not supported. "
                f"Convert the frames before it with --frames :{described.index}."
            )
        if log.corruption and log.corruption[0] <= described.index:
            self._report_damage(*log.corruption)
        if log.duration and log.frame_rate:
            self.total = max(round(log.duration * log.frame_rate), log.decoded)
        time = described.index / float(log.frame_rate or DEFAULT_FPS) if described.time is None else described.time
        self._last = Header(described.index, time, picture)
        return self._last

    def read_into(self, buffer: memoryview) -> bool:
        if self._decoder.read_into(buffer):
            return True
        self._finish(mid_frame=True)
        return False

    def interrupt(self) -> None:
        self._decoder.interrupt()

    def close(self) -> None:
        self._decoder.close()

    def estimated_frames(self, picture: Picture) -> int | None:
        from_length = round(8 * self.identity.st_size / _BITS_A_PIXEL / picture.size.pixels)
        return self.selection.count(self.total or from_length)

    def decoder_seconds(self) -> float:
        return self._decoder.seconds

    def _picture(self, frame: Described) -> Picture:
        tags = {name: value for name, value in frame.tags.items() if value not in _UNTAGGED}
        if hdr := _HDR_TRANSFERS.get(tags.get("trc", "")):
            raise InputError(f"{self.name} is HDR ({hdr}), which gpuconv does not convert. Tone-map it to SDR first.")
        format = find_format(frame.format.replace("yuvj", "yuv"))
        if format is None or self._log.has_alpha:
            raise InputError(
                f"{self.name} is stored as {frame.format}{' with alpha' if self._log.has_alpha else ''}, which gpuconv "
                "does not read. Re-encode it as planar YUV or RGB first."
            )
        if frame.turned and not self.options.as_stored:
            raise InputError(
                f"{self.name} is stored rotated or mirrored, and gpuconv does not turn video upright. "
                "To convert its frames as they are stored, add --as-stored, and then --rotate turns them."
            )
        if frame.interlaced:
            self.warn(f"{self.name} is interlaced, and is converted as it is: whatever moves will show combing.")
        matrix, primaries = tags.get("space", ""), _WIDE_PRIMARIES.get(tags.get("primaries", ""))
        colour = Tags(
            matrix=_MATRICES.get(matrix, matrix) or None,
            range="full" if frame.format.startswith("yuvj") else _RANGES.get(tags.get("range", "")),
            siting=None if frame.siting in _UNTAGGED else frame.siting,
            wide_gamut=(primaries, _TRANSFERS.get(tags.get("trc", ""), _BT709_TRANSFER)) if primaries else None,
        )
        return Picture.packed(format, frame.size, colour, pixel_aspect=frame.pixel_aspect, decoded=True)

    def _finish(self, *, mid_frame: bool) -> None:
        """Damage has no single signal, so weigh them all."""
        self._ended = True
        status, log = self._decoder.finish(), self._log
        if status < 0:
            raise InputError(f"FFmpeg was killed by signal {-status} while decoding {self.name}. Is memory short?")
        if not log.decoded:
            raise InputError(f"{self.name} {self._why_no_frames()}")
        if log.discontinuous:
            self.warn(f"{self.name} was joined from pieces, or has lost packets. Frames may be missing.")
        if missing := self._missing_bytes():
            self._report_damage(log.decoded, f"the file ends {counted(missing, 'byte')} early")
        elif log.corruption:
            self._report_damage(*log.corruption)
        elif log.bad_container or status or mid_frame:
            self._report_damage(log.decoded, log.bad_container or f"FFmpeg stopped with status {status}")
        if self._last is None:
            raise self.nothing_selected(log.decoded)

    def _missing_bytes(self) -> int:
        if self._signature == "y4m" and self._last:
            return missing_from_y4m(self._path, self._last.picture.layout.frame_bytes)
        return missing_from_mp4(self._path) if self._signature == "MP4" else 0

    def _why_no_frames(self) -> str:
        errors = self._log.errors
        for complaint, meaning in _FAILURES:
            if any(re.search(complaint, error) for error in errors):
                return meaning
        if self._signature == "MP4" and "moov atom not found" in errors:
            return "has no index: it was cut short, or its recording never finished. Copy it again."
        said = f" ({errors[0].partition(': ')[2] or errors[0]})" if errors else ""
        return f"holds no video that can be decoded{said}. {_IF_RAW}"

    def _report_damage(self, good: int, complaint: str) -> None:
        # The decoder works a few frames ahead of the descriptions, so the damage may lie a little further on.
        self.damaged(f"{self.name} is damaged after at least {counted(good, 'good frame')} ({complaint}).")
