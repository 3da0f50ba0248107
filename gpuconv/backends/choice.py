"""What `--device` means, and how `auto` carries on when a GPU fails."""

from collections.abc import Callable

from gpuconv.backends.base import Backend, BufferSlot, StageSeconds
from gpuconv.backends.binding import batch_buffers
from gpuconv.backends.costs import Workload, repays_starting
from gpuconv.backends.cpu import CpuBackend, CpuSlot
from gpuconv.backends.cuda import driver
from gpuconv.backends.cuda.backend import CudaBackend, open_card
from gpuconv.backends.reference import ReferenceBackend
from gpuconv.errors import DeviceError
from gpuconv.planning.passes import FramePlan


def card_named(device: str | None) -> int | None:
    return int(device.partition(":")[2] or 0) if device and device.startswith("cuda") else None


def open_backend(device: str) -> Backend:
    """The device that was named. Its failures are errors."""
    if (card := card_named(device)) is not None:
        return open_cuda(card)
    return ReferenceBackend() if device == "reference" else CpuBackend()


def open_cuda(index: int) -> CudaBackend:
    try:
        return open_card(index)
    except DeviceError as error:
        name = f"cuda:{index}" if index else "cuda"
        raise DeviceError(f"--device {name} is unusable. {error} Or use --device cpu, for the same bytes.") from error


def choose_backend(
    device: str | None, work: Workload | None, cores: int, warn: Callable[[str], None], *, fall_back: bool = True
) -> tuple[Backend, list[str]]:
    """Return the backend for this work, and notes on the choice. With no `work`, `auto` takes any usable GPU."""
    if device not in (None, "auto"):
        return open_backend(device), []
    if driver.driver_version() == 0:
        return CpuBackend(), []
    if work and not repays_starting(saved := work.seconds_saved(cores)):
        why = "too small to repay starting CUDA" if saved > 0 else "too light to repay copying its frames to the GPU"
        return CpuBackend(), [f"This job is {why}, so it runs on the CPU, with the same bytes."]
    try:
        cuda = open_card(0)
    except DeviceError as error:
        return CpuBackend(), [f"This runs on the CPU. {error}"]
    return (FallbackBackend(cuda, warn) if fall_back else cuda), []


class FallbackBackend:
    """A GPU until its first failure, and the CPU from then on. The bytes are the same, so no frame shows the seam."""

    def __init__(self, gpu: Backend, warn: Callable[[str], None]) -> None:
        self.cpu = CpuBackend()
        self.active = gpu
        self._warn = warn

    @property
    def name(self) -> str:
        return self.active.name

    @property
    def detail(self) -> str:
        return self.active.detail

    def give_up(self, error: DeviceError) -> None:
        if self.active is not self.cpu:
            self.active = self.cpu
            self._warn(f"{error} Carrying on with the CPU, which gives the same bytes.")

    def buffer_slot(self, plan: FramePlan, frames: int, threads: int) -> BufferSlot:
        if self.active is not self.cpu:
            try:
                return _FallbackSlot(self, self.active.buffer_slot(plan, frames, threads), plan, threads)
            except DeviceError as error:
                self.give_up(error)
        return self.cpu.buffer_slot(plan, frames, threads)


class _FallbackSlot:
    def __init__(self, backend: FallbackBackend, on_gpu: BufferSlot, plan: FramePlan, threads: int) -> None:
        self.source, self.result = on_gpu.source, on_gpu.result
        self._backend, self._on_gpu = backend, on_gpu
        self._on_cpu = CpuSlot(backend.cpu.program(plan), batch_buffers(plan.spec), self.source, self.result, threads)
        self.png_chunks = self._on_cpu.png_chunks

    def run(self, frames: int, *, png: bool = False) -> StageSeconds:
        self.png_chunks = self._on_cpu.png_chunks
        if self._backend.active is not self._backend.cpu:
            try:
                seconds = self._on_gpu.run(frames, png=png)
                self.png_chunks = self._on_gpu.png_chunks
                return seconds
            except DeviceError as error:
                self._backend.give_up(error)
        return self._on_cpu.run(frames)
