import os
import sys
from pathlib import Path

import pytest

from gpuconv.backends import costs
from tests.support import MEDIA
from tests.support.emulator import build, fake_cupy


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the backend tests on a real GPU; a skip is a failure")
    parser.addoption("--sanitize", action="store_true", help="insist that the native code is built with sanitizers")


def pytest_configure(config):
    if config.getoption("sanitize"):
        from gpuconv import _native

        if not build.SANITIZED or b"__asan_load" not in Path(_native.__file__).read_bytes():
            raise pytest.UsageError("--sanitize needs the build and the environment of `make sanitize`")


def pytest_collection_modifyitems(config, items):
    """Sanitizers look for stray accesses, which more values, or every variant of a kernel, would not bring out."""
    if config.getoption("sanitize"):
        items[:] = [
            item
            for item in items
            if not item.get_closest_marker("exhaustive")
            and ("emulator" not in item.name or item.get_closest_marker("edges"))
        ]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Where everything is meant to be present, a skipped test would hide a gap."""
    report = yield
    if report.skipped and (item.config.getoption("gpu") or os.environ.get("GPUCONV_TEST_NO_SKIPS")):
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def named_device(monkeypatch):
    """`auto` would hide a failure, and would differ between machines."""
    monkeypatch.setenv("GPUCONV_DEVICE", "cpu")
    monkeypatch.delenv("GPUCONV_CPU_ISA", raising=False)


@pytest.fixture(autouse=True)
def batches_on_threads(request, monkeypatch):
    """Worker processes are slow to start, and would see neither the emulator nor anything that a test patches."""
    if not request.node.get_closest_marker("processes"):
        monkeypatch.setattr("gpuconv.batching.processes.can_start_workers", lambda: False)


@pytest.fixture(scope="session")
def media():
    if not MEDIA.is_dir():
        pytest.skip(f"no public test files in {MEDIA}; set GPUCONV_TEST_MEDIA")
    return MEDIA


@pytest.fixture
def any_job_is_large(monkeypatch):
    """Makes `auto` choose a GPU for every job."""
    monkeypatch.setattr(costs, "COSTS", costs.Costs(start=0, host=0, host_png=0, bus=0))


@pytest.fixture
def emulator(monkeypatch):
    """Makes `--device cuda` the emulator, and gives its knobs."""
    return fake_cupy.install(monkeypatch)


@pytest.fixture
def card(tmp_path_factory, monkeypatch):
    """Gives FFmpeg a stand-in for a card with NVDEC."""
    from tests.support.nvdec.stand_in import StandIn

    if sys.platform != "linux":
        pytest.skip("FFmpeg has NVDEC only on Linux")
    return StandIn(tmp_path_factory.mktemp("card"), monkeypatch)
