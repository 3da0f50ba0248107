"""Makes the files in this folder: python samples/make_samples.py"""

import subprocess
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.float64]  # (height, width, 3), RGB in 0..1
Plane = NDArray[np.uint8]

BT601, BT709 = (0.299, 0.114), (0.2126, 0.0722)


def planes(rgb: Image, luma_weights: tuple[float, float]) -> tuple[Plane, Plane, Plane]:
    """Return limited-range 4:2:0 planes with chroma sited left, as gpuconv guesses for an untagged file."""
    kr, kb = luma_weights
    red, green, blue = np.moveaxis(rgb, 2, 0)
    luma = kr * red + (1 - kr - kb) * green + kb * blue

    def subsampled(full: Image) -> Plane:
        padded = np.pad(full, ((0, len(full) % 2), (1, 1)), mode="edge")
        across = (padded[:, :-2] + 2 * padded[:, 1:-1] + padded[:, 2:])[:, ::2] / 4
        return np.rint(128 + 112 * (across[::2] + across[1::2])).astype(np.uint8)

    cb, cr = (blue - luma) / (2 - 2 * kb), (red - luma) / (2 - 2 * kr)
    return np.rint(16 + 219 * luma).astype(np.uint8), subsampled(cb), subsampled(cr)


def i420(rgb: Image, luma_weights: tuple[float, float] = BT601) -> bytes:
    return b"".join(plane.tobytes() for plane in planes(rgb, luma_weights))


def nv12(rgb: Image) -> bytes:
    y, u, v = planes(rgb, BT601)
    return y.tobytes() + np.dstack([u, v]).tobytes()


def bars(width: int, height: int) -> Image:
    """Return vertical bars of white, yellow, cyan, green, magenta, red, blue and black."""
    colours = np.array([(1, 1, 1), (1, 1, 0), (0, 1, 1), (0, 1, 0), (1, 0, 1), (1, 0, 0), (0, 0, 1), (0, 0, 0)], float)
    return np.tile(colours[np.arange(width) * 8 // width], (height, 1, 1))


def gradients(width: int, height: int) -> Image:
    down, across = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    return np.dstack([across, down, 1 - (across + down) / 2])


def zone_plate(side: int) -> Image:
    """Return rings that reach the finest possible detail at the edges. Aliasing shows as extra rings."""
    y, x = np.mgrid[:side, :side] - (side - 1) / 2
    return np.dstack([0.5 + 0.5 * np.cos(np.pi * (x * x + y * y) / side)] * 3)


def motion(width: int, height: int, phase: float) -> Image:
    """Return one frame of a ball that circles over gradients, above colour bars."""
    picture = gradients(width, height)
    picture[-height // 5 :] = bars(width, height)[-height // 5 :]
    y, x = np.mgrid[:height, :width]
    angle = 2 * np.pi * phase
    distance = np.hypot(x - width * (0.5 + 0.35 * np.cos(angle)), y - height * (0.4 + 0.22 * np.sin(angle)))
    coverage = np.clip(height / 9 - distance, 0, 1)[..., None]
    return picture * (1 - coverage) + coverage


def balloons(width: int, height: int) -> Image:
    """Return shaded balls of strong colours on a sky. They show both wrong colours and wrong positions."""
    y, x = np.mgrid[:height, :width] / height
    picture = np.dstack([0.25 + 0.6 * y, 0.5 + 0.4 * y, 0.95 + 0 * y])
    balls = {
        (0.3, 0.38, 0.26): (0.95, 0.1, 0.1),
        (0.72, 0.62, 0.24): (1, 0.85, 0.05),
        (1.12, 0.33, 0.22): (0.1, 0.7, 0.2),
        (1.48, 0.6, 0.23): (0.15, 0.15, 0.9),
    }
    for (across, down, radius), colour in balls.items():
        coverage = np.clip((radius - np.hypot(x - across, y - down)) * height, 0, 1)[..., None]
        light = np.hypot(x - across + radius / 3, y - down + radius / 3)[..., None] / radius
        shaded = np.array(colour) * (1 - 0.35 * light**2) + np.exp(-30 * light**2)
        picture = picture * (1 - coverage) + np.clip(shaded, 0, 1) * coverage
    return picture


def faulty_kernel(frame: bytes, width: int, height: int) -> bytes:
    """Convert I420 to float RGBA, with the mistakes of a kernel that was posted on a Jetson forum."""
    data = np.frombuffer(frame + bytes(width), np.uint8).astype(np.float32)
    row, column = np.mgrid[:height, :width]
    chroma = width * height + row * width // 4 + column // 2
    y, u, v = data[row * width + column], data[chroma] - 128, data[chroma + width * height // 4] - 128
    rgba = [y + 1.140 * v, y - 0.395 * u - 0.581 * v, y + 2.3032 * u, np.ones_like(y)]
    return np.dstack(rgba).astype("<f4").tobytes()


def raw_samples() -> dict[str, bytes]:
    camera = i420(balloons(192, 108))
    return {
        "balloons_192x108.i420": camera,
        "balloons_by_faulty_kernel.rgba": faulty_kernel(camera, 192, 108),
        "bars_256x144.nv12": nv12(bars(256, 144)),
        "gradients_255x143.i420": i420(gradients(255, 143)),
        "zone_plate_192x192.i420": i420(zone_plate(192)),
    }


def main() -> None:
    folder = Path(__file__).parent
    for name, data in raw_samples().items():
        (folder / name).write_bytes(data)
    tags = "setparams=range=tv:colorspace=bt709:color_primaries=bt709:color_trc=bt709:chroma_location=left"
    subprocess.run(
        [
            *(imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-v", "error", "-f", "rawvideo", "-s", "960x540", "-r", "24"),
            *("-i", "-", "-vf", tags, "-crf", "24", "-bitexact", folder / "motion.mp4"),
        ],
        input=b"".join(i420(motion(960, 540, frame / 48), BT709) for frame in range(48)),
        check=True,
    )


if __name__ == "__main__":
    main()
