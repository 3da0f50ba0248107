"""The bundled FFmpeg, for making clips and as a second opinion."""

import subprocess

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
