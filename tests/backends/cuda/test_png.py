"""Whole commands that encode PNG on the emulated card: what is downloaded, and what happens when the card fails."""

import numpy as np
import pytest

import gpuconv
from gpuconv import ConversionWarning, DeviceError
from gpuconv.backends.cuda import png
from gpuconv.backends.cuda.gpu import Gpu
from tests.backends.conformance.test_cuda_png import photograph
from tests.backends.cuda.test_nvrtc import compile_for

FRAMES = photograph((30, 24, 1000, 3))  # A buffer slot holds 14 of these frames.


@pytest.fixture
def convert(tmp_path):
    """A function that converts a clip of several groups of frames, and checks that its files are the CPU's."""
    FRAMES.tofile(tmp_path / "in_1000x24.rgb")

    def run(device, **options):
        report = gpuconv.convert(tmp_path / "in_1000x24.rgb", f"{tmp_path}/ours/", device=device, **options)
        gpuconv.convert(tmp_path / "in_1000x24.rgb", f"{tmp_path}/cpu/", device="cpu", **options)
        assert files_in(tmp_path / "ours") == files_in(tmp_path / "cpu") != {}
        return report

    return run


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.png")}


def test_only_compressed_bytes_and_a_sample_are_downloaded(convert, emulator, monkeypatch):
    downloaded, download = [], Gpu.download

    def counted(gpu, address, host, stream):
        downloaded.append(host.nbytes)
        download(gpu, address, host, stream)

    monkeypatch.setattr(Gpu, "download", counted)
    report = convert("cuda")
    assert report.bytes < sum(downloaded) < report.bytes + 0.06 * FRAMES.nbytes < 0.5 * FRAMES.nbytes
    assert emulator.launches.count("write_tokens") == 1 + 3  # the first-use check, and three groups
    assert list(report.stages) == ["decode", "upload", "kernel", "download", "encode", "write"]


@pytest.mark.parametrize("options", [{"png": "small", "frames": 2}, {"resize": "50%"}], ids=str)
def test_what_the_cpu_would_not_deflate_as_runs_is_downloaded_as_pixels(convert, emulator, options):
    convert("cuda", **options)
    assert "filter_rows" not in emulator.launches


def test_one_picture_and_a_batch(emulator, tmp_path):
    for number in range(3):
        np.save(tmp_path / f"{number}.npy", photograph((24 + number // 2, 1000, 3), number))
    for device in "cpu", "cuda":
        gpuconv.convert(tmp_path / "0.npy", tmp_path / device / "one.png", device=device)
        gpuconv.batch([tmp_path / "*.npy"], output=f"{tmp_path}/{device}/batch/{{name}}.png", device=device, jobs=1)
    assert len(files_in(tmp_path / "cpu")) == 4 and files_in(tmp_path / "cuda") == files_in(tmp_path / "cpu")
    assert emulator.launches.count("write_tokens") - len([text for text in emulator.compiled if "IDAT" in text]) == 4


FAULTS = {
    "filter": ("to_above <= to_corner ? above", "to_above < to_corner ? above"),
    "byte order": ("^ launch.swap * 0x1111", ""),
    "sample of rows": ("= bytes[place % TILE_BYTES]", "= 0"),
    "long runs": ("carried + last + 1", "last + 1"),
    "sample of symbols": ("phase < SAMPLE", "phase <= SAMPLE"),
    "checksum": ("+ sum_of_sums", ""),
    "length of a chunk": ("big_endian(length)", "length"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_first_use_check_finds_a_fault(convert, emulator, tmp_path, fault):
    emulator.edit_source = lambda source: source.replace(*FAULTS[fault])
    with pytest.raises(DeviceError, match="PNG kernels failed their first-use check"):
        convert("cuda")
    assert not files_in(tmp_path)


def test_auto_carries_on_with_the_cpu_after_a_failed_check(convert, emulator, any_job_is_large):
    emulator.edit_source = lambda source: source.replace(*FAULTS["checksum"])
    with pytest.warns(ConversionWarning, match="first-use check.*Carrying on with the CPU"):
        assert convert("auto").device == "cpu"


def test_auto_carries_on_with_the_cpu_in_a_slot_that_has_encoded(convert, emulator, any_job_is_large, monkeypatch):
    encode, calls = png.PngEncoder.encode, iter(range(100))

    def failing_in_the_last_group(*arguments):
        if next(calls) == 3:
            emulator.fail_after_launches = len(emulator.launches) + 3
        encode(*arguments)

    monkeypatch.setattr(png.PngEncoder, "encode", failing_in_the_last_group)
    monkeypatch.setattr("gpuconv.engine.pipeline.MIN_SLOTS", 1)
    monkeypatch.setattr("gpuconv.engine.pipeline.RING_BYTES", 0)
    with pytest.warns(ConversionWarning, match="launch failure.*Carrying on with the CPU"):
        assert convert("auto").device == "cpu"


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_the_kernels_compile_cleanly_with_nvrtc(architecture):
    sizes = f"static_assert(sizeof(Launch) == {png.LAUNCH.itemsize});"
    _, log = compile_for(architecture, png.png_source() + sizes)
    assert "warning" not in log
    assert log.count(" 0 bytes stack frame, 0 bytes spill stores") == len(png.KERNELS)
