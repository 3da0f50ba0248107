"""What a Dask worker runs. Each call takes a pickled order and task, and gives a complaint or a pickled answer."""

import os
import pickle
from dataclasses import replace
from functools import lru_cache

from gpuconv.batching.orders import Order, Outcome, Task
from gpuconv.batching.record import NAME
from gpuconv.batching.workshop import Workshop
from gpuconv.errors import Error
from gpuconv.options.table import Options


@lru_cache(maxsize=2)
def _workshop(packed: bytes) -> Workshop:
    """Each worker has its own GPUCONV_DEVICE."""
    order: Order = pickle.loads(packed)
    device = order.options.device or Options.parse({}).device
    return Workshop.for_threads(replace(order, options=replace(order.options, device=device)))


def _unseen(paths: list[str]) -> str:
    missing = next((path for path in paths if not os.path.exists(path)), None)
    return f"cannot see {missing}. Inputs and outputs must have the same paths on every worker." if missing else ""


def check(order: bytes, task: bytes) -> str | bytes:
    """A sentence about this worker, if it cannot take part."""
    try:
        shared = _workshop(order).order
    except Error as error:
        return f"cannot convert. {error}"
    return _unseen([shared.root + NAME, *shared.shown, *([pickle.loads(task).path] if task else [])]) or b""


def stop(order: bytes, _: bytes) -> bytes:
    _workshop(order).stop()
    return b""


def perform(order: bytes, packed: bytes) -> str | bytes:
    """This worker may have joined since the others were checked."""
    if complaint := check(order, b""):
        return complaint
    task: Task = pickle.loads(packed)
    if complaint := _unseen([task.path]):
        return pickle.dumps(Outcome("failed", f"The worker on {os.uname().nodename} {complaint}"))
    return pickle.dumps(_workshop(order).perform(task))
