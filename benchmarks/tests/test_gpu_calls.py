from benchmarks import gpu_calls
from gpuconv.model.geometry import Size


def test_the_benchmark_of_calls_runs_on_the_emulator(emulator, capsys, monkeypatch):
    """The figures mean nothing on the emulator. This test keeps the benchmark working between runs on a GPU."""
    monkeypatch.setattr(gpu_calls, "pytorch_for_cuda", lambda: None)
    gpu_calls.main(Size(32, 16), calls=2, batch_frames=2, rounds=1)
    out = capsys.readouterr().out
    assert (out.count("the copies alone"), out.count("on the host"), out.count("frames a second")) == (2, 6, 4)
