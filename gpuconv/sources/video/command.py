"""What FFmpeg is asked for, as its arguments."""

from dataclasses import dataclass
from fractions import Fraction

from gpuconv.filetypes.demuxers import input_arguments, seek_arguments
from gpuconv.filetypes.streams import Crop
from gpuconv.model.selection import MIN_SLACK, ROUNDING_TIME_BASE, Selection
from gpuconv.model.timing import DEFAULT_FPS
from gpuconv.system.host import usable_cores

# Each decoding thread holds frames of its own, some 10 MB at 1080p.
MOST_DEFAULT_THREADS = 8
# Side data that is of no use here, and takes kilobytes of the log for each frame: HDR10+, makers' own SEI and
# Dolby Vision. FFmpeg 7 has no name for the last.
_VERBOSE_SIDE_DATA = (17, 20, 24)
# An expression can log only a bare number, so this fraction marks it.
JOIN_MARK = ".015625"


@dataclass(frozen=True)
class Seek:
    """Where to join the stream: at a keyframe."""

    index: int
    pts: int
    seconds: Fraction  # on the file's clock; the demuxer goes to the last keyframe by then
    origin: int  # the pts of frame 0


@dataclass(frozen=True)
class Request:
    length: int | None = None  # how many bytes of the file are read
    stream: int = 0
    selection: Selection = Selection()
    threads: int | None = None
    demuxer: str | None = None
    decoder: str | None = None
    formats: tuple[str, ...] = ()  # of which FFmpeg picks the one that loses least, in place of the decoder's
    deinterlace: bool = False
    field_order: str | None = None
    rate: Fraction | None = None  # in place of the stream's own
    crop: Crop | None = None  # the container's, where FFmpeg's own way of applying it would be inexact
    smeared: tuple[int, int] = (0, 0)  # the columns and rows that `crop` leaves in front, and that repeat the next
    shows_all: bool = False  # even frames that lack their references
    from_keyframe: bool = False  # whether the frames before the first keyframe are dropped, and not counted
    seek: Seek | None = None
    card: int | None = None  # the GPU whose NVDEC decodes; None for software
    leading: int = 0  # so many frames at the start of the run are delivered even if they are not selected

    @property
    def start(self) -> int:
        """The index of the first frame that is decoded."""
        return self.seek.index if self.seek else 0

    @property
    def is_filtered(self) -> bool:
        """Whether every frame is brought to the first one's pixel format."""
        return bool(self.formats or self.deinterlace)


def stream_arguments(request: Request, log_level: str) -> list[str]:
    """Open the file, and choose its stream. A capital V passes over cover art."""
    return [
        *("-loglevel", f"repeat+level+{log_level}"),
        "-copyts",  # or FFmpeg closes gaps in a transport stream, and at the wrong frame
        *(("-f", request.demuxer) if request.demuxer else ()),
        *input_arguments(request.length),
        *("-map", f"0:V:{request.stream}", "-map_metadata", "-1", "-map_chapters", "-1"),
    ]


def decode_arguments(request: Request, log_name: str, sizes_fd: int) -> list[str]:
    """Deliver each selected frame once, as it is stored, with its length on `sizes_fd`."""
    return [
        *("-noauto_conversion_filters", "-reinit_filter", "0"),
        *("-err_detect", "crccheck"),  # of the pictures, where a stream has checksums for them
        *("-threads", str(request.threads or min(usable_cores() + 1, MOST_DEFAULT_THREADS))),
        *(("-c:v", request.decoder) if request.decoder else ()),
        *(("-flags2", "showall") if request.shows_all else ()),
        *(("-apply_cropping", "codec") if request.crop else ()),
        *(() if request.card is None else ("-hwaccel", "cuda", "-hwaccel_device", str(request.card))),
        *(seek_arguments(request.seek.seconds) if request.seek else ()),
        *stream_arguments(request, "verbose"),  # only that tells of a return to the first pixel format
        *("-vf", ",".join(_filters(request, log_name))),
        *("-fps_mode", "passthrough", "-enc_time_base", "filter", "-noautoscale", "-pix_fmt", "+"),
        *("-c:v", "rawvideo", "-threads", "1", "-stats_mux_pre", f"pipe:{sizes_fd}", "-stats_mux_pre_fmt", "{size}"),
        *("-thread_queue_size", "2"),  # frames that wait for the socket; by default 8
        *("-flush_packets", "1", "-f", "rawvideo", "pipe:1"),
    ]


