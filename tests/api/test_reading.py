"""`read`, and the whole library in forked workers such as a data loader's."""

import gc
import multiprocessing
import os
import pickle
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import gpuconv
from tests.support import elements
from tests.support.emulator import fake_cupy
from tests.support.ffmpeg import number_of, numbered_clip

PICTURE = elements(np.random.default_rng(0), (300, 400, 3), "uint8")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Far more than a pipe holds."""
    return numbered_clip(tmp_path_factory.mktemp("clips") / "long.mp4", frames=400, size=(640, 360))


def children():
    lists = Path(f"/proc/{os.getpid()}/task").glob("*/children")
    return {pid for path in lists for pid in path.read_text().split()}


def test_frames_have_their_index_time_and_data_to_keep(clip):
    frames = list(gpuconv.read(clip, frames="2:12:4", resize="64x", format="bgra"))
    assert [(frame.index, frame.time) for frame in frames] == [(2, 0.2), (6, 0.6), (10, 1.0)]
    assert [number_of(frame.data[..., :3]) for frame in frames] == [2, 6, 10]
    assert frames[0].data.shape == (36, 64, 4) and frames[0].data.flags.writeable
    assert frames[0].transform == [[0.1, 0, 0], [0, 0.1, 0], [0, 0, 1]]


def test_the_reference_is_a_device_too(clip):
    ours, exact = (next(gpuconv.read(clip, resize="9x9", device=name)).data for name in ("cpu", "reference"))
    assert np.array_equal(ours, exact)


def test_a_change_of_size_is_followed(media):
    with pytest.warns(gpuconv.ConversionWarning, match="changes size"):
        assert len({frame.data.shape for frame in gpuconv.read(media / "video/size_change.h264", frames=55)}) == 2


def test_bad_requests_are_raised_before_the_first_frame(clip):
    before = children()
    for options in ({"crop": "700x9+0+0"}, {"quality": 9}, {"frame": 400}, {"overlay": "missing.png"}):
        with pytest.raises(gpuconv.Error):
            gpuconv.read(clip, **options)
    assert children() == before


def test_the_decoder_waits_for_a_slow_caller(clip):
    before = children()
    with gpuconv.read(clip) as reader:
        next(reader)
        (decoder,) = children() - before
        time.sleep(1)
        written = int(Path(f"/proc/{decoder}/io").read_text().split("wchar:")[1].split()[0])
        assert written < 10 * 2**20, "a socket holds 8 MiB, and the clip is 132"
        assert sum(1 for _ in reader) == 399


@pytest.mark.parametrize("ending", ["close", "drop", "exhaust"])
def test_the_decoder_and_its_threads_end_with_the_reader(clip, ending):
    before, threads = children(), threading.active_count()
    reader = gpuconv.read(clip, resize="8x8")
    frame = next(reader)
    assert children() > before
    if ending == "close":
        reader.close()
        assert list(reader) == []
    elif ending == "exhaust":
        list(reader)
    else:
        gc.disable()  # so that no cycle may keep it
        del reader
        gc.enable()
    assert (children(), threading.active_count()) == (before, threads)
    assert number_of(frame.data) == 0


def in_fork(work):
    """What `work` returns or raises in a daemonic forked child, as a data loader's workers are."""

    def child():
        try:
            sender.send(work())
        except Exception as error:
            sender.send(error)
        gc.collect()

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=child, daemon=True)
    process.start()
    try:
        assert receiver.poll(60), "the child hangs"
        return receiver.recv()
    finally:
        process.join(60)
        process.kill()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
class TestForked:
    def test_everything_works_after_the_parent_has_used_it(self, clip, tmp_path):
        converter = gpuconv.Converter(in_format="rgb", in_size=(400, 300), resize="31x17", threads=2)

        def work():
            gpuconv.convert(clip, tmp_path / f"{os.getpid()}.png", frame=3)
            arrays = (
                converter(PICTURE),
                gpuconv.resize(PICTURE, "50%", threads=2),
                gpuconv.add_weighted(PICTURE, 7, 0.5, threads=2),
                *(frame.data for frame in gpuconv.read(clip, frames=3, overlay=tmp_path / f"{os.getpid()}.png")),
            )
            return [array.tobytes() for array in arrays], gpuconv.verify(clip, frame=0).passed

        expected, stop = work(), threading.Event()
        busy = threading.Thread(target=lambda: [converter(PICTURE) for _ in iter(stop.is_set, True)])
        busy.start()
        try:
            assert in_fork(work) == expected
        finally:
            stop.set()
            busy.join()

    def test_an_inherited_reader_gives_the_remedy_and_leaves_the_parents_alone(self, clip):
        readers = [gpuconv.read(clip, resize="8x8")]
        next(readers[0])
        error = in_fork(lambda: next(readers[0]))
        assert isinstance(error, gpuconv.UsageError) and "Call gpuconv.read in the process" in str(error)
        assert in_fork(lambda: readers[0].close()) is None
        assert in_fork(readers.clear) is None
        assert [frame.index for frame in readers[0]] == list(range(1, 400))

    def test_a_reader_closes_while_a_child_holds_its_pipes(self, clip):
        before, reader = children(), gpuconv.read(clip)
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,), daemon=True)
        child.start()
        try:
            reader.close()
            assert children() - before == {str(child.pid)}
        finally:
            child.kill()
            child.join()

    def test_inherited_cuda_gives_the_remedy(self, clip, emulator):
        converter = gpuconv.Converter(in_format="rgb", in_size=(400, 300), device="cuda")
        on_card = fake_cupy.array(PICTURE, order="C", blocking=True)
        converter(PICTURE), converter(on_card)
        for work in (
            lambda: converter(PICTURE),
            lambda: converter(on_card),
            lambda: list(gpuconv.read(clip, device="cuda")),
        ):
            error = in_fork(work)
            assert isinstance(error, gpuconv.DeviceError) and "spawn" in str(error)
        assert in_fork(lambda: gpuconv.resize(PICTURE, "2x2", device="auto").shape) == (2, 2, 3)


def test_a_converter_can_be_sent_to_a_spawned_worker_and_a_reader_cannot(clip):
    converter = gpuconv.Converter(in_format="rgb", in_size=(400, 300), overlay=PICTURE[:9, :9], crop="50x40+1+2")
    assert np.array_equal(pickle.loads(pickle.dumps(converter))(PICTURE), converter(PICTURE))
    with gpuconv.read(clip) as reader, pytest.raises(gpuconv.UsageError, match="__iter__"):
        pickle.dumps(reader)
