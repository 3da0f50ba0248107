from benchmarks import gpu_calls
from gpuconv.model.geometry import Size


def test_the_benchmark_of_calls_runs_on_the_emulator(emulator, capsys, monkeypatch):
    """Its figures mean nothing here. This keeps it from rotting between the rare runs on a card."""
    monkeypatch.setattr(gpu_calls, "pytorch_for_cuda", lambda: None)
    gpu_calls.main(Size(32, 16), calls=2, batch_frames=2, rounds=1)
    out = capsys.readouterr().out
    assert (out.count("the copies alone"), out.count("on the host"), out.count("frames a second")) == (2, 6, 4)
