"""Batches in worker processes: a crash fails only one input, and no process outlives the batch."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

import gpuconv
from gpuconv.backends.choice import DevicePool
from gpuconv.batching import memory
from gpuconv.batching.record import NAME
from tests.cli.test_cli import wait_until
from tests.support.batches import COMMAND, clips, counts, stills, tree

pytestmark = pytest.mark.processes


@pytest.fixture
def in_every_process(here, monkeypatch):
    """Return a function that makes every new Python process run some code when it starts."""

    def add(code):
        (here / "site").mkdir()
        (here / "site/sitecustomize.py").write_text(code)
        monkeypatch.setenv("PYTHONPATH", str(here / "site"))

    return add


def children():
    stats = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            stats[stat] = int(stat.read_text().rpartition(")")[2].split()[1])
    return {stat for stat, parent in stats.items() if parent == os.getpid()}


CRASHING = """
import ctypes, os, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
spoiled = []
def audit(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".part"):
        path = str(arguments[0])
        if "/bad/000002" in path or (spoiled and "/spoils/" not in path):
            ctypes.string_at(0)
        if "/spoils/" in path:
            spoiled.append(path)
sys.addaudithook(audit)
"""


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_crash_fails_that_input_alone_by_name_and_leaves_nothing(in_every_process, jobs):
    names = ["a", "b", "bad", "c", "d", "e", "spoils", "t", "u"]
    clips(*(f"in/{name}.y4m" for name in names))
    in_every_process(CRASHING)
    earlier_children = children()
    report = gpuconv.batch("in", "out/{name}/", jobs=jobs)
    assert counts(report) == (8, 0, 1) and report.stopped is None
    assert report.failed[0].input == "in/bad.y4m" and "converting in/bad.y4m crashed" in report.failed[0].error
    assert sorted(os.listdir("out")) == [NAME, *(name for name in names if name != "bad")]
    gpuconv.convert("in/t.y4m", "alone/")
    assert tree("out/t") == tree("alone")
    assert children() <= earlier_children and "gpuconv" not in str(threading.enumerate())


def test_a_script_needs_no_main_guard_and_the_library_prints_nothing():
    stills("in/a.png", "in/b.png")
    Path("script.py").write_text("import gpuconv\nprint(gpuconv.batch('in', 'out/{name}.jpg').converted)")
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, check=True)
    assert (done.stdout, done.stderr) == (b"2\n", b"")


@pytest.mark.parametrize("closing", ["os.closerange(0, 3)", "sys.stdout = None", "sys.stderr.close()"])
def test_a_program_without_standard_streams_can_run_a_batch(closing):
    stills("in/a.png")
    script = f"import os, sys, gpuconv; {closing}; gpuconv.batch('in', 'out/{{name}}.jpg')"
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
    assert list(tree("out")) == ["a.jpg"]


def test_the_command_imports_nothing_from_the_working_folder():
    stills("in/a.png")
    for name in ("random", "pickle", "socket", "numpy"):
        Path(f"{name}.py").write_text("open('imported', 'w')")
    subprocess.run([Path(sys.executable).with_name("gpuconv"), "batch", "in", "-o", "out/{name}.jpg", "-q"], check=True)
    assert not os.path.exists("imported")


def _converted():
    return gpuconv.batch("in", "out/{name}.jpg").converted


def test_a_worker_of_another_pool_can_run_a_batch():
    stills("in/a.png", "in/b.png")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(_converted) == 2


def test_an_unusable_device_is_an_error_and_leaves_no_record():
    stills("in/a.png")
    with pytest.raises(gpuconv.DeviceError, match="cuda:99 is unusable"):
        gpuconv.batch("in", "out/{name}.jpg", device="cuda:99")
    assert not os.path.exists("out")


def group_of(process):
    """Return the processes in this process's group that are still running."""
    running = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, group = stat.read_text().rpartition(")")[2].split()[:3]
            running += [stat] if int(group) == process.pid and state != "Z" else []
    return running


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_no_worker_outlives_the_batch(number):
    clips("in/a.y4m", "in/b.y4m", frames=3000)
    with subprocess.Popen(
        [*COMMAND, "in", "-o", "out/{name}/", "--resize", "999x999", "--jobs", "2", "-q"],
        stderr=subprocess.PIPE,
        process_group=0,
        preexec_fn=lambda: [signal.signal(each, signal.SIG_DFL) for each in (signal.SIGINT, signal.SIGHUP)],
    ) as process:
        wait_until(Path("out/a/000001.png").exists)
        # A terminal sends its signals to the whole process group.
        (os.kill if number == signal.SIGKILL else os.killpg)(process.pid, number)
        printed = process.stderr.read()
        wait_until(lambda: not group_of(process))
    assert not [*Path("out").glob("*/manifest.json")]
    assert number == signal.SIGKILL or (process.returncode, printed.strip()) == (128 + number, b"Interrupted.")


def test_inputs_with_large_frames_take_turns_and_report_their_progress(monkeypatch):
    monkeypatch.setattr(memory, "usable_memory", lambda: 1)
    clips("in/a.y4m", "in/b.y4m", frames=40)
    writing, frames = set(), set()

    def look(progress):
        writing.add(len([*Path("out").glob("*/manifest.unfinished")]))
        frames.add(progress.frames)

    assert counts(gpuconv.batch("in", "out/{name}/", resize="1500x1500", jobs=2, progress=look)) == (2, 0, 0)
    assert writing == {0, 1} and frames - {0, 40, 80}


def test_each_worker_takes_one_card_and_auto_gives_cards_to_few(emulator, any_job_is_large):
    from gpuconv.backends.costs import Workload
    from tests.support import spec_for

    work = Workload(spec_for((64, 64)), 1, False)
    assert DevicePool("cuda", 3).take(work, 1, None).name == "cuda:1" and emulator.contexts == {1}
    taken = [DevicePool("auto", worker).take(work, 1, None).name for worker in range(10)]
    assert taken == ["cuda:0", "cuda:1"] * 4 + ["cpu"] * 2
