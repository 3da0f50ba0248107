"""A call on host arrays that is just like an earlier one skips the checks, which cost more than a small frame."""

import os
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

_MOST = 32


class Repeat(NamedTuple):
    run: Callable[[Sequence[object]], object]  # takes the result and then the inputs
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Repeats:
    def __init__(self) -> None:
        self._known: dict[Hashable, Repeat] = {}

    def attempt(self, settings: Hashable, inputs: Sequence[Any], out: Any) -> tuple[Any, Hashable]:
        """The result, or else None and the key under which to `keep` this call. That is None if it cannot be kept."""
        key = [settings, os.environ.get("GPUCONV_DEVICE"), os.environ.get("GPUCONV_CPU_ISA"), out is None]
        for array in inputs if out is None else (*inputs, out):
            if type(array) is not np.ndarray:
                return None, None
            key += array.shape, array.strides, array.dtype
        if not (repeat := self._known.get(kept := tuple(key))):
            return None, kept
        if out is None:
            out = np.empty(repeat.shape, repeat.dtype)
        elif not out.flags.writeable:
            return None, None
        else:
            for array in inputs:
                if np.may_share_memory(out, array):
                    return None, None
        repeat.run((out, *inputs))
        return out, None

    def keep(self, key: Hashable, repeat: Repeat | None) -> None:
        if key is not None and repeat:
            if len(self._known) >= _MOST:
                self._known.clear()
            self._known[key] = repeat
