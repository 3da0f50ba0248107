"""Video files: each stored frame once, as native planes with their colour tags."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gpuconv.errors import InputError
from gpuconv.options import Options
from gpuconv.planning.colour import Tags
from gpuconv.planning.formats import READABLE, find_format
from gpuconv.planning.geometry import LIMITS
from gpuconv.planning.picture import Picture
from gpuconv.sources.base import DEFAULT_FPS, Header, Source
from gpuconv.sources.boxes import missing_bytes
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

# What FFmpeg says when it gives no frame, and what that means.
_FAILURES = (
    ("matches no streams", "has no video stream (cover art does not count). Give a file with video in it."),
    ("Picture size", f"declares frames past the limit of {LIMITS}."),
    ("not on whitelist", "is not a video that gpuconv reads. Playlists, scripts and still images are not supported."),
)
# A typical stream's bits a pixel, for a length that no header gives.
_BITS_A_PIXEL = 0.05


class VideoSource(Source):
    kind = "video"

    def __init__(
        self, name: str, identity: os.stat_result, options: Options, warn: Callable[[str], None], *, is_mp4: bool
    ) -> None:
        super().__init__(name, identity, options, warn)
        self._is_mp4 = is_mp4
        self._missing_bytes = missing_bytes(Path(name)) if is_mp4 else 0
        self._log = Log(self.selection)
        self._last: Header | None = None
        self._ended = False
        arguments = partial(decode_arguments, Path(name), self.selection, options.threads, self._log.name)
        self._decoder = Decoder(arguments, self._log.feed)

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
        if format is None or format not in READABLE or self._log.has_alpha:
            raise InputError(
                f"{self.name} is stored as {frame.format}{' with alpha' if self._log.has_alpha else ''}, and gpuconv "
                "reads only opaque 8-bit 4:2:0 video. Re-encode it as yuv420p first."
            )
        if frame.turned and not self.options.as_stored:
            raise InputError(
                f"{self.name} is stored rotated or mirrored, and gpuconv does not turn pictures upright. "
                "To convert its frames as they are stored, add --as-stored."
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
        return Picture.packed(format, frame.size, colour, frame.pixel_aspect)

    def _finish(self, *, mid_frame: bool) -> None:
        """Damage has no single signal, so weigh them all."""
        self._ended = True
        status, log = self._decoder.finish(), self._log
        if status < 0:
            raise InputError(f"FFmpeg was killed by signal {-status} while decoding {self.name}. Is memory short?")
        if not log.decoded:
            raise InputError(f"{self.name} {self._why_no_frames()}")
        if self._missing_bytes:
            self._report_damage(log.decoded, f"the file ends {counted(self._missing_bytes, 'byte')} early")
        elif log.corruption:
            self._report_damage(*log.corruption)
        elif log.cut or status or mid_frame:
            self._report_damage(log.decoded, log.cut or f"FFmpeg stopped with status {status}")
        if self._last is None:
            raise self.nothing_selected(log.decoded)

    def _why_no_frames(self) -> str:
        errors = self._log.errors
        for complaint, meaning in _FAILURES:
            if any(complaint in error for error in errors):
                return meaning
        if self._is_mp4 and "moov atom not found" in errors:
            return "has no index: it was cut short, or its recording never finished. Copy it again."
        said = f" ({errors[0].partition(': ')[2] or errors[0]})" if errors else ""
        return f"holds no video that can be decoded{said}. If it is raw frames, give --in-format and --in-size."

    def _report_damage(self, good: int, complaint: str) -> None:
        self.damaged(f"{self.name} is damaged after {counted(good, 'good frame')} ({complaint}).")
