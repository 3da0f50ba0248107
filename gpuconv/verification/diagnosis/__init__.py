"""Explains why a frame from another converter differs from the reference.

The `FaultModel` is a converter whose faults can be switched on, and `FaultSettings` say which ones are on. The search
runs the model at a few thousand samples of a `TestFrame`. It looks in the table of faults for the smallest set with
which the model gives the converter's output. It names them only if what remains has no structure (`remainder.py`).
Otherwise `observations.py` says where the error is. Start reading at `run.py`.

These words have one meaning throughout the package:

- The *converter* is the other program, and *actual* values are those in its output.
- Sample values and errors are in *8-bit steps*, whatever the format is. Full-range white is 255, limited-range black
  is 16, and neutral chroma is 128.
- `index` numbers a component: 0 to 2 are Y, U and V or R, G and B, and 3 is alpha.
- `axis` is 0 for x and 1 for y.
"""

from gpuconv.verification.diagnosis.frame import TestFrame
from gpuconv.verification.diagnosis.observations import observe
from gpuconv.verification.diagnosis.run import Diagnosis, diagnose

__all__ = ["Diagnosis", "TestFrame", "diagnose", "observe"]
