"""The stages are timed as processor time, and on the CPU they account for the run's."""

import os
import threading
import time

import pytest

import gpuconv
from gpuconv.system.atomic import OutputFile
from tests.support import SAMPLES


def processor_seconds():
    return time.process_time() + sum(os.times()[2:4])


@pytest.mark.parametrize(
    ("output", "options"),
    [
        ("out/", {"threads": 8}),  # more threads than cores
        ("x.png", {"frame": 0, "warp": "5,0.1,0,0,5,0", "warp_size": "4000x2500", "threads": 4}),
        ("x.mkv", {"resize": "640x"}),
    ],
)
def test_the_stages_add_up_to_the_runs_processor_time(tmp_path, output, options):
    """Both sides count the same ticks, so a busy machine moves neither."""
    for _ in range(2):  # the first also imports
        before = processor_seconds()
        report = gpuconv.convert(SAMPLES / "motion.mp4", f"{tmp_path}/{output}", overwrite=True, **options)
        used = processor_seconds() - before
    assert 0.8 * used - 0.03 < sum(report.stages.values()) < used + 0.03


def test_waiting_is_no_stages_time(tmp_path, monkeypatch):
    write = OutputFile.write
    monkeypatch.setattr(OutputFile, "write", lambda *given: threading.Event().wait(0.3) or write(*given))
    report = gpuconv.convert(SAMPLES / "bars_256x144.nv12", tmp_path / "x.rgb")
    assert report.stages["write"] < 0.2 < report.seconds
