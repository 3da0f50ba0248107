"""The type of a frame's buffer. It has its own module, so that describing a frame does not load NumPy."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Bytes: TypeAlias = NDArray[np.uint8]
