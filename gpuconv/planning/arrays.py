"""Plans for the array functions `resize`, `add_weighted` and `blend_linear`.

The channels of their arrays are plain numbers. No channel is treated as a colour or as alpha, and values are clamped
only to the range of the element type.
"""

from dataclasses import replace
from functools import lru_cache

from gpuconv.model.formats import SAMPLE_BYTES
from gpuconv.model.geometry import Box, Size
from gpuconv.planning import steps
from gpuconv.planning.framing import Framing
from gpuconv.planning.passes import Channel, Layout, Operand, Pass, Plan, SampleType, Step
from gpuconv.planning.sampling import FULL_RESOLUTION, plan_copy, plan_sampling

ELEMENT_TYPES = ("uint8", "int8", "uint16", "int16", "int32", "float32")


def _packed(name: str, dtype: str, channels: int) -> Operand:
    """Return the operand for an array whose channels are interleaved."""
    size = SAMPLE_BYTES[dtype]
    slots = tuple(Channel(0, channel * size, channels * size, 0) for channel in range(channels))
    return Operand(Layout(SampleType[dtype.upper()], 0, slots), tuple((name, channel) for channel in range(channels)))


def _pointwise(dtype: str, size: Size, channels: int, step: Step) -> Pass:
    """Return a pass that applies one step to every pixel, without resampling."""
    return Pass(plan_copy(size), _packed("source", dtype, channels), _packed("result", dtype, channels), (step,))


def resize_framing(size: Size, resized: Size) -> Framing:
    """Return the framing that stretches a whole array to a new size."""
    return replace(Framing.whole(size), placed=Box(*resized), size=resized)


@lru_cache(maxsize=32)
def resize_plan(dtype: str, size: Size, resized: Size, filter: str, antialias: bool, interleave: int) -> Plan:
    """Plan the resizing of one plane whose rows hold `interleave` interleaved channels.

    `interleave` must be 1 if the framing's `sums_across_first` is true.
    """
    framing = resize_framing(size, resized)
    sampling = plan_sampling(framing, [(FULL_RESOLUTION, filter)], antialias=antialias, force_tables=True)
    samples = Size(sampling.size.width * interleave, sampling.size.height)
    sampling = sampling._replace(size=samples, picture=Box(*samples), interleave=interleave)
    return Plan((Pass(sampling, _packed("source", dtype, 1), _packed("result", dtype, 1)),))


@lru_cache(maxsize=32)
def add_weighted_plan(dtype: str, size: Size, channels: int, share: float, colour: tuple[float, ...] | None) -> Plan:
    """Plan a blend with `colour`, or with a second array if that is None. `share` is the weight of that input."""
    if colour:
        return Plan((_pointwise(dtype, size, channels, steps.mix_colour(colour, share)),))
    blend = _pointwise(dtype, size, channels, steps.mix(channels, share))
    return Plan((replace(blend, second=_packed("second", dtype, channels)),))


@lru_cache(maxsize=32)
def blend_linear_plan(dtype: str, size: Size, channels: int) -> Plan:
    """Plan a blend of two arrays, each of which has a float32 weight for every pixel."""
    layout = Layout(SampleType.FLOAT32, 0, (Channel(0, 0, 4, 0), Channel(1, 0, 4, 0)))
    weights = Operand(layout, (("weights_a", 0), ("weights_b", 0)))
    blend = _pointwise(dtype, size, channels, steps.weigh(channels))
    return Plan((replace(blend, second=_packed("second", dtype, channels), shares=weights),))
