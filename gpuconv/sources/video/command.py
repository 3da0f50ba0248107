"""Builds FFmpeg's arguments from a `DecodeRequest`."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from gpuconv.filetypes.demuxers import input_arguments, seek_arguments
from gpuconv.filetypes.streams import Crop
from gpuconv.model.selection import Selection
from gpuconv.model.timing import DEFAULT_FPS
from gpuconv.sources.video.expressions import member_of, selection_expression
from gpuconv.system.host import usable_cores

# The default number of threads is limited because each thread holds its own frames, about 10 MB at 1080p.
_MAX_DEFAULT_THREADS = 8
# These types of side data are not needed, and would add kilobytes to the log for each frame. They are HDR10+,
# unregistered SEI messages and Dolby Vision. They are given as numbers because FFmpeg 7 has no name for the last one.
_VERBOSE_SIDE_DATA = (17, 20, 24)
# A filter expression can log only a bare number. This fraction is added to the number, so that it can be recognised.
JOIN_MARK = ".015625"
# The `scale` filter refuses frames that are tagged as logarithmic, and gives wrong colours for XYZ that has XYZ's tags.
DROP_CODES = "setparams=color_primaries=unknown:color_trc=unknown"
# These arguments make one tiny frame, for when only its metadata is needed.
TINY_PNG = ("-vf", f"{DROP_CODES},scale=16:16,format=rgb24", "-c:v", "png", "-frames:v", "1")


@dataclass(frozen=True)
class Seek:
    """The keyframe at which a run starts to decode."""

    index: int
    pts: int
    seconds: Fraction  # The demuxer goes to the last keyframe at or before this time on the file's clock.
    origin: int  # This is the PTS of frame 0.


class ListedFrame(NamedTuple):
    """A frame as the list of packets describes it."""

    frame_index: int
    pts: int
    is_keyframe: bool


@dataclass(frozen=True)
class Route:
    """The packets that a run decodes, and the frames that it must then give. Packets count from the run's start."""

    kept: tuple[int, ...]
    keeps_from: int | None  # All the packets from this one on are kept too.
    frames: tuple[ListedFrame, ...]  # This list ends at the last frame that is wanted.
    only_keyframes: bool = False  # True makes the decoder skip the other pictures, after it has read their headers.

    def positions_of(self, selection: Selection) -> list[int]:
        """Return the positions in `frames` of the candidates of a selection."""
        indices = (frame.frame_index for frame in self.frames)
        return [position for position, index in enumerate(indices) if selection.candidate_from(index) == index]


@dataclass(frozen=True)
class DecodeRequest:
    """What one run of FFmpeg must read, decode and deliver."""

    length: int | None = None  # Only this many bytes of the file are read.
    pipe_arguments: tuple[str, ...] = ()  # These are further arguments for an input that is a pipe.
    stream: int = 0  # This counts only the video streams.
    # With a route, this is only a slice or a list. Otherwise it is what `selection_expression` can write.
    selection: Selection = Selection()
    threads: int | None = None
    demuxer: str | None = None
    decoder: str | None = None
    # If there are any, FFmpeg converts the decoder's pixel format to the one of these that loses least.
    substitute_formats: tuple[str, ...] = ()
    drops_codes: bool = False  # True puts `DROP_CODES` before that conversion.
    deinterlace: bool = False
    field_order: str | None = None
    rate: Fraction | None = None  # This frame rate replaces the stream's own timestamps.
    crop: Crop | None = None  # This is the container's crop, if FFmpeg would not apply it exactly by itself.
    # So many columns and rows remain at the left and top after `crop`, and are filled with the first visible pixels.
    filled_edges: tuple[int, int] = (0, 0)
    show_all_frames: bool = False  # True delivers even the frames whose reference frames are missing.
    from_keyframe: bool = False  # True drops the frames before the first keyframe, and does not count them.
    seek: Seek | None = None  # A run that decodes needs a route in order to seek.
    route: Route | None = None  # Without a route, every packet is decoded.
    card: int | None = None  # The NVDEC of this GPU decodes the video. None means software decoding.
    leading_frames: int = 0  # So many frames at the start of the run are delivered even if they are not selected.

    @property
    def start(self) -> int:
        """The index of the first frame that is decoded."""
        return self.seek.index if self.seek else 0

    @property
    def converts_format(self) -> bool:
        """Whether a filter converts every frame to the pixel format of the first frame."""
        return bool(self.substitute_formats or self.deinterlace)


def stream_arguments(request: DecodeRequest, log_level: str) -> list[str]:
    """Return the arguments that open the file, seek in it, and choose the video stream."""
    return [
        *(seek_arguments(request.seek.seconds) if request.seek else ()),
        *("-loglevel", f"repeat+level+{log_level}"),
        "-copyts",  # Without this, FFmpeg closes the gaps in a transport stream, and does so at the wrong frame.
        *(("-f", request.demuxer) if request.demuxer else ()),
        *request.pipe_arguments,
        *input_arguments(request.length),
        *("-map", f"0:V:{request.stream}", "-map_metadata", "-1", "-map_chapters", "-1"),  # "V" skips cover art.
    ]


