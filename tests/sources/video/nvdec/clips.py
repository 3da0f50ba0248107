"""Makes small videos whose frames and chroma planes all differ, and compares the two decoders on them."""

import gpuconv
from tests.support.ffmpeg import ffmpeg

FRAMES = 30
H264 = ("-c:v", "libx264", "-preset", "veryfast", "-g", 12, "-bf", 2)
HEVC = ("-c:v", "libx265", "-preset", "ultrafast", "-x265-params", "log-level=none:keyint=12")
VP9 = ("-c:v", "libvpx-vp9", "-deadline", "realtime", "-cpu-used", 8)
AV1 = ("-c:v", "libaom-av1", "-usage", "realtime", "-cpu-used", 8)
DEEP = ("-pix_fmt", "yuv420p10le")


def make_clip(path, *coding, size="96x72", frames=FRAMES):
    picture = f"testsrc2=s=96x72:r=30,noise=alls=20:allf=t,scale={size}"
    ffmpeg("-f", "lavfi", "-i", picture, "-frames:v", frames, *(coding or H264), path)
    return path


def frames_of(path, **options):
    """Return every frame with its index and time, and the notes about NVDEC."""
    with gpuconv.read(path, **{"format": "yuv444p16"} | options) as reader:
        frames = [(frame.index, frame.time, frame.data.tobytes()) for frame in reader]
    return frames, [note for note in reader.notes if "NVDEC" in note]


def note_on(path, **options):
    """Assert that both decoders give the same frames, and return the note on NVDEC, if there is one."""
    frames, notes = frames_of(path, decoder="nvdec", **options)
    assert frames and frames == frames_of(path, **options)[0]
    assert len(notes) <= 1
    return "".join(notes)
