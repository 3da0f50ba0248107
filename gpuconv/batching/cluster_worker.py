"""The functions that `cluster.py` calls on a Dask worker.

Each takes a pickled `BatchSettings` and a pickled `Task`. On success it returns bytes. If this Dask worker cannot take
part in the batch, it returns a string, which completes a sentence that starts with "The worker".
"""

import os
import pickle
from dataclasses import replace
from functools import lru_cache

from gpuconv.batching.record import NAME
from gpuconv.batching.settings import BatchSettings
from gpuconv.batching.tasks import Outcome, Task
from gpuconv.batching.worker import Worker
from gpuconv.errors import Error
from gpuconv.options.table import Options


@lru_cache(maxsize=2)
def _worker(pickled_settings: bytes) -> Worker:
    """Return the `Worker` for a batch. Unless the batch names a device, it uses this machine's GPUCONV_DEVICE."""
    settings: BatchSettings = pickle.loads(pickled_settings)
    device = settings.options.device or Options.parse({}).device
    return Worker(replace(settings, options=replace(settings.options, device=device)))


def _check_paths(*paths: str) -> str:
    """Return the problem if one of these paths does not exist on this machine. Otherwise return an empty string."""
    missing = next((path for path in paths if not os.path.exists(path)), None)
    return f"cannot see {missing}. Inputs and outputs must have the same paths on every worker." if missing else ""


def check(pickled_settings: bytes, pickled_task: bytes) -> str | bytes:
    """Check that this worker can use its device, and can see the batch's files. The task may be empty."""
    try:
        settings = _worker(pickled_settings).settings
    except Error as error:
        return f"cannot convert. {error}"
    inputs = [pickle.loads(pickled_task).path] if pickled_task else []
    return _check_paths(settings.root + NAME, *settings.option_files, *inputs) or b""


def stop(pickled_settings: bytes, _: bytes) -> bytes:
    """Make this worker's tasks of the batch fail as soon as possible."""
    _worker(pickled_settings).stop()
    return b""


def run(pickled_settings: bytes, pickled_task: bytes) -> str | bytes:
    """Run one task, and return its pickled outcome."""
    if problem := check(pickled_settings, b""):  # This worker may have joined after the others were checked.
        return problem
    task: Task = pickle.loads(pickled_task)
    if problem := _check_paths(task.path):
        return pickle.dumps(Outcome("failed", f"The worker on {os.uname().nodename} {problem}"))
    return pickle.dumps(_worker(pickled_settings).run(task))