def decode_arguments(request: DecodeRequest, filter_name: str, lengths_fd: int) -> list[str]:
    """Return the arguments that write each selected frame once to standard output, as it is stored.

    The length of each frame is written to `lengths_fd`, and its description is logged under `filter_name`.
    """
    return [
        *("-noauto_conversion_filters", "-reinit_filter", "0"),
        *("-err_detect", "crccheck"),  # This verifies the checksums of the pictures, if the stream has any.
        *("-threads", str(request.threads or min(usable_cores() + 1, _MAX_DEFAULT_THREADS))),
        *(("-c:v", request.decoder) if request.decoder else ()),
        *(("-flags2", "showall") if request.show_all_frames else ()),
        *(("-apply_cropping", "codec") if request.crop else ()),
        *(() if request.card is None else ("-hwaccel", "cuda", "-hwaccel_device", str(request.card))),
        *(_dropping_arguments(request.route, request.seek) if request.route else ()),
        *stream_arguments(request, "verbose"),  # Only this level logs a return to the first pixel format.
        *("-vf", ",".join(_filters(request, filter_name))),
        *("-fps_mode", "passthrough", "-enc_time_base", "filter", "-noautoscale", "-pix_fmt", "+"),
        *("-c:v", "rawvideo", "-threads", "1", "-stats_mux_pre", f"pipe:{lengths_fd}", "-stats_mux_pre_fmt", "{size}"),
        *("-thread_queue_size", "2"),  # So many frames may wait for the socket. FFmpeg's default is 8.
        *("-flush_packets", "1", "-f", "rawvideo", "pipe:1"),
    ]


def _dropping_arguments(route: Route, seek: Seek | None) -> list[str]:
    """Return the arguments that drop the packets that a route leaves out.

    A seek may land before its keyframe. So variable 0 counts the packets from that keyframe on, starting at 1.
    """
    skipping = ["-skip_frame", "nokey"] if route.only_keyframes else []
    if not seek and route.keeps_from == 0:
        return skipping
    is_kept = member_of(route.kept, "ld(1)") + ("" if route.keeps_from is None else f"+gte(ld(1),{route.keeps_from})")
    counting = f"st(0,if(ld(0),ld(0)+1,eq(pts,{seek.pts})));st(1,ld(0)-1)" if seek else "st(1,n)"
    drops = f"{counting};if(lt(ld(1),0),1,not({is_kept}))".replace(",", r"\,")
    return [*skipping, "-bsf:v", f"noise=amount=0:drop={drops}"]


def _filters(request: DecodeRequest, filter_name: str) -> list[str]:
    """Return the filter chain that prepares, describes and selects the frames."""
    selection, seek, rate = request.selection, request.seek, request.rate
    filters = [f"sidedata=delete:{kind}" for kind in _VERBOSE_SIDE_DATA]
    if request.from_keyframe:
        filters.append("select='st(0,max(ld(0),key))'")
    if seek:
        filters.append(f"trim=start_pts={seek.pts}")
    if request.drops_codes:
        filters.append(DROP_CODES)
    if formats := request.substitute_formats:
        filters += ["scale=iw:ih:eval=frame:flags=bitexact+accurate_rnd", f"format={'|'.join(formats)}"]
    if request.deinterlace:
        filters += [f"setfield={request.field_order[0]}ff"] if request.field_order else []
        # The deinterlacer accepts only planar formats and a constant size. It halves the time base, which is undone.
        filters += ["scale=flags=bitexact+accurate_rnd", "bwdif=send_frame:deint=interlaced", "settb=2*intb"]
    if request.crop:
        filters += _crop_filters(request.crop, *request.filled_edges)
    if rate:
        filters += [f"settb={rate.denominator}/{rate.numerator}", "setpts=N"]
    else:
        filters.append(f"setpts={_rising_pts_expression()}")
    filters.append(f"showinfo@{filter_name}=checksum=0")  # It comes before the selection, so it logs every frame.
    if request.route:
        positions = request.route.positions_of(selection)
        stop, expression = positions[-1] + 1, member_of(positions, "n")
        filters.append(f"trim=end_frame={stop}")
    else:
        filters += [] if selection.stop is None else [f"trim=end_frame={selection.stop}"]
        expression = selection_expression(selection)
    if expression:
        leading = f"+lt(n,{request.leading_frames})" if request.leading_frames else ""
        filters.append(f"select='{expression}{leading}'")
    # The frames are numbered again at the end, so that no odd timestamp can make FFmpeg drop or repeat a frame.
    return [*filters, "settb=1", "setpts=N"]


def _rising_pts_expression() -> str:
    """Return an expression for `setpts` that makes the timestamps always rise.

    Where two streams were joined and the clock starts again, the timestamps continue, and the new offset is logged.
    A small jump backwards is not a join. It is jitter in timestamps that FFmpeg had to guess.

    Variable 0 holds the offset that is added to the clock, and variable 1 holds the duration of a frame.
    """
    is_join = "lt(PTS,PREV_INPTS)*(lte(PTS,STARTPTS)+gt(PREV_INPTS-PTS,max(0.5/TB,4*ld(1))))"
    return (
        f"'st(1,round(1/TB/if(gt(FR,0),FR,{DEFAULT_FPS})));"
        f"if({is_join},print(st(0,PREV_OUTPTS+ld(1)-PTS)+0{JOIN_MARK},32));"
        "if(N,max(PTS+ld(0),PREV_OUTPTS+1),PTS)'"
    )


def _crop_filters(crop: Crop, columns: int, rows: int) -> list[str]:
    """Return the filters that apply the container's crop.

    A frame must start on a chroma sample. So a few pixels may remain at the left and top, which `FrameFormat.hidden`
    counts. A resize reads past the visible edge and must not see them, so they are overwritten with the edge pixels.
    """
    left, top = f"floor({crop.left}/hsub)*hsub", f"floor({crop.top}/vsub)*vsub"
    filters = [f"crop=iw-{left}-{crop.right}:ih-{top}-{crop.bottom}:{left}:{top}:exact=1"]
    if columns or rows:
        filters.append(f"fillborders=left={columns}:top={rows}:mode=smear")
    return filters
