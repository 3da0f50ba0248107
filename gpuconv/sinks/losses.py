"""Warns about the parts of a source that are lost when it is converted to a video file."""

from collections.abc import Iterator

from gpuconv.filetypes.converted import ConvertedFrame
from gpuconv.filetypes.demuxers import input_arguments
from gpuconv.filetypes.streams import OtherTracks
from gpuconv.model.codecs import Container
from gpuconv.model.text import counted, listed
from gpuconv.options.table import Options
from gpuconv.sinks.base import Origin
from gpuconv.system.ffmpeg import output_of
from gpuconv.system.video_file import VideoFile

# The words that warnings use for the side data that FFmpeg's log names.
_PROJECTIONS = {"Spherical Mapping": "360-degree", "Stereo 3D": "stereoscopic"}


def parts_left_out(
    tracks: OtherTracks, container: Container, options: Options, *, is_hdr: bool, has_timecode: bool
) -> Iterator[str]:
    """Yield a warning for each part of the source that the output lacks.

    `is_hdr` and `has_timecode` describe the output. Audio and subtitle tracks are not covered here, because only an
    attempt to convert them shows whether they are lost. `Muxer` warns about those.
    """
    contents, name, video = tracks.info, tracks.name, tracks.info.chosen
    data_codecs = [stream.codec for stream in contents.streams.values() if stream.kind in ("data", "unknown")]
    if contents.container == "mov" and contents.has_chapters and "bin_data" in data_codecs:
        data_codecs.remove("bin_data")  # This track holds the titles of the chapters, which are kept.
    if "tmcd" in data_codecs and not has_timecode:
        yield (
            f"The output lacks the timecode track of {name}. "
            "--keep-metadata keeps it, but only if the output starts at the first frame and skips no frames."
        )
    if data_tracks := sum(codec != "tmcd" for codec in data_codecs):
        yield (
            f"The output lacks the {counted(data_tracks, 'data track')} of {name}. "
            "Such tracks usually hold a camera's sensor data, and gpuconv does not copy them."
        )
    if (attached := contents.codecs("attachment")) and not container.holds_attachments:
        yield (
            f"The output lacks the {counted(len(attached), 'attachment')} of {name}, such as fonts, "
            f"which {container.title} cannot hold. To keep attachments, write .mkv."
        )
    if contents.codecs("cover"):
        yield f"The output lacks the cover art of {name}."
    if (streams := len(contents.codecs("video"))) > 1 and options.stream is None and not options.like:
        yield f"{name} has {streams} video streams, and the output has only the first. Choose one with --stream N."
    if video.has_captions and not options.no_subtitles:
        yield f"The output lacks the closed captions that are coded inside the frames of {name}."
    if kinds := [_PROJECTIONS[projection] for projection in video.projections]:
        yield f"{name} is marked as {listed(kinds, 'and')} video. The output is not, so it will play as flat video."
    if video.dolby_vision and is_hdr:
        yield f"The output has the HDR base layer of {name}, and lacks its Dolby Vision data."
    if is_hdr and not options.like and _has_hdr10_plus(tracks.file, options.stream or 0):
        yield f"The output has the static HDR metadata of {name}, and lacks its HDR10+ data."


def _has_hdr10_plus(file: VideoFile, stream: int) -> bool:
    """Return whether the first frame carries HDR10+ metadata.

    This needs its own FFmpeg process. The main decoder drops that metadata, because it would flood the log.
    """
    lines: list[str] = []
    first_frame = ("-map", f"0:V:{stream}", "-vf", "showinfo=checksum=0", "-frames:v", "1", "-f", "null", "-")
    arguments = ["-loglevel", "level+info", "-threads", "1", *input_arguments(), *first_frame]
    b"".join(output_of(arguments, file, lines.append))
    return any("SMPTE2094-40" in line for line in lines)


class AlphaWatch:
    """Warns once if transparency is lost and the user has not asked for that with --fill or --format.

    It looks at the pixels, because many files have an alpha channel that is fully opaque. `remedy` completes the
    sentence "To keep the alpha, ...".
    """

    def __init__(self, source: Origin, remedy: str) -> None:
        self._source, self._remedy = source, remedy
        self._is_watching = not (source.options.fill or source.options.format)

    def look_at(self, frame: ConvertedFrame) -> None:
        """Warn if this is the first frame with a transparent pixel. Several threads may call this at the same time."""
        frame_format = frame.spec.source
        if not (self._is_watching and frame.spec.flattens):
            return
        from gpuconv.backends.reference.samples import values_of

        if values_of(frame.source, frame_format, frame_format.format.components[-1]).min() < frame_format.white:
            self._is_watching = False
            self._source.warn(
                f"{self._source.name} has transparent pixels, and the output has no alpha, so they are composited "
                f"over black. Choose another colour with --fill. To keep the alpha, {self._remedy}."
            )
