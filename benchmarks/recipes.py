"""Measures how far the MNN recipe of docs/recipes.md is from MNN's own `ImageProcess`.

Usage: python -m benchmarks.recipes. It needs MNN, which the extra `bench` installs.
"""

from itertools import product

import MNN
import numpy as np

import gpuconv
from benchmarks.common import Table
from benchmarks.pictures import HELD_OUT, pictures
from gpuconv.model.colour import MATRICES, RANGES

SIZE, FACE = (640, 480), (112, 112)
WARP = np.array([[2, 0.3, 150], [-0.3, 2, 120]])  # It maps the output to the input.
RECIPE = {"in_range": "full", "in_matrix": "bt601", "filter": "nearest"}


def by_mnn(frame: np.ndarray, filter: object, warp: np.ndarray = WARP, size: tuple[int, int] = FACE) -> np.ndarray:
    """Warp an NV21 frame to float RGB from 0 to 255, with MNN's default border."""
    formats = {"sourceFormat": MNN.CV_ImageFormat_YUV_NV21, "destFormat": MNN.CV_ImageFormat_RGB}
    process, matrix = MNN.CVImageProcess({**formats, "filterType": filter}), MNN.CVMatrix()
    matrix.write([*map(float, warp.ravel()), 0.0, 0.0, 1.0])
    process.setMatrix(matrix)
    shape = (1, size[1], size[0], 3)
    tensor = MNN.Tensor(shape, MNN.Halide_Type_Float, np.zeros(shape, np.float32), MNN.Tensor_DimensionType_Tensorflow)
    process.convert(frame.ctypes.data, *SIZE, 0, tensor)
    return np.array(tensor.getData(), np.float32).reshape(shape[1:])


def by_gpuconv(frames: np.ndarray, **options: str) -> np.ndarray:
    warp = {"warp": WARP, "warp_inverse": True, "warp_size": FACE, "border": "clamp"}
    return gpuconv.Converter(in_format="nv21", in_size=SIZE, white=255, device="cpu", **warp, **options)(frames)


def mnn_colours(frame: np.ndarray) -> np.ndarray:
    """Return what MNN's matrix, as the manual gives it, makes of a whole frame."""
    rows = frame.reshape(-1, SIZE[0]).astype(int)
    y, (v, u) = rows[: SIZE[1]], (rows[SIZE[1] :, n::2].repeat(2, 0).repeat(2, 1) - 128 for n in (0, 1))
    return np.clip(np.dstack([64 * y + 73 * v, 64 * y - 25 * u - 37 * v, 64 * y + 130 * u]) >> 6, 0, 255)


def apart(first: np.ndarray, second: np.ndarray) -> str:
    errors = np.abs(first - second)
    return f"mean {errors.mean():.2f}, 99% within {np.quantile(errors, 0.99):.0f}, at most {errors.max():.0f}"


def main() -> None:
    def as_nv21(rgb: np.ndarray) -> np.ndarray:
        camera = {"format": "nv21", "out_range": "full", "out_matrix": "bt601", "resize": SIZE, "fit": "cover"}
        return gpuconv.Converter(in_format="rgb", in_size=rgb.shape[1::-1], device="cpu", **camera)(rgb)

    frames = np.array([as_nv21(rgb) for rgb in pictures(HELD_OUT).values()])
    theirs = np.array([by_mnn(frame, MNN.CV_Filter_NEAREST) for frame in frames])
    bilinear = np.array([by_mnn(frame, MNN.CV_Filter_BILINEAL) for frame in frames])
    table = Table(f"Differences from MNN {MNN.version()} in 8-bit steps, on {len(frames)} real frames")
    table.row("MNN's bilinear filter, from its nearest", apart(bilinear, theirs))
    for filter in ("nearest", "bilinear"):
        ours = by_gpuconv(frames, **RECIPE | {"filter": filter})
        table.row(f"The recipe, with `--filter {filter}`", apart(ours, theirs))
    choices = [dict(zip(RECIPE, values, strict=True)) for values in product(RANGES, MATRICES, ("nearest", "bilinear"))]
    for choice in sorted(choices, key=lambda choice: np.abs(by_gpuconv(frames, **choice) - theirs).mean())[:3]:
        title = f"One of the three nearest choices: {' '.join(choice.values())}"
        table.row(title, apart(by_gpuconv(frames, **choice), theirs))

    # Without a warp, only the matrices differ.
    plain = gpuconv.Converter(in_format="nv21", in_size=SIZE, in_range="full", chroma_filter="nearest", white=255)
    unwarped = np.array([by_mnn(frame, MNN.CV_Filter_NEAREST, np.eye(3)[:2], SIZE) for frame in frames])
    table.row("With no warp", apart(plain(frames), unwarped))
    table.row("With no warp, by the manual's formula for MNN", apart(np.array([*map(mnn_colours, frames)]), unwarped))


if __name__ == "__main__":
    main()
