"""The video codecs and containers that gpuconv writes."""

from typing import NamedTuple

_EIGHT_AND_TEN = ("i420", "i422", "i444", "i010", "i210", "i410")
_TWELVE = ("yuv420p12", "yuv422p12", "yuv444p12")


class Codec(NamedTuple):
    """A video codec, and the FFmpeg arguments that encode it."""

    title: str
    arguments: str  # the encoder's name, and the arguments that it always gets
    formats: tuple[str, ...]  # the pixel formats that it takes
    default_crf: int | None = None  # gives about the quality of H.264 at 18; None if it has no rate factor
    max_crf: int = 63
    odd_sides: bool = False  # whether a subsampled frame may have an odd width or height
    min_side: int = 1
    aliases: tuple[str, ...] = ()  # other names that --codec accepts
    # The arguments for --crf 0. Most encoders are not lossless at `-crf 0`, and one takes it to mean "not given".
    lossless: str = ""
    deep: str = ""  # more arguments, for samples of more than 8 bits
    # The highest frame rate that the encoder accepts. Frames keep their own times even above it.
    highest_rate: int = 10**6

    def encoder_arguments(self, crf: int | None, depth: int) -> list[str]:
        quality = "" if crf is None else f"-crf {crf}" if crf else self.lossless
        return f"-c:v {self.arguments} {quality} {self.deep if depth > 8 else ''}".split()


class Container(NamedTuple):
    """A container for encoded video, and the tracks that it can hold."""

    title: str
    muxer: str  # FFmpeg's name for it
    codecs: tuple[str, ...]  # the default is the first that takes the pixel format
    audio: tuple[str, ...]  # the audio codecs that can be copied into it
    audio_arguments: str  # the encoder for all other audio
    subtitles: tuple[str, ...]  # the codecs that can be copied into it; other text is converted to the first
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
        min_side=16,
        aliases=("libsvtav1",),
        lossless="-svtav1-params lossless=1",
        deep="-preset 7",  # With the default preset of 8, rate factors below 10 make the quality worse.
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
CONTAINERS = {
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
