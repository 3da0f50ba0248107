"""Encoded video. The frames are encoded first; any sound joins them in a second run, once their span is known."""

import tempfile
from contextlib import ExitStack, closing
from fractions import Fraction
from pathlib import Path

import numpy as np

from gpuconv.errors import DiskFullError, OutputError
from gpuconv.ffmpeg import Process
from gpuconv.options import Options
from gpuconv.planning.codecs import CODECS, ENCODED
from gpuconv.planning.geometry import Size
from gpuconv.sinks import matroska, sound
from gpuconv.sinks.atomic import make_folders, partial_name, writing
from gpuconv.sinks.base import Converted
from gpuconv.sinks.files import FileSink
from gpuconv.sinks.suiting_video import coded_size
from gpuconv.sinks.target import Target
from gpuconv.sources.base import Header
from gpuconv.sources.feed import Feed

# In MP4, a finer tick would overflow the 32 bits of a long frame's duration.
_FINEST_TICK = Fraction(1, 1_200_000)
_LONGEST = Fraction(1000)  # seconds for which the last frame is shown


class VideoSink(FileSink[list[bytes | memoryview]]):
    def __init__(self, target: Target, feed: Feed, options: Options) -> None:
        super().__init__(target.path, feed.identities, options.overwrite)
        self._name = target.path or "The output"
        self._source, self._options, self._container = feed.source, options, ENCODED[target.container]
        tracks = feed.source.other_tracks()
        self._has_sound = not options.no_audio and bool(tracks and tracks.contents.codecs("audio"))
        self._tick = max(feed.source.clock.tick, _FINEST_TICK)
        self._opened = ExitStack()
        self._errors: list[str] = []
        self._encoder: Process | None = None
        self._start = self._end = Fraction(0)  # the first frame's time in the source; the last one's end in the output
        self._latest = -self._tick

    def encode(self, frame: Converted) -> list[bytes | memoryview]:
        """The samples, with the last row or column of luma and alpha repeated. Chroma already covers them."""
        picture, coded = frame.spec.result, coded_size(frame.spec, self._options)
        if coded == picture.size:
            return [frame.result.data]
        pieces: list[bytes | memoryview] = []
        for given, made in zip(picture.layout.planes, picture.format.layout(coded).planes, strict=True):
            plane = frame.result[given.offset : given.end].view(picture.format.dtype).reshape(given.rows, -1)
            growth = (0, made.rows - given.rows), (0, (made.row_bytes - given.row_bytes) // plane.itemsize)
            pieces.append(np.pad(plane, growth, "edge").tobytes())
        return pieces

    def write(self, frame: Converted, payload: list[bytes | memoryview]) -> None:
        header = frame.header
        if not self._encoder:
            self._start = header.time
            self._begin(frame, coded_size(frame.spec, self._options), max(self._source.selected_rate, 1 / _LONGEST))
        self._latest = max(header.time - self._start, self._latest + self._tick)
        duration = self._duration(header)
        self._end = self._latest + duration
        self._send(matroska.frame_header(self._latest, duration, sum(map(len, payload))), *payload)

    def finish(self) -> None:
        assert self._encoder
        self._frames.close()
        if not self._succeeds(self._encoder):
            raise self._failure("encode")
        made = self._add_sound() if self._has_sound else self._silent
        with writing(self._name):
            self.bytes_written = made.stat().st_size
            self._file.adopt(made)
        super().finish()

    def close(self) -> None:
        self._opened.close()
        super().close()

    def _duration(self, header: Header) -> Fraction:
        """Of the last frame. One that stands for several lasts as long, within the selection and the source."""
        source, selection = self._source, self._source.selection
        duration, end = header.duration, self._options.end
        if source.selected_rate != source.clock.rate:
            left = [(stop - header.index) / source.clock.rate for stop in (selection.stop, source.total) if stop]
            duration = max(duration, min([1 / source.selected_rate, *left]))
        return min(duration, max(end - header.time, self._tick) if end else _LONGEST, _LONGEST)

    def _begin(self, frame: Converted, size: Size, rate: Fraction) -> None:
        options, spec, codec = self._options, frame.spec, CODECS[str(self._options.codec)]
        rate = min(rate, Fraction(codec.highest_rate))
        self._silent = self._scratch_file()
        self._encoder = self._process()
        self._frames, theirs = self._encoder.channel()
        tick = f"{self._tick.numerator}/{self._tick.denominator}"
        arguments = [
            *("-loglevel", "error", "-noauto_conversion_filters", "-protocol_whitelist", "pipe", "-probesize", "32"),
            *("-f", "matroska", "-i", "pipe:0", "-fps_mode", "passthrough", "-enc_time_base", tick, "-pix_fmt", "+"),
            *codec.encoder_arguments(options.crf, spec.result.format.depth),
            *("-color_range", "pc" if spec.result_colour.values.range == "full" else "tv"),
            *(("-threads", str(options.threads)) if options.threads else ()),
            *self._output_arguments(self._silent, final=not self._has_sound),
        ]
        self._encoder.start(arguments, theirs)
        self._send(matroska.header(spec.result.format, size, spec.result_colour.values, spec.result.tags, rate))

    def _send(self, *pieces: bytes | memoryview) -> None:
        assert self._encoder
        if not all(self._encoder.send(self._frames, piece) for piece in pieces):
            self._succeeds(self._encoder)
            raise self._failure("encode")

    def _add_sound(self) -> Path:
        soundtrack, selection, joined = self._source.other_tracks(), self._options.selection, self._scratch_file()
        assert soundtrack
        cut = selection.stop is not None or selection.end or soundtrack.outlasts
        length = self._end if cut else None
        picture = ["-loglevel", "error", "-copyts", "-f", self._container.muxer, "-i", f"file:{self._silent}"]
        for opening, coding, loss in sound.attempts(soundtrack, self._container, self._start, length):
            output = ["-c:v", "copy", "-map_metadata:g", "-1", "-map_chapters", "-1"]
            output += self._output_arguments(joined, final=True)
            process = self._process()
            process.start([*picture, *opening, "-map", "0:v", *coding, *output], soundtrack.path)
            if self._succeeds(process):
                if loss:
                    self._source.warn(loss)
                return joined
        raise self._failure("add the audio to", " To leave it out, add --no-audio.")

    def _output_arguments(self, path: Path, *, final: bool) -> list[str]:
        """A browser needs an MP4's index first, and Apple's players this tag for HEVC."""
        arguments = ["-f", self._container.muxer, "-y", f"file:{path}"]
        if self._container.muxer not in ("mp4", "mov"):
            return arguments
        flags = "+write_colr" + "+faststart" * final
        return ["-movflags", flags, *["-tag:v", "hvc1"] * (self._options.codec == "hevc"), *arguments]

    def _scratch_file(self) -> Path:
        with writing(self._name):
            beside = self._file.place or Path(self._opened.enter_context(tempfile.TemporaryDirectory()), "video")
            make_folders(beside.parent)
            path = partial_name(beside).absolute()
            self._opened.callback(path.unlink, missing_ok=True)
            path.touch(exist_ok=False)
        return path

    def _process(self) -> Process:
        def keep(line: str) -> None:
            if len(self._errors) < 2 and line.strip():
                self._errors.append(line.rpartition("] ")[2].strip(" .")[:200])

        self._errors.clear()
        return self._opened.enter_context(closing(Process(keep, OutputError)))

    def _succeeds(self, process: Process) -> bool:
        status = process.finish()
        self.encoder_seconds += process.seconds
        if status < 0:
            self._errors.insert(0, f"it was killed by signal {-status}")
        return status == 0

    def _failure(self, what: str, remedy: str = "") -> OutputError:
        said = "; ".join(self._errors) or "it gives no reason"
        kind = OutputError
        if "No space left" in said or "quota exceeded" in said:
            kind, remedy = DiskFullError, " The disk is full: free some space, or write elsewhere."
        return kind(f"FFmpeg cannot {what} {self._name} ({said}).{remedy or ' Try another --codec or size.'}")
