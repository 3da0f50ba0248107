"""Runs the benchmark of the CUDA kernels on the emulator."""

from benchmarks import gpu_kernels
from benchmarks.jobs import all_jobs, awkward_jobs
from gpuconv.model.geometry import Size


def test_the_gpu_benchmark_runs_on_the_emulator(emulator, capsys, monkeypatch):
    """The figures mean nothing on the emulator. This test keeps the benchmark working between runs on a GPU."""
    monkeypatch.setattr(gpu_kernels, "QUEUED_AHEAD", 0)
    monkeypatch.setattr(gpu_kernels, "all_jobs", lambda *args, **kwargs: all_jobs(*args, **kwargs)[::4])
    monkeypatch.setattr(gpu_kernels, "awkward_jobs", lambda size: awkward_jobs(size)[-1:])
    monkeypatch.setattr(gpu_kernels, "pytorch_peers", lambda size: {})
    gpu_kernels.main(Size(96, 48), frames=2, rounds=1)
    out = capsys.readouterr().out
    assert "Emulator (no GPU)" in out and out.count("of a copy") == len(all_jobs(Size(96, 48))[::4]) + 1
    job_names = {*gpu_kernels.SHARE_OF_COPY_SPEED, *gpu_kernels.TIMES_PYTORCH, *gpu_kernels.CV_CUDA}
    assert job_names <= {job.work for job in all_jobs(Size(96, 48))}
