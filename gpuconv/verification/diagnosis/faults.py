"""The table of faults.

To add a fault, add a row here and a function in `variants/` that lists its variants. If those need a new field in
`settings.py`, the fault model must also apply that field.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple, TypeAlias

from gpuconv.verification.diagnosis.fault_model import FaultModel
from gpuconv.verification.diagnosis.settings import NO_FAULTS, FaultSettings, Variant
from gpuconv.verification.diagnosis.variants import colour, layout, position


class Fault(NamedTuple):
    """One row of the table of faults."""

    # "matrix" is a fault that fitted coefficients could also reproduce, and "other" is any other fault. "tolerated" is
    # a difference that the model reproduces, but that the report does not call a fault.
    kind: Literal["matrix", "other", "tolerated"]
    # Lists the variants that are possible together with the faults already set, the most likely first. The default
    # lists none. It is for a fault that has too many to list, and is measured by a module of its own name.
    variants: Callable[[FaultModel, FaultSettings], Iterable[Variant]] = lambda model, settings: ()
    fix: str = ""


# The key is the `id` of the cause in the report. Faults are tried and reported in this order.
FAULTS = {
    "scale": Fault("other", colour.scales, "Scale the values to the range that the format uses."),
    "normalisation": Fault("other", colour.normalisations, "Compute (x - mean) / std with each channel's own values."),
    "signed": Fault("other", colour.signed_reads, "Read the samples with an unsigned type, such as uint8_t."),
    "offset": Fault("other", colour.offsets, "At 8 bits, use 128 for U and V, and 16 for Y only in limited range."),
    "uv-swapped": Fault("matrix", colour.uv_swaps, "Swap U and V. V is first in YV12 and NV21, not in I420 or NV12."),
    "rb-swapped": Fault("matrix", colour.rb_swaps, "Swap red and blue. OpenCV, and libyuv's RGB24, use the order BGR."),
    "matrix": Fault("matrix", colour.matrices, "Use the matrix that the video is tagged with."),
    "range": Fault("matrix", colour.ranges, "Convert the range once. Limited Y is 16..235, and U and V are 16..240."),
    "coefficients": Fault("matrix", fix="Use the coefficients in the column headed 'correct'."),
    "truncation": Fault("matrix", colour.truncations, "Add 0.5 before a cast, or half the divisor before a shift."),
    "no-clamp": Fault("other", colour.missing_clamps, "Clamp each value to the valid range before you store it."),
    "layout": Fault("other", layout.layouts, "Address the samples in the order that the format defines."),
    "flipped": Fault("other", position.flips, "Count rows from the top, and columns from the left."),
    "stride": Fault("other", layout.paddings, "Use each plane's real start and stride. The size does not give them."),
    "chroma-rows": Fault("other", layout.chroma_rows, "Divide the row number by 2 first: (y / 2) * chroma_pitch."),
    "chroma-index": Fault("other", layout.chroma_indices, "Divide x and y by the subsampling, then apply the strides."),
    "chroma-sampling": Fault("other", position.chroma_samplings, "If it is not intended, match the filter and siting."),
    "ratio": Fault("other", position.ratios, "On each axis, divide the input's size by the output's, in floats."),
    "warp": Fault("other", position.warps, "Map each output pixel to the input with the inverse of the whole matrix."),
    "filter": Fault("other", position.filters, "Use the expected filter. When you shrink, widen it by the size ratio."),
    "shifted": Fault("other", position.shifts, "Align the pixel centres: input_x = (output_x + 0.5) * ratio - 0.5."),
    "unwritten": Fault("other", fix="Launch (size + block - 1) / block blocks, and check the bounds in the kernel."),
    "order": Fault("tolerated", position.early_upsamplings),
    "rounding": Fault("tolerated", position.roundings),
    "luma-floor": Fault("tolerated", colour.luma_floors),
}

# In each of these pairs the two faults hide each other, so that neither improves the score alone. The search tries the
# most likely variants of the first with every variant of the second.
HIDDEN_PAIRS = [("shifted", "filter"), ("chroma-rows", "chroma-sampling"), ("order", "filter"), ("order", "shifted")]
HIDDEN_PAIRS += [("layout", "uv-swapped"), ("no-clamp", "signed"), ("signed", "offset")]
# These pairs are tried too, but only if the error is so large that the picture may be scrambled.
SCRAMBLING_PAIRS = [("flipped", "stride"), ("flipped", "layout"), ("layout", "stride"), ("scale", "flipped")]

# The faults that a converter is thought to have: the chosen variant of each, by the fault's id.
Explanation: TypeAlias = Mapping[str, Variant]


def settings_of(explanation: Explanation) -> FaultSettings:
    """Return the settings that switch on every fault of an explanation. Each change goes to its own stage."""
    changes = [change for fault in explanation.values() for change in fault.changes.items()]
    stages = (type(stage)(**{key: new for key, new in changes if key in vars(stage)}) for stage in NO_FAULTS)
    return FaultSettings._make(stages)


def without(explanation: Explanation, *ids: str) -> dict[str, Variant]:
    """Return a copy of the explanation without these faults."""
    return {id: variant for id, variant in explanation.items() if id not in ids}


def of_kind(*kinds: str) -> list[str]:
    """Return the ids of all faults of these kinds."""
    return [id for id, fault in FAULTS.items() if fault.kind in kinds]
