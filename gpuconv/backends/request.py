"""The parts of a `--device` value. This module loads no backend, so it is quick to import."""

from functools import cache
from typing import NamedTuple

# Each worker has a CUDA context of some hundreds of megabytes, and a card runs the kernels of one context at a time.
MAX_WORKERS_PER_CARD = 4


class DeviceRequest(NamedTuple):
    """A `--device` value."""

    kind: str  # auto, cuda, cpu or reference
    card: int | None = None  # the N of cuda:N


@cache
def parse_device(device: str | None) -> DeviceRequest:
    """Split a value that the option's parser has accepted. None means `auto`."""
    kind, _, card = (device or "auto").partition(":")
    return DeviceRequest(kind, int(card) if card else None)
