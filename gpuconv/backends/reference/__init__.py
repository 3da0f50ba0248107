"""The reference backend. It evaluates a Spec in float64, with the formulas of docs/pixels.md and in their order.

It shares no taps, matrices or constants with the planner, so that it can catch the planner's mistakes.

With each exact value comes its *trust*, from 0 to 1. A backend's error is multiplied by the trust before it is compared
with the promised limit. The trust is below 1 where a division by a small alpha magnifies rounding errors, and it is 0
where more than one answer is right.
"""

from gpuconv.backends.reference.backend import ReferenceBackend
from gpuconv.backends.reference.output import evaluate
from gpuconv.backends.reference.samples import Floats, component_view, stored, values_of

__all__ = ["Floats", "ReferenceBackend", "component_view", "evaluate", "stored", "values_of"]
