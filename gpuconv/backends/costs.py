"""What a job would cost on the CPU and on a card, from which `--device auto` chooses."""

import math
from typing import NamedTuple

from gpuconv.backends.png import Scanlines
from gpuconv.planning.spec import Spec


class Costs(NamedTuple):
    """In seconds; those of the CPU and the host are of one core. `python -m benchmarks.gpu_costs` measures each."""

    convert: float = 0.25e-9  # on the CPU, for each pixel that is read or written
    warp: float = 2.2e-9  # and for each pixel of the result, if there is a warp
    tone_map: float = 4.0e-9  # likewise
    layer: float = 1.4e-9  # likewise, for a blend, and for an overlay
    png: float = 1.3e-9  # on the CPU, for each byte of a frame
    start: float = 1.2  # importing CuPy, opening the card, and loading and checking kernels that were compiled before
    host: float = 0.03e-9  # driving the card, for each byte of the source and the result
    host_png: float = 0.1e-9  # and for each byte of a frame that becomes PNG: the choice of runs, and the CRCs
    bus: float = 0.08e-9  # for each byte that goes to the card or comes back; this is PCIe 3.0 with 16 lanes


COSTS = Costs()
_PNG_SHARE = 0.4  # the size of a typical PNG file, beside its pixels


class Workload(NamedTuple):
    """What a job asks of a device. Decoding and writing cost the same on each, and are left out."""

    spec: Spec
    frames: float | None  # None if the length is unknown
    png: bool  # whether the frames become fast PNG

    def seconds_saved(self, cores: int) -> float:
        """Return how much sooner a card that has started would finish than so many cores. It may be negative."""
        spec, costs = self.spec, COSTS
        result_bytes = spec.result.layout.frame_bytes
        png_bytes = result_bytes if self.png and Scanlines.of(spec.result).may_use_runs else 0
        blends = spec.blend_colour is not None or spec.layer("blend") is not None
        layers = blends + (spec.overlay_at is not None)
        extra = costs.warp * bool(spec.framing.warp) + costs.tone_map * bool(spec.tone) + costs.layer * layers
        pixels = spec.source.size.pixels + spec.result.size.pixels
        on_the_cpu = costs.convert * pixels + extra * spec.result.size.pixels + costs.png * png_bytes

        on_the_host = costs.host * (spec.input_bytes + result_bytes) + costs.host_png * png_bytes
        # The bus carries both directions at once, while the host works. It keeps up with any decoder.
        copied = max(spec.input_bytes, _PNG_SHARE * png_bytes or result_bytes)
        on_the_bus = 0 if spec.source.decoded else costs.bus * copied
        each = on_the_cpu / cores - max(on_the_host / cores, on_the_bus)
        return math.copysign(math.inf, each) if self.frames is None else each * self.frames


def repays_starting(seconds_saved: float) -> bool:
    return seconds_saved > COSTS.start
