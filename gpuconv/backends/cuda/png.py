"""Encodes PNG on a GPU. It runs the kernels of kernels/cuda/png*, and has their first-use check."""

from typing import Any

import numpy as np

from gpuconv.backends import abi
from gpuconv.backends.cuda.gpu import Gpu
from gpuconv.backends.cuda.launches import Kernels
from gpuconv.backends.cuda.program import opaque_type
from gpuconv.backends.cuda.source import NVRTC_OPTIONS, joined_source
from gpuconv.backends.cuda.tiles import covering
from gpuconv.backends.png import Scanlines, chunks_of_runs, fill_in_crcs
from gpuconv.errors import DeviceError
from gpuconv.model.buffers import Bytes
from gpuconv.planning.spec import aligned

THREADS = 256  # in each block
TILE_BYTES = 32 * THREADS  # the bytes of filtered rows that one block takes
# These are the sizes of three structs in png.cuh, which checks them.
TILE_SIZE, BAND_SIZE, SHARED_SIZE = 11_296, 4_228, 18_448
# The code of a byte takes at most 14 bits. A band needs fewer than this many bytes more, for its header, its end, and
# the length, type and CRC of its chunk.
_BAND_OVERHEAD = 320

# These are the kernels in the order that they run, each with the unit of work that one of its blocks takes.
KERNELS = {
    "filter_rows": "tile",
    "copy_sample": "sample",
    "find_tokens": "tile",
    "count_symbols": "tile",
    "build_code": "band",
    "measure_tiles": "tile",
    "place_chunks": "band",
    "write_tokens": "tile",
}
LAUNCH = abi.struct(
    **dict.fromkeys(("pixels", "tiles", "bands", "samples", "chunks", "sizes"), "u8"),
    **dict.fromkeys(("row_bytes", "pixel_bytes", "swap", "height", "band_rows", "frame_bands", "band_tiles"), "u4"),
    **dict.fromkeys(("first_sample_row", "sample_row_stride", "sample_rows", "capacity"), "u4"),
)


def png_source() -> str:
    """Return the whole source of the PNG kernels."""
    defines = {"THREADS": f"{THREADS}u", "TILE_SIZE": TILE_SIZE, "BAND_SIZE": BAND_SIZE, "SHARED_SIZE": SHARED_SIZE}
    names = ("common/deflate.h", "cuda/png.cuh", "cuda/png_filter.cu", "cuda/png_code.cu", "cuda/png_write.cu")
    return joined_source(defines, names)


class PngEncoder:
    """Encodes up to `frames` pictures at a time as IDAT chunks. Create it and use it inside `gpu.current()`.

    Call `encode` and `download_samples`, and wait for the stream. `samples` then shows which frames are best deflated
    as runs, and `download_chunks` fetches those.
    """

    def __init__(self, gpu: Gpu, kernels: Kernels, scanlines: Scanlines, frames: int) -> None:
        self._gpu, self._kernels = gpu, kernels
        line_bytes, rows = scanlines.line_bytes, scanlines.sample_rows
        bands = covering(scanlines.height, scanlines.band_rows)
        tiles = covering(scanlines.band_rows * line_bytes, TILE_BYTES)
        assert tiles <= THREADS
        self._grids = {"tile": (tiles, bands), "band": (1, bands), "sample": (covering(line_bytes, THREADS), len(rows))}
        self._capacity = aligned(scanlines.height * line_bytes * 14 // 8 + bands * _BAND_OVERHEAD)

        self.samples = gpu.pinned(frames, len(rows) * line_bytes)
        self._sizes = gpu.pinned(frames, 4).view(np.uint32)[:, 0]
        frame_bytes = {
            "tiles": bands * tiles * TILE_SIZE,
            "bands": bands * BAND_SIZE,
            "samples": self.samples.shape[1],
            "chunks": self._capacity,
            "sizes": self._sizes.itemsize,
        }
        self._memory = {name: gpu.allocate(frames * size) for name, size in frame_bytes.items()}
        members = {name: memory.ptr for name, memory in self._memory.items()} | {
            "row_bytes": line_bytes - 1,
            "pixel_bytes": scanlines.pixel_bytes,
            "swap": scanlines.sample_bytes - 1,
            "height": scanlines.height,
            "band_rows": scanlines.band_rows,
            "frame_bands": bands,
            "band_tiles": tiles,
            "first_sample_row": rows.start,
            "sample_row_stride": rows.step,
            "sample_rows": len(rows),
            "capacity": self._capacity // 4,
        }
        self._argument = np.zeros(1, LAUNCH)
        self._argument[list(members)] = tuple(members.values())

    def encode(self, pixels: int, frames: int) -> None:
        """Queue the kernels on the current stream. `pixels` is the address of the packed frames, a multiple of 4."""
        self._argument["pixels"] = pixels
        argument = self._argument.view(opaque_type(LAUNCH))
        for name, unit in KERNELS.items():
            shared_bytes = 0 if unit == "sample" else SHARED_SIZE
            self._kernels[name]((*self._grids[unit], frames), (THREADS,), (argument,), shared_mem=shared_bytes)

    def download_samples(self, frames: int, stream: Any) -> None:
        """Queue the download of each frame's sample, and of the size of its chunks."""
        self._gpu.download(self._memory["samples"].ptr, self.samples[:frames], stream)
        self._gpu.download(self._memory["sizes"].ptr, self._sizes[:frames], stream)

    def download_chunks(self, frame: int, buffer: Bytes, stream: Any) -> memoryview:
        """Queue the download of a frame's chunks, which lack their CRCs. They go into `buffer` if they fit."""
        size = int(self._sizes[frame])
        chunks = buffer[:size] if size <= len(buffer) else np.empty(size, np.uint8)  # Noise grows when it is deflated.
        self._gpu.download(self._memory["chunks"].ptr + frame * self._capacity, chunks, stream)
        return chunks.data


def compile_png_kernels(gpu: Gpu) -> Kernels:
    """Compile the kernels, and check that they give the CPU's bytes before they touch a user's frame."""
    kernels = gpu.compile(png_source(), NVRTC_OPTIONS, tuple(KERNELS))
    # The first band has enough symbols to be sampled, and the second does not.
    scanlines = Scanlines(width=151, height=30, pixel_bytes=6, sample_bytes=2, band_bytes=24_000)
    random = np.random.default_rng(0)
    pixels = random.geometric(0.2, (scanlines.height, scanlines.line_bytes - 1)).astype(np.uint8)
    pixels[8:11], pixels[20:, 300:341] = 7, 9  # These give long runs and short runs.
    image = scanlines.image(pixels.reshape(-1))

    encoder, stream = PngEncoder(gpu, kernels, scanlines, 1), gpu.stream()
    on_card = gpu.copy_of(pixels)
    with gpu.queueing_on(stream):
        encoder.encode(on_card.ptr, 1)
    encoder.download_samples(1, stream)
    stream.synchronize()
    chunks = encoder.download_chunks(0, np.empty(0, np.uint8), stream)
    stream.synchronize()
    expected = b"".join(chunks_of_runs(scanlines, image))
    try:
        fill_in_crcs(chunks)
    except ValueError:  # A chunk has a wrong length.
        chunks = memoryview(b"")
    if chunks != expected or encoder.samples.tobytes() != scanlines.sample(image).tobytes():
        raise DeviceError(
            f"The PNG kernels failed their first-use check on {gpu.card.name}: their bytes differ from the CPU's. "
            "Please report this, with the output of `gpuconv devices`."
        )
    return kernels