def _onward_times() -> str:
    """For `setpts`, so that times only rise. Variable 0 is what is added to the clock, and 1 a frame's duration.

    Where a joined stream's clock starts again, times carry on, and the log is told what is now added. A small step back
    is no join, but a wobble in times that FFmpeg had to guess.
    """
    joined = "lt(PTS,PREV_INPTS)*(lte(PTS,STARTPTS)+gt(PREV_INPTS-PTS,max(0.5/TB,4*ld(1))))"
    return (
        f"'st(1,round(1/TB/if(gt(FR,0),FR,{DEFAULT_FPS})));"
        f"if({joined},print(st(0,PREV_OUTPTS+ld(1)-PTS)+0{JOIN_MARK},32));"
        "if(N,max(PTS+ld(0),PREV_OUTPTS+1),PTS)'"
    )


def _filters(request: Request, log_name: str) -> list[str]:
    selection, seek, rate = request.selection, request.seek, request.rate
    filters = [f"sidedata=delete:{kind}" for kind in _VERBOSE_SIDE_DATA]
    if request.from_keyframe:
        filters.append("select='st(0,max(ld(0),key))'")
    if seek:
        filters.append(f"trim=start_pts={seek.pts}")
    if request.formats:
        filters += ["scale=iw:ih:eval=frame:flags=bitexact+accurate_rnd", f"format={'|'.join(request.formats)}"]
    if request.deinterlace:
        filters += [f"setfield={request.field_order[0]}ff"] if request.field_order else []
        # The deinterlacer takes one size and planar formats only, and halves the tick.
        filters += ["scale=flags=bitexact+accurate_rnd", "bwdif=send_frame:deint=interlaced", "settb=2*intb"]
    if request.crop:
        filters += _cropping(request.crop, *request.smeared)
    if rate:
        filters += [f"settb={rate.denominator}/{rate.numerator}", "setpts=N"]
    else:
        filters.append(f"setpts={_onward_times()}")
    filters.append(f"showinfo@{log_name}=checksum=0")  # ahead of the selection, so that it counts every frame
    if selection.stop is not None:
        filters.append(f"trim=end_frame={selection.stop - request.start}")
    if conditions := _conditions(selection, seek):
        leading = f"+lt(n,{request.leading})" if request.leading else ""
        filters.append(f"select='{conditions}{leading}'")
    return [*filters, "settb=1", "setpts=N"]  # so that no timestamp, however odd, drops or repeats a frame


def _cropping(crop: Crop, columns: int, rows: int) -> list[str]:
    """A frame must start where a chroma sample does. So a few pixels may stay, which `Picture.hidden` counts."""
    left, top = f"floor({crop.left}/hsub)*hsub", f"floor({crop.top}/vsub)*vsub"
    filters = [f"crop=iw-{left}-{crop.right}:ih-{top}-{crop.bottom}:{left}:{top}:exact=1"]
    if columns or rows:  # a resize reads past the picture's edge, and must not find what the crop hides
        filters.append(f"fillborders=left={columns}:top={rows}:mode=smear")
    return filters


def _conditions(selection: Selection, seek: Seek | None) -> str:
    """`Chooser.take`, in the same double-precision arithmetic. Variable 0 is the ticks served, and 1 the first."""
    index = f"(n+{seek.index if seek else 0})"
    slack = f"(if(lte(TB,{ROUNDING_TIME_BASE}),TB/2)+{MIN_SLACK!r})"
    seconds = f"((pts-({seek.origin if seek else 'start_pts'}))*TB+{slack})"
    conditions = []
    if first := max(selection.start, selection.floor):
        conditions.append(f"gte({index},{first})")
    if selection.step > 1:
        conditions.append(f"not(mod({index}-{selection.start},{selection.step}))")
    if selection.begin:
        conditions.append(f"gte({seconds},{float(selection.begin)!r})")
    if selection.end:
        conditions.append(f"lt({seconds},{float(selection.end)!r})")
    if selection.count:
        place, total = f"({index}-{selection.start})/{selection.step}", len(selection.candidates)
        before, after = (f"floor((2*({place}+{i})*{selection.count}+{total - 1})/{2 * total})" for i in (0, 1))
        conditions.append(f"gt({after},{before})")
    if selection.fps:
        first_tick = repr(float(selection.begin) if selection.fps_origin is None else selection.fps_origin)
        if selection.fps_origin is None and selection.start:
            first_tick = f"if(ld(0),ld(1),st(1,{seconds}-2*{slack}))"
        ticks = f"floor(({seconds}-({first_tick}))*{float(selection.fps)!r})+1"
        conditions.append(f"if(gt(st(2,{ticks}),ld(0)),st(0,ld(2)))")
    # Each is tried only if those before it hold.
    return "".join(f"if({condition}," for condition in conditions) + "1" * bool(conditions) + ")" * len(conditions)
