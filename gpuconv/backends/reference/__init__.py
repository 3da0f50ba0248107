"""The reference: a Spec evaluated step by step in float64, as docs/pixels.md reads.

It shares no taps, matrices or constants with the planner, so that it can catch the planner's mistakes.
"""

from gpuconv.backends.reference.backend import ReferenceBackend
from gpuconv.backends.reference.output import evaluate
from gpuconv.backends.reference.samples import Floats, component_view, stored, values_of

__all__ = ["Floats", "ReferenceBackend", "component_view", "evaluate", "stored", "values_of"]
