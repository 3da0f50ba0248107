"""Fixtures for the tests of the backends."""

import pytest

import gpuconv
from tests.support import noise, on_cpu, spec_for

SPEC = spec_for((320, 240))
FRAMES = noise(SPEC, 40)


@pytest.fixture
def convert(tmp_path):
    """A function that converts a clip of several groups of frames, checks its bytes, and returns the report."""
    FRAMES.tofile(tmp_path / "in_320x240.i420")

    def run(**options):
        report = gpuconv.convert(tmp_path / "in_320x240.i420", tmp_path / "out.rgb", overwrite=True, **options)
        assert (tmp_path / "out.rgb").read_bytes() == on_cpu(SPEC, FRAMES).tobytes()
        return report

    return run
