"""Starts CUDA and finds the cards. When that fails, it explains why, and what to install."""

import ctypes
import os
import shlex
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from gpuconv.backends.cuda import libcuda
from gpuconv.errors import DeviceError
from gpuconv.model.text import install_command

_OLDEST_FOR_CUDA_13 = (7, 5)  # a compute capability
_NOT_INITIALISED, _DRIVER_TOO_OLD = 3, 35  # CUDA's status codes

_FORKED = (
    "CUDA was started before this process was forked, and cannot be used in it. In a data loader's workers use "
    'device="cpu", or start them with multiprocessing_context="spawn".'
)
_started_in: int | None = None  # the id of the process that started CUDA


@dataclass(frozen=True)
class Card:
    """The properties of one GPU."""

    index: int  # the N of cuda:N
    name: str
    capability: tuple[int, int]
    memory: int  # in bytes


def driver_version() -> int:
    """Return the CUDA version that the NVIDIA driver supports, as 1000 * major + 10 * minor, or 0 with no driver.

    This asks the driver itself, so a machine without one does not spend half a second on importing CuPy.
    """
    version = ctypes.c_int(0)
    if library := libcuda.library():
        library.cuDriverGetVersion(ctypes.byref(version))
    return version.value


def is_forked_child() -> bool:
    """Return whether this process was forked from one that had already started CUDA."""
    return _started_in not in (None, os.getpid())


def refuse_forked_child() -> None:
    """Raise a DeviceError in a forked child. Call this before any lock or CUDA call, since those may hang there."""
    if is_forked_child():
        raise DeviceError(_FORKED)


def import_cupy() -> Any:
    """Return the CuPy module, or raise a DeviceError that says how to get it."""
    refuse_forked_child()
    if driver_version() == 0:
        raise DeviceError(f"No NVIDIA driver was found. {installation_advice()}.")
    try:
        import cupy
    except OSError as error:  # The import creates the folder of CuPy's kernel cache.
        raise unwritable_cache(error) from error
    except Exception as error:
        absent = isinstance(error, ImportError) and error.name == "cupy"
        cause = "is not installed" if absent else f"does not load ({first_line(error)})"
        raise DeviceError(f"CuPy {cause}. {installation_advice()}.") from error
    return cupy


def find_cards(only: int | None = None) -> list[Card]:
    """Return every card, or `only` the one with this index. If there is none, raise a DeviceError that says why."""
    global _started_in
    runtime = import_cupy().cuda.runtime
    _started_in = os.getpid()
    try:
        count = runtime.getDeviceCount()
        properties = {index: runtime.getDeviceProperties(index) for index in range(count) if only in (None, index)}
    except RuntimeError as error:
        status = status_of(error)
        import multiprocessing

        if status == _NOT_INITIALISED and multiprocessing.parent_process():
            raise DeviceError(_FORKED) from error  # Another library started CUDA in the parent.
        remedy = installation_advice() if status == _DRIVER_TOO_OLD else "Check nvidia-smi and CUDA_VISIBLE_DEVICES"
        raise DeviceError(f"CUDA does not start ({first_line(error)}). {remedy}.") from error
    if not count:
        raise DeviceError("The NVIDIA driver reports no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES.")
    if not properties:
        raise DeviceError(f"There is no cuda:{only}; the last is cuda:{count - 1}. See `gpuconv devices`.")
    return [
        Card(index, card["name"].decode(), (card["major"], card["minor"]), card["totalGlobalMem"])
        for index, card in properties.items()
    ]


def check_supported(card: Card) -> None:
    """Raise a DeviceError if the installed CuPy is too new for this card."""
    if card.capability < _OLDEST_FOR_CUDA_13 and import_cupy().cuda.runtime.runtimeGetVersion() >= 13_000:
        advice = installation_advice(card)
        raise DeviceError(f"The installed CuPy is for CUDA 13, which does not support {card.name}. {advice}.")


def first_line(error: BaseException) -> str:
    """Return the first line of an error that has any text, or else the name of its type."""
    return next((line.strip() for line in str(error).splitlines() if line.strip("= ")), type(error).__name__)


def status_of(error: BaseException) -> int | None:
    """Return CUDA's status code, if the error comes from its runtime or its driver. Both number their codes alike."""
    return getattr(error, "status", None)


def unwritable_cache(error: OSError) -> DeviceError:
    """Return the error to raise when CuPy cannot create or write its kernel cache."""
    return DeviceError(f"CuPy cannot write its kernel cache ({error}). Set CUPY_CACHE_DIR to a writable folder.")


def extra_for(version: int, capabilities: Iterable[tuple[int, int]]) -> str:
    """Return the extra of gpuconv that suits a driver's version and all these cards. CUDA 12 runs on newer drivers."""
    is_new = version >= 13_000 and all(capability >= _OLDEST_FOR_CUDA_13 for capability in capabilities)
    return "cuda13" if is_new else "cuda12"


def installation_advice(card: Card | None = None) -> str:
    """Return a sentence, without its full stop, that says what to install for this card, or else for all of them."""
    version = driver_version()
    if version < 12_000:
        return (
            "Install an NVIDIA driver (525 or later), then gpuconv's cuda12 extra. "
            "The cuda13 extra needs driver 580 or later and a card of compute capability 7.5 or more"
        )
    extra, need = extra_for(version, []), "This driver needs"
    if extra == "cuda13":  # Only a driver that can run both extras leaves the choice to the cards.
        capabilities = [card.capability] if card else libcuda.capabilities()
        if (extra := extra_for(version, capabilities)) != "cuda13":
            major, minor = min(capabilities)
            need = f"CUDA 13 cannot compile for compute capability {major}.{minor}, so this machine needs"
    commands = install_command(extra)
    other_build = "cupy-cuda12x" if extra == "cuda13" else "cupy-cuda13x"
    if _is_installed(other_build):  # The two builds of CuPy install the same files, so they conflict.
        commands = f"{shlex.quote(sys.executable)} -m pip uninstall {other_build}, and then {commands}"
    return f"{need} gpuconv's {extra} extra: run {commands}"


def _is_installed(distribution: str) -> bool:
    from importlib import metadata  # It is slow to import.

    return any(True for _ in metadata.distributions(name=distribution))
