"""Chooses the CPU's instruction set. This module does not load NumPy, so it is quick to import."""

import os

from gpuconv import _native
from gpuconv.errors import DeviceError
from gpuconv.model.text import listed

_ISAS = _native.instruction_sets()  # The best one is first.


def chosen_isa() -> str:
    """Return the instruction set that GPUCONV_CPU_ISA names, or else the best one that the processor has."""
    isa = os.environ.get("GPUCONV_CPU_ISA", "").strip().lower() or _ISAS[0]
    if isa not in _ISAS:
        raise DeviceError(f"GPUCONV_CPU_ISA is {isa!r}, but this processor runs {listed(_ISAS)}. Change or unset it.")
    return isa
