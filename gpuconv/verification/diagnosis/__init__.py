"""Says why another converter's frame differs from the reference, by imitating that converter.

A `Recipe` is a converter with some faults. The imitation runs one at a few thousand samples of the frame, and the
search looks through the table of faults for the fewest whose imitation gives what was found.
"""

from gpuconv.verification.diagnosis.scene import Scene
from gpuconv.verification.diagnosis.verdict import Diagnosis, diagnose

__all__ = ["Diagnosis", "Scene", "diagnose"]
