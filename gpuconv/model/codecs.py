"""The video codecs and containers that gpuconv writes."""

from typing import NamedTuple

_EIGHT_AND_TEN = ("i420", "i422", "i444", "i010", "i210", "i410")
_TWELVE = ("yuv420p12", "yuv422p12", "yuv444p12")


class Codec(NamedTuple):
    title: str
    arguments: str  # FFmpeg's
    formats: tuple[str, ...]
    crf: int | None = None  # about as good as H.264's 18
    most_crf: int = 63
    odd_sides: bool = False  # whether subsampled frames may have them
    least_side: int = 1
    aliases: tuple[str, ...] = ()
    lossless: str = ""  # the arguments for --crf 0, which to most encoders is not their best, and to one is "not given"
    deep: str = ""  # more arguments, for samples of more than 8 bits
    highest_rate: int = 10**6  # frames a second that the encoder can be told of; the frames keep their times anyway

    def encoder_arguments(self, crf: int | None, depth: int) -> list[str]:
        quality = "" if crf is None else f"-crf {crf}" if crf else self.lossless
        return f"-c:v {self.arguments} {quality} {self.deep if depth > 8 else ''}".split()


class Container(NamedTuple):
    title: str
    muxer: str
    codecs: tuple[str, ...]  # the default is the first that takes the format
    audio: tuple[str, ...]  # the audio codecs that are copied into it
    audio_arguments: str  # for the rest
    subtitles: tuple[str, ...]  # the codecs that are copied into it; other text is converted to the first
    holds_attachments: bool = False

    @property
    def is_mp4(self) -> bool:
        """Whether it is MP4 or QuickTime, which share their structure."""
        return self.muxer in ("mp4", "mov")


CODECS = {
    "h264": Codec(
        "H.264", "libx264", _EIGHT_AND_TEN, 18, 51, aliases=("h.264", "avc", "x264", "libx264"), lossless="-qp 0"
    ),
    "hevc": Codec(
        "HEVC",
        "libx265 -x265-params log-level=error",
        _EIGHT_AND_TEN + _TWELVE,
        20,
        51,
        aliases=("h265", "h.265", "x265", "libx265"),
        lossless="-x265-params log-level=error:lossless=1",
    ),
    "vp9": Codec(
        "VP9",
        "libvpx-vp9 -b:v 0 -row-mt 1 -cpu-used 4",
        (*_EIGHT_AND_TEN, *_TWELVE, "yuva420p"),
        22,
        odd_sides=True,
        aliases=("libvpx-vp9",),
        lossless="-lossless 1",
    ),
    "av1": Codec(
        "AV1",
        "libsvtav1",
        ("i420", "i010"),
        24,
        least_side=16,
        aliases=("libsvtav1",),
        lossless="-svtav1-params lossless=1",
        deep="-preset 7",  # at the default of 8, quality falls again below a rate factor of 10
        highest_rate=240,
    ),
    "prores": Codec("ProRes", "prores_ks", ("i210", "i410", "yuva444p10"), aliases=("prores_ks",)),
    "ffv1": Codec(
        "FFV1",
        "ffv1",
        (*_EIGHT_AND_TEN, *_TWELVE, "yuv420p16", "yuv422p16", "yuv444p16", "yuva420p", "yuva444p", "gray", "gray16"),
        odd_sides=True,
    ),
}

PICTURE_SUBTITLES = ("hdmv_pgs_subtitle", "dvd_subtitle", "dvb_subtitle")
_AAC, _PCM = "aac -b:a 192k", ("pcm_s16le", "pcm_s24le")
ENCODED = {
    "mp4": Container("MP4", "mp4", ("h264", "hevc", "av1", "vp9"), ("aac", "mp3"), _AAC, ("mov_text",)),
    "mov": Container(
        "QuickTime",
        "mov",
        ("h264", "hevc", "prores"),
        ("aac", "mp3", "alac", "pcm_s16be", *_PCM),
        _AAC,
        ("mov_text",),
    ),
    "mkv": Container(
        "Matroska",
        "matroska",
        tuple(CODECS),
        ("aac", "mp3", "opus", "vorbis", "flac", "ac3", "eac3", *_PCM),
        _AAC,
        ("subrip", "ass", "webvtt", *PICTURE_SUBTITLES),
        holds_attachments=True,
    ),
    "webm": Container("WebM", "webm", ("vp9", "av1"), ("opus", "vorbis"), "libopus -b:a 160k", ("webvtt",)),
}
CONTAINERS = (*ENCODED, "y4m")
