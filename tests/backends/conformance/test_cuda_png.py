"""PNG from a GPU has the CPU's bytes, and zlib can read it. This runs on the emulator, or with --gpu on a real card."""

import struct
import zlib
from unittest.mock import Mock

import numpy as np
import pytest

import gpuconv
from gpuconv.backends.cuda.png import TILE_BYTES, PngEncoder
from gpuconv.backends.png import Scanlines, chunks_of_runs, fill_in_crcs
from gpuconv.filetypes import png
from gpuconv.filetypes.output_types import PNG
from gpuconv.planning.plan import build_plan
from tests.backends.conformance.test_png_loops import paeth_by_the_standard
from tests.support import on_cpu, spec_for

pytestmark = pytest.mark.edges


def inflated(chunks):
    """Check the CRCs of IDAT chunks, and return their inflated data. zlib checks the stream and its Adler-32."""
    stream = b""
    while chunks:
        (length,) = struct.unpack_from(">I", chunks)
        assert chunks[4:8] == b"IDAT"
        assert chunks[8 + length : 12 + length] == struct.pack(">I", zlib.crc32(chunks[4 : 8 + length]))
        stream, chunks = stream + chunks[8 : 8 + length], chunks[12 + length :]
    return zlib.decompress(stream)


def check(cuda, frames, sample_bytes=1, **bands):
    """Encode an array of (frames, rows, columns, bytes) in one launch. Check and return the chunks of each frame."""
    frames = np.ascontiguousarray(frames, np.uint8)
    count, height, width, pixel_bytes = frames.shape
    scanlines, gpu = Scanlines(width, height, pixel_bytes, sample_bytes, **bands), cuda.backend.gpu
    kernels = cuda.backend.png_kernels()
    with gpu.current():
        encoder, stream = PngEncoder(gpu, kernels, scanlines, count), gpu.stream()
        pixels = gpu.allocate(-(-frames.nbytes // 4) * 4)
        gpu.upload(frames, pixels.ptr, stream)
        with gpu.queueing_on(stream):
            encoder.encode(pixels.ptr, count)
        encoder.download_samples(count, stream)
        stream.synchronize()
        encoded = [encoder.download_chunks(frame, np.empty(0, np.uint8), stream) for frame in range(count)]
        stream.synchronize()
    for frame, chunks, sample in zip(frames, encoded, encoder.samples, strict=True):
        image = scanlines.image(frame.reshape(-1))
        lines = np.insert(paeth_by_the_standard(image), 0, 4, axis=1).astype(np.uint8)
        assert sample.tobytes() == lines[scanlines.sample_rows].tobytes()
        fill_in_crcs(chunks)
        assert inflated(bytes(chunks)) == lines.tobytes()
        assert chunks == b"".join(chunks_of_runs(scanlines, image))
    return encoded


def check_filtered(cuda, *rows):
    """For each of `rows`, check the picture of one row that the Paeth filter turns into those bytes."""
    return check(cuda, np.cumsum(rows, axis=1).astype(np.uint8)[:, None, :, None])


def photograph(shape, seed=0):
    """Return a picture that is smooth with some noise, and has one flat part."""
    picture = np.random.default_rng(seed).integers(-3, 4, shape).cumsum(axis=-2)
    picture[..., shape[-3] * 2 // 3 :, shape[-2] // 4 :, :] = 200
    return picture.astype(np.uint8)


@pytest.mark.parametrize(("pixel_bytes", "sample_bytes"), [(1, 1), (2, 2), (3, 1), (4, 1), (6, 2), (8, 2)])
def test_every_format_at_small_and_odd_sizes(cuda, pixel_bytes, sample_bytes):
    for width, height in (1, 1), (1, 9), (2, 3), (5, 2), (14, 5), (37, 50):
        check(cuda, photograph((2, height, width, pixel_bytes), seed=width), sample_bytes)


def test_paeth_with_ties_and_extremes(cuda):
    check(cuda, np.random.default_rng(0).choice([0, 1, 2, 3, 127, 128, 129, 254, 255], (1, 60, 99, 3)))


def test_runs_of_every_length(cuda):
    """The lengths lie around each multiple of the longest match, where the last two matches divide the bytes."""
    lengths = np.r_[1:80, 250:266, 512:524, 770:780]
    random = np.random.default_rng(0)
    check_filtered(cuda, *(np.repeat(np.arange(len(lengths)), random.permutation(lengths)) for _ in range(3)))


def test_a_run_is_cut_at_every_place_in_a_piece(cuda):
    for length in range(258, 264):
        gap = 1 + length % 2  # An odd period visits every place.
        check_filtered(cuda, np.tile(np.r_[np.zeros(length, int), 1 : 1 + gap], 32))


def test_runs_that_end_around_the_edge_of_a_tile(cuda):
    literals = np.arange(TILE_BYTES + 40) % 251
    rows = np.tile(literals, (14, 1))
    for row, (end, length) in zip(rows, [(end, n) for end in range(-2, 5) for n in (6, 261)], strict=True):
        row[TILE_BYTES - 1 + end - length : TILE_BYTES - 1 + end] = 255
    check_filtered(cuda, *rows)


@pytest.mark.parametrize("spare", [-1, 0, 1, 2, 5])
def test_a_run_over_whole_tiles_to_the_end_of_the_band(cuda, spare):
    """The run includes the filter's number."""
    check_filtered(cuda, np.full(3 * TILE_BYTES - 1 + spare, 4))


def test_no_run_crosses_the_edge_of_a_band(cuda):
    """Every filtered byte is 4, like the filter's number. There are more bands than a block has threads."""
    check(cuda, 4 * (1 + np.arange(260))[None, :, None, None], band_bytes=1)
    check(cuda, 4 * (1 + np.add.outer(np.arange(20), np.arange(30)))[None, :, :, None], band_bytes=100)


def test_flat_and_noisy_frames_share_a_launch(cuda):
    frames = np.zeros((3, 50, 161, 3))
    frames[1], frames[2] = np.random.default_rng(0).integers(0, 256, frames.shape[1:]), 255
    black, noise, _ = check(cuda, frames, band_bytes=20_000)
    assert len(black) < 1000 and len(noise) > frames[1].size


@pytest.mark.parametrize("symbols", [16_383, 16_384])
def test_either_side_of_the_fewest_symbols_that_are_sampled(cuda, symbols):
    check_filtered(cuda, 5 + 2 * np.random.default_rng(0).geometric(0.2, symbols - 1) + np.arange(symbols - 1) % 2)


def test_codes_stay_short_however_skewed_the_counts(cuda):
    counts = np.round(1.618 ** np.arange(19)).astype(int)  # Fibonacci numbers make the deepest tree.
    check_filtered(cuda, np.random.default_rng(0).permutation(np.repeat(np.arange(19), counts)))


def test_output_that_is_much_longer_than_its_input_fits(cuda):
    """The sampled symbols are unlike the others, so the others get codes of 13 bits."""
    places = np.arange(1, 262_144)
    (chunks,) = check_filtered(cuda, np.where(places % 251 < 32, 2 + places % 254, places % 2))
    assert len(chunks) > 1.5 * len(places)


@pytest.mark.parametrize("seed", range(6))
def test_runs_among_literals(cuda, seed):
    random = np.random.default_rng(seed)
    count = int(4 ** random.uniform(3, 6.5))
    values, lengths = (
        random.geometric(random.uniform(0.01, 0.9), count),
        random.geometric(random.uniform(0.1, 1), count),
    )
    check_filtered(cuda, np.repeat(values, lengths))


def mixed_frames(width, height, pixel_bytes=4):
    """Return a photograph, a pattern that needs a search for matches, and noise, which grows when it is deflated."""
    random = np.random.default_rng(0)
    pattern = np.tile(random.integers(0, 256, (height, 10, pixel_bytes)), (1, width // 10, 1))
    return np.array([photograph(pattern.shape), pattern, random.integers(0, 256, pattern.shape)], np.uint8)


def test_a_buffer_slot_encodes_only_the_frames_that_suit_runs(cuda):
    spec, frames = spec_for((400, 48), "rgba", format="rgba"), mixed_frames(400, 48)
    slot = cuda.backend.buffer_slot(build_plan(spec), 4, 1)
    slot.source[:3] = frames.reshape(3, -1)
    assert list(slot.run(3, png=True)) == ["upload", "kernel", "encode", "download"]
    assert list(slot.png_chunks) == [0, 2]
    assert len(slot.png_chunks[0]) < frames[0].size < len(slot.png_chunks[2])
    assert np.array_equal(slot.result[1], frames[1].reshape(-1))
    slot.run(3)
    assert not slot.png_chunks and np.array_equal(slot.result[:3], on_cpu(spec, slot.source[:3]))


@pytest.mark.parametrize("format", PNG.formats)
def test_files_are_the_cpus(cuda, tmp_path, monkeypatch, format):
    pixel_bytes = spec_for((1, 1), format).source.layout.frame_bytes
    width, source = 3000 // pixel_bytes // 10 * 10, tmp_path / "in.raw"
    mixed_frames(width, 23, pixel_bytes).tofile(source)
    files, on_the_cpu = {}, Mock(wraps=chunks_of_runs)
    monkeypatch.setattr(png, "chunks_of_runs", on_the_cpu)
    for device in "cpu", "cuda":
        gpuconv.convert(
            source, f"{tmp_path}/{device}/", in_format=format, in_size=(width, 23), format=format, device=device
        )
        files[device] = [path.read_bytes() for path in sorted((tmp_path / device).glob("*.png"))]
        assert on_the_cpu.call_count == 2
    assert len(files["cpu"]) == 3 and files["cuda"] == files["cpu"]
