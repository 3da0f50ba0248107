"""Runs the NVDEC benchmark with a mock of NVIDIA's driver."""

import re

import pytest

from benchmarks import nvdec as benchmark


@pytest.mark.parametrize(
    ("fault", "at", "status", "printed"),
    [
        ("", 0, 0, "| h264.mp4 | NVDEC | 45, all equal | equal |"),
        ("wrong", 20, 1, "| h264.mp4 | NVDEC | 45, some differ | equal (MISSED) |"),
        ("wrong", 0, 1, "first frames differ"),
        ("memory", 0, 1, "out of memory. | | it does (MISSED)"),
    ],
)
def test_the_benchmark(card, tmp_path, capsys, fault, at, status, printed):
    card.fail(fault, at)
    assert benchmark.main(["h264.mp4"], tmp_path, copies=0) == status
    assert printed in capsys.readouterr().out


def test_the_benchmark_counts_damage(card, tmp_path, capsys):
    assert benchmark.main(["h264.mp4"], tmp_path, copies=4) == 0
    by_software, with_nvdec = re.search(r"4 damaged copies \| (\d) \| (\d) ", capsys.readouterr().out).groups()
    assert int(by_software) > int(with_nvdec)


def test_the_benchmark_without_ffmpeg(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(tmp_path / "absent"))
    assert benchmark.main() == benchmark.NOT_RUN
    assert "no FFmpeg binary" in capsys.readouterr().out
