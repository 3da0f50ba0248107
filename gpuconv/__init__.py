"""Convert video, pictures and raw frames exactly, with the same bytes on CUDA and on the CPU.

The names in `__all__` are the public interface. The modules behind them are not.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from gpuconv.errors import (
    ClusterError,
    ConversionWarning,
    DeviceError,
    Error,
    InputError,
    OutputClosedError,
    OutputError,
    UsageError,
)

if TYPE_CHECKING:
    from gpuconv.api.array_functions import add_weighted, blend_linear, resize
    from gpuconv.api.batch import batch
    from gpuconv.api.convert import convert
    from gpuconv.api.converter import Converter
    from gpuconv.api.devices import Device, devices
    from gpuconv.api.probe import Probe, probe
    from gpuconv.api.read import read
    from gpuconv.api.verify import verify
    from gpuconv.api.video import Video
    from gpuconv.api.writer import Writer
    from gpuconv.batching.results import BatchProgress, BatchReport
    from gpuconv.engine.reader import Frame, Reader
    from gpuconv.engine.report import Progress, Report
    from gpuconv.guessing.candidates import Candidate
    from gpuconv.verification.results import Verification

__version__ = "0.1.0"

__all__ = [
    "BatchProgress",
    "BatchReport",
    "Candidate",
    "ClusterError",
    "ConversionWarning",
    "Converter",
    "Device",
    "DeviceError",
    "Error",
    "Frame",
    "InputError",
    "OutputClosedError",
    "OutputError",
    "Probe",
    "Progress",
    "Reader",
    "Report",
    "UsageError",
    "Verification",
    "Video",
    "Writer",
    "add_weighted",
    "batch",
    "blend_linear",
    "convert",
    "devices",
    "probe",
    "read",
    "resize",
    "verify",
]

# Imported on first use, so that `gpuconv --help` does not wait for NumPy.
_MODULES = {
    "api.array_functions": ("add_weighted", "blend_linear", "resize"),
    "api.batch": ("batch",),
    "api.convert": ("convert",),
    "api.converter": ("Converter",),
    "api.devices": ("Device", "devices"),
    "api.probe": ("Probe", "probe"),
    "api.read": ("read",),
    "api.verify": ("verify",),
    "api.video": ("Video",),
    "api.writer": ("Writer",),
    "batching.results": ("BatchProgress", "BatchReport"),
    "engine.reader": ("Frame", "Reader"),
    "engine.report": ("Progress", "Report"),
    "guessing.candidates": ("Candidate",),
    "verification.results": ("Verification",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'gpuconv' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"gpuconv.{_HOMES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
