"""Batches on a real Dask scheduler and real workers, on the loopback interface."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import gpuconv
from gpuconv.batching import cluster
from tests.support.batches import COMMAND, clips, counts, stills, tree

distributed = pytest.importorskip("distributed")


@contextmanager
def dask(*arguments):
    """Run a Dask command in another working folder, as if it were on another machine."""
    command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    command += ["--dashboard-address", "127.0.0.1:0"]
    with subprocess.Popen(command, cwd="/", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_cluster_that_loses_a_worker_and_then_its_scheduler(here, monkeypatch):
    clips(*(f"in/{number}.y4m" for number in range(16)), frames=60, size=(160, 120))
    stills("logo.png")
    Path("in/bad.mp4").write_text("no video")
    local = gpuconv.batch("in", "local/{name}/", overlay="logo.png")
    file = here / "scheduler.json"
    worker = ("worker", "--scheduler-file", str(file), "--nthreads", "1", "--no-nanny")
    with (
        dask("scheduler", "--port", "0", "--scheduler-file", str(file)) as scheduler,
        dask(*worker) as first_worker,
        dask(*worker),
        distributed.Client(scheduler_file=str(file), set_as_default=False, timeout=60) as client,
    ):
        client.wait_for_workers(2, 60)
        address = json.loads(file.read_text())["address"]

        def kill_midway(progress):
            if progress.inputs >= 2:
                first_worker.kill()
                first_worker.wait()

        report = gpuconv.batch("in", "out/{name}/", overlay="logo.png", cluster=address, progress=kill_midway)
        assert first_worker.poll() == -9 and report.failed == local.failed and report.converted + report.skipped == 16
        assert tree("out") == tree("local")
        assert counts(gpuconv.batch("in", "out/{name}/", overlay="logo.png")) == (0, 16, 1)

        with monkeypatch.context() as patch:
            patch.setattr(gpuconv, "__version__", "99")
            with pytest.raises(gpuconv.ClusterError, match="but this machine has 99"):
                gpuconv.batch("in", "other/{name}/", cluster=address)
        with pytest.raises(gpuconv.ClusterError, match="cannot see /proc/self/cwd/in/0"):
            gpuconv.batch("/proc/self/cwd/in", "other/{name}/", cluster=address)

        client.close()
        monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
        report = gpuconv.batch("in", "other/{name}/", cluster=address, progress=lambda _: scheduler.kill())
        assert "no longer answers" in report.stopped and report.unfinished


def test_a_local_cluster():
    clips("in/a.y4m", "in/b.y4m")
    done = subprocess.run(
        [*COMMAND, "in", "-o", "out/{name}.npy", "--cluster", "local", "--jobs", "1", "-q"], capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    gpuconv.batch("in", "local/{name}.npy")
    assert tree("out") == tree("local")


def test_a_scheduler_that_does_not_answer(monkeypatch):
    clips("in/a.y4m")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as not_listening, pytest.raises(gpuconv.ClusterError, match="No Dask scheduler answers"):
        not_listening.bind(("127.0.0.1", 0))
        gpuconv.batch("in", "out/{name}/", cluster=f"tcp://127.0.0.1:{not_listening.getsockname()[1]}")


def test_an_invalid_address():
    clips("in/a.y4m")
    with pytest.raises(gpuconv.UsageError, match="--cluster takes"):
        gpuconv.batch("in", "out/{name}/", cluster="tcp://127.0.0.1:x")


def test_a_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(gpuconv.ClusterError, match=r"\[cluster\]"):
        gpuconv.batch("in", "out/{name}/", cluster="local")
