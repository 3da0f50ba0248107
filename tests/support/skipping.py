"""Makes gpuconv treat a tiny clip as it would treat a long video, where skipping packets pays."""

import warnings
import zlib
from dataclasses import replace

import gpuconv
from gpuconv.sources.video.decoder import Decoder
from gpuconv.sources.video.sparse import routes
from gpuconv.sources.video.sparse.shortcuts import Shortcuts
from tests.support.ffmpeg import ffmpeg


def always_skip(monkeypatch, *, by):
    """Make listing free. `by` is "seeking" or "jumping", and says how the gaps between GOPs are crossed."""
    for cost in ("START_COST", "PACKET_COST", "BYTE_COST"):
        monkeypatch.setattr(routes, cost, 0)
    monkeypatch.setattr(routes, "FRAMES_PER_START", {"seeking": 0, "jumping": 10**9}[by])


def never_skip(monkeypatch):
    """Make every run decode all the packets, with no list of them."""
    monkeypatch.setattr(Shortcuts, "start", lambda self, _: self._clip.start())
    monkeypatch.setattr(Shortcuts, "list_packets", lambda *_: None)


def miss_every_seek(monkeypatch, seconds):
    aim = routes.Planner._seek
    monkeypatch.setattr(routes.Planner, "_seek", lambda self: aim(self) and replace(aim(self), seconds=seconds))


def watch_runs(monkeypatch):
    """Return a list that collects each run of the decoder."""
    decoders, start = [], Decoder.start
    monkeypatch.setattr(Decoder, "start", lambda self, file: (decoders.append(self), start(self, file)))
    return decoders


def frames_of(path, **options):
    """Return the index, the time and a checksum of every selected frame."""
    with warnings.catch_warnings(action="ignore"):
        return [(frame.index, frame.time, zlib.crc32(frame.data)) for frame in gpuconv.read(path, **options)]


def moving_clip(path, *arguments, frames=60):
    """Every pixel of this clip depends on its reference pictures, so a packet that is wrongly dropped shows."""
    source = "testsrc2=s=96x64:r=30,scroll=h=0.02:v=0.03"
    ffmpeg("-f", "lavfi", "-i", source, "-frames:v", frames, "-threads", 1, *arguments, path)
    return path
