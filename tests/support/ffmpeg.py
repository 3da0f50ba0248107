"""The bundled FFmpeg, for making clips and as a second opinion."""

import re
import subprocess
from fractions import Fraction

import imageio_ffmpeg
import numpy as np


def ffmpeg(*arguments, stdin=b""):
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-v", "error", *map(str, arguments)]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout


def numbered_clip(path, *arguments, frames=12, size=(64, 48), rate=10, first=0):
    """Losslessly encoded unless `arguments` say otherwise. Frame n is a flat grey, which `number_of` reads back."""
    width, height = size
    planes = np.full((frames, width * height * 3 // 2), 128, np.uint8)
    planes[:, : width * height] = 20 + 8 * ((first + np.arange(frames)[:, None]) % 25)
    ffmpeg(
        "-f",
        "rawvideo",
        "-s",
        f"{width}x{height}",
        "-r",
        rate,
        "-i",
        "-",
        *(arguments or ("-qp", 0)),
        f"file:{path}",
        stdin=planes.tobytes(),
    )
    return path


def number_of(pixels):
    return round((float(np.mean(pixels)) * 219 / 255 + 16 - 20) / 8)


B_FRAMES = ("-crf", 10, "-bf", 3, "-x264-params", "b-adapt=0:scenecut=0", "-g", 6)


def counting_clip(path, *arguments, frames=60, rate=30):
    """Each 64x48 frame shows its own number in twelve blocks, which `count_in` reads back however it was coded."""
    bits = np.arange(frames)[:, None] >> np.arange(12) & 1
    luma = np.kron(40 + 160 * bits.reshape(-1, 3, 4), np.ones((16, 16))).reshape(frames, -1)
    planes = np.hstack([luma, np.full((frames, 64 * 24), 128)]).astype(np.uint8)
    ffmpeg("-f", "rawvideo", "-s", "64x48", "-r", rate, "-i", "-", *arguments, f"file:{path}", stdin=planes.tobytes())
    return path


def count_in(pixels):
    return int((np.atleast_3d(pixels)[8::16, 8::16, 0].ravel() > 128) @ (1 << np.arange(12)))


def timestamps(path):
    """In seconds from the first frame, as FFmpeg decodes them."""
    lines = ffmpeg(
        "-i", path, "-map", "0:V:0", "-fps_mode", "passthrough", "-enc_time_base", "demux", "-f", "framecrc", "-"
    )
    tick = Fraction(re.search(rb"#tb 0: (\S+)", lines)[1].decode())
    found = [int(pts) for pts in re.findall(rb"^0, +-?\d+, +(-?\d+),", lines, re.MULTILINE)]
    return [float((pts - found[0]) * tick) for pts in found]


def description(path):
    """What FFmpeg says of a file."""
    return subprocess.run(
        [imageio_ffmpeg.get_ffmpeg_exe(), "-i", f"file:{path}"], capture_output=True, text=True
    ).stderr


def beeping_clip(path, *arguments):
    """Three seconds, with a beep that starts as frame 51 does."""
    beep = ("-f", "lavfi", "-i", r"aevalsrc=between(t\,1.7\,1.8)*0.8*sin(2*PI*1000*t):d=3:s=44100")
    return counting_clip(path, *beep, *arguments, frames=90)


def beep_in(path):
    """When it starts and when the sound ends, in seconds after the first picture."""
    first = ffmpeg("-copyts", "-i", path, "-an", "-frames:v", 1, "-enc_time_base", "1/1000", "-f", "framecrc", "-")
    shown = int(first.splitlines()[-1].split(b",")[2]) / 1000
    placing = ("-af", "aresample=8000:async=1:first_pts=0", "-ac", 1, "-f", "f32le", "-")
    samples = np.frombuffer(ffmpeg("-copyts", "-i", path, *placing), np.float32)
    return np.argmax(np.abs(samples) > 0.3) / 8000 - shown, len(samples) / 8000 - shown
