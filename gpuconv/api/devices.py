"""`gpuconv.devices`, which lists the devices of this machine."""

from dataclasses import dataclass

from gpuconv.backends.cpu import CpuBackend
from gpuconv.backends.cuda import driver
from gpuconv.backends.cuda.backend import open_card
from gpuconv.errors import DeviceError
from gpuconv.model.formats import FORMATS
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size
from gpuconv.model.text import counted
from gpuconv.options.table import Options
from gpuconv.planning.plan import build_plan
from gpuconv.planning.spec import build_spec
from gpuconv.system.host import usable_cores


@dataclass(frozen=True)
class Device:
    """One entry of the list that `devices` returns."""

    name: str  # the value to give to --device
    usable: bool
    detail: str  # This describes the device. For an unusable one, it gives the cause and the remedy.


def devices() -> list[Device]:
    """Return this machine's devices. A GPU is usable if a kernel compiles and passes its first-use check on it."""
    try:
        gpus = [_check_card(card) for card in driver.find_cards()]
    except DeviceError as error:
        gpus = [Device("cuda", False, str(error))]
    return [
        *gpus,
        Device("cpu", True, f"{CpuBackend().detail}, {counted(usable_cores(), 'thread')}"),
        Device("reference", True, "float64 in NumPy, which is slow; `gpuconv verify` compares with it"),
    ]


def _check_card(card: driver.Card) -> Device:
    name, frame_format = f"cuda:{card.index}", FrameFormat.packed(FORMATS["i420"], Size(2, 2))
    try:
        open_card(card.index).program(build_plan(build_spec(frame_format, Options())))
    except DeviceError as error:
        return Device(name, False, str(error))
    major, minor = divmod(driver.driver_version() // 10, 100)
    hardware = f"{card.name}, {card.memory / 2**30:.0f} GiB, capability {card.capability[0]}.{card.capability[1]}"
    return Device(name, True, f"{hardware}, CUDA {major}.{minor} driver")
