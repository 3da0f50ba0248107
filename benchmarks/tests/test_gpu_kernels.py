"""The benchmark of the CUDA kernels, on the emulator."""

from benchmarks import gpu_kernels
from benchmarks.jobs import all_jobs, awkward_jobs
from gpuconv.model.geometry import Size


def test_the_gpu_benchmark_runs_on_the_emulator(emulator, capsys, monkeypatch):
    """Its figures mean nothing here. This keeps it from rotting between the rare runs on a card."""
    monkeypatch.setattr(gpu_kernels, "QUEUED_AHEAD", 0)
    monkeypatch.setattr(gpu_kernels, "all_jobs", lambda *given, **named: all_jobs(*given, **named)[::4])
    monkeypatch.setattr(gpu_kernels, "awkward_jobs", lambda size: awkward_jobs(size)[-1:])
    monkeypatch.setattr(gpu_kernels, "pytorch_peers", lambda size: {})
    gpu_kernels.main(Size(96, 48), frames=2, rounds=1)
    out = capsys.readouterr().out
    assert "Emulator (no GPU)" in out and out.count("of a copy") == len(all_jobs(Size(96, 48))[::4]) + 1
    named = {*gpu_kernels.OF_A_COPY, *gpu_kernels.TIMES_PYTORCH, *gpu_kernels.CV_CUDA}
    assert named <= {job.work for job in all_jobs(Size(96, 48))}
