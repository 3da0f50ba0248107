"""Estimates how long a job would take on the CPU and on a GPU, so that `--device auto` can choose between them."""

import math
from typing import NamedTuple

from gpuconv.backends.png import Scanlines
from gpuconv.planning.spec import Spec


class Costs(NamedTuple):
    """Times in seconds. Those of the CPU and the host are for one core. `benchmarks/gpu_costs.py` measures them."""

    convert: float = 0.25e-9  # converting on the CPU, for each pixel that is read or written
    warp: float = 2.2e-9  # the extra time of a warp on the CPU, for each pixel of the result
    tone_map: float = 4.0e-9  # the same for a tone map, or any other change of colour space
    layer: float = 1.4e-9  # the same for a blend, and again for an overlay
    png: float = 1.3e-9  # encoding PNG on the CPU, for each byte of a frame
    start: float = 1.2  # importing CuPy, opening the card, and loading and checking kernels that were compiled before
    host: float = 0.03e-9  # driving the card, for each byte of the source and the result
    host_png: float = 0.1e-9  # choosing the compression and computing the CRCs, for each byte of a PNG frame
    bus: float = 0.08e-9  # copying a byte to or from the card, over PCIe 3.0 x16


COSTS = Costs()
_PNG_RATIO = 0.4  # the size of a typical PNG file, divided by the size of its pixels


class Workload(NamedTuple):
    """The work that a job gives to a device. Decoding and writing are left out, as they cost the same on any."""

    spec: Spec
    frames: float | None  # This is None if the length is unknown.
    png: bool  # whether the frames become fast PNG

    def seconds_saved(self, cores: int) -> float:
        """Return how much sooner a GPU would finish than `cores` cores, without its start-up. It may be negative."""
        spec, costs = self.spec, COSTS
        result_bytes = spec.result.layout.frame_bytes
        png_bytes = result_bytes if self.png and Scanlines.of(spec.result).may_use_runs else 0
        blends = spec.blend_colour is not None or spec.layer("blend") is not None
        layers = blends + (spec.overlay_at is not None)
        extra = costs.warp * bool(spec.framing.warp) + costs.tone_map * bool(spec.conversion) + costs.layer * layers
        pixels = spec.source.size.pixels + spec.result.size.pixels
        cpu_seconds = costs.convert * pixels + extra * spec.result.size.pixels + costs.png * png_bytes

        host_seconds = costs.host * (spec.input_bytes + result_bytes) + costs.host_png * png_bytes
        # The bus carries both directions at once, while the host works. It keeps up with any decoder.
        copied = max(spec.input_bytes, _PNG_RATIO * png_bytes or result_bytes)
        bus_seconds = 0 if spec.source.decoded else costs.bus * copied
        per_frame = cpu_seconds / cores - max(host_seconds / cores, bus_seconds)
        return math.copysign(math.inf, per_frame) if self.frames is None else per_frame * self.frames


def repays_starting(seconds_saved: float) -> bool:
    """Return whether a GPU would save more time than CUDA takes to start."""
    return seconds_saved > COSTS.start
