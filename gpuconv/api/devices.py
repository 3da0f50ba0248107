"""`gpuconv.devices`."""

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
    name: str  # as --device takes it
    usable: bool
    detail: str  # what it is or, if it is unusable, why and what to do


def devices() -> list[Device]:
    """What can run a conversion here. A GPU is usable once a kernel has compiled and passed its check on it."""
    try:
        gpus = [_tried(card) for card in driver.find_cards()]
    except DeviceError as error:
        gpus = [Device("cuda", False, str(error))]
    return [
        *gpus,
        Device("cpu", True, f"{CpuBackend().detail}, {counted(usable_cores(), 'thread')}"),
        Device("reference", True, "float64 in NumPy: slow, and what `gpuconv verify` compares with"),
    ]


def _tried(card: driver.Card) -> Device:
    name = f"cuda:{card.index}"
    try:
        open_card(card.index).program(
            build_plan(build_spec(FrameFormat.packed(FORMATS["i420"], Size(2, 2)), Options()))
        )
    except DeviceError as error:
        return Device(name, False, str(error))
    major, minor = divmod(driver.driver_version() // 10, 100)
    capability = ".".join(map(str, card.capability))
    return Device(
        name, True, f"{card.name}, {card.memory / 2**30:.0f} GiB, capability {capability}, CUDA {major}.{minor} driver"
    )
